"""An input or an output of a stage, in copies that take turns: one fills or empties while the program has another."""

from collections.abc import Sequence
from dataclasses import replace

from amaranth.hdl import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data, stream

from tilewright.hdl.streams import fired, new_stream, pick
from tilewright.hls.backends.pipelined.beats import BeatPlan
from tilewright.hls.backends.pipelined.machine import drain, load
from tilewright.hls.backends.pipelined.storage import BufferStorage
from tilewright.hls.ir.form import Place


class Copies:
    """Builds what the program did to `own`, which is never built itself. `ended` pulses after each run.

    With `loading`, its elements come on `i`, one a beat, with `last` on an array's final one. With `draining`,
    they leave so on `o`, each beside the `side` bits of its run, and as zeros if that run `faulted`.
    """

    def __init__(
        self,
        m: Module,
        own: BufferStorage,
        loading: BeatPlan | None,
        draining: BeatPlan | None,
        ended: Value,
        faulted: Value,
        side: Value,
    ) -> None:
        self.m, self.name, self.count = m, own.name, 1 + bool(loading) + bool(draining)
        turn = self._turn("runs", ended)
        copies = [BufferStorage(own.buffer, f"{own.name}_copy{n}") for n in range(self.count)]
        _steer(m, own, copies, turn)
        begun, full = ([Signal(name=f"{each.name}_{what}") for each in copies] for what in ("begun", "full"))
        self.may_run = (pick(begun, turn) if loading else 1) & ~pick(full, turn)
        self.busy = Cat(begun, full).any()
        if loading:
            self.i = _elements(loading, f"{own.name}_i")
            fills = self._turn("fills", fired(self.i) & self.i.payload.last)
            m.d.comb += self.i.ready.eq(~pick([each.is_loaded for each in copies], fills))
        if draining:
            self.o, outputs, sides = (
                _elements(draining, f"{own.name}_o"),
                list[stream.Interface](),
                list[Value](),
            )
            empties = self._turn("empties", fired(self.o) & self.o.payload.last)
        for number, copy in enumerate(copies):
            control, over = Module(), ended & (turn == number)
            if loading:
                load(control, copy, loading, port := _elements(loading, f"{copy.name}_i"))
                m.d.comb += [
                    port.valid.eq(fired(self.i) & (fills == number)),
                    port.payload.eq(self.i.payload),
                ]
                control.d.sync += begun[number].eq(begun[number] | port.valid)
            if draining:
                zeros, kept = Signal(name=f"{copy.name}_faulted"), Signal(len(side), reset_less=True)
                with control.If(over):
                    control.d.sync += [full[number].eq(1), zeros.eq(faulted), kept.eq(side)]
                drain(
                    control,
                    copy,
                    draining,
                    full[number],
                    zeros,
                    port := _elements(draining, f"{copy.name}_o"),
                )
                m.d.comb += port.ready.eq(self.o.ready & (empties == number))
                outputs, sides, over = [*outputs, port], [*sides, kept], fired(port) & port.payload.last
            m.submodules[f"{copy.name}_control"] = ResetInserter(over)(control)
            copy.build(m)
        if draining:
            self.side = pick(sides, empties)
            m.d.comb += self.o.valid.eq(pick([port.valid for port in outputs], empties))
            m.d.comb += self.o.payload.eq(pick([port.payload.as_value() for port in outputs], empties))

    def _turn(self, what: str, step: Value) -> Signal:
        turn = Signal(range(self.count), name=f"{self.name}_{what}")
        with self.m.If(step):
            self.m.d.sync += turn.eq(Mux(turn == self.count - 1, 0, turn + 1))
        return turn


def _elements(plan: BeatPlan, name: str) -> stream.Interface:
    assert plan.lanes == 1
    return new_stream(data.StructLayout({"data": plan.type.width, "last": 1}), name)


def _steer(m: Module, own: BufferStorage, copies: Sequence[BufferStorage], turn: Value) -> None:
    """Leads each read and write of `own` to the copy whose turn it is."""

    def chosen(target: Value, values: Sequence[Value]) -> None:
        m.d.comb += target.eq(pick(values, turn))

    chosen(own.loaded, [copy.loaded for copy in copies])
    chosen(own.is_loaded, [copy.is_loaded for copy in copies])
    for place in range(own.buffer.size if own.buffer.place is Place.REGISTERS else 0):
        chosen(own.registers[place], [copy.registers[place] for copy in copies])
    for number, copy in enumerate(copies):
        mine = turn == number
        copy.writers += [replace(w, chosen=w.chosen & mine, fires=w.fires & mine) for w in own.writers]
    for port, fetchers in own.ports.items():
        for key, fetcher in fetchers.items():
            twins = [copy.fetcher(port, *key) for copy in copies]
            for number, twin in enumerate(twins):
                twin.users += [
                    (has & (turn == number), fires & (turn == number), at) for has, fires, at in fetcher.users
                ]
                twin.newest = (
                    None if fetcher.newest is None else Signal.like(twin.data, name_suffix="_newest")
                )
            chosen(fetcher.data, [twin.data for twin in twins])
            if fetcher.newest is not None:
                chosen(fetcher.newest, [twin.newest for twin in twins])
