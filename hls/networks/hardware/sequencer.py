"""Takes the records in turn, walks the loops of each, and shares out the read port of the activations' RAM."""

from amaranth.hdl import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data

from tilewright.formats.documents import Json
from tilewright.hdl.fifo import Fifo
from tilewright.hdl.gearbox import Pack
from tilewright.hdl.pattern import TripCount, Walker, all_set
from tilewright.hdl.streams import link
from tilewright.hls.graph import Site, Stream
from tilewright.hls.graph.transfer import LOAD_STALL, STORE_STALL
from tilewright.hls.networks import engine as e
from tilewright.hls.networks.engine import WORD
from tilewright.hls.networks.hardware.part import Blueprint, EnginePart, Port, delayed, give

MARKS = data.StructLayout(dict.fromkeys(["reads", "fires", "ends_pass", "gives", "ends_block"], 1))
"""Of a step, and all low between steps. A block is the pixels that take turns, and a pass the steps of their sums for
one group of channels. The array `fires` on the block's last pixel. A pass that only warms up `gives` no sums."""
_QUEUE_WORDS = 512


class Sequencer(EnginePart):
    """Gives a read in each clock, and for each pixel of each pass, where its results go.

    Second operands come first, and then stores, unless the record leaves them idle clocks. A pass ends only when the
    sums of the one before have left the array, and the vector unit has room for its own.
    """

    def __init__(self, blueprint: Blueprint, records: Stream) -> None:
        engine = blueprint.engine
        count, address = engine.lanes.bit_length(), engine.address_bits
        reads = {"address": address, "first": count, "end": count, "marks": MARKS, "second": 1, "store": 1}
        runs = {**dict.fromkeys(["target", "second", "channel"], address), "last_group": 1, "ends": 1}
        super().__init__("sequencer", blueprint, [records], reads, runs)

    def report(self) -> dict[str, list[Json]]:
        return self.entries([self.kernels.locate])

    def wire(self, m: Module, site: Site, inputs: list[Port], outputs: list[Port]) -> None:
        engine, record, (reads, runs) = self.engine, self.record, outputs
        running = self._take_records(m, site, inputs[0])
        turns = delayed(m, Mux(record.lanewise, 0, engine.pixels - 1), 1, "turns")
        taps = Walker([*(TripCount.to(record[f"last_{loop}"]) for loop in e.TAP_LOOPS), TripCount.to(turns)])
        pixels = Walker([TripCount.to(record[f"last{n}"]) for n in range(e.PIXEL_LOOPS)])
        m.submodules.taps, m.submodules.pixels = (ResetInserter(~running)(each) for each in (taps, pixels))
        last_group, *_, fires = taps.flags
        ends = {loop: all_set(taps.flags[level:]) for level, loop in enumerate(e.TAP_LOOPS)}
        last_step, last_pixel = all_set(taps.flags[1:-1]), all_set(pixels.flags)

        # In a block's first steps each pixel is `fresh`. A block that runs out of pixels repeats the last.
        goes, fresh, seen_last, cold, warmed = (
            Signal(),
            Signal(),
            Signal(),
            Signal.like(record.warm),
            Signal(),
        )
        gives = Mux(fresh, cold == 0, warmed)
        wants = fresh | ~record.holds
        second, store = (
            site.feedback(f"{name}_read", self.blueprint.request) for name in ("second", "store")
        )
        stores = store.valid & ~second.valid & ~(record.holds & fresh & goes)
        may_end = self._pace(m, site, running, taps.step & ends["tap_rows"] & gives, last_group)
        finishes = ends["groups"] & (seen_last | (fresh & last_pixel))
        m.d.comb += [
            taps.step.eq(
                goes
                & (may_end | ~ends["tap_rows"])
                & ~(wants & (second.valid | (store.valid & ~record.holds)))
            ),
            pixels.step.eq(taps.step & fresh & ~last_pixel),
            site.feedback("store_reads", 1).eq(stores),
        ]
        site.probes[STORE_STALL].append(goes & stores & wants)
        m.d.sync += goes.eq(running & (goes | ~taps.valid) & ~(taps.step & finishes))
        with m.If(~running):
            m.d.sync += [fresh.eq(1), seen_last.eq(0), cold.eq(record.warm)]
        with m.Elif(taps.step):
            m.d.sync += [fresh.eq(Mux(fires, ends["groups"], fresh)), warmed.eq(gives)]
            with m.If(fresh):
                m.d.sync += seen_last.eq(last_pixel)
                m.d.sync += cold.eq(Mux(pixels.flags[-1], record.warm, cold - cold.any()))

        # The places follow a cycle later.
        step = delayed(m, taps.step, 1, "step", reset=True)
        marks = Cat(wants, fires, ends["tap_rows"], ends["tap_rows"] & gives, ends["groups"])
        marks = delayed(m, Mux(taps.step, marks, 0), 2, "marks", reset=True)
        places = self._pixel_places(m, running, step, delayed(m, fresh, 1, "fresh"), pixels)
        offsets = self._tap_places(
            m, running, step, {n: delayed(m, end, 1, f"ends_{n}") for n, end in ends.items()}, fires
        )
        tap = self.run(m, self.kernels.locate, **{name: places[name] for name in e.PLACES[:3]}, **offsets)

        latency = self.kernels.locate.latency
        others = delayed(m, Cat(second.valid, stores), 2 + latency, "others", reset=True)
        other = delayed(m, Mux(second.valid, second.address, store.address), 2 + latency, "other")
        marks = MARKS(delayed(m, marks, latency, "located", reset=True))
        fields = {"first": tap.first, "end": tap.end, "marks": marks, "second": others[0], "store": others[1]}
        give(m, reads, marks.reads | others.any(), address=Mux(others.any(), other, tap.address), **fields)
        give(
            m,
            runs,
            delayed(m, taps.step & last_step & gives, 2, "gives", reset=True),
            target=places["target"],
            second=places["second"],
            channel=offsets["channel"],
            last_group=delayed(m, last_group, 2, "last_group"),
            ends=delayed(m, finishes, 2, "finishes"),
        )

    def _take_records(self, m: Module, site: Site, words: Port) -> Value:
        """Gathers the next record while one runs. Gives the signal that one does, which rises 2 cycles after
        it changes."""
        count, running, ended = e.words_of(self.engine.record), Signal(), site.feedback("ended", 1)
        assert count * e.MOST_RECORDS <= _QUEUE_WORDS
        m.submodules.queue = queue = Fifo(words.payload.shape(), _QUEUE_WORDS + 1)
        m.submodules.gather = gather = Pack(8 * WORD, count)
        link(m, words, queue.i)
        link(m, queue.o, gather.i, side=0)
        holds, record = Signal(), Signal(self.record.shape().size, reset_less=True)
        m.d.comb += [gather.o.ready.eq(~holds), self.record.eq(record)]
        with m.If(~holds):
            m.d.sync += holds.eq(gather.o.valid)
            with m.If(gather.o.valid):
                m.d.sync += record.eq(gather.o.payload.data)
        with m.If(ended):
            m.d.sync += holds.eq(0)
        m.d.sync += running.eq(holds & ~ended)
        m.d.comb += site.feedback("running", 1).eq(running)
        site.probes[LOAD_STALL].append(~holds & ~gather.o.valid)
        return running

    def _pace(self, m: Module, site: Site, running: Value, gives: Value, last_group: Value) -> Value:
        """Gives the signal that a pass may end."""
        record, beats = self.record, self.engine.lanes // self.blueprint.rates.finishers
        wait, spaced, most = Signal(range(beats)), Signal(), self.blueprint.credits
        ragged = record.last_lane[self.blueprint.rates.finishers.bit_length() - 1 :]
        more = Mux(record.lanewise & last_group, ragged, beats - 1)
        with m.If(gives):
            m.d.sync += [wait.eq(more), spaced.eq(more == 0)]
        with m.Elif(~spaced):
            m.d.sync += [wait.eq(wait - 1), spaced.eq(wait == 1)]
        credits, room, back = (
            Signal(range(most + 1)),
            Signal(),
            site.feedback("credit", 1) | site.feedback("wide_credit", 1),
        )
        with m.If(gives != back):
            m.d.sync += [credits.eq(credits + Mux(back, 1, -1)), room.eq(back | (credits != 1))]
        with m.If(~running | (record.operation == e.VectorOperation.NONE)):
            m.d.sync += [credits.eq(most), room.eq(1)]
        with m.If(~running):
            m.d.sync += spaced.eq(1)
        return spaced & room

    def _pixel_places(
        self, m: Module, running: Value, step: Value, fresh: Value, pixels: Walker
    ) -> dict[str, Value]:
        """Registers with the places of each step's pixel."""
        record, places, moves = self.record, {}, delayed(m, pixels.step, 1, "moves", reset=True)
        for name in e.PLACES:
            chosen = record[f"{name}0"]
            for level in range(1, e.PIXEL_LOOPS):
                chosen = Mux(pixels.flags[level], chosen, record[f"{name}{level}"])
            delta, place = (
                delayed(m, chosen, 1, f"{name}_delta"),
                Signal.like(record[name], name=name, reset_less=True),
            )
            with m.If(~running | moves):
                m.d.sync += place.eq(Mux(running, place + delta, record[name]))
            turns = [Signal.like(place, name=f"{name}_turn{n}") for n in range(self.engine.pixels)]
            with m.If(step & (fresh | ~record.lanewise)):
                m.d.sync += Cat(turns).eq(Cat(Mux(fresh, place, turns[-1]), *turns[:-1]))
            places[name] = turns[0]
        return places

    def _tap_places(
        self, m: Module, running: Value, step: Value, ends: dict[str, Value], fires: Value
    ) -> dict[str, Value]:
        """Registers with each step's offsets from its pixel's places."""
        engine, record, moves = self.engine, self.record, step & delayed(m, fires, 1, "fires")
        down, across = (
            Signal(engine.place_bits, name=f"tap_{name}", reset_less=True) for name in ("down", "across")
        )
        channel = Signal(engine.address_bits, reset_less=True)
        for place, restarts, advances, delta in (
            (
                across,
                "tap_columns",
                None,
                Mux(ends["chunks"], record.tap_across, Mux(record.lanewise, 0, engine.chunk)),
            ),
            (down, "tap_rows", "tap_columns", record.tap_down),
            (channel, "groups", "tap_rows", Mux(record.lanewise, engine.lanes, engine.channels)),
        ):
            with m.If(~running | (moves & ends[restarts])):
                m.d.sync += place.eq(0)
            with m.Elif(moves & ends[advances] if advances else moves):
                m.d.sync += place.eq(place + delta)
        named = {"tap_down": down, "tap_across": across, "channel": channel}
        return {name: delayed(m, place, 1, f"{name}_") for name, place in named.items()}
