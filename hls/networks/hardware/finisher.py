"""Turns sums into bytes: adds each channel's bias, looks the result up if asked to, and scales it."""

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.gearbox import Pack
from tilewright.hdl.ram import ram
from tilewright.hls.networks.engine import ROWS, TABLE, TABLES, WORD, Destination, Engine, Phase
from tilewright.hls.networks.hardware.array import NOTICE, MacArray
from tilewright.hls.networks.hardware.kernels import Kernels, delayed, run
from tilewright.hls.networks.hardware.loader import BEAT
from tilewright.hls.networks.hardware.softmax import SoftmaxUnit

_BIAS, _LOOKUP = 1, 2
"""Cycles that each takes."""


class Finisher(wiring.Component):
    """Gives each pixel's results as words, of which the last may end in junk. `words` must always be ready.

    `busy` is high while a softmax's divisor is worked out, which `ended` starts.
    """

    def __init__(self, engine: Engine, kernels: Kernels, record: data.View, array: MacArray) -> None:
        self.engine, self.kernels, self.record, self.array = engine, kernels, record, array
        control = {"running": In(1), "ended": In(1), "busy": Out(1)}
        super().__init__({"beat": In(BEAT), **control, "words": Out(stream.Signature(8 * WORD))})

    @staticmethod
    def latency(kernels: Kernels) -> int:
        """From `MacArray.ending` to the word of a pass that has one clock's sums."""
        return NOTICE + _BIAS + _LOOKUP + kernels.requantise.latency + 1

    def elaborate(self, platform: None) -> Module:
        m, engine, record, beat, count = Module(), self.engine, self.record, self.beat, self.engine.finishers
        marks, row = self._drain(m)
        m.submodules.softmax = softmax = SoftmaxUnit()
        later_row, lane_bits, lanes = delayed(m, row, _BIAS + _LOOKUP, "row"), exact_log2(count), []
        for lane in range(count):

            def stored(name: str, content: Value, at: Value, lane: int = lane) -> Value:
                chosen = beat.stores[Destination.SCALES] & (beat.address[:lane_bits] == lane)
                return _read(
                    m,
                    f"{name}{lane}",
                    engine.channels // count,
                    chosen,
                    beat.address[lane_bits:],
                    content,
                    at,
                )

            bias = stored("biases", beat.data[:32], row)
            scale = stored("scales", Cat(beat.data[32:63], beat.code), later_row)
            if not lane:
                bias = Mux(record.phase >= Phase.SUM, softmax.bias, bias)
                scale = Mux(record.phase == Phase.DIVIDE, Cat(softmax.multiplier, softmax.code), scale)
            biased = self.array.sums[lane] + delayed(m, bias, 1, f"bias{lane}_")
            total = delayed(m, biased[:32], _BIAS, f"biased{lane}_")
            index, loading = Cat(total[:8], record.table), beat.stores[Destination.TABLES]
            entry = _read(m, f"tables{lane}", TABLES * TABLE, loading, beat.address, beat.data[:32], index)
            scale = delayed(m, scale, 1, f"scale{lane}_")
            total, entry = delayed(m, total, _LOOKUP, f"total{lane}_"), delayed(m, entry, 1, f"entry{lane}_")
            lanes.append({"total": total, "entry": entry, "multiplier": scale[:31], "code": scale[31:]})
        results = run(
            m, self.kernels.requantise, record, **{k: Cat(each[k] for each in lanes) for k in lanes[0]}
        ).y

        marks = delayed(m, marks, NOTICE - 1 + _BIAS + _LOOKUP, "looked_up", reset=True)
        m.d.comb += [softmax.phase.eq(record.phase), softmax.valid.eq(marks[0]), softmax.ended.eq(self.ended)]
        m.d.comb += [softmax.value.eq(lanes[0]["total"]), softmax.entry.eq(lanes[0]["entry"])]
        valid, ends_pixel = delayed(m, marks, self.kernels.requantise.latency, "scaled", reset=True)
        m.submodules.pack = pack = Pack(8 * count, ROWS // count)
        m.d.comb += [
            pack.i.valid.eq(valid),
            pack.i.payload.data.eq(results),
            pack.i.payload.last.eq(ends_pixel),
        ]
        m.d.comb += [self.words.valid.eq(pack.o.valid), self.words.payload.eq(pack.o.payload.data)]
        m.d.comb += [pack.o.ready.eq(1), self.busy.eq(softmax.busy)]
        return m

    def _drain(self, m: Module) -> tuple[Value, Signal]:
        """For the sums that leave 2 cycles later: whether there are any and they end a pixel, and their scales' row."""
        record, ending = self.record, self.array.ending
        draining, of_last_pass = Signal(), Signal()
        left, row = Signal.like(record.drain, name="left"), Signal.like(record.scales, name="row")
        ends_pixel = draining & of_last_pass & (left == 0)
        with m.If(ending.ends_pass):
            m.d.sync += [draining.eq(1), of_last_pass.eq(ending.ends_pixel)]
            m.d.sync += left.eq(Mux(ending.ends_pixel, record.last_drain, record.drain))
        with m.Elif(draining):
            m.d.sync += [draining.eq(left != 0), left.eq(left - 1)]
        with m.If(~self.running | ends_pixel):
            m.d.sync += row.eq(record.scales)
        with m.Elif(draining & ~record.uniform):
            m.d.sync += row.eq(row + 1)
        return Cat(draining, ends_pixel), row


def _read(m: Module, name: str, depth: int, loads: Value, to: Value, content: Value, at: Value) -> Value:
    """Adds a RAM, and gives its word `at` a cycle later."""
    m.submodules[name] = memory = ram(len(content), depth)
    write, read = memory.write_port(), memory.read_port()
    m.d.comb += [write.en.eq(loads), write.addr.eq(to), write.data.eq(content), read.addr.eq(at)]
    return read.data
