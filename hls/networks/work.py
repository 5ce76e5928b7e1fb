"""What every layer becomes: loops over pixels, each with a weighted sum of taps for every channel."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from tilewright.formats.networks.layers import Activation
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks.engine import Engine, VectorOperation
from tilewright.hls.networks.scaling import ONE, Scale


class Location(NamedTuple):
    activation: Activation
    offset: int = 0

    def after(self, count: int) -> "Location":
        return Location(self.activation, self.offset + count)


class PixelLoop(NamedTuple):
    """Its steps are those of `engine.PLACES`. `down` counts rows, and the others bytes."""

    trips: int
    source: int = 0
    down: int = 0
    across: int = 0
    target: int = 0
    second: int = 0

    def times(self, factor: int) -> tuple[int, ...]:
        """The steps of so many trips."""
        return tuple(factor * step for step in self[1:])


class Taps(NamedTuple):
    trips: int = 1
    spacing: int = 1

    @property
    def reach(self) -> int:
        """From the first to the last."""
        return (self.trips - 1) * self.spacing


class LaneWindow(NamedTuple):
    """How lanes that keep the rows of earlier pixels cover a kernel: they read only `reads`, from row `first` on."""

    first: int
    reads: Taps
    rows: Mapping[tuple[int, int], int]
    """By the read and by how many pixels ago it was made, the kernel's row that it stands for."""

    @property
    def warm(self) -> int:
        return max(age for _, age in self.rows)


@dataclass(frozen=True, eq=False)
class VectorStep:
    """What the vector unit does with each result. `fields` are the record's."""

    operation: VectorOperation
    fields: Mapping[str, int] = field(default_factory=dict)
    exponentials: Sequence[int] | None = None

    @property
    def record(self) -> Mapping[str, int]:
        return defaultdict(int, self.fields, operation=self.operation)


@dataclass(frozen=True, eq=False, kw_only=True)
class Work:
    """The source is `rows` rows of `row_bytes`, and all round it is padding. The first tap is at `top` and `left`.

    In a dot product, every channel reads the same `run` of bytes at each tap. With no `run` the work is lanewise:
    channel `c` reads the one byte that lies `c` past the tap. A pixel's results lie side by side, as do their second
    operands.
    """

    source: Location
    row_bytes: int
    rows: int = 1
    pitch: int = 1
    """Bytes from one row to the next."""
    top: int = 0
    left: int = 0
    loops: tuple[PixelLoop, ...] = ()
    tap_rows: Taps = Taps()  # noqa: RUF009
    tap_columns: Taps = Taps()  # noqa: RUF009
    run: int = 0
    slide: LaneWindow | None = None
    """Along the innermost loop."""
    channels: int
    weights: np.ndarray | Location | int = 1
    """(channels, tap rows, tap columns), and for a dot product the run; or one for all. Those that are an activation
    are (channels, run) until they are `mapped`, and then lie as the engine reads them."""
    digits: int = 1
    """Of each lanewise weight. They follow each other along the tap columns."""
    largest: bool = False
    source_zero: int = 0
    bias: Sequence[int] = (0,)
    scales: Sequence[Scale] = (ONE,)
    """As `bias`: one for each channel, or one for all."""
    zero: int = 0
    limits: tuple[int, int] = (-128, 127)
    table: Sequence[int] | None = None
    """For each result from -128 up, what it becomes."""
    vector: VectorStep | None = None
    second: Location | None = None
    splat: bool = False
    target: Location
    layer: int = 0
    """Its number in the network."""

    @property
    def lanewise(self) -> bool:
        return not self.run

    @property
    def pixels(self) -> int:
        return math.prod(loop.trips for loop in self.loops)

    @property
    def operation(self) -> VectorOperation:
        return self.vector.operation if self.vector else VectorOperation.NONE

    @property
    def is_wide(self) -> bool:
        return self.digits > 1 or self.operation == VectorOperation.WIDE

    def results(self, channels: int) -> int:
        """The bytes that so many channels give. The wide lane takes two as one value, unless they are sums."""
        if not self.vector or self.operation != VectorOperation.WIDE:
            return channels
        return (channels if self.lanewise else 2 * channels) >> self.vector.record["narrows"]

    def width(self, engine: Engine) -> int:
        """The channels of one pass."""
        return engine.lanes if self.lanewise else engine.channels

    def tap_trips(self, engine: Engine) -> tuple[int, int, int]:
        """The reads of one pixel in one pass: down, across, and along the run or the digits."""
        down = self.slide.reads if self.slide else self.tap_rows
        return down.trips, self.tap_columns.trips, max(ceil_div(self.run, engine.chunk), self.digits)

    def group_bytes(self, engine: Engine) -> int:
        """The weights of one pass, or 0 if one word serves all."""
        words = math.prod(self.tap_trips(engine)) * (1 if self.lanewise else engine.pixels)
        return 0 if isinstance(self.weights, int) else words * engine.weight_word

    def weight_bytes(self, engine: Engine) -> int:
        return max(self.group_bytes(engine) * ceil_div(self.channels, self.width(engine)), engine.weight_word)

    def part(self, level: int, first: int, trips: int) -> "Work":
        """With only some trips of one loop."""
        source, down, across, target, second = self.loops[level].times(first)
        return replace(
            self,
            loops=(*self.loops[:level], self.loops[level]._replace(trips=trips), *self.loops[level + 1 :]),
            source=self.source.after(source),
            top=self.top + down,
            left=self.left + across,
            target=self.target.after(target),
            second=self.second and self.second.after(second),
        )

    def clipped(self) -> "Work":
        """With its source cut down to the rows and the bytes of each that it reads."""

        def within(start: int, steps: list[int], reach: int, end: int) -> range:
            spans = [(loop.trips - 1) * step for loop, step in zip(self.loops, steps, strict=True)]
            low, high = start + sum(n for n in spans if n < 0), start + sum(n for n in spans if n > 0) + reach
            return range(end)[max(low, 0) : max(high, 0)]

        rows = within(self.top, [loop.down for loop in self.loops], self.tap_rows.reach + 1, self.rows)
        reach = self.tap_columns.reach + (self.run or self.channels)
        row = within(self.left, [loop.across for loop in self.loops], reach, self.row_bytes)
        return replace(
            self,
            source=self.source.after(rows.start * self.pitch + row.start),
            rows=len(rows),
            row_bytes=len(row),
            top=self.top - rows.start,
            left=self.left - row.start,
        )


def merged(loops: Sequence[PixelLoop]) -> tuple[PixelLoop, ...]:
    """Without the loops of one trip, and with one loop for those that continue each other."""
    kept: list[PixelLoop] = []
    for loop in (loop for loop in loops if loop.trips > 1):
        continues = kept and kept[-1][1:] == loop.times(loop.trips)
        kept.append(loop._replace(trips=loop.trips * kept.pop().trips) if continues else loop)
    return tuple(kept)
