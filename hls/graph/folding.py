"""The ways to fold many tokens into one, in hardware and in the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from amaranth.hdl import Mux, Value

from tilewright.errors import CompileError
from tilewright.hdl.accumulator import Accumulator
from tilewright.hls.graph.derived import shape_of
from tilewright.hls.graph.float_folding import FloatFolding
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.types import Type, Words
from tilewright.hls.values.words import wrap

_OPERATORS: dict[str, tuple[np.ufunc, Callable[[Value, Value], Value]]] = {
    "sum": (np.add, lambda total, term: total + term),
    "max": (np.maximum, lambda total, term: Mux(term > total, term, total)),
    "min": (np.minimum, lambda total, term: Mux(term < total, term, total)),
}


@dataclass(frozen=True)
class Folding:
    """An operator, with the types of its terms and of its result."""

    op: str
    term: Type
    total: Type

    @classmethod
    def of(
        cls, op: str, term: Type, most: int, into: Type | None, *, final: bool = True
    ) -> "Folding | FloatFolding":
        """For up to `most` terms. A sum is exact, or wraps in `into`, which only a `final` one must fill."""
        if op not in _OPERATORS or (op != "sum" and term.complex):
            raise CompileError(
                f"`reduce` cannot take the {op!r} of {term}. Use 'sum', or for real values 'max' or 'min'."
            )
        if term.is_float or (into and into.is_float):
            if into and into.scalar != term.scalar:
                raise CompileError(f"`into` cannot make a {into} of a {term}. Cast in a kernel.")
            return FloatFolding(op, term, max((most - 1).bit_length(), 1))
        if into and (op != "sum" or into.frac != term.frac):
            raise CompileError(
                f"`into` is for sums, and keeps the {term.frac} fraction bits of {term}. Cast in a kernel."
            )
        width = Type.holding(term.low * most, term.high * most).width if op == "sum" else term.width
        if into and (final or width >= into.width):
            return cls(op, term, replace(term, width=into.width, signed=into.signed))
        return cls(op, term, replace(term, width=width))

    @property
    def identity(self) -> int:
        return {"sum": 0, "max": self.total.low, "min": self.total.high}[self.op]

    def combine(self, totals: Words, terms: Words) -> Words:
        return wrap(_OPERATORS[self.op][0](totals, terms.astype(totals.dtype)), self.total)

    def groups(self, terms: Words, count: int) -> Words:
        """Each `count` terms along the first axis, folded."""
        starts = np.arange(0, len(terms), count)
        return wrap(_OPERATORS[self.op][0].reduceat(terms.astype(self.total.dtype), starts), self.total)

    def latency(self, platform: Platform, *, totals: int = 1, direct: bool = False) -> int:
        return Accumulator.latency(totals, direct=direct)

    def shortest_pass(self, platform: Platform) -> int:
        """The fewest cycles from one pass over totals in RAM to the next."""
        return Accumulator.SHORTEST_PASS

    def hardware(
        self,
        platform: Platform,
        *,
        loops: int,
        reduced: range,
        totals: int = 1,
        direct: bool = False,
        turns: int = 0,
    ) -> Accumulator:
        return Accumulator(
            shape_of(self.term),
            shape_of(self.total),
            words=self.term.words,
            loops=loops,
            reduced=reduced,
            totals=totals,
            combine=_OPERATORS[self.op][1],
            identity=self.identity,
            direct=direct,
            turns=turns,
        )
