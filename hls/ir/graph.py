"""The one graph that every pass reads and writes.

A node is an exact integer with a known range. Binary points, complex values and arrays end with tracing.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, dataclass_transform

from amaranth.hdl import Value

from tilewright.hls.targets import Target
from tilewright.hls.values.source import Line

Numbers = Any
"""An integer, or an array of them."""
Trait = Any
"""A fact about an operation: a constant of its class, or a property."""
ALL = -1
"""The mask of every bit."""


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

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return self.value


class Node:
    """An operation on arguments. Nodes are compared by identity, and passes copy them rather than change them."""

    __slots__ = ("args", "high", "is_const", "line", "low", "op")

    def __init__(
        self, op: Operation, args: Iterable[Node], low: int, high: int, line: Line | None = None
    ) -> None:
        self.op, self.args, self.is_const = op, tuple(args), type(op) is Constant
        self.low, self.high, self.line = low, high, line

    def __repr__(self) -> str:
        return f"<{self.op.kind} {self.low}..{self.high}>"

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
        return Node(op or self.op, args, self.low, self.high, self.line)


Graph = list[Node]
"""A graph is given by its output nodes."""


def const(value: int) -> Node:
    return Node(Constant(value), (), value, value)


def ranged(op: Operation, args: Iterable[Node], low: int, high: int, line: Line | None) -> Node:
    return const(low) if low == high else Node(op, args, low, high, line)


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
