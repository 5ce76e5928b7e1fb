"""Reductions whose operator is a pipeline, such as a float adder."""

from collections.abc import Callable

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.pattern import all_set
from tilewright.hdl.plm import token_layout
from tilewright.hdl.ram import ram
from tilewright.hdl.streams import delayer, fired


class PipelinedAccumulator(wiring.Component):
    """As `Accumulator`, at one token a clock, for an operator that `operator()` makes and that takes `depth` cycles.

    The operator is a kernel's datapath from `a` and `b` to `y`, each of `bits`. With one total, `levels` operators in a
    row each combine neighbours in pairs, and an odd one out with `identity`. With `totals` in RAM, one operator takes
    the terms of each in order, and a pass over fewer than `latency` of them still takes that many cycles.
    """

    def __init__(
        self,
        operator: Callable[[], wiring.Component],
        depth: int,
        *,
        bits: int,
        identity: int,
        levels: int,
        loops: int,
        reduced: range,
        totals: int,
    ) -> None:
        self.operator, self.depth, self.identity = operator, depth, Const(identity, bits)
        self.levels, self.reduced, self.totals = levels, reduced, totals
        terms, results = token_layout(bits, loops), token_layout(bits, loops - len(reduced))
        super().__init__({"i": In(stream.Signature(terms)), "o": Out(stream.Signature(results))})

    @staticmethod
    def latency(depth: int, levels: int, totals: int) -> int:
        return levels * (depth + 1) if totals == 1 else depth + 3

    def elaborate(self, platform: None) -> Module:
        m, advance = Module(), Signal()
        later, flags = delayer(m, advance), list(self.i.payload.last)
        inner = flags[self.reduced.stop :]
        final = all_set(flags[self.reduced.start : self.reduced.stop])
        valid = fired(self.i)
        data = self.i.payload.data
        marks = Cat(final, *flags[: self.reduced.start], *inner)
        m.d.comb += [advance.eq(self.o.ready | ~self.o.valid), self.i.ready.eq(advance)]

        def step(valid: Value) -> Signal:
            following = Signal(name="valid")
            with m.If(advance):
                m.d.sync += following.eq(valid)
            return following

        def combine(name: str, a: Value, b: Value, valid: Value, marks: Value) -> tuple[Value, Value, Value]:
            m.submodules[name] = operator = self.operator()
            m.d.comb += [
                operator.i.a.eq(later(a, f"{name}_a")),
                operator.i.b.eq(later(b, f"{name}_b")),
                operator.i_valid.eq(step(valid)),
                operator.enable.eq(advance),
            ]
            for stage in range(self.depth + 1):
                marks = later(marks, f"{name}_marks{stage}")
            return operator.o_valid, operator.o.y, marks

        if self.totals == 1:
            for level in range(self.levels):
                held, holds = (
                    Signal.like(data, name=f"held{level}", reset_less=True),
                    Signal(name=f"holds{level}"),
                )
                with m.If(advance & valid):
                    m.d.sync += [held.eq(data), holds.eq(~holds & ~marks[0])]
                first = Mux(holds, held, self.identity)
                valid, data, marks = combine(f"level{level}", first, data, valid & (holds | marks[0]), marks)
        else:
            m.submodules.totals = memory = ram(len(data), self.totals)
            write, read = memory.write_port(), memory.read_port()
            fresh, place, written = Signal(init=1), Signal.like(read.addr), Signal.like(read.addr)
            # A total is read again only after the last pass's has been written.
            in_flight, last_place = Signal(range(self.depth + 4)), Signal.like(read.addr)
            with m.If(valid):
                m.d.sync += place.eq(Mux(all_set(inner), 0, place + 1))
                with m.If(all_set(inner)):
                    m.d.sync += [fresh.eq(final), last_place.eq(place)]
            previous = Mux(later(fresh, "was_fresh"), self.identity, read.data)
            term = later(data, "term")
            valid, data, marks = combine("operator", previous, term, step(valid), later(marks, "marks"))
            with m.If(valid & advance):
                m.d.sync += written.eq(Mux(all_set(list(marks[len(marks) - len(inner) :])), 0, written + 1))
            m.d.sync += in_flight.eq(in_flight + fired(self.i) - (valid & advance))
            m.d.comb += [
                self.i.ready.eq(advance & (fresh | (in_flight <= last_place))),
                read.addr.eq(place),
                read.en.eq(advance),
                write.addr.eq(written),
                write.data.eq(data),
                write.en.eq(valid),
            ]
        m.d.comb += [self.o.valid.eq(valid & marks[0]), self.o.payload.eq(Cat(data, marks[1:]))]
        return m
