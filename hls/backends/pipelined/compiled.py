"""The row of passes, from a transformed program to its pipelines."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from tilewright.hls.analysis.live_bits import live_bits
from tilewright.hls.backends.pipelined.beats import BeatPlan
from tilewright.hls.backends.pipelined.fills import stores_of
from tilewright.hls.backends.pipelined.flow import Flow, flow_of
from tilewright.hls.backends.pipelined.interlocks import Interlock, interlocks
from tilewright.hls.backends.pipelined.schedule import StepSchedule
from tilewright.hls.backends.pipelined.steps import Step
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import (
    Body,
    Buffer,
    Element,
    Fill,
    Place,
    Program,
    Put,
    Statement,
    rewritten,
    walk,
)
from tilewright.hls.ir.graph import ALL, Node, Operation
from tilewright.hls.ir.ops import Apply, RegisterValue
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.platform import Platform


@dataclass(eq=False)
class Compiled:
    program: Program
    flow: Flow
    buffers: list[Buffer]
    part: Node
    """The number of the pipeline that runs. One past the last means that the program has ended."""
    final: dict[Buffer, Node]
    """For each output that leaves early, the variable that counts the elements that may."""
    plans: dict[StepSchedule, list[Interlock]]
    bus: int
    fills: dict[Statement, Body]
    """What stands for each `Fill` in the flow."""

    @property
    def can_fault(self) -> bool:
        return any(plan.step.faults for plan in self.plans)

    @property
    def loaded(self) -> list[Buffer]:
        """The inputs that come on chip whole."""
        return [buffer for buffer in self.program.inputs if buffer.place is not Place.MEMORY]

    @property
    def drained(self) -> dict[str, Buffer]:
        """The outputs that are made on chip."""
        return {name: each for name, each in self.program.outputs.items() if each.place is not Place.MEMORY}

    @property
    def sizes(self) -> dict[Node, Expr]:
        """The expressions of registers that the steps read."""
        nodes = (node for plan in self.plans for node in plan.step.nodes)
        return {node: node.op.expr for node in nodes if isinstance(node.op, RegisterValue)}

    def beats(self, buffer: Buffer, *, loading: bool) -> BeatPlan:
        sites = [site for plan in self.plans for site in plan.stage if site.in_memory]
        alone = len(self.loaded if loading else self.drained) == 1 and all(
            site.writes == loading for site in sites
        )
        return BeatPlan.of(buffer, self.bus, loading=loading, alone=alone)


def _live_bits(steps: list[Step], final: dict[Buffer, Node]) -> dict[Node, int]:
    roots, sources = [(node, ALL) for node in final.values()], defaultdict[Node, list[Node]](list)
    for step in steps:
        whole = (*step.logic.flags, *step.enables.values(), *(flag for flag, _ in step.faults), step.part)
        roots += [(node, ALL) for node in whole]
        for site in (*step.reads, *step.writes):
            if isinstance(site.store, Node):
                sources[site.store if site.writes else site.value].append(
                    site.value if site.writes else site.store
                )
            elif site.writes and site.address:
                roots += [(site.address, ALL), (site.value, (1 << site.store.type.width) - 1)]
                roots += [(site.mask, ALL)] if site.mask else []
    return live_bits(roots, sources)


@ex.repeatable()
def compile_program(program: Program, platform: Platform, bus: int, margin: float = 0) -> Compiled:
    fills: dict[Statement, Body] = {
        each: stores_of(each) for each in walk(program.body) if isinstance(each, Fill)
    }
    flow = flow_of(rewritten(program.body, fills.get))
    buffers = list(
        dict.fromkeys([*program.buffers, *(each.buffer for each in flow.code if isinstance(each, Element))])
    )
    part, fixed = ex.variable("part", (0, len(flow.parts) - 1)), set(program.arguments.values())
    final = {
        put.buffer: ex.variable(
            f"{put.buffer.name}_final", (0, put.rows.high * put.buffer.size // put.buffer.sizes[0])
        )
        for put in flow.code
        if isinstance(put, Put)
    }

    has_lanes = any(each.packing for each in buffers) or any(
        getattr(each, "lanes", 1) > 1 for each in flow.loops
    )

    def scheduled(split: set[Node]) -> list[StepSchedule]:
        steps = [Step(flow, number, part, final, fixed, split) for number in range(len(flow.parts) - 1)]
        live = _live_bits(steps, final)
        users = Counter[Operation](
            op for step in steps for op in {n.op for n in step.nodes if isinstance(n.op, Apply)}
        )
        return [StepSchedule(step, live, platform, users if has_lanes else None, margin) for step in steps]

    plans = scheduled(set())
    # A variable that is written long after it is read may be needed early on one path only. That is no help if
    # whether it is written depends on it.
    late = {
        write.store
        for plan in plans
        for write in plan.writes
        if isinstance(write.store, Node) and not write.store.format and write.value.args
        if write.store not in (part, *flow.states)
        for read in plan.users[write.store]
        if not read.writes and plan.stage[write] > plan.stage[read] + 1
        if read.value not in ex.in_order([plan.step.enables[write]])
    }
    plans = scheduled(late) if late else plans
    return Compiled(
        program, flow, buffers, part, final, {plan: list(interlocks(plan)) for plan in plans}, bus, fills
    )
