"""The graph: the nodes that a design's outputs depend on, and the edges between them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tilewright.hdl.memory_port import PortShape
from tilewright.hls.graph import flow_control
from tilewright.hls.graph.derived import takes_cycles
from tilewright.hls.graph.node import Node
from tilewright.hls.graph.stream import Stream
from tilewright.hls.values.expr import Register
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.words import unique_name


@dataclass(frozen=True)
class Edge:
    """Input number `port` of `consumer`."""

    consumer: Node
    port: int

    @property
    def stream(self) -> Stream:
        return self.consumer.inputs[self.port]

    def __str__(self) -> str:
        return f"{self.stream.node.name} -> {self.consumer.name}"


class Graph:
    """A copy of each node that `ends` depend on, producers first, and each with a name of its own.

    `registers` come first among its registers, and stay even if no node reads them. `bus` is the memory's width.
    """

    def __init__(
        self,
        ends: Sequence[Node],
        platform: Platform,
        *,
        registers: Sequence[Register] = (),
        multipliers: str = "auto",
        ii: int = 1,
        bus: int = 64,
    ) -> None:
        self.platform, self.multipliers, self.ii, self.bus = platform, multipliers, ii, bus
        originals = ancestors(*ends)
        self.needs_whole_frames = any(node.reach[0] for node in originals)
        self._streams_only = not any(node.transfer or node.memory for node in originals)
        held = [] if self.needs_whole_frames else [n for n in originals if n.inputs and not self.follows(n)]
        self.is_gated = self.needs_whole_frames or any(e.low < e.high for n in held for e in n.expressions())
        """Whether a packet's first beat may have to wait for new register values."""
        self.has_last = (
            platform.last or self.is_gated or not self._streams_only or flow_control.needs_last(originals)
        )
        uses, seen = Counter(node.name for node in originals), Counter[str]()
        taken = {name for name, count in uses.items() if count == 1}
        copies: dict[Node, Node] = {}
        for node in originals:
            seen[node.name] += 1
            name = node.name if uses[node.name] == 1 else unique_name(f"{node.name}_{seen[node.name]}", taken)
            copies[node] = node.in_graph(self, name, [copies[s.node].outputs[s.number] for s in node.inputs])
        self.connect(list(copies.values()))
        self.whole_edges = {edge: edge for edge in self.edges}
        """For each edge, the same one in the graph that this may be a part of."""
        read = (
            expr for node in sorted(self.nodes, key=lambda n: bool(n.port)) for expr in node.expressions()
        )
        self.registers = tuple(dict.fromkeys((*registers, *(r for expr in read for r in expr.registers()))))
        self.readings = tuple(node.reading for node in self.nodes if node.reading)
        self.is_gated |= platform.settings == "between" and bool(self.registers)
        self.is_unstalled = self._streams_only and flow_control.is_unstalled(self)
        for node in flow_control.never_held(self) if self._streams_only else ():
            node.never_held()
        for node in self.nodes:
            node.check()

    def follows(self, node: Node) -> bool:
        """Whether `node` takes its registers with each beat. Otherwise they change only while the graph is empty."""
        mode = self.platform.settings
        if mode == "between" or not (node.can_follow and self._streams_only) or self.needs_whole_frames:
            return False
        return mode == "commit" or not any(map(takes_cycles, node.expressions()))

    def connect(self, nodes: list[Node]) -> None:
        """Makes these its nodes."""
        self.nodes = nodes
        self.sources = [node for node in nodes if node.port and not node.inputs]
        self.sinks = [node for node in nodes if node.port and node.inputs]
        self.readers: dict[Stream, list[Edge]] = {s: [] for node in nodes for s in node.outputs}
        for node in nodes:
            for port, source in enumerate(node.inputs):
                self.readers[source].append(Edge(node, port))
        self.edges = [edge for edges in self.readers.values() for edge in edges]

    def leaving(self, node: Node) -> list[Edge]:
        return [edge for stream in node.outputs for edge in self.readers[stream]]

    @cached_property
    def memory_ports(self) -> tuple[PortShape, PortShape] | None:
        """The read port that the loads share, and the write port of the stores. One may go unused."""
        moved = [(bool(node.inputs), node.transfer) for node in self.nodes if node.transfer]
        rows = [(writes, each.longest_row, each.tensor.element_bytes) for writes, each in moved]
        lines = [each for node in self.nodes if node.memory for each in node.memory.requests]
        rows += [(writes, *each) for each in lines for writes in (False, True)]

        def shape(writing: bool) -> PortShape:
            _, lengths, sizes = zip(*([row for row in rows if row[0] == writing] or rows[:1]), strict=True)
            return PortShape(
                self.bus, self.platform.address_bits, max(lengths), min(sizes), self.platform.lut_ram
            )

        return (shape(False), shape(True)) if rows else None


def ancestors(*ends: Node) -> list[Node]:
    """`ends` and all that feeds them, producers first."""
    found: dict[Node, None] = {}
    pending = [(end, False) for end in reversed(ends)]
    while pending:
        node, expanded = pending.pop()
        if expanded:
            found[node] = None
        elif node not in found:
            pending += [(node, True), *((source.node, False) for source in reversed(node.inputs))]
    return list(found)
