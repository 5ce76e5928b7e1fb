"""A small, fully associative cache of one array in memory."""

from dataclasses import dataclass

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.dma import tagged_port
from tilewright.hdl.memory_port import PortShape
from tilewright.hdl.ram import ram
from tilewright.hdl.streams import Stage, fired, pick


@dataclass(frozen=True)
class CacheShape:
    """`lines` of `line` elements of `bits` each, all powers of two. An element's place has `place_bits`."""

    bits: int
    line: int
    lines: int
    place_bits: int


def _number(match: Value) -> Value:
    """The place of the one bit that is set."""
    places = range(len(match))
    return Cat(Cat(match[n] for n in places if n >> bit & 1).any() for bit in range(exact_log2(len(match))))


class LineCache(wiring.Component):
    """Holds lines of the `count` elements at `base`, and drops the oldest. Each of `reads` has a copy of its RAM.

    A read that `wants` an element `waits` until it is here, and has its `data` a cycle after it `fires`. Beyond the
    array it gets junk at once. At each quarter of a line but its start it fetches the next line, and if it
    `hurries`, at the middle the one after that. With twice as many lines as reads, all that wait together are served.

    The owner sends each `write` to memory itself, and the cache only keeps its own copy right. It `needs_writes` to
    have `landed` before it fetches a line that they may lie in. After `stop` it becomes `idle`.
    """

    def __init__(self, port: PortShape, shape: CacheShape, base: Value, count: Value, reads: int) -> None:
        self.port_shape, self.shape, self.base, self.count = port, shape, base, count
        access = {"wants": In(1), "fires": In(1), "place": In(shape.place_bits), "waits": Out(1)}
        members = {
            "reads": Out(wiring.Signature(access | {"hurries": In(1), "data": Out(shape.bits)})).array(reads),
            "write": Out(wiring.Signature(access | {"data": In(shape.bits)})),
            "port": Out(tagged_port(port, 0)),
        }
        super().__init__(members | {"needs_writes": Out(1), "landed": In(1), "stop": In(1), "idle": Out(1)})
        self._low = exact_log2(shape.line)
        self._tags = [
            Signal(shape.place_bits - self._low, name=f"tag{n}", reset_less=True) for n in range(shape.lines)
        ]
        self._used, self._whole = Signal(shape.lines, name="used"), Signal(shape.lines, name="whole")

    def _match(self, m: Module, tag: Value) -> Signal:
        match = Signal(self.shape.lines, name="match")
        m.d.comb += match.eq(Cat(each == tag for each in self._tags) & self._used)
        return match

    def elaborate(self, platform: None) -> Module:
        m, shape, low = Module(), self.shape, self._low
        wide = max(shape.bits, self.port_shape.word_bits)
        lane = exact_log2(wide // shape.bits)
        # The slots are taken, asked for and filled in turn. A pointer's top bit counts its laps.
        taken, asked, filled = (Signal(range(2 * shape.lines), name=n) for n in ("taken", "asked", "filled"))
        word, filling, last = self._words(m, wide)
        along = Signal(low - lane)
        with m.If(filling):
            m.d.sync += along.eq(Mux(last, 0, along + 1))
            with m.If(last):
                m.d.sync += [filled.eq(filled + 1), self._whole.bit_select(filled[:-1], 1).eq(1)]

        write, written = self.write, self._match(m, self.write.place[low:])
        late = (written & ~self._whole).any() | (written.any() & filling)
        m.d.comb += write.waits.eq(self.needs_writes | (write.wants & late))
        lanes = Cat(write.fires & written.any() & (write.place[:lane] == n) for n in range(1 << lane))
        missed, ahead = [], []
        for number, read in enumerate(self.reads):
            m.submodules[f"ram{number}"] = memory = ram(wide, shape.lines << low - lane)
            into, out = memory.write_port(granularity=shape.bits), memory.read_port()
            match, inside = self._match(m, read.place[low:]), read.place < self.count
            held = Signal(lane, name=f"lane{number}")
            m.d.comb += [
                into.addr.eq(Mux(filling, Cat(along, filled), Cat(write.place[lane:low], _number(written)))),
                into.data.eq(Mux(filling, word, write.data.replicate(1 << lane))),
                into.en.eq(lanes | filling.replicate(1 << lane)),
                out.addr.eq(Cat(read.place[lane:low], _number(match))),
                out.en.eq(read.fires),
                read.data.eq(out.data.word_select(held, shape.bits)),
                read.waits.eq(read.wants & inside & ~(match & self._whole).any()),
            ]
            with m.If(read.fires):
                m.d.sync += held.eq(read.place[:lane])
            missed.append((read.wants & inside & ~match.any(), read.place[low:]))
            quarter = read.place[low - 2 : low]
            passes = read.wants & read.fires & ~read.place[: low - 2].any() & quarter.any()
            ahead.append((passes, read.place[low:] + 1 + (read.hurries & ~quarter[0])))
        self._take(m, missed, ahead, taken, (taken ^ filled) != shape.lines)
        self._ask(m, asked, taken != asked)
        m.d.comb += self.idle.eq(taken == filled)
        return m

    def _words(self, m: Module, wide: int) -> tuple[Value, Value, Value]:
        """Each word of the RAM that arrives, whether one has, and whether it ends its line."""
        data, bus = self.port.data, self.port_shape.word_bits
        word, piece = Signal(wide, reset_less=True), Signal(range(wide // bus))
        filling, last = Signal(), Signal()
        m.d.comb += data.ready.eq(1)
        m.d.sync += filling.eq(data.valid & piece.all())
        with m.If(data.valid):
            m.d.sync += [word.eq(Cat(word[bus:], data.payload.data)), last.eq(data.payload.last)]
            m.d.sync += piece.eq(piece + 1)
        return word, filling, last

    def _take(
        self,
        m: Module,
        missed: list[tuple[Value, Value]],
        ahead: list[tuple[Value, Value]],
        taken: Signal,
        room: Value,
    ) -> None:
        """Gives a slot to one line in each clock: one that a read waits for, or else one that it will come to."""
        wanted, tag = Signal(), Signal(len(self._tags[0]) + 2)
        soon = [(Signal(name=f"soon{n}"), Signal.like(tag, name=f"next{n}")) for n in range(len(ahead))]
        m.d.sync += wanted.eq(0)
        for number, (wants, line) in enumerate(missed + soon):
            with (m.Elif if number else m.If)(wants):
                m.d.sync += [wanted.eq(1), tag.eq(line)]
                m.d.sync += wants.eq(0) if number >= len(missed) else []
        for (wants, line), (passes, at) in zip(soon, ahead, strict=True):
            with m.If(passes):
                m.d.sync += [wants.eq(1), line.eq(at)]
        absent = ~self._match(m, tag[:-2]).any() & (tag.shift_left(self._low) < self.count)
        with m.If(wanted & absent & room & ~self.stop):
            m.d.sync += taken.eq(taken + 1)
            for slot, each in enumerate(self._tags):
                with m.If(taken[:-1] == slot):
                    m.d.sync += [each.eq(tag), self._used[slot].eq(1), self._whole[slot].eq(0)]

    def _ask(self, m: Module, asked: Signal, any_left: Value) -> None:
        low, size, request = self._low, exact_log2(self.shape.bits // 8), self.port.request
        m.submodules.line = line = Stage(len(self._tags[0]))
        m.d.comb += [line.i.valid.eq(any_left), line.i.payload.eq(pick(self._tags, asked[:-1]))]
        m.d.sync += asked.eq(asked + fired(line.i))
        # Every write that may not have landed lies between these lines.
        tag, written, dirty = line.o.payload, self.write.place[low:], Signal()
        least, most = Signal.like(tag, name="least"), Signal.like(tag, name="most")
        m.d.sync += dirty.eq(self.write.fires | (dirty & ~self.landed))
        for end, beyond in ((least, written < least), (most, written > most)):
            with m.If(self.write.fires & (beyond | ~dirty)):
                m.d.sync += end.eq(written)
        is_short, rest = tag == self.count >> low, self.count & self.shape.line - 1
        m.d.comb += [
            self.needs_writes.eq(line.o.valid & dirty & (least <= tag) & (tag <= most)),
            request.valid.eq(line.o.valid & ~self.needs_writes),
            request.payload.address.eq(self.base + tag.shift_left(low + size)),
            request.payload.length.eq(Mux(is_short, rest, self.shape.line).shift_left(size)),
            line.o.ready.eq(fired(request)),
            self.port.urgent.eq(1),
        ]
