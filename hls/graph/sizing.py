"""FIFO depths for packets and video: deep enough for full rate, and no deeper.

Find when the outputs would leave if every edge had room without limit. Go backwards from those times, so that
each input comes no sooner than it must. What a beat still has to wait, it waits in a FIFO, and along each
unbranched chain the wait is put where it takes the fewest bits. That schedule fits the FIFOs, and hardware that
moves whenever it can is never behind it.

A second pass does the same with every latency at zero. It counts only tokens, and so covers a pipeline that
stalls with bubbles in it. Reads block and token counts are fixed, so if one schedule runs to the end, all do.
"""

import itertools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tilewright.errors import CompileError
from tilewright.hdl.fifo import edge_latency
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.graph.counts import MOST_TOKENS, Traffic, busiest
from tilewright.hls.graph.framing import Steps
from tilewright.hls.graph.graph import Edge, Graph, ancestors
from tilewright.hls.graph.node import Node
from tilewright.hls.graph.pacing import Times, earliest, given, latest, taken
from tilewright.hls.graph.routes import every_route
from tilewright.hls.graph.trials import largest_trials, other_trials
from tilewright.hls.values.expr import Settings


def size_fifos(graph: Graph) -> dict[Edge, int]:
    """The depth of each edge that needs a FIFO, for any values that the registers allow."""
    parts, depths = list(every_route(graph)), dict[Edge, int]()
    # A FIFO that one route needs delays the others too: go round until none is slower than they assumed.
    while True:
        assumed = {edge: edge_latency(depth) for edge, depth in depths.items()}
        for part in parts:
            delays = {edge: assumed[whole] for edge, whole in part.whole_edges.items() if whole in assumed}
            for edge, depth in _size_route(part, delays).items():
                depths[part.whole_edges[edge]] = max(depth, depths.get(part.whole_edges[edge], 0))
        if len(parts) < 2 or assumed == {edge: edge_latency(depth) for edge, depth in depths.items()}:
            return depths


def _size_route(graph: Graph, least_delays: Mapping[Edge, int]) -> dict[Edge, int]:
    _require_depths(graph)
    forced = {Edge(node, 0): node.fifo_depth for node in graph.nodes if node.fifo_depth}
    largest = [_all_steps(graph, *trial) for trial in largest_trials(graph)]
    others = [
        _all_steps(graph, *trial) for trial in other_trials(graph) if busiest(trial[0])[0] <= MOST_TOKENS
    ]
    timeless = [{node: replace(steps, latency=0) for node, steps in t.items()} for t in (*largest, *others)]

    def sized(slack: Mapping[Edge, int]) -> dict[Edge, int]:
        # A FIFO delays what passes through it, which moves the schedule: go round until none is slower than assumed.
        delays = {**least_delays, **{edge: edge_latency(depth) for edge, depth in forced.items()}}
        while True:
            depths = dict(forced)
            for trials, timing in ((largest, delays), (others, delays), (timeless, None)):
                for trial in trials:
                    for edge, depth in _Schedule(graph, trial, timing, depths).needs().items():
                        # A FIFO of the user's must keep the rate only at the largest sizes.
                        if trials is not others or edge not in forced:
                            depths[edge] = max(depth, depths.get(edge, 0))
            depths |= {edge: depths.get(edge, 0) + more for edge, more in slack.items()}
            slower = {e: edge_latency(n) for e, n in depths.items() if edge_latency(n) > delays.get(e, 0)}
            if not slower:
                return depths
            delays |= slower

    depths = sized({})
    for edge, depth in forced.items():
        if depths[edge] > depth:
            raise CompileError(
                f"The FIFO on {edge_name(edge)} is set to {depth}, but needs a depth of {depths[edge]} "
                "to run at full rate with no deadlock. Raise it, or leave the depth to the compiler."
            )
    # Slack makes its branch slower, and is left out where a FIFO of the user's could not cover that.
    roomy = sized(slack) if (slack := _slack(graph)) else depths
    return roomy if all(roomy[edge] <= depth for edge, depth in forced.items()) else depths


def _slack(graph: Graph) -> dict[Edge, int]:
    """Further beats for the edges on which a beat may come early, where nodes run at different intervals.

    Their turns drift against each other, and a kernel that stalls in place never makes up the cycles that it waits.
    """
    slow = {node: node.interval for node in graph.nodes if node.interval > 1}
    if not slow:
        return {}
    before = {edge: [slow[n] for n in ancestors(edge.stream.node) if n in slow] for edge in graph.edges}
    slack = {}
    for edge, intervals in before.items():
        node = edge.consumer
        met = {max(before[Edge(node, port)], default=1) for port in range(len(node.inputs))}
        drifts = len(met) > 1 or (len(set(slow.values())) > 1 and (node in slow or len(node.inputs) > 1))
        if drifts and edge.stream.node.latency:
            slack[edge] = max(ceil_div(sum(intervals) - len(intervals), max(slow.values())), 1)
    return slack


def _require_depths(graph: Graph) -> None:
    """Refuse a join, with no FIFO of the user's, of two paths whose lead over each other depends on the data."""
    for node in graph.nodes:
        for first, second in itertools.combinations(
            [set(ancestors(stream.node)) for stream in node.inputs], 2
        ):
            apart = first ^ second
            free = sorted(other.name for other in apart if other.sets_own_rate)
            if free and first & second and not any(other.fifo_depth for other in apart):
                raise CompileError(
                    f"{free[0]} sets its own rate, and its stream meets its own fork again in {node.name}, so no FIFO "
                    "depth can be derived. Put fifo(stream, depth) on the path that runs ahead, "
                    "as deep as its largest lead."
                )


def edge_name(edge: Edge) -> str:
    """The edge by the nodes that the user put at its ends."""
    ends = edge.consumer.graph.leaving(edge.consumer) if edge.consumer.fifo_depth else [edge]
    return f"{edge.stream.node.name} -> {', '.join(end.consumer.name for end in ends)}"


def _all_steps(graph: Graph, traffic: Traffic, settings: Settings) -> dict[Node, Steps]:
    count, node = busiest(traffic)
    if count > MOST_TOKENS:
        raise CompileError(
            f"Sizing the FIFOs takes two packets or frames, for which {node.name} would need {count:,} cycles; "
            f"the limit is {MOST_TOKENS:,}. Lower the rates, or the frame size, before it."
        )
    return {node: node.steps(traffic[node], settings) for node in graph.nodes}


class _Schedule:
    """One run of the graph, with `delays` on its edges; or, if they are None, counting only tokens."""

    def __init__(
        self,
        graph: Graph,
        steps: Mapping[Node, Steps],
        delays: Mapping[Edge, int] | None,
        paid: Mapping[Edge, int],
    ) -> None:
        self.graph, self.steps, self.paid = graph, steps, paid
        self.timed, self.delays = delays is not None, delays or {}
        self.times: dict[Node, Times] = {}
        for node in graph.nodes:
            self.times[node] = self._earliest(node, self.times)
        for node in reversed(graph.nodes):
            deadlines = [
                taken(steps[edge.consumer], self.times[edge.consumer]) - np.int32(self.delays.get(edge, 0))
                for edge in self.graph.leaving(node)
            ]
            self.times[node] = latest(steps[node], deadlines, self.times[node])
        for chain in self._chains():
            self._place_wait(chain)

    def needs(self) -> dict[Edge, int]:
        return {edge: depth for edge in self.graph.edges if (depth := self._depth(edge, self.times))}

    def _earliest(self, node: Node, times: Mapping[Node, Times]) -> Times:
        arrivals = [
            given(self.steps[stream.node], times[stream.node])
            + np.int32(self.delays.get(Edge(node, port), 0))
            for port, stream in enumerate(node.inputs)
        ]
        return earliest(self.steps[node], arrivals)

    def _chains(self) -> list[list[Node]]:
        """Runs of nodes with no fork or join between them, and no source."""
        chains: dict[Node, list[Node]] = {}
        for node in self.graph.nodes:
            if node.inputs:
                before = node.inputs[0].node
                joined = len(node.inputs) == 1 and before in chains and len(self.graph.leaving(before)) == 1
                chains[node] = [*(chains.pop(before) if joined else []), node]
        return sorted(chains.values(), key=lambda chain: self.graph.nodes.index(chain[0]))

    def _place_wait(self, chain: list[Node]) -> None:
        """Let the first nodes of `chain` run as early as they can, as many as makes its FIFOs smallest."""
        edges = [Edge(node, port) for node in chain for port in range(len(node.inputs))] + self.graph.leaving(
            chain[-1]
        )

        def cost(times: Mapping[Node, Times]) -> tuple[int, int]:
            extra = {edge: max(self._depth(edge, times) - self.paid.get(edge, 0), 0) for edge in edges}
            free = {edge: n for edge, n in extra.items() if not edge.consumer.fifo_depth}
            # A wait belongs in the user's own FIFO, if the chain has one, even where that is too shallow.
            return sum(n * edge.stream.layout.size for edge, n in free.items()), sum(extra.values())

        options = [self.times]
        for node in chain:
            options.append(options[-1] | {node: self._earliest(node, options[-1])})
        self.times = min(options, key=cost)

    def _depth(self, edge: Edge, times: Mapping[Node, Times]) -> int:
        puts = given(self.steps[edge.stream.node], times[edge.stream.node])
        gets = taken(self.steps[edge.consumer], times[edge.consumer])
        if np.array_equal(puts, gets):
            return 0
        count = np.arange(1, len(puts) + 1)
        held = int((count - np.searchsorted(gets, puts, side="right")).max())
        if held == 1 or not self.timed:
            return held
        # Past one register, room that a leaving beat makes can be used only in the next cycle.
        return int((count - np.searchsorted(gets, puts, side="left")).max())
