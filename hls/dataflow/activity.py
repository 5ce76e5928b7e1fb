"""What each process is doing in a cycle, as a signal that a bench can watch. Synthesis removes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from amaranth.hdl import Cat, Const, Module, Signal, Value

from tilewright.hdl.streams import fired
from tilewright.hls.insight import Lane

if TYPE_CHECKING:
    from tilewright.hls.dataflow.graph import Graph, Node, Ports

SIGNAL = "activity"


def lanes(graph: Graph) -> tuple[Lane, ...]:
    return tuple(
        Lane(node.name, node.role, ("working", *_reasons(graph, node))) for node in graph.nodes if node.role
    )


def add_activity(m: Module, graph: Graph, ports: Mapping[Node, Ports]) -> None:
    """Drive the signal that `lanes` describes."""
    bits = []
    for node in (node for node in graph.nodes if node.role):
        earlier: Value = Const(0)
        for condition in _conditions(m, node, ports[node]):
            bits.append(condition & ~earlier)
            earlier = earlier | condition
    m.d.comb += Signal(len(bits), name=SIGNAL).eq(Cat(bits))


def _reasons(graph: Graph, node: Node) -> list[str]:
    readers = {edge.consumer.name: None for output in node.outputs for edge in graph.readers[output]}
    held = f"held up by {', '.join(readers) or 'the bus'}"
    if node.inputs:
        return [*(f"waits for {source.node.name}" for source in node.inputs), held]
    return [held, *node.waits]


def _conditions(m: Module, node: Node, ports: Ports) -> list[Value]:
    """For working, and then for each of `_reasons`. The first that holds counts."""
    inputs, outputs = ports
    if inputs:
        return [Cat(map(fired, inputs)).any(), *(~port.valid for port in inputs), Const(1)]
    return [fired(outputs[0]), outputs[0].valid, *node.waiting_for(m)]
