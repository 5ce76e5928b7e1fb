"""Traces a tensor formula into its accesses, its map, its reduction and what follows that."""

from __future__ import annotations

import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from tilewright.hls.graph import Axis
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node, ordered, rewrite
from tilewright.hls.kernel.values import Value, kind_of, real_scalar, scalar
from tilewright.hls.kernel.words import assemble
from tilewright.hls.values.expr import Expr, Register, as_expr
from tilewright.hls.values.source import Line, here, mistake
from tilewright.hls.values.symbolic import Function, Symbolic, Traceable
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Type


@dataclass(frozen=True)
class Index:
    """As an annotation, a loop index that runs over a run-time size of at most `most`.

    The size's register has the index's own name, or `size`: two indices may share one. A number fixes the size.
    """

    size: str | int | None = None
    most: int = 65535

    def __post_init__(self) -> None:
        if (least := min(self.most, self.size if isinstance(self.size, int) else 1)) < 1:
            raise mistake(f"An index needs at least 1 value, not {least}.", "Write Index(most=64).")

    def extent(self, name: str) -> Expr:
        if isinstance(self.size, int):
            return as_expr(self.size)
        return Register(
            self.size or name, 1, self.most, doc=f"The count of values of index {self.size or name}"
        )


@dataclass(frozen=True, eq=False)
class Subscript(Symbolic):
    """A constant plus loop indices, each times a constant. Any other use of one computes with its value."""

    formula: Formula
    factors: Mapping[Axis, int]
    offset: int = 0
    noun, rank = "a loop index", 2

    def as_signal(self) -> Traceable:
        return sum(
            (self.formula.index(axis) * factor for axis, factor in self.factors.items()), scalar(self.offset)
        )

    def apply(self, name: str, function: Function, operands: Sequence[Traceable]) -> Traceable:
        indices = [operand for operand in operands if isinstance(operand, Subscript)]
        linear = name in ("add", "sub", "neg") or (name == "mul" and len(indices) == 1)
        if not linear or not all(isinstance(operand, Subscript | numbers.Integral) for operand in operands):
            return super().apply(name, function, operands)

        def at(axis: Axis | None) -> int:
            """The result with that index at 1, and all others at 0."""
            return function(
                *(
                    o.offset + (o.factors.get(axis, 0) if axis else 0) if isinstance(o, Subscript) else int(o)
                    for o in operands
                )
            )

        factors = {axis: at(axis) - at(None) for index in indices for axis in index.factors}
        return Subscript(self.formula, {axis: factor for axis, factor in factors.items() if factor}, at(None))

    @property
    def axis(self) -> Axis | None:
        """The index that this is, give or take a constant."""
        return next(iter(self.factors)) if list(self.factors.values()) == [1] else None


@dataclass(frozen=True)
class Access:
    """An element of a tensor. Each subscript is its offset, plus indices times their factors."""

    tensor: str
    factors: tuple[frozenset[tuple[Axis, int]], ...]
    offsets: tuple[int, ...]
    line: Line = field(compare=False)

    @property
    def axes(self) -> set[Axis]:
        return {axis for factors in self.factors for axis, _ in factors}

    @property
    def lowest(self) -> list[int]:
        """The least value of each subscript."""
        backwards = [
            sum(f * (axis.size.high - 1) for axis, f in factors if f < 0) for factors in self.factors
        ]
        return [offset + back for offset, back in zip(self.offsets, backwards, strict=True)]


@dataclass(frozen=True, eq=False)
class Total:
    """`term`, folded by `op` over `axes`."""

    term: Value
    op: str
    axes: tuple[Axis, ...]
    line: Line

    def vanishes_with(self, axis: Axis) -> bool:
        """Whether a lane past the end of `axis`, whose operands read as zero, leaves the total alone."""

        def fold(node: Node, args: list[Node]) -> Node:
            zero = (
                isinstance(node.op, Leaf) and isinstance(node.op.what, Access) and axis in node.op.what.axes
            )
            return ops.const(0) if zero else ops.refold(node, args) if node.args else node

        if self.term.format:
            return False
        (folded,) = rewrite([self.term.node], fold)
        harmless = self.op == "sum" or (self.op == "max" and self.term.node.low >= 0)
        return harmless and folded.low == folded.high == 0


class Leaf(ops.Input):
    what: Hashable = None
    """An `Access`, a `Total`, an index's `Axis`, or a register."""


class Operand(Symbolic):
    """An input tensor, as the formula sees it."""

    noun, rank = "a tensor", 2

    def __init__(self, name: str, type: Type, formula: Formula) -> None:
        self.name, self.type, self.formula = name, type, formula

    def as_signal(self) -> NoReturn:
        raise mistake(
            f"A formula gives one element of the result, so it reads {self.name} an element at a time.",
            f"Write {self.name}[i], and reduce() to sum along an index.",
        )

    __iter__ = __len__ = as_signal

    def __getitem__(self, subscript: Traceable) -> Value:
        given = subscript if isinstance(subscript, tuple) else (subscript,)
        places = [
            Subscript(self.formula, {}, int(p)) if isinstance(p, numbers.Integral) else p for p in given
        ]
        if not places or not all(isinstance(place, Subscript) for place in places):
            raise mistake(
                f"Each subscript of {self.name} must be a sum of a constant and indices times constants, as in "
                "2 * i + k + 1: DMA reads whole blocks.",
                "Look data up in a table of constants with lookup().",
            )
        access = Access(
            self.name,
            tuple(frozenset(p.factors.items()) for p in places),
            tuple(p.offset for p in places),
            here(),
        )
        for axis, factor in (pair for factors in access.factors for pair in factors):
            if factor < 0 and axis.size.low != axis.size.high:
                raise mistake("Only an index of a fixed size can run backwards.", f"Write {axis}: Index(8).")
        if (lowest := min(access.lowest)) < 0:
            raise mistake(
                f"This reads before the start of {self.name}, as indices start at 0.",
                f"Add {-lowest} to each offset.",
            )
        return self.formula.leaf(access, self.type)


@dataclass
class Formula:
    """What tracing found: a value for each thing that a `Leaf` stands for."""

    leaves: dict[Hashable, Value] = field(default_factory=dict)

    def leaf(self, key: Hashable, type: Type) -> Value:
        node = Node(Leaf("leaf", what=key), (), type.low, type.high, here())
        return self.leaves.setdefault(
            key, assemble(type, iter([node])) if type.is_float else Value(node, type.frac)
        )

    def index(self, axis: Axis) -> Value:
        return self.leaf(axis, Type.holding(0, max(axis.size.high - 1, 1)))

    def register(self, register: TypedRegister | Expr) -> Traceable:
        typed = TypedRegister.of(register)
        return assemble(typed.type, (self.leaf(word, word.type).node for word in typed.words))

    def reduce(self, value: Traceable, places: Sequence[Subscript], op: str, line: Line) -> Value:
        if op not in ("sum", "max", "min"):
            raise mistake(f"There is no reduction {op!r}.", "Use sum, max or min.", line)
        total = Total(
            real_scalar(value), op, tuple({axis: None for place in places for axis in place.factors}), line
        )
        if any(isinstance(key, Total) for key in used_by(total.term)):
            raise mistake(
                "A reduction cannot hold another.",
                "Give it all its indices at once: reduce(value, (i, j)).",
                line,
            )
        if total.term.format:
            return self.leaf(total, total.term.type)
        most, own = math.prod(axis.size.high for axis in total.axes) if op == "sum" else 1, total.term.type
        leaf = self.leaf(total, Type.holding(own.low * most, own.high * most, own.frac))
        return leaf if op == "sum" else kind_of([total.term])(leaf.node, leaf.frac)


def used_by(*values: Value) -> list[Hashable]:
    """What the leaves that `values` depend on stand for."""
    return list(
        {node.op.what: None for node in ordered([v.node for v in values]) if isinstance(node.op, Leaf)}
    )


def substitute(values: Sequence[Value], leaves: Mapping[Hashable, Value]) -> list[Value]:
    """Copies of `values` that are computed from `leaves`."""

    def copy(node: Node, args: list[Node]) -> Node:
        if not isinstance(node.op, Leaf):
            return node.on(args)
        return ops.wrap(leaves[node.op.what].node, Type.holding(node.low, node.high), node.line)

    copies = zip(values, rewrite([value.node for value in values], copy), strict=True)
    return [assemble(old.type, iter([node])) if old.format else Value(node, old.frac) for old, node in copies]
