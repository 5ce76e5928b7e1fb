"""What the compiler decided for a kernel, as JSON values."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from tilewright.hls.kernel.cells import carry_start
from tilewright.hls.kernel.graph import Node, Op

if TYPE_CHECKING:
    from tilewright.hls.kernel.pipeline import Pipeline

_NAMES = {Op.MUL: "multiply", Op.LESS: "compare", Op.EQUAL: "compare", Op.COUNT: "position"}


def operation(node: Node) -> str:
    """What a person would call `node`."""
    if node.op is Op.LINEAR:
        return {1: "add_constant" if node.attr[1] else "negate", 2: "add", 3: "add3"}[len(node.args)]
    return f"call {node.attr.name}" if node.op is Op.CALL else _NAMES.get(node.op, str(node.op))


def describe(pipeline: Pipeline) -> dict[str, Any]:
    called = dict.fromkeys(node.attr for node in _nodes(pipeline) if node.op is Op.CALL)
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
    return [cell.node for cell in pipeline.schedule.cells if cell.node and cell.node.op is not Op.INPUT]


def _totals(pipeline: Pipeline) -> tuple[Counter[str], int]:
    """The operators and about how many LUTs they take, with those of shared kernels once for each call."""
    operators: Counter[str] = Counter()
    luts = 0
    inner: dict[Any, tuple[Counter[str], int]] = {}
    # Of the operations that share an operator, one stands for it.
    owners = {unit: cell.node for cell, unit in pipeline.placement.units.items()}
    borrowers = {cell.node for cell in pipeline.placement.units} - set(owners.values())
    for node in _nodes(pipeline):
        if node in borrowers:
            luts += sum(arg.width for arg in node.args) // 3
        elif node.op is Op.CALL:
            if node.attr not in inner:
                inner[node.attr] = _totals(pipeline.bodies[node.attr])
            operators += inner[node.attr][0]
            luts += inner[node.attr][1]
        else:
            operators[operation(node)] += 1
            luts += _luts(node, pipeline.live[node])
    return operators, luts


def _luts(node: Node, mask: int) -> int:
    match node.op:
        case Op.LINEAR:
            return max(mask.bit_length() - carry_start(node), 0) * max(
                sum(a.width > 1 for a in node.args) - 1, 0
            )
        case Op.MUL | Op.DELAY | Op.STATE | Op.UPDATE:
            return 0
        case Op.LESS | Op.EQUAL | Op.ROUND:
            return -(-max(arg.width for arg in node.args) // 3)
        case Op.LOOKUP:
            return mask.bit_count() * -(-len(node.attr) // 64)
    return mask.bit_count()


def _stages(pipeline: Pipeline) -> list[dict[str, Any]]:
    """Each stage's operations. Those of one kind from one line count together, with the widest's bits."""
    stages: list[dict[Any, dict[str, Any]]] = [{} for _ in range(pipeline.latency + 1)]
    for cell in pipeline.schedule.cells:
        if (node := cell.node) and node.op is not Op.INPUT:
            entry = stages[pipeline.schedule.stage[cell]].setdefault(
                (operation(node), node.line),
                {
                    "operation": operation(node),
                    "count": 0,
                    "bits": 0,
                    "line": str(node.line),
                    "source": node.line.text if node.line else "",
                },
            )
            bits = sum(t.bits for t in node.attr.outputs.values()) if node.op is Op.CALL else 0
            entry["count"] += 1
            entry["bits"] = max(entry["bits"], bits or pipeline.live[node].bit_length())
    stages = stages if stages[-1] else stages[:-1]
    return [{"stage": index, "operations": list(stage.values())} for index, stage in enumerate(stages)]
