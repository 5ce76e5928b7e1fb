"""How an input or an output that is on chip is cut into the beats of its stream."""

import math
from dataclasses import dataclass

import numpy as np

from tilewright.hls.analysis.banking import Banking
from tilewright.hls.ir.form import Buffer
from tilewright.hls.nodes.stream_dma import CHUNK_WORDS
from tilewright.hls.transforms.bank import bus_lanes
from tilewright.hls.values.types import Type, Words

WIDE_BUS = 256
"""From so many bits on, a FIFO of block RAM would leave most of each block empty."""
LONG_LINE, FEW_BEATS = 4, 32
"""The bus words of a line that is worth a request of its own, and the beats for which others may wait."""


@dataclass(frozen=True)
class BeatPlan:
    """The array is `lines` of `items` elements of `type`. Each line starts a new beat, and its last may be short.

    A beat has `piece` elements for each of `words` words of the buffer, or is one of the `parts` of a word. An element
    of a buffer that is not packed counts as a word. It is `alone` if nothing else uses its direction of the bus.
    """

    bus: int
    alone: bool
    type: Type
    lines: int
    items: int
    piece: int
    words: int = 1
    parts: int = 1

    @classmethod
    def of(cls, buffer: Buffer, bus: int, *, loading: bool, alone: bool = False) -> "BeatPlan":
        type = buffer.loaded_as if loading and buffer.loaded_as else buffer.element_type
        most, banking, packing = bus_lanes(type, bus), Banking.of(buffer), buffer.packing
        if not packing:
            return cls(bus, alone, type, 1, buffer.size, 1, banking.lanes(most))
        row = packing.row
        assert isinstance(row, int)
        rows, lanes = buffer.size // buffer.sizes[-1], min(packing.lanes, row)
        lines, items = (rows, row) if row % lanes or (lanes % most and lanes > most) else (1, rows * row)
        if lanes > most:
            return cls(bus, alone, type, lines, items, most, parts=-(-lanes // most))
        words = banking.lanes(1 << (most // lanes).bit_length() - 1)
        return cls(
            bus, alone, type, lines, items, lanes, math.gcd(words, buffer.sizes[-1]) if lines > 1 else words
        )

    @property
    def lanes(self) -> int:
        """The elements of a full beat."""
        return self.words * self.piece

    @property
    def line_beats(self) -> int:
        return -(-self.items // self.lanes)

    @property
    def element_bytes(self) -> int:
        return self.type.dtype.itemsize

    @property
    def bits(self) -> int:
        """Of a full beat in memory."""
        return 8 * self.lanes * self.element_bytes

    @property
    def is_direct(self) -> bool:
        """Whether it needs no FIFO and no shifter of its own. Beats narrower than the bus then hold the bus up."""
        if self.bus % self.bits or (
            self.lines > 1 and 8 * self.items * self.element_bytes < LONG_LINE * self.bus
        ):
            return False
        is_brief = self.lines * self.line_beats <= FEW_BEATS
        return self.bits == self.bus or (self.bus >= WIDE_BUS and (self.alone or is_brief))

    @property
    def chunk(self) -> int:
        """The bus words in a request. Those that take more beats hide the latency with fewer."""
        if self.bus < WIDE_BUS or self.is_direct:
            return CHUNK_WORDS
        is_slow = self.line_beats * self.bus >= 16 * self.items * self.element_bytes
        return CHUNK_WORDS // (4 if is_slow else 2)

    @property
    def chunk_beats(self) -> int:
        """Of a direct one."""
        return self.chunk * self.bus // self.bits

    def _each_line(self, ends: Words, length: int) -> Words:
        return (length * np.arange(self.lines)[:, None] + np.minimum(ends, length)).ravel()

    def elements_after(self) -> Words:
        """For each beat, the elements in it and all before it."""
        return self._each_line(self.lanes * np.arange(1, self.line_beats + 1), self.items)

    def beats_until(self) -> Words:
        """For each word, the beats that it and all before it take."""
        numbers = np.arange(-(-self.items // (self.piece * self.parts)))
        return self._each_line((numbers // self.words + 1) * self.parts, self.line_beats)
