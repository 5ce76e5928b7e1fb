"""Hides a slow recurrence by moving the independent loop round it inside it. Each sum keeps its order.

The same exchange turns a walk down the columns of a buffer in memory into one along its rows, and never the reverse.

What an iteration of that loop keeps from one trip of the recurrence to the next goes into a buffer.
"""

from dataclasses import replace

from tilewright.hls.analysis.dependences import SLOW_DISTANCE, Dependences
from tilewright.hls.analysis.strides import NEAR_BYTES, Strides, accesses_in
from tilewright.hls.analysis.uses import cheap, is_closed, read_after, read_in, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Assign, Body, Buffer, For, If, Load, Ordering, Place, Program, Store
from tilewright.hls.ir.graph import Node, union

MOST_INTERLEAVED, MOST_FOR_MEMORY = 4096, 1 << 16
"""Iterations, and as many where the exchange lets a buffer in memory be read along its rows."""


def exchange_of(outer: For, strides: Strides) -> tuple[For, bool] | None:
    """The loop inside that it could change places with, and whether a buffer in memory would gain by that."""
    if len(loops := form.loops_in(outer.body)) != 1:
        return None
    if not isinstance(inner := loops[0], For) or inner not in outer.body or not is_closed(inner.body):
        return None
    streamed = [each for each, _ in accesses_in(inner.body) if each.buffer.place is Place.MEMORY]
    before, after = (sum(strides.of(each, loop) > NEAR_BYTES for each in streamed) for loop in (inner, outer))
    helps, leaves = after < before, ex.in_order([inner.start, inner.stop, outer.start, outer.stop])
    if after > before or not 1 < outer.most_trips <= (MOST_FOR_MEMORY if helps else MOST_INTERLEAVED):
        return None
    # Where variables give the bounds, `turns` does as well, and needs no buffer for the most trips.
    is_steady = not any(map(ex.is_variable, leaves)) or (
        helps and sources_in([outer]).keys().isdisjoint(leaves)
    )
    return (inner, helps) if is_steady and inner.most_trips and inner.step == outer.step == 1 else None


def interleave(program: Program) -> Program:
    dependences, reads, strides = Dependences(program.body), read_in(program.body), Strides()

    def has_better_turns(outer: For) -> bool:
        """Whether it is too short to hide a recurrence, and lies in a loop whose iterations can take turns."""
        return 2 * outer.most_trips < SLOW_DISTANCE and any(
            any(getattr(inner, "counter", None) is outer.counter for inner in form.loops_in(loop.body))
            and dependences.is_independent(loop)
            and not read_after([loop], reads)
            for loop in form.loops_in(program.body)
            if isinstance(loop, For) and loop.most_trips >= SLOW_DISTANCE
        )

    def interleaved(outer: For) -> Body | None:
        if not (found := exchange_of(outer, strides)):
            return None
        inner, helps = found
        if not ((helps or dependences.is_slow(inner)) and dependences.is_independent(outer)):
            return None
        if not helps and has_better_turns(outer):
            return None
        body = [_run_once(each) if each is inner else each for each in outer.body]
        (inner,) = (each for each in body if isinstance(each, For))
        return [_exchanged(replace(outer, body=body), inner, read_after([outer], reads))]

    return form.with_loops(program, interleaved)


def _run_once(loop: For) -> For:
    """A loop that may have no iterations gets one that does nothing, to carry the code before and after it."""
    if (runs := loop.is_within(loop.start)).low:
        return loop
    stop = ex.select(runs, loop.stop, ex.add(loop.start, 1))
    counter = ex.variable(loop.name, union(loop.counter.range, loop.start.range))
    body = [Assign(loop.counter, ex.narrowed(counter, *loop.counter.range)), *loop.body]
    branch, following = form.guarded(runs, body, {target: target for target in loop.first}, loop.following)
    return replace(loop, counter=counter, stop=stop, body=[branch], following=following)


def _exchanged(outer: For, inner: For, escaping: list[Node]) -> For:
    place = outer.body.index(inner)
    before, after = outer.body[:place], outer.body[place + 1 :]
    again = cheap(before)
    before = [statement for statement in before if statement not in again]
    needed = {*read_in([replace(inner, first={}), *after]), *escaping}
    names = {node: ex.fresh(node) for node in sources_in(before)}
    crossing = [node for node in names if node in needed]
    starts = {node: names[node] for node in crossing} | {
        t: ex.renamed(v, names) for t, v in inner.first.items()
    }
    given, spacing = (
        Place.RAM if outer.lanes > 1 and outer.most_trips > 2 else None,
        form.Spacing(outer.trips or 1),
    )
    kept = {
        node: Buffer(node.op.kind, node.type, (outer.most_trips,), inner.line, given_place=given)
        for node in starts
    }
    place_in = ex.sub(outer.counter, outer.start)
    at = (place_in if outer.trips else ex.narrowed(place_in, 0, outer.most_trips - 1),)

    def stores(values: dict[Node, Node]) -> Body:
        return [Store(kept[node], at, inner.line, value, spacing=spacing) for node, value in values.items()]

    # A variable of the inner loop has one name at the top of a trip, and its own after the last.
    tops = {node: ex.fresh(node) if node in inner.first else node for node in starts}
    loads = [Load(kept[node], at, inner.line, ex.fresh(node), spacing=spacing) for node in starts]
    begin = If(
        ex.equal(inner.counter, inner.start),
        [*form.renamed(before, names), *stores({node: names[node] for node in crossing})],
        [*loads, *(Assign(top, load.target) for top, load in zip(tops.values(), loads, strict=True))],
    )
    begin.body += [Assign(tops[node], value) for node, value in starts.items()]
    following = {target: ex.renamed(value, tops) for target, value in inner.following.items()}
    end = If(
        ex.equal(inner.counter, ex.sub(inner.stop, 1)),
        [*(Assign(*move) for move in following.items()), *after],
    )
    body = [*again, begin, *form.renamed(inner.body, tops), *stores(following), end]
    note = ", ".join(
        filter(
            None, [inner.note, outer.note, f"interleaved {outer.trips or 'the'} iterations of {outer.name}"]
        )
    )
    # The report shows the steps at the line of the loop that does the work, so the two loops keep their names.
    fast = replace(outer, name=inner.name, line=inner.line, body=body, ordering=Ordering.MAP, note=note)
    return replace(inner, name=outer.name, line=outer.line, body=[fast], first={}, following={}, note="")
