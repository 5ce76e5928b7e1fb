"""Which of a stream's handshake signals a graph needs, where its socket lets it do without `ready` and `last`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilewright.errors import InputError
from tilewright.hls.graph.framing import Counts, is_variable
from tilewright.hls.graph.node import Node
from tilewright.hls.values.expr import Settings

if TYPE_CHECKING:
    from tilewright.hls.graph.graph import Edge, Graph


def needs_last(nodes: Sequence[Node]) -> bool:
    """Whether the ends of packets change what `nodes` give, or when."""

    def may_end_within_a_firing(node: Node) -> bool:
        return not (node.in_step or node.sets_own_rate) and any(is_variable(s.order) for s in node.inputs)

    return any(node.needs_last or node.framing.video or may_end_within_a_firing(node) for node in nodes)


def check_whole_firings(traffic: dict[Node, Counts], settings: Settings) -> None:
    """With no `last`, the tokens of a partial beat or group would wait for more."""
    for node, counts in traffic.items():
        whole = max(node.block(settings), node.framing.lanes)
        if not node.framing.variable and (counts[-1] % whole or counts[-1] % node.framing.lanes):
            raise InputError(
                f"{node.name} takes {whole} tokens at a time and gets {counts[-1]}, and no port marks the end of a "
                f"packet. Give it {counts[-1] + -counts[-1] % whole}, or add -p last=true."
            )


def in_step_from_ports(graph: Graph) -> dict[Node, set[Node]]:
    """The nodes that give each beat a fixed time after the ports took it, if nothing stalls. With those ports."""
    found: dict[Node, set[Node]] = {}
    for node in graph.nodes:
        if node.in_step and all(source.node in found for source in node.inputs):
            found[node] = set().union(*(found[source.node] for source in node.inputs)) or {node}
    return found


def is_unstalled(graph: Graph) -> bool:
    """Whether no beat ever waits, as long as the outputs are always taken and the inputs that meet come together."""
    if graph.platform.ready or graph.is_gated or not all(node.keeps_up for node in graph.nodes):
        return False
    steady = in_step_from_ports(graph)
    joins = [node for node in graph.nodes if len(node.inputs) > 1]
    if not all(source.node in steady for node in joins for source in node.inputs):
        return False
    met = (set().union(*(steady[source.node] for source in node.inputs)) for node in joins)
    return len(graph.sources) == 1 or any(len(each) == len(graph.sources) for each in met)


def never_held(graph: Graph) -> set[Node]:
    """The nodes whose outputs are always taken."""
    found: set[Node] = set()
    for node in () if graph.platform.ready else reversed(graph.nodes):
        readers = [edge.consumer for edge in graph.leaving(node)]
        if graph.is_unstalled or all(r in found and r.keeps_up and len(r.inputs) == 1 for r in readers):
            found.add(node)
    return found


def arrivals(graph: Graph) -> dict[Node, int]:
    """Of an unstalled graph: the cycle in which each node takes its beat, counted from the ports.

    If all nodes are in step, the outputs leave together.
    """
    times: dict[Node, int] = {}
    for node in graph.nodes:
        times[node] = max((times[source.node] + source.node.latency for source in node.inputs), default=0)
    if all(node.in_step for node in graph.nodes):
        end = max(times[sink] + sink.latency for sink in graph.sinks)
        times |= {sink: end - sink.latency for sink in graph.sinks}
    return times


def balancing_delays(graph: Graph) -> dict[Edge, int]:
    """The registers on each edge of an unstalled graph, which stand in for its FIFOs."""
    times = arrivals(graph)
    return {e: times[e.consumer] - times[e.stream.node] - e.stream.node.latency for e in graph.edges}


def fixed_latency(graph: Graph) -> int | None:
    """The clock edges from the one that takes an input to the one that takes its results."""
    if not graph.is_unstalled or not all(node.in_step for node in graph.nodes):
        return None
    return arrivals(graph)[graph.sinks[0]] + graph.sinks[0].latency
