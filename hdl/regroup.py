"""Between the words of a dense array in memory and the beats of a stream. Each block runs once after reset."""

import math
from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.streams import Skid, fired, link


@dataclass(frozen=True)
class DenseArray:
    """`lines` lines of `line_items` items, which lie back to back in words of `word_bits`."""

    word_bits: int
    item_bits: int
    lanes: int
    """Items in a full beat."""
    lines: Value
    line_items: Value


class _Queue(wiring.Component):
    """A queue of units of `bits` bits, which takes up to `most_in` a clock and shows the oldest `most_out`.

    `push` and `pop` count the units that move in a cycle. Push only with `room`, and pop at most `level`.
    """

    def __init__(self, bits: int, most_in: int, most_out: int) -> None:
        self._bits, self._most_in = bits, most_in
        self._room_below = most_out + min(most_in, most_out)
        self._capacity = self._room_below - 1 + most_in
        members = {"i": In(bits * most_in), "push": In(range(most_in + 1)), "room": Out(1)}
        members |= {"o": Out(bits * most_out), "pop": In(range(most_out + 1))}
        super().__init__(members | {"level": Out(range(self._capacity + 1))})

    def elaborate(self, platform: None) -> Module:
        m, bits = Module(), self._bits
        held = Signal(bits * self._capacity)
        live = Cat(Mux(self.push > n, self.i.word_select(n, bits), 0) for n in range(self._most_in))
        merged = Cat(live, Const(0, len(held) - len(live)))
        for place, bit in enumerate(self.level[: (self._room_below - 1).bit_length()]):
            merged = Mux(bit, merged.shift_left(bits << place)[: len(held)], merged)
        merged |= held
        for place, bit in enumerate(self.pop):
            merged = Mux(bit, merged.shift_right(bits << place), merged)
        m.d.comb += [self.room.eq(self.level < self._room_below), self.o.eq(held)]
        m.d.sync += [held.eq(merged), self.level.eq(self.level + self.push - self.pop)]
        return m


class _Regroup(wiring.Component):
    def __init__(self, array: DenseArray, *, to_beats: bool) -> None:
        beat_bits = array.item_bits * array.lanes
        # Only the last beat of a single line can be short, so beats can then go through the queue whole.
        self.whole = (
            isinstance(array.lines, Const) and array.lines.value == 1 and not array.word_bits % beat_bits
        )
        self.array, self.unit = array, beat_bits if self.whole else math.gcd(array.item_bits, array.word_bits)
        self.beat_units, self.word_units = beat_bits // self.unit, array.word_bits // self.unit
        beat = data.StructLayout(
            {"data": array.item_bits * array.lanes, "last": 1, "keep": array.lanes, "first": 1}
        )
        word = data.StructLayout({"data": array.word_bits, "last": 1})
        taken, given = map(stream.Signature, (word, beat) if to_beats else (beat, word))
        super().__init__({"i": In(taken), "o": Out(given), "finished": Out(1)})

    def units(self, items: Value) -> Value:
        """Of a beat of so many items."""
        return Const(1) if self.whole else items * (self.beat_units // self.array.lanes)

    def count_beats(self, m: Module, step: Value) -> tuple[Value, Value, Value]:
        """Returns this beat's items, and whether it is a line's last, or the very first. Sets `finished` after all."""
        array, lanes = self.array, self.array.lanes
        left, line = Signal(len(array.line_items) + 1), Signal(len(array.lines))
        loaded, first, last, items = Signal(), Signal(init=1), Signal(), Signal(range(lanes + 1))
        m.d.comb += [last.eq(left <= lanes), items.eq(Mux(last, left, lanes) if lanes > 1 else 1)]
        with m.If(~loaded):
            m.d.sync += [loaded.eq(1), left.eq(array.line_items), line.eq(array.lines)]
        with m.Elif(step):
            m.d.sync += [first.eq(0), left.eq(Mux(last, array.line_items, left - lanes))]
            with m.If(last):
                m.d.sync += [line.eq(line - 1), self.finished.eq(line == 1)]
        return items, last, first


class WordsToBeats(_Regroup):
    """Takes an array's words on `i` and gives its beats on `o`. Latency 2; a word or a beat a clock."""

    def __init__(self, array: DenseArray) -> None:
        super().__init__(array, to_beats=True)

    def elaborate(self, platform: None) -> Module:
        m, lanes = Module(), self.array.lanes
        m.submodules.queue = queue = _Queue(self.unit, self.word_units, self.beat_units)
        m.submodules.beats = skid = Skid(self.o.payload.shape())
        link(m, skid.o, self.o)
        items, last, first = self.count_beats(m, fired(skid.i))
        units, beat = self.units(items), skid.i.payload
        m.d.comb += [
            self.i.ready.eq(queue.room),
            queue.i.eq(self.i.payload.data),
            queue.push.eq(Mux(fired(self.i), self.word_units, 0)),
            queue.pop.eq(Mux(fired(skid.i), units, 0)),
            skid.i.valid.eq(~self.finished & (queue.level != 0) & (queue.level >= units)),
            beat.data.eq(queue.o),
            beat.last.eq(last),
            beat.keep.eq(Cat(items > lane for lane in range(lanes))),
            beat.first.eq(first),
        ]
        return m


class BeatsToWords(_Regroup):
    """Takes an array's beats on `i`, and drops any more. Gives its words on `o`, with `last` on the final one.

    Latency 1; a word or a beat a clock.
    """

    def __init__(self, array: DenseArray) -> None:
        super().__init__(array, to_beats=False)

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.queue = queue = _Queue(self.unit, self.beat_units, self.word_units)
        taken = fired(self.i) & ~self.finished
        items, _, _ = self.count_beats(m, taken)
        ends = self.finished & (queue.level <= self.word_units)
        m.d.comb += [
            self.i.ready.eq(queue.room | self.finished),
            queue.i.eq(self.i.payload.data),
            queue.push.eq(Mux(taken, self.units(items), 0)),
            queue.pop.eq(Mux(fired(self.o), Mux(ends, queue.level, self.word_units), 0)),
            self.o.valid.eq((queue.level >= self.word_units) | (self.finished & (queue.level != 0))),
            self.o.payload.data.eq(queue.o),
            self.o.payload.last.eq(ends),
        ]
        return m
