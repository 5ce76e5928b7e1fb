"""Asks for a loop that only copies a RAM to be unrolled to the bus's width. That takes banks, and no arithmetic."""

from dataclasses import replace

from tilewright.hls.ir.form import Body, For, Load, Place, Program, Store, with_loops
from tilewright.hls.transforms.bank import LEAST_WORDS, MOST_BANKS, bus_lanes, on_recurrences


def widen_copies(program: Program, bus: int) -> Program:
    hurried = on_recurrences(program)

    def widened(loop: For) -> Body | None:
        match loop.body:
            case [Load() as load, Store() as store] if (
                store.value is load.target and loop.unroll == loop.wanted_lanes == 1
            ):
                lanes, buffers = (
                    min(bus_lanes(store.buffer.type, bus), MOST_BANKS),
                    {load.buffer, store.buffer},
                )
                suits = all(
                    b.place is Place.RAM
                    and b.contents is None
                    and b.wanted_lanes == 1
                    and b.size >= lanes * LEAST_WORDS
                    for b in buffers - hurried
                )
                along = load.subscripts[-1:] == store.subscripts[-1:] == (loop.counter,)
                if suits and along and len(buffers - hurried) == 2 and loop.trips and not loop.trips % lanes:
                    return [replace(loop, unroll=lanes)]
        return None

    return with_loops(program, widened)
