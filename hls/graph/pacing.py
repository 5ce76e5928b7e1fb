"""When each beat of a graph of packets or video moves, worked out from token counts and latencies alone.

A node is a row of steps (see `Steps`). With room enough on every edge, a step happens as soon as its input has
come and the step before it is done, so a whole run is one running maximum a node.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tilewright.hls.graph.counts import Traffic
from tilewright.hls.graph.framing import Steps
from tilewright.hls.graph.graph import Edge, Graph
from tilewright.hls.graph.model import Run
from tilewright.hls.graph.node import Node
from tilewright.hls.interface.design import Job

Times = NDArray[np.signedinteger]
_SHORT_RUN = 1 << 29
"""Times below this are held in 32 bits, which halves the memory that long videos take."""


def _unhindered(steps: Steps, others: list[Times]) -> Times:
    """The time of each step if nothing holds it up, in a type that also holds `others`."""
    end = steps.count * steps.interval
    kind = np.result_type(np.int32 if end < _SHORT_RUN else np.int64, *others)
    return np.arange(0, end, steps.interval, dtype=kind)


def taken(steps: Steps, times: Times) -> Times:
    """When each input beat is taken, from the times of the steps."""
    return times if steps.takes is None else times[steps.takes]


def given(steps: Steps, times: Times) -> Times:
    """When each output beat is on offer, from the times of the steps."""
    return (times if steps.gives is None else times[steps.gives]) + np.int32(steps.latency)


def earliest(steps: Steps, arrivals: list[Times]) -> Times:
    """The earliest time of each step, from when each input's beats arrive."""
    order = _unhindered(steps, arrivals)
    if not arrivals:
        return order
    bound = np.zeros_like(order)
    takes = slice(None) if steps.takes is None else steps.takes
    for times in arrivals:
        # Only streams whose length depends on the data can meet with unequal counts.
        if (count := len(bound[takes])) != len(times):
            times = np.pad(times[:count], (0, max(count - len(times), 0)), "edge")
        bound[takes] = np.maximum(bound[takes], times)
    bound -= order
    return np.maximum.accumulate(bound, out=bound) + order


def latest(steps: Steps, deadlines: list[Times], soonest: Times) -> Times:
    """The latest time of each step that meets the deadlines of its output beats. With none, `soonest`."""
    if not deadlines:
        return soonest
    order = _unhindered(steps, [*deadlines, soonest])
    gives = np.arange(steps.count) if steps.gives is None else steps.gives
    bound = np.full_like(order, np.iinfo(order.dtype).max)
    bound[gives] = np.minimum.reduce(deadlines) - steps.latency
    # Steps after the last output have no deadline: let them follow it.
    bound[-1] = max(soonest[-1], bound[gives[-1]] + order[-1] - order[gives[-1]])
    return np.minimum.accumulate((bound - order)[::-1])[::-1] + order


def spread(beats: int, steps: int, *, early: bool = False) -> NDArray[np.intp]:
    """The steps of so many beats that lie evenly among `steps`, up to the last; or if `early`, from the first."""
    return np.arange(beats) * steps // beats if early else (np.arange(1, beats + 1) * steps - 1) // beats


def measured_steps(graph: Graph, job: Job, traffic: Traffic) -> dict[Node, Steps]:
    """Each node's steps on the data of `job`. Those of `traffic` count as if no rate depended on the data."""
    run, counts, steps = Run(job), dict(traffic), dict[Node, Steps]()
    for node in graph.nodes:
        for source in node.inputs[:1]:
            own = source.node.sets_own_rate
            counts[node] = (
                run.tokens(source, {}).shape[:2]
                if own
                else source.node.counts_out(counts[source.node], job.settings)
            )
        steps[node] = node.played(run, counts[node])
        if node.sets_own_rate and not node.is_measured:
            given = run.tokens(node.outputs[0], {}).shape[1]
            taken, count = steps[node].count, max(given, steps[node].count)
            steps[node] = replace(
                steps[node], count=count, takes=spread(taken, count, early=True), gives=spread(given, count)
            )
    return steps


def _cycles_in_step(
    graph: Graph, steps_of: Callable[[Node], Steps], delays: Mapping[Edge, int]
) -> int | None:
    """`cycles` with no array, if every node gives a beat for each that it takes.

    The last beat of a path then comes after the path's latency, and its longest interval for each beat before.
    """
    latencies: dict[Node, dict[int, int]] = {}
    counts = set()
    for node in graph.nodes:
        steps = steps_of(node)
        counts.add(steps.count)
        if len(counts) > 1 or steps.takes is not None or steps.gives is not None:
            return None
        own = latencies[node] = {steps.interval: steps.latency}
        for port, source in enumerate(node.inputs):
            for interval, before in latencies[source.node].items():
                longest = max(interval, steps.interval)
                after = delays.get(Edge(node, port), 0) + steps.latency
                own[longest] = max(own.get(longest, 0), before + after)
    ends = (pair for node in graph.sinks for pair in latencies[node].items())
    return max(latency + (steps.count - 1) * interval + 1 for interval, latency in ends)


def cycles(graph: Graph, steps_of: Callable[[Node], Steps], delays: Mapping[Edge, int]) -> int:
    """From the first input beat to the last output beat, where `delays` are the FIFOs' latencies."""
    if (end := _cycles_in_step(graph, steps_of, delays)) is not None:
        return end
    offers: dict[Node, Times] = {}
    readers = Counter(edge.stream.node for edge in graph.edges)
    end = 0
    for node in graph.nodes:
        edges = [Edge(node, port) for port in range(len(node.inputs))]
        steps = steps_of(node)
        offers[node] = given(
            steps, earliest(steps, [offers[e.stream.node] + np.int32(delays.get(e, 0)) for e in edges])
        )
        end = max(end, int(offers[node][-1]) + 1) if node in graph.sinks else end
        readers.subtract(edge.stream.node for edge in edges)
        offers = {other: times for other, times in offers.items() if readers[other]}
    return end
