"""Finds the loops whose nests are so long that each is better as a pipeline of its own."""

from tilewright.hls.analysis.uses import feeding, sources_in
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Body, For, Load, While, bodies_of, effects_of, loops_in, walk

LONG_NEST, LONG_PLAIN_NEST = 2048, 8192
"""Steps of the average nest, beside which a pipeline's depth is little: with operators to share, and without."""
WHILE_TRIPS = 16
"""A guess."""
MOST_GUESSED = 1 << 16
"""A bound that may be greater says nothing of the trips."""


def nests_in(body: Body) -> list[While]:
    """The outermost loops."""
    return [
        loop
        for each in body
        for loop in (
            [each] if isinstance(each, While) else nests_in([s for b in bodies_of(each).values() for s in b])
        )
    ]


def loops_of_pipelines(body: Body) -> set[While]:
    sources, loaded = sources_in(body), {each.target for each in walk(body) if isinstance(each, Load)}

    def steps(loop: While) -> int:
        is_known = isinstance(loop, For) and loaded.isdisjoint(feeding(sources, effects_of(loop)))
        most = loop.most_trips if isinstance(loop, For) and is_known else 0
        trips = loop.trips or (most // 2 if 2 <= most <= MOST_GUESSED else 1)
        return trips * max(sum(map(steps, nests_in(loop.body))), 1)

    def is_worth_it(loop: While) -> bool:
        nests, used = nests_in(loop.body), [node for each in walk(loop.body) for node in effects_of(each)]
        if len(nests) < 2 or getattr(loop, "threads", 1) > 1:
            return False
        shares = any(isinstance(node.op, ops.Apply) for node in feeding(sources, used))
        return sum(map(steps, nests)) >= len(nests) * (LONG_NEST if shares else LONG_PLAIN_NEST)

    found: set[While] = set()
    for loop in reversed(loops_in(body)):
        if (
            loop.apart
            or is_worth_it(loop)
            or (getattr(loop, "threads", 1) == 1 and found.intersection(nests_in(loop.body)))
        ):
            found.add(loop)
    return found
