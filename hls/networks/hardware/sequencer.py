"""Walks the loops of a record, a step in each clock."""

from amaranth.hdl import Cat, Const, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.pattern import TripCount, Walker, all_set
from tilewright.hls.networks.engine import LOOPS, Engine

MARKS = data.StructLayout({"valid": 1, "ends_pass": 1, "ends_pixel": 1})
"""Of a step. A pass is the steps of one sum. The last two are only set with `valid`."""


class Sequencer(wiring.Component):
    """Gives every step once `running` is high, from 2 cycles after. `weights` counts the weights of `lanes` channels.

    It pauses while there is no `room` for results, and ends a pass only when the sums of the one before have left.
    """

    def __init__(self, engine: Engine, record: data.View) -> None:
        self.engine, self.record = engine, record
        places = dict.fromkeys(["down", "across"], Out(engine.place_bits))
        step = {"marks": Out(MARKS), **places, "weights": Out(len(record.weights))}
        super().__init__({"running": In(1), "room": In(1), **step})

    def elaborate(self, platform: None) -> Module:
        m, record, marks = Module(), self.record, self.marks
        walker = Walker([TripCount.to(record[f"last_{loop}"]) for loop in LOOPS])
        m.submodules.loops = ResetInserter(~self.running)(walker)
        ends = {loop: all_set(walker.flags[level:]) for level, loop in enumerate(LOOPS)}
        goes, spaced, wait = Signal(), Signal(), Signal.like(record.drain, name="wait")
        m.d.comb += walker.step.eq(goes & self.room & (spaced | ~ends["tap_rows"]))
        ends_pass = walker.step & ends["tap_rows"]
        m.d.sync += [
            goes.eq(self.running & (goes | ~walker.valid) & ~(walker.step & ends["rows"])),
            marks.eq(Cat(walker.step, ends_pass, walker.step & ends["groups"])),
        ]
        with m.If(ends_pass):
            m.d.sync += [wait.eq(record.drain), spaced.eq(record.drain == 0)]
        with m.Elif(~spaced):
            m.d.sync += [wait.eq(wait - 1), spaced.eq(wait == 1)]
        with m.If(~self.running):
            m.d.sync += spaced.eq(1)

        def follow(place: Signal, start: Value, deltas: dict[str, Value]) -> None:
            """Each delta counts for its loop, and for those inside it that have none."""
            delta = Signal(len(place), name=f"{place.name}_delta", reset_less=True)
            chosen, *inner = deltas.values()
            for value, loop in zip(inner, list(deltas)[1:], strict=True):
                chosen = Mux(ends[loop], chosen, value)
            m.d.sync += delta.eq(chosen)
            with m.If(~self.running | marks.valid):
                m.d.sync += place.eq(Mux(self.running, place + delta, start))

        across = {loop: record[f"across_{loop}"] for loop in LOOPS[:-1]}
        follow(self.across, record.across, across | {"chunks": Const(self.engine.terms)})
        down = {"rows": record.down_rows, "columns": record.down_groups, "tap_rows": record.down_tap_rows}
        follow(self.down, record.down, down | {"tap_columns": Const(0)})
        words = self.engine.macs // self.engine.lanes
        with m.If(~self.running | marks.ends_pixel | (marks.ends_pass & record.uniform)):
            m.d.sync += self.weights.eq(record.weights)
        with m.Elif(marks.valid & ~record.one_weight):
            m.d.sync += self.weights.eq(self.weights + Mux(record.lanewise, 1, words))
        return m
