"""The engine's parts, and the control that takes them through each record and each inference."""

from amaranth.hdl import Cat, ClockDomain, ClockSignal, DomainRenamer, Module, Mux, ResetSignal, Signal, Value
from amaranth.lib import data, wiring

from tilewright.hdl.fifo import Fifo
from tilewright.hdl.streams import fired
from tilewright.hls.interface.design import Design, Probe
from tilewright.hls.networks.engine import RECORD_QUEUE_WORDS, ROWS, WORD, AddressBase, Destination, Engine
from tilewright.hls.networks.hardware.array import MacArray
from tilewright.hls.networks.hardware.finisher import Finisher
from tilewright.hls.networks.hardware.kernels import Kernels
from tilewright.hls.networks.hardware.loader import CommandLoader
from tilewright.hls.networks.hardware.sequencer import Sequencer
from tilewright.hls.networks.hardware.writer import Writer

PROBES = (
    Probe("load_stall", "Cycles in which the engine waited for a record and its data"),
    Probe("store_stall", "Cycles in which it paused because the store was behind"),
)


class EngineCore(wiring.Component):
    """Has the ports of `Design.signature`. The parts are held in reset between inferences."""

    def __init__(self, design: Design, engine: Engine, kernels: Kernels) -> None:
        assert design.read and design.write
        self.shapes, self.engine, self.kernels = (design.read, design.write), engine, kernels
        super().__init__(design.signature)

    def elaborate(self, platform: None) -> Module:
        m, parts, settings = Module(), Module(), self.settings
        x, y = (Signal.like(settings.x_address, name=name, reset_less=True) for name in "xy")
        bases = {AddressBase.IMAGE: settings.image_address, AddressBase.SCRATCH: settings.scratch_address}
        ends, gives_up, foreign = self._parts(parts, bases | {AddressBase.X: x, AddressBase.Y: y})
        halted, again, left = Signal(init=1), Signal(), Signal.like(settings.batch, reset_less=True)
        m.domains.job = domain = ClockDomain(local=True)
        m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(ResetSignal() | halted)]
        m.submodules.processes = DomainRenamer("job")(parts)
        m.d.sync += [self.done.eq(0), self.refused.eq(0), again.eq(0)]
        with m.If(self.start):
            m.d.sync += [x.eq(settings.x_address), y.eq(settings.y_address), left.eq(settings.batch)]
        with m.If(again):
            m.d.sync += [x.eq(x + settings.x_stride), y.eq(y + settings.y_stride), left.eq(left - 1)]
        with m.If(self.start | again):
            m.d.sync += halted.eq(0)
        with m.Elif(~halted & (ends | gives_up)):
            more = left[1:].any() & ~gives_up & ~self.failed
            m.d.sync += [
                halted.eq(1),
                again.eq(more),
                self.done.eq(~more & ~foreign),
                self.refused.eq(foreign),
            ]
        return m

    def _parts(self, m: Module, bases: dict[AddressBase, Value]) -> tuple[Value, Value, Value]:
        """Gives when an inference ends, when the job is given up, and whether the image is another engine's."""
        engine, kernels, layout = self.engine, self.kernels, data.StructLayout(self.engine.record)
        words = Signal(8 * WORD * engine.record_words, name="record", reset_less=True)
        record, running, ended = layout(words[: layout.size]), Signal(), Signal()
        in_flight = MacArray.latency(kernels, False) + Finisher.latency(kernels) + ROWS + 4
        m.submodules.loader = loader = CommandLoader(engine, self.shapes[0], bases)
        m.submodules.records = queue = Fifo(8 * WORD, RECORD_QUEUE_WORDS + 1)
        m.submodules.sequencer = sequencer = Sequencer(engine, record)
        m.submodules.array = array = MacArray(engine, kernels, record, sequencer)
        m.submodules.finisher = finisher = Finisher(engine, kernels, record, array)
        m.submodules.writer = writer = Writer(engine, self.shapes[1], record, bases, in_flight)
        wiring.connect(m, loader.port, wiring.flipped(self.read))
        wiring.connect(m, writer.port, wiring.flipped(self.write))
        wiring.connect(m, finisher.words, writer.words)
        beat = loader.beat
        m.d.comb += [each.running.eq(running) for each in (sequencer, finisher, writer)]
        m.d.comb += [array.beat.eq(beat), finisher.beat.eq(beat), finisher.ended.eq(ended)]
        m.d.comb += [queue.i.valid.eq(beat.stores[Destination.RECORDS]), queue.i.payload.eq(beat.data)]
        m.d.comb += [
            sequencer.room.eq(writer.room),
            loader.abort.eq(self.failed),
            loader.yields.eq(writer.writes),
        ]
        # A result takes the RAM's port a cycle after the loader has yielded it.
        results, write = Signal(), Signal(array.write.shape(), reset_less=True)
        m.d.sync += [results.eq(writer.writes), write.eq(writer.write)]
        loaded = Cat(beat.address[: engine.address_bits], beat.data, beat.last)
        m.d.sync += [
            array.writes.eq(results | beat.stores[Destination.ACTIVATIONS]),
            array.write.eq(Mux(results, write, loaded)),
        ]

        fetched = Signal(range(engine.record_words))
        m.d.sync += ended.eq(0)
        with m.If(fired(queue.o)):
            m.d.sync += [words.eq(Cat(words[8 * WORD :], queue.o.payload)), fetched.eq(fetched + 1)]
        with m.FSM() as fsm:
            with m.State("fetch"):
                m.d.comb += queue.o.ready.eq(1)
                with m.If(queue.o.valid & (fetched == engine.record_words - 1)):
                    m.d.sync += fetched.eq(0)
                    m.next = "begin"
            with m.State("begin"), m.If(~finisher.busy):
                m.d.sync += running.eq(1)
                m.next = "run"
            with m.State("run"), m.If(writer.finished & self.written):
                m.d.sync += [running.eq(0), ended.eq(1), loader.ended.eq(loader.ended + 1)]
                m.next = "end"
            with m.State("end"):
                m.next = "fetch"
        m.d.sync += self.probes.eq(Cat(fsm.ongoing("fetch") & ~queue.o.valid, running & ~writer.room))
        gives_up = (self.failed | loader.foreign) & loader.idle & ~running
        return ended & record.ends, gives_up, loader.foreign
