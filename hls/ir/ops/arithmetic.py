"""Sums and products."""

import operator
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

from amaranth.hdl import Cat, Const, Value

from tilewright.hls.ir.graph import (
    Node,
    Numbers,
    Operation,
    Range,
    Timing,
    bounded,
    corners,
    is_shift,
    ranged,
    trailing_zeros,
)
from tilewright.hls.ir.wires import above, fit, shifted
from tilewright.hls.targets import Target
from tilewright.hls.values.source import Line

FEWEST_COMPARED = 9
ROOM_FOR_WIRES = 1.2
"""A stage must be this much longer than a multiplier to reach it from logic that lies anywhere in a large design."""


class Linear(Operation):
    """The offset plus each argument times its factor."""

    factors: tuple[int, ...]
    offset: int = 0
    kind = "add"

    @property
    def label(self) -> str:
        return "add" if len(self.factors) > 1 else "add_constant" if self.offset else "negate"

    @cached_property
    def is_wiring(self) -> bool:
        return len(self.factors) == 1 and 0 <= self.offset < self.factors[0] and is_shift(self.factors[0])

    @property
    def constant_bits(self) -> int:
        return max(number.bit_length() for number in (*self.factors, self.offset))

    @cached_property
    def carry_start(self) -> int:
        """The bit at which the carry chain starts. Below it, one positive term or the offset passes."""
        starts = sorted((trailing_zeros(factor), factor < 0) for factor in self.factors)
        if self.offset:
            starts = sorted([*starts, (trailing_zeros(self.offset), False)])
        return starts[0][0] if starts[0][1] or len(starts) == 1 else starts[1][0]

    def terms(self, args: Sequence[Node]) -> list[tuple[Node, int]]:
        return list(zip(args, self.factors, strict=True))

    def key(self, args: tuple[Node, ...]) -> Hashable:
        return frozenset(Counter(self.terms(args)).items()), self.offset

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return linear(self.terms(args), self.offset, line)

    def bounds(self, args: Sequence[Range]) -> Range:
        low = high = self.offset
        for (least, most), factor in zip(args, self.factors, strict=True):
            low += factor * (least if factor > 0 else most)
            high += factor * (most if factor > 0 else least)
        return low, high

    def implies(self, result: Range, args: Sequence[Range]) -> dict[int, Range]:
        found = {}
        for place, factor in enumerate(self.factors):
            low, high = self.bounds([(0, 0) if n == place else each for n, each in enumerate(args)])
            least, most = (result[0] - high, result[1] - low)[:: 1 if factor > 0 else -1]
            found[place] = -(-least // factor), most // factor
        return found

    def text(self, args: Sequence[str]) -> str:
        terms = [
            (f, a if abs(f) == 1 else f"{abs(f)} * {a}") for a, f in zip(args, self.factors, strict=True)
        ]
        terms += [(self.offset, str(abs(self.offset)))] * bool(self.offset)
        signed = (
            f"{'-' if factor < 0 else '+'} {text}" for factor, text in sorted(terms, key=lambda t: t[0] < 0)
        )
        return " ".join(signed).removeprefix("+ ")

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        total = args[0] if self.factors[0] == 1 else args[0] * self.factors[0]
        for arg, factor in zip(args[1:], self.factors[1:], strict=True):
            total = total + arg if factor == 1 else total - arg if factor == -1 else total + arg * factor
        return total + self.offset if self.offset else total

    def reads(self, node: Node, index: int, mask: int) -> int:
        if not self.is_wiring and mask >> self.carry_start:
            mask |= (1 << mask.bit_length()) - (1 << self.carry_start)
        return mask >> trailing_zeros(self.factors[index])

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        compare = target.carry * self.compares(mask, target, budget)
        return Timing(compare + target.adder(mask.bit_length() - self.carry_start))

    def luts(self, node: Node, mask: int) -> int:
        adders = max(sum(arg.width > 1 for arg in node.args) - 1, min(self.factors) < 0)
        return max(mask.bit_length() - self.carry_start, 0) * adders

    def compares(self, mask: int, target: Target, budget: float) -> bool:
        """Whether the bits below `mask` are many, and only their carry is found: three columns in two LUTs."""
        plain = len(self.factors) == 2 and not self.offset and max(self.factors) > 0
        in_time = target.carry + target.adder(mask.bit_length()) <= budget
        return (
            target.counters
            and plain
            and in_time
            and trailing_zeros(mask) - self.carry_start >= FEWEST_COMPARED
        )

    def top_bits(self, args: Sequence[Value], mask: int) -> Value:
        """`logic`, where this `compares`."""
        start, dead, width = self.carry_start, trailing_zeros(mask), mask.bit_length()
        (first, plus), (second, other) = sorted(
            zip(args, self.factors, strict=True), key=lambda term: -term[1]
        )
        a, b = (fit(shifted(v, trailing_zeros(f)), width, False) for v, f in ((first, plus), (second, other)))
        if other > 0:
            carry = a[start:dead] > ~b[start:dead]
            total = Cat(carry, a[dead:]) + Cat(carry, b[dead:])
        else:
            carry = a[start:dead] >= b[start:dead]
            total = Cat(carry, a[dead:]) - Cat(~carry, b[dead:])
        return Cat(Const(0, dead), total[1 : width - dead + 1])

    def logic(self, node: Node, args: Sequence[Value], width: int, padding: int = 0) -> Value:
        """The carry chain covers only the bits where terms overlap.

        Yosys merges chained adders into a compressor tree, which takes up to half as many LUTs again as their
        carry chains. A zero bit of `padding` below the operands keeps them apart, and is optimised away later.
        """
        if self.is_wiring:
            return shifted(args[0], trailing_zeros(self.factors[0]), self.offset)
        start = min(self.carry_start, width)
        terms = [(arg, trailing_zeros(f), f < 0) for arg, f in zip(args, self.factors, strict=True)]
        if offset := self.offset:
            terms.append((Const(offset >> trailing_zeros(offset)), trailing_zeros(offset), False))
        low: Value = Const(0, start)
        total = None
        for value, shift, negative in sorted(terms, key=lambda term: term[2]):
            if shift < start:
                low = fit(shifted(value, shift), start, False)
            part = above(value, start - shift) if shift < start else shifted(value, shift - start)
            if len(part) > width - start > 0:
                part = part[: width - start]
            part = shifted(part, padding)
            total = (
                (-part if negative else part) if total is None else total - part if negative else total + part
            )
        return Cat(low, fit(total, width - start + padding, False)[padding:]) if start < width else low


class Mul(Operation):
    label, commutative, levels = "multiply", True, 4

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return mul(args[0], args[1], line)

    def bounds(self, args: Sequence[Range]) -> Range:
        return corners(operator.mul, args)

    def text(self, args: Sequence[str]) -> str:
        return " * ".join(args)

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return args[0] * args[1]

    def reads(self, node: Node, index: int, mask: int) -> int:
        return (1 << mask.bit_length()) - 1

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        if target.multiplier > budget and target.multiplier_stage:
            return Timing(max(budget, target.multiplier_stage), 2)
        if not target.multiplier_stage and budget < ROOM_FOR_WIRES * target.multiplier:
            # Registers with no logic on their far side are free to lie beside the DSP block.
            return Timing(max(budget, target.multiplier), 2, budget, operands=1)
        return Timing(target.multiplier)

    def luts(self, node: Node, mask: int) -> int:
        return 0

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        return self.compute(multiplicands(args, width))


def multiplicands(args: Sequence[Value], width: int) -> list[Value]:
    """For a product of `width` bits. A cut operand counts as signed, or it would need one more bit of the DSP block."""
    return [fit(arg, width, True) if len(arg) >= width else arg for arg in args]


def linear(terms: Iterable[tuple[Node, int]], offset: int, line: Line | None) -> Node:
    """`offset` plus each node times its coefficient."""
    merged: dict[Node, int] = {}
    for node, factor in terms:
        if node.is_const:
            offset += node.low * factor
        else:
            merged[node] = merged.get(node, 0) + factor
    merged = {node: factor for node, factor in merged.items() if factor}
    if not offset and list(merged.values()) == [1]:
        return next(iter(merged))
    return bounded(Linear(tuple(merged.values()), offset), tuple(merged), line)


def shl(a: Node, bits: int, line: Line | None) -> Node:
    return linear([(a, 1 << bits)], 0, line) if bits else a


def mul(a: Node, b: Node, line: Line | None) -> Node:
    if a.is_const:
        a, b = b, a
    return linear([(a, b.low)], 0, line) if b.is_const else multiplier(a, b, line)


def multiplier(a: Node, b: Node, line: Line | None) -> Node:
    """A product that stays a multiplication, even by a constant."""
    low, high = Mul().bounds([a.range, b.range])
    return ranged(Mul(), (a, b), max(low, 0) if a is b else low, high, line)
