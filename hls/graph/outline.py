"""A graph as reports see it."""

from collections.abc import Mapping, Sequence

from tilewright.formats.documents import Json
from tilewright.hdl.fifo import fifo_kind
from tilewright.hls.graph.graph import Edge, Graph
from tilewright.hls.graph.sizing import edge_name
from tilewright.hls.interface.insight import Origin


def report(graph: Graph, depths: Mapping[Edge, int]) -> Json:
    """See `Design.report`."""
    entries: dict[str, list[Json]] = {"kernels": []} | ({"buffers": []} if graph.memory_ports else {})
    entries["fifos"] = [
        {"edge": edge_name(edge), "depth": depth, "bits": edge.stream.layout.size, "kind": fifo_kind(depth)}
        for edge, depth in depths.items()
    ]
    for node in graph.nodes:
        for key, own in node.report().items():
            entries[key] = entries.get(key, []) + own
    return entries


def diagram(graph: Graph, depths: Mapping[Edge, int]) -> Json:
    """See `Design.diagram`."""
    nodes = [
        {
            "name": node.name,
            "kind": node.kind,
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
            return node.locate(path[1:])
        for part, what in (("fifo", "FIFO before"), ("fork", "fork after")):
            if path[0].startswith(f"{node.name}_{part}"):
                return Origin(str(node.line), node.line.text, f"{what} {node.name}")
    return None
