"""One layer in NumPy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Array = np.ndarray


def correlate(
    x: Array, w: Array, stride: int = 1, padding: tuple[int, ...] = (0, 0, 0, 0), pad_value: float = 0
) -> Array:
    """`x` (H, W, I) under the kernels `w` (O, I, KH, KW), in float64. Sums of int8 products are exact in that.

    Kernels of one channel on an `x` of more are depthwise.
    """
    padded = np.pad(x.astype(np.float64), (padding[:2], padding[2:], (0, 0)), constant_values=pad_value)
    rows, columns = padded.shape[0] - w.shape[2] + 1, padded.shape[1] - w.shape[3] + 1
    total = np.zeros((len(range(0, rows, stride)), len(range(0, columns, stride)), len(w)))
    for i, j in np.ndindex(w.shape[2:]):
        taps, weights = (
            padded[i : i + rows : stride, j : j + columns : stride],
            w[:, :, i, j].T.astype(np.float64),
        )
        total += taps * weights if w.shape[1] < x.shape[2] else taps @ weights
    return total


def round_shift(value: Array, shift: int) -> Array:
    return (value + (1 << shift >> 1)) >> shift


def round_twice(value: Array, multiplier: Array | int, exponent: Array | int) -> Array:
    """TFLite's scaling, in Python's own integers, so that nothing overflows."""
    exponent = np.asarray(exponent).astype(object)
    left, right = np.maximum(exponent, 0), np.maximum(-exponent, 0)
    high = (value.astype(object) * np.asarray(multiplier).astype(object) << left) + 2**30 >> 31
    return np.clip(np.sign(high) * (abs(high) + (1 << right >> 1) >> right), -(2**40), 2**40).astype(np.int64)


def scaling_of(data: Mapping[str, Array], settings: Mapping[str, int], suffix: str = "") -> dict[str, Any]:
    """The `scale` and `shift` of a layer, as `conv_layer` takes them."""
    if "scale" + suffix in data:
        return {"scale": data["scale" + suffix], "shift": settings["shift" + suffix]}
    return {"scale": data["multiplier" + suffix], "shift": data["exponent" + suffix]}


def conv_layer(
    x: Array,
    w: Array,
    bias: Array,
    scale: Array,
    *,
    shift: Array | int,
    relu: int,
    stride: int = 1,
    padding: tuple[int, ...] = (0, 0, 0, 0),
    pad_value: int = 0,
    y_zero: int = 0,
    y_min: int = -128,
    y_max: int = 255,
) -> Array:
    """If `shift` is an array, it holds TFLite's exponents, and `scale` its multipliers."""
    total = correlate(x, w, stride, padding, pad_value).astype(np.int64) + bias
    if isinstance(shift, np.ndarray):
        y = round_twice(total, scale, shift)
    else:
        y = round_shift(total * scale.astype(np.int64), shift)
    y = np.clip(y + y_zero, y_min, y_max)
    limits = np.iinfo(np.uint8 if relu and y_zero >= 0 else np.int8)
    return np.clip(y, y_zero if relu else limits.min, limits.max).astype(limits.dtype)
