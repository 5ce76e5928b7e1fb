"""Between the words of a dense array in memory and the beats of a stream. Each block runs once after reset."""

import math
from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.gearbox import Unpack
from tilewright.hdl.streams import Skid, fired, link
from tilewright.hdl.words import blend, funnel


@dataclass(frozen=True)
class DenseArray:
    """`lines` lines of `line_items` items, which lie back to back in words of `word_bits`."""

    word_bits: int
    item_bits: int
    lanes: int
    """Items in a full beat."""
    lines: Value
    line_items: Value


class _Regroup(wiring.Component):
    def __init__(self, array: DenseArray, *, to_beats: bool) -> None:
        beat_bits = array.item_bits * array.lanes
        # Only the last beat of a single line can be short, so a beat can then be the unit that moves.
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
        self.is_last_line, self.loaded = Signal(), Signal()

    def units(self, items: Value) -> Value:
        """Of a beat of so many items."""
        return Const(1) if self.whole else items * (self.beat_units // self.array.lanes)

    def count_beats(self, m: Module, step: Value) -> tuple[Value, Value, Value]:
        """Returns this beat's items, and whether it is a line's last, or the very first. Sets `finished` after all."""
        array, lanes = self.array, self.array.lanes
        left, line = Signal(len(array.line_items) + 1), Signal(len(array.lines))
        first, last, items = Signal(init=1), Signal(), Signal(range(lanes + 1))
        m.d.comb += [last.eq(left <= lanes), items.eq(Mux(last, left, lanes) if lanes > 1 else 1)]
        m.d.comb += self.is_last_line.eq(line == 1)
        with m.If(~self.loaded):
            m.d.sync += [self.loaded.eq(1), left.eq(array.line_items), line.eq(array.lines)]
        with m.Elif(step):
            m.d.sync += [first.eq(0), left.eq(Mux(last, array.line_items, left - lanes))]
            with m.If(last):
                m.d.sync += [line.eq(line - 1), self.finished.eq(self.is_last_line)]
        return items, last, first


class WordsToBeats(_Regroup):
    """Takes an array's words on `i` and gives its beats on `o`. Latency 2; a word or a beat a clock.

    The words pass through a shift register. A beat is cut from the `level` units left there, and the next word.
    """

    def __init__(self, array: DenseArray) -> None:
        super().__init__(array, to_beats=True)

    def elaborate(self, platform: None) -> Module:
        m, lanes, most = Module(), self.array.lanes, max(self.beat_units, self.word_units)
        m.submodules.beats = skid = Skid(self.o.payload.shape())
        link(m, skid.o, self.o)
        items, last, first = self.count_beats(m, fired(skid.i))
        units, beat, level = self.units(items), skid.i.payload, Signal(range(most))
        held, word, has_word = (
            Signal(((1 << len(level)) - 1) * self.unit),
            Signal(self.array.word_bits),
            Signal(),
        )
        row, lacks, takes = Cat(held, word), (level < units) | (level == 0), Signal()
        suffices = level + self.word_units >= units if self.beat_units > self.word_units else Const(1)
        m.d.comb += [
            takes.eq(has_word & lacks & (skid.i.ready | ~suffices)),
            self.i.ready.eq(takes | ~has_word),
            skid.i.valid.eq(~self.finished & (~lacks | (has_word & suffices))),
            beat.data.eq(funnel(row, ~level, self.unit, len(beat.data))),
            beat.last.eq(last),
            beat.keep.eq(Cat(items > lane for lane in range(lanes))),
            beat.first.eq(first),
        ]
        m.d.sync += level.eq(level + Mux(takes, self.word_units, 0) - Mux(fired(skid.i), units, 0))
        with m.If(takes):
            m.d.sync += [held.eq(row[len(word) :]), has_word.eq(0)]
        with m.If(fired(self.i)):
            m.d.sync += [word.eq(self.i.payload.data), has_word.eq(1)]
        return m


class BeatsToWords(_Regroup):
    """Takes an array's beats on `i`, and drops any more. Gives its words on `o`, with `last` on the final one.

    Latency 1; a word or a beat a clock. Each piece of a beat, of a word at most, is rotated to follow the `level` units
    that wait for their word.
    """

    def __init__(self, array: DenseArray) -> None:
        super().__init__(array, to_beats=False)

    def elaborate(self, platform: None) -> Module:
        m, count, unit = Module(), self.word_units, self.unit
        size = min(1 << (self.beat_units - 1).bit_length(), count)
        m.submodules.pieces = pieces = Unpack(size * unit, -(-self.beat_units // size))
        items, last, _ = self.count_beats(m, fired(self.i) & ~self.finished)
        left, level, held = Signal(range(self.beat_units + 1)), Signal(range(count)), Signal(count * unit)
        total, turned, is_free = Signal(range(2 * count)), Signal(count * unit), self.o.ready | ~self.o.valid
        piece, ends = pieces.o.payload, pieces.final & last & self.is_last_line
        m.d.comb += [
            pieces.i.valid.eq(self.i.valid & self.loaded & ~self.finished),
            pieces.i.payload.eq(self.i.payload.data),
            pieces.cut.eq(left <= size),
            pieces.o.ready.eq(is_free & self.loaded),
            self.i.ready.eq(pieces.i.ready | self.finished),
            left.eq(self.units(items) - pieces.place * size),
            total.eq(level + Mux(pieces.cut, left, size)),
            turned.eq(
                funnel(
                    Cat(piece[unit:], piece), ~level[: (size - 1).bit_length()], unit, len(piece)
                ).replicate(count // size)
            ),
        ]
        fresh = Cat(level <= n for n in range(count))
        used = Cat(Mux(self.finished, level, total) > n for n in range(count))
        with m.If(is_free):
            m.d.sync += [
                self.o.valid.eq(Mux(self.finished, level != 0, pieces.o.valid & (total[-1] | ends))),
                self.o.payload.data.eq(blend(used, blend(fresh, turned, held), Const(0, len(held)))),
                self.o.payload.last.eq(self.finished | (ends & (total <= count))),
            ]
            with m.If(self.finished):
                m.d.sync += level.eq(0)
        with m.If(fired(pieces.o)):
            m.d.sync += level.eq(Mux(ends & ~total[-1], 0, total))
            for n in range(count):
                with m.If(fresh[n] | total[-1]):
                    m.d.sync += held.word_select(n, unit).eq(turned.word_select(n, unit))
        return m
