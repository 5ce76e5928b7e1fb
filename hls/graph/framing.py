"""Packets and video: the order of a stream that comes from a port."""

import math
from dataclasses import dataclass, field

import numpy as np
from amaranth.lib import data
from numpy.typing import NDArray

from tilewright.errors import CompileError
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.stream_port import beat_layout
from tilewright.hls.values.types import Type

Counts = tuple[int, ...]
"""How many tokens a stream carries in a job: (packets, length), or for video (frames, height, width)."""


@dataclass(frozen=True)
class Framing:
    """Packets, or frames of video lines, of `lanes` tokens a beat and `channels` interleaved signals."""

    lanes: int = 1
    channels: int = field(default=1, compare=False)
    video: bool = False
    size: tuple[Expr, Expr] | None = field(default=None, compare=False)
    """A frame's height and width, for the nodes that need them."""
    variable: bool = field(default=False, compare=False)
    """Whether the number of tokens depends on the data."""
    origin: object = field(default=None, compare=False)
    """The last node that could change the number of tokens. Streams of one origin cannot fall out of step."""

    def __str__(self) -> str:
        return f"{'video' if self.video else 'packets'} of {self.lanes} a beat"

    @property
    def multiple(self) -> int:
        """A number that divides the length of every packet. Lines of video have none, as any may be faulty."""
        return 1 if self.video else getattr(self.origin, "multiple", 1)

    @property
    def ragged(self) -> bool:
        """Whether a packet or line may end in a partial beat."""
        return self.multiple % self.lanes > 0

    def layout(self, type: Type) -> data.StructLayout:
        return beat_layout(type, self.lanes, self.video)

    def beats(self, counts: Counts) -> int:
        return math.prod(counts[:-1]) * ceil_div(counts[-1], self.lanes)


@dataclass(frozen=True)
class Steps:
    """A node's run as `count` steps, at least `interval` cycles apart.

    Input beat i is taken in step `takes[i]`, and output beat j is on offer `latency` cycles after step
    `gives[j]`. None stands for one beat in every step.
    """

    count: int
    latency: int
    takes: NDArray[np.intp] | None = None
    gives: NDArray[np.intp] | None = None
    interval: int = 1


def framing_of(order: object, user: str) -> Framing:
    """A stream's order, for a node that works only on packets or video."""
    if not isinstance(order, Framing):
        raise CompileError(f"`{user}` needs a stream that comes from a port. In a loop nest, use `buffer`.")
    return order


def is_variable(order: object) -> bool:
    return isinstance(order, Framing) and order.variable
