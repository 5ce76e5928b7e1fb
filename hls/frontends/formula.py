"""Traces a tensor formula: its indices become loops, its subscripts loads, and the rest a kernel's graph."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.graph import Graph, Node, ordered, rewrite
from tilewright.hls.kernel.values import Value, kind_of, real_scalar
from tilewright.hls.kernel.words import assemble
from tilewright.hls.values.expr import Expr, Register, as_expr
from tilewright.hls.values.source import Line, here, mistake
from tilewright.hls.values.symbolic import Function, Symbolic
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
    factors: Mapping[Node, int]
    """By the counters of the loops."""
    offset: int = 0
    noun, rank = "a loop index", 2

    def as_signal(self) -> Value:
        terms = (self.formula.leaf(index, index.type) * factor for index, factor in self.factors.items())
        return sum(terms, real_scalar(self.offset))

    def apply(self, name: str, function: Function, operands: Sequence[object]) -> object:
        indices = [operand for operand in operands if isinstance(operand, Subscript)]
        linear = name in ("add", "sub", "neg") or (name == "mul" and len(indices) == 1)
        if not linear or (places := self.formula.subscripts(operands)) is None:
            return super().apply(name, function, operands)
        offset = function(*(place.offset for place in places))
        factors = {
            index: function(*(place.offset + place.factors.get(index, 0) for place in places)) - offset
            for each in indices
            for index in each.factors
        }
        return Subscript(self.formula, {index: factor for index, factor in factors.items() if factor}, offset)

    @property
    def is_index(self) -> bool:
        return list(self.factors.values()) == [1] and not self.offset


class Leaf(ops.Input):
    """In a kernel's graph, it stands for a variable or a register of the form."""

    what: Node = ex.FALSE


class Operand(Symbolic):
    """An input tensor, as the formula sees it."""

    noun, rank = "a tensor", 2

    def __init__(self, buffer: form.Buffer, formula: Formula) -> None:
        self.name, self.buffer, self.formula = buffer.name, buffer, formula

    def as_signal(self) -> NoReturn:
        raise mistake(
            f"A formula gives one element of the result, so it reads {self.name} an element at a time.",
            f"Write {self.name}[i], and reduce() to sum along an index.",
        )

    __iter__ = __len__ = as_signal

    def __getitem__(self, subscript: object) -> Value:
        places = self.formula.subscripts(subscript if isinstance(subscript, tuple) else (subscript,))
        if not places:
            raise mistake(
                f"Each subscript of {self.name} must be a sum of a constant and indices times constants, as in "
                "2 * i + k + 1: DMA reads whole blocks.",
                "Look data up in a table of constants with lookup().",
            )
        lowest = 0
        for place in places:
            backwards = [(self.formula.sizes[i], i, f) for i, f in place.factors.items() if f < 0]
            for size, index, _ in backwards:
                if size.low != size.high:
                    fix = f"Write {index.op.kind}: Index(8)."
                    raise mistake("Only an index of a fixed size can run backwards.", fix)
            lowest = min(lowest, place.offset + sum(f * (size.high - 1) for size, _, f in backwards))
        if lowest < 0:
            raise mistake(
                f"This reads before the start of {self.name}, as indices start at 0.",
                f"Add {-lowest} to each offset.",
            )
        subscripts = tuple(
            ex.make(ops.Linear(tuple(p.factors.values()), p.offset), *p.factors)
            if p.factors
            else ex.const(p.offset)
            for p in places
        )
        load = form.Load(self.buffer, subscripts, here(), self.buffer.element())
        target = self.formula.elements.setdefault((self.buffer, subscripts), load.target)
        self.formula.loads.setdefault(target, load)
        return self.formula.leaf(target, self.buffer.type)


@dataclass
class Formula:
    """What tracing found, by the variables of the form that the leaves of its values stand for."""

    sizes: dict[Node, Expr] = field(default_factory=dict)
    """Of each index."""
    loads: dict[Node, form.Load] = field(default_factory=dict)
    elements: dict[tuple[form.Buffer, tuple[Node, ...]], Node] = field(default_factory=dict)
    """The target of each load, so that an element is read once."""
    steps: dict[Node, Node] = field(default_factory=dict)
    """For each total, the `Accumulate` of it and its term."""
    reduced: dict[Node, tuple[Node, ...]] = field(default_factory=dict)
    """For each total, the indices that it runs over."""
    values: dict[Node, Value] = field(default_factory=dict)

    def leaf(self, what: Node, type: Type) -> Value:
        node = Node(Leaf("leaf", what=what), (), type.low, type.high, here())
        value = assemble(type, iter([node])) if type.is_float else Value(node, type.frac)
        return self.values.setdefault(what, value)

    def index(self, name: str, size: Expr) -> Subscript:
        # Its range holds two values at least, so that no subscript folds it away.
        counter = ex.variable(name, (0, max(size.high - 1, 1)))
        self.sizes[counter] = size
        return Subscript(self, {counter: 1})

    def subscripts(self, items: Sequence[object]) -> list[Subscript] | None:
        """None, unless each of `items` is a subscript or an integer."""
        places = [Subscript(self, {}, int(p)) if isinstance(p, numbers.Integral) else p for p in items]
        found = [place for place in places if isinstance(place, Subscript)]
        return found if len(found) == len(items) else None

    def register(self, register: TypedRegister | Expr) -> object:
        typed = TypedRegister.of(register)
        return assemble(typed.type, (self.leaf(value_of(word), word.type).node for word in typed.words))

    def reduce(self, value: object, places: Sequence[Subscript], op: str, line: Line) -> Value:
        if op not in ("sum", "max", "min"):
            raise mistake(f"There is no reduction {op!r}.", "Use sum, max or min.", line)
        term, indices = (
            real_scalar(value),
            tuple({index: None for place in places for index in place.factors}),
        )
        if any(leaf in self.steps for leaf in used_by([term.node])):
            raise mistake(
                "A reduction cannot hold another.",
                "Give it all its indices at once: reduce(value, (i, j)).",
                line,
            )
        most, own = math.prod(self.sizes[index].high for index in indices) if op == "sum" else 1, term.type
        type = term.format or Type.holding(own.low * most, own.high * most, own.frac)
        total = ex.variable("total", (type.low, type.high), term.format)
        step = Node(
            ops.Accumulate(op, term.format), [total, number_in(term)], *total.range, line, term.format
        )
        self.steps[total], self.reduced[total] = step, indices
        leaf = self.leaf(total, type)
        return leaf if op == "sum" or term.format else kind_of([term])(leaf.node, leaf.frac)

    def indices_in(self, leaf: Node) -> set[Node]:
        """The indices in the subscripts of an element, or the index that `leaf` is."""
        return self.sizes.keys() & ex.in_order(self.loads[leaf].subscripts if leaf in self.loads else [leaf])


def value_of(expr: Expr) -> Node:
    return ex.intern(Node(ops.RegisterValue(expr), (), expr.low, expr.high))


def number_in(value: Value) -> Node:
    """The node of `value` as the form holds it: a float, where a kernel holds its word."""
    node, format = value.node, value.format
    return Node(ops.FloatBits(format, to_float=True), [node], *node.range, format=format) if format else node


def used_by(graph: Graph) -> list[Node]:
    """What the leaves of a traced graph stand for."""
    return list({node.op.what: None for node in ordered(graph) if isinstance(node.op, Leaf)})


def in_form(graph: Graph, names: Mapping[Node, Node]) -> Graph:
    """A traced graph, with what each leaf stands for in its place. `names` gives other variables for some."""

    def copy(node: Node, args: list[Node]) -> Node:
        if not isinstance(node.op, Leaf):
            return node.on(args) if args else names.get(node, node)
        word = names.get(node.op.what, node.op.what)
        if word.format:
            word = Node(ops.FloatBits(word.format, to_float=False), [word], *word.range)
        return ops.wrap(word, Type.holding(*node.range), node.line)

    return rewrite(graph, copy)
