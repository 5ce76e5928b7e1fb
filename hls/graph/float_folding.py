"""Folding floats. Addition rounds, so its order is fixed: see docs/floats.md."""

import functools
from dataclasses import dataclass

import numpy as np

from tilewright.hdl.pipelined_accumulator import PipelinedAccumulator
from tilewright.hls.ir.ops import FLOAT_IDENTITIES
from tilewright.hls.kernel import Pipeline, Traced, compile_kernel, maximum, minimum
from tilewright.hls.kernel.trace import kernel_of
from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.source import built_in
from tilewright.hls.values.types import Type, Words


@functools.cache
def _operator(op: str, type: Type) -> Traced:
    function = maximum if op == "max" else minimum if op == "min" else np.add
    return built_in(lambda: kernel_of(op, "ab", function).trace({"a": type, "b": type}))


@functools.cache
def _pipeline(op: str, type: Type, platform: Platform) -> Pipeline:
    return built_in(lambda: compile_kernel(_operator(op, type), platform))


@dataclass(frozen=True)
class FloatFolding:
    """What a `Folding` is for fixed point."""

    op: str
    total: Type
    levels: int
    """Of the tree that folds the terms of one total."""

    @property
    def identity(self) -> int:
        return int(to_bits(np.array(FLOAT_IDENTITIES[self.op]), self.total))

    def combine(self, totals: Words, terms: Words) -> Words:
        operands = {
            name: words.reshape(-1, *self.total.shape) for name, words in (("a", totals), ("b", terms))
        }
        return _operator(self.op, self.total).evaluate(operands, {})[0]["y"].reshape(terms.shape)

    def groups(self, terms: Words, count: int) -> Words:
        """Each `count` terms along the first axis, folded by the tree."""
        level = self._padded(terms, count).reshape(-1, count, *terms.shape[1:]).swapaxes(0, 1)
        for _ in range(max((count - 1).bit_length(), 1)):
            level = self._padded(level, 2)
            level = self.combine(level[0::2], level[1::2])
        return level[0]

    def _padded(self, terms: Words, multiple: int) -> Words:
        rest = np.full((-len(terms) % multiple, *terms.shape[1:]), self.identity, terms.dtype)
        return np.concatenate([terms, rest])

    def latency(self, platform: Platform, *, totals: int = 1, direct: bool = False) -> int:
        return PipelinedAccumulator.latency(
            _pipeline(self.op, self.total, platform).latency, self.levels, totals
        )

    def shortest_pass(self, platform: Platform) -> int:
        return self.latency(platform, totals=2)

    def hardware(
        self, platform: Platform, *, loops: int, reduced: range, totals: int = 1, direct: bool = False
    ) -> PipelinedAccumulator:
        pipeline, type = _pipeline(self.op, self.total, platform), self.total
        return PipelinedAccumulator(
            pipeline.datapath,
            pipeline.latency,
            bits=type.bits,
            identity=sum(self.identity << n * type.width for n in range(type.words)),
            levels=self.levels,
            loops=loops,
            reduced=reduced,
            totals=totals,
        )
