"""The word, the banks and the area that a buffer needs for the lanes that use it."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from tilewright.hls.backends.pipelined import area
from tilewright.hls.backends.pipelined.beats import LONG_LINE
from tilewright.hls.budget.limits import Size, size_of
from tilewright.hls.budget.nests import Walk
from tilewright.hls.ir.form import Buffer, Place
from tilewright.hls.transforms.bank import LEAST_WORDS, MOST_BANKS, bus_lanes
from tilewright.hls.transforms.pack import most_lanes, row_axes
from tilewright.hls.transforms.window import trips_per_extra
from tilewright.hls.values.platform import Platform

WAYS_PER_LUT = 3
"""Each further input of a multiplexer takes a third of a LUT for each bit."""
CACHE_LUTS, FETCHER_LUTS, COMBINER_LUTS = 650, 350, 400
WALK_LUTS, ACCESS_LUTS, INTERLOCK_LUTS = 30, 6, 20
"""Of each walk; of each of its loads or stores; and more for those where a nest reads and writes the buffer."""
CACHE_WORDS = 256


NOTHING = Size(0, 0, 0)


@functools.cache
def ram_size(depth: int, width: int, target: str) -> Size:
    return size_of(area.ram_area(depth, width, target))


def _power(count: float) -> int:
    return 1 << (math.ceil(count) - 1).bit_length()


class Demand(NamedTuple):
    """What one step asks of a buffer for one walk. The last axis is the row."""

    stores: bool
    spans: tuple[int, ...]
    """For each axis, how far its elements reach."""
    steps: tuple[int, ...]
    """For each axis, what divides every move from one step to another, or 0."""
    start: int
    row_count: int
    copies: int
    """Of all that, for lanes that go their own ways."""
    word: int
    """The elements of a word that would suit it."""
    trips: float
    """The steps that it takes along a row, if it does so in its own loop."""
    cover: float
    """The share of the box round its elements that it uses, which is 5/9 for a five-point stencil."""


@functools.lru_cache(maxsize=1 << 16)
def demand_of(walk: Walk, lanes: tuple[int, ...]) -> Demand:
    levels = {each.number: each for each in walk.level.chain}
    lanes = tuple(
        n * getattr(levels[number].loop, "unroll", 1) if number in levels else n
        for number, n in enumerate(lanes)
    )
    spans, steps, counts, low = [], [], [], 0
    for axis, factors in enumerate(walk.factors):
        own = {offset[axis] for offset in walk.offsets}
        for number, factor in factors.items():
            own = {place + factor * lane for place in own for lane in range(lanes[number])}
        moves = (f * lanes[n] for n, f in factors.items() if lanes[n] != getattr(levels.get(n), "trips", 0))
        spans.append(max(own) - (low := min(own)) + 1)
        steps.append(math.gcd(walk.steps[axis], *moves))
        counts.append(len(own))
    along = [abs(f) * lanes[n] for n, f in walk.factors[-1].items() if lanes[n] > 1 and abs(f) <= 4]
    walks = walk.level.number in walk.factors[-1] and walk.level.loop.trips
    # The lanes start where they store whole words.
    is_aligned = walk.stores and walk.factors[-1].get(walk.level.number) == 1 and len(walk.offsets) == 1
    return Demand(
        walk.stores,
        tuple(spans),
        (*steps[:-1], lanes[walk.level.number] if is_aligned else steps[-1]),
        0 if is_aligned else low - walk.shift,
        math.prod(counts[:-1]),
        math.prod(lanes[n] for n in walk.scattered)
        * (counts[-1] if not along and counts[-1] * 4 < spans[-1] else 1),
        _power(max(along, default=1)),
        walk.level.trips / lanes[walk.level.number] if walks else 0,
        len(walk.offsets) / math.prod(map(len, map(set, zip(*walk.offsets, strict=True)))),
    )


def _words(demand: Demand, word: int, place: Place) -> int:
    """That a step loads or stores in each row."""
    if demand.spans[-1] > 4 * word and demand.copies > 1:
        return 1
    granule = math.gcd(word, demand.steps[-1])
    count = (word - granule + demand.start % granule + demand.spans[-1] - 1) // word + 1
    slides = not demand.stores and granule == word and demand.trips >= (count - 1) * trips_per_extra(place)
    return 1 if slides else count


class BufferLayout(NamedTuple):
    size: Size
    word: int
    """In elements."""
    rate: int
    """The elements that its load or its store moves in a clock."""


def storage_of(
    buffer: Buffer, nests: Sequence[Sequence[Demand]], leaves: bool, least: int, platform: Platform, bus: int
) -> BufferLayout:
    """`leaves` says whether it is an output. On chip, its word has `least` elements or more, if lanes use it."""
    target, width, every = platform.target, buffer.type.width, [d for each in nests for d in each]
    word = max((each.word for each in every), default=1)
    if buffer.place is not Place.MEMORY and any(word * each.row_count * each.spans[-1] > 1 for each in every):
        word = max(word, min(least, bus_lanes(buffer.type, bus)))
    word, ports = min(word, most_lanes(buffer, bus)), buffer.is_input + leaves
    bits, luts = word * width, 0.0
    for demands in nests:
        ports_of_banks = sum(d.copies * d.row_count * _words(d, word, buffer.place) for d in demands)
        luts += WALK_LUTS * len(demands) + ports_of_banks * (
            ACCESS_LUTS + INTERLOCK_LUTS * (len({d.stores for d in demands}) > 1)
        )
    for each in (each for each in every if each.steps[-1] % word):
        levels = math.ceil(math.log(word // math.gcd(word, each.steps[-1]), 4))
        used = each.spans[-1] * width
        luts += (
            each.copies
            * each.row_count
            * (used * levels + bits / WAYS_PER_LUT)
            * (not each.stores or used > bits / 2)
        )

    def reads(demands: Sequence[Demand]) -> int:
        return sum(d.copies * d.row_count * _words(d, word, buffer.place) for d in demands if not d.stores)

    if buffer.place is Place.MEMORY:
        fetchers, writes = max(map(reads, nests), default=0), any(each.stores for each in every)
        luts += bool(fetchers) * CACHE_LUTS + fetchers * (FETCHER_LUTS + (bus - bits) / WAYS_PER_LUT)
        ram = ram_size(CACHE_WORDS, bus, target) * fetchers
        return BufferLayout(
            ram + Size(luts + writes * (COMBINER_LUTS + bus + 5 * bits * (word > 1)), 0, 0), word, word
        )
    first = len(buffer.sizes) - row_axes(buffer)
    row = math.prod(buffer.sizes[first:])
    sizes = [*buffer.sizes[:first], -(-row // word)]
    banks = [
        _power(min(max((d.spans[axis] for d in every), default=1), sizes[axis])) for axis in range(first)
    ]
    banks.append(_power(max((_words(each, word, buffer.place) for each in every), default=1)))
    count, depth = math.prod(banks), math.prod(-(-size // n) for size, n in zip(sizes, banks, strict=True))
    if min(banks) > 2 and (sparse := [d for d in every if d.cover < 1]):
        # Banks that run along a diagonal need not cover the box.
        fewer = min(_power(max(d.row_count * _words(d, word, buffer.place) * d.cover for d in sparse)), count)
        count, depth = fewer, depth * count // fewer
    lanes = word
    if count == word == 1 and ports:
        lanes = min(bus_lanes(buffer.type, bus), _power(buffer.size / LEAST_WORDS))
        bits, depth, luts = lanes * width, -(-depth // lanes), lanes * width / WAYS_PER_LUT
    for each in every:
        ways = (
            math.prod(n // math.gcd(n, step) for n, step in zip(banks[:-1], each.steps, strict=False))
            * banks[-1]
        )
        luts += (
            each.copies
            * each.row_count
            * min(each.spans[-1] * width + bits, bits * banks[-1])
            * (min(ways, count) - 1)
            * each.cover
            / WAYS_PER_LUT
        )
    writers = sum(each.stores for each in every) + buffer.is_input
    luts += count * bits * (writers > 1) * math.ceil(writers / 4) * 0.75
    luts += leaves * bits * (count - 1) / WAYS_PER_LUT
    is_ragged = row % word and buffer.size > row
    if ports and (lanes * width < bus or (is_ragged and row * width < LONG_LINE * bus)):
        # Its load or its store needs a FIFO, and a shifter too if its rows end within a word.
        luts += ports * bus * 0.9 + (buffer.is_input + 2 * leaves) * bool(is_ragged) * (bits + bus / 2)
    copies = max([1, *(sum(d.copies for d in each if not d.stores) for each in nests)])
    if count > MOST_BANKS or buffer.contents is not None:
        copies, count, depth = max([1, *map(reads, nests)]), 1, math.prod(sizes)
    depth = _power(depth) if buffer.is_padded else depth
    return BufferLayout(ram_size(depth, bits, target) * (count * copies) + Size(luts, 0, 0), word, lanes)
