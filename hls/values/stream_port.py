"""Streams at a design's edge, and how arrays become their beats."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from amaranth.hdl import Const, Value
from amaranth.lib import data
from numpy.typing import NDArray

from tilewright.errors import CompileError
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.types import Type, Words

MOST_BEAT_BYTES = 4096


def beat_layout(item: Type, lanes: int, video: bool) -> data.StructLayout:
    """A beat of `lanes` items, the first in the low bits.

    `last` ends a packet, or a line of video. `keep` has a bit for each live item; only a `last` beat may be
    partial, and its live items come first. `first` marks the first beat of a video frame.
    """
    fields = {"data": item.bits * lanes, "last": 1}
    return data.StructLayout(
        fields | ({"keep": lanes} if lanes > 1 else {}) | ({"first": 1} if video else {})
    )


def keep_of(beat: data.View) -> Value:
    """A bit for each live lane."""
    return beat.keep if "keep" in beat.shape().members else Const(1)


@dataclass(frozen=True)
class Beats:
    """What crosses a stream port, one row for each beat."""

    words: Words
    """Shape (beats, lanes, words of an item). Dead lanes hold zero."""
    count: Words
    """Live items in each beat."""
    last: NDArray[np.bool_]
    first: NDArray[np.bool_]


@dataclass(frozen=True)
class StreamPort:
    """A stream into or out of a design.

    Its array is one packet, (tokens, *group, *item), or several, (packets, tokens, *group, *item). A video
    array is one frame, (height, width, *item), or several, (frames, height, width, *item).
    """

    name: str
    type: Type
    """The type of one item."""
    lanes: int = 1
    """Items in a full beat."""
    group: tuple[int, ...] = ()
    """The shape of the items that make one token, such as the points of a transform."""
    video: bool = False
    doc: str = ""
    steps: tuple[float, int] | None = None
    """The scale and the zero point of quantised data."""

    def __post_init__(self) -> None:
        self.type.check_token()
        if (size := ceil_div(self.type.width, 8) * self.type.words * self.lanes) > MOST_BEAT_BYTES:
            raise CompileError(
                f"A beat of port {self.name} would have {size:,} bytes, and may have {MOST_BEAT_BYTES:,}. "
                "Use fewer lanes, or smaller tokens."
            )

    @property
    def layout(self) -> data.StructLayout:
        return beat_layout(self.type, self.lanes, self.video)

    @property
    def group_size(self) -> int:
        return math.prod(self.group)

    def holds_several(self, array: Words) -> bool:
        """Whether `array` has an axis for packets or frames."""
        return array.ndim == len(self.token_shape) + 2 + self.video

    def counts(self, array: Words) -> tuple[int, ...]:
        """The items of `array`: (packets, length), or (frames, height, width)."""
        *outer, length = array.shape[: array.ndim - len(self.token_shape)]
        return (*[1] * (not self.holds_several(array)), *outer, length * self.group_size)

    def shape_for(self, counts: tuple[int, ...], *, several: bool) -> tuple[int, ...]:
        """The shape of its array, with an axis for packets or frames if there may be `several`."""
        return (*counts[not several : -1], counts[-1] // self.group_size, *self.token_shape)

    @property
    def token_shape(self) -> tuple[int, ...]:
        return (*self.group, *self.type.shape)

    def beats(self, array: Words) -> Beats:
        """The beats that carry `array`. Its live items, in order, are the array's in C order."""
        *outer, items = self.counts(array) if array.size else (0, 1)
        packets, length = math.prod(outer), ceil_div(items, self.lanes)
        words = to_bits(array, self.type).reshape(packets, items, self.type.words)
        if spare := length * self.lanes - items:
            words = np.concatenate([words, np.zeros((packets, spare, self.type.words), words.dtype)], axis=1)
        count = np.full((packets, length), self.lanes, np.uint16)
        count[:, -1] = items - (length - 1) * self.lanes
        last, first = np.zeros((2, packets, length), np.bool_)
        last[:, -1] = True
        if self.video:
            first[:: max(outer[-1], 1), 0] = True
        return Beats(
            words.reshape(-1, self.lanes, self.type.words), count.ravel(), last.ravel(), first.ravel()
        )

    def describe(self) -> dict[str, object]:
        """The layout, as the manifest states it."""
        axes = ["height", "width"] if self.video else ["tokens"]
        return {
            "type": str(self.type),
            "shape": [*axes, *map(str, self.token_shape)],
            "lanes": self.lanes,
            "video": self.video,
            "doc": self.doc,
            **({"scale": self.steps[0], "zero_point": self.steps[1]} if self.steps else {}),
        }
