"""What every layer becomes: a window that slides over rows of bytes, with a weighted sum for each channel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tilewright.formats.networks.layers import Activation
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks.engine import ROWS, Engine, Phase
from tilewright.hls.networks.scaling import ONE, Scale

_MOST_FOLDED = 512
"""Channels that several pixels may make together."""


class Location(NamedTuple):
    activation: Activation
    offset: int = 0


class TapPattern(NamedTuple):
    """Tap `t` of output `n` lies at `start + n * stride + t * spacing`."""

    outputs: int = 1
    stride: int = 1
    start: int = 0
    taps: int = 1
    spacing: int = 1

    def reach(self, first: int, count: int) -> tuple[int, int]:
        """From where to below where the taps of `count` outputs lie."""
        low = self.start + first * self.stride
        return low, low + (count - 1) * self.stride + (self.taps - 1) * self.spacing + 1

    def part(self, first: int, count: int) -> "TapPattern":
        return self._replace(outputs=count, start=self.start + first * self.stride)


@dataclass(frozen=True, eq=False, kw_only=True)
class Work:
    """Each source is `rows` rows of `row_bytes`. `down` counts rows, and `across` bytes.

    In a dot product, every channel reads the same run of bytes at each tap. `lanewise`, channel `c` reads the one byte
    that lies `c` past the tap. Several sources take the place of the taps down.
    """

    sources: Sequence[Location]
    rows: int
    row_bytes: int
    down: TapPattern
    across: TapPattern = TapPattern()  # noqa: RUF009
    target: Location
    row_step: int
    column_step: int = 0
    channels: int
    lanewise: bool = True
    weights: np.ndarray | None = None
    """(channels, taps down, taps across), and for a dot product the run. Without them, each tap counts once."""
    largest: bool = False
    fill: int = 0
    bias: Sequence[int] = (0,)
    scales: Sequence[Scale] = (ONE,)
    """With one bias and one scale, lanewise channels share their weights too."""
    table: Sequence[int] | None = None
    """A sum becomes the entry for its low byte, plus the rest of it times 2^19."""
    zero: int = 0
    limits: tuple[int, int] = (-128, 127)
    phase: Phase = Phase.NONE

    @property
    def uniform(self) -> bool:
        return self.lanewise and len(self.scales) == 1

    @property
    def taps_down(self) -> int:
        return max(self.down.taps, len(self.sources))

    def width(self, engine: Engine) -> int:
        """The channels of one pass."""
        return engine.lanes if self.lanewise else ROWS

    def chunks(self, engine: Engine) -> int:
        """Clocks for each tap."""
        return 1 if self.lanewise or self.weights is None else ceil_div(self.weights.shape[3], engine.terms)

    def group_bytes(self, engine: Engine) -> int:
        """The weights of one pass."""
        steps = 1 if self.weights is None else self.taps_down * self.across.taps * self.chunks(engine)
        return steps * (engine.lanes if self.lanewise else engine.macs)

    def widened(self, engine: Engine) -> "Work":
        """Takes neighbouring pixels as one of more channels, where that fills more lanes."""
        across, channels = self.across, self.channels
        if not self.lanewise or self.phase or not across.stride == self.column_step == channels:
            return self
        most = across.outputs if self.uniform else _MOST_FOLDED // channels
        fits = [n for n in range(1, max(most, 1) + 1) if across.outputs % n == 0]
        count = min(fits, key=lambda n: across.outputs // n * ceil_div(n * channels, engine.lanes))
        copies = 1 if self.uniform else count
        return replace(
            self,
            across=across._replace(outputs=across.outputs // count, stride=count * channels),
            column_step=count * channels,
            channels=count * channels,
            weights=None if self.weights is None else np.tile(self.weights, (copies, 1, 1)),
            bias=[*self.bias] * copies,
            scales=[*self.scales] * copies,
        )
