"""Gives each activation a home, by its lifetime: on chip where it fits, and else in memory.

A layer with an operand in memory also gets a stage on chip, through which its tiles pass.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from tilewright.formats.networks.layers import Activation
from tilewright.hdl.memory_port import LINE_BYTES
from tilewright.hls.networks.engine import FIRST_DATA, IMAGE, SCRATCH
from tilewright.hls.networks.fusion import Lowered
from tilewright.hls.networks.tiles import OPERANDS, middle, stage_bytes
from tilewright.hls.networks.work import Work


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

    def meets(self, other: "_Block") -> bool:
        return self.first <= other.last and other.first <= self.last


@dataclass(frozen=True)
class Placement:
    homes: Mapping[Activation, Home]
    stages: Mapping[int, range]
    """By the number of a layer."""
    scratch_bytes: int


def place(lowered: Lowered, capacity: int) -> Placement:
    ends = (lowered.network.x, lowered.network.y)
    homes = {lowered.owner(each): Home(FIRST_DATA + number) for number, each in enumerate(ends)}
    blocks: dict[Activation, _Block] = {}

    def operands(work: Work) -> dict[str, Activation]:
        return {name: lowered.owner(where.activation) for name in OPERANDS if (where := getattr(work, name))}

    for number, work in ((number, work) for number, each in enumerate(lowered.works) for work in each):
        for own in operands(work).values():
            if own.constant is not None:
                homes[own] = Home(IMAGE)
            elif own not in homes:
                blocks.setdefault(own, _Block(lowered.size(own), number, number)).last = number

    @cache
    def room(work: Work, staged: tuple[str, ...]) -> int:
        """For two tiles, so that one loads while the other is read."""
        whole, row, pixel = (stage_bytes(middle(work, n), staged) for n in (0, 1, len(work.loops)))
        return min(whole, max(pixel, min(2 * row, capacity // 4), capacity // 8))

    def stage(number: int) -> _Block:
        sizes = (
            room(work, tuple(name for name, own in operands(work).items() if own not in blocks))
            for work in lowered.works[number]
        )
        return _Block(max(sizes, default=0), number, number)

    spilled: dict[Activation, _Block] = {}
    while True:
        stages = {number: block for number in range(len(lowered.works)) if (block := stage(number)).size}
        if not (failed := _fit([*blocks.values(), *stages.values()], capacity)):
            break
        rivals = [each for each, block in blocks.items() if block.meets(failed)]
        if not rivals:
            raise TooSmall("activation_bytes", failed.first)
        largest = max(rivals, key=lambda each: each.size)
        spilled[largest] = blocks.pop(largest)

    for block in spilled.values():
        block.size += -block.size % LINE_BYTES
    _fit(spilled.values(), sum(block.size for block in spilled.values()))
    homes |= {each: Home(None, block.start) for each, block in blocks.items()}
    homes |= {each: Home(SCRATCH, block.start) for each, block in spilled.items()}
    return Placement(
        homes,
        {n: max(_gaps(block, blocks.values(), capacity), key=len) for n, block in stages.items()},
        max((block.start + block.size for block in spilled.values()), default=0),
    )


def _gaps(block: _Block, others: Iterable[_Block], capacity: int) -> list[range]:
    """What is free throughout the life of `block`."""
    gaps, free = [], 0
    for other in sorted(filter(block.meets, others), key=lambda other: other.start):
        gaps.append(range(free, other.start))
        free = max(free, other.start + other.size)
    return [*gaps, range(free, capacity)]


def _fit(blocks: Iterable[_Block], capacity: int) -> _Block | None:
    """Gives each a start, the largest first. Returns the first that finds no room."""
    placed: list[_Block] = []
    for block in sorted(blocks, key=lambda block: -block.size):
        gaps = [gap for gap in _gaps(block, placed, capacity) if len(gap) >= block.size]
        if not gaps:
            return block
        block.start = gaps[0].start
        placed.append(block)
    return None
