"""Which bits of each node anything reads, in a kernel or in a program."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import ALL, Graph, Node, ordered, rewrite, trailing_zeros


def live_bits(
    roots: Iterable[tuple[Node, int]], sources: Mapping[Node, Sequence[Node]] | None = None
) -> dict[Node, int]:
    """A mask for each node, if these masks of `roots` are read. `sources` has what each variable is set from.

    Hardware computes a node only up to its highest live bit.
    """
    live: dict[Node, int] = defaultdict(int)
    pending: list[tuple[int, Node]] = []
    waiting: set[Node] = set()

    def read(pairs: Iterable[tuple[Node, int]]) -> None:
        for node, mask in pairs:
            if (mask := stored(node, mask)) & ~live[node]:
                live[node] |= mask
                if node not in waiting:
                    waiting.add(node)
                    heapq.heappush(pending, (-node.serial, node))

    read(roots)
    while pending:
        waiting.remove(node := heapq.heappop(pending)[1])
        read(reads(node, live[node]))
        read((source, live[node]) for source in (sources or {}).get(node, ()))
    return live


def demand(graph: Graph) -> dict[Node, int]:
    """The live bits of every node of a kernel, each after its arguments."""
    return dict.fromkeys(ordered(graph), 0) | live_bits((node, ALL) for node in graph)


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
