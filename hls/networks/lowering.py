"""Turns each kind of layer into `Work`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import singledispatch
from itertools import groupby

import numpy as np

from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Layer, Window
from tilewright.hls.networks import scaling
from tilewright.hls.networks.engine import VectorOperation
from tilewright.hls.networks.scaling import Scale
from tilewright.hls.networks.work import Location, PixelLoop, Taps, VectorStep, Work, merged

_FLAT_ROW = 256
"""A long run of bytes is cut into pixels of so many channels."""
_FEW_PLANES = 8
"""Up to so many are interleaved by dot products."""


def keeps_bytes(layer: Layer) -> bool:
    """Whether its output can be its input's own bytes."""
    if isinstance(layer, layers.Transpose):
        long = [axis for axis in layer.order if layer.x.shape[axis] > 1]
        return long == sorted(long)
    return isinstance(layer, layers.Reshape)


@singledispatch
def lower(layer: Layer) -> Iterator[Work]:
    """This one copies."""
    return _copy(Location(layer.x), Location(layer.output), [PixelLoop(layer.x.size, 1, target=1)])


def strides(shape: Sequence[int], within: Sequence[int] | None = None) -> list[int]:
    """Of a dense array; or with `within`, of one that is broadcast to that shape."""
    shape = [1] * (len(within or shape) - len(shape)) + list(shape)
    return [math.prod(shape[axis + 1 :]) * (size > 1) for axis, size in enumerate(shape)]


def _copy(
    source: Location, target: Location, loops: Sequence[PixelLoop], second: Location | None = None
) -> Iterator[Work]:
    """A byte for each trip of the loops. The innermost gives the channels, if its bytes lie side by side."""
    *outer, inner = merged(loops) or [PixelLoop(1)]
    if (inner.source, inner.target) != (1, 1) or inner.second > 1:
        outer, inner = [*outer, inner], PixelLoop(1, 1, target=1, second=1)
    rows, rest = divmod(inner.trips, _FLAT_ROW) if inner.trips > 2 * _FLAT_ROW else (0, inner.trips)
    for done, trips, length in ((0, rows, _FLAT_ROW), (rows * _FLAT_ROW, 1, rest)):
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


def _sliding(layer: Layer, window: Window) -> Work:
    (_, height, width, depth), (_, rows, columns, channels) = layer.x.shape, layer.output.shape
    return Work(
        source=Location(layer.x),
        rows=height,
        row_bytes=width * depth,
        pitch=width * depth,
        top=-window.before[0],
        left=-window.before[1] * depth,
        loops=(
            PixelLoop(rows, down=window.stride[0], target=columns * channels),
            PixelLoop(columns, across=window.stride[1] * depth, target=channels),
        ),
        tap_rows=Taps(window.size[0], window.dilation[0]),
        tap_columns=Taps(window.size[1], window.dilation[1] * depth),
        channels=channels,
        limits=scaling.limits(layer),
        target=Location(layer.output),
    )


def _weighted(work: Work, layer: layers.Weighted, weights: np.ndarray) -> Work:
    scales = scaling.channel_scales(layer)
    return replace(
        work,
        run=weights.shape[3] if weights.ndim == 4 else 0,
        weights=weights,
        source_zero=layer.x.zero,
        bias=layer.bias.tolist() if layer.bias.any() else [0],
        scales=scales[: len(layer.scales)],
        zero=layer.output.zero,
        limits=scaling.limits(layer),
    )


def _per_row(layer: Layer, length: int, channels: int) -> Work:
    """A pixel for each `length` bytes."""
    loops = (PixelLoop(layer.x.size // length, length, target=channels),)
    return Work(
        source=Location(layer.x),
        row_bytes=length,
        loops=loops,
        channels=channels,
        target=Location(layer.output),
    )


@lower.register
def _(layer: layers.Dense) -> Iterator[Work]:
    yield _weighted(_per_row(layer, *layer.weights.shape[::-1]), layer, layer.weights[:, None, None])


@lower.register
def _(layer: layers.Conv) -> Iterator[Work]:
    weights, window, work = layer.weights, layer.window, _sliding(layer, layer.window)
    if window == Window((1, 1), window.stride, window.dilation):
        # With no padding, only the pixels that are read need be on chip.
        loops = tuple(
            PixelLoop(n, down * work.pitch + across, target=to) for n, _, down, across, to, _ in work.loops
        )
        work = replace(work, rows=1, row_bytes=layer.x.shape[3], loops=loops)
    if layer.groups == len(weights) == layer.x.shape[3] > 1:
        yield _weighted(work, layer, weights[..., 0])
        return
    if layer.groups > 1:
        # Any other grouping is a dense convolution with zeros between the groups.
        in_group = np.eye(layer.groups, dtype=np.int8).repeat(len(weights) // layer.groups, axis=0)
        weights = (in_group[:, None, None, :, None] * weights[:, :, :, None]).reshape(*weights.shape[:3], -1)
    if window.dilation[1] == 1:
        # A row of the kernel is one run of bytes, however few the channels.
        work, weights = replace(work, tap_columns=Taps()), weights.reshape(*weights.shape[:2], 1, -1)
    yield _weighted(work, layer, weights)


@lower.register
def _(layer: layers.Pool) -> Iterator[Work]:
    work, x, y, window = _sliding(layer, layer.window), layer.x, layer.output, layer.window
    if layer.largest:
        yield replace(work, largest=True, source_zero=-128, zero=-128)
        return

    def bands(axis: int) -> Iterator[tuple[int, int, int]]:
        """The first and the count of each run of outputs that have as many taps, and those taps."""
        starts = np.arange(y.shape[1 + axis]) * window.stride[axis] - window.before[axis]
        places = starts[:, None] + np.arange(window.size[axis])
        inside = ((places >= 0) & (places < x.shape[1 + axis]) | layer.counts_padding).sum(axis=1).tolist()
        for taps, run in groupby(range(len(inside)), inside.__getitem__):
            outputs = list(run)
            yield outputs[0], len(outputs), taps

    if layer.rescales:
        work = replace(work, source_zero=x.zero, zero=y.zero)
    for row, rows, tall in bands(0):
        for column, columns, wide in bands(1):
            part, count = work.part(0, row, rows).part(1, column, columns), tall * wide
            if layer.rescales:
                yield replace(part, scales=[Scale.of(x.scale / y.scale / count)])
            else:
                yield replace(part, weights=scaling.POOL_WEIGHT, scales=[Scale.dividing(count)])


@lower.register
def _(layer: layers.Mean) -> Iterator[Work]:
    x, y, count = layer.x, layer.output, layer.count
    inner = math.prod(x.shape[max(layer.axes) + 1 :])
    work = _per_row(layer, count * inner, inner)
    yield replace(
        replace(work, run=count)
        if inner == 1
        else replace(work, rows=count, row_bytes=inner, pitch=inner, tap_rows=Taps(count)),
        source_zero=x.zero,
        scales=[Scale.of(x.scale / y.scale, count)],
        zero=y.zero,
        limits=scaling.limits(layer),
    )


def vector_step(layer: layers.Add, first: Activation, second: Activation) -> VectorStep:
    """For either order of its inputs."""
    fine, coarse = sorted((first, second), key=lambda each: each.scale)
    ratio, y = Scale.of(fine.scale / (2 * coarse.scale)), layer.output
    scale, (low, high) = Scale.of(2 * coarse.scale / (2**20 * y.scale)), scaling.limits(layer)
    fields = {"first_zero": first.zero, "second_zero": second.zero, "second_is_fine": fine is second}
    fields |= {"fine_multiplier": ratio.multiplier, "fine_drop": ratio.shift - 31}
    fields |= {
        "y_multiplier": scale.multiplier,
        "y_shift": scale.code,
        "y_zero": y.zero,
        "y_low": low,
        "y_high": high,
    }
    return VectorStep(VectorOperation.ADD, fields)


@lower.register
def _(layer: layers.Add) -> Iterator[Work]:
    shape = layer.output.shape
    first, second = sorted(layer.inputs, key=lambda each: (-(each.shape or [1])[-1], -each.size))
    steps = zip(shape, *(strides(each.shape, shape) for each in (first, layer.output, second)), strict=True)
    loops = [PixelLoop(size, source, target=target, second=other) for size, source, target, other in steps]
    for work in _copy(Location(first), Location(layer.output), loops, Location(second)):
        yield replace(work, vector=vector_step(layer, first, second))


@lower.register
def _(layer: layers.Quantize) -> Iterator[Work]:
    table = scaling.quantize_table(layer)
    return (replace(work, table=table) for work in lower.dispatch(Layer)(layer))


@lower.register
def _(layer: layers.Softmax) -> Iterator[Work]:
    fields = {"y_zero": -128, "y_low": -128, "y_high": 127}
    step = VectorStep(VectorOperation.SOFTMAX, fields, scaling.exponentials(layer)[::-1])
    yield replace(_per_row(layer, layer.x.shape[-1], layer.x.shape[-1]), vector=step)


@lower.register
def _(layer: layers.Pad) -> Iterator[Work]:
    """Two neighbouring axes at a time: one as the rows, and the next as the start of each row."""
    x, widths = layer.x, [*layer.widths, (0, 0)]
    pending = [axis for axis, pair in enumerate(widths) if any(pair)]
    if not pending:
        yield from lower.dispatch(Layer)(layer)
    while pending:
        # The last axis is never the rows, so that a row is more than a byte.
        axis, before = min(pending[0], len(x.shape) - 2), [*x.shape, 1]
        pairs = [widths[n] if n in pending else (0, 0) for n in (axis, axis + 1)]
        rows, columns = (before[n] + sum(pair) for n, pair in zip((axis, axis + 1), pairs, strict=True))
        inner, planes = math.prod(before[axis + 2 :]), math.prod(before[: max(axis, 0)])
        pending, length = [later for later in pending if later > axis + 1], columns * inner
        shape = (*x.shape[:axis], rows, columns, *x.shape[axis + 2 :])
        y = replace(x, shape=shape, constant=None) if pending else layer.output
        cut = inner if length > 2 * _FLAT_ROW <= 64 * inner else length
        yield Work(
            source=Location(x),
            rows=before[axis],
            row_bytes=before[axis + 1] * inner,
            pitch=before[axis + 1] * inner,
            top=-pairs[0][0],
            left=-pairs[1][0] * inner,
            loops=(
                PixelLoop(planes, x.size // planes, target=rows * length),
                PixelLoop(rows, down=1, target=length),
                PixelLoop(length // cut, across=cut, target=cut),
            ),
            channels=cut,
            source_zero=layer.fill,
            zero=layer.fill,
            target=Location(y),
        )
        x = y


@lower.register
def _(layer: layers.Concatenate) -> Iterator[Work]:
    y, offset = layer.output, 0
    rows = math.prod(y.shape[: layer.axis])
    for x in layer.inputs:
        length = x.size // rows
        loops = [PixelLoop(rows, length, target=y.size // rows), PixelLoop(length, 1, target=1)]
        yield from _copy(Location(x), Location(y, offset), loops)
        offset += length


@lower.register
def _(layer: layers.Transpose) -> Iterator[Work]:
    x, y = layer.x, layer.output
    steps = zip(y.shape, np.take(strides(x.shape), layer.order).tolist(), strides(y.shape), strict=True)
    *outer, inner = merged([PixelLoop(size, source, target=to) for size, source, to in steps]) or [
        PixelLoop(1)
    ]
    if inner.source <= 1 or inner.trips > _FEW_PLANES:
        yield from _copy(Location(x), Location(y), [*outer, inner])
        return
    # Each plane is a tap, and its weights are 0 or 1. Wider pixels then take several bytes of each plane in one read.
    yield Work(
        source=Location(x),
        rows=inner.trips,
        row_bytes=1,
        pitch=inner.source,
        loops=tuple(outer),
        tap_rows=Taps(inner.trips),
        run=1,
        channels=inner.trips,
        weights=np.eye(inner.trips, dtype=np.int8)[:, :, None, None],
        target=Location(y),
    )
