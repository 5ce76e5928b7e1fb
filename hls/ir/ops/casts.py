"""The operations that drop bits."""

from collections.abc import Sequence

import numpy as np
from amaranth.hdl import Cat, Const, Mux, Value

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.ir.graph import Node, Numbers, Operation, Range, Timing, bounded, const, ranged, within
from tilewright.hls.ir.ops.arithmetic import linear
from tilewright.hls.ir.wires import above, fit
from tilewright.hls.targets import Target
from tilewright.hls.values.source import Line
from tilewright.hls.values.types import Type, Unsigned

ROUNDINGS = ("floor", "toward_zero", "half_up", "half_away", "half_even")


class Shr(Operation):
    """Drops low bits, which rounds down."""

    bits: int
    is_wiring, constant_bits = True, property(lambda self: self.bits)

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return shr(args[0], self.bits, line)

    def bounds(self, args: Sequence[Range]) -> Range:
        return args[0][0] >> self.bits, args[0][1] >> self.bits

    def text(self, args: Sequence[str]) -> str:
        return f"{args[0]} >> {self.bits}"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return args[0] >> self.bits

    def reads(self, node: Node, index: int, mask: int) -> int:
        return mask << self.bits

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        return above(args[0], self.bits)


class Bits(Operation):
    """The low bits, read as a `to`."""

    to: Type
    is_wiring, bitwise, constant_bits = True, True, property(lambda self: self.to.width)

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return wrap(args[0], self.to, line)

    def bounds(self, args: Sequence[Range]) -> Range:
        low, high = (self.compute([end]) for end in args[0])
        return (low, high) if high - low == args[0][1] - args[0][0] else (self.to.low, self.to.high)

    def text(self, args: Sequence[str]) -> str:
        return f"wrap({args[0]}, {self.to})" if self.to.signed else f"{args[0]} & {self.to.high}"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        mask = (1 << self.to.width) - 1
        return ((args[0] - self.to.low) & mask) + self.to.low if self.to.signed else args[0] & mask

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        return args[0]


class Wrap(Bits):
    """`Bits` as a user's cast, so the model counts its overflows."""

    clips = True


class Saturate(Operation):
    to: Type
    clips, constant_bits = True, property(lambda self: self.to.width)

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return saturate(args[0], self.to, line)

    def text(self, args: Sequence[str]) -> str:
        return f"saturate({args[0]}, {self.to})"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        if isinstance(args[0], np.ndarray):
            return np.minimum(np.maximum(args[0], self.to.low), self.to.high)
        return min(max(args[0], self.to.low), self.to.high)

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(target.gate(node.args[0].width - self.to.width + 1) + target.lut)

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        """Overflow shows in the bits above those that are kept, so no comparator is needed."""
        value, arg, to = args[0], node.args[0], self.to
        kept = to.width - to.signed
        bits = fit(value, max(len(value), kept + 2), False)
        sign = bits[-1] if arg.signed else Const(0, 1)
        over, under = bits[kept:].any(), sign
        if to.signed:
            under = sign & ~bits[kept:].all()
        result = bits[:kept]
        if arg.high > to.high:
            result = Mux(over & ~sign, Const((1 << kept) - 1, kept), result)
        if arg.low < to.low:
            result = Mux(under, Const(0, kept), result)
        return Cat(result, sign).as_signed() if to.signed else result


class Test(Operation):
    """An operation that gives a flag."""

    def luts(self, node: Node, mask: int) -> int:
        return ceil_div(max(arg.width for arg in node.args), 3)


class Round(Test):
    """1 where dropping `bits` in this `mode` gives one more than rounding down."""

    bits: int
    mode: str
    constant_bits = property(lambda self: self.bits)

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return const(int(self.compute([args[0].low]))) if args[0].is_const else Node(self, args, 0, 1, line)

    def text(self, args: Sequence[str]) -> str:
        return f"rounds_up({args[0]}, {self.bits}, {self.mode!r})"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        value, half, rest = args[0], 1 << (self.bits - 1), args[0] & ((1 << self.bits) - 1)
        if self.mode == "toward_zero":
            return (value < 0) & (rest != 0)
        tie_up = value >= 0 if self.mode == "half_away" else (value >> self.bits) & 1 == 1
        return (rest > half) | ((rest == half) & tie_up)

    def reads(self, node: Node, index: int, mask: int) -> int:
        return (1 << self.bits) - 1 | 1 << (
            self.bits if self.mode == "half_even" else node.args[0].signed_width
        )

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(target.gate(min(self.bits, node.args[0].width) + 1))

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        word = fit(args[0], max(len(args[0]), self.bits) + 1, False)
        if self.mode == "toward_zero":
            return word[-1] & word[: self.bits].any()
        tie_up = word[self.bits] if self.mode == "half_even" else ~word[-1]
        return word[self.bits - 1] & Cat(word[: self.bits - 1], tie_up).any()


def shr(a: Node, bits: int, line: Line | None) -> Node:
    return bounded(Shr(bits), (a,), line) if bits else a


def wrap(a: Node, to: Type, line: Line | None, op: type[Bits] = Bits) -> Node:
    """The low bits of `a`, read as `to`."""
    return a if to.low <= a.low and a.high <= to.high else bounded(op(to), (a,), line)


def field(a: Node, start: int, width: int, line: Line | None) -> Node:
    """`width` bits of `a` from bit `start` up, unsigned."""
    return wrap(shr(a, start, line), Unsigned(width), line)


def saturate(a: Node, to: Type, line: Line | None) -> Node:
    if to.low <= a.low and a.high <= to.high:
        return a
    low, high = (min(max(end, to.low), to.high) for end in (a.low, a.high))
    if low == high and not a.is_const:
        # A cast that always clips must stay in the graph, or the model could not count it.
        low, high = to.low, to.high
    return ranged(Saturate(to), (a,), low, high, line)


def rounded(a: Node, bits: int, mode: str, line: Line | None) -> Node:
    """`a / 2**bits`, as a whole number."""
    if mode == "floor" or (mode == "toward_zero" and a.low >= 0):
        return shr(a, bits, line)
    if mode == "half_up" or (mode == "half_away" and a.low >= 0):
        return shr(linear([(a, 1)], 1 << (bits - 1), line), bits, line)
    low, high = ((end >> bits) + Round(bits, mode).compute([end]) for end in (a.low, a.high))
    carry = Round(bits, mode).fold([a], line)
    return within(linear([(shr(a, bits, line), 1), (carry, 1)], 0, line), low, high)
