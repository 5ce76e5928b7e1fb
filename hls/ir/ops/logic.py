"""Comparisons, gates and choices."""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from amaranth.hdl import Const, Mux, Value

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.ir.graph import (
    ALL,
    Node,
    Numbers,
    Operation,
    Range,
    Timing,
    bounded,
    const,
    corners,
    ranged,
    union,
    within,
)
from tilewright.hls.ir.ops.arithmetic import linear
from tilewright.hls.ir.ops.casts import Test, field, shr
from tilewright.hls.ir.wires import fit
from tilewright.hls.targets import Target
from tilewright.hls.values.source import Line
from tilewright.hls.values.types import Type, Words

MAX_LOGIC_TABLE = 64
"""A longer table is read through a register, so that it can be block RAM."""


class Less(Test):
    label = "compare"

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return const(0) if args[0] is args[1] else bounded(self, args, line)

    def bounds(self, args: Sequence[Range]) -> Range:
        return corners(lambda a, b: int(a < b), args)

    def implies(self, result: Range, args: Sequence[Range]) -> dict[int, Range]:
        (a_low, _), (_, b_high) = args
        if result == (0, 0):
            return dict.fromkeys((0, 1), (args[1][0], args[0][1]))
        return {0: (a_low, b_high - 1), 1: (a_low + 1, b_high)} if result == (1, 1) else {}

    def text(self, args: Sequence[str]) -> str:
        return " < ".join(args)

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return args[0] < args[1]

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(target.adder(max(arg.width for arg in node.args) + 1))


class Equal(Test):
    label, commutative = "compare", True

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return equal(args[0], args[1], line)

    def bounds(self, args: Sequence[Range]) -> Range:
        a, b = args
        return int(a == b and a[0] == a[1]), int(a[0] <= b[1] and b[0] <= a[1])

    def implies(self, result: Range, args: Sequence[Range]) -> dict[int, Range]:
        (low, high), other = args
        if result == (0, 0) and other[0] == other[1]:
            return {0: (low + (low == other[0]), high - (high == other[0]))}
        return {0: other, 1: args[0]} if result == (1, 1) else {}

    def text(self, args: Sequence[str]) -> str:
        return " == ".join(args)

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return args[0] == args[1]

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(target.gate(sum(arg.width for arg in node.args if not arg.is_const)))


class Bitwise(Operation):
    gate: Callable[[Numbers, Numbers], Numbers]
    commutative, bitwise, kind = True, True, property(lambda self: self.gate.__name__.rstrip("_"))

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return bitwise(self, args[0], args[1], line)

    def bounds(self, args: Sequence[Range]) -> Range:
        if all(low == high for low, high in args):
            return corners(self.gate, args)
        if self == AND and (masks := [high for low, high in args if low >= 0]):
            return 0, min(masks)
        word = Type.holding(*union(*args))
        return max(args)[0] if self == OR and not word.signed else word.low, word.high

    def implies(self, result: Range, args: Sequence[Range]) -> dict[int, Range]:
        (low, high), (other, most) = result, args[1]
        if low < high or union(*args, (0, 1)) != (0, 1):
            return {}
        if self == XOR:
            return {0: (low ^ other, low ^ other)} if other == most else {}
        return dict.fromkeys((0, 1), result) if self == (AND if low else OR) else {}

    def text(self, args: Sequence[str]) -> str:
        return {"and": " & ", "or": " | ", "xor": " ^ "}[self.kind].join(args)

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return self.gate(*args)


AND, OR, XOR = map(Bitwise, (operator.and_, operator.or_, operator.xor))


class Select(Operation):
    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return select(args[0], args[1], args[2], line)

    def bounds(self, args: Sequence[Range]) -> Range:
        return union(*(args[2 - flag] for flag in args[0]))

    def implies(self, result: Range, args: Sequence[Range]) -> dict[int, Range]:
        return {2 - args[0][0]: result} if args[0][0] == args[0][1] else {}

    def format_of(self, args: Sequence[Node]) -> Type | None:
        return args[1].format

    def text(self, args: Sequence[str]) -> str:
        return f"{args[1]} if {args[0]} else {args[2]}"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        flag, a, b = args
        return np.where(flag != 0, a, b) if isinstance(flag, np.ndarray) else a if flag else b

    def reads(self, node: Node, index: int, mask: int) -> int:
        return mask if index else ALL

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        return Mux(args[0], *(fit(arg, width, False) for arg in args[1:]))


class OneOfFour(Operation):
    """Of four words, the one that two flags number, the low one first. A LUT of six inputs makes a bit of it."""

    label = "select"

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return one_of_four(args, line)

    def bounds(self, args: Sequence[Range]) -> Range:
        return union(*args[2:])

    def text(self, args: Sequence[str]) -> str:
        return f"({', '.join(args[2:])})[{args[0]} + 2 * {args[1]}]"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        low, high, a, b, c, d = args
        choose = Select().compute
        return choose([high, choose([low, d, c]), choose([low, b, a])])

    def reads(self, node: Node, index: int, mask: int) -> int:
        return mask if index > 1 else ALL

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(target.gate(6))

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        a, b, c, d = (fit(arg, width, False) for arg in args[2:])
        return Mux(args[1], Mux(args[0], d, c), Mux(args[0], b, a))


def one_of_four(args: Sequence[Node], line: Line | None) -> Node:
    low, high, a, b, c, d = args
    if low.is_const or high.is_const or all(word.is_const for word in args[2:]):
        return select(high, select(low, d, c, line), select(low, b, a, line), line)
    return Node(
        OneOfFour(), args, min(word.low for word in args[2:]), max(word.high for word in args[2:]), line
    )


class Lookup(Operation):
    table: tuple[int, ...]

    @cached_property
    def _array(self) -> Words:
        return np.array(self.table, np.int64 if max(map(abs, self.table)).bit_length() < 63 else object)

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return lookup(self.table, args[0], line)

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return (
            self._array[args[0].astype(np.intp)] if isinstance(args[0], np.ndarray) else self.table[args[0]]
        )

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        if len(self.table) > MAX_LOGIC_TABLE:
            return Timing(target.lut, 1, target.ram)
        return Timing(target.lut * (1 + ceil_div(max(node.args[0].width - target.lut_inputs, 0), 2)))

    def luts(self, node: Node, mask: int) -> int:
        return mask.bit_count() * ceil_div(len(self.table), 64)

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        layer = [Const(entry, width) for entry in self.table]
        for bit in args[0]:
            pairs = [layer[i : i + 2] for i in range(0, len(layer), 2)]
            layer = [Mux(bit, pair[1], pair[0]) if len(pair) > 1 else pair[0] for pair in pairs]
        return layer[0]


def less(a: Node, b: Node, line: Line | None) -> Node:
    """Against 0, this is the sign bit of `a`, which takes no logic."""
    flag = Less().fold((a, b), line)
    return field(a, a.width - 1, 1, line) if b.range == (0, 0) and not flag.is_const else flag


def equal(a: Node, b: Node, line: Line | None) -> Node:
    return const(1) if a is b else bounded(Equal(), (a, b), line)


def bitwise(op: Bitwise, a: Node, b: Node, line: Line | None) -> Node:
    if a.is_const:
        a, b = b, a
    if a is b:
        return const(0) if op == XOR else a
    if b.is_const:
        if b.low == 0:
            return b if op == AND else a
        if op == AND and b.low > 0 and b.low & (b.low + 1) == 0:
            return field(a, 0, b.width, line)
    return bounded(op, (a, b), line)


def invert(flag: Node, line: Line | None) -> Node:
    return bitwise(XOR, flag, const(1), line)


def select(flag: Node, a: Node, b: Node, line: Line | None) -> Node:
    """`a` where `flag` is 1, and `b` where it is 0."""
    if flag.is_const or a is b:
        return a if flag.low else b
    if flag.op == XOR and flag.args[1].low == flag.args[1].high == 1 and flag.args[0].width == 1:
        flag, a, b = flag.args[0], b, a
    return bounded(Select(), (flag, a, b), line)


def extreme(pick: Callable[[int, int], int], a: Node, b: Node, line: Line | None) -> Node:
    """The `min` or `max` of two nodes."""
    chosen = select(less(a, b, line), *((a, b) if pick is min else (b, a)), line)
    return within(chosen, pick(a.low, b.low), pick(a.high, b.high))


def absolute(a: Node, line: Line | None) -> Node:
    if a.low >= 0 or a.high <= 0:
        return a if a.low >= 0 else linear([(a, -1)], 0, line)
    sign = shr(a, a.width - 1, line)
    flipped = within(bitwise(XOR, a, sign, line), 0, max(~a.low, a.high))
    return within(linear([(flipped, 1), (less(a, const(0), line), 1)], 0, line), 0, max(-a.low, a.high))


def lookup(table: tuple[int, ...], index: Node, line: Line | None) -> Node:
    reached = table[index.low : index.high + 1]
    return ranged(Lookup(table[: index.high + 1]), (index,), min(reached), max(reached), line)
