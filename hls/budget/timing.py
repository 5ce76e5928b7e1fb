"""The cost model's cycles and bus beats for one visit of a nest, with given lanes and places."""

from __future__ import annotations

import math
from collections import defaultdict

from tilewright.hls.budget.layout import (
    Demand,
    demand_of,
)
from tilewright.hls.budget.nests import (
    FLOAT_RECURRENCE,
    Level,
    NestOutline,
    Walk,
)
from tilewright.hls.ir.form import Buffer, For, Ordering
from tilewright.hls.transforms.turns import THREADS

Lanes = tuple[int, ...]
"""Of each level of a nest."""
MISS, CACHE_BYTES = 32, 24 << 10
"""Cycles that each row of a walk in memory loses where it jumps, and the bytes that it can come back to."""
MOST_STREAMS, REQUEST = 5, 5
"""The rows in memory that one step can walk along without waiting, and the cycles of a short write."""
LEAST_STAGGERED = 24
"""The steps for each lane from which the lanes end in turn."""
MOST_COPIED_BITS = 1 << 17
"""Of a buffer that is copied for each lane that takes a band."""


class NestTiming:
    """Of one visit of a nest."""

    def __init__(self, nest: NestOutline, lanes: Lanes, in_memory: frozenset[Buffer], bus: int) -> None:
        self.nest, self.lanes, self.bus = nest, lanes, bus
        self.walks = nest.walks_with(in_memory)
        self.streamed = [walk for walk in self.walks if walk.buffer in in_memory]
        self.turned = next((each for each in nest.levels if self._is_turned(each)), None)
        """The loop that `interleave` will move out of the one round it, to walk along rows in memory."""
        self.staggered = next((each for each in nest.levels if self._staggers(each)), None)
        self.banded = self.turned if self.turned and self._takes_bands(self.turned) else None
        """A sum over rows in memory, whose lanes each take a band of them, so that none jumps from row to row."""

    def _takes_bands(self, level: Level) -> bool:
        """All else that it walks along is then copied for each lane, and so must be small."""
        is_free = getattr(level.loop, "ordering", None) is Ordering.REDUCE
        if not (is_free and 1 < self.lanes[level.number] < (level.loop.trips or 0)):
            return False
        return all(
            level.number not in walk.factors[-1]
            if walk in self.streamed
            else walk.buffer.size * walk.buffer.type.width <= MOST_COPIED_BITS
            for walk in self.walks
            if walk.moves_with(level)
        )

    def _staggers(self, level: Level) -> bool:
        lanes, (inner, *others) = self.lanes[level.number], level.children or [level]
        if (
            others
            or inner is level
            or inner is self.turned
            or inner.children
            or inner.recurrence >= FLOAT_RECURRENCE
        ):
            return False
        if not (
            1 < lanes < (level.loop.trips or 0) and inner.loop.trips and getattr(inner.loop, "step", 0) == 1
        ):
            return False
        steps, is_free = self.groups(inner), all(each.is_independent for each in level.chain)
        return is_free and steps >= max(lanes, 4) and steps * self.groups(level) >= LEAST_STAGGERED * lanes

    def demand(self, walk: Walk) -> Demand:
        if walk.buffer in walk.level.tallies:
            return demand_of(walk, (1,) * len(self.lanes))
        if (level := self.banded) and walk.moves_with(level) and walk not in self.streamed:
            own = self._with_one_lane(walk, level)
            return own._replace(copies=own.copies * self.lanes[level.number])
        if walk.is_late and walk.level is self.staggered:
            return self._with_one_lane(walk, walk.level)
        return demand_of(walk, self.lanes)

    def _with_one_lane(self, walk: Walk, level: Level) -> Demand:
        return demand_of(walk, tuple(1 if n == level.number else each for n, each in enumerate(self.lanes)))

    def groups(self, level: Level) -> float:
        lanes = self.lanes[level.number] * getattr(level.loop, "unroll", 1)
        return math.ceil(level.trips / lanes) if level.loop.trips or lanes == 1 else level.trips / lanes + 1

    def _is_turned(self, level: Level) -> bool:
        if (
            not (outer := level.parent)
            or level.children
            or len(outer.children) > 1
            or not outer.is_independent
        ):
            return False
        own = [walk for walk in self.streamed if walk.level is level]
        before, after = (sum(not walk.follows_row(each) for walk in own) for each in (level, outer))
        return after < before and self.groups(outer) > 1

    def _order(self, walk: Walk) -> list[Level]:
        """The loops round it that are left, the innermost first."""
        chain = walk.level.chain
        chain = [chain[1], chain[0], *chain[2:]] if walk.level is self.turned else chain
        return [each for each in chain if self.groups(each) > 1]

    def _is_scattered(self, walk: Walk) -> bool:
        moving = [each for each in self._order(walk) if walk.moves_with(each)]
        row = math.prod(walk.buffer.sizes[len(walk.factors) - 1 :]) * walk.buffer.type.width
        return (
            bool(moving)
            and not walk.follows_row(moving[0])
            and (row > self.bus or moving[0].number in walk.scattered)
        )

    def cycles(self, level: Level) -> float:
        steps = sum(map(self.cycles, level.children))
        own = [walk for walk in self.walks if walk.level is level]
        stores, streams = defaultdict[Buffer, float](float), 0
        for walk in own:
            demand = self.demand(walk)
            if walk in self.streamed and self._is_scattered(walk):
                steps += MISS * demand.copies * demand.row_count
            elif walk in self.streamed and not walk.stores:
                streams += (
                    demand.copies
                    * demand.row_count
                    * walk.moves_with(level if level is not self.turned else level.chain[1])
                )
            elif walk.stores and walk.buffer not in level.tallies:
                count = demand.copies * (
                    self.lanes[level.number] if walk.is_late and level is self.staggered else 1
                )
                if walk in self.streamed:
                    # Rows that are written by turns take a request for each store.
                    is_read = any(not w.stores and w.buffer is walk.buffer for w in self.streamed)
                    count *= REQUEST * demand.row_count if demand.row_count > 1 else 1 + is_read
                stores[walk.buffer] += count
        wait = FLOAT_RECURRENCE if level is self.turned and level.sums else level.recurrence
        # Independent iterations round it hide a recurrence.
        free = [self.groups(each) for each in level.chain[1:] if each.is_independent]
        hidden = max([1, *(min(n, THREADS) for n in free[: 1 if free and free[0] >= THREADS / 2 else None])])
        sweeps = 2 * sum(buffer.size for buffer in level.tallies) * (self.lanes[level.number] > 1)
        ends = (
            self.lanes[level.number]
            if level is self.staggered
            else isinstance(level.loop, For) and not level.loop.trips
        )
        return (
            self.groups(level) * max(steps, 1, wait / hidden, streams / MOST_STREAMS, *stores.values())
            + sweeps
            + ends
        )

    def traffic(self) -> tuple[float, float]:
        """The beats of the busier channel of the bus, and the cycles that are lost where a walk jumps."""
        beats, lost = [0.0, 0.0], 0.0
        for walk in self.streamed:
            demand, sizes = self.demand(walk), walk.buffer.sizes
            row = math.prod(sizes[len(walk.factors) - 1 :])
            pitches = [*(math.prod(sizes[axis + 1 :]) for axis in range(len(walk.factors) - 1)), 1]
            # From the innermost loop out: the elements that it passes without a jump, and how often it starts again.
            run, runs, is_unbroken = float(demand.spans[-1]), 1.0, True
            rows = demand.row_count * demand.copies
            for level in self._order(walk):
                pairs = zip(walk.factors, pitches, strict=True)
                together = 1 if level is self.banded else self.lanes[level.number]
                step = together * sum(own.get(level.number, 0) * pitch for own, pitch in pairs)
                if (
                    not walk.moves_with(level)
                    and run * runs * rows * walk.buffer.type.width <= 8 * CACHE_BYTES
                ):
                    continue
                if (
                    is_unbroken
                    and 0 < step <= run + self.bus / walk.buffer.type.width
                    and level.number not in walk.scattered
                ):
                    # Rows that follow each other through the buffer find their lines in the cache.
                    rows = (
                        min(rows, max(step // row, 1)) if step >= row and level is not self.banded else rows
                    )
                    run += step * (self.groups(level) - 1)
                else:
                    runs, is_unbroken = runs * self.groups(level), False
            beats[walk.stores] += runs * rows * (run * walk.buffer.type.width / self.bus + 1)
            if not walk.stores and not self._is_scattered(walk):
                lost += (runs * rows - 1) * MISS
        return max(beats), lost
