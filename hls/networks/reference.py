"""A network in NumPy, with TFLite Micro's arithmetic. It shares nothing with the compiler but the file's reader."""

import math
from functools import singledispatch

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Network, Window

Array = np.ndarray
_ONE = (1 << 31) - 1


def infer(network: Network, x: Array) -> dict[Activation, Array]:
    """Every activation of one inference."""
    found = {network.x: x.reshape(network.x.shape)}
    for layer in network.layers:
        found[layer.output] = run_layer(layer, *(found.get(each, each.constant) for each in layer.inputs))
    return found


def run_layer(layer: layers.Layer, *inputs: Array | None) -> Array:
    y = layer.output
    result = _result(layer, *(np.asarray(each, np.int64) for each in inputs)).reshape(y.shape)
    with np.errstate(over="ignore"):
        steps = (np.array(layer.clip, np.float32) / np.float32(y.scale)).astype(np.float64)
    limits = np.iinfo(np.int8 if y.signed else np.uint8)
    low, high = np.clip(y.zero + np.trunc(steps + np.copysign(0.5, steps)), limits.min, limits.max)
    return np.clip(result, low, high).astype(limits.dtype)


def _split(ratio: ArrayLike) -> tuple[Array, Array]:
    """A multiplier of 31 fraction bits, and an exponent."""
    fraction, exponent = np.frexp(np.asarray(ratio, np.float64))
    multiplier = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
    carried = multiplier >> 31
    multiplier, exponent = multiplier >> carried, exponent + carried
    return multiplier * (exponent >= -31), exponent * (exponent >= -31)


def _high(a: Array | int, b: Array | int) -> Array:
    return np.asarray((a * b + (1 << 30)) >> 31)


def _halved(value: Array, times: Array | int) -> Array:
    """`value / 2**times`, with ties away from zero."""
    return np.asarray(np.sign(value) * ((np.abs(value) + (1 << times >> 1)) >> times))


def _times(value: Array, multiplier: Array, exponent: Array) -> Array:
    # Whatever is limited here is far outside a byte's range either way.
    raised = np.clip(value << np.clip(exponent, 0, 31), -_ONE - 1, _ONE)
    return _halved(_high(raised, multiplier), np.maximum(-exponent, 0))


def _scaled(value: Array, ratio: ArrayLike) -> Array:
    return _times(value, *_split(ratio))


def _taps(x: Array, window: Window, fill: int = 0) -> Array:
    """(rows, columns, channels, kernel rows, kernel columns)."""
    padded = np.pad(x[0], [*zip(window.before, window.after, strict=True), (0, 0)], constant_values=fill)
    (down, across), (step_down, step_across) = window.stride, window.dilation
    views = sliding_window_view(padded, (window.reach(0), window.reach(1)), (0, 1))
    return views[::down, ::across, :, ::step_down, ::step_across]


def _biased(sums: Array, layer: layers.Weighted, ratio: ArrayLike) -> Array:
    return (
        _scaled((sums.astype(np.int64) + layer.bias).astype(np.int32).astype(np.int64), ratio)
        + layer.output.zero
    )


@singledispatch
def _result(layer: layers.Layer, x: Array, *more: Array) -> Array:
    """Before the clamp. This one is a reshape."""
    return x


@_result.register
def _(layer: layers.Conv, x: Array) -> Array:
    taps = _taps((x - layer.x.zero).astype(np.float64), layer.window)
    taps = taps.reshape(*taps.shape[:2], layer.groups, -1, *taps.shape[3:])
    weights = layer.weights.reshape(layer.groups, -1, *layer.weights.shape[1:]).astype(np.float64)
    sums = np.einsum("yxgirc,gorci->yxgo", taps, weights, optimize=layer.groups == 1)
    return _biased(sums.reshape(layer.output.shape), layer, layer.x.scale * layer.scales / layer.output.scale)


@_result.register
def _(layer: layers.Dense, x: Array) -> Array:
    sums = (x.reshape(-1, layer.weights.shape[1]) - layer.x.zero) @ layer.weights.T.astype(np.float64)
    return _biased(sums, layer, layer.x.scale * layer.scales / layer.output.scale)


@_result.register
def _(layer: layers.Pool, x: Array) -> Array:
    if layer.largest:
        return np.asarray(_taps(x, layer.window, -128).max(axis=(3, 4)))
    count = _taps(np.ones_like(x[..., :1]), layer.window, int(layer.counts_padding)).sum(axis=(3, 4))
    if layer.rescales:
        sums = _taps(x - layer.x.zero, layer.window).sum(axis=(3, 4))
        return _scaled(sums, layer.x.scale / layer.output.scale / count) + layer.output.zero
    sums = _taps(x, layer.window).sum(axis=(3, 4))
    return np.asarray(np.sign(sums) * ((np.abs(sums) + count // 2) // count))


@_result.register
def _(layer: layers.Mean, x: Array) -> Array:
    multiplier, exponent = _split(layer.x.scale / layer.output.scale)
    more = min(layer.count.bit_length() - 1, 31 + int(exponent))
    sums = (x - layer.x.zero).sum(axis=tuple(set(layer.axes)))
    return _times(sums, (multiplier << more) // layer.count, exponent - more) + layer.output.zero


@_result.register
def _(layer: layers.Add, *inputs: Array) -> Array:
    twice = 2 * max(each.scale for each in layer.inputs)
    a, b = (
        _scaled((x - of.zero) << 20, of.scale / twice) for x, of in zip(inputs, layer.inputs, strict=True)
    )
    total = _scaled(a + b, twice / (2**20 * layer.output.scale)) + layer.output.zero
    return np.broadcast_to(total, layer.output.shape)


@_result.register
def _(layer: layers.Softmax, x: Array) -> Array:
    multiplier, exponent = _split(min(layer.beta * layer.x.scale * 2**26, _ONE))
    below = x - x.max(axis=-1, keepdims=True)
    counts = -below <= (31 << 26 >> exponent)
    powers = counts * _exp(_times(below * counts, multiplier, exponent))
    total = _halved(powers, 12).sum(axis=-1, keepdims=True)
    zeros = 32 - np.frexp(total)[1].astype(np.int64)
    half = total << zeros >> 1
    guess = 1515870810 + _high(half, -1010580540)
    for _ in range(3):
        guess = guess + 4 * _high(guess, (1 << 29) - _high(half, guess))
    return _halved(_high(np.minimum(2 * guess, _ONE), powers), 35 - zeros) - 128


def _exp(power: Array) -> Array:
    """gemmlowp's exponential of numbers up to 0, from 26 fraction bits to 31."""
    quarter = 1 << 24
    near = power % quarter - quarter
    x = (near << 5) + (1 << 28)
    square = _high(x, x)
    series = _halved(_high(_halved(_high(square, square), 2) + _high(square, x), 715827883) + square, 1)
    result = 1895147668 + _high(1895147668, x + series)
    for bit in range(7):
        factor = round(math.exp(-(2.0 ** (bit - 2))) * 2**31)
        result = np.where((near - power) & quarter << bit, _high(result, factor), result)
    return np.where(power == 0, _ONE, result)


@_result.register
def _(layer: layers.Pad, x: Array) -> Array:
    return np.pad(x, layer.widths, constant_values=layer.fill)


@_result.register
def _(layer: layers.Quantize, x: Array) -> Array:
    x, y = x - layer.x.zero, layer.output
    slopes = np.where(x < 0, layer.slope, 1.0)
    if not layer.in_floats:
        return _scaled(x, layer.x.scale * slopes / y.scale) + y.zero
    with np.errstate(over="ignore"):
        real = x.astype(np.float32) * np.float32(layer.x.scale) * slopes.astype(np.float32)
        return np.asarray(np.rint(real / np.float32(y.scale)) + y.zero)


@_result.register
def _(layer: layers.Transpose, x: Array) -> Array:
    return x.transpose(layer.order)


@_result.register
def _(layer: layers.Concatenate, *inputs: Array) -> Array:
    return np.concatenate(inputs, layer.axis)
