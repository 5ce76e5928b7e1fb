"""What one iteration of a loop needs of another, and from how many iterations back.

Two accesses meet if some integers satisfy their loops' bounds, their branches' tests and the equality of their
subscripts. isl decides that. What is not affine, such as a loaded subscript, may be any value in its range.
"""

import functools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tilewright.hls.analysis.uses import definitions_in, feeding, is_closed, sources_in, steps_of
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import (
    Body,
    Element,
    Fill,
    For,
    If,
    Load,
    Ordering,
    Store,
    While,
    bodies_of,
    loops_in,
)
from tilewright.hls.ir.graph import Node

SLOW_DISTANCE = 16
"""A float or a quotient that is needed again within fewer steps than this holds its loop up."""
_MOST_SELECTS = 4
"""In one question to isl, whose work each of them doubles."""
_DEEPEST = 48
"""The operations behind a subscript that are followed."""


class Visit(NamedTuple):
    """An access, with the loops round it, and the tests round it with the values that they have there."""

    access: Element | Fill
    round_it: tuple[For | tuple[Node, bool], ...]


class Dependence(NamedTuple):
    """`sink` may use an element that `source` used `distance` iterations before, or more. One of them writes it."""

    source: Element | Fill
    sink: Element | Fill
    distance: int


def _visits(body: Body) -> Iterator[Visit]:
    pending: list[tuple[Body, tuple[For | tuple[Node, bool], ...]]] = [(body, ())]
    while pending:
        statements, round_it = pending.pop()
        for each in statements:
            if isinstance(each, Element | Fill):
                yield Visit(each, round_it)
            for name, inner in bodies_of(each).items():
                more = [(each.test, name == "body")] if isinstance(each, If) else []
                pending.append((inner, (*round_it, each) if isinstance(each, For) else (*round_it, *more)))


class Dependences:
    """Answers for any loop of a program, or for a new loop that stands in the place of one."""

    def __init__(self, body: Body) -> None:
        self.definitions = definitions_in(body)

    def _pairs(self, loop: While, sources: Body, sinks: Body) -> Iterator[tuple[Visit, Visit]]:
        own, later = sources_in([loop]), list(_visits(sinks))
        for source, sink in ((a, b) for a in _visits(sources) for b in later):
            a, b = source.access, sink.access
            swapped = (
                isinstance(a, Element)
                and isinstance(b, Element)
                and b.which in a.unlike
                and b.which not in own
            )
            if a.buffer is b.buffer and not (isinstance(a, Load) and isinstance(b, Load)) and not swapped:
                yield source, sink

    def _systems(self, loop: While) -> "functools.partial[_System]":
        own, inner = sources_in([loop]), definitions_in([loop])
        varying = own.keys() - inner.keys()
        for target, value in inner.items():
            varying |= set() if varying.isdisjoint(ex.in_order([value])) else {target}
        definitions = {target: value for target, value in self.definitions.items() if target not in own}
        return functools.partial(_System, loop, varying, definitions | inner)

    def carried(
        self, loop: While, sources: Body | None = None, sinks: Body | None = None
    ) -> Iterator[Dependence]:
        """The dependences through buffers between different iterations, from one part of the body to another."""
        system = self._systems(loop)
        for source, sink in self._pairs(loop, sources or loop.body, sinks or loop.body):
            if distance := system(source, sink).least_distance():
                yield Dependence(source.access, sink.access, distance)

    def is_independent(self, loop: While) -> bool:
        """Whether no iteration uses what another leaves, in a variable or in a buffer."""
        if not isinstance(loop, For) or loop.first or not is_closed(loop.body):
            return False
        return loop.ordering is Ordering.MAP or not any(self.carried(loop))

    def allows_interchange(self, outer: For, inner: For) -> bool:
        """Whether no dependence goes to a later iteration of `outer` and an earlier one of `inner`."""
        systems = (self._systems(outer)(*pair) for pair in self._pairs(outer, outer.body, outer.body))
        return not any(system.least_distance(against=inner.counter) for system in systems)

    def is_slow(self, loop: While) -> bool:
        """Whether a float goes round the loop, or an integer by way of a division or a kernel, within few steps."""
        is_map = isinstance(loop, For) and loop.ordering is Ordering.MAP and not loop.first
        if is_map or (spacing := max(steps_of(loop.body), 1)) >= SLOW_DISTANCE:
            return False
        sources = sources_in([loop])

        def operands(nodes: list[Node]) -> set[Node]:
            """All that `nodes` are worked out from by way of an operator."""
            operators = (node for node in feeding(sources, nodes) if isinstance(node.op, ops.Apply))
            return feeding(sources, (arg for node in operators for arg in node.args))

        if any(target.format or target in operands([value]) for target, value in loop.following.items()):
            return True
        if not all(inner.trips for inner in loops_in(loop.body)):
            return False
        slow, system = functools.cache(lambda value: operands([value])), self._systems(loop)
        return any(
            0 < (system(source, sink).least_distance() or 0) * spacing < SLOW_DISTANCE
            for source, sink in self._pairs(loop, loop.body, loop.body)
            if isinstance(source.access, Store) and isinstance(sink.access, Load)
            if sink.access.target in slow(source.access.value)
        )

    def holds_slow_loop(self, loop: While) -> bool:
        return any(map(self.is_slow, loops_in(loop.body)))


class _System:
    """The constraints under which two visits meet. Side 0 is the source's iteration, and side 1 the sink's."""

    def __init__(
        self,
        loop: While,
        varying: set[Node],
        definitions: Mapping[Node, Node],
        source: Visit,
        sink: Visit,
    ) -> None:
        self.varying, self.definitions, self.selects, self.depth = varying, definitions, _MOST_SELECTS, 0
        self.unknowns, self.constraints = ["distance"], ["distance >= 1"]
        self.term = functools.cache(self._term)
        for a, b in zip(*(getattr(each.access, "subscripts", ()) for each in (source, sink)), strict=False):
            self.constraints.append(f"{self.term(a, 0)} = {self.term(b, 1)}")
        self.selects = 0
        for side, visit in enumerate((source, sink)):
            for each in (loop, *visit.round_it):
                if isinstance(each, For):
                    self._within(each, side)
                elif isinstance(each, tuple):
                    self.constraints += filter(None, [self._test(*each, side)])
        if isinstance(loop, For):
            self.constraints.append(
                f"{self.term(loop.counter, 1)} = {self.term(loop.counter, 0)} + {loop.step} * distance"
            )

    def least_distance(self, against: Node | None = None) -> int | None:
        """None if they never meet, or with `against`, never where that counter is lower at the sink."""
        lower = [f"{self.term(against, 1)} < {self.term(against, 0)}"] if against else []
        return _least(f"{{ [{', '.join(self.unknowns)}] : {' and '.join(self.constraints + lower)} }}")

    def _unknown(self) -> str:
        self.unknowns.append(f"x{len(self.unknowns)}")
        return self.unknowns[-1]

    def _within(self, loop: For, side: int) -> None:
        counter, start, stop = (self.term(node, side) for node in (loop.counter, loop.start, loop.stop))
        self.constraints.append(
            f"{start} <= {counter} < {stop}" if loop.step > 0 else f"{stop} < {counter} <= {start}"
        )
        if abs(loop.step) > 1:
            self.constraints.append(f"{counter} = {start} + {loop.step} * {self._unknown()}")

    def _test(self, flag: Node, holds: bool, side: int) -> str | None:
        """A constraint that is true exactly where `flag` is `holds`, if one is simple."""
        if flag in self.definitions:
            return self._test(self.definitions[flag], holds, side)
        if inner := ex.inverted(flag):
            return self._test(inner, not holds, side)
        if isinstance(flag.op, ops.Less) or (isinstance(flag.op, ops.Equal) and holds):
            relation = "=" if isinstance(flag.op, ops.Equal) else "<" if holds else ">="
            return f" {relation} ".join(self.term(arg, side) for arg in flag.args)
        return None

    def _term(self, node: Node, side: int) -> str:
        if side and self.varying.isdisjoint(ex.in_order([node])):
            return self.term(node, 0)
        self.depth += 1
        if node in self.definitions and self.depth < _DEEPEST:
            name = self.term(self.definitions[node], side)
        else:
            self.constraints.append(f"{node.low} <= {(name := self._unknown())} <= {node.high}")
            if self.depth < _DEEPEST:
                self._define(name, node, side)
        self.depth -= 1
        return name

    def _define(self, name: str, node: Node, side: int) -> None:
        op, args = node.op, node.args
        divides = isinstance(op, ops.Apply) and op.name in ("divide", "remainder") and op.identity is None
        if isinstance(op, ops.Linear):
            terms = (f"{factor} * {self.term(arg, side)}" for arg, factor in op.terms(args))
            self.constraints.append(f"{name} = {' + '.join(terms)} + {op.offset}")
        elif isinstance(op, ops.Shr | ops.Bits) or (divides and args[1].is_const and args[1].low > 0):
            by = args[1].low if divides else 1 << op.constant_bits
            if isinstance(op, ops.Shr) or op.kind == "divide":
                self.constraints.append(f"0 <= {self.term(args[0], side)} - {by} * {name} < {by}")
            else:
                self.constraints.append(f"{self.term(args[0], side)} = {name} + {by} * {self._unknown()}")
        elif isinstance(op, ops.Select) and self.selects:
            self.selects -= 1
            yes, no = (self._test(args[0], holds, side) or "0 = 0" for holds in (True, False))
            a, b = (self.term(arg, side) for arg in args[1:])
            self.constraints.append(f"(({yes} and {name} = {a}) or ({no} and {name} = {b}))")


@functools.lru_cache(maxsize=4096)
def _least(constraints: str) -> int | None:
    """The least value of the first unknown, or None if there is no solution."""
    import islpy

    solutions = islpy.Set(constraints.replace("+ -", "- "))
    return None if solutions.is_empty() else solutions.dim_min_val(0).to_python()
