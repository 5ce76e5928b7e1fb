"""Cuts a work into tiles, and lays out on chip what a tile reads and writes in memory."""

import bisect
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tilewright.hls.networks.engine import LONGEST, PIXEL_LOOPS
from tilewright.hls.networks.work import Location, Work

OPERANDS = ("source", "second", "target")
_GAP = 16
"""A load takes so many bytes that nothing reads, or a quarter more, rather than start another run."""


class Footprint(NamedTuple):
    """The bytes of one operand of a tile. In memory they are runs from `start`, and on chip those lie side by side."""

    start: Location
    run: int
    repeats: Sequence[tuple[int, int]]
    """The count and the stride of each loop over runs, the innermost first."""
    steps: Sequence[int]
    """On chip: of each of the tile's loops, and of a source's rows."""
    origin: int
    """On chip, from the first byte to the first pixel's."""

    @property
    def size(self) -> int:
        return self.run * math.prod(count for count, _ in self.repeats)

    @property
    def span(self) -> int:
        """In memory, from the first byte to past the last."""
        return self.run + sum((count - 1) * stride for count, stride in self.repeats)


def footprint(tile: Work, operand: str) -> Footprint:
    """The tile has been `clipped`."""
    axes, start = [(loop.trips, getattr(loop, operand)) for loop in tile.loops], getattr(tile, operand)
    run = tile.results(tile.channels) if operand == "target" else 1 if tile.splat else tile.channels
    if operand == "source":
        axes, run = [*axes, (max(tile.rows, 1), tile.pitch)], tile.row_bytes * bool(tile.rows)
    size, steps, repeats = run, [0] * len(axes), list[tuple[int, int]]()
    for number, (count, step) in sorted(enumerate(axes), key=lambda axis: abs(axis[1][1])):
        if count == 1 or not step or not run:
            continue
        start = start.after(min(step, 0) * (count - 1))
        if not repeats and abs(step) - run <= (operand != "target") * max(_GAP, run // 4):
            steps[number], size = step, run + (count - 1) * abs(step)
            run = size
        else:
            steps[number], size = size if step > 0 else -size, size * count
            repeats.append((count, abs(step)))
    origin = sum(-step * (count - 1) for step, (count, _) in zip(steps, axes, strict=True) if step < 0)
    return Footprint(start, run, repeats, steps, origin)


def staged(tile: Work, operand: str, laid: Footprint) -> Work:
    """The tile with the steps that its operand has on chip."""
    loops = tuple(
        loop._replace(**{operand: step}) for loop, step in zip(tile.loops, laid.steps, strict=False)
    )
    return replace(tile, loops=loops, pitch=laid.steps[-1] or 1 if operand == "source" else tile.pitch)


def stage_bytes(tile: Work, operands: Collection[str]) -> int:
    tile = tile.clipped()
    return sum(footprint(tile, operand).size for operand in operands)


def middle(work: Work, levels: int) -> Work:
    """The tile that is one trip of each of the outer loops, in the middle of them."""
    for level, loop in enumerate(work.loops[:levels]):
        work = work.part(level, loop.trips // 2, 1)
    return work


def tiles(
    work: Work, fits: Callable[[Work], bool], suits: Callable[[Work], bool], multiple: int, level: int = 0
) -> Iterator[Work]:
    """Tiles that fit, or else single pixels. Each is the largest that `suits` when its turn comes, or one trip.

    A tile's pixels are a `multiple` of that number, where that is possible.
    """
    if level == len(work.loops):
        yield work
        return
    first, trips = 0, work.loops[level].trips
    inner = work.loops[level + 1 :]
    step = multiple // math.gcd(multiple, math.prod(loop.trips for loop in inner))
    most = LONGEST - 2 if len(inner) < PIXEL_LOOPS else 1
    whole = len(inner) <= PIXEL_LOOPS and all(loop.trips < LONGEST - 1 for loop in inner)
    while first < trips:

        def largest(test: Callable[[Work], bool], count: int, first: int = first) -> int:
            if count and test(work.part(level, first, count)):
                return count
            return bisect.bisect(range(1, count), False, key=lambda n: not test(work.part(level, first, n)))

        count = largest(fits, min(trips - first, most) * whole)
        count = min(count, max(largest(suits, count), step))
        if step < count < trips - first:
            count -= count % step
        if count:
            yield work.part(level, first, count)
        else:
            yield from tiles(work.part(level, first, 1), fits, suits, multiple, level + 1)
        first += max(count, 1)
