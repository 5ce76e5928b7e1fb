"""The row of passes, from a program to its pipelines."""

from dataclasses import dataclass

from tilewright.hls.procedures.flow import Flow, flow_of
from tilewright.hls.procedures.interlocks import Interlock, interlocks
from tilewright.hls.procedures.loops import reshape, to_thread
from tilewright.hls.procedures.program import Access, Array, Load, Program, variable
from tilewright.hls.procedures.ranges import bound, prune
from tilewright.hls.procedures.schedule import Schedule
from tilewright.hls.procedures.steps import Step
from tilewright.hls.procedures.terms import Term, in_order
from tilewright.hls.procedures.widths import needed_bits
from tilewright.hls.values.platform import Platform


@dataclass(eq=False)
class Compiled:
    program: Program
    flow: Flow
    arrays: list[Array]
    part: Term
    """The number of the pipeline that runs. One past the last means that the program has ended."""
    plans: dict[Schedule, list[Interlock]]
    bus: int

    @property
    def can_fault(self) -> bool:
        return any(plan.step.faults for plan in self.plans)

    def output_lanes(self, array: Array) -> int:
        """The elements that leave in a clock."""
        lanes = min(array.lanes, max(self.bus // (8 * array.type.dtype.itemsize), 1))
        return 1 if array.size % lanes or array.in_registers else lanes


def compile_program(program: Program, platform: Platform, bus: int) -> Compiled:
    body = program.body
    for rewrite in (prune, bound, prune, reshape):
        rewrite(body)
    flow = flow_of(body, to_thread(body, flow_of(body)))
    accesses = [statement for statement in flow.code if isinstance(statement, Access)]
    arrays = list(
        dict.fromkeys([*program.inputs, *program.outputs.values(), *(access.array for access in accesses)])
    )
    read = {access.array for access in accesses if isinstance(access, Load)}
    for array in program.outputs.values():
        if array not in read and array.lanes == 1 and not array.in_registers:
            array.lanes = max(bus // (8 * array.type.dtype.itemsize), 1)

    part, fixed = variable("part", (0, len(flow.parts) - 1)), set(program.arguments.values())

    def scheduled(split: set[Term]) -> list[Schedule]:
        steps = [Step(flow, number, part, fixed, split) for number in range(len(flow.parts) - 1)]
        needed = needed_bits(steps)
        return [Schedule(step, needed, platform) for step in steps]

    plans = scheduled(set())
    # A variable that is written long after it is read may be needed early on one path only. That is no help if
    # whether it is written depends on it.
    late = {
        write.store
        for plan in plans
        for write in plan.writes
        for read in plan.reads
        if read.store is write.store and isinstance(write.store, Term) and not write.store.format
        if plan.stage[write] > plan.stage[read] + 1
        and write.value.args
        and write.store not in (part, plan.step.state)
        if read.value not in in_order([plan.step.enables[write]])
    }
    plans = scheduled(late) if late else plans
    return Compiled(program, flow, arrays, part, {plan: list(interlocks(plan)) for plan in plans}, bus)
