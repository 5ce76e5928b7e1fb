"""The dataflow graph: nodes, and the streams between them."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from amaranth.hdl import Const, Module, Value
from amaranth.lib import data, stream

from tilewright.errors import CompileError
from tilewright.hdl.fifo import EdgeFifo, fifo_kind
from tilewright.hdl.streams import Fork
from tilewright.hls.dataflow.activity import add_activity
from tilewright.hls.dataflow.derived import Derived
from tilewright.hls.expr import Expr, Register
from tilewright.hls.kernel import kernel
from tilewright.hls.kernel.source import COMPILER, here
from tilewright.hls.platform import Platform
from tilewright.hls.types import Type

Ports = tuple[Sequence[stream.Interface], Sequence[stream.Interface]]
"""A built node's stream ports: one for each input, and one for each output."""


class Order(Protocol):
    """How a stream's tokens are ordered and marked. Streams can meet in a kernel if their orders are equal."""

    def layout(self, type: Type) -> data.StructLayout:
        """The payload: `data` in the low bits, then the marks."""


def _operator(name: str, *, reflected: bool = False) -> Callable[..., Stream]:
    """A method that puts Python's operator `name` in a kernel of its own."""
    apply = getattr(operator, f"__{name}__")

    def method(self: Stream, other: Any) -> Stream:
        def function(a: Any, b: Any) -> Any:
            return apply(b, a) if reflected else apply(a, b)

        function.__name__ = f"op_{name}"
        return kernel(function)(self, other)

    return method


@dataclass(frozen=True, eq=False)
class Stream:
    """Tokens on their way from one node to others. Call a kernel on streams to add a node."""

    node: Node
    type: Type
    order: Order

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __lshift__, __rshift__ = _operator("lshift"), _operator("rshift")

    def __bool__(self) -> bool:
        raise CompileError("A stream has no single truth value. Choose inside a kernel, with `select`.")

    @property
    def layout(self) -> data.StructLayout:
        return self.order.layout(self.type)

    def apply_kernel(self, called: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        from tilewright.hls.dataflow.kernel_node import call_kernel  # which builds on this module

        return call_kernel(called, args, kwargs)


class Node(ABC):
    """A process. It holds what was asked for; `Graph` names it and has it compiled."""

    latency = 0
    """Cycles from the last input that a token needs to that token."""
    role = "compute"
    """Its place on the timeline: `load`, `compute` or `store`; or none, for one that only holds tokens."""
    ends_early = False
    """In a loop nest, whether its last token may leave before all its input has come, since it skips some."""
    waits: tuple[str, ...] = ("waits for the bus",)
    """For a node with no inputs, the reasons for which it may have nothing to give."""

    def __init__(self, name: str, inputs: Sequence[Stream]) -> None:
        self.line = here(COMPILER)
        self.name, self.inputs = name, tuple(inputs)
        self.outputs: list[Stream] = []

    def output(self, type: Type, order: Order) -> Stream:
        self.outputs.append(Stream(self, type, order))
        return self.outputs[-1]

    def expressions(self) -> Iterable[Expr]:
        """The run-time values that the node reads."""
        return ()

    def compile(self, platform: Platform, multipliers: str, ii: int) -> None:  # noqa: B027 (most need not)
        """Make the decisions that depend on the target."""

    def waiting_for(self, m: Module) -> list[Value]:
        """Once built, the condition for each of `waits`."""
        return [Const(1)]

    @abstractmethod
    def build(self, m: Module, lower: Derived) -> Ports:
        """Add the node's hardware to `m`."""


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

    def describe(self, depth: int) -> dict[str, Any]:
        """A FIFO on this edge, for the report."""
        return {"edge": str(self), "depth": depth, "bits": self.stream.layout.size, "kind": fifo_kind(depth)}


class Graph:
    """The nodes that `sinks` depend on, producers first, each compiled and with a name of its own."""

    def __init__(self, sinks: Sequence[Node], platform: Platform, multipliers: str, ii: int = 1) -> None:
        found: dict[Node, None] = {}
        pending = [(sink, False) for sink in reversed(sinks)]
        while pending:
            node, expanded = pending.pop()
            if expanded:
                found[node] = None
            elif node not in found:
                pending += [(node, True), *((source.node, False) for source in reversed(node.inputs))]
        self.nodes = list(found)

        self.readers: dict[Stream, list[Edge]] = {s: [] for node in self.nodes for s in node.outputs}
        uses, seen = Counter(node.name for node in self.nodes), Counter[str]()
        for node in self.nodes:
            if uses[node.name] > 1:
                seen[node.name] += 1
                node.name = f"{node.name}_{seen[node.name]}"
            for port, source in enumerate(node.inputs):
                self.readers[source].append(Edge(node, port))
            node.compile(platform, multipliers, ii)

    @property
    def edges(self) -> list[Edge]:
        return [edge for edges in self.readers.values() for edge in edges]

    def registers(self) -> list[Register]:
        return list({r: None for node in self.nodes for expr in node.expressions() for r in expr.registers()})

    def build(self, m: Module, lower: Derived, depths: Mapping[Edge, int]) -> dict[Node, Ports]:
        """Add every node to `m` and wire them up, with forks, and a FIFO on each edge that has a depth."""
        ports = {}
        for node in self.nodes:
            m.submodules[node.name] = block = Module()
            ports[node] = node.build(block, lower)
        for source, edges in self.readers.items():
            number = source.node.outputs.index(source)
            branches = [ports[source.node][1][number]]
            if not edges:
                m.d.comb += branches.pop().ready.eq(1)
            elif len(edges) > 1:
                m.submodules[f"{source.node.name}_fork{number}"] = fork = Fork(source.layout.size, len(edges))
                link(m, branches[0], fork.i)
                branches = fork.o
            for branch, edge in zip(branches, edges, strict=True):
                if depth := depths.get(edge):
                    m.submodules[f"{edge.consumer.name}_fifo{edge.port}"] = fifo = EdgeFifo(
                        source.layout.size, depth
                    )
                    link(m, branch, fifo.i)
                    branch = fifo.o
                link(m, branch, ports[edge.consumer][0][edge.port])
        add_activity(m, self, ports)
        return ports


def ancestors(node: Node) -> set[Node]:
    """`node`, and all that feeds it."""
    seen, pending = set(), [node]
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            pending += [stream.node for stream in node.inputs]
    return seen


def link(m: Module, source: stream.Interface, sink: stream.Interface) -> None:
    """Connect two streams whose payloads have the same bits, however they name them."""
    m.d.comb += [
        sink.valid.eq(source.valid),
        Value.cast(sink.payload).eq(source.payload),
        source.ready.eq(sink.ready),
    ]
