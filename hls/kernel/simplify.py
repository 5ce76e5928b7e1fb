"""Constant folding, common subexpressions, and the flattening of sums."""

from __future__ import annotations

from tilewright.hls.kernel import ops
from tilewright.hls.kernel.graph import Graph, Interner, Node, Op, ordered, uses


def simplify(graph: Graph) -> Graph:
    """Turn each tree of additions and constant products into one LINEAR node, and fold and merge the rest.

    A sum that the program reads more than once stays a node of its own, so the user's sharing survives.
    """
    order, readers = ordered(graph), uses(graph)
    kept = {*graph, *(arg for node in order if node.op is not Op.LINEAR for arg in node.args)}
    kept |= {node for node in order if node.op is not Op.LINEAR or (readers[node] > 1 and len(node.args) > 1)}
    intern = Interner()
    new: dict[Node, Node] = {}
    for node in order:
        if node not in kept:
            continue
        if node.op is not Op.LINEAR:
            new[node] = intern(ops.refold(node, [new[arg] for arg in node.args]))
            continue
        terms, offset, pending = [], node.attr[1], node.terms[::-1]
        while pending:
            part, scale = pending.pop()
            if part.op is Op.LINEAR and (part not in kept or len(part.args) == 1):
                offset += scale * part.attr[1]
                pending += [(arg, scale * factor) for arg, factor in reversed(part.terms)]
            else:
                terms.append((new[part], scale))
        flat = ops.linear(terms, offset, node.line)
        if all(flat is not term for term, _ in terms):
            flat = ops.within(flat, node.low, node.high)
        new[node] = intern(flat)
    return [new[node] for node in graph]
