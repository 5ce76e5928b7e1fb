"""Width changes by whole ratios."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.streams import fired, pick


class Pack(wiring.Component):
    """Gathers `ratio` pieces into a word, the first piece lowest. Latency 1, one piece a clock.

    A piece with `last` ends its word early, and fills the rest of it; or with `filled`, `filler` does.
    `completes` marks a word's final piece, whose `last` and `side` bits leave with the word.
    """

    def __init__(self, bits: int, ratio: int, *, side: int = 0, filled: bool = False) -> None:
        self.bits, self.ratio, self.filled = bits, ratio, filled
        piece = data.StructLayout({"data": bits, "last": 1, "side": side})
        word = data.StructLayout({"data": bits * ratio, "last": 1, "side": side})
        super().__init__(
            {"i": In(stream.Signature(piece)), "o": Out(stream.Signature(word)), "completes": Out(1)}
            | ({"filler": In(bits)} if filled else {})
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        piece = self.i.payload
        place = Signal(range(self.ratio))
        slots = [Signal(self.bits, name=f"slot{n}", reset_less=True) for n in range(self.ratio)]
        marks = Signal(1 + len(piece.side), reset_less=True)
        m.d.comb += self.completes.eq(piece.last | (place == self.ratio - 1))
        m.d.comb += [self.i.ready.eq(self.o.ready | ~self.o.valid), self.o.payload.eq(Cat(*slots, marks))]
        with m.If(self.i.ready):
            m.d.sync += [
                self.o.valid.eq(self.i.valid & self.completes),
                marks.eq(Cat(piece.last, piece.side)),
            ]
        with m.If(fired(self.i)):
            m.d.sync += place.eq(Mux(self.completes, 0, place + 1))
            for number, slot in enumerate(slots):
                with m.If(place <= number):
                    m.d.sync += slot.eq(
                        Mux(place < number, self.filler, piece.data) if self.filled else piece.data
                    )
        return m


class Unpack(wiring.Component):
    """Scatters a word into `ratio` pieces, the lowest first. Latency 0, one piece a clock.

    `place` is that of the piece on offer. Raising `cut` makes it the word's final piece, which `final` marks.
    """

    def __init__(self, bits: int, ratio: int) -> None:
        self.bits, self.ratio = bits, ratio
        streams = {"i": In(stream.Signature(bits * ratio)), "o": Out(stream.Signature(bits))}
        super().__init__(streams | {"cut": In(1), "place": Out(range(ratio)), "final": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        pieces = [self.i.payload[n * self.bits : (n + 1) * self.bits] for n in range(self.ratio)]
        m.d.comb += [
            self.final.eq(self.cut | (self.place == self.ratio - 1)),
            self.o.valid.eq(self.i.valid),
            self.o.payload.eq(pick(pieces, self.place)),
            self.i.ready.eq(self.o.ready & self.final),
        ]
        with m.If(fired(self.o)):
            m.d.sync += self.place.eq(Mux(self.final, 0, self.place + 1))
        return m
