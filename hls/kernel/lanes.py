"""Several tokens a beat, and several channels in a stream.

Before this pass DELAY and COUNT count a channel's tokens. After it they count beats.
"""

from __future__ import annotations

from collections import defaultdict

from tilewright.hls.kernel.graph import Graph, Node, Op, ordered, share


def unroll(graph: Graph, lanes: int, channels: int) -> Graph:
    """A copy of the graph for each lane. The outputs of lane 0 come first."""
    copies: dict[Node, list[Node]] = {}
    for node in ordered(graph):
        copies[node] = [_copy(node, copies, lane, lanes, channels) for lane in range(lanes)]
    outputs = [copies[node][lane] for lane in range(lanes) for node in graph]
    return _chain_delays(share(outputs, trimmed=True))


def _copy(node: Node, copies: dict[Node, list[Node]], lane: int, lanes: int, channels: int) -> Node:
    if node.op in (Op.INPUT, Op.STATE, Op.UPDATE):
        return node.on((copies[arg][lane] for arg in node.args), (*node.attr[:2], lane))
    if node.op is Op.DELAY:
        beats, source = divmod(lane - node.attr * channels, lanes)
        earlier = copies[node.args[0]][source]
        if beats:
            return node.on([earlier], -beats)
        # The range of a delay includes zero, so it may be wider than its argument's.
        return Node(Op.LINEAR, (earlier,), ((1,), 0), node.low, node.high, node.line)
    if node.op is Op.COUNT:
        return node.on((), (node.attr[0], lane, lanes, channels))
    return node.on(copies[arg][lane] for arg in node.args)


def _chain_delays(graph: Graph) -> Graph:
    """Make the delays of one value taps of a single line, each reading the tap before it."""
    order = ordered(graph)
    taps = defaultdict(list)
    for node in order:
        if node.op is Op.DELAY:
            taps[node.args[0]].append(node)
    new: dict[Node, Node] = {}

    def add(node: Node, copy: Node) -> None:
        new[node], beats = copy, 0
        for tap in sorted(taps[node], key=lambda tap: tap.attr):
            copy, beats = tap.on([copy], tap.attr - beats), tap.attr
            add(tap, copy)

    for node in order:
        if node.op is not Op.DELAY:
            add(node, node.on(new[arg] for arg in node.args))
    return [new[node] for node in graph]
