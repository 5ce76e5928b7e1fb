"""Dead-bit trimming: which bits of each node anything reads."""

from collections.abc import Iterator

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import ALL, Graph, Node, ordered, rewrite, trailing_zeros


def demand(graph: Graph) -> dict[Node, int]:
    """A mask of live bits for each node. Hardware computes a node only up to its highest live bit."""
    order = ordered(graph)
    live = dict.fromkeys(order, 0) | {node: stored(node, ALL) for node in graph}
    for node in reversed(order):
        for arg, mask in reads(node, live[node]):
            live[arg] |= mask
    return live


def stored(node: Node, mask: int) -> int:
    """The bits of `node`'s own width that give the bits in `mask` of its sign-extended value."""
    width = node.width
    sign = (1 << (width - 1)) if node.signed and mask >> width else 0
    return mask & ((1 << width) - 1) | sign


def reads(node: Node, mask: int) -> Iterator[tuple[Node, int]]:
    """Each argument, with the bits of it that the bits of `node` in `mask` depend on."""
    for index, arg in enumerate(node.args):
        yield arg, stored(arg, node.op.reads(node, index, mask)) if mask else 0


def trim(graph: Graph) -> Graph:
    """Drop the terms of sums that lie wholly above the live bits.

    A trimmed node agrees with its range only in its live bits, so no folding may follow this pass.
    """
    live = demand(graph)

    def without_dead_terms(node: Node, args: list[Node]) -> Node:
        if not isinstance(node.op, ops.Linear):
            return node.on(args)
        top = live[node].bit_length()
        terms = [(arg, f) for arg, f in node.op.terms(args) if trailing_zeros(f) < top] or node.op.terms(args)
        return node.on((arg for arg, _ in terms), ops.Linear(tuple(f for _, f in terms), node.op.offset))

    return rewrite(graph, without_dead_terms)
