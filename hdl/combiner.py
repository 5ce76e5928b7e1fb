"""Gathers writes of single elements into bursts."""

from amaranth.hdl import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.fifo import Fifo
from tilewright.hdl.memory_port import PortShape, write_port
from tilewright.hdl.streams import fired, link

QUEUED_RUNS = 17


class WriteCombiner(wiring.Component):
    """Takes an element of `bits` in each clock, with its place in the array at `base`. Writes keep their order.

    A run of neighbours is one request. It ends after `most` elements, at a gap, or while `flush` is high. `empty` is
    high once `port` has taken everything.
    """

    def __init__(self, shape: PortShape, base: Value, bits: int, place_bits: int, most: int) -> None:
        self.shape, self.base, self.bits, self.most = shape, base, bits, most
        self.item = data.StructLayout({"place": place_bits, "data": bits})
        members = {"i": In(stream.Signature(self.item)), "port": Out(write_port(shape))}
        super().__init__(members | {"flush": In(1), "empty": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m, bits, bus = Module(), self.bits, self.shape.word_bits
        wide, size = max(bits, bus), exact_log2(bits // 8)
        m.submodules.entry = entry = Fifo(self.item, 2)
        link(m, self.i, entry.i)
        item, count, word = entry.o.payload, Signal(range(self.most + 1)), Signal(wide)
        first, following = Signal(len(item.place)), Signal(len(item.place) + 1)
        depth = 2 * self.most * bits // wide + 1
        m.submodules.words = words = Fifo(data.StructLayout({"data": wide, "last": 1}), depth)
        m.submodules.runs = runs = Fifo(self.shape.request, QUEUED_RUNS)
        room, ends, lanes = words.i.ready & runs.i.ready, Signal(), exact_log2(wide // bits)
        breaks = (item.place != following) | (count == self.most)
        m.d.comb += [
            ends.eq(count.any() & Mux(entry.o.valid, breaks, self.flush)),
            entry.o.ready.eq(room),
            words.i.valid.eq(room & (ends | (entry.o.valid & count.any() & ~count[:lanes].any()))),
            words.i.payload.data.eq(word),
            words.i.payload.last.eq(ends),
            runs.i.valid.eq(room & ends),
            runs.i.payload.address.eq(self.base + first.shift_left(size)),
            runs.i.payload.length.eq(count.shift_left(size)),
        ]
        kept = Mux(ends, 0, count)
        with m.If(room):
            m.d.sync += count.eq(kept + entry.o.valid)
        with m.If(fired(entry.o)):
            m.d.sync += [following.eq(item.place + 1), first.eq(Mux(kept.any(), first, item.place))]
            for lane in range(wide // bits):
                with m.If(kept[:lanes] == lane):
                    m.d.sync += word.word_select(lane, bits).eq(item.data)

        link(m, runs.o, self.port.request)
        out, piece = self.port.data, Signal(range(wide // bus))
        m.d.sync += piece.eq(piece + fired(out))
        m.d.comb += [
            out.valid.eq(words.o.valid),
            out.payload.data.eq(words.o.payload.data.word_select(piece, bus)),
            out.payload.last.eq(words.o.payload.last & piece.all()),
            words.o.ready.eq(out.ready & piece.all()),
        ]
        # A run owes the port its request and its last word.
        owed = Signal(range(QUEUED_RUNS + depth + 1))
        m.d.sync += owed.eq(owed + 2 * fired(runs.i) - fired(runs.o) - (fired(out) & out.payload.last))
        m.d.comb += self.empty.eq(~entry.o.valid & ~count.any() & ~owed.any())
        return m
