"""Constant folding, common subexpressions, and the flattening of sums."""

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Node, interner, ordered, uses


def simplify(graph: Graph) -> Graph:
    """Turn each tree of additions and constant products into one LINEAR node, and fold and merge the rest.

    A sum that the program reads more than once stays a node of its own, so the user's sharing survives.
    """
    order, readers = ordered(graph), uses(graph)
    kept = set(graph)
    for node in order:
        if not isinstance(node.op, ops.Linear):
            kept.update((node, *node.args))
        elif readers[node] > 1 and len(node.args) > 1:
            kept.add(node)
    intern = interner()
    new: dict[Node, Node] = {}
    for node in order:
        if node not in kept:
            continue
        if not isinstance(node.op, ops.Linear):
            new[node] = intern(ops.refold(node, [new[arg] for arg in node.args]))
            continue
        terms, offset, pending = [], node.op.offset, node.op.terms(node.args)[::-1]
        while pending:
            part, scale = pending.pop()
            if isinstance(part.op, ops.Linear) and (part not in kept or len(part.args) == 1):
                offset += scale * part.op.offset
                pending += [(arg, scale * factor) for arg, factor in reversed(part.op.terms(part.args))]
            else:
                terms.append((new[part], scale))
        flat = ops.linear(terms, offset, node.line)
        if all(flat is not term for term, _ in terms):
            flat = ops.within(flat, node.low, node.high)
        new[node] = intern(flat)
    return [new[node] for node in graph]
