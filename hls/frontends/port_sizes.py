"""How the sizes of a stream design's ports follow from each other, found by counting tokens for several inputs."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from fractions import Fraction

from tilewright.errors import InputError
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.graph.counts import Traffic, count_tokens, fitting_frames, lengthened, shortest_packets
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.rate_settings import rate_settings
from tilewright.hls.graph.routes import every_route
from tilewright.hls.interface.design import Design
from tilewright.hls.values.expr import Check, Expr, Register, Settings, as_expr, choose

Sizes = dict[str, tuple[int, ...]]
"""For each port, its tokens, or its height and width."""


def probe_sizes(design: Design, packets: int = 1) -> list[Sizes]:
    """The sizes for several inputs of so many `packets`, on every route and at the ends of every count."""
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
        for traffic in _counts(part, defaults | counts, packets)
    ]


def _counts(graph: Graph, settings: Settings, packets: int) -> Iterator[Traffic]:
    if graph.sources[0].framing.video:
        for height, width in ((24, 60), (96, 96), (25, 61)):
            with suppress(InputError):
                yield next(fitting_frames(graph, settings, 1, height, range(width, 4 * width)))[0]
        return
    with suppress(InputError):
        shortest = shortest_packets(graph, settings)
        least, block = lengthened(graph, settings, shortest), next(iter(shortest.values()))
        parts = [n for n in range(1, math.isqrt(block) + 1) if not block % n]
        excess = sorted({-1, *parts, *(block // n for n in parts)})
        for times, more in ((1, 0), (7, 0), (8, 0), *((7, more) for more in excess)):
            inputs = {
                s: (packets, least[s] + n * (times - 1) + more * s.block(settings))
                for s, n in shortest.items()
            }
            with suppress(InputError):
                yield count_tokens(graph, inputs, settings)


def length_checks(
    probed: list[Sizes], name: str, length: Register, applies: Expr | int = 1
) -> Iterator[Check]:
    """Where `applies`, the rule that port `name`, whose tokens are `length`, carries whole blocks."""
    found = [sizes[name][0] for sizes in probed]
    if (block := math.gcd(*(n - found[0] for n in found))) > 1:
        rest = found[0] % block
        whole = length - rest
        fix = f"Give whole blocks{f', and {rest} more' * bool(rest)}."
        yield Check(
            choose(applies, whole % block, 0), as_expr(0), f"The remainder of {whole} by {block}", fix
        )


def rate_checks(probed: list[Sizes], tokens: Mapping[str, Register]) -> Iterator[Check]:
    """The rules between the `tokens` registers of packet ports, where their rates are in a fixed ratio."""
    if not probed or not tokens:
        return
    (first, length), *others = tokens.items()
    yield from length_checks(probed, first, length)
    for name, own in others:
        pairs = [(sizes[first][0], sizes[name][0]) for sizes in probed]
        given, taken = Fraction(pairs[0][1], pairs[0][0]).as_integer_ratio()
        # A last, partial block gives either a whole block's tokens or none.
        rounding = [up for up in (0, taken - 1) if all((n * given + up) // taken == m for n, m in pairs)]
        if not own.same(length) and rounding:
            due = (length * given + rounding[0]) // taken
            yield Check(own, due, own.name, f"Set it to {due}.")
            yield Check(due, own, f"The length of {name}", f"Set {own} to {due}.")
