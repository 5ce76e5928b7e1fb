"""Gathers writes of elements into bursts."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.fifo import Fifo
from tilewright.hdl.memory_port import PortShape, write_port
from tilewright.hdl.streams import Stage, fired, link
from tilewright.hdl.words import blend, lanes_of, place_of, rotated

QUEUED_RUNS, WIDE_ELEMENT = 17, 128


class WriteCombiner(wiring.Component):
    """Takes an element of `bits` in each clock, with its place in the array at `base`. Writes keep their order.

    With `lanes`, it takes those of so many neighbours that have a bit in `mask`, which must not be 0. That takes a
    clock for each run of ones. The lanes must fit a word of the port. If the ones are always `leading`, it needs no
    shifter, but a run ends with any mask that is not full.

    A run of neighbours is one request. It ends before it would pass `most` elements, at a gap, or while `flush` is
    high. `empty` is high once `port` has taken everything.
    """

    def __init__(
        self,
        shape: PortShape,
        base: Value,
        bits: int,
        place_bits: int,
        most: int,
        lanes: int = 1,
        *,
        leading: bool = False,
    ) -> None:
        self.shifts = lanes > 1 and not leading
        self.shape, self.base, self.bits, self.most, self.lanes = shape, base, bits, most, lanes
        self.item = data.StructLayout(
            {"place": place_bits, "data": lanes * bits, "mask": lanes * (lanes > 1)}
        )
        members = {"i": In(stream.Signature(self.item)), "port": Out(write_port(shape))}
        super().__init__(members | {"flush": In(1), "empty": Out(1)})

    def _pieces(self, m: Module, items: stream.Interface) -> stream.Interface:
        """Each run of ones in each mask: its `count` elements from `place` are those of `data` from lane `start`."""
        item, lanes = items.payload, self.lanes
        fields = {
            "place": len(item.place),
            "data": len(item.data),
            "start": range(lanes),
            "count": range(lanes + 1),
        }
        m.submodules.pieces = pieces = Stage(data.StructLayout(fields))
        gone, left, lowest, carried = Signal(lanes), Signal(lanes), Signal(lanes), Signal(lanes + 1)
        start, rest = place_of(lowest), left & carried
        m.d.comb += [
            left.eq(item.mask & ~gone),
            lowest.eq(left & -left),
            carried.eq((left | (left - 1)[:lanes]) + 1),
        ]
        link(
            m, items, pieces.i, place=item.place + start, start=start, count=place_of(carried & ~rest) - start
        )
        m.d.comb += items.ready.eq(pieces.i.ready & ~rest.any())
        with m.If(fired(pieces.i)):
            m.d.sync += gone.eq(Mux(rest.any(), ~rest, 0))
        return pieces.o

    def _counted(self, m: Module) -> stream.Interface:
        """Each item, with the `count` of its ones."""
        item = self.i.payload
        fields = {"place": len(item.place), "data": len(item.data), "count": range(self.lanes + 1)}
        # A second register takes a LUT for each bit, and whole words can do without it.
        m.submodules.entry = entry = Fifo(
            data.StructLayout(fields), 1 if len(item.data) >= WIDE_ELEMENT else 2
        )
        link(m, self.i, entry.i, count=place_of(Cat(1, item.mask) & ~Cat(item.mask, 0)))
        return entry.o

    def elaborate(self, platform: None) -> Module:
        m, bits, bus = Module(), self.bits, self.shape.word_bits
        wide, size = max(bits, bus), exact_log2(bits // 8)
        if self.shifts:
            m.submodules.entry = entry = Fifo(self.item, 2)
            link(m, self.i, entry.i)
            source = self._pieces(m, entered := entry.o)
        else:
            source = entered = self._counted(m)
        item, count, word = source.payload, Signal(range(self.most + 1)), Signal(wide)
        first, following = Signal(len(item.place)), Signal(len(item.place) + 1)
        depth = 2 * self.most * bits // wide + 1
        m.submodules.words = words = Fifo(data.StructLayout({"data": wide, "last": 1}), depth)
        m.submodules.runs = runs = Fifo(self.shape.request, QUEUED_RUNS)
        room, ends, slots = words.i.ready & runs.i.ready, Signal(), wide // bits
        # A full word waits here until it is known whether it ends its run.
        kept, filled, spills = Mux(ends, 0, count), count[: exact_log2(slots)], Signal()
        is_full, added, new = count.any() & ~filled.any(), item.count if self.lanes > 1 else 1, Signal(wide)
        breaks = (item.place != following) | (count + added > self.most)
        if self.shifts:
            turned = rotated(item.data, (item.start - kept)[: len(item.start)], bits)
            old = Cat(is_full | (filled > slot) for slot in range(slots))
            takes, leaving = ~Mux(ends | spills, 0, old), blend(old, word, new)
        else:
            low, turned, leaving = exact_log2(self.lanes), item.data, word
            takes = Cat(kept[low : len(filled)] == slot >> low for slot in range(slots))
            breaks |= count[:low].any()
        m.d.comb += [
            new.eq(turned.replicate(slots // self.lanes)),
            ends.eq(count.any() & Mux(source.valid, breaks, self.flush)),
            spills.eq(is_full | (filled + added > slots)),
            source.ready.eq(room),
            words.i.valid.eq(room & (ends | (source.valid & spills))),
            words.i.payload.data.eq(leaving),
            words.i.payload.last.eq(ends),
            runs.i.valid.eq(room & ends),
            runs.i.payload.address.eq(self.base + first.shift_left(size)),
            runs.i.payload.length.eq(count.shift_left(size)),
        ]
        with m.If(room):
            m.d.sync += count.eq(kept + Mux(source.valid, added, 0))
        with m.If(fired(source)):
            m.d.sync += [following.eq(item.place + added), first.eq(Mux(kept.any(), first, item.place))]
            for slot, (held, value) in enumerate(zip(lanes_of(word, bits), lanes_of(new, bits), strict=True)):
                with m.If(takes[slot]):
                    m.d.sync += held.eq(value)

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
        m.d.comb += self.empty.eq(~entered.valid & ~source.valid & ~count.any() & ~owed.any())
        return m
