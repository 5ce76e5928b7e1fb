"""Hides a slow recurrence by moving the independent loop round it inside it. Each sum keeps its order.

What an iteration of that loop keeps from one trip of the recurrence to the next goes into a buffer.
"""

from dataclasses import replace

from tilewright.hls.analysis.dependences import Dependences
from tilewright.hls.analysis.uses import cheap, is_closed, read_after, read_in, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Assign, Body, Buffer, For, If, Load, Ordering, Program, Store
from tilewright.hls.ir.graph import Node

MOST_INTERLEAVED = 4096


def interleave(program: Program) -> Program:
    dependences, reads = Dependences(program.body), read_in(program.body)

    def interleaved(outer: For) -> Body | None:
        if len(loops := form.loops_in(outer.body)) != 1:
            return None
        if not isinstance(inner := loops[0], For) or inner not in outer.body or not is_closed(inner.body):
            return None
        fixed = inner.trips and 1 < (outer.trips or 0) <= MOST_INTERLEAVED and inner.step == outer.step == 1
        if not (fixed and dependences.is_slow(inner) and dependences.is_independent(outer)):
            return None
        return [_exchanged(outer, inner, read_after([outer], reads))]

    return form.with_loops(program, interleaved)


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
    kept = {node: Buffer(node.op.kind, node.type, (outer.most_trips,), inner.line) for node in starts}
    at = (ex.sub(outer.counter, outer.start),)

    def stores(values: dict[Node, Node]) -> Body:
        return [Store(kept[node], at, inner.line, value) for node, value in values.items()]

    # A variable of the inner loop has one name at the top of a trip, and its own after the last.
    tops = {node: ex.fresh(node) if node in inner.first else node for node in starts}
    loads = [Load(kept[node], at, inner.line, ex.fresh(node)) for node in starts]
    begin = If(
        ex.equal(inner.counter, inner.start),
        [*form.renamed(before, names), *stores({node: names[node] for node in crossing})],
        [*loads, *(Assign(top, load.target) for top, load in zip(tops.values(), loads, strict=True))],
    )
    begin.body += [Assign(tops[node], value) for node, value in starts.items()]
    following = {target: ex.renamed(value, tops) for target, value in inner.following.items()}
    end = If(
        ex.equal(inner.counter, inner.stop.low - 1), [*(Assign(*move) for move in following.items()), *after]
    )
    body = [*again, begin, *form.renamed(inner.body, tops), *stores(following), end]
    note = ", ".join(
        filter(None, [inner.note, outer.note, f"interleaved {outer.trips} iterations of {outer.name}"])
    )
    # The report shows the steps at the line of the loop that does the work, so the two loops keep their names.
    fast = replace(outer, name=inner.name, line=inner.line, body=body, ordering=Ordering.MAP, note=note)
    return replace(inner, name=outer.name, line=outer.line, body=[fast], first={}, following={}, note="")
