"""The weights' RAM, the multipliers and the accumulators."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data
from amaranth.utils import exact_log2

from tilewright.formats.documents import Json
from tilewright.hdl.fifo import Fifo
from tilewright.hdl.ram import ram
from tilewright.hdl.streams import link, pick
from tilewright.hdl.wide_ram import WideRam
from tilewright.hdl.words import lanes_of
from tilewright.hls.graph import Ports, Site, Stream
from tilewright.hls.networks.engine import DELAY_STEPS, DIGIT_BITS, DIGITS
from tilewright.hls.networks.hardware.part import Blueprint, EnginePart, Port, delayed, give

_PHASE = data.StructLayout(dict.fromkeys(["valid", "ends_pass", "gives", "ends_block"], 1))


def beat_fields(blueprint: Blueprint) -> dict[str, int]:
    """What goes with a clock's results: where they go, their last lane, and what they are the last of."""
    ends = dict.fromkeys(["ends_pass", "ends_pixel", "ends"], 1)
    return {"address": blueprint.engine.address_bits, "last": exact_log2(blueprint.rates.finishers), **ends}


class MacArray(EnginePart):
    """Sums the products of each pass, and gives `finishers` sums in a clock while the next pass adds up.

    For dot products, once each pixel of a block has its chunk, the array takes `terms` of every chunk in each of
    `pixels` clocks. Lanewise, each lane multiplies its byte and those of the same step of the pixels before.
    """

    role = "compute"

    def __init__(self, blueprint: Blueprint, operands: Stream, weights: Stream, runs: Stream) -> None:
        address = blueprint.engine.address_bits
        sums = {"sums": 32 * blueprint.rates.finishers, "channel": address, "second": address}
        beat = data.StructLayout(beat_fields(blueprint))
        super().__init__("array", blueprint, [operands, weights, runs], sums | {"beat": beat})
        self.latency = self.kernels.multiply.latency + 5
        """From a lanewise pass's last operands to its first sums."""
        before = self.kernels.locate.latency + operands.node.latency
        self.runs_in_flight = before + self.latency + 2 * self.engine.lanes // blueprint.rates.finishers + 2

    def report(self) -> dict[str, list[Json]]:
        return self.entries([self.kernels.multiply], weights=9 * self.engine.weight_bytes)

    def activity(self, ports: Ports) -> list[Value]:
        return [self._works, *(~port.valid for port in ports[0])]

    def wire(self, m: Module, site: Site, inputs: list[Port], outputs: list[Port]) -> None:
        (operands, loads, runs), running = inputs, site.feedback("running", 1)
        lanes, marks = operands.payload.lanes, operands.payload.marks
        lanewise = delayed(m, self.record.lanewise, 1, "lanewise")

        # A cycle after the array fires, its first phase begins. What the step ends, its last phase does.
        number, more, pending = Signal(range(self.engine.pixels)), Signal(), Signal(_PHASE, reset_less=True)
        phase, ending = Signal(_PHASE), Cat(marks.fires, marks.ends_pass, marks.gives, marks.ends_block)
        final = number == self.engine.pixels - 2
        m.d.sync += [
            number.eq(Mux(more, number + 1, 0)),
            more.eq((marks.fires & ~lanewise) | (more & ~final)),
        ]
        m.d.sync += phase.eq(Mux(more & final, pending, Mux(lanewise, ending, marks.fires | more)))
        with m.If(marks.fires):
            m.d.sync += pending.eq(ending)
        self._works = phase.valid

        shared = delayed(m, self._chunks(m, lanes, marks, number, lanewise), 1, "shared")
        own = delayed(m, self._windows(m, lanes, marks, lanewise, running), 1, "own")
        weights = self._weights(m, loads, phase, running)
        sums = self.run(m, self.kernels.multiply, shared=shared, own=own, weights=weights).y
        # The largest tap is found before the multipliers, so only a pass's last step counts.
        counted = Cat(Mux(self.record.largest, phase.ends_pass, phase.valid), phase.ends_pass, phase.gives)
        adds, ends, gives = delayed(
            m, counted, WideRam.LATENCY + self.kernels.multiply.latency, "adds", reset=True
        )
        held = self._accumulate(
            m, lanes_of(sums, len(sums) // self.engine.lanes), adds, ends | ~running, gives
        )
        self._drain(m, runs, gives, held, lanewise, outputs[0])

    def _chunks(self, m: Module, lanes: Value, marks: data.View, number: Value, lanewise: Value) -> Value:
        """Each pixel's terms, a cycle after their phase."""
        engine, bits = self.engine, 9 * self.engine.chunk
        waiting, working = (
            Signal(bits * (engine.pixels - 1), reset_less=True),
            Signal(bits * engine.pixels, reset_less=True),
        )
        with m.If(marks.reads):
            m.d.sync += waiting.eq(Cat(waiting[bits:], lanes[:bits]))
        with m.If(lanewise):
            m.d.sync += working.eq(0)
        with m.Elif(marks.reads & marks.fires):
            m.d.sync += working.eq(Cat(waiting, lanes[:bits]))
        terms = Cat(pick(lanes_of(chunk, 9 * engine.terms), number) for chunk in lanes_of(working, bits))
        return delayed(m, terms, 1, "terms")

    def _windows(self, m: Module, lanes: Value, marks: data.View, lanewise: Value, running: Value) -> Value:
        """Each lane's byte and the older ones, a cycle after their phase."""
        record, begins, newest = self.record, Signal(init=1), []
        with m.If(marks.fires):
            m.d.sync += begins.eq(marks.ends_pass)
        for lane, byte in enumerate(lanes_of(lanes, 9)):
            newest.append(kept := Signal(9, name=f"lane{lane}", reset_less=True))
            with m.If(~lanewise):
                m.d.sync += kept.eq(0)
            with m.Elif(marks.fires & (begins | ~record.largest | (byte[:8] > kept[:8]))):
                m.d.sync += kept.eq(byte)
        m.submodules.older = older = ram(len(lanes) * (self.engine.window - 1), DELAY_STEPS)
        write, read, place = (
            older.write_port(),
            older.read_port(),
            Signal(range(DELAY_STEPS), reset_less=True),
        )
        with m.If(~running | marks.fires):
            m.d.sync += place.eq(Mux(marks.ends_block | ~running, 0, place + 1))
        m.d.comb += [
            read.addr.eq(place),
            write.addr.eq(delayed(m, place, 1, "place")),
            write.en.eq(delayed(m, marks.fires, 1, "fired", reset=True)),
            write.data.eq(Cat(*newest, read.data)),
        ]
        rows = [delayed(m, Cat(newest), 1, "row0_")]
        for age, row in enumerate(lanes_of(read.data, len(lanes)), 1):
            unused = delayed(m, record.warm < age, 1, f"unused{age}_")
            rows.append(delayed(m, Mux(unused, 0, row), 1, f"row{age}_"))
        return Cat(rows)

    def _weights(self, m: Module, loads: Port, phase: data.View, running: Value) -> Value:
        engine, record = self.engine, self.record
        m.submodules.weights = memory = WideRam(
            9, engine.weight_bytes, written=self.blueprint.weight_word, read=engine.weight_word
        )
        word = Signal.like(record.weights, name="word", reset_less=True)
        with m.If(~running | phase.ends_block):
            m.d.sync += word.eq(record.weights)
        with m.Elif(phase.valid & ~record.one_weight):
            m.d.sync += word.eq(word + 1)
        m.d.comb += [
            memory.writes.eq(loads.valid),
            memory.to.eq(loads.payload.address),
            memory.data.eq(loads.payload.data),
        ]
        m.d.comb += memory.address.eq(word << exact_log2(engine.weight_word))
        return memory.word

    def _accumulate(self, m: Module, addends: list[Value], adds: Value, clears: Value, gives: Value) -> Value:
        """From the cycle after `gives`, the sums of that pass, some in each clock."""
        count = self.blueprint.rates.finishers
        held = [Signal(32, name=f"held{lane}", reset_less=True) for lane in range(len(addends))]
        if self.engine.wide:
            digit, spreads = (
                Signal(range(DIGITS), reset_less=True),
                delayed(m, self.record.lanewise & self.record.last_chunks[1], 1, "spreads"),
            )
            with m.If(clears | adds):
                m.d.sync += digit.eq(Mux(clears | ~spreads | (digit == DIGITS - 1), 0, digit + 1))
            # A digit's products have 17 bits.
            raised = ([each[:17].as_signed() << n * DIGIT_BITS for n in range(1, DIGITS)] for each in addends)
            addends = [
                pick([each.as_signed(), *more], digit) for each, more in zip(addends, raised, strict=True)
            ]
        for lane, addend in enumerate(addends):
            total = Signal(signed(32), name=f"total{lane}", reset_less=True)
            following = (total + addend.as_signed())[:32]
            with m.If(clears):
                m.d.sync += total.eq(0)
            with m.Elif(adds):
                m.d.sync += total.eq(following)
            behind = lane + count
            m.d.sync += held[lane].eq(
                Mux(gives, following, held[behind]) if behind < len(held) else following
            )
        return Cat(held[:count])

    def _drain(self, m: Module, runs: Port, gives: Value, held: Value, lanewise: Value, sums: Port) -> None:
        """Says of each clock's sums where they go. A pixel's dot products take their clocks even if some are idle."""
        engine, record, low = self.engine, self.record, exact_log2(self.blueprint.rates.finishers)
        m.submodules.runs = queue = Fifo(runs.payload.shape(), self.runs_in_flight)
        link(m, runs, queue.i)
        run, draining = queue.o.payload, Signal()
        beat, pixel = Signal(range(engine.lanes >> low)), Signal(range(engine.pixels))
        full = delayed(m, Mux(lanewise, engine.lanes - 1, engine.channels - 1), 1, "full")
        last_lane = Mux(run.last_group, record.last_lane, full)
        last_live = beat == last_lane[low:]
        ends_run = Mux(lanewise, last_live, beat == engine.channels - 1 >> low)
        last_run = lanewise | (pixel == engine.pixels - 1)
        m.d.comb += queue.o.ready.eq(draining & ends_run)
        with m.If(draining):
            m.d.sync += [beat.eq(Mux(ends_run, 0, beat + 1)), draining.eq(~(ends_run & last_run))]
            m.d.sync += pixel.eq(pixel + (ends_run & ~lanewise))
        with m.If(gives):
            m.d.sync += draining.eq(1)
        channel = delayed(m, run.channel | beat << low, 1, "channel")[: engine.address_bits]
        last = delayed(m, Mux(last_live, last_lane[:low], (1 << low) - 1), 1, "last")
        ends = delayed(m, Mux(last_live, Cat(last_run, run.last_group, run.ends), 0), 1, "ends")
        give(
            m,
            sums,
            delayed(m, draining & (beat <= last_lane[low:]), 1, "live", reset=True),
            sums=delayed(m, held, 1, "sums"),
            channel=channel,
            second=delayed(m, run.second, 1, "second"),
            beat=Cat((delayed(m, run.target, 1, "target") + channel)[: len(channel)], last, ends),
        )
