"""A scheduled graph as an Amaranth component."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import astuple
from itertools import accumulate
from typing import TYPE_CHECKING

from amaranth.hdl import Cat, Const, Instance, Module, Mux, ResetSignal, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tilewright.hdl.blocks import split
from tilewright.hdl.delay_line import delay_line
from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.verilog import OWN, Shared, Writer, identifier
from tilewright.hls.analysis.area import Outline
from tilewright.hls.analysis.live_bits import reads, stored
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import ALL, Node
from tilewright.hls.ir.wires import fit, operands
from tilewright.hls.kernel.calls import CallResult, KernelCall
from tilewright.hls.kernel.cells import Cell
from tilewright.hls.kernel.history import History
from tilewright.hls.kernel.naming import signal_names
from tilewright.hls.kernel.ragged import Past, TokenHistory
from tilewright.hls.values.types import Type

if TYPE_CHECKING:
    from tilewright.hls.kernel.pipeline import Pipeline

Modules = dict["Pipeline", Shared] | None
"""Of the shared kernels. With None, each call has a copy, as Amaranth's back end and an estimate of area need."""
MAX_MULTIPLEXED_TABLE = 8
"""A longer table is written as a ROM."""
NARROWEST_LINE = 8
"""Fewer bits would not repay a delay line's counter."""


def _words(types: dict[str, Type], lanes: int = 1) -> wiring.Signature:
    return wiring.Signature({name: Out(type.bits * lanes) for name, type in types.items()})


class Datapath(wiring.Component):
    """A kernel's pipeline. It takes a beat whenever `ready`, and gives its results `latency` cycles later.

    Ports are flat, with lane 0 and word 0 lowest. Inputs must come straight from registers, and outputs leave
    from registers. While `enable` is low every register holds. `clear`, on a valid beat, makes that beat the
    last that history remembers: the next one starts afresh. `statics` must hold still while beats are inside.
    `taken` marks the cycle in which the inputs are no longer needed: that of `i_valid`, unless the kernel holds them.

    A `windowed` pipeline has `last_lane`, the last live lane of the beat, and is not `ready` for a cycle for each dead
    one. A `tentative` one has an input of that name, which keeps the beat out of its history.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        traced, lanes = pipeline.traced, pipeline.lanes
        super().__init__(
            {
                "enable": In(1, init=1),
                "ready": Out(1),
                "i_valid": In(1),
                "taken": Out(1),
                "i": In(_words(traced.inputs, lanes)),
                "statics": In(_words(traced.statics)),
                "clear": In(1),
                "o_valid": Out(1),
                "o": Out(_words(traced.outputs, lanes)),
            }
            | ({"last_lane": In(range(lanes))} if pipeline.windowed else {})
            | ({"tentative": In(1)} if pipeline.tentative else {})
        )

    def elaborate(self, platform: object) -> Module | Instance:
        if isinstance(platform, Outline) and platform.known:
            return platform.stand_in(self, self._pipeline)
        shares = isinstance(platform, Writer) and not isinstance(platform, Outline)
        lowering = _Lowering(self._pipeline, self, {} if shares else None)
        lowering.m.d.comb += self.o_valid.eq(lowering.valid(self._pipeline.latency))
        in_turn = lowering.phase == 0
        lowering.m.d.comb += self.ready.eq(in_turn & ~lowering.window.busy if lowering.window else in_turn)
        lowering.count_phase()
        module = lowering.finish()
        module.d.comb += self.taken.eq(lowering.taken)
        return module


class _Body(wiring.Component):
    """A shared kernel's pipeline: data alone, since its caller keeps track of which beats are valid."""

    def __init__(self, pipeline: Pipeline, modules: Modules) -> None:
        self._pipeline, self._modules = pipeline, modules
        traced = pipeline.traced
        super().__init__({"enable": In(1), "i": In(_words(traced.inputs)), "o": Out(_words(traced.outputs))})

    def elaborate(self, platform: object) -> Module:
        return _Lowering(self._pipeline, self, self._modules).finish()


class _Lowering:
    def __init__(self, pipeline: Pipeline, ports: wiring.Component, modules: Modules) -> None:
        self.m, self.pipeline, self.ports, self.modules = Module(), pipeline, ports, modules
        self.live = pipeline.live
        self.updates: list[object] = []
        """The assignments to every register that `enable` freezes."""
        self.names = signal_names(pipeline)
        self.chains: dict[Node, tuple[Cell, str, dict[int, Value]]] = {}
        """For each value, its cell, its name, and its copies by their age."""
        self.twins = {
            (edge.value, pipeline.schedule.stage[cell] + 1)
            for cell in pipeline.schedule.cells
            if cell.timing.operands
            for edge in cell.inputs
        }
        """The values and stages for which an operation has a register of its own, which synthesis must not share."""
        self.stops: dict[Node, set[int]] = defaultdict(set)
        """The stages in which each value is read."""
        for cell, stage in pipeline.schedule.stage.items():
            for edge in cell.inputs:
                self.stops[edge.value].add(stage + edge.offset)
        self.flags: dict[str, list[Value]] = {}
        self.histories: dict[tuple[int, bool], History] = {}
        self.window = (
            TokenHistory(self.m, pipeline.lanes, ports.last_lane, ports.i_valid, ports.enable)
            if pipeline.windowed
            else None
        )
        self.windows: dict[tuple[str, int], list[Signal]] = {}
        self.phase = Signal(range(pipeline.ii), name="phase")
        self.taken: Value = getattr(ports, "i_valid", Const(0))
        self.hold = next((node for node in pipeline.graph if isinstance(node.op, ops.Hold)), None)
        self.held: dict[int, Signal] = {}
        """For each stage with history, whether the firing in it keeps its inputs."""
        self.states: dict[ops.State, tuple[Cell, Signal]] = {}
        self.next_states: dict[ops.State, tuple[int, Value]] = {}
        self.units: dict[object, tuple[Node, Signal, dict[int, Sequence[Value]]]] = {}
        """For each shared operator, one of its operations, its result, and its operands in each phase."""

    def count_phase(self) -> None:
        """Beats that share operators keep in step with each other. Others only keep their distance."""
        moves = self.ports.i_valid | self.phase.any() | bool(self.pipeline.placement.units)
        if len(self.phase):
            self.updates.append(self.phase.eq(Mux(self.phase == self.pipeline.ii - 1, 0, self.phase + moves)))

    def finish(self) -> Module:
        pipeline = self.pipeline
        for cell in pipeline.schedule.cells:
            if cell.node:
                self._place(cell, cell.node, pipeline.schedule.stage[cell])
        for number, (node, result, turns) in enumerate(self.units.values()):
            self._unit(node, result, turns, f"shared{number}")
        for stage, held in self.held.items():
            assert self.hold
            self.m.d.comb += held.eq(self._value(self.hold.args[0], stage))
        nodes = (node for node in pipeline.graph if not node.op.root)
        words: dict[str, list[Value]] = {name: [] for name in pipeline.traced.outputs}
        for _ in range(pipeline.lanes):
            for name, type in pipeline.traced.outputs.items():
                for _ in range(type.words):
                    words[name].append(fit(self._value(next(nodes), pipeline.latency), type.width, False))
        self.m.d.comb += [getattr(self.ports.o, name).eq(Cat(parts)) for name, parts in words.items()]
        with self.m.If(self.ports.enable):
            self.m.d.sync += self.updates
        return self.m

    def valid(self, stage: int) -> Value:
        return self._flag("valid", self.ports.i_valid, stage, reset_less=False)

    def _flag(self, name: str, port: Value, stage: int, *, reset_less: bool) -> Value:
        chain = self.flags.setdefault(name, [port])
        while len(chain) <= stage:
            chain.append(self._register(chain[-1], f"{name}_s{len(chain)}", reset_less=reset_less))
        return chain[stage]

    def _register(self, value: Value, name: str, *, reset_less: bool = True) -> Signal:
        register = Signal(value.shape(), name=name, reset_less=reset_less)
        self.updates.append(register.eq(value))
        return register

    def _history(self, stage: int, *, of_inputs: bool = True) -> History:
        """What moves on with each input, or else with each firing."""
        key = stage, of_inputs and self.hold is not None
        if key not in self.histories:
            step, firing = self.valid(stage) & self.ports.enable, None
            if self.pipeline.tentative:
                firing = step
                step = step & ~self._flag("tentative", self.ports.tentative, stage, reset_less=True)
            if key[1]:
                step &= ~self.held.setdefault(stage, Signal(name=f"held_s{stage}"))
            clear = self._flag("clear", self.ports.clear, stage, reset_less=True)
            restart = ResetSignal(allow_reset_less=True) | (step & clear)
            self.histories[key] = History(
                self.m, step, restart, stage, self.pipeline.target.shift_register, firing
            )
        return self.histories[key]

    def _history_of(self, node: Node | None, stage: int, *, of_inputs: bool = True) -> History:
        """`_history`, or in a crowded pipeline one with a step signal for `node` alone."""
        pipeline = self.pipeline
        if not (node and stage and pipeline.crowded and node in pipeline.stale):
            return self._history(stage, of_inputs=of_inputs)
        valid = self._register(self.valid(stage - 1), f"{self.names[node]}_{OWN}_valid", reset_less=False)
        reset = ResetSignal(allow_reset_less=True)
        return History(self.m, valid & self.ports.enable, reset, stage, pipeline.target.shift_register)

    def _shape(self, node: Node) -> tuple[int, bool]:
        return self.live[node].bit_length(), node.signed

    def _value(self, node: Node, stage: int, mask: int = ALL) -> Value:
        """`node` in `stage`, through as many registers as it takes. Only the bits in `mask` are right."""
        wires, mask = [], stored(node, mask)
        while node.op.is_wiring and mask:
            wires.append(node)
            ((node, mask),) = reads(node, mask)
        if node.is_const or not mask:
            value = Const(node.low if node.is_const else 0, Shape(node.width, node.signed))
        elif isinstance(node.op, ops.StaticInput):
            value = self._port(self.ports.statics, self.pipeline.traced.statics, node, node.op)
        else:
            value = self._carried(node, stage)
        for wire in reversed(wires):
            width, signed = self._shape(wire)
            value = fit(wire.op.logic(wire, [value], width), width, signed)
        return value

    def _carried(self, node: Node, stage: int) -> Value:
        cell, name, chain = self.chains[node]
        ready = self.pipeline.schedule.stage[cell] + cell.timing.latency
        ii = 1 if cell.steady else self.pipeline.ii
        age = min(stage - ready, 1) if cell.steady else ceil_div(stage - ready, ii)
        self.stops[node].add(stage)
        while age not in chain:
            oldest = max(built for built in chain if built < age)
            start, value = ready + oldest * ii, chain[oldest]
            if cycles := self._line_length(node, start, len(value)) * (ii == 1 and not cell.steady):
                line = f"{name}_s{start + cycles}"
                chain[oldest + cycles] = delay_line(self.m, value, cycles, self.ports.enable, line)
                continue
            # No other beat comes for `ii` cycles, so one register spans that many stages.
            own = f"_{OWN}" * ((node, start + 1) in self.twins)
            register = chain[oldest + 1] = Signal(
                value.shape(), name=f"{name}{own}_s{start + 1}", reset_less=True
            )
            self.updates.append(register.eq(Mux(self.valid(start), value, register) if ii > 1 else value))
        return chain[age]

    def _line_length(self, node: Node, stage: int, bits: int) -> int:
        """The stages from `stage` on that `node` waits in RAM. None in a shared kernel, which has no reset."""
        lengths = self.pipeline.target.delay_lines
        unread = min(stop for stop in self.stops[node] if stop > stage) - stage
        if not lengths or unread < lengths.start or bits < NARROWEST_LINE or isinstance(self.ports, _Body):
            return 0
        return min(unread, lengths[-1])

    def _port(self, group: object, types: dict[str, Type], node: Node, port: ops.Port) -> Value:
        type = types[port.name]
        start = (port.lane * type.words + port.word) * type.width
        return fit(getattr(group, port.name)[start : start + type.width], *self._shape(node))

    def _window(self, past: Past) -> list[Signal]:
        """The registers that hold the earlier tokens' word of `past`."""
        if (key := (past.name, past.word)) not in self.windows:
            reach = max(
                n.op.lane for n in self.live if isinstance(n.op, Past) and (n.op.name, n.op.word) == key
            )
            width, beat = self.pipeline.traced.inputs[past.name].width, getattr(self.ports.i, past.name)
            tokens = [token.word_select(past.word, width) for token in split(beat, self.pipeline.lanes)]
            assert self.window
            self.windows[key] = self.window.past(tokens, reach, identifier(f"{past.name}_{past.word}"))
        return self.windows[key]

    def _place(self, cell: Cell, node: Node, stage: int) -> None:
        name = self.names[node]
        if isinstance(node.op, KernelCall):
            self._call(cell, node, node.op, stage, name)
            return
        width, signed = self._shape(node)
        args = [self._value(arg, stage, mask) for arg, mask in reads(node, self.live[node])]
        if node in self.pipeline.crowded and stage:
            args[0] = self._register(self._value(node.args[0], stage - 1), f"{name}_{OWN}_control")
        value: Value
        if isinstance(node.op, ops.Update):
            self.next_states[node.op.state] = stage, fit(args[0], node.width, False)
            self._store_state(node.op.state)
            return
        if isinstance(node.op, ops.Hold):
            self.taken = self.valid(stage) & self.ports.enable & ~args[0][0]
            return
        if cell in self.pipeline.placement.units:
            if isinstance(node.op, ops.Mul):
                args = sorted(
                    ops.multiplicands(args, width), key=lambda arg: -len(arg) - (not arg.shape().signed)
                )
            value = self._borrow(cell, node, args)
        elif isinstance(node.op, ops.State):
            value = Signal(node.width, name=f"{name}_s{stage + cell.timing.latency}")
            self.states[node.op] = cell, value
            self._store_state(node.op)
        elif isinstance(node.op, Past):
            value = self._window(node.op)[node.op.lane - 1]
        elif isinstance(node.op, ops.Input):
            value = self._port(self.ports.i, self.pipeline.traced.inputs, node, node.op)
        elif isinstance(node.op, ops.Delay):
            word, cleared = fit(args[0], width, False), node not in self.pipeline.stale
            value = self._history_of(node, stage).delay(
                word, node.op.tokens, f"{name}_s{stage}", cleared=cleared
            )
        elif isinstance(node.op, ops.Count):
            value = self._history(stage).counter(*astuple(node.op))
        elif isinstance(node.op, ops.Lookup) and len(node.op.table) > MAX_MULTIPLEXED_TABLE:
            value = self._rom(node.op, args[0], width, name, registered=cell.timing.latency > 0)
        else:
            for _ in range(cell.timing.operands):
                stage += 1
                args = [self._register(arg, f"{name}_{OWN}_{n}_s{stage}") for n, arg in enumerate(args)]
            value = Signal(Shape(width, signed), name=f"{name}_s{stage}")
            self.m.d.comb += value.eq(self._logic(cell, node, args, stage))
            for extra in range(cell.timing.latency - cell.timing.operands):
                value = self._register(value, f"{name}_s{stage + extra + 1}")
        self.chains[node] = cell, name, {0: fit(value, width, signed)}

    def _store_state(self, key: ops.State) -> None:
        """Join a state's two ends, once both are placed."""
        if key not in self.states or key not in self.next_states:
            return
        (cell, kept), (stage, value) = self.states[key], self.next_states[key]
        reader = self._history(self.pipeline.schedule.stage[cell], of_inputs=False)
        distance, clocked = self.pipeline.distance * key.tokens, cell.timing.latency > 0
        initial = key.initial % (1 << len(kept))
        word, stored = self._history_of(cell.node, stage, of_inputs=False).keep(
            value, reader, distance, initial, clocked=clocked, cleared=cell.node not in self.pipeline.stale
        )
        self.m.d.comb += kept.eq(
            Mux(self._register(stored, "state_stored") if clocked else stored, word, initial)
        )

    def _borrow(self, cell: Cell, node: Node, args: Sequence[Value]) -> Signal:
        """The result of the shared operator that `cell` has in its own phase."""
        units = self.pipeline.placement.units
        if (unit := units[cell]) not in self.units:
            bits = max(self.pipeline.bits(c.node) for c, other in units.items() if c.node and other == unit)
            self.units[unit] = node, Signal(bits, name=f"shared{len(self.units)}_result"), {}
        _, result, turns = self.units[unit]
        turns[self.pipeline.schedule.stage[cell] % self.pipeline.ii] = args
        return result

    def _unit(self, node: Node, result: Signal, turns: dict[int, Sequence[Value]], name: str) -> None:
        args = [
            self._register(value, f"{name}_operand{n}") for n, value in enumerate(operands(turns, self.phase))
        ]
        if isinstance(node.op, KernelCall):
            value = self._instance(node.op, args, name, "")
        elif isinstance(node.op, ops.Lookup):
            value = self._rom(node.op, args[0], len(result), name, registered=True)
        else:
            timing = node.op.timing(node, ALL, self.pipeline.target, self.pipeline.budget)
            for _ in range(timing.operands):
                args = [self._register(arg, f"{name}_{OWN}_{n}") for n, arg in enumerate(args)]
            value = fit(args[0] * args[1], len(result), False)
            for extra in range(timing.latency - timing.operands):
                value = self._register(value, f"{name}_product{extra}")
        self.m.d.comb += result.eq(value)

    def _logic(self, cell: Cell, node: Node, args: Sequence[Value], stage: int) -> Value:
        pipeline, mask = self.pipeline, self.live[node]
        if not isinstance(node.op, ops.Linear):
            return node.op.logic(node, args, mask.bit_length())
        if node.op.compares(mask, pipeline.target, pipeline.budget):
            return node.op.top_bits(args, mask)
        readers = (edge.reader for edge in cell.outputs if pipeline.schedule.stage[edge.reader] == stage)
        feeds_adder = any(isinstance(reader.op, ops.Linear) for reader in readers)
        return node.op.logic(node, args, mask.bit_length(), padding=int(feeds_adder))

    def _rom(self, lookup: ops.Lookup, index: Value, width: int, name: str, *, registered: bool) -> Value:
        words = [entry % (1 << width) for entry in lookup.table]
        rom = self.m.submodules[f"{name}_rom"] = Memory(shape=width, depth=len(words), init=words)
        port = rom.read_port(domain="sync" if registered else "comb")
        self.m.d.comb += port.addr.eq(index)
        if registered:
            self.m.d.comb += port.en.eq(self.ports.enable)
        return port.data

    def _call(self, cell: Cell, node: Node, call: KernelCall, stage: int, name: str) -> None:
        body = self.pipeline.bodies[call.body]
        args = [self._value(a, stage + offset) for a, offset in zip(node.args, body.offsets, strict=True)]
        if cell in self.pipeline.placement.units:
            wire: Value = self._borrow(cell, node, args)
        else:
            wire = self._instance(call, args, name, f"_s{stage + body.latency}")
        widths = [type.width for type in body.traced.outputs.values() for _ in range(type.words)]
        starts = [0, *accumulate(widths)]
        for result in {edge.value: None for edge in cell.outputs}:
            assert isinstance(result.op, CallResult)
            value = fit(wire[starts[result.op.word] : starts[result.op.word + 1]], *self._shape(result))
            self.chains[result] = cell, f"{name}_{result.op.word}", {0: value}

    def _instance(self, call: KernelCall, args: Sequence[Value], name: str, suffix: str) -> Value:
        """A copy of a shared kernel, or of a Verilog module. Gives its outputs side by side."""
        body, words = self.pipeline.bodies[call.body], iter(args)
        ports = {"enable": self.ports.enable}
        for port, type in body.traced.inputs.items():
            ports[f"i_{port}"] = Cat(fit(next(words), type.width, False) for _ in range(type.words))
        results = {
            f"o_{port}": Signal(type.bits, name=identifier(f"{name}_{port}{suffix}"))
            for port, type in body.traced.outputs.items()
        }
        if module := body.traced.module:
            wires = {port[2:]: value for port, value in (ports | results).items() if port != "enable"}
            self.m.submodules[name] = module.instance(wires, self.ports.enable)
        elif self.modules is None:
            self.m.submodules[name] = copy = _Body(body, None)
            ends = {"_".join(map(str, path)): end for path, _, end in copy.signature.flatten(copy)}
            self.m.d.comb += [ends[port].eq(value) for port, value in ports.items()]
            self.m.d.comb += [result.eq(ends[port]) for port, result in results.items()]
        else:
            if body not in self.modules:
                self.modules[body] = Shared(body.traced.name, _Body(body, self.modules), reset=False)
            self.m.submodules[name] = self.modules[body].instance(**ports, **results)
        return Cat(results.values())
