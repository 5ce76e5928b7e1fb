"""Gives each sum of floats whose order is free an accumulator that takes a term in every clock.

A sum that `interleave` will turn, to walk along a buffer in memory, keeps its adder.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from tilewright.hls.analysis.folds import summands
from tilewright.hls.analysis.strides import Strides
from tilewright.hls.analysis.uses import definitions_in, read_by
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Assign, Body, For, Ordering, Program
from tilewright.hls.ir.graph import Node
from tilewright.hls.transforms.interleave import exchange_of
from tilewright.hls.values.types import Type

LEAST_TERMS = 3
"""Fewer are as quick on an adder."""


class RunningTotal(Protocol):
    @property
    def first(self) -> dict[Node, Node]: ...
    def following(self, term: Node) -> dict[Node, Node]: ...
    def result(self) -> Node: ...


Maker = Callable[[Type, int, str, Node], RunningTotal]
"""For a format, the most terms, a name, and the term."""


def running_sums(program: Program, make: Maker) -> Program:
    strides, loops = Strides(), form.loops_in(program.body)
    maps = (loop for loop in loops if isinstance(loop, For) and loop.ordering is Ordering.MAP)
    spared = {found[0].counter for loop in maps if (found := exchange_of(loop, strides)) and found[1]}

    def changed(loop: form.Statement) -> Body | None:
        if not isinstance(loop, For) or loop.ordering is not Ordering.REDUCE or loop.counter in spared:
            return None
        ends: Body = []
        for total in [total for total, start in loop.first.items() if total.format and start.range == (0, 0)]:
            assert total.format
            count = math.prod(each.most_trips for each in form.loops_in([loop]) if isinstance(each, For))
            if count >= LEAST_TERMS and (
                found := _with(loop, total, functools.partial(make, total.format, count, total.op.kind))
            ):
                loop, ends = found[0], [*ends, Assign(total, found[1].result())]
        return [loop, *ends] if ends else None

    return replace(program, body=form.rewritten(program.body, changed))


def _with(
    loop: For, total: Node, make: Callable[[Node], RunningTotal]
) -> tuple[For, RunningTotal, Node] | None:
    """`loop` with an accumulator in the place of `total`, which it must only add to, itself or in one loop inside.

    Also gives that accumulator, and its term.
    """
    definitions, value, body = definitions_in(loop.body), loop.following[total], list(loop.body)
    inner = next((each for each in body if isinstance(each, For) and each.first.get(value) is total), None)
    if inner:
        if not (found := _with(inner, value, make)):
            return None
        new, deeper, term = found
        own = make(term)
        body[body.index(inner)] = replace(
            new, first=new.first | dict(zip(deeper.first, own.first, strict=True))
        )
        following = dict(zip(own.first, deeper.first, strict=True))
    else:
        known = {total: total}
        for target, node in definitions.items():
            known |= {target: ex.renamed(node, known)} if known.keys() & ex.in_order([node]) else {}
        terms = summands(
            total, value := ex.renamed(value, known), lambda node: {total} & {*ex.in_order([node])}
        )
        body = [each for each in body if getattr(each, "target", None) not in known]
        if not terms or any(known.keys() & read_by(each) for each in form.walk(body)):
            return None
        term = terms[0]
        for other in terms[1:]:
            term = ex.make(value.op, term, other)
        following = (own := make(term)).following(term)
    kept = ({t: v for t, v in moves.items() if t is not total} for moves in (loop.first, loop.following))
    return replace(loop, body=body, first=next(kept) | own.first, following=next(kept) | following), own, term
