"""The names of a pipeline's signals, and the way back from a name to the user's line."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilewright.hdl.verilog import identifier
from tilewright.hls.interface.insight import Origin
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node
from tilewright.hls.kernel.calls import KernelCall
from tilewright.hls.values.source import variable

if TYPE_CHECKING:
    from tilewright.hls.kernel.pipeline import Pipeline


def signal_names(pipeline: Pipeline) -> dict[Node, str]:
    """What each operation's signals start with. A stage number follows it."""
    names, seen = {}, Counter[str]()
    for node in (cell.node for cell in pipeline.schedule.cells if cell.node):
        if isinstance(node.op, ops.Input):
            base = identifier(node.op.name)
        else:
            base = identifier(f"{variable(node.line) if node.line else 't'}_{node.op.kind}")
        names[node] = f"{base}_{seen[base]}"
        seen[base] += 1
    return names


def locate(pipeline: Pipeline, path: Sequence[str]) -> Origin | None:
    """The operation behind the signal at `path` in the datapath."""
    nodes = {name: node for node, name in signal_names(pipeline).items()}
    ends = [match.end() for match in re.finditer(r"_\d+(?=_|$)", path[0])]
    node = next((nodes[path[0][:end]] for end in reversed(ends) if path[0][:end] in nodes), None)
    if node is None or node.line is None or not node.line.number:
        return None
    body = pipeline.bodies[node.op.body] if isinstance(node.op, KernelCall) and path[1:] else None
    return (body and locate(body, path[1:])) or Origin(str(node.line), node.line.text, node.op.label)
