"""Traces a tensor formula into its accesses, its map, its reduction and what follows that."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from tilewright.hls.expr import Expr, Register, as_expr
from tilewright.hls.kernel import ops
from tilewright.hls.kernel.graph import Node, Op, ordered, rewrite
from tilewright.hls.kernel.source import Line, here, mistake
from tilewright.hls.kernel.values import Value, real_scalar
from tilewright.hls.memory.loops import Axis
from tilewright.hls.types import Type


@dataclass(frozen=True)
class Index:
    """As an annotation, a loop index that runs over a run-time size of at most `most`.

    The size's register has the index's own name, or `size`: two indices may share one. A number fixes the size.
    """

    size: str | int | None = None
    most: int = 65535

    def __post_init__(self) -> None:
        if (least := min(self.most, self.size if isinstance(self.size, int) else 1)) < 1:
            raise mistake(f"An index needs at least 1 value, not {least}.", "Write Index(most=64).", _here())

    def extent(self, name: str) -> Expr:
        if isinstance(self.size, int):
            return as_expr(self.size)
        return Register(
            self.size or name, 1, self.most, doc=f"The count of values of index {self.size or name}"
        )


def _here() -> Line:
    return here(__file__)


@dataclass(frozen=True)
class Place:
    """An index plus a constant, as it stands in a subscript."""

    axis: Axis
    formula: Formula = field(compare=False)
    offset: int = 0

    def __add__(self, other: Any) -> Place:
        if not isinstance(other, numbers.Integral):
            self._refuse()
        return replace(self, offset=self.offset + int(other))

    __radd__ = __add__

    def __sub__(self, other: Any) -> Place:
        return self + -other

    def _refuse(self, *_: Any) -> NoReturn:
        raise mistake(
            f"An index can only stand in a subscript, alone or plus a constant, as in x[{self.axis} + 1].",
            "For a few neighbours with constant weights, use a Python loop. For a filter with run-time taps, "
            "write a kernel with delay(), and give it -p dma=true.",
            _here(),
        )

    __mul__ = __rmul__ = __floordiv__ = __mod__ = __neg__ = __rsub__ = __lt__ = __gt__ = __index__ = _refuse


@dataclass(frozen=True)
class Access:
    tensor: str
    axes: tuple[Axis, ...]
    offsets: tuple[int, ...]
    line: Line = field(compare=False)


class Operand:
    """An input tensor, as the formula sees it."""

    def __init__(self, name: str, type: Type, formula: Formula) -> None:
        self.name, self.type, self.formula = name, type, formula

    def __getitem__(self, subscript: Any) -> Value:
        places, line = subscript if isinstance(subscript, tuple) else (subscript,), _here()
        if not all(isinstance(place, Place) for place in places):
            raise mistake(
                f"Each subscript of {self.name} must be an index, or an index plus a constant: DMA reads whole blocks.",
                "Declare a short axis as Index(3), and look data up in a table of constants with lookup().",
                line,
            )
        if len({place.axis for place in places}) < len(places):
            raise mistake(
                f"{self.name} has one index on two axes, and DMA reads rows.",
                "Pass the diagonal as a vector.",
                line,
            )
        if (lowest := min(place.offset for place in places)) < 0:
            raise mistake(
                f"This reads before the start of {self.name}, as indices start at 0.",
                f"Add {-lowest} to each offset.",
                line,
            )
        access = Access(self.name, tuple(p.axis for p in places), tuple(p.offset for p in places), line)
        return self.formula.leaf(access, self.type)


@dataclass
class Formula:
    """What tracing found. Each leaf of its graphs is an INPUT node for an access, a register or the total."""

    leaves: dict[Any, Value] = field(default_factory=dict)
    reduced: tuple[Axis, ...] = ()
    op: str = "sum"
    term: Value | None = None
    line: Line | None = None

    def leaf(self, key: Any, type: Type) -> Value:
        node = Node(Op.INPUT, (), key, type.low, type.high, _here())
        return self.leaves.setdefault(key, Value(node, type.frac))

    def reduce(self, value: Any, places: Sequence[Place], op: str, line: Line) -> Value:
        if self.term is not None:
            raise mistake(
                "A formula can have one reduction.",
                "Give it all its indices at once: reduce(value, (i, j)).",
                line,
            )
        if op not in ("sum", "max", "min"):
            raise mistake(f"There is no reduction {op!r}.", "Use sum, max or min.", line)
        self.term, self.op, self.line = real_scalar(value), op, line
        self.reduced = tuple({place.axis: None for place in places})
        most = math.prod(axis.size.high for axis in self.reduced) if op == "sum" else 1
        own = self.term.type
        return self.leaf(TOTAL, Type.holding(own.low * most, own.high * most, own.frac))

    def used_by(self, value: Value) -> list[Any]:
        """The keys of the leaves that `value` depends on."""
        return list({node.attr: None for node in ordered([value.node]) if node.op is Op.INPUT})

    def vanishes_with(self, axis: Axis) -> bool:
        """Whether a lane past the end of `axis`, whose operands read as zero, leaves the total alone."""
        assert self.term is not None

        def fold(node: Node, args: list[Node]) -> Node:
            zero = node.op is Op.INPUT and isinstance(node.attr, Access) and axis in node.attr.axes
            return ops.const(0) if zero else ops.refold(node, args) if node.args else node

        (folded,) = rewrite([self.term.node], fold)
        harmless = self.op == "sum" or (self.op == "max" and self.term.node.low >= 0)
        return harmless and folded.low == folded.high == 0


TOTAL = "the total"


def substitute(value: Value, leaves: Mapping[Any, Value]) -> Value:
    """A copy of `value` that is computed from `leaves`."""

    def copy(node: Node, args: list[Node]) -> Node:
        if node.op is not Op.INPUT:
            return node.on(args)
        return ops.wrap(leaves[node.attr].node, Type.holding(node.low, node.high), node.line)

    return Value(rewrite([value.node], copy)[0], value.frac)
