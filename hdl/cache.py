"""A small, fully associative cache of arrays in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from tilewright.hdl.dma import tagged_port
from tilewright.hdl.memory_port import PortShape
from tilewright.hdl.ram import ram
from tilewright.hdl.streams import Stage, fired, pick
from tilewright.hdl.words import place_of, rotated


@dataclass(frozen=True)
class CacheShape:
    """`lines` of `line` elements of `bits` each. An element's place has `place_bits`.

    An access is to `lanes` elements, from a place that is a multiple of `granule`. A line has `parts`, which pace the
    fetches ahead. All but `place_bits` are powers of two. If it `writes_around`, a write leaves the lines as they are.
    """

    bits: int
    line: int
    lines: int
    place_bits: int
    lanes: int = 1
    granule: int = 1
    parts: int = 4
    writes_around: bool = False


class _End(NamedTuple):
    """An end of an access: the tag of its line, the slot that has that as one bit, and its row of the RAM."""

    tag: Value
    match: Value
    row: Value


class LineCache(wiring.Component):
    """Holds lines of `arrays`, each a base and a count of elements, and drops the oldest line.

    Each of `reads` has a copy of the RAM. One that `wants` elements `waits` until they are here, and has its `data` a
    cycle after it `fires`. Beyond the array it gets junk at once. As it enters part n of a line, from 1 up, it fetches
    the nth line after that one, or the next if n is over `ahead`. All that wait together are served if the cache has
    twice as many lines as they touch.

    A cache of one array may have a `write`, whose `mask` has `mask_bits` for its lanes. The owner sends that to memory
    itself, and the cache only keeps its own copy right. It `needs_writes` to have `landed` before it fetches a line
    that they may lie in. One that writes around its copy never makes a write wait for a line, but drops all its lines
    when a read comes between the places written since it last did. After `stop` it becomes `idle`.
    """

    def __init__(
        self,
        port: PortShape,
        shape: CacheShape,
        arrays: Sequence[tuple[Value, Value]],
        reads: int,
        mask_bits: int = 0,
    ) -> None:
        self.port_shape, self.shape, self.mask_bits = port, shape, mask_bits
        self._bases, self._counts = zip(*arrays, strict=True)
        access = {"wants": In(1), "fires": In(1), "place": In(shape.place_bits), "waits": Out(1)}
        read = {
            "array": In(range(len(arrays))),
            "ahead": In(range(shape.parts)),
            "data": Out(shape.lanes * shape.bits),
        }
        members = {
            "reads": Out(wiring.Signature(access | read)).array(reads),
            "write": Out(
                wiring.Signature(access | {"data": In(shape.lanes * shape.bits), "mask": In(mask_bits)})
            ),
            "port": Out(tagged_port(port, 0)),
        }
        super().__init__(members | {"needs_writes": Out(1), "landed": In(1), "stop": In(1), "idle": Out(1)})
        self._low, self._array_bits = exact_log2(shape.line), ceil_log2(len(arrays))
        self._wide = max(shape.lanes * shape.bits, port.word_bits)
        self._lane = exact_log2(self._wide // shape.bits)
        """The bits of a place within a line, of an array's number, of a row of the RAM, and of a place within that."""
        self._tags = [
            Signal(self._array_bits + shape.place_bits - self._low, name=f"tag{n}", reset_less=True)
            for n in range(shape.lines)
        ]
        self._used, self._whole = Signal(shape.lines, name="used"), Signal(shape.lines, name="whole")

    def _match(self, m: Module, tag: Value) -> Signal:
        match = Signal(self.shape.lines, name="match")
        m.d.comb += match.eq(Cat(each == tag for each in self._tags) & self._used)
        return match

    def _exists(self, tag: Value) -> Value:
        return tag[self._array_bits :].shift_left(self._low) < pick(self._counts, tag[: self._array_bits])

    def _ends(self, m: Module, array: Value, place: Value) -> list[_End]:
        """Where an access starts, and where its last granule does if that may be in another row."""
        shape, ends = self.shape, []
        for at in [place, *[place + (shape.lanes - shape.granule)] * (shape.lanes > shape.granule)]:
            match = self._match(m, tag := Cat(array, at[self._low :]))
            ends.append(_End(tag, match, Cat(at[self._lane : self._low], place_of(match))))
        return ends

    def _banks(self, place: Value) -> list[tuple[slice, Value]]:
        """The bits of each bank of a row, and whether an access finds them in the row of its end."""
        shape, unit = self.shape, self.shape.granule * self.shape.bits
        first, own = place[exact_log2(shape.granule) : self._lane], shape.lanes // shape.granule - 1
        banks = [(slice(n * unit, (n + 1) * unit), first > n) for n in range(own)]
        return [*banks, (slice(own * unit, self._wide), Const(0))]

    def elaborate(self, platform: None) -> Module:
        m, shape, low, lane = Module(), self.shape, self._low, self._lane
        # The slots are taken, asked for and filled in turn. A pointer's top bit counts its laps.
        taken, asked, filled = (Signal(range(2 * shape.lines), name=n) for n in ("taken", "asked", "filled"))
        word, filling, last = self._words(m, self._wide)
        along = Signal(low - lane)
        with m.If(filling):
            m.d.sync += along.eq(Mux(last, 0, along + 1))
            with m.If(last):
                m.d.sync += [filled.eq(filled + 1), self._whole.bit_select(filled[:-1], 1).eq(1)]

        written = self._ends(m, Cat(), self.write.place) if self.mask_bits else []
        writes = self._write_ports(m, written, word, filling, Cat(along, filled[:-1]))
        outdated = self._outdated(m) if shape.writes_around else [Const(0)] * len(self.reads)
        missed, ahead = [], []
        for number, read in enumerate(self.reads):
            ends, inside = self._ends(m, read.array, read.place), read.place < pick(self._counts, read.array)
            self._read(m, number, ends, writes)
            wanted = [read.wants & inside, *(read.wants & inside & self._exists(end.tag) for end in ends[1:])]
            pairs = list(zip(wanted, ends, strict=True))
            m.d.comb += read.waits.eq(
                Cat(wants & ~(end.match & self._whole).any() for wants, end in pairs).any() | outdated[number]
            )
            missed += [(wants & ~end.match.any(), end.tag) for wants, end in pairs]
            within = low - exact_log2(shape.parts)
            part, enters = read.place[within:low], ~read.place[exact_log2(shape.lanes) : within].any()
            line = read.place[low:] + Mux(part > read.ahead, 1, part)
            ahead.append((read.wants & read.fires & enters & part.any(), Cat(read.array, line)))
        self._take(m, missed, ahead, taken, (taken ^ filled) != shape.lines)
        self._ask(m, asked, taken != asked, written)
        m.d.comb += self.idle.eq(taken == filled)
        return m

    def _span(
        self, m: Module, name: str, first: Value, last: Value, forgets: Value
    ) -> tuple[Value, Value, Value]:
        """Whether there were writes since `forgets`, and the least `first` and the greatest `last` of those."""
        fires, is_open = self.write.fires, Signal(name=name)
        least, most = Signal(len(first), name=f"{name}_least"), Signal(len(last), name=f"{name}_most")
        m.d.sync += is_open.eq(fires | (is_open & ~forgets))
        for end, new, beyond in ((least, first, first < least), (most, last, last > most)):
            with m.If(fires & (beyond | ~is_open)):
                m.d.sync += end.eq(new)
        return is_open, least, most

    def _outdated(self, m: Module) -> list[Value]:
        """Whether each read may meet a write that went round. All lines are then dropped."""
        write, lanes, drops = self.write, self.shape.lanes, Signal(name="drops")
        highest = Cat(bit & ~write.mask[n + 1 :].any() for n, bit in enumerate(write.mask))
        last = write.place + (place_of(highest) if self.mask_bits > 1 else lanes - 1)
        is_stale, least, most = self._span(m, "stale", write.place, last, drops)
        found = [is_stale & r.wants & (least < r.place + lanes) & (r.place <= most) for r in self.reads]
        m.d.sync += drops.eq(Cat(found).any() & ~drops)
        with m.If(drops):
            m.d.sync += self._used.eq(0)
        return found

    def _write_ports(
        self, m: Module, ends: list[_End], word: Value, filling: Value, row: Value
    ) -> list[tuple[Value, Value, Value]]:
        """The row, data and enables of each bank. A line that arrives has them before a write."""
        write, shape, banks = self.write, self.shape, self._banks(self.write.place)
        if not ends or shape.writes_around:
            m.d.comb += write.waits.eq(self.needs_writes)
            return [(row, word[bits], filling) for bits, _ in banks]
        found = Cat(end.match for end in ends)
        late = (found & ~self._whole.replicate(len(ends))).any() | (found.any() & filling)
        m.d.comb += write.waits.eq(self.needs_writes | (write.wants & late))
        grain, first = len(write.data) // self.mask_bits, write.place[exact_log2(shape.granule) : self._lane]
        unit, data, mask = shape.granule * shape.bits, Signal(self._wide), Signal(self._wide // grain)
        turned = rotated(write.data, first[: exact_log2(shape.lanes // shape.granule)], -unit)
        m.d.comb += [
            data.eq(Mux(filling, word, turned.replicate(self._wide // len(turned)))),
            mask.eq(rotated(Cat(write.mask, Const(0, len(mask) - self.mask_bits)), first, -unit // grain)),
        ]
        ports = []
        for bits, wraps in banks:
            own = mask[bits.start // grain : bits.stop // grain]
            at, enables = Signal(len(row), name="written_row"), Signal(len(own), name="enables")
            hits = write.fires & Mux(wraps, ends[-1].match.any(), ends[0].match.any())
            m.d.comb += [
                at.eq(Mux(filling, row, Mux(wraps, ends[-1].row, ends[0].row))),
                enables.eq(Mux(hits, own, 0) | filling.replicate(len(own))),
            ]
            ports.append((at, data[bits], enables))
        return ports

    def _read(
        self, m: Module, number: int, ends: list[_End], writes: list[tuple[Value, Value, Value]]
    ) -> None:
        read, shape, row = self.reads[number], self.shape, Signal(self._wide, name=f"row{number}")
        banks = zip(self._banks(read.place), writes, strict=True)
        for bank, ((bits, wraps), (at, data, enables)) in enumerate(banks):
            m.submodules[f"ram{number}_{bank}"] = memory = ram(
                len(data), shape.lines << self._low - self._lane
            )
            into, out = memory.write_port(granularity=len(data) // len(enables)), memory.read_port()
            m.d.comb += [into.addr.eq(at), into.data.eq(data), into.en.eq(enables), row[bits].eq(out.data)]
            m.d.comb += [out.addr.eq(Mux(wraps, ends[-1].row, ends[0].row)), out.en.eq(read.fires)]
        first = read.place[exact_log2(shape.granule) : self._lane]
        held = Signal(len(first), name=f"lane{number}")
        with m.If(read.fires):
            m.d.sync += held.eq(first)
        m.d.comb += read.data.eq(rotated(row, held, shape.granule * shape.bits))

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
        wanted, tag = Signal(), Signal(len(ahead[0][1]))
        soon = [(Signal(name=f"soon{n}"), Signal.like(tag, name=f"next{n}")) for n in range(len(ahead))]
        m.d.sync += wanted.eq(0)
        for number, (wants, line) in enumerate(missed + soon):
            with (m.Elif if number else m.If)(wants):
                m.d.sync += [wanted.eq(1), tag.eq(line)]
                m.d.sync += wants.eq(0) if number >= len(missed) else []
        for (wants, line), (passes, at) in zip(soon, ahead, strict=True):
            with m.If(passes):
                m.d.sync += [wants.eq(1), line.eq(at)]
        absent = ~self._match(m, tag[: len(self._tags[0])]).any() & self._exists(tag)
        with m.If(wanted & absent & room & ~self.stop):
            m.d.sync += taken.eq(taken + 1)
            for slot, each in enumerate(self._tags):
                with m.If(taken[:-1] == slot):
                    m.d.sync += [each.eq(tag), self._used[slot].eq(1), self._whole[slot].eq(0)]

    def _ask(self, m: Module, asked: Signal, any_left: Value, written: list[_End]) -> None:
        low, size, request = self._low, exact_log2(self.shape.bits // 8), self.port.request
        m.submodules.line = line = Stage(len(self._tags[0]))
        m.d.comb += [line.i.valid.eq(any_left), line.i.payload.eq(pick(self._tags, asked[:-1]))]
        m.d.sync += asked.eq(asked + fired(line.i))
        array, tag = line.o.payload[: self._array_bits], line.o.payload[self._array_bits :]
        if written:
            # Every write that may not have landed lies between these lines.
            dirty, least, most = self._span(m, "dirty", written[0].tag, written[-1].tag, self.landed)
            m.d.comb += self.needs_writes.eq(line.o.valid & dirty & (least <= tag) & (tag <= most))
        count = pick(self._counts, array)
        is_short, rest = tag == count >> low, count & self.shape.line - 1
        m.d.comb += [
            request.valid.eq(line.o.valid & ~self.needs_writes),
            request.payload.address.eq(pick(self._bases, array) + tag.shift_left(low + size)),
            request.payload.length.eq(Mux(is_short, rest, self.shape.line).shift_left(size)),
            line.o.ready.eq(fired(request)),
            self.port.urgent.eq(1),
        ]
