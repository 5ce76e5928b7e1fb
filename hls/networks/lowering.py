"""Turns each kind of layer into `Work`. This is where a layer's lanes get their meaning."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import singledispatch
from itertools import groupby

import numpy as np

from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Layer, Window
from tilewright.hls.networks import scaling
from tilewright.hls.networks.engine import LANE_BITS, ROWS, Phase
from tilewright.hls.networks.scaling import Scale
from tilewright.hls.networks.work import Location, TapPattern, Work

_FLAT_ROW = 256
"""An elementwise layer sees its input as rows of so many bytes."""
_MOST_LANE_TAPS = (1 << LANE_BITS - 15) - 1


def keeps_bytes(layer: Layer) -> bool:
    """Whether its output can be its input's own bytes."""
    return isinstance(layer, layers.Reshape) or (
        isinstance(layer, layers.Transpose) and len(_runs(layer)) < 2
    )


@singledispatch
def lower(layer: Layer) -> Iterator[Work]:
    """This one copies."""
    return _elementwise(layer.inputs, Location(layer.output))


def _plain(sources: Sequence[Location], rows: int, row_bytes: int, target: Location) -> Work:
    """Copies the rows."""
    return Work(
        sources=sources,
        rows=rows,
        row_bytes=row_bytes,
        down=TapPattern(rows),
        target=target,
        row_step=row_bytes,
        channels=row_bytes,
    )


def _elementwise(inputs: Sequence[Activation], target: Location) -> Iterator[Work]:
    rows, rest = divmod(inputs[0].size, _FLAT_ROW)
    for offset, count, length in ((0, rows, _FLAT_ROW), (rows * _FLAT_ROW, 1, rest)):
        if count and length:
            place = Location(target.activation, target.offset + offset)
            yield _plain([Location(each, offset) for each in inputs], count, length, place)


def _sliding(layer: Layer, window: Window) -> Work:
    (_, height, width, depth), (_, rows, columns, channels) = layer.x.shape, layer.output.shape
    (top, left), (down, across) = window.before, window.stride
    return Work(
        sources=[Location(layer.x)],
        rows=height,
        row_bytes=width * depth,
        down=TapPattern(rows, down, -top, window.size[0], window.dilation[0]),
        across=TapPattern(columns, across * depth, -left * depth, window.size[1], window.dilation[1] * depth),
        target=Location(layer.output),
        row_step=columns * channels,
        column_step=channels,
        channels=channels,
        limits=scaling.limits(layer),
    )


def _weighted(work: Work, layer: layers.Weighted, weights: np.ndarray) -> Work:
    """Padding holds the input's zero point, and the bias takes that off every tap."""
    sums = layer.weights.reshape(len(weights), -1).sum(axis=1, dtype=np.int64)
    return replace(
        work,
        lanewise=weights.ndim == 3,
        weights=weights,
        fill=layer.x.zero,
        bias=(layer.bias - layer.x.zero * sums).tolist(),
        scales=scaling.channel_scales(layer),
        zero=layer.output.zero,
        limits=scaling.limits(layer),
    )


def _per_row(layer: layers.Weighted, weights: np.ndarray) -> Work:
    """For `weights` of (outputs, inputs)."""
    channels, length = weights.shape
    work = _plain([Location(layer.x)], layer.x.size // length, length, Location(layer.output))
    return _weighted(replace(work, row_step=channels, channels=channels), layer, weights[:, None, None])


@lower.register
def _(layer: layers.Dense) -> Iterator[Work]:
    yield _per_row(layer, layer.weights)


@lower.register
def _(layer: layers.Conv) -> Iterator[Work]:
    weights, window, work = layer.weights, layer.window, _sliding(layer, layer.window)
    if layer.groups == len(weights) == layer.x.shape[3] > 1 and weights[0].size <= _MOST_LANE_TAPS:
        yield _weighted(work, layer, weights[..., 0])
        return
    # Any other grouping is a dense convolution with zeros between the groups.
    in_group = np.eye(layer.groups, dtype=np.int8).repeat(len(weights) // layer.groups, axis=0)
    weights = (in_group[:, None, None, :, None] * weights[:, :, :, None]).reshape(*weights.shape[:3], -1)
    if window == Window((1, 1)):
        yield _per_row(layer, weights[:, 0, 0])
    elif window.dilation[1] == 1:
        # A row of the kernel is one run of bytes, however few the channels.
        work = replace(work, across=work.across._replace(taps=1))
        yield _weighted(work, layer, weights.reshape(*weights.shape[:2], 1, -1))
    else:
        yield _weighted(work, layer, weights)


@lower.register
def _(layer: layers.Pool) -> Iterator[Work]:
    work, x, y = _sliding(layer, layer.window), layer.x, layer.output
    if layer.largest:
        yield replace(work, largest=True, fill=-128)
        return

    def bands(slide: TapPattern, end: int) -> Iterator[tuple[int, int, int]]:
        """The first and the count of each run of outputs that have as many taps, and those taps."""
        places = slide.start + np.arange(slide.outputs)[:, None] * slide.stride
        places = places + np.arange(slide.taps) * slide.spacing
        inside = ((places >= 0) & (places < end) | layer.counts_padding).sum(axis=1).tolist()
        for taps, run in groupby(range(slide.outputs), inside.__getitem__):
            outputs = list(run)
            yield outputs[0], len(outputs), taps

    if layer.rescales:
        work = replace(work, fill=x.zero, bias=[-x.zero * math.prod(layer.window.size)], zero=y.zero)
    for row, rows, tall in bands(work.down, work.rows):
        for column, columns, wide in bands(work.across, work.row_bytes):
            count = tall * wide
            yield replace(
                work,
                down=work.down.part(row, rows),
                across=work.across.part(column, columns),
                target=Location(y, row * work.row_step + column * work.column_step),
                scales=[Scale.of(x.scale / y.scale / count) if layer.rescales else Scale.dividing(count)],
            )


@lower.register
def _(layer: layers.Mean) -> Iterator[Work]:
    x, y, count = layer.x, layer.output, layer.count
    inner = math.prod(x.shape[max(layer.axes) + 1 :])
    yield replace(
        _plain([Location(x)], x.size // inner, inner, Location(y)),
        down=TapPattern(y.size // inner, count, taps=count),
        bias=[-x.zero * count],
        scales=[Scale.of(x.scale / y.scale, count)],
        zero=y.zero,
        limits=scaling.limits(layer),
    )


@lower.register
def _(layer: layers.Add) -> Iterator[Work]:
    """The input of the coarser steps is shifted, and the other looked up. The array gives `fine + 256 * coarse`."""
    y = layer.output
    fine, coarse = (
        each
        if each.constant is None
        else replace(each, shape=y.shape, constant=np.broadcast_to(each.constant, y.shape))
        for each in sorted(layer.inputs, key=lambda each: each.scale)
    )
    ratio = Scale.of(fine.scale / (2 * coarse.scale))
    table = [ratio.times(byte - fine.zero << 20) for byte in range(-128, 128)]
    for work in _elementwise([fine, coarse], Location(y)):
        yield replace(
            work,
            across=TapPattern(taps=3, spacing=0),
            weights=np.array([[[1, 0, 0], [127, 127, 2]]], np.int8),
            bias=[128 - 256 * coarse.zero],
            table=table,
            scales=[Scale.of(2 * coarse.scale / (2**20 * y.scale))],
            zero=y.zero,
            limits=scaling.limits(layer),
        )


@lower.register
def _(layer: layers.Quantize) -> Iterator[Work]:
    table = scaling.quantize_table(layer)
    for work in _elementwise(layer.inputs, Location(layer.output)):
        yield replace(work, bias=[128], table=table)


@lower.register
def _(layer: layers.Softmax) -> Iterator[Work]:
    length, table = layer.x.shape[-1], scaling.exponentials(layer)
    spare = Location(replace(layer.output, name="spare", shape=(1,)))
    for offset in range(0, layer.x.size, length):
        row = replace(_plain([Location(layer.x, offset)], 1, length, spare), channels=1)
        yield replace(row, across=TapPattern(taps=length), largest=True, phase=Phase.LARGEST)
        row = replace(row, across=TapPattern(length), table=table)
        yield replace(row, phase=Phase.SUM)
        yield replace(
            row, target=Location(layer.output, offset), column_step=1, zero=-128, phase=Phase.DIVIDE
        )


@lower.register
def _(layer: layers.Pad) -> Iterator[Work]:
    """One axis at a time, with the outermost and the next together."""
    x, widths = layer.x, dict(enumerate(layer.widths))
    pending = [axis for axis, pair in widths.items() if any(pair)]
    if not pending:
        yield from _elementwise([x], Location(layer.output))
    while pending:
        axis, shape, top = pending[0], list(x.shape), 0
        if math.prod(shape[:axis]) == 1 and axis + 1 < len(shape):
            top, shape[axis], axis = widths[axis][0], shape[axis] + sum(widths[axis]), axis + 1
        shape[axis] += sum(widths[axis])
        pending = [later for later in pending if later > axis]
        y = replace(x, shape=tuple(shape), constant=None) if pending else layer.output
        rows, length = math.prod(x.shape[:axis]), math.prod(shape[axis:])
        yield replace(
            _plain([Location(x)], rows, x.size // rows, Location(y)),
            down=TapPattern(y.size // length, start=-top),
            across=TapPattern(start=-widths[axis][0] * length // shape[axis]),
            row_step=length,
            channels=length,
            fill=layer.fill,
        )
        x = y


@lower.register
def _(layer: layers.Concatenate) -> Iterator[Work]:
    y, offset = layer.output, 0
    rows = math.prod(y.shape[: layer.axis])
    for x in layer.inputs:
        if rows == 1:
            yield from _elementwise([x], Location(y, offset))
        else:
            yield replace(
                _plain([Location(x)], rows, x.size // rows, Location(y, offset)), row_step=y.size // rows
            )
        offset += x.size // rows


def _runs(layer: layers.Transpose) -> list[list[int]]:
    """In the output's order, the input's axes that stay neighbours. Those of length 1 are left out."""
    long = [axis for axis, size in enumerate(layer.x.shape) if size > 1]
    order = [long.index(axis) for axis in layer.order if axis in long]
    runs = groupby(enumerate(order), lambda pair: pair[1] - pair[0])
    return [[long[number] for _, number in run] for _, run in runs]


@lower.register
def _(layer: layers.Transpose) -> Iterator[Work]:
    """Moves one run of axes at a time to the end."""
    x, runs = layer.x, _runs(layer)
    moved = next((runs[n:] for n in range(1, len(runs)) if runs[n] < runs[n - 1]), [])
    if not moved:
        yield from _elementwise([x], Location(layer.output))
    stored = sorted(runs)
    for run in moved:
        sizes, at = [math.prod(layer.x.shape[axis] for axis in each) for each in stored], stored.index(run)
        y = layer.output if run is moved[-1] else replace(x, constant=None)
        yield from _interleaved(x, y, sizes[at], math.prod(sizes[at + 1 :]))
        x = y
        stored.append(stored.pop(at))


def _interleaved(x: Activation, y: Activation, planes: int, length: int) -> Iterator[Work]:
    """From (n, planes, length) to (n, length, planes), by dot products whose weights are 0 or 1."""
    together = ROWS if planes < ROWS and length % ROWS == 0 else 1
    for offset in range(0, x.size, planes * length):
        for first in range(0, planes, ROWS):
            count = min(ROWS, planes - first)
            sources = [Location(x, offset + (first + n) * length) for n in range(count)]
            picks = np.eye(together * count, dtype=np.int8).reshape(-1, together, 1, count).swapaxes(1, 3)
            yield replace(
                _plain(sources, length // together, together, Location(y, offset + first)),
                row_step=together * planes,
                channels=len(picks),
                lanewise=False,
                weights=picks,
                bias=[0] * len(picks),
                scales=[scaling.ONE] * len(picks),
            )
