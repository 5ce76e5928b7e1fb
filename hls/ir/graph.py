"""The expression graph, of kernels and of programs alike.

A node is an exact integer with a known range. A kernel's binary points, floats, complex values and arrays end with
tracing. In a program, a node with a `format` is a float, and its range bounds its bits.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, dataclass_transform

from amaranth.hdl import Value

from tilewright.hls.targets import Target
from tilewright.hls.values.source import Line
from tilewright.hls.values.types import Type

Numbers = Any
"""An integer, or an array of them."""
Trait = Any
"""A fact about an operation: a constant of its class, or a property."""
ALL = -1
"""The mask of every bit."""
Range = tuple[int, int]
"""The least and the greatest value."""

_serials = itertools.count()


class Timing(NamedTuple):
    """An operation takes `delay`, then crosses `latency` registers of its own, then takes `exit`."""

    delay: float
    latency: int = 0
    exit: float = 0.0
    operands: int = 0
    """How many of those registers lie before its logic."""


@dataclass_transform(frozen_default=True)
class Operation:
    """What a node computes. A subclass is a frozen record of its fields, and overrides what differs from a gate."""

    kind: Trait = property(lambda self: type(self).__name__.lower())  # in signal names
    label: Trait = property(lambda self: self.kind)  # in reports and messages
    is_wiring: Trait = False  # it only moves the bits of its one argument
    constant_bits: Trait = 0  # the width of the widest constant that `compute` uses
    levels: Trait = 1  # about how many adders' time it takes
    commutative = False
    bitwise = False  # each bit depends only on the same bit of its arguments
    history = False  # it depends on earlier tokens
    root = False  # it follows the graph's outputs, and nothing reads it
    clips = False  # the model counts the results that differ from its argument

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True)(cls)

    def key(self, args: tuple[Node, ...]) -> Hashable:
        """Equal for nodes that are sure to have the same value."""
        return self, frozenset(args) if self.commutative else args

    def fold(self, args: Sequence[Node], line: Line | None) -> Node | None:
        """This on `args`, with whatever their ranges decide. None if they decide nothing."""
        return None

    def bounds(self, args: Sequence[Range]) -> Range:
        """The range of the result, for arguments in these ranges."""
        raise NotImplementedError(f"{self.kind} has no rule for its range.")

    def implies(self, result: Range, args: Sequence[Range]) -> dict[int, Range]:
        """What a range of the result says of the arguments' ranges, by the arguments' places."""
        return {}

    def format_of(self, args: Sequence[Node]) -> Type | None:
        """The format of the result, if it is a float."""
        return None

    def text(self, args: Sequence[str]) -> str:
        """How the printed form shows it."""
        return f"{self.kind}({', '.join(args)})"

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        """The model."""
        raise NotImplementedError(f"{self.kind} has no model.")

    def reads(self, node: Node, index: int, mask: int) -> int:
        """The bits of argument `index` that the bits in `mask` depend on."""
        return mask if self.bitwise else ALL

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        """How long the bits in `mask` take, when a stage has `budget` nanoseconds for logic."""
        return Timing(target.lut)

    def luts(self, node: Node, mask: int) -> int:
        return mask.bit_count()

    def logic(self, node: Node, args: Sequence[Value], width: int) -> Value:
        """The low `width` bits, at least. An argument is right only in the bits that `reads` gave."""
        return self.compute(args)


class Constant(Operation):
    value: int

    def text(self, args: Sequence[str]) -> str:
        return repr(self.compute(args))

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return self.value


class Node:
    """An operation on arguments. Nodes are compared by identity, and passes copy them rather than change them."""

    __slots__ = ("__weakref__", "args", "format", "high", "is_const", "line", "low", "op", "serial")

    def __init__(
        self,
        op: Operation,
        args: Iterable[Node],
        low: int,
        high: int,
        line: Line | None = None,
        format: Type | None = None,
    ) -> None:
        self.op, self.args, self.is_const = op, tuple(args), isinstance(op, Constant)
        self.low, self.high, self.line, self.format = low, high, line, format
        self.serial = next(_serials)
        """Greater than that of each argument."""

    def __repr__(self) -> str:
        return f"<{self.op.kind} {self.low}..{self.high}>"

    @property
    def range(self) -> Range:
        return self.low, self.high

    @property
    def type(self) -> Type:
        return self.format or Type.holding(self.low, self.high)

    @property
    def is_flag(self) -> bool:
        return self.low >= 0 and self.high <= 1 and not self.format

    @property
    def value(self) -> Numbers:
        """Of a constant: its integer or its float."""
        return self.op.compute(())

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def width(self) -> int:
        """The bits that hold every value in the range."""
        return self.signed_width if self.low < 0 else max(self.high.bit_length(), 1)

    @property
    def signed_width(self) -> int:
        return max(max(~self.low, 0).bit_length(), max(self.high, 0).bit_length()) + 1

    def on(self, args: Iterable[Node], op: Operation | None = None) -> Node:
        """A copy that reads `args`, which must have the same values as the old ones."""
        return Node(op or self.op, args, self.low, self.high, self.line, self.format)


Graph = list[Node]
"""A graph is given by its output nodes."""


def const(value: int) -> Node:
    return Node(Constant(value), (), value, value)


def ranged(op: Operation, args: Iterable[Node], low: int, high: int, line: Line | None) -> Node:
    return const(low) if low == high else Node(op, args, low, high, line)


def bounded(op: Operation, args: Sequence[Node], line: Line | None) -> Node:
    """`op` on `args`, or a constant if their ranges leave only one result."""
    return ranged(op, args, *op.bounds([(arg.low, arg.high) for arg in args]), line)


def corners(function: Callable[[int, int], int], args: Sequence[Range]) -> Range:
    """The range of a function that is monotonic in each of its two arguments."""
    ends = [function(a, b) for a in args[0] for b in args[1]]
    return min(ends), max(ends)


def union(*ranges: Range) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def within(node: Node, low: int, high: int) -> Node:
    """`node`, given the knowledge that it never leaves `low` to `high`."""
    if low <= node.low and node.high <= high:
        return node
    return ranged(node.op, node.args, max(low, node.low), min(high, node.high), node.line)


def refold(node: Node, args: list[Node]) -> Node:
    """`node` on new arguments of the same values, whose ranges may now decide more."""
    new = node.op.fold(args, node.line) or node.on(args)
    # Narrowing a node that already exists would copy it, and with it its hardware.
    return new if new in args else within(new, node.low, node.high)


def is_shift(factor: int) -> bool:
    """Whether `factor` is a power of two, of either sign."""
    return abs(factor).bit_count() == 1


def trailing_zeros(number: int) -> int:
    return (number & -number).bit_length() - 1


def ordered(graph: Sequence[Node]) -> list[Node]:
    """Every node that the outputs depend on, each after its arguments."""
    order: list[Node] = []
    seen: set[Node] = set()
    stack = [(node, False) for node in reversed(graph)]
    while stack:
        node, finished = stack.pop()
        if finished:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            stack.extend((arg, False) for arg in reversed(node.args) if arg not in seen)
    return order


def uses(graph: Graph) -> Counter[Node]:
    """How often each node is read, by other nodes or as an output."""
    return Counter([*graph, *(arg for node in ordered(graph) for arg in node.args)])


def rewrite(graph: Graph, replace: Callable[[Node, list[Node]], Node]) -> Graph:
    """The graph with `replace(node, its new arguments)` in place of each node."""
    new: dict[Node, Node] = {}
    for node in ordered(graph):
        new[node] = replace(node, [new[arg] for arg in node.args])
    return [new[node] for node in graph]


def interner(*, by_range: bool = False) -> Callable[[Node], Node]:
    """A function that gives one node for all that compute the same thing from the same arguments."""
    known: dict[Hashable, Node] = {}
    return lambda node: known.setdefault((node.op.key(node.args), by_range and (node.low, node.high)), node)


def share(graph: Graph, *, trimmed: bool = False) -> Graph:
    """Merge common subexpressions. Once `trimmed`, equal terms with unequal ranges are different values."""
    intern = interner(by_range=trimmed)
    return rewrite(graph, lambda node, args: intern(node.on(args)))
