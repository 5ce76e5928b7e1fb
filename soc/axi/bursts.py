"""Turns requests for runs of bytes into AXI bursts."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.fifo import Fifo, LutFifo
from tilewright.hdl.memory_port import PortShape
from tilewright.soc.axi.signals import IN_FLIGHT, PAGE_BYTES

# Room for every burst in flight and for those whose last beat still sits in a register, so it is never full.
_NOTES = 2 * IN_FLIGHT + 1


class Splitter(wiring.Component):
    """Drives one AXI address channel, and leaves a note about each burst for the data channel.

    `request` comes from the core, `burst` goes to the bus and `notes` to the data channel. `retire` pulses when a
    burst has been answered, and `idle` is high when none is left.

    Memory is cut into aligned blocks of `max_burst` beats or 4 KB, whichever is less, and a request becomes
    one burst for each block that it touches.

    A request taken in cycle t has its first burst on the bus in t + 2 and its note in t + 3. Requests
    follow each other every 2 cycles at best. With 8 bursts outstanding, the next is on the bus in the
    cycle after `retire`.

    A note has the burst's `len`; `final` on a request's last burst; the granules within a beat at which the
    request begins and ends, `head` and `tail`; and `spills` if it takes one beat more than it has words.
    """

    def __init__(self, shape: PortShape, max_burst: int) -> None:
        word_bytes = shape.word_bits // 8
        self._shape = shape
        self._granule_bits = exact_log2(shape.granule)
        self._offset_bits = exact_log2(word_bytes // shape.granule)
        self._beat_bits = exact_log2(min(max_burst, PAGE_BYTES // word_bytes))
        self.note = data.StructLayout(
            {"len": self._beat_bits, "final": 1, "spills": 1}
            | {"head": self._offset_bits, "tail": self._offset_bits}
        )
        super().__init__(
            {
                "request": In(stream.Signature(shape.request)),
                "burst": Out(stream.Signature(data.StructLayout({"addr": shape.address_bits, "len": 8}))),
                "notes": Out(stream.Signature(self.note)),
                "retire": In(1),
                "idle": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.queue = queue = Fifo(self.note, _NOTES)
        wiring.connect(m, queue.o, wiring.flipped(self.notes))

        # Positions count granules. `end` is the request's last one, from the start of its first block.
        offset_bits, block_bits = self._offset_bits, self._offset_bits + self._beat_bits
        address = self.request.payload.address[self._granule_bits :]
        length = self.request.payload.length[self._granule_bits :]
        most_blocks = ((1 << block_bits) + self._shape.longest // self._shape.granule - 2) >> block_bits
        position = Signal(len(address), reset_less=True)
        end = Signal(block_bits + max(most_blocks.bit_length(), 1), reset_less=True)
        head, beat, block = position[:offset_bits], position[offset_bits:block_bits], position[block_bits:]
        tail, last_beat, blocks_left = end[:offset_bits], end[offset_bits:block_bits], end[block_bits:]

        empty, issue = Signal(init=1), Signal()
        outstanding = Signal(range(IN_FLIGHT + 1))
        note = Signal(self.note)
        final = blocks_left == 0
        burst, has_room = Signal(self.burst.payload.shape()), Signal()
        m.d.comb += [
            self.request.ready.eq(empty),
            self.idle.eq(empty & (outstanding == 0)),
            issue.eq(~empty & has_room & (~outstanding[-1] | self.retire)),
            note.final.eq(final),
            note.len.eq(Mux(final, last_beat - beat, ~beat)),
            note.head.eq(head),
            note.tail.eq(tail),
            note.spills.eq(tail < head),
            queue.i.payload.eq(note),
            queue.i.valid.eq(issue),
            burst.addr.eq(Cat(Const(0, self._granule_bits + offset_bits), beat, block)),
            burst.len.eq(note.len),
        ]
        with m.If(empty):
            m.d.sync += [
                empty.eq(~self.request.valid),
                position.eq(address),
                end.eq(address[:block_bits] + length - 1),
            ]
        with m.Elif(issue):
            m.d.sync += [empty.eq(note.final), beat.eq(0), block.eq(block + 1)]
            m.d.sync += blocks_left.eq(blocks_left - 1)
        if self._shape.lut_ram:
            m.submodules.bursts = bursts = LutFifo(burst.shape(), 2)
            wiring.connect(m, bursts.o, wiring.flipped(self.burst))
            m.d.comb += [bursts.i.valid.eq(issue), bursts.i.payload.eq(burst), has_room.eq(bursts.i.ready)]
        else:
            offered = Signal(burst.shape(), reset_less=True)
            m.d.comb += [self.burst.payload.eq(offered), has_room.eq(~self.burst.valid)]
            with m.If(has_room):
                m.d.sync += [self.burst.valid.eq(issue), offered.eq(burst)]
            with m.Elif(self.burst.ready):
                m.d.sync += self.burst.valid.eq(0)
        with m.If(issue != self.retire):
            m.d.sync += outstanding.eq(outstanding + Mux(issue, 1, -1))
        return m
