"""Splits a loop in two where that frees the part with a slow recurrence, whose iterations can then be interleaved."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

from tilewright.hls.analysis.dependences import Dependences
from tilewright.hls.analysis.uses import cheap, feeding, is_closed, read_after, read_in, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Assert, Assign, Body, Buffer, Element, For, Load, Program, Store
from tilewright.hls.ir.graph import Node

MOST_CARRIED, MOST_LOOPS = 4096, 5
"""The iterations whose values may wait in a buffer, and the inner loops among which a split is sought."""


def split(program: Program) -> Program:
    dependences, reads = Dependences(program.body), read_in(program.body)

    def parts(outer: For) -> Body | None:
        if outer.first or not is_closed(outer.body) or not dependences.holds_slow_loop(outer):
            return None
        if dependences.is_independent(outer) or any(getattr(s, "wanted_lanes", 1) > 1 for s in outer.body):
            return None
        parted = [
            new for s in outer.body for new in (isinstance(s, For) and _parted(s, dependences, reads)) or [s]
        ]
        return freed(outer, dependences) or freed(replace(outer, body=parted), dependences)

    return form.with_loops(program, parts)


def freed(loop: For, dependences: Dependences, *, is_head: bool = False) -> Body | None:
    """Loops that do what `loop` does, of which one is independent round a slow recurrence.

    The head of a loop that was cut ends in the stores that carry values to the tail, and those stay with it.
    """
    if not dependences.holds_slow_loop(loop):
        return None
    if dependences.is_independent(loop):
        return [loop]
    places = [place for place, statement in enumerate(loop.body) if form.loops_in([statement])]
    cuts = [cut for before, after in pairwise(places) for cut in (after, before + 1)]
    cuts += [] if is_head else [places[-1] + 1]
    for cut in dict.fromkeys(cuts if len(places) <= MOST_LOOPS else []):
        if cut < len(loop.body) and (halves := _cut(loop, cut, dependences)):
            head, tail = (
                freed(halves[0], dependences, is_head=True),
                freed(halves[1], dependences, is_head=is_head),
            )
            if head or tail:
                return [*(head or halves[:1]), *(tail or halves[1:])]
    return None


def _cut(loop: For, place: int, dependences: Dependences) -> tuple[For, For] | None:
    """All iterations of the statements before `place`, and then of the rest. Values cross in buffers."""
    head, tail, at = loop.body[:place], loop.body[place:], loop.counter
    if (size := at.high - at.low + 1) > MOST_CARRIED or any(dependences.carried(loop, tail, head)):
        return None
    again, needed = cheap(head), read_in(tail)
    names = {node: ex.fresh(node) for node in sources_in(head)}
    crossing = [node for node in names if node in needed and node not in sources_in(again)]
    kept = {node: Buffer(node.op.kind, node.type, (size,), loop.line) for node in crossing}
    stores = [Store(buffer, (ex.sub(at, at.low),), loop.line, node) for node, buffer in kept.items()]
    loads = [Load(buffer, (ex.sub(at, at.low),), loop.line, node) for node, buffer in kept.items()]
    counter = ex.fresh(at)
    return (
        replace(loop, counter=counter, body=form.renamed([*head, *stores], {at: counter})),
        replace(loop, body=form.renamed([*again, *loads, *tail], names)),
    )


def _parted(loop: For, dependences: Dependences, reads: Counter[Node]) -> Body | None:
    """A loop without branches as two: the stores that its recurrence has nothing to do with, and the rest."""
    if not all(isinstance(s, Assign | Element | Assert) for s in loop.body) or not dependences.is_slow(loop):
        return None
    recurring = {dependence.source for dependence in dependences.carried(loop)}
    free: Body = [s for s in loop.body if isinstance(s, Store) and s not in recurring]
    rest: Body = [s for s in loop.body if isinstance(s, Store | Assert) and s not in free]

    def with_operands(roots: Body, nodes: Iterable[Node]) -> Body:
        needed = feeding(
            sources_in(loop.body), [*nodes, *(node for s in roots for node in form.effects_of(s))]
        )
        return [s for s in loop.body if s in roots or (isinstance(s, Assign | Load) and s.target in needed)]

    first, second = (
        with_operands(free, []),
        with_operands(rest, [*loop.following.values(), *read_after([loop], reads)]),
    )
    buffers = [{s.buffer for s in part if isinstance(s, Element)} for part in (first, second)]
    written = {s.buffer for s in loop.body if isinstance(s, Store)}
    if not free or read_in(first).keys() & loop.first.keys() or buffers[0] & buffers[1] & written:
        return None
    names = {node: ex.fresh(node) for node in (loop.counter, *sources_in(first))}
    twin = replace(loop, counter=names[loop.counter], body=form.renamed(first, names), first={}, following={})
    return [twin, replace(loop, body=second)]
