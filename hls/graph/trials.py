"""The runs that FIFOs are sized on. Between them they hold the worst case of every legal setting.

A branch lags behind its fork by a + b / c + d * c tokens for a `reduce` by c, and by a + b * w in frames w wide. The
difference of two lags is largest near an end of the range of c, at a value that lines up with no block. So the
trials take a few neighbouring values at each end.
"""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress

from tilewright.errors import CompileError, InputError
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.graph.counts import (
    AMPLE_TOKENS,
    Traffic,
    busiest,
    count_tokens,
    fitting_frames,
    lengthened,
    shortest_packets,
    steady_state_height,
)
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.rate_settings import count_in, rate_settings
from tilewright.hls.values.expr import Settings

Trial = tuple[Traffic, Settings]


def largest_trials(graph: Graph) -> list[Trial]:
    """Every register at its largest value."""
    try:
        return list(_trials(graph, {register.name: register.high for register in graph.registers}))
    except CompileError:
        raise
    except InputError as error:
        raise CompileError(f"{error} No frame size helps: change a rate or a padding on one path.") from None


def other_trials(graph: Graph) -> Iterator[Trial]:
    """Other counts, narrow frames and partial beats. Only branches that meet can wait for each other."""
    if all(len(node.inputs) < 2 for node in graph.nodes):
        return
    for number, settings in enumerate(_settings(graph)):
        # A setting with which the rates cannot balance is refused in every job.
        with suppress(InputError):
            yield from _trials(graph, settings) if number else ()
        with suppress(InputError):
            yield from _trials(graph, settings, narrow=True)


def _settings(graph: Graph) -> list[Settings]:
    """One for each set of counts that is tried, the registers' largest values first."""
    counts = [count for node in graph.nodes for count in node.rate_expressions()]
    largest = {register.name: register.high for register in graph.registers}
    distinct: dict[tuple[int, ...], Settings] = {}
    for settings in (largest, *(largest | each for each in rate_settings(graph))):
        distinct.setdefault(tuple(count_in(count, settings) for count in counts), settings)
    return list(distinct.values())


def _trials(graph: Graph, settings: Settings, *, narrow: bool = False) -> Iterator[Trial]:
    """Two packets or frames, long enough to reach the steady state. For packets, `narrow` asks for partial beats."""
    sources = graph.sources
    settled = 4 * sum(node.latency + 2 for node in graph.nodes) * max(n.framing.lanes for n in graph.nodes)
    if size := sources[0].framing.size:
        most_height, most_width = (each.high for each in size)
        widths = range(1, most_width) if narrow else range(most_width, 0, -1)
        height = min(most_height, max(steady_state_height(graph, narrow=narrow), settled // most_width + 1))
        # A stride treats odd and even sizes differently, and frames 1 pixel wide are slower.
        yield from itertools.islice(fitting_frames(graph, settings, 2, height, widths), 3 if narrow else 2)
    elif not narrow or any(node.framing.lanes > 1 for node in graph.nodes):
        shortest = shortest_packets(graph, settings)
        lanes = math.lcm(*(source.framing.lanes for source in sources))
        times = ceil_div(settled, lanes * min(shortest.values()))
        # Where a few input tokens keep some node busy for long, fewer of them last long enough.
        least = lengthened(graph, settings, {source: n * lanes for source, n in shortest.items()})
        slowest, _ = busiest(count_tokens(graph, {source: (1, n) for source, n in least.items()}, settings))
        times = lanes * max(2, min(times, max(AMPLE_TOKENS // 2, settled) // slowest))
        lengths = lengthened(
            graph, settings, {s: n * (times - lanes) + least[s] for s, n in shortest.items()}
        )
        if not narrow:
            yield count_tokens(graph, {source: (2, n) for source, n in lengths.items()}, settings), settings
            return
        # The least excess that the graph takes puts the later packets out of line with beats and blocks.
        common = math.gcd(*shortest.values())
        for part in (part for part in range(1, common + 1) if not common % part):
            longer = {source: (3, n + shortest[source] * part // common) for source, n in lengths.items()}
            with suppress(InputError):
                yield count_tokens(graph, longer, settings), settings
                return
