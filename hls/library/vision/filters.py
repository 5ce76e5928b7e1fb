"""Filters over each pixel's neighbours. Each treats the channels of a pixel alike."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilewright.hls import Stream, cast, kernel, maximum, minimum, select
from tilewright.hls.kernel import Array, Token
from tilewright.hls.library.checks import need_pixels, whole
from tilewright.hls.library.vision.borders import MOST_SIZE, neighbours, sizes
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Type

TAP_FRACTION = 16


def filter2d(
    x: Stream,
    taps: ArrayLike | TypedRegister,
    *,
    border: str = "reflect_101",
    value: int = 0,
    into: Type | None = None,
) -> Stream:
    """`cv2.filter2D`: the correlation with `taps`, rounded half to even and saturated to `into`, by default as `x` is.

    Taps that are a column times a row make two passes, one down and one across. Floats keep 16 fraction bits.
    They may also be an array `register`, each of whose words then has a product of its own.
    """
    if isinstance(taps, TypedRegister):
        return _loadable(x, taps, border, value, into or need_pixels("filter2d", x))
    pixel, table = need_pixels("filter2d", x), _table("filter2d", taps)
    type, factors = into or pixel, _factors(table)

    def weighed(patch: Array, words: np.ndarray) -> Token:
        return sum((int(word) * patch[place] for place, word in np.ndenumerate(words)), 0 * patch[0, 0])

    if factors:
        column, words, frac = factors

        @kernel
        def down(patch: Array) -> Token:
            return weighed(patch, column[:, None])

        x, words, value = (
            down(neighbours(x, (len(column), 1), border, value)),
            words[None],
            value * int(column.sum()),
        )
    else:
        words, frac = _words(table)

    @kernel
    def weigh(patch: Array) -> Token:
        return cast(weighed(patch, words) >> frac, type, "half_even", "saturate")

    return weigh(neighbours(x, words.shape, border, value))


def _loadable(x: Stream, taps: TypedRegister, border: str, value: int, into: Type) -> Stream:
    need_pixels("filter2d", x)
    if (
        len(shape := taps.type.shape) != 2
        or max(shape) > MOST_SIZE
        or taps.type.is_float
        or taps.type.complex
    ):
        raise mistake(
            f"filter2d() needs a register of up to {MOST_SIZE} by {MOST_SIZE} fixed-point words, not {taps.type}.",
            'Give one such as register("taps", Signed(12, 8)[3, 3]).',
        )

    @kernel
    def weigh(patch: Array, taps: Array) -> Token:
        return cast(
            sum(taps[place] * patch[place] for place in np.ndindex(shape)), into, "half_even", "saturate"
        )

    return weigh(neighbours(x, (shape[0], shape[1]), border, value), taps)


def _table(block: str, given: ArrayLike) -> np.ndarray:
    table = np.asarray(given)
    shaped = table.ndim == 2 and table.size and max(table.shape) <= MOST_SIZE and table.dtype.kind in "biuf"
    if (
        not shaped
        or not np.isfinite(table).all()
        or not table.any()
        or np.abs(table.astype(float)).max() >= 1 << 24
    ):
        raise mistake(
            f"{block}() needs a table of up to {MOST_SIZE} by {MOST_SIZE} numbers below 2**24, not all 0.",
            "Give its rows, as in [[1, 2, 1], [2, 4, 2], [1, 2, 1]].",
        )
    return table.astype(float)


def _words(values: np.ndarray) -> tuple[np.ndarray, int]:
    """`values` in fixed point, with the fewest fraction bits that lose nothing, up to `TAP_FRACTION`."""
    frac = next((n for n in range(TAP_FRACTION) if not (values * 2**n % 1).any()), TAP_FRACTION)
    return np.rint(values * 2**frac).astype(np.int64), frac


def _factors(table: np.ndarray) -> tuple[np.ndarray, np.ndarray, int] | None:
    """A column and a row of whole numbers whose product is `table`, and its fraction bits. None if there are none."""
    row, column = np.unravel_index(np.abs(table).argmax(), table.shape)
    if 1 in table.shape or not np.allclose(
        np.outer(table[:, column], table[row]) / table[row, column], table, 0, 1e-7
    ):
        return None
    words, frac = _words(table)
    if (words == table * 2**frac).all():
        down = words[:, column] // math.gcd(*words[:, column])
        return down, words[row] // down[row], frac
    scale = np.abs(table[:, column]).sum()
    (down, first), (across, second) = (
        _words(table[:, column] / scale),
        _words(table[row] * scale / table[row, column]),
    )
    return down, across, first + second


def median(x: Stream, size: int = 3, *, border: str = "replicate", value: int = 0) -> Stream:
    """`cv2.medianBlur`, for a `size` of 3, 5 or 7."""
    need_pixels("median", x)
    if whole("median", "size", size, 3, 7) % 2 == 0:
        raise mistake(f"median() needs an odd size, not {size}.", "Use 3, 5 or 7.")

    @kernel
    def middle(patch: Array) -> x.type:  # type: ignore[name-defined]
        # The compiler drops the comparisons that do not lead to the middle.
        values = list(patch.reshape(size * size, *x.type.dims))
        for low, high in _sorting_network(len(values)):
            a, b = values[low], values[high]
            swapped = b < a
            values[low], values[high] = select(swapped, b, a), select(swapped, a, b)
        return values[len(values) // 2]

    return middle(neighbours(x, size, border, value))


def _sorting_network(count: int) -> Iterator[tuple[int, int]]:
    """The pairs that Batcher's merge exchange compares."""
    top = 1 << (count - 1).bit_length() - 1
    for bit in (top >> n for n in range(top.bit_length())):
        span, distance, match = top, bit, 0
        while distance:
            yield from ((n, n + distance) for n in range(count - distance) if n & bit == match)
            span, distance, match = span // 2, span - bit, bit


def erode(x: Stream, element: int | tuple[int, int] | ArrayLike = 3, *, border: str = "constant") -> Stream:
    """`cv2.erode`: the least pixel under `element`, which is a rectangle's size or a table of flags."""
    return _extreme("erode", minimum, x, element, border, need_pixels("erode", x).high)


def dilate(x: Stream, element: int | tuple[int, int] | ArrayLike = 3, *, border: str = "constant") -> Stream:
    """`cv2.dilate`: the largest pixel under `element`, which is a rectangle's size or a table of flags."""
    return _extreme("dilate", maximum, x, element, border, need_pixels("dilate", x).low)


def _extreme(block: str, pick: Function, x: Stream, element: Any, border: str, neutral: int) -> Stream:
    """A constant border is `neutral`, so that it never wins. A rectangle takes two passes."""
    flags = _table(block, element) != 0 if np.ndim(element) > 1 else np.ones(sizes(block, element), bool)
    if flags.all() and 1 not in flags.shape:
        x, flags = _extreme(block, pick, x, flags[:, :1], border, neutral), flags[:1]

    @kernel
    def extreme(patch: Array) -> x.type:  # type: ignore[name-defined]
        level = list(patch[flags])
        while len(level) > 1:
            level = [*map(pick, level[0::2], level[1::2]), *level[len(level) & ~1 :]]
        return level[0]

    return extreme(neighbours(x, flags.shape, border, neutral * (border == "constant")))
