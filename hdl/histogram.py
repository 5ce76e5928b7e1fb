"""Counts values in RAM, one in each lane every clock."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tilewright.hdl.pipeline import PipelineControl
from tilewright.hdl.streams import delayer, fired, link

_MARKS = data.StructLayout({"last": 1, "first": 1})


class Histogram(wiring.Component):
    """Counts the values on `i` up to a beat with `last`. Then it sweeps: it gives each count on `o`, and clears it.

    A sweep takes a cycle for each bin and `GAP` more at each end, in which `i` waits. One follows reset too, but only
    the others are `giving`.
    """

    GAP = 2
    """From a count's read to its write."""

    def __init__(self, value_bits: int, count_bits: int, lanes: int) -> None:
        self.value_bits, self.count_bits, self.lanes = value_bits, count_bits, lanes
        beat = data.StructLayout({"data": value_bits * lanes, "keep": lanes, "last": 1})
        count = data.StructLayout({"data": count_bits, **_MARKS.members})
        super().__init__(
            {"i": In(stream.Signature(beat)), "o": Out(stream.Signature(count)), "giving": Out(1)}
        )

    @classmethod
    def latency(cls, lanes: int) -> int:
        """From a bin's turn in the sweep to its count."""
        return cls.GAP + (lanes - 1).bit_length() + 2

    def elaborate(self, platform: None) -> Module:
        m, results = Module(), data.StructLayout({"data": self.count_bits})
        later = delayer(m, Const(1))
        m.submodules.control = control = PipelineControl(
            results, _MARKS, self.latency(self.lanes) - 2, free_running=True
        )
        sweeping, pause, place = Signal(init=1), Signal(self.GAP, init=-1), Signal(self.value_bits)
        clears = sweeping & ~pause[0] & (control.i.ready | ~self.giving)
        m.d.sync += [pause.eq(pause >> 1), place.eq(place + clears)]
        with m.If(fired(self.i) & self.i.payload.last):
            m.d.sync += [sweeping.eq(1), self.giving.eq(1), pause.eq(-1)]
        with m.If(clears & place.all()):
            m.d.sync += [sweeping.eq(0), self.giving.eq(0), pause.eq(-1)]

        counts = [self._bank(m, lane, sweeping, place, clears) for lane in range(self.lanes)]
        while len(counts) > 1:
            counts = [
                later(sum(counts[n : n + 2], Const(0))[: self.count_bits], "total")
                for n in range(0, len(counts), 2)
            ]
        flying = Signal(control.latency)
        m.d.sync += flying.eq(Cat(control.start, flying))
        m.d.comb += [
            self.i.ready.eq(~sweeping & ~pause[0]),
            control.i.valid.eq(self.giving & ~pause[0]),
            control.i.payload.eq(Cat(place.all(), place == 0)),
            control.finished.eq(flying[-1]),
            control.results.data.eq(counts[0]),
        ]
        token = control.o.payload
        link(m, control.o, self.o, data=token.results.data, last=token.marks.last, first=token.marks.first)
        return m

    def _bank(self, m: Module, lane: int, sweeping: Value, place: Value, clears: Value) -> Value:
        """One lane's counts. Gives the word that was read `GAP` cycles ago."""
        m.submodules[f"bank{lane}"] = memory = Memory(
            shape=self.count_bits, depth=1 << self.value_bits, init=[]
        )
        write, read, later = memory.write_port(), memory.read_port(), delayer(m, Const(1))
        values: list[Value] = [self.i.payload.data.word_select(lane, self.value_bits)]
        counting: list[Value] = [fired(self.i) & self.i.payload.keep[lane]]
        m.d.comb += read.addr.eq(Mux(sweeping, place, values[0]))
        for age in range(1, self.GAP + 2):
            values.append(later(values[-1] if age > 1 else read.addr, f"value{lane}_{age}"))
            counting.append(later(counting[-1], f"counting{lane}_{age}"))
        # A read misses the writes of the two values before it, so it adds for them too where they are the same.
        missed = sum(counting[age] & (values[age] == values[1]) for age in (2, 3))
        step, count = later(missed + 1, f"step{lane}"), later(read.data, f"count{lane}")
        cleared = later(later(clears, f"clears{lane}_1"), f"clears{lane}_2")
        m.d.comb += [
            write.addr.eq(values[2]),
            write.data.eq(Mux(cleared, 0, count + step)),
            write.en.eq(cleared | counting[2]),
        ]
        return count
