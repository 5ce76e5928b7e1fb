"""How many tokens each stream of packets or video carries, and which input lengths make the counts balance."""

import math
from collections.abc import Iterator, Mapping, Sequence

from tilewright.errors import CompileError, InputError
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.graph.framing import Counts, is_variable
from tilewright.hls.graph.graph import Edge, Graph, ancestors
from tilewright.hls.graph.node import Node
from tilewright.hls.values.expr import Settings

MOST_TOKENS = 1 << 28
AMPLE_TOKENS = 1 << 22
"""A run whose length the user did not choose is cut to about this many through its busiest node."""

Traffic = dict[Node, Counts]
"""For each node, the tokens on its input; for a source, on its port."""


class Unbalanced(InputError):
    """Two streams meet with different numbers of tokens."""

    def __init__(self, edges: tuple[Edge, Edge], counts: tuple[Counts, Counts]) -> None:
        self.edges, self.counts = edges, counts
        first, second = (" x ".join(map(str, each[1:] if each[0] == 1 else each)) for each in counts)
        super().__init__(
            f"The rates into {edges[0].consumer.name} do not balance: {edges[0]} carries {first} tokens while "
            f"{edges[1]} carries {second}. It takes one token of each at a time, so both need {first}."
        )


def balanced(node: Node, arriving: Sequence[Counts]) -> Counts:
    """The counts that all the inputs of `node` must agree on."""
    for port, counts in enumerate(arriving):
        if counts != arriving[0]:
            raise Unbalanced((Edge(node, 0), Edge(node, port)), (arriving[0], counts))
    return arriving[0]


def _walk(graph: Graph, traffic: Traffic, settings: Settings, *, strict: bool = True) -> Iterator[Node]:
    """Fills in `traffic`, which holds the sources', pausing at each node.

    A kernel that sets its own rate counts as giving a token for each that it takes. Unless `strict`, any count will
    then do for what follows it. If `strict`, a node that shifts the length counts so too, to leave only proportions.
    """
    for node in graph.nodes:
        arriving = [
            traffic[feeder]
            if strict and feeder.shifts_length
            else feeder.counts_out(traffic[feeder], settings)
            for feeder in (stream.node for stream in node.inputs)
        ]
        if not strict and any(is_variable(stream.order) for stream in node.inputs):
            packets, length = max(arriving)
            arriving = [(packets, length + -length % node.block(settings))]
        if arriving:
            traffic[node] = balanced(node, arriving)
        yield node


def count_tokens(graph: Graph, inputs: Mapping[Node, Counts], settings: Settings) -> Traffic:
    """The tokens into every node, or `InputError` if the inputs' lengths do not suit the graph."""
    traffic = dict(inputs)
    return {node: traffic[node] for node in _walk(graph, traffic, settings, strict=False)}


def shortest_packets(graph: Graph, settings: Settings) -> dict[Node, int]:
    """The least length for each input with which every node runs whole firings and every join balances."""
    lengths = {source: source.block(settings) for source in graph.sources}
    for _ in range(4 * len(graph.edges) + 1):
        traffic: Traffic = {source: (1, length) for source, length in lengths.items()}
        scaled: list[tuple[list[Node], int]] = []
        try:
            for node in _walk(graph, traffic, settings):
                if traffic[node][-1] % (block := node.block(settings)):
                    scaled = [(ancestors(node), block // math.gcd(block, traffic[node][-1]))]
                    break
        except Unbalanced as error:
            sides = [ancestors(edge.stream.node) for edge in error.edges]
            if set(sides[0]) & set(sides[1]):
                raise CompileError(f"{error} Change a rate on one path.") from None
            both = math.lcm(*(counts[-1] for counts in error.counts))
            scaled = [(side, both // counts[-1]) for side, counts in zip(sides, error.counts, strict=True)]
        if not scaled:
            return lengths
        for side, factor in scaled:
            lengths = {source: n * (factor if source in side else 1) for source, n in lengths.items()}
    raise CompileError("No lengths of the inputs balance the rates of this graph. Change a rate on one path.")


def lengthened(graph: Graph, settings: Settings, lengths: Mapping[Node, int]) -> dict[Node, int]:
    """Multiples of `shortest_packets`, made longer where a node that shifts a length leaves another short."""
    lengths = dict(lengths)
    if not any(node.shifts_length for node in graph.nodes):
        return lengths
    shortest = shortest_packets(graph, settings)
    usual: Traffic = {source: (1, length) for source, length in shortest.items()}
    list(_walk(graph, usual, settings))
    for _ in range(8 * len(graph.edges) + 64):
        if not (found := _shortfall(graph, settings, lengths)):
            return lengths
        node, more, sides = found
        for source in set(ancestors(*sides)) & set(lengths):
            lengths[source] += ceil_div(more * shortest[source], usual[node][-1])
    raise CompileError(
        f"No length of the inputs suits {node.name}, since `skip`, `take` or a flush changes the length on one path. "
        "Make the paths that meet equally long, and give each node whole groups."
    )


def _shortfall(
    graph: Graph, settings: Settings, lengths: Mapping[Node, int]
) -> tuple[Node, int, list[Node]] | None:
    """The first node that needs more tokens, how many, and the nodes that must give them."""
    traffic: Traffic = {source: (1, length) for source, length in lengths.items()}
    try:
        for node in _walk(graph, traffic, settings, strict=False):
            have, block = traffic[node][-1], node.block(settings)
            if have < node.least_tokens:
                return node, node.least_tokens - have, [node]
            try:
                node.counts_out(traffic[node], settings)
            except InputError:
                return node, -have % block or 1, [node]
            if node.port and have % block:
                return node, -have % block, [node]
    except Unbalanced as error:
        (fewer, edge), (more, _) = sorted(
            zip(error.counts, error.edges, strict=True), key=lambda pair: pair[0]
        )
        return edge.consumer, more[-1] - fewer[-1], [edge.stream.node]
    return None


def fitting_frames(
    graph: Graph, settings: Settings, frames: int, height: int, widths: range
) -> Iterator[tuple[Traffic, Settings]]:
    """The traffic at each of `widths` that suits the graph. If none does, raises."""
    first_error, found = None, False
    for width in widths:
        sized = {**settings, "height": height, "width": width}
        try:
            traffic = count_tokens(graph, dict.fromkeys(graph.sources, (frames, height, width)), sized)
        except InputError as error:
            first_error = first_error or error
            continue
        found = True
        yield traffic, sized
    if first_error and not found:
        raise first_error


def steady_state_height(graph: Graph, *, narrow: bool = False) -> int:
    """A frame height at which every window reaches its steady state. In a `narrow` frame, a wide one spans lines."""
    rows, columns, strides = zip(*(node.reach for node in graph.nodes), strict=True)
    return 2 + (sum(rows) + narrow * sum(columns)) * math.prod(strides)


def busiest(traffic: Traffic) -> tuple[int, Node]:
    """About the most steps that a node takes, and that node."""
    return max(((node.cycles(counts), node) for node, counts in traffic.items()), key=lambda pair: pair[0])
