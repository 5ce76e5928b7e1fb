"""Keeps in variables the neighbours that the next iterations of a loop will load again.

Of `x[j]`, `x[j + 1]` and `x[j + 2]`, only the last is then loaded. The loop starts two iterations early, to fill the
window.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from tilewright.hls.analysis.uses import definitions_in, is_closed, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Assign, Body, Fill, For, Load, Ordering, Place, Program, Store
from tilewright.hls.ir.graph import Node

TRIPS_PER_EXTRA = 24
"""A loop must have so many iterations for each that the window adds. Otherwise banks serve its loads."""


def trips_per_extra(place: Place) -> int:
    """Each load from memory has its own copy of the cache, which is dearer than a bank."""
    return TRIPS_PER_EXTRA // (3 if place is Place.MEMORY else 1)


def slide_windows(program: Program) -> Program:
    definitions = definitions_in(program.body)
    return form.with_loops(program, lambda loop: _slid(loop, definitions))


def _rows(loop: For, definitions: dict[Node, Node]) -> list[dict[Load, int]]:
    """Loads that pass over the same elements, each with the number of iterations by which it is behind the first."""
    own, written = (
        sources_in(loop.body),
        {s.buffer for s in form.walk(loop.body) if isinstance(s, Store | Fill)},
    )
    rows: dict[Hashable, dict[Load, int]] = defaultdict(dict)
    for load in loop.body:
        if not isinstance(load, Load) or load.buffer in written:
            continue
        if not load.buffer.packing and (load.buffer.place is not Place.RAM or load.when is not ex.TRUE):
            continue
        sums = [ex.affine(subscript, definitions.get) for subscript in load.subscripts]
        nodes, moving = list(map(ex.total, sums)), [each for each in sums if loop.counter in each]
        inside = load.buffer.packing or all(
            0 <= node.low and node.high < size for node, size in zip(nodes, load.buffer.sizes, strict=True)
        )
        if len(moving) == 1 and inside and not own.keys() & ex.in_order(nodes):
            ahead, moving[0][None] = divmod(moving[0].get(None, 0), moving[0][loop.counter])
            rows[load.buffer, *(frozenset(each.items()) for each in sums)][load] = ahead
    return [{load: max(row.values()) - ahead for load, ahead in row.items()} for row in rows.values()]


def _slid(loop: For, definitions: dict[Node, Node]) -> Body | None:
    if not loop.trips or loop.step != 1 or form.loops_in(loop.body) or not is_closed(loop.body):
        return None
    rows = [
        row
        for row in _rows(loop, definitions)
        if max(row.values()) * trips_per_extra(min(row, key=row.__getitem__).buffer.place) <= loop.trips
    ]
    if not (extra := max((age for row in rows for age in row.values()), default=0)):
        return None
    counter = ex.variable(loop.name, (loop.start.low - extra, loop.counter.high))
    leads: Body = []
    first, following, taps = dict[Node, Node](), dict[Node, Node](), dict[form.Statement, form.Statement]()
    # A shorter row would load elements that the loop never touches.
    for row in (row for row in rows if max(row.values()) == extra):
        lead = min(row, key=row.__getitem__)
        window = [ex.fresh(lead.target) for _ in range(extra + 1)]
        places = (ex.total(ex.affine(subscript, definitions.get)) for subscript in lead.subscripts)
        subscripts = tuple(ex.renamed(place, {loop.counter: counter}) for place in places)
        leads.append(replace(lead, subscripts=subscripts, target=window[0]))
        first |= dict.fromkeys(
            window[1:], ex.const(max(lead.target.low, min(lead.target.high, 0)), lead.target.format)
        )
        following |= zip(window[1:], window, strict=False)
        taps |= {load: Assign(load.target, window[age]) for load, age in row.items()}
    body = [
        Assign(loop.counter, ex.narrowed(counter, *loop.counter.range)),
        *(taps.get(s, s) for s in loop.body),
    ]
    full = ex.inverse(ex.less(counter, loop.start))
    branch, values = form.guarded(full, body, {target: target for target in loop.first}, loop.following)
    note = ", ".join(filter(None, [loop.note, f"a window of {extra + 1}"]))
    loop = replace(loop, counter=counter, start=ex.const(counter.low), ordering=Ordering.SEQUENCE, note=note)
    return [replace(loop, body=[*leads, branch], first=loop.first | first, following=values | following)]
