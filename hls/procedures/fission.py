"""Splits a loop in two where that frees the part with a slow recurrence, which can then be interleaved."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from tilewright.hls.procedures.dependences import (
    cheap,
    collide,
    feeding,
    fresh,
    has_slow_recurrence,
    independent,
    is_closed,
    read_in,
    read_outside,
    renamed,
    set_in,
    staying,
)
from tilewright.hls.procedures.program import (
    Access,
    Array,
    Assign,
    Block,
    Check,
    For,
    Jump,
    Load,
    Loop,
    Statement,
    Store,
    effects_of,
    walk,
)
from tilewright.hls.procedures.terms import Term
from tilewright.hls.procedures.threads import Counted

MOST_CARRIED, MOST_LOOPS = 4096, 5
"""The iterations whose values may wait in an array, and the inner loops among which a split is sought."""


def split(outer: For, program: list[Statement]) -> list[Statement] | None:
    """Loops that do what `outer` does, if one of them is independent round a slow recurrence and `outer` is not."""
    if outer.first or not is_closed(outer.body) or not _is_slow(outer) or independent(outer):
        return None
    parted = [new for s in outer.body for new in (isinstance(s, For) and _parted(s, program)) or [s]]
    return _best(outer) or _best(replace(outer, body=parted))


def _is_slow(loop: For) -> bool:
    return any(has_slow_recurrence(s) for s in walk(loop.body) if isinstance(s, Loop))


def _best(loop: For) -> list[Statement] | None:
    if not _is_slow(loop):
        return None
    if independent(loop):
        return [loop]
    places = [place for place, s in enumerate(loop.body) if any(isinstance(each, Loop) for each in walk([s]))]
    for before, after in pairwise(places if len(places) <= MOST_LOOPS else []):
        for halves in filter(None, (_cut(loop, place) for place in dict.fromkeys([after, before + 1]))):
            head, tail = map(_best, halves)
            if head or tail:
                return [*(head or halves[:1]), *(tail or halves[1:])]
    return None


def _cut(loop: For, place: int) -> tuple[For, For] | None:
    """All iterations of the statements before `place`, and then of the rest. Values cross in arrays."""
    head, tail, counted = loop.body[:place], loop.body[place:], Counted.of(loop)
    if not counted or loop.trips > MOST_CARRIED or collide(counted, head, tail):
        return None
    again = cheap(head)
    names = {term: fresh(term) for term in set_in(head)}
    crossing = [term for term in names if term in read_in(tail) and term not in set_in(again)]
    kept = {term: Array(term.detail, term.type, (loop.trips,), loop.line) for term in crossing}
    at = loop.counter
    stores = [Store(array, at, (at,), loop.line, term) for term, array in kept.items()]
    loads = [Load(array, at, (at,), loop.line, term) for term, array in kept.items()]
    counter = fresh(at)
    return (
        replace(loop, counter=counter, body=renamed([*head, *stores], {at: counter}, {})),
        replace(loop, body=renamed([*again, *loads, *tail], names, {})),
    )


def _parted(loop: For, program: list[Statement]) -> list[Statement] | None:
    """A loop without branches as two: the stores that its recurrence has nothing to do with, and the rest."""
    if any(isinstance(s, Block | Jump) for s in loop.body) or not has_slow_recurrence(loop):
        return None
    free = [s for s in loop.body if isinstance(s, Store) and s not in staying(loop)]
    rest = [s for s in loop.body if isinstance(s, Store | Check) and s not in free]
    later = read_outside(loop, program)

    def with_operands(roots: Sequence[Statement], terms: Iterable[Term]) -> list[Statement]:
        needed = feeding(loop.body, [*terms, *(t for s in roots for t in effects_of(s))])
        return [s for s in loop.body if s in roots or (isinstance(s, Assign | Load) and s.target in needed)]

    first, second = with_operands(free, []), with_operands(rest, [*loop.following.values(), *later])
    arrays = [{s.array for s in part if isinstance(s, Access)} for part in (first, second)]
    written = {s.array for s in loop.body if isinstance(s, Store)}
    if not free or read_in(first) & loop.first.keys() or arrays[0] & arrays[1] & written:
        return None
    names = {term: fresh(term) for term in (loop.counter, *set_in(first))}
    twin = replace(loop, counter=names[loop.counter], body=renamed(first, names, {}), first={}, following={})
    return [twin, replace(loop, body=second)]
