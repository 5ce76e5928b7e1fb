"""How the sizes of a stream design's ports follow from each other, found by counting tokens for several inputs."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction

from tilewright.errors import InputError
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.design import Design
from tilewright.hls.expr import Check, Register, Settings, as_expr
from tilewright.hls.graph.counts import Traffic, count_tokens, fitting_frames, lengthened, shortest_packets
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.rate_settings import rate_settings
from tilewright.hls.graph.routes import every_route

Sizes = dict[str, tuple[int, ...]]
"""For each port, its tokens, or its height and width."""


def probe_sizes(design: Design) -> list[Sizes]:
    """The sizes for several inputs that the design takes, on every route and at the ends of every count."""
    if not isinstance(design, GraphDesign) or any(node.sets_own_rate for node in design.graph.nodes):
        return []
    defaults = {r.name: r.default for r in design.registers}
    routes = list(every_route(design.graph))
    if any(len(part.sources + part.sinks) < len(design.streams) for part in routes):
        raise InputError(
            f"In {design.name}, a `switch` or a `merge` can leave a port idle, and a job with DMA moves data on every "
            "port. Use stream ports, or let the ways meet inside the design."
        )
    return [
        {
            node.port.name: (*counts[1:-1], counts[-1] // node.port.group_size)
            for node, counts in traffic.items()
            if node.port
        }
        for part in routes
        for counts in rate_settings(part) or [{}]
        for traffic in _counts(part, defaults | counts)
    ]


def _counts(graph: Graph, settings: Settings) -> Iterator[Traffic]:
    if graph.sources[0].framing.video:
        for height, width in ((24, 60), (96, 96), (25, 61)):
            with suppress(InputError):
                yield next(fitting_frames(graph, settings, 1, height, range(width, 4 * width)))[0]
        return
    for times, more in ((1, 0), (7, 0), (7, 1), (8, -1)):
        with suppress(InputError):
            shortest = shortest_packets(graph, settings)
            least = lengthened(graph, settings, shortest)
            inputs = {
                s: (1, least[s] + n * (times - 1) + more * s.block(settings)) for s, n in shortest.items()
            }
            yield count_tokens(graph, inputs, settings)


def rate_checks(probed: list[Sizes], tokens: Mapping[str, Register]) -> Iterator[Check]:
    """The rules between the `tokens` registers of packet ports, where their rates are in a fixed ratio."""
    if not probed or not tokens:
        return
    (first, length), *others = tokens.items()
    if (block := math.gcd(*(sizes[first][0] for sizes in probed))) > 1:
        yield Check(length % block, as_expr(0), f"The remainder of {length} by {block}", "Give whole blocks.")
    for name, own in others:
        pairs = [(sizes[first][0], sizes[name][0]) for sizes in probed]
        given, taken = Fraction(pairs[0][1], pairs[0][0]).as_integer_ratio()
        # A last, partial block gives either a whole block's tokens or none.
        rounding = [up for up in (0, taken - 1) if all((n * given + up) // taken == m for n, m in pairs)]
        if not own.same(length) and rounding:
            due = (length * given + rounding[0]) // taken
            yield Check(own, due, own.name, f"Set it to {due}.")
            yield Check(due, own, f"The length of {name}", f"Set {own} to {due}.")
