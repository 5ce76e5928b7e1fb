"""Lets the iterations of an independent loop take turns, a step each, to hide a slow recurrence anywhere inside it.

Unlike `interleave`, this suits inner loops whose trips depend on data.
"""

from dataclasses import replace

from tilewright.hls.analysis.dependences import SLOW_DISTANCE, Dependences
from tilewright.hls.analysis.uses import read_after, read_in
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Body, Element, For, Ordering, Program

THREADS, LEAST_THREADED = SLOW_DISTANCE, 4


def take_turns(program: Program) -> Program:
    """Takes the innermost such loop, unless it is too short to fill the threads and one further out is not."""
    dependences, reads = Dependences(program.body), read_in(program.body)

    def threaded(loop: For) -> Body | None:
        inner = [each for each in form.loops_in(loop.body) if isinstance(each, For) and each.threads > 1]
        if inner and not max(map(_most_trips, inner)) < THREADS <= _most_trips(loop):
            return None
        if loop.apart or loop.most_trips < LEAST_THREADED or not dependences.holds_slow_loop(loop):
            return None
        if not dependences.is_independent(loop) or read_after([loop], reads):
            return None
        body = form.rewritten(loop.body, lambda s: [replace(s, threads=1)] if isinstance(s, For) else None)
        return [replace(loop, body=body, ordering=Ordering.MAP, threads=THREADS)]

    return form.with_loops(program, threaded)


def _most_trips(loop: For) -> int:
    """A loop whose counter is a subscript ends, or faults, within that axis."""
    accesses = (each for each in form.walk(loop.body) if isinstance(each, Element))
    axes = (pair for each in accesses for pair in zip(each.subscripts, each.buffer.sizes, strict=True))
    return min([loop.most_trips, *(size for subscript, size in axes if subscript is loop.counter)])
