"""What the compiler asks of each kind of layer, and the works that several kinds start from."""

import math
from collections.abc import Iterator, Sequence
from functools import singledispatch

import numpy as np

from tilewright.formats.networks.layers import Activation, Layer, Window
from tilewright.hls.networks import scaling
from tilewright.hls.networks.work import Location, PixelLoop, Taps, Work, merged

FLAT_ROW = 256
"""A long run of bytes is cut into pixels of so many channels."""


@singledispatch
def expand(layer: Layer) -> list[Layer]:
    """Simpler layers that do the same, of which the last gives its output; or none."""
    return []


@singledispatch
def tabulate(layer: Layer, *inputs: np.ndarray) -> np.ndarray | None:
    """If it works on each value by itself: what the engine would make of these. All are the int8 that has
    their bits."""
    return None


@singledispatch
def fuse(layer: Layer, work: Work, read: Activation) -> Work | None:
    """The work that makes `read`, and then does `layer` with it, if it can. It has no step of the vector unit yet."""
    return None


@singledispatch
def lower(layer: Layer) -> Iterator[Work]:
    """This one copies."""
    return copying(Location(layer.x), Location(layer.output), [PixelLoop(layer.x.size, 1, target=1)])


def strides(shape: Sequence[int], within: Sequence[int] | None = None) -> list[int]:
    """Of a dense array; or with `within`, of one that is broadcast to that shape."""
    shape = [1] * (len(within or shape) - len(shape)) + list(shape)
    return [math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape)]


def copying(
    source: Location, target: Location, loops: Sequence[PixelLoop], second: Location | None = None
) -> Iterator[Work]:
    """A byte for each trip of the loops. The innermost gives the channels, if its bytes lie side by side."""
    *outer, inner = merged(loops) or [PixelLoop(1)]
    if (inner.source, inner.target) != (1, 1) or inner.second > 1:
        outer, inner = [*outer, inner], PixelLoop(1, 1, target=1, second=1)
    rows, rest = divmod(inner.trips, FLAT_ROW) if inner.trips > 2 * FLAT_ROW else (0, inner.trips)
    for done, trips, length in ((0, rows, FLAT_ROW), (rows * FLAT_ROW, 1, rest)):
        if trips and length:
            yield Work(
                source=source.after(done),
                row_bytes=length,
                loops=merged([*outer, PixelLoop(trips, *inner.times(length))]),
                channels=length,
                second=second and second.after(done * inner.second),
                splat=bool(second) and not inner.second,
                target=target.after(done),
            )


def sliding(layer: Layer, window: Window) -> Work:
    """Its loops are over the batch, the rows and the columns."""
    (batch, height, width, depth), (_, rows, columns, channels) = layer.x.shape, layer.output.shape
    return Work(
        source=Location(layer.x),
        rows=height,
        row_bytes=width * depth,
        pitch=width * depth,
        top=-window.before[0],
        left=-window.before[1] * depth,
        loops=(
            PixelLoop(batch, height * width * depth, target=rows * columns * channels),
            PixelLoop(rows, down=window.stride[0], target=columns * channels),
            PixelLoop(columns, across=window.stride[1] * depth, target=channels),
        ),
        tap_rows=Taps(window.size[0], window.dilation[0]),
        tap_columns=Taps(window.size[1], window.dilation[1] * depth),
        channels=channels,
        limits=scaling.limits(layer),
        target=Location(layer.output),
    )


def per_row(layer: Layer, length: int, channels: int) -> Work:
    """A pixel for each `length` bytes."""
    loops = (PixelLoop(layer.x.size // length, length, target=channels),)
    return Work(
        source=Location(layer.x),
        row_bytes=length,
        loops=loops,
        channels=channels,
        target=Location(layer.output),
    )
