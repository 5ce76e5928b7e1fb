"""Several tokens a beat, and several channels in a stream.

Before this pass `Delay` and `Count` count a channel's tokens. After it they count beats.
"""

from collections import defaultdict
from dataclasses import replace

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Node, ordered, share
from tilewright.hls.kernel.cells import Cell
from tilewright.hls.kernel.ragged import Past

WIDE_LANES = 4
"""A value that reaches so many lanes lies far from some of them."""


def unroll(graph: Graph, lanes: int, channels: int, *, windowed: bool = False) -> Graph:
    """A copy of the graph for each lane. The outputs of lane 0 come first. If `windowed`, earlier beats are `Past`."""
    copies: dict[Node, list[Node]] = {}
    for node in ordered(graph):
        copies[node] = [_copy(node, copies, lane, lanes, channels, windowed) for lane in range(lanes)]
    outputs = [copies[node][lane] for lane in range(lanes) for node in graph]
    return _chain_delays(share(outputs, trimmed=True))


def crossings(graph: Graph, lanes: int, cells: list[Cell]) -> set[Cell]:
    """Of an unrolled graph, the cells at which a value that many lanes share goes on to fewer of them."""
    if lanes < WIDE_LANES:
        return set()
    reached: dict[Node | None, int] = defaultdict(int)
    for place, node in enumerate(graph):
        reached[node] |= 1 << place * lanes // len(graph)
    for node in reversed(ordered(graph)):
        for arg in node.args:
            reached[arg] |= reached[node]
    wide = (cell for cell in cells if reached[cell.node].bit_count() >= WIDE_LANES and not cell.steady)
    return {
        edge.reader
        for cell in wide
        for edge in cell.outputs
        if edge.reader.node and 2 * reached[edge.reader.node].bit_count() <= reached[cell.node].bit_count()
    }


def _copy(
    node: Node, copies: dict[Node, list[Node]], lane: int, lanes: int, channels: int, windowed: bool
) -> Node:
    if isinstance(node.op, ops.Input | ops.State):
        return node.on((), replace(node.op, lane=lane))
    if isinstance(node.op, ops.Update):
        return node.on([copies[node.args[0]][lane]], ops.Update(replace(node.op.state, lane=lane)))
    if isinstance(node.op, ops.Delay):
        beats, source = divmod(lane - node.op.tokens * channels, lanes)
        earlier = copies[node.args[0]][source]
        if beats and windowed:
            assert isinstance(earlier.op, ops.Input)
            return node.on((), Past(earlier.op.name, earlier.op.word, node.op.tokens * channels - lane))
        if beats:
            return node.on([earlier], ops.Delay(-beats))
        # The range of a delay includes zero, so it may be wider than its argument's.
        return node.on([earlier], ops.Linear((1,)))
    if isinstance(node.op, ops.Count):
        return node.on((), ops.Count(node.op.period, lane, lanes, channels))
    return node.on(copies[arg][lane] for arg in node.args)


def _chain_delays(graph: Graph) -> Graph:
    """Make the delays of one value taps of a single line, each reading the tap before it."""
    order = ordered(graph)
    taps = defaultdict(list)
    for node in order:
        if isinstance(node.op, ops.Delay):
            taps[node.args[0]].append((node.op.tokens, node))
    new: dict[Node, Node] = {}

    def add(node: Node, copy: Node) -> None:
        new[node], beats = copy, 0
        for back, tap in sorted(taps[node], key=lambda each: each[0]):
            copy, beats = tap.on([copy], ops.Delay(back - beats)), back
            add(tap, copy)

    for node in order:
        if not isinstance(node.op, ops.Delay):
            add(node, node.on(new[arg] for arg in node.args))
    return [new[node] for node in graph]
