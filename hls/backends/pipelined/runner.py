"""A program's pipelines in hardware, which run in turn, once from reset."""

import functools
from collections.abc import Mapping

from amaranth.hdl import Cat, Module, Shape, Signal, Value

from tilewright.hls.backends.pipelined.compiled import Compiled
from tilewright.hls.backends.pipelined.pipeline import StepPipeline, plain_name
from tilewright.hls.backends.pipelined.sharing import SharedOperator, shared_uses
from tilewright.hls.backends.pipelined.storage import BufferStorage
from tilewright.hls.graph import Site
from tilewright.hls.interface.design import LINE_BITS
from tilewright.hls.ir.form import Buffer
from tilewright.hls.ir.graph import Node


def storage_names(compiled: Compiled) -> dict[Buffer, str]:
    return {each: f"array{n}_{plain_name(each.name)}" for n, each in enumerate(compiled.buffers)}


class Runner:
    """Adds itself to `m`, but does not build `storages`. `arguments` must hold still.

    `through` is high once the last step has left. A fault stops it early, and no step starts during `failed`.
    """

    def __init__(
        self,
        m: Module,
        compiled: Compiled,
        site: Site,
        arguments: Mapping[str, Value],
        storages: Mapping[Buffer, BufferStorage],
        failed: Value | None = None,
    ) -> None:
        plans = list(compiled.plans)
        fixed = {node: arguments[name] for name, node in compiled.program.arguments.items()}
        fixed |= {node: site.value(size) for node, size in compiled.sizes.items()}

        @functools.cache
        def variable(node: Node) -> Value:
            type = plans[0].type(node) if plans else node.type
            if node in fixed:
                return fixed[node]
            return Signal(Shape(type.width, type.signed), name=f"var_{plain_name(node.op.kind)}")

        self.variable = variable
        self.fault_line, self.faulted = Signal(LINE_BITS, name="fault_line"), Signal(name="faulted")
        part, busy = variable(compiled.part), list[Value]()
        stopped = self.faulted if failed is None else self.faulted | failed
        running = Signal(len(plans), name="running")
        operators = [(uses, SharedOperator(uses[0][0].operator(uses[0][1]))) for uses in shared_uses(plans)]
        shared = {use: operator for uses, operator in operators for use in uses}
        self.waits_for_input: list[Value] = []
        for number, (plan, locks) in enumerate(compiled.plans.items()):
            others = Cat(busy, *(running[n] for n in sorted(compiled.flow.revisited) if n > number))
            active = (part == number) & ~others.any() & ~stopped
            pipeline = StepPipeline(m, plan, locks, active, variable, storages, shared)
            busy.append(pipeline.busy)
            self.waits_for_input += pipeline.waits_for_input
            if plan.step.faults:
                with m.If(~self.faulted & (line := pipeline.fault_line()).any()):
                    m.d.sync += [self.fault_line.eq(line), self.faulted.eq(1)]
        m.d.comb += running.eq(Cat(busy))
        for number, (_, operator) in enumerate(operators):
            operator.build(m, f"shared{number}")
        self.through = ((part == len(plans)) | stopped) & ~Cat(busy).any()
