"""The vector unit: element-wise arithmetic on each result and a second operand, and softmax along a row."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.utils import exact_log2

from tilewright.formats.documents import Json
from tilewright.hdl.fifo import Fifo
from tilewright.hdl.gearbox import Pack, Unpack
from tilewright.hdl.streams import fired, link
from tilewright.hdl.words import lanes_of
from tilewright.hls.graph import Ports, Site, Stream
from tilewright.hls.networks.engine import CommandKind, VectorOperation
from tilewright.hls.networks.hardware.part import RESULT_QUEUE, Blueprint, EnginePart, Port, delayed, give
from tilewright.hls.networks.hardware.softmax import SoftmaxUnit


class VectorUnit(EnginePart):
    """Takes `vector_lanes` results in a clock, or one for a softmax. A record with no operation passes in 1 cycle.

    It gives the sequencer a credit for each pass that has left its queue.
    """

    role = "compute"

    def __init__(self, blueprint: Blueprint, results: Stream, seconds: Stream, constants: Stream) -> None:
        super().__init__("vector", blueprint, [results, seconds, constants], dict(blueprint.result.members))
        self.latency = self.kernels.combine.latency + self.kernels.rescale.latency + 6
        """Of an element-wise operation."""

    def report(self) -> dict[str, list[Json]]:
        return self.entries([self.kernels.combine, self.kernels.rescale])

    def activity(self, ports: Ports) -> list[Value]:
        return [self._works, *(~port.valid for port in ports[0])]

    def wire(self, m: Module, site: Site, inputs: list[Port], outputs: list[Port]) -> None:
        (results, seconds, loads), record, rates = inputs, self.record, self.blueprint.rates
        passes, softens = (
            delayed(m, record.operation == each, 1, each.name.lower())
            for each in (VectorOperation.NONE, VectorOperation.SOFTMAX)
        )
        m.submodules.firsts = firsts = Fifo(results.payload.shape(), RESULT_QUEUE + 1)
        m.submodules.seconds = others = Fifo(seconds.payload.shape(), RESULT_QUEUE + 1)
        m.d.comb += [firsts.i.valid.eq(results.valid & ~passes), firsts.i.payload.eq(results.payload)]
        m.d.comb += [
            others.i.valid.eq(seconds.valid & (record.operation != VectorOperation.WIDE)),
            others.i.payload.eq(seconds.payload),
        ]
        beat, bits = firsts.o.payload.beat, 8 * rates.vector_lanes

        # Each beat is cut into pieces for the lanes, and for a softmax each piece into bytes.
        m.submodules.pieces = pieces = Unpack(bits, rates.finishers // rates.vector_lanes)
        m.submodules.bytes = singles = Unpack(8, rates.vector_lanes)
        m.submodules.softmax = softmax = SoftmaxUnit()
        low, other = exact_log2(rates.vector_lanes), others.o.payload.data
        ends_beat = pieces.final & singles.final
        m.d.comb += [
            pieces.i.valid.eq(firsts.o.valid & (softens | others.o.valid)),
            pieces.i.payload.eq(firsts.o.payload.data),
            pieces.cut.eq(pieces.place == beat.last[low:]),
            pieces.o.ready.eq(~softens | singles.i.ready),
            singles.i.valid.eq(firsts.o.valid & softens),
            singles.i.payload.eq(pieces.o.payload),
            singles.cut.eq(pieces.cut & (singles.place == beat.last[:low])),
            firsts.o.ready.eq(fired(pieces.i)),
            others.o.ready.eq(fired(pieces.i)),
            softmax.loads.eq(loads.valid & (loads.payload.kind == CommandKind.EXPONENTIALS)),
            softmax.to.eq(loads.payload.address[3:]),
            softmax.entry.eq(loads.payload.data),
            softmax.table.eq(record.exponentials),
        ]
        link(
            m, singles.o, softmax.i, byte=singles.o.payload, last=beat.ends_pixel & ends_beat, ends=beat.ends
        )
        m.d.sync += site.feedback("credit", 1).eq(fired(firsts.o) & beat.ends_pass)
        self._works = pieces.o.valid

        second = Mux(
            record.splat, other[:8].replicate(rates.vector_lanes), other.word_select(pieces.place, bits)
        )
        first, second = delayed(m, pieces.o.payload, 1, "first"), delayed(m, second, 1, "second")
        values = self.run(m, self.kernels.combine, first=first, second=second).y
        wait = 1 + self.kernels.combine.latency
        valid = delayed(m, pieces.o.valid & ~softens, wait, "combined", reset=True)
        side = delayed(m, Cat(pieces.final, beat.address, beat.last, beat.ends), wait, "side")
        words = self._rescale(m, site, softens, softmax.o, values, valid, side)

        direct, layout = results.payload, self.blueprint.result
        passed = Cat(direct.data, direct.beat.address, direct.beat.last, direct.beat.ends)
        chosen = layout(
            delayed(m, Mux(passes, passed, Cat(words.payload.data, words.payload.side)), 1, "result")
        )
        valid = delayed(m, (passes & results.valid) | words.valid, 1, "valid", reset=True)
        give(m, outputs[0], valid, **{name: chosen[name] for name, _ in layout})

    def _rescale(
        self, m: Module, site: Site, softens: Value, powers: Port, values: Value, valid: Value, side: Value
    ) -> Port:
        """Scales the lanes' values to bytes, and gathers those of a beat. A softmax has lane 0, and writes in order."""
        record, rates, power = self.record, self.blueprint.rates, powers.payload
        address = Signal(self.engine.address_bits, reset_less=True)
        with m.If(~site.feedback("running", 1)):
            m.d.sync += address.eq(record.target)
        with m.Elif(powers.valid):
            m.d.sync += address.eq(address + 1)
        own = Signal(len(side))
        m.d.comb += [powers.ready.eq(1), own[: 1 + len(address)].eq(Cat(1, address)), own[-1].eq(power.ends)]

        def lanes(name: str, first: Value, usual: list[Value]) -> Value:
            return Cat(delayed(m, Mux(softens, first, usual[0]), 1, name), *usual[1:])

        later = lanes_of(delayed(m, values, 1, "values"), 32)
        results = self.run(
            m,
            self.kernels.rescale,
            value=lanes("value", power.value, [values[:32], *later[1:]]),
            multiplier=lanes("multiplier", power.multiplier, [record.y_multiplier] * rates.vector_lanes),
            shift=lanes("shift", power.shift, [record.y_shift] * rates.vector_lanes),
        ).y
        wait, side = 1 + self.kernels.rescale.latency, Mux(softens, own, side)
        m.submodules.pack = pack = Pack(
            len(results), rates.finishers // rates.vector_lanes, side=len(side) - 1
        )
        m.d.comb += [
            pack.i.valid.eq(delayed(m, valid | powers.valid, wait, "scaled", reset=True)),
            pack.i.payload.eq(Cat(results, delayed(m, side, wait, "beside"))),
            pack.o.ready.eq(1),
        ]
        return pack.o
