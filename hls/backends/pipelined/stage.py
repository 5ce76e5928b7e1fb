"""What the two kinds of procedure that lie among streams share."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
from amaranth.hdl import ClockDomain, ClockSignal, DomainRenamer, Module, ResetSignal, Signal, Value

from tilewright.formats.documents import Json
from tilewright.hls.backends.pipelined.compiled import Compiled, compile_program
from tilewright.hls.backends.pipelined.model import StepRun
from tilewright.hls.backends.pipelined.node import program_report
from tilewright.hls.backends.pipelined.runner import Runner
from tilewright.hls.backends.pipelined.storage import BufferStorage
from tilewright.hls.backends.pipelined.timing import profile
from tilewright.hls.graph import Node, Ports, Run, Site, Stream
from tilewright.hls.graph.derived import shape_of
from tilewright.hls.graph.graph import Graph
from tilewright.hls.interface.design import LINE_BITS, Reading
from tilewright.hls.ir.form import Buffer, Fault, Program
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.ieee import from_bits
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Unsigned

ELEMENT_BUS = 8
"""As the width of the bus, it makes each beat one element."""


class ProcedureStage(Node):
    """Runs `program` again and again. If that can fault, a status register has the line of the first fault."""

    compiled: Compiled
    is_measured = True
    _works: Value
    """From `build`: high while the program runs."""

    def __init__(
        self, name: str, inputs: Sequence[Stream], program: Program, registers: Mapping[str, TypedRegister]
    ) -> None:
        super().__init__(name, inputs)
        self.program, self.registers = program, registers

    def in_graph(self, graph: Graph, name: str, inputs: Sequence[Stream]) -> Self:
        node = super().in_graph(graph, name, inputs)
        node.compiled = compile_program(
            self.program, graph.platform, ELEMENT_BUS, graph.platform.margin(name)
        )
        if node.compiled.can_fault:
            doc = f"The source line of the first fault in {name}, or 0"
            node.reading = Reading(f"{name}_error_line", Unsigned(LINE_BITS), 0, doc)
        return node

    def expressions(self) -> Iterable[Expr]:
        return [register.words[0] for register in self.registers.values()]

    def report(self) -> dict[str, list[Json]]:
        return program_report(self.compiled, {})

    def activity(self, ports: Ports) -> list[Value]:
        return [self._works, *super().activity(ports)[1:]]

    def settings(self, run: Run) -> dict[str, object]:
        """The values of the arguments that are registers."""
        return {
            name: from_bits(np.asarray(r.value(run.settings)), r.type).item()
            for name, r in self.registers.items()
        }

    def note(self, run: Run, faults: Sequence[Fault]) -> None:
        if self.reading:
            run.readings[self.reading.name] = faults[0].line.number if faults else 0
        if faults and not run.fault:
            run.fault = faults[0].line.number, str(faults[0])

    def cycles_of(self, steps: StepRun) -> int:
        """Of one run whose inputs are there."""
        at_hand = {each: _Always() for each in self.compiled.buffers}
        return profile(self.compiled, steps.steps, 0, at_hand, {}).end

    def run_from(
        self,
        m: Module,
        site: Site,
        halted: Value,
        storages: Mapping[Buffer, BufferStorage],
        scalars: Mapping[str, Value],
    ) -> Runner:
        """Adds the pipelines, which start afresh when `halted` falls, and the buffers that are only the program's."""
        # A domain of its own, since `ResetInserter` would not reach shared modules.
        m.domains.run = domain = ClockDomain(local=True)
        m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(ResetSignal(allow_reset_less=True) | halted)]
        arguments, inner = {}, Module()
        for name, node in self.program.arguments.items():
            arguments[name] = Signal(shape_of(node.type), name="argument")
            given = scalars[name] if name in scalars else site.value(self.registers[name].words[0])
            m.d.comb += arguments[name].eq(given)
        runner = Runner(inner, self.compiled, site, arguments, storages, halted)
        for buffer, storage in storages.items():
            if buffer not in (*self.program.inputs, *self.program.outputs.values()):
                storage.build(inner)
        m.submodules.program = DomainRenamer("run")(inner)
        if self.reading:
            site.readings[self.reading.name] = line = Signal(LINE_BITS, name="error_line")
            with m.If(site.restarts[self.reading.name] | (line == 0)):
                m.d.sync += line.eq(runner.fault_line)
        return runner


class _Always(list[int]):
    """Says of every element that it arrived in cycle 0."""

    def __getitem__(self, address: object) -> int:  # type: ignore[override]
        return 0
