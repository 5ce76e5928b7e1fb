"""The wide lane: the 16-bit arithmetic of an LSTM, a value in each clock."""

from amaranth.hdl import Cat, Module, Mux

from tilewright.formats.documents import Json
from tilewright.hdl.fifo import Fifo
from tilewright.hdl.gearbox import Unpack
from tilewright.hdl.streams import fired, link
from tilewright.hls.graph import Site, Stream
from tilewright.hls.networks.engine import VectorOperation, WideOperation
from tilewright.hls.networks.hardware.part import RESULT_QUEUE, Blueprint, EnginePart, Port, delayed, give


class WideLane(EnginePart):
    """A value is one sum; or two that each hold a byte of it, the low one first. It gives credits as the
    vector unit does."""

    def __init__(self, blueprint: Blueprint, totals: Stream, seconds: Stream) -> None:
        super().__init__("wide_lane", blueprint, [totals, seconds], dict(blueprint.result.members))
        assert self.kernels.widen
        self.kernel, self.latency = self.kernels.widen, self.kernels.widen.latency + 4

    def report(self) -> dict[str, list[Json]]:
        return self.entries([self.kernel])

    def wire(self, m: Module, site: Site, inputs: list[Port], outputs: list[Port]) -> None:
        (totals, seconds), record = inputs, self.record
        m.submodules.totals = firsts = Fifo(totals.payload.shape(), RESULT_QUEUE + 1)
        m.submodules.seconds = others = Fifo(seconds.payload.shape(), RESULT_QUEUE + 1)
        m.submodules.pairs = pairs = Unpack(64, self.blueprint.rates.finishers // 2)
        m.submodules.halves = halves = Unpack(32, 2)
        link(m, totals, firsts.i)
        link(m, pairs.o, halves.i)
        beat, paired = (
            firsts.o.payload.beat,
            delayed(m, record.wide_operation != WideOperation.SCALE, 1, "paired"),
        )
        m.d.comb += [
            others.i.valid.eq(seconds.valid & (record.operation == VectorOperation.WIDE)),
            others.i.payload.eq(seconds.payload),
            pairs.i.valid.eq(firsts.o.valid & others.o.valid),
            pairs.i.payload.eq(firsts.o.payload.data),
            pairs.cut.eq(pairs.place == beat.last[1:]),
            halves.cut.eq(paired | (pairs.cut & ~beat.last[0])),
            halves.o.ready.eq(1),
            firsts.o.ready.eq(fired(pairs.i)),
            others.o.ready.eq(fired(pairs.i)),
        ]
        m.d.sync += site.feedback("wide_credit", 1).eq(fired(firsts.o) & beat.ends_pass)

        pair, lane = pairs.o.payload, Cat(halves.place, pairs.place)
        first = Mux(paired, Cat(pair[:8], pair[32:40]).as_signed(), halves.o.payload.as_signed())[:32]
        second = Mux(record.has_second, others.o.payload.data.word_select(pairs.place, 16), 0)
        result = self.run(
            m, self.kernel, first=delayed(m, first, 1, "first"), second=delayed(m, second, 1, "second")
        ).y
        # The beat's address is that of a byte for each channel.
        channel = delayed(m, firsts.o.payload.channel | lane, 1, "channel")
        origin = delayed(m, beat.address - firsts.o.payload.channel, 1, "origin")
        address = (origin + Mux(paired, Mux(record.narrows, channel >> 1, channel), channel << 1))[
            : len(beat.address)
        ]
        wait = self.kernel.latency
        give(
            m,
            outputs[0],
            delayed(m, halves.o.valid, wait + 1, "valid", reset=True),
            data=result,
            address=delayed(m, address, wait, "address"),
            last=~record.narrows,
            ends=delayed(m, fired(firsts.o) & beat.ends, wait + 1, "ends"),
        )
