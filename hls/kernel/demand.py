"""Dead-bit trimming: which bits of each node anything reads."""

from __future__ import annotations

from collections.abc import Iterator

from tilewright.hls.kernel.graph import Graph, Node, Op, ordered, rewrite, trailing_zeros

ALL = -1
"""The mask of every bit."""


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
        yield arg, stored(arg, _wanted(node, index, mask)) if mask else 0


def _wanted(node: Node, index: int, mask: int) -> int:
    below = (1 << mask.bit_length()) - 1
    match node.op:
        case Op.LINEAR:
            return (mask if node.is_wiring else below) >> trailing_zeros(node.attr[0][index])
        case Op.MUL:
            return below
        case Op.SHR:
            return mask << node.attr
        case Op.BITS | Op.WRAP | Op.AND | Op.OR | Op.XOR | Op.DELAY:
            return mask
        case Op.SELECT if index:
            return mask
        case Op.ROUND:
            bits, mode = node.attr
            arg = node.args[0]
            return (1 << bits) - 1 | 1 << (bits if mode == "half_even" else arg.signed_width)
    return ALL


def trim(graph: Graph) -> Graph:
    """Drop the terms of sums that lie wholly above the live bits.

    A trimmed node agrees with its range only in its live bits, so no folding may follow this pass.
    """
    live = demand(graph)

    def without_dead_terms(node: Node, args: list[Node]) -> Node:
        if node.op is not Op.LINEAR:
            return node.on(args)
        top = live[node].bit_length()
        terms = [(arg, f) for arg, f in zip(args, node.attr[0], strict=True) if trailing_zeros(f) < top]
        if not terms:
            return node.on(args)
        return node.on((arg for arg, _ in terms), (tuple(f for _, f in terms), node.attr[1]))

    return rewrite(graph, without_dead_terms)
