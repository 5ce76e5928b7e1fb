"""What the compiler decided for a kernel, as JSON values."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node
from tilewright.hls.kernel.calls import KernelCall

if TYPE_CHECKING:
    from tilewright.hls.kernel.pipeline import Pipeline

Json = dict[str, Any]


def describe(pipeline: Pipeline) -> Json:
    called = dict.fromkeys(node.op.body for node in _nodes(pipeline) if isinstance(node.op, KernelCall))
    operators, luts = _totals(pipeline)
    return {
        "name": pipeline.traced.name,
        "ii": pipeline.ii,
        "recurrence": [{"line": str(line), "source": line.text} for line in pipeline.placement.recurrence],
        "latency": pipeline.latency,
        "lanes": pipeline.lanes,
        "channels": pipeline.channels,
        "operators": dict(sorted(operators.items())),
        "estimate": {"luts": luts, "ffs": pipeline.register_bits, "dsps": operators["multiply"]},
        "stages": _stages(pipeline),
        "shared": [describe(pipeline.bodies[body]) for body in called],
    }


def _nodes(pipeline: Pipeline) -> list[Node]:
    return [cell.node for cell in pipeline.schedule.cells if cell.node and not isinstance(cell.op, ops.Input)]


def _totals(pipeline: Pipeline) -> tuple[Counter[str], int]:
    """The operators and about how many LUTs they take, with those of shared kernels once for each call."""
    operators: Counter[str] = Counter()
    luts = 0
    inner: dict[object, tuple[Counter[str], int]] = {}
    # Of the operations that share an operator, one stands for it.
    owners = {unit: cell.node for cell, unit in pipeline.placement.units.items()}
    borrowers = {cell.node for cell in pipeline.placement.units} - set(owners.values())
    for node in _nodes(pipeline):
        if node in borrowers:
            luts += sum(arg.width for arg in node.args) // 3
        elif isinstance(node.op, KernelCall):
            if node.op.body not in inner:
                inner[node.op.body] = _totals(pipeline.bodies[node.op.body])
            operators += inner[node.op.body][0]
            luts += inner[node.op.body][1]
        else:
            operators[node.op.label] += 1
            luts += node.op.luts(node, pipeline.live[node])
    return operators, luts


def _stages(pipeline: Pipeline) -> list[Json]:
    """Each stage's operations. Those of one kind from one line count together, with the widest's bits."""
    stages: list[dict[object, Json]] = [{} for _ in range(pipeline.latency + 1)]
    for cell in pipeline.schedule.cells:
        if (node := cell.node) and not isinstance(node.op, ops.Input):
            key, source = (node.op.label, node.line), node.line.text if node.line else ""
            blank = dict(operation=node.op.label, count=0, bits=0, line=str(node.line), source=source)
            entry = stages[pipeline.schedule.stage[cell]].setdefault(key, blank)
            entry["count"] += 1
            entry["bits"] = max(entry["bits"], pipeline.bits(node))
    stages = stages if stages[-1] else stages[:-1]
    return [{"stage": index, "operations": list(stage.values())} for index, stage in enumerate(stages)]
