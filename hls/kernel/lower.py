"""A scheduled graph as an Amaranth component."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from amaranth.hdl import Cat, Const, Module, ResetSignal, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from tilewright.hdl.verilog import Shared, identifier
from tilewright.hls.kernel.cells import Cell
from tilewright.hls.kernel.demand import ALL, reads, stored
from tilewright.hls.kernel.graph import Node, Op
from tilewright.hls.kernel.history import History
from tilewright.hls.kernel.operators import fit, logic
from tilewright.hls.kernel.source import variable
from tilewright.hls.types import Type

if TYPE_CHECKING:
    from tilewright.hls.kernel.pipeline import Pipeline

MAX_MULTIPLEXED_TABLE = 8
"""A longer table is written as a ROM."""


def _words(types: dict[str, Type], lanes: int = 1) -> wiring.Signature:
    return wiring.Signature({name: Out(type.bits * lanes) for name, type in types.items()})


class Datapath(wiring.Component):
    """A kernel's pipeline. It takes a beat in every cycle, and gives its results `latency` cycles later.

    Ports are flat, with lane 0 and word 0 lowest. Inputs must come straight from registers, and outputs leave
    from registers. While `enable` is low every register holds. `clear`, on a valid beat, makes that beat the
    last that history remembers: the next one starts afresh. `statics` must hold still while beats are inside.
    """

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        traced, lanes = pipeline.traced, pipeline.lanes
        super().__init__(
            {
                "enable": In(1, init=1),
                "i_valid": In(1),
                "i": In(_words(traced.inputs, lanes)),
                "statics": In(_words(traced.statics)),
                "clear": In(1),
                "o_valid": Out(1),
                "o": Out(_words(traced.outputs, lanes)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        lowering = _Lowering(self._pipeline, self, {})
        lowering.m.d.comb += self.o_valid.eq(lowering.valid(self._pipeline.latency))
        return lowering.finish()


class _Body(wiring.Component):
    """A shared kernel's pipeline: data alone, since its caller keeps track of which beats are valid."""

    def __init__(self, pipeline: Pipeline, modules: dict[Pipeline, Shared]) -> None:
        self._pipeline, self._modules = pipeline, modules
        traced = pipeline.traced
        super().__init__({"enable": In(1), "i": In(_words(traced.inputs)), "o": Out(_words(traced.outputs))})

    def elaborate(self, platform: Any) -> Module:
        return _Lowering(self._pipeline, self, self._modules).finish()


class _Lowering:
    def __init__(self, pipeline: Pipeline, ports: Any, modules: dict[Pipeline, Shared]) -> None:
        self.m, self.pipeline, self.ports, self.modules = Module(), pipeline, ports, modules
        self.live = pipeline.live
        self.updates: list[Any] = []
        """The assignments to every register that `enable` freezes."""
        self.names: Counter[str] = Counter()
        self.chains: dict[Node, tuple[Cell, str, list[Value]]] = {}
        """For each value, its cell, its name, and its copies in the stages from the one it appears in."""
        self.flags: dict[str, list[Value]] = {}
        self.histories: dict[int, History] = {}

    def finish(self) -> Module:
        pipeline = self.pipeline
        for cell in pipeline.schedule.cells:
            if cell.node:
                self._place(cell, cell.node, pipeline.schedule.stage[cell])
        nodes = iter(pipeline.graph)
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

    def _history(self, stage: int) -> History:
        if stage not in self.histories:
            step = self.valid(stage) & self.ports.enable
            clear = self._flag("clear", self.ports.clear, stage, reset_less=True)
            restart = ResetSignal(allow_reset_less=True) | (step & clear)
            self.histories[stage] = History(self.m, step, restart, stage, self.pipeline.target.shift_register)
        return self.histories[stage]

    def _shape(self, node: Node) -> tuple[int, bool]:
        return self.live[node].bit_length(), node.signed

    def _name(self, node: Node) -> str:
        if node.op is Op.INPUT:
            base = identifier(node.attr[0])
        else:
            operation = "add" if node.op is Op.LINEAR else node.attr.name if node.op is Op.CALL else node.op
            base = identifier(f"{variable(node.line) if node.line else 't'}_{operation}")
        self.names[base] += 1
        return f"{base}_{self.names[base] - 1}"

    def _value(self, node: Node, stage: int, mask: int = ALL) -> Value:
        """`node` in `stage`, through as many registers as it takes. Only the bits in `mask` are right."""
        wires, mask = [], stored(node, mask)
        while node.is_wiring and mask:
            wires.append(node)
            ((node, mask),) = reads(node, mask)
        if node.op is Op.CONST or not mask:
            value = Const(node.low if node.op is Op.CONST else 0, Shape(node.width, node.signed))
        elif node.op is Op.STATIC:
            value = self._port(self.ports.statics, self.pipeline.traced.statics, node)
        else:
            value = self._carried(node, stage)
        for wire in reversed(wires):
            width, signed = self._shape(wire)
            value = fit(logic(wire, [value], width), width, signed)
        return value

    def _carried(self, node: Node, stage: int) -> Value:
        cell, name, chain = self.chains[node]
        ready = self.pipeline.schedule.stage[cell] + cell.timing.latency
        age = min(stage - ready, 1) if cell.steady else stage - ready
        while len(chain) <= age:
            chain.append(self._register(chain[-1], f"{name}_s{ready + len(chain)}"))
        return chain[age]

    def _port(self, group: Any, types: dict[str, Type], node: Node) -> Value:
        name, index, lane = node.attr
        start = (lane * types[name].words + index) * types[name].width
        return fit(getattr(group, name)[start : start + types[name].width], *self._shape(node))

    def _place(self, cell: Cell, node: Node, stage: int) -> None:
        name = self._name(node)
        if node.op is Op.CALL:
            self._call(cell, node, stage, name)
            return
        width, signed = self._shape(node)
        args = [self._value(arg, stage, mask) for arg, mask in reads(node, self.live[node])]
        if node.op is Op.INPUT:
            value = self._port(self.ports.i, self.pipeline.traced.inputs, node)
        elif node.op is Op.DELAY:
            value = self._history(stage).delay(fit(args[0], width, False), node.attr, f"{name}_s{stage}")
        elif node.op is Op.COUNT:
            value = self._history(stage).counter(*node.attr)
        elif node.op is Op.LOOKUP and len(node.attr) > MAX_MULTIPLEXED_TABLE:
            value = self._rom(node, args[0], name, registered=cell.timing.latency > 0)
        else:
            value = Signal(Shape(width, signed), name=f"{name}_s{stage}")
            self.m.d.comb += value.eq(logic(node, args, width, chained=self._feeds_adder(cell, stage)))
            for extra in range(cell.timing.latency):
                value = self._register(value, f"{name}_s{stage + extra + 1}")
        self.chains[node] = cell, name, [fit(value, width, signed)]

    def _feeds_adder(self, cell: Cell, stage: int) -> bool:
        readers = (edge.reader for edge in cell.outputs if self.pipeline.schedule.stage[edge.reader] == stage)
        return any(reader.node and reader.node.op is Op.LINEAR for reader in readers)

    def _rom(self, node: Node, index: Value, name: str, *, registered: bool) -> Value:
        width = self.live[node].bit_length()
        words = [entry % (1 << width) for entry in node.attr]
        rom = self.m.submodules[f"{name}_rom"] = Memory(shape=width, depth=len(words), init=words)
        port = rom.read_port(domain="sync" if registered else "comb")
        self.m.d.comb += port.addr.eq(index)
        if registered:
            self.m.d.comb += port.en.eq(self.ports.enable)
        return port.data

    def _call(self, cell: Cell, node: Node, stage: int, name: str) -> None:
        body = self.pipeline.bodies[node.attr]
        if body not in self.modules:
            self.modules[body] = Shared(body.traced.name, _Body(body, self.modules), reset=False)
        args = iter(
            [self._value(a, stage + offset) for a, offset in zip(node.args, body.offsets, strict=True)]
        )
        ports, results = {"enable": self.ports.enable}, []
        for port, type in body.traced.inputs.items():
            ports[f"i_{port}"] = Cat(fit(next(args), type.width, False) for _ in range(type.words))
        for port, type in body.traced.outputs.items():
            wire = ports[f"o_{port}"] = Signal(
                type.bits, name=identifier(f"{name}_{port}_s{stage + body.latency}")
            )
            results += [wire[start : start + type.width] for start in range(0, type.bits, type.width)]
        self.m.submodules[name] = self.modules[body].instance(**ports)
        for result in {edge.value: None for edge in cell.outputs}:
            value = fit(results[result.attr], *self._shape(result))
            self.chains[result] = cell, f"{name}_{result.attr}", [value]
