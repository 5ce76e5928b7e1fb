"""Puts several iterations of a loop in one, where the user asked for that."""

import itertools
from dataclasses import replace

from tilewright.hls.analysis.dependences import Dependences
from tilewright.hls.analysis.uses import is_closed, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Assign, Body, For, Program
from tilewright.hls.ir.graph import Node

Values = dict[Node, Node]
"""What each of a loop's variables holds."""


def unroll(program: Program) -> Program:
    dependences = Dependences(program.body)

    def unrolled(loop: For) -> Body | None:
        if (by := min(loop.unroll, loop.most_trips)) < 2 or not is_closed(loop.body):
            return None
        jams = loop.trips and form.loops_in(loop.body) and dependences.is_independent(loop)
        return _jammed_loops(loop, by) if jams else _in_turn(loop, by)

    return form.with_loops(program, unrolled)


def _copy(loop: For, counter: Node, values: Values, *, last: bool) -> tuple[Body, Values]:
    """One iteration. That which runs `last` keeps the names that the code after the loop may read."""
    own = [loop.counter, *sources_in(loop.body)]
    names = {node: node if last else ex.fresh(node) for node in own} | {
        node: ex.fresh(node) for node in values
    }
    setup = [Assign(names[target], value) for target, value in ({loop.counter: counter} | values).items()]
    return [*setup, *form.renamed(loop.body, names)], {
        t: ex.renamed(loop.following.get(t, t), names) for t in values
    }


def _outer(loop: For, by: int, trips: int | None) -> tuple[For, list[Node]]:
    """The loop over groups of `by` iterations, and the counter of each iteration of a group."""
    if trips:
        outer = replace(
            loop, counter=ex.variable(loop.name, (0, trips - 1)), start=ex.FALSE, stop=ex.const(trips), step=1
        )
        first = ex.add(ex.mul(outer.counter, by * loop.step), loop.start)
    else:
        outer = replace(loop, counter=(first := ex.fresh(loop.counter)), step=by * loop.step)
    return replace(outer, unroll=1, note=f"unrolled by {by}"), [
        ex.add(first, n * loop.step) for n in range(by)
    ]


def _in_turn(loop: For, by: int) -> Body:
    """The copies one after another. Those that the last group may lack are under a condition."""
    outer, counters = _outer(loop, by, loop.trips and -(-loop.trips // by))
    sure = (loop.trips - 1) % by + 1 if loop.trips else 1
    whole = ex.less(outer.counter, ex.sub(outer.stop, 1))
    tests = [
        ex.TRUE if n < sure else whole if loop.trips else loop.is_within(at) for n, at in enumerate(counters)
    ]
    body: Body = []
    values = {target: target for target in loop.first}
    for test, numbers in itertools.groupby(range(by), tests.__getitem__):
        before, copies = values, Body()
        for number in numbers:
            copy, values = _copy(loop, counters[number], values, last=number == sure - 1)
            copies += copy
        if test is not ex.TRUE:
            branch, values = form.guarded(test, copies, before, values)
            copies = [branch]
        body += copies
    return [replace(outer, body=body, following=values)]


def _jammed_loops(loop: For, by: int) -> Body:
    """Independent copies side by side, and then a loop over the iterations that are left."""
    trips, rest = divmod(loop.most_trips, by)
    outer, counters = _outer(loop, by, trips)
    copies = [_copy(loop, at, {}, last=at is counters[-1] and not rest)[0] for at in counters]
    left = replace(loop, start=ex.add(loop.start, trips * by * loop.step), unroll=1, note=outer.note)
    return [replace(outer, body=_jammed(copies)), *[left] * bool(rest)]


def _jammed(copies: list[Body]) -> Body:
    """Copies of one body, with their inner loops run as one wherever the bounds are the same."""
    merged: Body = []
    for group in zip(*copies, strict=True):
        loops = [each for each in group if isinstance(each, For) and is_closed(each.body)]
        if len({(loop.start, loop.stop) for loop in loops}) != 1:
            merged += group
            continue
        shared: Body = [Assign(loop.counter, loops[0].counter) for loop in loops[1:]]
        first = {target: value for loop in loops for target, value in loop.first.items()}
        following = {target: value for loop in loops for target, value in loop.following.items()}
        merged.append(
            replace(
                loops[0],
                body=shared + _jammed([loop.body for loop in loops]),
                first=first,
                following=following,
            )
        )
    return merged
