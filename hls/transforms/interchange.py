"""Exchanges two loops, where that frees the inner one to hide a slow recurrence further in.

The inner bounds may move with the outer counter, as in a triangle.
"""

from dataclasses import replace

from tilewright.hls.analysis.dependences import Dependences
from tilewright.hls.analysis.uses import definitions_in, is_closed, read_after, read_in, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Assign, Body, For, Ordering, Program
from tilewright.hls.transforms.split import freed


def interchange(program: Program) -> Program:
    dependences, reads = Dependences(program.body), read_in(program.body)

    def exchanged(outer: For) -> Body | None:
        if (
            not outer.body
            or not isinstance(inner := outer.body[-1], For)
            or not dependences.holds_slow_loop(inner)
        ):
            return None
        perfect = all(isinstance(statement, Assign) for statement in outer.body[:-1]) and is_closed(
            outer.body
        )
        if (
            not perfect
            or any(loop.first or loop.step != 1 for loop in (outer, inner))
            or read_after([outer], reads)
        ):
            return None
        if any(freed(loop, dependences) for loop in (inner, outer)) or not (pair := _swapped(outer, inner)):
            return None
        pays = dependences.allows_interchange(outer, inner) and freed(pair[1], dependences)
        return [pair[0]] if pays else None

    return form.with_loops(program, exchanged)


def _swapped(outer: For, inner: For) -> tuple[For, For] | None:
    """The new outer loop and the one inside it. Each inner bound must be fixed but for 1 or -1 times the counter."""
    definitions, own = definitions_in(outer.body[:-1]), sources_in([outer])
    slopes, fixed = [], []
    for bound in (inner.start, inner.stop):
        terms = ex.affine(bound, definitions.get)
        slopes.append(terms.pop(outer.counter, 0))
        fixed.append(ex.total(terms))
    if max(map(abs, slopes)) > 1 or own.keys() & ex.in_order(fixed):
        return None
    ends = outer.start, ex.sub(outer.stop, 1)
    start = ex.add(fixed[0], ex.mul(ends[slopes[0] < 0], slopes[0]))
    stop = ex.add(fixed[1], ex.mul(ends[slopes[1] > 0], slopes[1]))
    counter = ex.variable(inner.name, (start.low, max(start.low, stop.high - 1)))

    # Each bound says that slope * outer.counter <= most.
    low, high = outer.start, outer.stop
    for slope, most in (
        (slopes[0], ex.sub(counter, fixed[0])),
        (-slopes[1], ex.sub(ex.sub(fixed[1], counter), 1)),
    ):
        if slope > 0:
            high = ex.select(ex.less(most, high), ex.add(most, 1), high)
        elif slope < 0:
            least = ex.total(ex.plus({}, ex.affine(most), -1))
            low = ex.select(ex.less(least, low), low, least)
    body = [Assign(inner.counter, counter), *outer.body[:-1], *inner.body]
    within = replace(outer, start=low, stop=high, body=body, ordering=Ordering.SEQUENCE)
    note = f"exchanged with {outer.name}"
    return replace(
        inner, counter=counter, start=start, stop=stop, body=[within], ordering=Ordering.SEQUENCE, note=note
    ), within
