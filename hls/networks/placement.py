"""Gives each activation a home, by its lifetime: on chip where it fits, and else in memory.

A layer with an operand in memory also gets a stage on chip, through which its tiles pass.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tilewright.formats.networks.layers import Activation
from tilewright.hdl.memory_port import LINE_BYTES
from tilewright.hls.networks.cost import effort
from tilewright.hls.networks.engine import FIRST_DATA, IMAGE, SCRATCH
from tilewright.hls.networks.fusion import Lowered
from tilewright.hls.networks.tiles import OPERANDS, middle, stage_bytes
from tilewright.hls.networks.work import Location, Work

_HIDDEN = 8
"""A hidden transfer still costs one part in so many of its cycles, at the ends of a layer."""


class TooSmall(Exception):
    """The engine's size `parameter` is too small for the layer of number `layer`."""

    def __init__(self, parameter: str, layer: int) -> None:
        self.parameter, self.layer = parameter, layer


class Home(NamedTuple):
    base: int | None
    """A command's, or None on chip. A constant is in the `IMAGE`, at an offset that is chosen later."""
    offset: int = 0


@dataclass(eq=False)
class _Block:
    size: int
    first: int
    last: int
    start: int = 0

    @property
    def life(self) -> range:
        return range(self.first, self.last + 1)

    def meets(self, other: "_Block") -> bool:
        return self.first <= other.last and other.first <= self.last


@dataclass(frozen=True)
class Placement:
    homes: Mapping[Activation, Home]
    stages: Mapping[int, range]
    """By the place of a layer in `Lowered.works`."""
    scratch_bytes: int
    spills: frozenset[Activation]
    """Those that are in memory for lack of room."""


def place(lowered: Lowered, capacity: int) -> Placement:
    ends, state, start = lowered.network.ends.values(), lowered.network.state, 0
    homes = {lowered.owner(each): Home(FIRST_DATA + number) for number, each in enumerate(ends)}
    for carried in state:
        homes[carried.before] = homes[carried.after] = Home(SCRATCH, start)
        start += carried.before.size + -carried.before.size % LINE_BYTES
    blocks, worth = dict[Activation, _Block](), defaultdict[Activation, float](float)

    uses = [
        [
            (
                work,
                [
                    (name, lowered.owner(where.activation))
                    for name in OPERANDS
                    if (where := getattr(work, name))
                ],
            )
            for work in each
        ]
        for each in lowered.works
    ]
    for number, each in enumerate(uses):
        for own in (own for _, used in each for _, own in used):
            if own.constant is not None:
                homes[own] = Home(IMAGE)
            elif own not in homes:
                blocks.setdefault(own, _Block(lowered.size(own), number, number)).last = number
    # Weights load from memory.
    weights = (work.weights.activation for work in lowered.every_work if isinstance(work.weights, Location))
    spilled = {each: blocks.pop(each) for each in weights}

    @cache
    def room(work: Work, staged: tuple[str, ...]) -> int:
        """For two tiles, so that one loads while the other is read."""
        whole, row, pixel = (stage_bytes(middle(work, n), staged) for n in (0, 1, len(work.loops)))
        return min(whole, max(pixel, min(2 * row, capacity // 4), capacity // 8))

    alive = [list[Activation]() for _ in uses]
    for own, block in blocks.items():
        for number in block.life:
            alive[number].append(own)

    @cache
    def stage(number: int, kept: tuple[Activation, ...]) -> int:
        rooms = (
            room(work, tuple(name for name, own in used if own not in kept)) for work, used in uses[number]
        )
        return max(rooms, default=0)

    def stages_for(kept: Collection[Activation], layers: range = range(len(uses))) -> dict[int, _Block]:
        sizes = {n: stage(n, tuple(filter(kept.__contains__, alive[n]))) for n in layers}
        return {number: _Block(size, number, number) for number, size in sizes.items() if size}

    def overflow(kept: Collection[Activation], layers: range = range(len(uses))) -> _Block | None:
        within = (blocks[each] for each in kept if blocks[each].first in layers)
        return _fit([*within, *stages_for(kept, layers).values()], capacity)

    def around(block: _Block, kept: Collection[Activation]) -> range:
        """The layers that overlapping lives link to it. What lies outside them cannot take its room."""
        ends = None
        while ends != (ends := (block.first, block.last)):
            linked = [blocks[each] for number in ends for each in alive[number] if each in kept]
            block = _Block(0, min(each.first for each in linked), max(each.last for each in linked))
        return block.life

    def filled(start: list[Activation]) -> list[Activation]:
        """With every other activation that then finds room, the most worthwhile first."""
        kept = dict.fromkeys(start)
        for each in sorted(blocks, key=lambda each: -worth[each]):
            if each not in kept and blocks[each].size <= capacity:
                kept[each] = None
                if overflow(kept, around(blocks[each], kept)):
                    del kept[each]
        return list(kept)

    # Sends the largest in the way to memory until the rest fit. Keeping those, and sending their neighbours,
    # may be better.
    kept = list(blocks)
    while failed := overflow(dict.fromkeys(kept)):
        if not (rivals := [each for each in kept if blocks[each].meets(failed)]):
            raise TooSmall("activation_bytes", lowered.works[failed.first][0].layer)
        kept.remove(max(rivals, key=lambda each: blocks[each].size))
    if len(kept) < len(blocks):
        for work, used in (pair for each in uses for pair in each):
            for name, own in used:
                worth[own] += _spilling(work, name, lowered)
        crowded = [block for each, block in blocks.items() if each not in kept]
        apart = [each for each in kept if not any(map(blocks[each].meets, crowded))]
        starts = [kept, *[apart] * (not overflow(apart))]
        kept = max(map(filled, starts), key=lambda chosen: sum(worth[each] for each in chosen))
    stages, spills = stages_for(kept), frozenset(blocks).difference(kept)
    spilled |= {each: block for each, block in blocks.items() if each not in kept}
    blocks = {each: blocks[each] for each in kept}
    _fit([*blocks.values(), *stages.values()], capacity)

    for block in spilled.values():
        block.size += -block.size % LINE_BYTES
    _fit(spilled.values(), sum(block.size for block in spilled.values()))
    homes |= {each: Home(None, block.start) for each, block in blocks.items()}
    homes |= {each: Home(SCRATCH, start + block.start) for each, block in spilled.items()}
    return Placement(
        homes,
        {n: max(_gaps(block, blocks.values(), capacity), key=len) for n, block in stages.items()},
        start + max((block.start + block.size for block in spilled.values()), default=0),
        spills,
    )


def _spilling(work: Work, operand: str, lowered: Lowered) -> float:
    """About what it costs that work, in cycles, to have an operand in memory.

    A transfer hides in the clocks in which the work leaves idle the bus, and the RAM's port that the transfer needs.
    """
    size, (cycles, reads, writes) = stage_bytes(work, [operand]), effort(work, lowered.shape, lowered.rates)
    beats, accesses = size / lowered.rates.bus_bytes, size / lowered.shape.lanes
    port = accesses + reads if operand == "target" else max(beats, accesses) + writes
    return beats / _HIDDEN + max(beats - cycles, port - cycles, 0)


def _gaps(block: _Block, others: Iterable[_Block], capacity: int) -> list[range]:
    """What is free throughout the life of `block`."""
    gaps, free = [], 0
    for other in sorted(filter(block.meets, others), key=lambda other: other.start):
        gaps.append(range(free, other.start))
        free = max(free, other.start + other.size)
    return [*gaps, range(free, capacity)]


def _fit(blocks: Iterable[_Block], capacity: int) -> _Block | None:
    """Gives each a start, the largest first. Returns the first that finds no room."""
    placed = defaultdict[int, list[_Block]](list)
    for block in sorted(blocks, key=lambda block: -block.size):
        others = dict.fromkeys(other for number in block.life for other in placed[number])
        gaps = [gap for gap in _gaps(block, others, capacity) if len(gap) >= block.size]
        if not gaps:
            return block
        block.start = gaps[0].start
        for number in block.life:
            placed[number].append(block)
    return None
