"""Unrolls loops, and hides a slow recurrence by interleaving the iterations of the loop round it."""

from dataclasses import replace

from tilewright.hls.procedures.dependences import (
    cheap,
    fresh,
    has_slow_recurrence,
    independent,
    is_closed,
    read_in,
    read_outside,
    renamed,
    renamed_term,
    set_in,
)
from tilewright.hls.procedures.fission import split
from tilewright.hls.procedures.flow import Flow
from tilewright.hls.procedures.program import (
    Array,
    Assign,
    Block,
    For,
    Jump,
    Load,
    Loop,
    Statement,
    Store,
    variable,
    walk,
)
from tilewright.hls.procedures.ranges import prune
from tilewright.hls.procedures.terms import Term, const, inverse, make
from tilewright.hls.procedures.threads import Counted, Threads

MOST_INTERLEAVED, LEAST_THREADED = 4096, 4


def _jammed(copies: list[list[Statement]]) -> list[Statement]:
    """Independent copies of one body, with each inner loop of theirs run as one."""
    merged: list[Statement] = []
    for group in zip(*copies, strict=True):
        loops = [each for each in group if isinstance(each, For) and is_closed(each.body)]
        if not loops:
            merged += group
            continue
        shared: list[Statement] = [Assign(loop.counter, loops[0].counter) for loop in loops[1:]]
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


def _unrolled(loop: For) -> list[Statement]:
    """The last copy keeps the variables' names, which the code after the loop may use."""
    by = min(loop.unroll, loop.trips)
    trips, rest = divmod(loop.trips, by)
    main = replace(loop, counter=variable(loop.name, (0, trips - 1)), trips=trips, note=f"unrolled by {by}")
    carried = {target: fresh(target) for target in loop.first}
    main.first, values, copies = {carried[t]: value for t, value in loop.first.items()}, carried, []
    for number in range(by):
        own = [*set_in(loop.body), *loop.first, loop.counter]
        names = {term: term if number == by - 1 and not rest else fresh(term) for term in own}
        setup: list[Statement] = [Assign(names[target], value) for target, value in values.items()]
        setup.append(Assign(names[loop.counter], make("add", make("mul", main.counter, by), number)))
        copies.append(setup + renamed(loop.body, names, {}))
        values = {target: renamed_term(value, names) for target, value in loop.following.items()}
    main.following = {carried[target]: value for target, value in values.items()}
    main.body = _jammed(copies) if independent(loop) else [statement for each in copies for statement in each]
    if not rest:
        return [main]
    counter = variable(loop.name, (0, rest - 1))
    body = [Assign(loop.counter, make("add", counter, trips * by)), *loop.body]
    return [main, replace(loop, counter=counter, trips=rest, first=values, body=body)]


def _interleaved(outer: For, program: list[Statement]) -> For | None:
    """The two loops exchanged. What each iteration of `outer` keeps across the inner loop goes into arrays."""
    loops = [s for s in walk(outer.body) if isinstance(s, Loop)]
    if len(loops) != 1 or not isinstance(inner := loops[0], For) or inner not in outer.body:
        return None
    place = outer.body.index(inner)
    before, after = outer.body[:place], outer.body[place + 1 :]
    if not (1 < outer.trips <= MOST_INTERLEAVED and has_slow_recurrence(inner) and independent(outer)):
        return None
    again = cheap(before)
    before = [statement for statement in before if statement not in again]
    needed = read_in([replace(inner, first={}), *after]) | read_outside(outer, program)
    crossing = [term for term in set_in(before) if term in needed]
    names = {term: fresh(term) for term in set_in(before)}
    starts = {term: names[term] for term in crossing}
    starts |= {t: renamed_term(value, names) for t, value in inner.first.items()}

    kept = {term: Array(term.detail, term.type, (outer.trips,), inner.line) for term in starts}
    loads = {term: Load(kept[term], outer.counter, (), inner.line, fresh(term)) for term in starts}

    def store(term: Term, value: Term) -> Store:
        return Store(kept[term], outer.counter, (), inner.line, value)

    begun, later, ending = Block(), Block(), Block()
    later.body = [Jump(later, inverse(make("eq", inner.counter, 0))), *renamed(before, names, {})]
    later.body += [*(store(term, names[term]) for term in crossing), Jump(begun, const(1), starts)]
    begun.body = [
        later,
        *loads.values(),
        Jump(begun, const(1), {t: load.target for t, load in loads.items()}),
    ]
    ending.body = [Jump(ending, inverse(make("eq", inner.counter, inner.trips - 1))), *after]
    body = [*again, begun, *inner.body, *(store(t, value) for t, value in inner.following.items()), ending]
    note = f"interleaved {outer.trips} iterations of {outer.name}"
    fast = replace(inner, counter=outer.counter, trips=outer.trips, first={}, following={}, body=body)
    fast.note = ", ".join(filter(None, [inner.note, outer.note, note]))
    return replace(outer, counter=inner.counter, trips=inner.trips, body=[fast])


def to_thread(body: list[Statement], flow: Flow) -> list[Threads]:
    """The loops to run as threads: the innermost independent ones round a slow recurrence."""
    chosen: list[Threads] = []
    for loop in (s for s in body if isinstance(s, Block)):
        chosen += (inner := to_thread(loop.body, flow))
        if inner or not isinstance(loop, Loop) or (loop.trips or LEAST_THREADED) < LEAST_THREADED:
            continue
        loops, own = [s for s in walk(loop.body) if isinstance(s, Loop)], set_in([loop])
        if (counted := Counted.of(loop)) and any(map(has_slow_recurrence, loops)) and independent(loop):
            after = flow.places[counted.leave] if counted.leave else flow.loops[loop].stop - 1
            cuts = [each for each in loops if any(flow.places[each] in part for part in flow.parts)]
            if not flow.live[after] & own.keys():
                kept = {
                    each: [
                        term
                        for term in (counted.counter, *set_in(counted.body))
                        if term in flow.live[flow.places[each]]
                    ]
                    for each in cuts
                }
                chosen.append(Threads(counted, kept))
    return chosen


def reshape(body: list[Statement]) -> None:
    """Rewrites every loop in `body`."""
    for rewrite in (
        lambda loop: loop.unroll > 1 and _unrolled(loop),
        lambda loop: split(loop, body),
        lambda loop: (new := _interleaved(loop, body)) and [new],
    ):
        # Inner loops first.
        for holder in [s for s in walk([Block(body)]) if isinstance(s, Block)][::-1]:
            holder.body[:] = [new for s in holder.body for new in (isinstance(s, For) and rewrite(s)) or [s]]
    prune(body)
