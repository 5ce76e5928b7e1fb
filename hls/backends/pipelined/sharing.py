"""Pipelines run one after another, so one large operator can serve them all."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from amaranth.hdl import Cat, Module, Signal, Value

from tilewright.hls.backends.pipelined.schedule import FEW_USES, LEAST_SHARED_LATENCY, MOST_USES, StepSchedule
from tilewright.hls.backends.pipelined.storage import one_of
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node
from tilewright.hls.kernel import Pipeline

Use = tuple[StepSchedule, Node]


def shared_uses(plans: Iterable[StepSchedule]) -> list[list[Use]]:
    """For each operator that is shared, a node of each pipeline that uses it. No schedule changes for this."""
    groups: dict[tuple[Pipeline, int], list[Use]] = defaultdict(list)
    for plan in plans:
        counts = Counter[Pipeline]()
        for node in (
            node for node in plan.nodes if isinstance(node.op, ops.Apply) and _has_time(plan, node, FEW_USES)
        ):
            kind = plan.operator(node)
            groups[kind, counts[kind]].append((plan, node))
            counts[kind] += 1
    parts: list[list[Use]] = []
    for uses in groups.values():
        is_wide = len(uses) > FEW_USES and all(_has_time(*use, MOST_USES) for use in uses)
        most = MOST_USES if is_wide else FEW_USES
        parts += [uses[n : n + most] for n in range(0, len(uses), most)]
    return [uses for uses in parts if len(uses) > 1]


def _has_time(plan: StepSchedule, node: Node, uses: int) -> bool:
    """Whether the operands can pass a multiplexer in the stage before the operator's first."""
    due = (plan.start[node] - 1, plan.budget - plan.target.choice(uses))
    early = due[0] >= 0 and all(plan.is_steady(arg) or plan.ready.get(arg, due) <= due for arg in node.args)
    return early and plan.costs[node].latency >= LEAST_SHARED_LATENCY


def _chosen(options: Sequence[tuple[Value, Value]]) -> Value:
    """As `one_of`, but a tree, since at most one flag is set."""
    if len(options) <= FEW_USES:
        return one_of(options)
    groups = (options[n : n + FEW_USES] for n in range(0, len(options), FEW_USES))
    return one_of([(Cat(flag for flag, _ in group).any(), one_of(group)) for group in groups])


class SharedOperator:
    """An operator behind one set of operand registers. A pipeline that is not running has no step, and never stalls."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.operator = pipeline.datapath()
        self.operands: list[tuple[Value, dict[str, Value]]] = []
        """Of each user, whether it has a step in the stage before, and that step's operands."""
        self.controls: list[Sequence[Value]] = []
        """Of each user, whether the operands may move in, whether a step starts, and whether the stages move on."""

    def build(self, m: Module, name: str) -> None:
        m.submodules[name] = operator = self.operator
        takes, starts, moves = (Cat(each) for each in zip(*self.controls, strict=True))
        m.d.comb += [operator.i_valid.eq(starts.any()), operator.enable.eq(moves.all())]
        for port in self.operands[0][1]:
            held = Signal(len(Value.cast(getattr(operator.i, port))), name=f"{name}_{port}", reset_less=True)
            m.d.comb += getattr(operator.i, port).eq(held)
            with m.If(takes.all()):
                m.d.sync += held.eq(_chosen([(valid, given[port]) for valid, given in self.operands]))
