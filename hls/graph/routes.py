"""The part of a graph that carries tokens, where registers choose among several ways.

Counting, sizing, the model and the prediction all work on that part, in which nothing is left to choose.
"""

import copy
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace

from tilewright.errors import CompileError, InputError
from tilewright.hls.graph.graph import Edge, Graph
from tilewright.hls.graph.node import Node
from tilewright.hls.values.expr import ConstantExpr, Expr, Settings, as_expr

MOST_ROUTES = 256


def wanted(graph: Graph) -> dict[Node, Expr]:
    """For each node, the condition on the registers under which its tokens lead to an output.

    An input that the design never reads is always taken.
    """
    found: dict[Node, Expr] = {}
    for node in reversed(graph.nodes):
        found[node] = as_expr(not graph.leaving(node))
        for edge in graph.leaving(node):
            open_edge = _joined(operator.and_, node.gives(edge.stream.number), edge.consumer.takes(edge.port))
            way = _joined(operator.and_, open_edge, found[edge.consumer])
            found[node] = _joined(operator.or_, found[node], way)
    return found


def _joined(gate: Callable[[Expr, Expr], Expr], a: Expr, b: Expr) -> Expr:
    """The and, or the or, of two conditions. It needs no gate if one of them is a constant, or they are the same."""
    for fixed, other in ((a, b), (b, a)):
        if isinstance(fixed, ConstantExpr):
            return other if bool(fixed) == (gate is operator.and_) else fixed
    return a if a.same(b) else gate(a, b)


def routed(graph: Graph, settings: Settings) -> Graph:
    """The nodes that tokens reach with `settings`, and the edges that pass them on. `Graph.whole_edges` leads back."""
    if all(node.choice is None for node in graph.nodes):
        return graph
    part, copies, needed = copy.copy(graph), dict[Node, Node](), wanted(graph)
    part.whole_edges = {}
    for node in graph.nodes:
        edges = [Edge(node, port) for port in range(len(node.inputs)) if node.takes(port).value(settings)]
        idle = [
            e
            for e in edges
            if e.stream.node not in copies or not e.stream.node.gives(e.stream.number).value(settings)
        ]
        if 0 < len(idle) < len(edges):
            raise CompileError(
                f"With {_choices(graph, settings)}, {idle[0]} is idle, so {node.name} would wait for ever "
                "with a token of "
                "its other input. Put a `merge` before it, or switch that input too."
            )
        if not idle and (node.inputs or needed[node].value(settings)):
            own = copies[node] = copy.copy(node)
            own.latency, own.graph, own.choice = node.latency, part, None
            own.inputs = tuple(copies[edge.stream.node].outputs[edge.stream.number] for edge in edges)
            own.outputs = [replace(output, node=own) for output in node.outputs]
            part.whole_edges |= {Edge(own, port): edge for port, edge in enumerate(edges)}
    part.connect(list(copies.values()))
    if not part.sinks:
        raise InputError(
            f"With {_choices(graph, settings)}, no input leads to an output port. Choose another way."
        )
    return part


def every_route(graph: Graph) -> Iterator[Graph]:
    """The part of `graph` for each way to set the registers that choose, but for those in which nothing moves."""
    registers = {
        r: range(r.low, r.high + 1) for n in graph.nodes if n.choice is not None for r in n.choice.registers()
    }
    if (count := math.prod(r.high - r.low + 1 for r in registers)) > MOST_ROUTES:
        raise CompileError(
            f"The registers of `switch` and `merge` have {count:,} settings, and may have {MOST_ROUTES}. "
            "Let several share one, or narrow their limits."
        )
    for values in itertools.product(*registers.values()):
        try:
            yield routed(
                graph, {register.name: value for register, value in zip(registers, values, strict=True)}
            )
        except CompileError:
            raise
        except InputError:
            continue


def _choices(graph: Graph, settings: Settings) -> str:
    names = {r.name: None for node in graph.nodes if node.choice is not None for r in node.choice.registers()}
    return " and ".join(f"{name} = {settings[name]}" for name in names)
