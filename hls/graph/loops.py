"""Loops in time: axes with run-time sizes, and nests of loops over them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import combinations, islice

from amaranth.hdl import Value
from amaranth.lib import data

from tilewright.errors import CompileError
from tilewright.hdl.pattern import Flags, TripCount, all_set
from tilewright.hdl.plm import token_layout
from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.turns import MARKS, TurnOrder
from tilewright.hls.graph.derived import Derived
from tilewright.hls.values.expr import Expr, Settings, as_expr
from tilewright.hls.values.types import Type


class Axis:
    """An index that runs from 0 to `size - 1`."""

    def __init__(self, name: str, size: Expr | int) -> None:
        self.name, self.size = name, as_expr(size)
        self.factors: Mapping[Axis, int] = {self: 1}
        self.margin = 0

    def __repr__(self) -> str:
        return self.name

    def by(self, step: int) -> Loop:
        """A loop in steps of `step`: over one step of the nearest enclosing loop on this axis, or all of it."""
        if step < 1:
            raise CompileError(f"A loop over {self} needs a step of at least 1, not {step}.")
        return Loop(self, step)

    def last_in(self, span: int | None) -> Expr:
        """The last index's place within its block of `span`, or within the whole axis."""
        return (self.size - 1) % span if span else self.size - 1


class Halo(Axis):
    """What a subscript reaches within a block: each index times its factor, plus a `margin`."""

    def __init__(self, name: str, factors: Mapping[Axis, int], margin: int) -> None:
        super().__init__(name, sum(((a.size - 1) * abs(f) for a, f in factors.items()), as_expr(margin)) + 1)
        self.factors, self.margin = factors, margin


@dataclass(frozen=True, eq=False)
class Turns:
    """The first sums of a job take turns at a nest's innermost loop, `run` tokens each: see `tilewright.hdl.turns`."""

    run: int
    last_sum: Expr
    """How many do, less one."""
    wanted: Expr
    """Whether they do in this job."""

    @property
    def most(self) -> int:
        return self.last_sum.high + 1


@dataclass(frozen=True)
class Loop:
    axis: Axis
    step: int
    turns: Turns | None = None

    def __repr__(self) -> str:
        return f"{self.axis}.by({self.step})" + " in turns" * bool(self.turns)


@dataclass(frozen=True)
class Iteration:
    """One iteration of the outer loops of a nest."""

    indices: tuple[int, ...]
    last: tuple[bool, ...]
    starts: dict[Axis, int]
    extents: dict[Axis, int]
    """How much of each axis is left to the inner loops."""

    def extent(self, axis: Axis) -> int:
        if axis in self.extents:
            return self.extents[axis]
        return axis.margin + 1 + sum(abs(f) * (self.extents[base] - 1) for base, f in axis.factors.items())

    def tokens(self, order: object, depth: int = 0) -> int:
        """The tokens of a nest within this iteration, or within one of its own first `depth` loops if that is less."""
        return math.prod(
            ceil_div(min(self.extents.get(axis, most), most), lanes)
            for axis, most, lanes in _blocks(order, depth)
        )


@lru_cache(maxsize=256)
def _blocks(nest: Nest, depth: int) -> list[tuple[Axis, int, int]]:
    return [(axis, nest.extent(axis, depth), nest.span(axis) or 1) for axis in nest.axes]


@dataclass(frozen=True)
class Nest:
    """Loops, outermost first. A stream in this order has one token for each iteration.

    A step need not divide its axis: the last iteration is then ragged.
    """

    loops: tuple[Loop, ...]

    def __post_init__(self) -> None:
        if len({axis.name for axis in self.axes}) < len(self.axes):
            raise CompileError(f"Two axes of {self} have the same name. Give each its own.")
        for level, loop in enumerate(self.loops):
            if (span := self.span(loop.axis, level)) and span % loop.step:
                raise CompileError(
                    f"In {self}, the step of {loop} must divide {span}, the step of the loop round it. "
                    f"Make that one {span + -span % loop.step}."
                )

    def __str__(self) -> str:
        return str(list(self.loops))

    @property
    def axes(self) -> tuple[Axis, ...]:
        """Each axis once, in the order of their innermost loops."""
        return tuple(reversed(dict.fromkeys(loop.axis for loop in reversed(self.loops))))

    @property
    def turns(self) -> Turns | None:
        return self.loops[-1].turns if self.loops else None

    def turn_order(self, value: Derived) -> TurnOrder | None:
        turns = self.turns
        return TurnOrder(turns.most, turns.run, value(turns.last_sum), value(turns.wanted)) if turns else None

    def layout(self, type: Type) -> data.StructLayout:
        return token_layout(type.bits, len(self.loops) + MARKS * bool(self.turns))

    def span(self, axis: Axis, depth: int | None = None) -> int | None:
        """How much of `axis` one iteration of the first `depth` loops covers; None for all of it."""
        return next((loop.step for loop in reversed(self.loops[:depth]) if loop.axis is axis), None)

    def extent(self, axis: Axis, depth: int | None = None) -> int:
        """The most that `span` can come to."""
        if span := self.span(axis, depth):
            return min(span, axis.size.high)
        reach = (
            abs(f) * (min(self.span(a, depth) or a.size.high, a.size.high) - 1)
            for a, f in axis.factors.items()
        )
        return axis.margin + 1 + sum(reach)

    def most(self, levels: range) -> int:
        """The most iterations that the loops at `levels` can make."""
        return math.prod(ceil_div(self.extent(self.loops[n].axis, n), self.loops[n].step) for n in levels)

    def lasts(self, level: int) -> list[tuple[Expr, Sequence[Axis]]]:
        """The last index that a run of a loop may reach, with the axes that must then be at their edge; least first."""
        axis = self.loops[level].axis
        spans = {base: self.span(base, level) for base in axis.factors}

        def last(edges: Sequence[Axis]) -> Expr:
            lasts = {
                base: span - 1 if span and base not in edges else base.last_in(span)
                for base, span in spans.items()
            }
            return as_expr(
                sum((lasts[base] * abs(factor) for base, factor in axis.factors.items()), axis.margin)
            )

        tiled = [base for base, span in spans.items() if span]
        return [(last(edges), edges) for n in range(len(tiled), -1, -1) for edges in combinations(tiled, n)]

    def counts(self, levels: Sequence[int], value: Derived) -> list[TripCount]:
        """The trip counts of the loops at `levels`."""
        return [
            TripCount(
                [
                    (value(last // self.loops[n].step), partial(self.at_edge, edges))
                    for last, edges in self.lasts(n)
                ]
            )
            for n in levels
        ]

    def at_edge(self, axes: Sequence[Axis], flags: Flags) -> Value:
        """High when the loops that `flags` describe have reached the far edge of all of `axes`."""
        return all_set([flag for flag, loop in zip(flags, self.loops, strict=False) if loop.axis in axes])

    def iterate(self, depth: int, settings: Settings) -> Iterator[Iteration]:
        """The iterations of the first `depth` loops."""

        def descend(outer: Iteration) -> Iterator[Iteration]:
            if len(outer.indices) == depth:
                yield outer
                return
            loop = self.loops[len(outer.indices)]
            start, extent = outer.starts.get(loop.axis, 0), outer.extent(loop.axis)
            for index, offset in enumerate(range(0, extent, loop.step)):
                yield from descend(
                    Iteration(
                        (*outer.indices, index),
                        (*outer.last, offset + loop.step >= extent),
                        outer.starts | {loop.axis: start + offset},
                        outer.extents | {loop.axis: min(loop.step, extent - offset)},
                    )
                )

        sizes = {base: base.size.value(settings) for axis in self.axes for base in axis.factors}
        return descend(Iteration((), (), dict.fromkeys(sizes, 0), sizes))

    def in_order(self, depth: int, settings: Settings) -> Iterator[Iteration]:
        """As `iterate`, but a sum that takes turns comes once for each, with one more index: that of its run."""
        sums = self.iterate(depth, settings)
        if self.turns and self.turns.wanted.value(settings):
            first, term = list(islice(sums, self.turns.last_sum.value(settings) + 1)), self.loops[-1]
            for run in Nest((term.axis.by(term.step * self.turns.run),)).iterate(1, settings):
                for each in first:
                    yield Iteration(
                        each.indices + run.indices,
                        each.last + run.last,
                        each.starts | run.starts,
                        each.extents | run.extents,
                    )
        yield from sums


def nest_of(order: object, user: str, *, turns: bool = False) -> Nest:
    """A stream's order, for a node that works only inside a loop nest. `turns` says that it can follow `Turns`."""
    if not isinstance(order, Nest):
        raise CompileError(f"`{user}` needs a stream that comes from `load`, not one of {order}.")
    if order.turns and not turns:
        raise CompileError(
            f"`{user}` needs tokens in the order of their loops, not {order}. "
            f"Reduce over {order.loops[-1].axis} first."
        )
    return order
