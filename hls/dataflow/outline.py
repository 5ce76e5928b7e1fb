"""A graph as reports see it."""

from collections.abc import Mapping, Sequence
from typing import Any

from tilewright.hdl.fifo import fifo_kind
from tilewright.hls.dataflow.graph import Edge, Graph
from tilewright.hls.dataflow.kernel_node import KernelNode
from tilewright.hls.insight import Origin
from tilewright.hls.kernel import naming


def diagram(graph: Graph, depths: Mapping[Edge, int]) -> dict[str, Any]:
    """See `Design.diagram`."""
    nodes = [
        {
            "name": node.name,
            "kind": type(node).__name__.removesuffix("Node").lower(),
            "role": node.role or "memory",
            "line": str(node.line),
            "source": node.line.text,
        }
        for node in graph.nodes
    ]
    edges = [
        {
            "from": edge.stream.node.name,
            "to": edge.consumer.name,
            "bits": edge.stream.layout.size,
            "depth": depths.get(edge, 0),
            "kind": fifo_kind(depths[edge]) if depths.get(edge) else None,
        }
        for edge in graph.edges
    ]
    return {"nodes": nodes, "edges": edges}


def locate(graph: Graph, path: Sequence[str]) -> Origin | None:
    """The line behind the signal at `path`, from the module that `graph` was built in."""
    if len(path) < 2:
        return None
    for node in sorted(graph.nodes, key=lambda node: -len(node.name)):
        if path[0] == node.name:
            inside = isinstance(node, KernelNode) and path[1] == "datapath" and path[2:]
            if inside and isinstance(node, KernelNode) and (found := naming.locate(node.pipeline, inside)):
                return found
            return Origin(str(node.line), node.line.text, f"control of {node.name}")
        for part, what in (("fifo", "FIFO before"), ("fork", "fork after")):
            if path[0].startswith(f"{node.name}_{part}"):
                return Origin(str(node.line), node.line.text, f"{what} {node.name}")
    return None
