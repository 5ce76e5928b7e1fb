"""Gives each activation a home, by its lifetime: on chip where it fits, and else in memory.

A layer that reads from memory also gets a stage on chip, into which its rows are loaded band by band.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilewright.formats.networks.layers import Activation, Network
from tilewright.hdl.memory_port import LINE_BYTES
from tilewright.hls.networks.engine import AddressBase
from tilewright.hls.networks.work import Work


class TooSmall(Exception):
    """The engine's size `parameter` is too small for the layer of number `layer`."""

    def __init__(self, parameter: str, layer: int) -> None:
        self.parameter, self.layer = parameter, layer


class Home(NamedTuple):
    origin: AddressBase | None
    """None on chip. A constant is in the `IMAGE`, at an offset that is chosen later."""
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


def band_bytes(work: Work, outputs: int) -> int:
    """What one source may have to hold on chip for so many rows of results."""
    low, high = work.down.reach(0, outputs)
    return min(high - low, work.rows) * work.row_bytes


def place(
    network: Network, works: Sequence[Sequence[Work]], same: Mapping[Activation, Activation], capacity: int
) -> Placement:
    """`works` has each layer's, and `same` maps an activation to the one whose bytes it shares."""
    homes = {network.x: Home(AddressBase.X), same.get(network.y, network.y): Home(AddressBase.Y)}
    blocks: dict[Activation, _Block] = {}
    for number, work in ((number, work) for number, each in enumerate(works) for work in each):
        for used, _ in (*work.sources, work.target):
            if (own := same.get(used, used)).constant is not None:
                homes[own] = Home(AddressBase.IMAGE)
            elif own not in homes:
                blocks.setdefault(own, _Block(own.size, number, number)).last = number

    def stage(number: int) -> _Block:
        """Room for two bands, so that one loads while the other is read."""
        sizes = [0]
        for work in works[number]:
            count = sum(same.get(source, source) not in blocks for source, _ in work.sources)
            least, whole = count * band_bytes(work, 1), count * band_bytes(work, work.down.outputs)
            sizes.append(min(whole, max(least, min(2 * least, capacity // 2), capacity // 8)))
        return _Block(max(sizes), number, number)

    spilled: dict[Activation, _Block] = {}
    while True:
        stages = {number: block for number in range(len(works)) if (block := stage(number)).size}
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
    homes |= {each: Home(AddressBase.SCRATCH, block.start) for each, block in spilled.items()}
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
