"""The operations on words that hold several elements side by side, the first in the lowest bits."""

import functools
import operator
from collections.abc import Sequence

import numpy as np
from amaranth.hdl import Cat, Value

from tilewright.hdl.words import blend, funnel
from tilewright.hls.ir.graph import ALL, Node, Numbers, Operation, Range, Timing
from tilewright.hls.ir.wires import above, fit, shifted
from tilewright.hls.targets import Target
from tilewright.hls.values.ieee import from_bits, to_bits
from tilewright.hls.values.types import Type


def _ones(bits: int) -> int:
    return (1 << bits) - 1


class Lane(Operation):
    """Element `number` of a word of `type`s."""

    type: Type
    number: int
    is_wiring = True

    def bounds(self, args: Sequence[Range]) -> Range:
        return self.type.low, self.type.high

    def format_of(self, args: Sequence[Node]) -> Type | None:
        return self.type if self.type.is_float else None

    def text(self, args: Sequence[str]) -> str:
        return f"lane({args[0]}, {self.number})"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        type = self.type
        bits = ((args[0] >> self.number * type.width) - type.low & _ones(type.width)) + type.low
        if not type.is_float:
            return bits
        value = from_bits(np.asarray(bits).astype(type.dtype), type)
        return value if np.ndim(bits) else float(value)

    def reads(self, node: Node, index: int, mask: int) -> int:
        return (mask & _ones(self.type.width)) << self.number * self.type.width

    def luts(self, node: Node, mask: int) -> int:
        return 0

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        return fit(above(args[0], self.number * self.type.width), self.type.width, self.type.signed)


class Word(Operation):
    """Its arguments side by side, each as a `type`."""

    type: Type

    def bounds(self, args: Sequence[Range]) -> Range:
        return 0, _ones(len(args) * self.type.width)

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        def bits(value: Numbers) -> Numbers:
            word = to_bits(np.asarray(value, float), self.type) if self.type.is_float else value
            return (word.astype(object) if np.ndim(word) else int(word)) & _ones(self.type.width)

        return functools.reduce(
            operator.or_, (bits(arg) << n * self.type.width for n, arg in enumerate(args))
        )

    def reads(self, node: Node, index: int, mask: int) -> int:
        return mask >> index * self.type.width & _ones(self.type.width)

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(0)

    def luts(self, node: Node, mask: int) -> int:
        return 0

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        return Cat(fit(arg, self.type.width, False) for arg in args)


class Blend(Operation):
    """Its second argument in each lane of `width` bits that has a bit in its first, and its third in the others."""

    width: int
    lanes: int

    def bounds(self, args: Sequence[Range]) -> Range:
        return 0, _ones(self.lanes * self.width)

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        mask, new, old = args
        bits = sum((mask >> n & 1) * _ones(self.width) << n * self.width for n in range(self.lanes))
        return new & bits | old & ~bits

    def reads(self, node: Node, index: int, mask: int) -> int:
        return mask if index else ALL

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(target.choice(2))

    def luts(self, node: Node, mask: int) -> int:
        return mask.bit_count()

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        new, old = (fit(arg, self.lanes * self.width, False) for arg in args[1:])
        return blend(fit(args[0], self.lanes, False), new, old)


class Funnel(Operation):
    """`width` bits of its first argument, moved `up` or down by `step` bits for each unit of its second."""

    step: int
    width: int
    up: bool = False

    def bounds(self, args: Sequence[Range]) -> Range:
        return 0, _ones(self.width)

    def text(self, args: Sequence[str]) -> str:
        return f"slide({args[0]}, {'-' * (not self.up)}{self.step} * ({args[1]}))"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        word, count = (arg.astype(object) if isinstance(arg, np.ndarray) else arg for arg in args)
        return (word << count * self.step if self.up else word >> count * self.step) & _ones(self.width)

    def reads(self, node: Node, index: int, mask: int) -> int:
        return ALL if index else _ones(mask.bit_length() + (0 if self.up else node.args[1].high * self.step))

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(target.choice(node.args[1].high + 1))

    def luts(self, node: Node, mask: int) -> int:
        """A LUT chooses among four."""
        levels = range(0, node.args[1].width, 2)
        return sum(mask.bit_length() + (0 if self.up else self.step * _ones(level)) for level in levels)

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        word, count = args
        if not self.up:
            return funnel(word, count, self.step, width)
        return funnel(shifted(word, self.step * _ones(len(count))), ~count, self.step, width)
