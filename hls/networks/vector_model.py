"""The arithmetic of the engine's finisher, vector unit and wide lane in NumPy. `r` is a record's fields."""

import numpy as np

from tilewright.hls.library.requantise import HEADROOM, SQUARE_HEADROOM
from tilewright.hls.networks.engine import TOP_EXPONENT, Fields, VectorOperation, WideOperation
from tilewright.hls.networks.fixed_point import ONE, reciprocal, sigmoid_table

Array = np.ndarray


def signed(value: Array | int, bits: int) -> Array:
    return np.asarray((value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))


def _scaled(values: Array, multiplier: Array | int, shift: Array | int, top: int = TOP_EXPONENT) -> Array:
    """`shift` is `Scale.code`."""
    products = values * multiplier + (shift >> 6) * np.where(values < 0, -1 << 30, 1 << 30)
    return np.asarray((products >> 30 - top >> shift % 64) + 1 >> 1)


def requantised(
    r: Fields, values: Array, multiplier: Array | int, shift: Array | int, prefix: str = ""
) -> Array:
    zero, low, high = (signed(r[prefix + name], 8) for name in ("zero", "low", "high"))
    return np.asarray(np.clip(_scaled(values, multiplier, shift) + zero, low, high))


def rescale(r: Fields, values: Array) -> Array:
    return requantised(r, values, r["y_multiplier"], r["y_shift"], "y_")


def combined(r: Fields, first: Array, second: Array) -> Array:
    a, b, operation = first - signed(r["first_zero"], 8), second - signed(r["second_zero"], 8), r["operation"]
    if operation >= VectorOperation.MULTIPLY:
        return np.asarray([a * b, np.maximum(a, b), np.minimum(a, b)][operation - VectorOperation.MULTIPLY])
    fine, coarse = (b, a) if r["second_is_fine"] else (a, b)
    room = HEADROOM if operation == VectorOperation.ADD else SQUARE_HEADROOM
    fine = _scaled(fine << room, r["fine_multiplier"], r["fine_drop"] | bool(r["fine_drop"]) << 6, 0)
    total = (-1) ** r["negates_fine"] * fine + (-1) ** r["negates_coarse"] * (coarse << room - 1)
    return np.asarray(total if operation == VectorOperation.ADD else total * total)


def softmax(r: Fields, rows: Array, table: Array) -> Array:
    powers = table[rows.max(axis=1, keepdims=True) - rows]
    totals = (powers + 2048 >> 12).sum(axis=1).tolist()
    zeros = [32 - total.bit_length() for total in totals]
    shares = [
        min(2 * reciprocal(total << count >> 1), ONE) for total, count in zip(totals, zeros, strict=True)
    ]
    return requantised(
        r, powers, np.array(shares)[:, None], TOP_EXPONENT + 35 - np.array(zeros)[:, None] | 64, "y_"
    )


def wide(r: Fields, sums: Array, seconds: Array) -> Array:
    """The bytes of its results."""
    operation, values = r["wide_operation"], sums
    if operation != WideOperation.SCALE:
        a, b = (
            each.astype(np.int8).view("<i2").astype(np.int64) for each in (sums, seconds * r["has_second"])
        )
        values = a * b if operation == WideOperation.MULTIPLY else np.clip(a + b, -(1 << 15), (1 << 15) - 1)
    values = _scaled(values, r["y_multiplier"], r["y_shift"])
    if operation >= WideOperation.SIGMOID:
        tanh, table = operation == WideOperation.TANH, np.array([*sigmoid_table(), 0])
        index, part = np.divmod(np.minimum(np.abs(values) << tanh, 255 << 9), 1 << 9)
        line = (
            (table[index] << 9) + part * (table[index + 1] - table[index]) - (index == 255) * (not tanh) * 512
        )
        size = (line >> 1) - (1 << 23) if tanh else line - (1 << 24)
        values = (np.where(values < 0, ~size, size) + (128 if tanh else (1 << 24) + 512)) >> (
            8 if tanh else 10
        )
    values = np.clip(values + signed(r["y_zero"], 8), signed(r["wide_low"], 16), signed(r["wide_high"], 16))
    return np.ascontiguousarray(values, np.int8 if r["narrows"] else "<i2").view(np.int8)
