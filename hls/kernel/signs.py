"""Removes the negations that are left after adder trees are built, each of which would take a LUT a bit."""

from collections import defaultdict

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Node, ordered, rewrite


def absorb_negations(graph: Graph) -> Graph:
    """Turn `-((a - b) + c)` into `(b - a) - c`, where the other readers of `a - b` can take `b - a` as well."""
    order = ordered(graph)
    readers: dict[Node, list[Node | None]] = defaultdict(list, {node: [None] for node in graph})
    for node in order:
        for arg in node.args:
            readers[arg].append(node)
    flipped: set[Node] = set()
    """The nodes that will hold the negative of their value."""

    def factors(node: Node | None) -> list[int]:
        if node is None or not isinstance(node.op, ops.Linear):
            return []
        return [-f if (arg in flipped) != (node in flipped) else f for arg, f in node.op.terms(node.args)]

    def adds(node: Node | None) -> bool:
        return max(factors(node), default=0) > 0

    for node in order:
        if len(factors(node)) != 1 or adds(node) or len(factors(total := node.args[0])) != 2:
            continue
        for pair in ({total, part} for part in total.args if flipped.isdisjoint((total, part))):
            flipped |= pair
            if all(adds(each) and all(map(adds, readers[each])) for each in pair):
                break
            flipped -= pair

    def copy(node: Node, args: list[Node]) -> Node:
        if not isinstance(node.op, ops.Linear):
            return node.on(args)
        if node not in flipped:
            return node.on(args, ops.Linear(tuple(factors(node)), node.op.offset))
        return Node(ops.Linear(tuple(factors(node)), -node.op.offset), args, -node.high, -node.low, node.line)

    return rewrite(graph, copy) if flipped else graph
