"""Between packets of any length and the fixed blocks of a datapath with history.

The blocks lie end to end over the tokens, whatever the packets. When a packet ends within a block, the block is given
early, as a *piece* whose `stop` is less than its size. The datapath computes on it and remembers nothing. The block is
given again when the next packet has added to it, and the results that have already left are dropped.
"""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.streams import delayer, fired, pick


def _beat(bits: int, lanes: int) -> stream.Signature:
    return stream.Signature(data.StructLayout({"data": bits * lanes, "keep": lanes, "last": 1, "first": 1}))


def _piece(bits: int, size: int) -> stream.Signature:
    return stream.Signature(data.StructLayout({"data": bits, "stop": range(size + 1), "last": 1, "first": 1}))


def split(bits: Value, count: int) -> list[Value]:
    """`bits` as `count` equal parts, the lowest first."""
    width = len(bits) // count
    return [bits[n * width : (n + 1) * width] for n in range(count)]


def last_lane(keep: Value) -> Value:
    """The number of the last live lane, where the live ones come first."""
    digits = range((len(keep) - 1).bit_length())
    return Cat(keep[1 << digit :: 1 << digit].xor() for digit in digits)


def _rotated(items: Sequence[Value], amount: Value, direction: int) -> Sequence[Value]:
    """Item `n` moves to place `n + direction * amount`, round the end."""
    for digit, bit in enumerate(amount):
        items = [Mux(bit, items[(n - (direction << digit)) % len(items)], own) for n, own in enumerate(items)]
    return items


def _looked_up(m: Module, table: Sequence[int], index: Value, name: str) -> Signal:
    constants, entry = {n: Const(n) for n in table}, Signal(range(max(table) + 1), name=name)
    m.d.comb += entry.eq(pick([constants[n] for n in table], index))
    return entry


class Blocker(wiring.Component):
    """Makes beats of `lanes` tokens into pieces of blocks of `size`, a multiple of `lanes`. Latency 1.

    It takes a beat a clock, and one more clock if a packet's last beat reaches into another row of lanes. With
    `afresh`, each packet starts a block. Without `shifts`, no beat may start in the middle of a row. With `direct`,
    a block is one row and leaves with no register, so the latency is 0.
    """

    def __init__(
        self,
        bits: int,
        lanes: int,
        size: int,
        *,
        afresh: bool = False,
        shifts: bool = True,
        direct: bool = False,
    ) -> None:
        self.bits, self.lanes, self.size, self.afresh, self.shifts = bits, lanes, size, afresh, shifts
        self.direct = direct
        super().__init__({"i": In(_beat(bits, lanes)), "o": Out(_piece(bits * size, size))})

    def elaborate(self, platform: None) -> Module:
        m, beat, piece, lanes, rows = Module(), self.i.payload, self.o, self.lanes, self.size // self.lanes
        row, offset = Signal(range(rows)), Signal(range(lanes if self.shifts else 1))
        again, step, fills, twice, first = Signal(), Signal(), Signal(), Signal(), Signal()
        reach, rest, room = Signal(range(2 * lanes)), Signal(range(lanes)), piece.ready | ~piece.valid
        live = [Const(1), *beat.keep[1:], Const(0)]
        m.d.comb += [
            reach.eq(offset + last_lane(beat.keep) + 1),
            rest.eq(Mux(reach >= lanes, reach - lanes, reach)),
            fills.eq(pick(live[-2::-1], offset) & ~again),
            twice.eq(beat.last & pick(live[:0:-1], offset) & ~again),
            step.eq(self.i.valid & room),
            self.i.ready.eq(room & ~twice),
        ]
        ends = beat.last & ~twice
        gives = ends | (fills & (row == rows - 1))

        tokens = list(_rotated(split(beat.data, lanes), offset, 1))
        for lane, token in enumerate(tokens[: (lanes - 1) * self.shifts]):
            earlier = Signal(self.bits, name=f"earlier{lane}", reset_less=True)
            with m.If(step & (fills | (offset <= lane))):
                m.d.sync += earlier.eq(token)
            tokens[lane] = Mux(offset > lane, earlier, token)
        starts, stop = first | (beat.first & ~again), Signal.like(piece.payload.stop)
        m.d.comb += stop.eq(row * lanes + Mux(fills, lanes, rest))
        marks = Cat(stop, ends, starts)
        if self.direct:
            m.d.comb += [piece.valid.eq(self.i.valid & gives), piece.payload.eq(Cat(*tokens, marks))]
        else:
            slots = [Signal(self.bits * lanes, name=f"slot{n}", reset_less=True) for n in range(rows)]
            m.d.comb += piece.payload.eq(Cat(*slots, delayer(m, room)(marks, "marks")))
            with m.If(room):
                m.d.sync += piece.valid.eq(self.i.valid & gives)
            for number, slot in enumerate(slots):
                # Later rows get a copy, so that a piece holds no unknown bits.
                with m.If(step & (row <= number)):
                    m.d.sync += slot.eq(Cat(tokens))
        with m.If(step):
            m.d.sync += [again.eq(twice), first.eq(starts & ~gives)]
            with m.If(fills):
                m.d.sync += row.eq(Mux(row == rows - 1, 0, row + 1))
            with m.If(~twice):
                m.d.sync += offset.eq(rest)
            with m.If(ends & self.afresh):
                m.d.sync += [row.eq(0), offset.eq(0)]
        return m


class Unblocker(wiring.Component):
    """Makes the results of pieces into beats of `lanes`, so that each result leaves once. Latency 0, a beat a clock.

    `known[stop]` is how many of a block's results follow from its first `stop` tokens. It must be above 0 for one
    token, and a multiple of `lanes` for all. `afresh` is the `Blocker`'s. Without `shifts`, no packet may start in the
    middle of a row of lanes; one that does takes a clock more.
    """

    def __init__(
        self, bits: int, lanes: int, known: Sequence[int], *, afresh: bool = False, shifts: bool = True
    ) -> None:
        self.bits, self.lanes, self.known, self.afresh, self.shifts = bits, lanes, known, afresh, shifts
        super().__init__({"i": In(_piece(bits * known[-1], len(known) - 1)), "o": Out(_beat(bits, lanes))})

    def elaborate(self, platform: None) -> Module:
        m, piece, lanes, known = Module(), self.i.payload, self.lanes, [self.known[1], *self.known[1:]]
        rows = known[-1] // lanes
        end_row = _looked_up(m, [n // lanes for n in known], piece.stop, "end_row")
        end_lane = _looked_up(m, [n % lanes for n in known], piece.stop, "end_lane")
        row, shift = Signal(range(rows + 1)), Signal(range(lanes if self.shifts else 1))
        inside, again, first = Signal(), Signal(), Signal()
        empty, final, holding, twice, gives = Signal(), Signal(), Signal(), Signal(), Signal()
        live = [(row != end_row) | (end_lane > lane) for lane in range(lanes)]
        closes = piece.last & final
        m.d.comb += [
            empty.eq(~inside & (row == end_row) & (shift == end_lane)),
            final.eq((row == end_row) | ((end_lane == 0) & (row + 1 == end_row))),
            holding.eq(inside & (shift != 0) & ~again),
            twice.eq(closes & holding & pick(live, shift)),
            gives.eq(~empty & ((shift == 0) | holding | closes)),
        ]
        room, starts = self.o.ready | ~gives, first | (piece.first & ~inside)
        step = self.i.valid & room

        tokens = split(pick(split(piece.data, rows), row[: (rows - 1).bit_length()]), lanes)
        for lane in range(lanes * self.shifts):
            if lane:
                held = Signal(self.bits, name=f"held{lane}", reset_less=True)
                with m.If(step):
                    m.d.sync += held.eq(tokens[lane])
                tokens[lane] = Mux(holding & (shift <= lane), held, tokens[lane])
            live[lane] = Mux(shift <= lane, holding | live[lane], holding & live[lane])
        m.d.comb += [
            self.o.valid.eq(self.i.valid & gives),
            self.o.payload.data.eq(Cat(_rotated(tokens, shift, -1))),
            self.o.payload.keep.eq(Cat(_rotated(live, shift, -1))),
            self.o.payload.last.eq(closes & ~twice),
            self.o.payload.first.eq(starts),
            self.i.ready.eq(room & final & ~twice),
        ]
        with m.If(step):
            m.d.sync += [again.eq(twice), first.eq(starts & ~gives), inside.eq(twice | ~(empty | closes))]
            with m.If(~final):
                m.d.sync += row.eq(row + 1)
        with m.If(fired(self.i)):
            resumes = (piece.stop != len(known) - 1) & (not self.afresh)
            m.d.sync += row.eq(Mux(resumes, end_row, 0))
            with m.If(piece.last):
                m.d.sync += shift.eq(Mux(resumes, end_lane, 0))
        return m
