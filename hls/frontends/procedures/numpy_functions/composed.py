"""Functions of whole arrays as plain Python, which is read in the place of each call, like a user's own.

Those that take a `reader` check a call's arguments first.
"""

from typing import Any

import numpy as np

from tilewright.hls.frontends.procedures import arrays, kinds, sizes
from tilewright.hls.frontends.procedures.numpy_functions import elements, shapes
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Meaning
from tilewright.hls.frontends.procedures.views import View

Array = Any
_STABLE = ("stable", "mergesort")


def _merged(items: Array, keys: Array) -> Array:
    """A stable merge sort of each row of `items`, with NaN last. With `keys`, they are subscripts into its rows."""
    rows, n = items.shape
    a, b = items.copy(), np.empty_like(items)
    for level in range((n - 1).bit_length()):
        width = 1 << level
        for row in range(rows):
            for low in range(0, n, 2 * width):
                middle, high = min(low + width, n), min(low + 2 * width, n)
                i, j = low, middle
                for k in range(low, high):
                    left, right = a[row, min(i, n - 1)], a[row, min(j, n - 1)]
                    x, y = (left, right) if keys is None else (keys[row, left], keys[row, right])
                    if j < high and (i == middle or y < x or (x != x and y == y)):
                        b[row, k], j = right, j + 1
                    else:
                        b[row, k], i = left, i + 1
        a, b = b, a
    return a


def _sorted(a: Array, axis: int, gives_places: bool) -> Array:
    moved = np.moveaxis(a, axis, -1)
    rows = moved.reshape(-1, moved.shape[-1])
    if gives_places:
        places = np.broadcast_to(np.arange(rows.shape[1], dtype=np.int32), rows.shape)
        result = _merged(places, rows).astype(np.int64)
    else:
        result = _merged(rows, None)
    return np.moveaxis(result.reshape(moved.shape), -1, axis)


def _along(reader: Reader, name: str, a: Meaning, axis: object) -> tuple[View, int]:
    view = shapes.in_a_row(reader, a) if axis is None else arrays.as_array(reader, a)
    along = sizes.axis_of(reader, axis or 0, len(view.lengths))
    if kinds.is_complex(view.kind):
        raise Refusal(f"{name}() takes no complex numbers here.", "Give it their real parts or magnitudes.")
    if not all(sizes.constant(reader, size, f"Each size in {name}()") for size in view.shape):
        raise Refusal(f"{name}() takes no empty array here.", "Leave the call out.")
    return view, along


def _about(reader: Reader, values: Meaning) -> Meaning:
    """NumPy leaves the order of 0.0 and -0.0 open."""
    return elements.mapped(reader, lambda x: elements.about(reader, x), [values], "sort")


def sort(reader: Reader, a: Meaning, axis: object = -1, kind: object = None) -> Meaning:
    result = elements.formula(reader, _sorted, *_along(reader, "sort", a, axis), False)
    return result if kind in _STABLE else _about(reader, result)


def argsort(reader: Reader, a: Meaning, axis: object = -1, kind: object = None) -> Meaning:
    if kind not in _STABLE:
        raise Refusal("argsort() leaves the order of equal elements to the CPU.", 'Give kind="stable".')
    return elements.formula(reader, _sorted, *_along(reader, "argsort", a, axis), True)


def _median(a: Array, axis: int, shape: tuple[int, ...] | None) -> Array:
    ordered, n = _sorted(np.moveaxis(a, axis, -1), -1, False), a.shape[axis]
    middle, last = ordered[..., (n - 1) // 2 : n // 2 + 1].mean(axis=-1), ordered[..., -1]
    result = np.where(last != last, np.nan, middle)
    return result if shape is None else np.reshape(result, shape)


def median(reader: Reader, a: Meaning, axis: object = None, *, keepdims: object = False) -> Meaning:
    (view, along), whole = _along(reader, "median", a, axis), arrays.as_array(reader, a).shape
    kept = tuple(1 if axis is None or n == along else size for n, size in enumerate(whole))
    shape = kept if sizes.constant(reader, keepdims, "keepdims") else None
    return _about(reader, elements.formula(reader, _median, view, along, shape))


def _covariance(m: Array, by_row: bool, spare: int) -> Array:
    x = np.atleast_2d(m if by_row else m.T).astype(np.result_type(m.dtype, np.float64))
    x = x - x.mean(axis=1, keepdims=True)
    return np.squeeze(x @ x.T.conj() * (np.float64(1) / max(x.shape[1] - spare, 0)))


def cov(
    reader: Reader, m: Meaning, *, rowvar: object = True, bias: object = False, ddof: object = None
) -> Meaning:
    if len((view := arrays.as_array(reader, m)).lengths) not in (1, 2):
        raise Refusal("cov() takes an array of one or two axes.", "Give it a row for each variable.")
    spare = (
        int(not sizes.constant(reader, bias, "bias"))
        if ddof is None
        else sizes.constant(reader, ddof, "ddof")
    )
    return elements.formula(reader, _covariance, view, sizes.constant(reader, rowvar, "rowvar"), spare)


def _finite(x: Array, nan: Array, high: Array, low: Array) -> Array:
    kind = x.dtype.type
    return np.where(x != x, kind(nan), np.where(np.isinf(x), np.where(x > 0, kind(high), kind(low)), x))


def nan_to_num(
    reader: Reader, x: Meaning, *, nan: Meaning = 0.0, posinf: Meaning = None, neginf: Meaning = None
) -> Meaning:
    if kinds.is_complex((view := arrays.as_array(reader, x)).kind):
        raise Refusal("nan_to_num() takes no complex numbers here.", "Give it .real and .imag.")
    if not issubclass(view.kind, np.floating):
        return elements.mapped(reader, lambda each: each, [view], "nan_to_num")
    most = np.finfo(view.kind).max
    ends = most if posinf is None else posinf, -most if neginf is None else neginf
    return elements.formula(reader, _finite, view, nan, *ends)
