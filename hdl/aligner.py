"""Brings a video stream with a fault in its framing back into step."""

from amaranth.hdl import Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.pattern import TripCount, Walker
from tilewright.hdl.streams import fired


class Aligner(wiring.Component):
    """Passes beats from `i` to `o` as whole frames of the given size. Latency 0, one beat a clock.

    A line whose `last` comes early is filled with copies of that beat, and a frame that the next `first` cuts short
    with copies of that one. What follows the end of a line or a frame is dropped, up to the next `last` or `first`.
    `fault` pulses once for each such event. Until a `first` has been seen, and `locked` is not given, the marks
    are taken not to be driven, and beats are only counted.

    `between` is high while the next beat of `o` starts a frame. The sizes hold still while `sized` is high.
    """

    def __init__(
        self,
        beat: data.StructLayout,
        *,
        sized: Value,
        last_row: Value,
        last_column: Value,
        last_lane: Value,
        locked: bool = False,
    ) -> None:
        self.last_row = last_row
        self.last_column = last_column
        self.last_lane = last_lane
        self.locked = locked
        self.sized = sized
        streams = {"i": In(stream.Signature(beat)), "o": Out(stream.Signature(beat))}
        super().__init__(streams | {"between": Out(1, init=1), "fault": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m, beat, out = Module(), self.i.payload, self.o.payload
        place = Walker([TripCount.to(self.last_row), TripCount.to(self.last_column)])
        m.submodules.place = ResetInserter(~self.sized)(place)
        last_line, line_ends = place.flags
        locked, skipping, repeated, faulty = Signal(init=self.locked), Signal(), Signal(), Signal()

        cuts_frame = beat.first & ~self.between & ~repeated
        cuts_line = (locked | beat.first) & beat.last & ~line_ends
        overruns = (locked | beat.first) & ~beat.last & line_ends & ~cuts_frame
        drops = locked & ~beat.first & (skipping | self.between)
        wrong = cuts_frame | cuts_line | overruns | drops
        m.d.comb += [
            self.o.valid.eq(self.i.valid & place.valid & ~drops),
            self.i.ready.eq(drops | (self.o.ready & place.valid & ~cuts_frame & ~cuts_line)),
            place.step.eq(fired(self.o)),
            out.data.eq(beat.data),
            out.last.eq(line_ends),
            out.first.eq(self.between),
        ]
        if "keep" in beat.shape().members:
            last_keep = Cat(self.last_lane >= lane for lane in range(len(beat.keep)))
            m.d.comb += out.keep.eq(Mux(line_ends, last_keep, Const(-1, len(last_keep))))
            wrong |= locked & (beat.keep != out.keep)

        with m.If(fired(self.o)):
            m.d.sync += [
                self.between.eq(last_line & line_ends),
                locked.eq(locked | beat.first),
                skipping.eq(overruns),
                repeated.eq(cuts_line & ~cuts_frame),
            ]
        with m.Elif(fired(self.i) & beat.last):
            m.d.sync += skipping.eq(0)
        moved = fired(self.i) | fired(self.o)
        with m.If(moved):
            m.d.sync += faulty.eq(wrong)
        m.d.sync += self.fault.eq(moved & wrong & ~faulty)
        return m
