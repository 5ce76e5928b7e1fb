"""An adder that takes in more than one bit a column."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Value

from tilewright.hls.ir.graph import Node, Numbers, Operation, Timing, trailing_zeros
from tilewright.hls.ir.wires import fit, shifted
from tilewright.hls.targets import Target

LOW_INPUTS = 3
"""A counter has this many inputs in its lowest column, and two more in the next."""


class Pick(NamedTuple):
    """Bits of one argument, which has its bit 0 in column `shift`, that go to the same input of their counters."""

    input: int
    shift: int
    columns: int
    inverted: int
    """Those of `columns` whose bits are inverted first."""


def majority(a: Numbers, b: Numbers, c: Numbers) -> Numbers:
    return a & b | c & (a | b)


class Compress(Operation):
    """The first argument times `2**shift`, plus the bits that `picks` names of the others.

    A carry chain needs one LUT a column, and a plain adder uses two of its inputs. Here the spare inputs count bits:
    three of one column into two columns, or those and two of the next into three. No two counters share a column.
    """

    shift: int
    picks: tuple[Pick, ...]
    kind = label = "count_add"

    @functools.cached_property
    def columns(self) -> int:
        """The columns that the counters give a bit to."""
        a, b, c, d, e = self._inputs([pick.columns for pick in self.picks])
        carry = majority(a, b, c) << 1
        return a | b | c | carry | d | e | majority(carry, d, e) << 1

    def _inputs(self, picked: Sequence[Numbers]) -> list[Numbers]:
        words: list[list[Numbers]] = [[] for _ in range(LOW_INPUTS + 2)]
        for pick, bits in zip(self.picks, picked, strict=True):
            words[pick.input].append(bits)
        return [functools.reduce(operator.or_, parts) if parts else 0 for parts in words]

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        rows = zip(args[1:], self.picks, strict=True)
        return (args[0] << self.shift) + sum(((arg << p.shift) ^ p.inverted) & p.columns for arg, p in rows)

    def reads(self, node: Node, index: int, mask: int) -> int:
        below = (1 << mask.bit_length()) - 1
        if not index:
            return below >> self.shift
        return (below & self.picks[index - 1].columns) >> self.picks[index - 1].shift

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(target.adder(mask.bit_length() - trailing_zeros(self.columns)))

    def luts(self, node: Node, mask: int) -> int:
        return (self.columns % (1 << mask.bit_length())).bit_count()

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        start, first = trailing_zeros(self.columns), fit(shifted(args[0], self.shift), width, False)
        if start >= width:
            return first
        picked = []
        for arg, pick in zip(args[1:], self.picks, strict=True):
            row = fit(shifted(arg, pick.shift), width, False)
            if pick.inverted:
                row ^= Const(pick.inverted, width)
            picked.append(row & Const(pick.columns, width))
        a, b, c, d, e = self._inputs(picked)
        counted = _add_bits([a, b, c], width, [d, e])
        # Yosys wires a chain's first operand straight to its carry multiplexers, and may swap the operands of a sum.
        # So this subtracts: with a bit below each operand, x - ~y is x + y.
        total = Cat(Const(0, 1), first[start:]) - Cat(Const(1, 1), ~counted[start:])
        return Cat(first[:start], total[1 : width - start + 1])


def _add_bits(low: Sequence[Value | int], width: int, high: Sequence[Value | int] = ()) -> Value:
    """The counters' outputs, from a word for each of their inputs. An input that none of them uses is 0."""
    words = [word for word in low if not isinstance(word, int)]
    total = functools.reduce(operator.xor, words)
    if len(words) > 1:
        carry = majority(*words) if len(words) > 2 else words[0] & words[1]
        total |= _add_bits([Cat(Const(0, 1), carry[: width - 1]), *high], width)
    return total
