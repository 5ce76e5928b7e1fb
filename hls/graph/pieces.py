"""Where the blocks of `hdl/blocks.py` lie on a run of packets, for the timing of the nodes that use them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from amaranth.lib import data
from numpy.typing import NDArray

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.graph.framing import Counts, Framing
from tilewright.hls.values.types import Type

Numbers = NDArray[np.intp]


@dataclass(frozen=True)
class Pieces(Framing):
    """Each beat is a piece of a block of `block` tokens. Its `Counts` are those of the tokens."""

    block: int = 1
    afresh: bool = False
    """Whether each packet starts a block."""

    def layout(self, type: Type) -> data.StructLayout:
        fields = {"data": type.bits * self.lanes, "last": 1, "stop": range(self.block + 1)}
        return data.StructLayout(fields | ({"first": 1} if self.video else {}))

    def starts(self, counts: Counts) -> Numbers:
        """The place in its block of the first token of each packet or line."""
        return np.arange(math.prod(counts[:-1])) * (0 if self.afresh else counts[-1]) % self.block

    def beats(self, counts: Counts) -> int:
        return int(rows_touched(self.starts(counts), counts[-1], self.block).sum())

    def given(self, known: Sequence[int], tokens: int) -> int:
        """The results of so many `tokens` from the start of a block."""
        return tokens // self.block * known[-1] + known[tokens % self.block]


def rows_touched(starts: Numbers, length: int, lanes: int) -> Numbers:
    """How many rows of `lanes` places each run of `length` tokens lies in."""
    return -(-(starts % lanes + length) // lanes)


def places(sizes: Numbers) -> Numbers:
    """0 to `size - 1` for each of `sizes`, end to end."""
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def beats_taken(steps: Numbers, length: int, lanes: int) -> Numbers:
    """The step in which each beat is taken, where each packet has so many `steps`, and ends with its last beat."""
    ends = np.cumsum(steps)
    takes = (ends - steps)[:, None] + np.arange(ceil_div(length, lanes))
    takes[:, -1] = ends - 1
    return takes.ravel()


def beats_given(steps: Numbers, length: int, lanes: int) -> Numbers:
    """The step in which each beat is given, where those of a packet leave in the last of its `steps`."""
    return (np.cumsum(steps)[:, None] + np.arange(-ceil_div(length, lanes), 0)).ravel()


def shifted_steps(starts: Numbers, length: int, lanes: int) -> Numbers:
    """The clocks that an `Unblocker` takes for the `length` results of each packet."""
    rows = rows_touched(starts, length, lanes)
    return np.where((starts % lanes > 0) & (rows > 1), ceil_div(length, lanes) + 1, rows)
