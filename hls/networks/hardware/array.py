"""The activations' and the weights' RAMs, the multipliers and the accumulators."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.byte_ram import ByteRam, write_layout
from tilewright.hdl.ram import ram
from tilewright.hdl.streams import pick
from tilewright.hls.networks.engine import LANE_BITS, ROWS, WORD, Destination, Engine
from tilewright.hls.networks.hardware.kernels import Kernels, delayed, run
from tilewright.hls.networks.hardware.loader import BEAT
from tilewright.hls.networks.hardware.sequencer import MARKS, Sequencer

NOTICE = 3
"""Cycles from `MacArray.ending` to the first of a pass's sums."""


class MacArray(wiring.Component):
    """Eight dot products of `terms`, or `lanes` single products, of each step. Latency `latency` to `ending`.

    A pass's sums leave through `sums`, `finishers` in a clock, while the next pass adds up.
    """

    def __init__(self, engine: Engine, kernels: Kernels, record: data.View, steps: Sequencer) -> None:
        self.engine, self.kernels, self.record, self.steps = engine, kernels, record, steps
        writing = {"writes": In(1), "write": In(write_layout(engine.activation_bytes, WORD))}
        results = {"ending": Out(MARKS), "sums": Out(data.ArrayLayout(signed(32), engine.finishers))}
        super().__init__({"beat": In(BEAT), **writing, **results})

    @staticmethod
    def latency(kernels: Kernels, lanewise: bool) -> int:
        reading = kernels.locate.latency + ByteRam.LATENCY + kernels.align.latency + 1
        return reading + kernels.multiply.latency + kernels.add_up.latency * (not lanewise) - NOTICE + 1

    def elaborate(self, platform: None) -> Module:
        m, engine, kernels, record, steps = Module(), self.engine, self.kernels, self.record, self.steps
        lanewise = delayed(m, record.lanewise, 1, "lanewise")
        m.submodules.activations = activations = ByteRam(engine.activation_bytes, engine.lanes, WORD)
        tap = run(m, kernels.locate, record, down=steps.down, across=steps.across)
        m.d.comb += [activations.address.eq(tap.address), activations.writes.eq(self.writes)]
        m.d.comb += activations.write.eq(self.write)
        beside = {"offset": tap.address[: exact_log2(engine.lanes)], "first": tap.first, "end": tap.end}
        beside = {name: delayed(m, value, ByteRam.LATENCY, name) for name, value in beside.items()}
        taps = run(m, kernels.align, record, banks=activations.bytes, **beside).y

        reading = kernels.locate.latency + ByteRam.LATENCY + kernels.align.latency
        early = MARKS(delayed(m, steps.marks.as_value(), reading - 2, "early", reset=True))
        low, high = self._operands(
            m, taps, lanewise, MARKS(delayed(m, early.as_value(), 1, "tap", reset=True))
        )
        weights = self._weights(m, delayed(m, steps.weights, reading - 1, "weights_at"))
        products = run(m, kernels.multiply, record, low=low, high=high, weights=weights).y
        dots = run(m, kernels.add_up, record, products=products).y

        # The largest tap is found before the multipliers, so only a pass's last step counts.
        counted = Cat(Mux(record.largest, early.ends_pass, early.valid), early.ends_pass, early.ends_pixel)
        of_lanes = delayed(m, counted, kernels.multiply.latency, "lane_marks", reset=True)
        of_dots = delayed(m, Mux(lanewise, 0, of_lanes), kernels.add_up.latency, "dot_marks", reset=True)
        m.d.sync += self.ending.eq(Mux(lanewise, of_lanes, of_dots))
        addends = [products.word_select(lane, 16).as_signed() for lane in range(engine.lanes)]
        for row in range(ROWS):
            addends[row] = Mux(lanewise, addends[row], dots.word_select(row, len(dots) // ROWS).as_signed())
        self._accumulate(m, addends)
        return m

    def _operands(self, m: Module, taps: Value, lanewise: Value, marks: data.View) -> tuple[Value, Value]:
        """For the first row of multipliers and those past the second, and for the second. `marks` is a cycle early."""
        terms, operands = self.engine.terms, []
        begins, takes, compares = Signal(init=1), Signal(), Signal()
        with m.If(marks.valid):
            m.d.sync += begins.eq(marks.ends_pass)
        m.d.sync += [takes.eq(~self.record.largest | begins), compares.eq(marks.valid)]
        for lane in range(self.engine.lanes):
            own, kept = (
                taps.word_select(lane, 8).as_signed(),
                Signal(signed(8), name=f"x{lane}", reset_less=True),
            )
            with m.If(takes | (compares & (own > kept))):
                m.d.sync += kept.eq(
                    own if lane < terms else Mux(lanewise, own, taps.word_select(lane - terms, 8))
                )
            operands.append(kept)
        return Cat(operands[:terms]), Cat(operands[terms:])

    def _weights(self, m: Module, at: Value) -> Value:
        """Latency 2. A word holds one step of the dot products, or several of the lanes."""
        engine, beat, banks = self.engine, self.beat, []
        lanes, bank_bits, part_bits = 8 * engine.lanes, exact_log2(engine.macs // WORD), exact_log2(ROWS // 2)
        for bank in range(1 << bank_bits):
            m.submodules[f"weights{bank}"] = memory = ram(8 * WORD, engine.weight_bytes // engine.macs)
            write, read = memory.write_port(), memory.read_port()
            m.d.comb += [write.addr.eq(beat.address[bank_bits:]), write.data.eq(beat.data)]
            m.d.comb += write.en.eq(beat.stores[Destination.WEIGHTS] & (beat.address[:bank_bits] == bank))
            m.d.comb += read.addr.eq(at[part_bits:])
            banks.append(read.data)
        word = Cat(banks)
        part = pick(
            [word.word_select(n, lanes) for n in range(1 << part_bits)], delayed(m, at[:part_bits], 1, "part")
        )
        return delayed(m, Cat(part, word[lanes:]), 1, "weights")

    def _accumulate(self, m: Module, addends: list[Value]) -> None:
        adds, ends, clears = Signal(), Signal(), Signal(init=1)
        near = MARKS(delayed(m, self.ending.as_value(), 1, "near", reset=True))
        m.d.sync += [adds.eq(near.valid), ends.eq(near.ends_pass), clears.eq(near.ends_pass)]
        shapes = [signed(32 if lane < ROWS else LANE_BITS) for lane in range(len(addends))]
        held = [Signal(shape, name=f"held{lane}", reset_less=True) for lane, shape in enumerate(shapes)]
        for lane, (addend, shape) in enumerate(zip(addends, shapes, strict=True)):
            total, behind = Signal(shape, name=f"total{lane}", reset_less=True), lane + self.engine.finishers
            following = (total + addend)[: shape.width].as_signed()
            with m.If(clears):
                m.d.sync += total.eq(0)
            with m.Elif(adds):
                m.d.sync += total.eq(following)
            m.d.sync += held[lane].eq(Mux(ends, following, held[behind]) if behind < len(held) else following)
        m.d.comb += self.sums.eq(Cat(held[: self.engine.finishers]))
