"""Layers that divide each row by a sum over it: layer norm, and a softmax in steps finer than 1/256.

The array adds up exactly what tables give as two digits. A sum then becomes a float of two bytes, of which tables
give the reciprocal or its root, and the wide lane multiplies by that.
"""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tilewright.formats.networks.layers import MOST_SOFTMAX, Activation, require
from tilewright.formats.networks.onnx_graph import OnnxGraph, Proto, StoredTensor, attributes, plain
from tilewright.formats.networks.onnx_operands import affine_after, onnx_axes
from tilewright.formats.networks.onnx_rewrites import CENTRED_QUOTIENT, NORMAL, VARIANCE
from tilewright.formats.networks.operators import reads_onnx
from tilewright.hls.networks.engine import WideOperation
from tilewright.hls.networks.operators.elementwise import Binary, BinaryOperation
from tilewright.hls.networks.operators.joins import Concatenate
from tilewright.hls.networks.operators.moves import Viewed
from tilewright.hls.networks.operators.products import Dense
from tilewright.hls.networks.operators.reductions import Extreme, Mean
from tilewright.hls.networks.operators.wide import TOP, UNSIGNED, Composite, Recipe, WideSums
from tilewright.hls.networks.reference import Array

MOST_NORMALISED = 2048
"""In a longer row, a layer norm's 16-bit gain could be too coarse."""
_COUNTS = np.arange(256)
"""What the bytes of an unsigned activation stand for."""
_BASE = 255
"""Of digits. It is the largest weight."""
_FINE = 128
"""A value less its row's mean counts in such parts of a step."""
_LEAST_SPREAD = 8000
"""Below the sum of squares about the mean of any row whose ends are 128 apart."""
_POWER, _GUARD = 14, 32
"""The largest power of two in 16 bits, and the parts of a step that a result has before its last product."""
_FULL = 32000
"""Nearly the most that 16 bits hold."""
_SATURATING = 256
"""With this gain or more, any value but 0 saturates a byte."""

Terms = list[tuple[Activation, int]]
"""A sum for each row: unsigned bytes, each with its weight."""


def _digits(r: Recipe, x: Activation, values: Array) -> Terms:
    high, low = np.divmod(np.rint(values), _BASE)
    return [(r.table(x, high), _BASE), (r.table(x, low), 1)]


def _summed(r: Recipe, terms: Terms, biases: Array, scales: Array, y: Activation | None = None) -> Activation:
    weights, rows = np.concatenate([np.full(x.shape[1], weight) for x, weight in terms]), terms[0][0].shape[0]
    joined = r.add(Concatenate, [x for x, _ in terms], (rows, len(weights)), UNSIGNED, axis=1)
    options = {
        "weights": np.tile(weights, (len(biases), 1)),
        "bias": biases.astype(np.int32),
        "scales": scales,
    }
    return r.add(Dense, [joined], y or (rows, len(biases)), UNSIGNED, **options)


def _as_float(r: Recipe, terms: Terms, bias: int, least: int, most: float) -> tuple[Activation, Activation]:
    """The `exponent` and the `fraction` for which a sum is `least * 2**exponent * (1 + fraction / 255)`.

    Each octave has a byte, which is 255 for those below the sum's and 0 for those above.
    """
    require(most < 1 << 30, "its epsilon is too large for its input's steps")
    starts = least << np.arange(int(math.log2(most / least)) + 1)
    octaves = _summed(r, terms, bias - starts, 255 / starts)
    one = (octaves.shape[0], 1)
    exponent = r.add(Mean, [r.table(octaves, _COUNTS // 255)], one, UNSIGNED, axes=(1,), sums=True)
    return exponent, r.add(Extreme, [r.table(octaves, _COUNTS % 255)], one, UNSIGNED, axes=(1,))


def _extreme(r: Recipe, x: Activation, *, least: bool = False) -> Activation:
    return r.add(Extreme, [x], (x.shape[0], 1), axes=(1,), least=least)


def _excess(r: Recipe, a: Activation, b: Activation) -> Activation:
    """By how much `a` is above `b`, or 0."""
    return r.add(Binary, [a, b], max(a.shape, b.shape), UNSIGNED, operation=BinaryOperation.SUB)


def _minus_mean(r: Recipe, x: Activation) -> Activation:
    rows, length = x.shape
    return r.add(WideSums, [x], (rows, 1, 2), weights=np.full((1, length), -1), ratio=_FINE / length)


def _centred(r: Recipe, x: Activation, minus_mean: Activation) -> Activation:
    wide = r.add(WideSums, [x], (*x.shape, 2), weights=np.eye(math.gcd(x.size, 8), dtype=int), ratio=_FINE)
    return r.pairs(WideOperation.ADD, wide, minus_mean, 1)


def _spread(r: Recipe, x: Activation, minus_mean: Activation) -> tuple[Terms, int]:
    """The sum of squares about the mean, and its bias: that about the nearest byte, less what this adds to it."""
    (rows, length), weight = x.shape, math.ceil(x.shape[1] / 4 / 255)
    averaging = {"weights": np.full((1, length), 64), "scales": np.array([1 / 64 / length])}
    near = r.add(Dense, [x], (rows, 1), 0, bias=np.zeros(1, np.int32), **averaging)
    sides = [_excess(r, x, near), _excess(r, near, x)]
    distance = r.add(Binary, sides, x.shape, UNSIGNED, operation=BinaryOperation.MAXIMUM)
    low = r.add(Viewed, [minus_mean], (rows, 1), view=lambda both: both[..., 0])
    offset = (_COUNTS / _FINE + 0.5) % 1 - 0.5
    correction = r.table(low, 255 - np.rint(length * offset**2 / weight))
    return [*_digits(r, distance, _COUNTS**2), (correction, weight)], -255 * weight


def _layer_norm(
    r: Recipe, y: Activation, x: Activation, *, gains: Array, offsets: Array, epsilon: float
) -> None:
    """Each row is first stretched by a whole factor to fill its bytes, so that all rows need much the same gain."""
    length = len(gains)
    rows, floor = r.rows(x, length), length * epsilon / x.scale**2
    least = _extreme(r, rows, least=True)
    span = _excess(r, _extreme(r, rows), least)
    factors = np.clip(255 // np.maximum(_COUNTS, 1), 1, max(int(_BASE / math.sqrt(max(floor, 1))), 1))
    operands = [_excess(r, rows, least), r.table(span, factors)]
    rows = r.rows(r.add(Binary, operands, rows.shape, UNSIGNED, operation=BinaryOperation.MUL), length)
    minus_mean = _minus_mean(r, rows)
    terms, bias = _spread(r, rows, minus_mean)
    terms += _digits(r, span, floor * (factors**2 - 1))
    lowest = max(_LEAST_SPREAD, int(floor))
    exponent, fraction = _as_float(r, terms, bias + round(floor), lowest, length * 128**2 + floor + _BASE**2)
    coarse = r.wide_table(exponent, TOP * 0.5 ** (_COUNTS / 2))
    gain = r.product(coarse, r.wide_table(fraction, TOP / np.sqrt(1 + _COUNTS / 255)), 1 / TOP)
    # No normalised value is above the root of the length, which becomes `_FULL`.
    normal = r.product(_centred(r, rows, minus_mean), gain, _FULL / _FINE / TOP / math.sqrt(lowest))
    largest, unit = np.abs(gains).max() or 1, (np.abs(offsets).max() + 256 * y.scale) / _FULL
    scaled = r.product(
        normal, r.constant(gains / largest * TOP), largest / TOP * math.sqrt(length) / _FULL / unit
    )
    r.pairs(WideOperation.ADD, scaled, r.constant(offsets / unit), unit / y.scale, y)


def _variance(r: Recipe, y: Activation, x: Activation) -> None:
    rows = r.rows(x, x.size // y.size)
    terms, bias = _spread(r, rows, _minus_mean(r, rows))
    _summed(r, terms, np.array([bias]), np.array([x.scale**2 / rows.shape[1]]), y)


def _quotient(r: Recipe, y: Activation, x: Activation, divisor: Activation, *, values: Array) -> None:
    """Each row less its mean, over what `values` has for the row's byte of `divisor`."""
    rows, divisor = r.rows(x, x.size // divisor.size), r.rows(divisor, 1)
    with np.errstate(divide="ignore"):
        gains = np.nan_to_num(x.scale / _FINE / y.scale / values.astype(np.float64))
    gains = np.clip(gains / _SATURATING, -1, 1)
    powers = 2 ** np.ceil(np.log2(np.maximum(np.abs(gains), 0.5**_POWER)))
    centred, coarse = _centred(r, rows, _minus_mean(r, rows)), r.wide_table(divisor, powers * 2**_POWER)
    near = r.product(centred, coarse, _SATURATING * _GUARD / 2**_POWER)
    r.product(near, r.wide_table(divisor, TOP * gains / powers), 1 / TOP / _GUARD, y)


def fine_softmax(r: Recipe, y: Activation, x: Activation) -> None:
    """Along the last axis."""
    require(x.shape[-1] <= MOST_SOFTMAX, f"it takes 1 to {MOST_SOFTMAX:,} classes")
    rows, powers = r.rows(x, x.shape[-1]), np.exp(-x.scale * _COUNTS)
    below = _excess(r, _extreme(r, rows), rows)
    exponent, fraction = _as_float(
        r, _digits(r, below, powers * _BASE**2), 0, _BASE**2, x.shape[-1] * _BASE**2
    )
    coarse = r.wide_table(exponent, 2.0 ** (_POWER - _COUNTS))
    near = r.product(r.wide_table(below, TOP * powers), coarse, _GUARD / y.scale / TOP / 2**_POWER)
    r.product(near, r.wide_table(fraction, TOP / (1 + _COUNTS / 255)), 1 / TOP / _GUARD, y)


def _in_rows(graph: OnnxGraph, x: StoredTensor, axes: Sequence[int]) -> StoredTensor:
    """Stored with `axes` last."""
    length = math.prod(x.shape[axis] for axis in axes)
    require(length <= MOST_NORMALISED, f"it takes rows of up to {MOST_NORMALISED:,} values")
    require(x.values is None, "its input is not quantised")
    others = [axis for axis in plain(len(x.shape)) if axis not in axes]
    return graph.stored_as(x, np.argsort([*others, *sorted(axes)]).tolist())


@reads_onnx("LayerNormalization", NORMAL, attributes=("axis", "axes", "epsilon", "stash_type"))
def _onnx_layer_norm(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    given, rank = attributes(node), len(x.shape)
    require(not any(node.output[1:]), "it cannot give its mean or its deviation")
    require(given.get("epsilon", 0) >= 0, "its epsilon is below 0")
    first = normalize_axis_index(given.get("axis", -1), rank)
    axes = onnx_axes(graph, node, rank) if node.op_type == NORMAL else range(first, rank)
    shape = tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))
    gains, offsets = (np.broadcast_to(graph.operand(node, n, 2.0 - n), shape).ravel() for n in (1, 2))
    last, gain, offset = affine_after(graph, node, shape)
    x, epsilon = _in_rows(graph, x, axes), given.get("epsilon", 1e-5)
    compose = partial(_layer_norm, gains=gains * gain, offsets=offsets * gain + offset, epsilon=epsilon)
    return graph.add(
        Composite, [x], x.activation.shape, graph.steps_of(last), name="layer norm", compose=compose
    )


@reads_onnx(VARIANCE, attributes=("axes",))
def _onnx_variance(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    axes = onnx_axes(graph, node, len(x.shape))
    x = _in_rows(graph, x, axes)
    shape = (*x.activation.shape[: -len(axes)], *[1] * len(axes))
    return graph.add(Composite, [x], shape, graph.steps_of(node), name="variance", compose=_variance)


@reads_onnx(CENTRED_QUOTIENT, attributes=("axes",))
def _onnx_quotient(graph: OnnxGraph, node: Proto, x: StoredTensor) -> StoredTensor:
    axes, divisor = onnx_axes(graph, node, len(x.shape), 2), graph.tensors.get(node.input[1])
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    require(
        divisor and divisor.shape == shape, "it must divide each row by one value that the model computes"
    )
    assert divisor
    x = _in_rows(graph, x, axes)
    inputs, compose = [x, graph.stored_as(divisor, x.order)], partial(_quotient, values=divisor.reals)
    return graph.add(
        Composite, inputs, x.activation.shape, graph.steps_of(node), name="layer norm", compose=compose
    )
