"""Bounds a loop's variable that only has something added to it, by the number of trips."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from tilewright.hls.analysis.uses import sources_in
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Assign, Body, For, While, loops_in, walk
from tilewright.hls.ir.graph import Node, Range, union


class Change(NamedTuple):
    """What a term may be, beside the variable that it is worked out from. None means that it never is."""

    added: Range | None
    """The variable, with so much added."""
    fresh: Range | None
    """A value that is not of that form."""


def _sum(a: Range | None, b: Range) -> Range | None:
    return a and (a[0] + b[0], a[1] + b[1])


def _any(*changes: Change) -> Change:
    ways = ([span for span in column if span] for column in zip(*changes, strict=True))
    return Change(*(union(*spans) if spans else None for spans in ways))


def limits(body: Body, wanted: Collection[Node], span: Callable[[Node], Range]) -> dict[Node, Range]:
    """A range for those of the variables `wanted` whose loops have a greatest number of trips.

    `span` gives a term's range anywhere. It may rest on wide bounds of the variables, since a limit that lies within
    those shows, trip by trip, that they hold.
    """
    loops = {target: loop for loop in loops_in(body) for target in loop.first}
    sources = sources_in([statement for statement in walk(body) if isinstance(statement, Assign)])
    sources |= {target: [loop.following.get(target, target)] for target, loop in loops.items()}

    def trips(loop: While) -> int | None:
        """The most times that it goes round. A variable that steps one way within its range counts them."""
        if isinstance(loop, For):
            (first, last), (low, high) = span(loop.start), span(loop.stop)
            return max(-(-(high - first if loop.step > 0 else last - low) // abs(loop.step)), 0)
        counts = []
        for counter in (target for target in loop.first if target not in wanted):
            (low, high), change = span(counter), None if counter.format else step(counter, stop_at_loops=True)
            if change and change.added and not change.fresh and change.added[0] * change.added[1] > 0:
                counts.append((high - low) // min(map(abs, change.added)))
        return min(counts, default=None)

    def repeated(target: Node, start: Change) -> Change | None:
        """What a loop's variable may be on any trip, if it starts as `start`."""
        if (count := trips(loops[target])) is None:
            return None
        added, fresh = step(target)
        drift = union((0, 0), (added[0] * count, added[1] * count)) if added else (0, 0)
        begun = _any(start, Change(None, fresh))
        return Change(_sum(begun.added, drift), _sum(begun.fresh, drift))

    def step(target: Node, *, stop_at_loops: bool = False) -> Change:
        """What one trip makes of a loop's variable."""
        own = sources_in(loops[target].body)
        known = {target: Change((0, 0), None)}

        def change(term: Node) -> Change:
            if term not in known:
                known[term] = (
                    found if (found := worked_out(term)) and found.added else Change(None, span(term))
                )
            return known[term]

        def worked_out(term: Node) -> Change | None:
            if isinstance(term.op, ops.Select):
                return _any(*map(change, term.args[1:]))
            if isinstance(term.op, ops.Linear):
                for place, (arg, factor) in enumerate(term.op.terms(term.args)):
                    if factor == 1 and change(arg).added:
                        other = term.op.bounds(
                            [(0, 0) if n == place else span(a) for n, a in enumerate(term.args)]
                        )
                        return Change(*(_sum(each, other) for each in change(arg)))
            if term not in own or term not in sources:
                return None
            if term not in loops:
                return _any(*map(change, sources[term]))
            return None if stop_at_loops else repeated(term, change(loops[term].first[term]))

        return _any(Change(None, None), *map(change, sources[target]))

    starts = {target: Change(None, span(loops[target].first[target])) for target in wanted}
    found = {target: repeated(target, start) for target, start in starts.items()}
    return {target: whole.fresh for target, whole in found.items() if whole and whole.fresh}
