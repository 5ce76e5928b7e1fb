"""Bounds a loop's variable that only has something added to it, by the number of trips."""

from collections import defaultdict
from collections.abc import Callable, Collection
from typing import NamedTuple

from tilewright.hls.procedures.program import For, Jump, Load, Loop, Statement, moves_of, walk
from tilewright.hls.procedures.terms import Range, Term, union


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


def limits(
    body: list[Statement], wanted: Collection[Term], span: Callable[[Term], Range]
) -> dict[Term, Range]:
    """A range for those of the variables `wanted` whose loops have a greatest number of trips.

    `span` gives a term's range anywhere. It may rest on wide bounds of the variables, since a limit that lies within
    those shows, trip by trip, that they hold.
    """
    sources: dict[Term, list[Term]] = defaultdict(list)
    loops = {target: loop for loop in walk(body) if isinstance(loop, Loop) for target in loop.first}
    for statement in walk(body):
        if isinstance(statement, For):
            for target, value in statement.following.items():
                sources[target].append(value)
        elif not isinstance(statement, Loop | Load):
            for target, value in moves_of(statement):
                sources[target].append(value)

    def trips(loop: Loop) -> int | None:
        """The most times that it goes round. A variable that steps one way within its range counts them."""
        if isinstance(loop, For):
            return loop.trips - 1
        counts = []
        for counter in loop.first.keys() - wanted:
            (low, high), change = span(counter), None if counter.format else step(counter, stop_at_loops=True)
            if change and change.added and not change.fresh and change.added[0] * change.added[1] > 0:
                counts.append((high - low) // min(map(abs, change.added)))
        return min(counts, default=None)

    def repeated(target: Term, start: Change) -> Change | None:
        """What a loop's variable may be on any trip, if it starts as `start`."""
        if (count := trips(loops[target])) is None:
            return None
        added, fresh = step(target)
        drift = union((0, 0), (added[0] * count, added[1] * count)) if added else (0, 0)
        begun = _any(start, Change(None, fresh))
        return Change(_sum(begun.added, drift), _sum(begun.fresh, drift))

    def step(target: Term, *, stop_at_loops: bool = False) -> Change:
        """What one trip makes of a loop's variable."""
        inner = set(walk(loops[target].body))
        own = {each for s in inner if not isinstance(s, Jump) or s.to in inner for each, _ in moves_of(s)}
        known = {target: Change((0, 0), None)}

        def change(term: Term) -> Change:
            if term not in known:
                known[term] = (
                    found if (found := worked_out(term)) and found.added else Change(None, span(term))
                )
            return known[term]

        def worked_out(term: Term) -> Change | None:
            if term.op == "select":
                return _any(*map(change, term.args[1:]))
            if term.op in ("add", "sub"):
                a, b = term.args[::-1] if term.op == "add" and not change(term.args[0]).added else term.args
                other = span(b) if term.op == "add" else (-span(b)[1], -span(b)[0])
                return Change(*(_sum(each, other) for each in change(a)))
            if term not in own or not sources[term]:
                return None
            if term not in loops:
                return _any(*map(change, sources[term]))
            return None if stop_at_loops else repeated(term, change(loops[term].first[term]))

        return _any(Change(None, None), *map(change, sources[target]))

    starts = {target: Change(None, span(loops[target].first[target])) for target in wanted}
    found = {target: repeated(target, start) for target, start in starts.items()}
    return {target: whole.fresh for target, whole in found.items() if whole and whole.fresh}
