"""A network in NumPy, with TFLite Micro's arithmetic. It shares nothing with the compiler but the file's reader.

Each operator registers its `meaning`, which it writes with the functions here.
"""

import math
from collections.abc import Mapping
from functools import singledispatch

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from tilewright.formats.networks.layers import Activation, Layer, Network, Window

Array = np.ndarray
LARGEST = (1 << 31) - 1


def infer(network: Network, given: Mapping[Activation, Array]) -> dict[Activation, Array]:
    """Every activation of one inference, from the inputs and any state. State that is not given has its first value."""
    found = {each.before: each.initial for each in network.state} | dict(given)
    found = {each: values.reshape(each.shape) for each, values in found.items()}
    for layer in network.layers:
        found[layer.output] = run_layer(layer, *(found.get(each, each.constant) for each in layer.inputs))
    return found


def infer_each(network: Network, inputs: Mapping[str, Array]) -> dict[str, Array]:
    """The outputs of several inferences in turn. Each array has a first axis for them."""
    state, outputs = dict[Activation, Array](), {name: list[Array]() for name in network.outputs}
    for each in zip(*(inputs[name] for name in network.inputs), strict=True):
        found = infer(network, state | dict(zip(network.inputs.values(), each, strict=True)))
        state = {carried.before: found[carried.after] for carried in network.state}
        for name, y in network.outputs.items():
            outputs[name].append(found[y])
    return {name: np.stack(results) for name, results in outputs.items()}


def run_layer(layer: Layer, *inputs: Array | None) -> Array:
    y = layer.output
    result = meaning(layer, *(np.asarray(each, np.int64) for each in inputs))
    if y.index_bytes:
        return result.astype(y.dtype).reshape(y.shape)
    with np.errstate(over="ignore"):
        steps = (np.array(layer.clip, np.float32) / np.float32(y.scale)).astype(np.float64)
    limits = np.iinfo(y.dtype)
    low, high = np.clip(y.zero + np.trunc(steps + np.copysign(0.5, steps)), limits.min, limits.max)
    return np.clip(result.reshape(y.shape), low, high).astype(y.dtype)


def split_ratio(ratio: ArrayLike) -> tuple[Array, Array]:
    """A multiplier of 31 fraction bits, and an exponent."""
    fraction, exponent = np.frexp(np.asarray(ratio, np.float64))
    multiplier = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
    carried = multiplier >> 31
    multiplier, exponent = multiplier >> carried, exponent + carried
    return multiplier * (exponent >= -31), exponent * (exponent >= -31)


def high_half(a: Array | int, b: Array | int) -> Array:
    return np.asarray((a * b + (1 << 30)) >> 31)


def halved(value: Array, count: Array | int) -> Array:
    """`value / 2**count`, with ties away from zero."""
    return np.asarray(np.sign(value) * ((np.abs(value) + (1 << count >> 1)) >> count))


def times(value: Array, multiplier: Array, exponent: Array) -> Array:
    # Whatever is limited here is far outside a result's range either way.
    raised = np.clip(value << np.clip(exponent, 0, 31), -LARGEST - 1, LARGEST)
    return halved(high_half(raised, multiplier), np.maximum(-exponent, 0))


def rescaled(value: Array, ratio: ArrayLike) -> Array:
    return times(value, *split_ratio(ratio))


def taps_of(x: Array, window: Window, fill: int = 0) -> Array:
    """(batch, rows, columns, channels, kernel rows, kernel columns)."""
    padded = np.pad(x, [(0, 0), *zip(window.before, window.after, strict=True), (0, 0)], constant_values=fill)
    (down, across), (step_down, step_across) = window.stride, window.dilation
    views = sliding_window_view(padded, (window.reach(0), window.reach(1)), (1, 2))
    return views[:, ::down, ::across, :, ::step_down, ::step_across]


@singledispatch
def meaning(layer: Layer, x: Array, *more: Array) -> Array:
    """Before the clamp. This one is a reshape."""
    return x


def exp_of(power: Array) -> Array:
    """gemmlowp's exponential of numbers up to 0, from 26 fraction bits to 31."""
    quarter = 1 << 24
    near = power % quarter - quarter
    x = (near << 5) + (1 << 28)
    square = high_half(x, x)
    series = halved(
        high_half(halved(high_half(square, square), 2) + high_half(square, x), 715827883) + square, 1
    )
    result = 1895147668 + high_half(1895147668, x + series)
    for bit in range(7):
        factor = round(math.exp(-(2.0 ** (bit - 2))) * 2**31)
        result = np.where((near - power) & quarter << bit, high_half(result, factor), result)
    return np.where(power == 0, LARGEST, result)
