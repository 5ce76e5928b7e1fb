"""Floats in NumPy arrays. Users see values; the model, the wires and the memory hold their bits."""

import numpy as np

from tilewright.hls.values.types import Type, Words


def native_dtype(type: Type) -> np.dtype | None:
    """NumPy's type for the format, if it has one."""
    name = {(5, 10): "<f2", (8, 23): "<f4", (11, 52): "<f8"}.get((type.exponent, type.fraction))
    return np.dtype(name) if name else None


def value_dtype(type: Type) -> np.dtype:
    """The NumPy type in which users see values of `type`: for a float, one that holds them all."""
    if not type.is_float:
        return type.dtype
    return native_dtype(type) or np.dtype("<f4" if type.exponent <= 8 and type.fraction <= 23 else "<f8")


def to_bits(array: Words, type: Type, *, flush: bool = False) -> Words:
    """Raw words. Floats are rounded to nearest even, every NaN is the same one, and `flush` zeroes subnormals."""
    array = np.asarray(array)
    if not type.is_float or array.dtype.kind != "f":
        return array.astype(type.dtype, copy=False)
    with np.errstate(all="ignore"):
        if native := native_dtype(type):
            words = array.astype(native).view(type.dtype)
        else:
            size = np.abs(np.where(np.isnan(array), 0, array).astype(np.float64))
            exponent = np.maximum(np.where(size > 0, np.frexp(size)[1] - 1 + type.bias, 1), 1)
            steps = np.rint(np.ldexp(np.where(np.isinf(size), 0, size), type.fraction + type.bias - exponent))
            # A significand that rounds up to 2 carries into the exponent.
            sizes = (
                np.minimum(exponent - 1, 2 * type.bias + 1).astype(np.uint64) << type.fraction
            ) + steps.astype(np.uint64)
            sizes = np.where(np.isinf(size), type.infinity, np.minimum(sizes, type.infinity))
            words = (sizes | np.signbit(array) * np.uint64(type.sign_bit)).astype(type.dtype)
    if flush:
        words = np.where(words & type.infinity, words, words & type.sign_bit)
    return np.where(np.isnan(array), type.dtype.type(type.nan), words)


def from_bits(words: Words, type: Type) -> Words:
    """What users see of raw words: the words themselves, or floats."""
    words = np.asarray(words).astype(type.dtype, copy=False)
    if not type.is_float:
        return words
    if native := native_dtype(type):
        return words.view(native)
    exponent = ((words & type.infinity) >> type.fraction).astype(np.int64)
    steps = (words & ((1 << type.fraction) - 1)).astype(np.float64)
    with np.errstate(all="ignore"):
        size = np.ldexp(
            steps + (exponent > 0) * 2.0**type.fraction, np.maximum(exponent, 1) - type.bias - type.fraction
        )
        size = np.where(exponent > 2 * type.bias, np.where(steps > 0, np.nan, np.inf), size)
    return np.where(words & type.sign_bit, -size, size).astype(value_dtype(type))


def rounded(array: Words, type: Type) -> Words:
    """The nearest values of the float `type`."""
    return from_bits(to_bits(array if array.dtype.kind == "f" else array.astype(np.float64), type), type)
