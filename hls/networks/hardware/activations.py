"""The activations' RAM. Any run of bytes can be read or written in a clock."""

from amaranth.hdl import Cat, Module, Mux, Signal

from tilewright.formats.documents import Json
from tilewright.hdl.byte_ram import ByteRam
from tilewright.hdl.words import lanes_of
from tilewright.hls.graph import Site, Stream
from tilewright.hls.networks.hardware.part import Blueprint, EnginePart, Port, delayed, give
from tilewright.hls.networks.hardware.sequencer import MARKS


class ActivationRam(EnginePart):
    """Answers each read on one of its outputs: the array's operands, second operands, or the data of stores.

    An operand is a byte less its zero point, or 0 for padding. A load waits while a result is written.
    """

    def __init__(self, blueprint: Blueprint, reads: Stream, loads: Stream) -> None:
        lanes, count = blueprint.engine.lanes, blueprint.rates.finishers
        outputs = {"lanes": 9 * lanes, "marks": MARKS}, {"data": 8 * count}, {"data": 8 * lanes}
        super().__init__("activations", blueprint, [reads, loads], *outputs)
        self.latency = ByteRam.latency(lanes) + 1

    def report(self) -> dict[str, list[Json]]:
        return self.entries([], activations=8 * self.engine.activation_bytes)

    def wire(self, m: Module, site: Site, inputs: list[Port], outputs: list[Port]) -> None:
        engine, read, loads, (operands, seconds, stores) = self.engine, inputs[0].payload, inputs[1], outputs
        word = max(self.blueprint.activation_word, self.blueprint.rates.finishers)
        m.submodules.ram = ram = ByteRam(engine.activation_bytes, engine.lanes, word)
        writes, result = site.feedback("writes", 1), site.feedback("result", self.blueprint.result)
        m.d.comb += loads.ready.eq(~writes)
        m.d.sync += ram.writes.eq(writes | loads.valid)
        write = Signal.like(ram.write, reset_less=True)
        for name, _ in write.shape():
            ours, loaded = result[name], loads.payload[name]
            # Bytes past the last are not written, so the wider of the two needs no multiplexer there.
            shared = min(len(ours), len(loaded)) if name == "data" else len(write[name])
            rest = max(ours, loaded, key=len)[shared:]
            m.d.sync += write[name].eq(Cat(Mux(writes, ours, loaded)[:shared], rest))
        m.d.comb += [ram.write.eq(write), ram.address.eq(read.address)]

        run, wait = ram.bytes, self.latency - 1
        give(m, seconds, delayed(m, read.second, wait, "second", reset=True), data=run)
        give(m, stores, delayed(m, read.store, wait, "store", reset=True), data=run)

        first, end = (delayed(m, read[name], wait - 1, name) for name in ("first", "end"))
        padding = delayed(m, Cat((first > n) | (end <= n) for n in range(engine.lanes)), 1, "padding")
        zero = self.record.source_zero.as_signed()
        centred = Cat(
            Mux(pads, 0, (byte.as_signed() - zero)[:9])
            for pads, byte in zip(padding, lanes_of(run, 8), strict=True)
        )
        marks = MARKS(delayed(m, read.marks.as_value(), self.latency, "marks", reset=True))
        give(m, operands, marks.reads | marks.fires, lanes=delayed(m, centred, 1, "centred"), marks=marks)
