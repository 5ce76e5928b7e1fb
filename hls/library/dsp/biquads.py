"""Recursive filters, from the second-order sections that SciPy designs.

Each section is in direct form I. The word lengths come from impulse responses, whose sums bound any input's effect.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewright.hls import Signed, Stream, cast, const, delay, dot, kernel, state, update
from tilewright.hls.kernel import Token
from tilewright.hls.library.checks import need_fixed, need_stream, whole
from tilewright.hls.values.source import mistake
from tilewright.hls.values.types import Type

Floats = NDArray[np.float64]
MOST_SECTIONS, MOST_POINTS = 32, 1 << 20
COEFFICIENT_BITS = range(18, 49)


def sos(
    x: Stream, sections: ArrayLike, *, into: Type | None = None, coefficient_bits: int | None = None
) -> Stream:
    """`scipy.signal.sosfilt(sections, x)`, saturated to `into`, by default with the steps of `x` and room for all.

    Nothing overflows inside. By default the coefficients get enough bits to keep the error under two steps of `into`.
    """
    need_stream("sos", x)
    sample, table = need_fixed("sos", x), _checked(sections)
    points = _points(table)
    table, peak = _levelled(table, points), max(-sample.low, sample.high) / 2**sample.frac
    frac, ideal = (into or sample).frac, _responses(table, points)[-1]

    def error(bits: int) -> float:
        rounded = _rounded(table, bits)
        return (
            _gain(_responses(rounded, points)[-1] - ideal) * peak * 2**frac
            if _radius(rounded) < 1
            else math.inf
        )

    if coefficient_bits is None:
        coefficient_bits = next((bits for bits in COEFFICIENT_BITS if error(bits) <= 1), COEFFICIENT_BITS[-1])
    bits = whole("sos", "coefficient_bits", coefficient_bits, 4, COEFFICIENT_BITS[-1])
    if _radius(table := _rounded(table, bits)) >= 1:
        raise mistake(
            f"With coefficients of {bits} bits, this filter is unstable.", "Raise coefficient_bits."
        )
    responses = _responses(table, points)
    # What a section's rounding adds goes through its own poles, and then through the sections after it.
    noise = sum(
        _gain(_responses(np.vstack([[1, 0, 0, *row[3:]], table[number + 1 :]]), points)[-1])
        for number, row in enumerate(table)
    )
    inner = frac + max(math.ceil(math.log2(noise)), 0)
    types = [_holding(peak * _gain(response) + 2.0**-frac, inner) for response in responses]
    result = into or _holding(peak * _gain(responses[-1]) + 2.0**-frac, frac)

    @kernel
    def biquads(y: Token) -> Token:
        for row, type in zip(table, types, strict=True):
            last = state(Type(type.width, type.frac, complex=x.type.complex))
            forward, back = const(row[:3], _format(row[:3], bits)), const(-row[4:], _format(row[3:], bits))
            total = dot([*forward, *back], [y, delay(y), delay(y, 2), last, delay(last)])
            update(last, y := cast(total, type, "half_up"))
        return cast(y, result, "half_up", "saturate")

    return biquads(x)


def _checked(sections: ArrayLike) -> Floats:
    table = np.atleast_2d(np.asarray(sections))
    shaped = table.ndim == 2 and table.shape[1] == 6 and 1 <= len(table) <= MOST_SECTIONS
    if not shaped or table.dtype.kind not in "iuf" or not np.isfinite(table).all() or not table[:, 3].all():
        raise mistake(
            f"sos() needs 1 to {MOST_SECTIONS} rows of six real numbers, b0 b1 b2 a0 a1 a2, with no a0 of 0.",
            'Give what SciPy does, as in signal.butter(4, 0.1, output="sos").',
        )
    if not table[:, :3].any(axis=1).all():
        raise mistake("A section's numerator is 0, so every output would be.", "Give the sections as floats.")
    if (radius := _radius(table := table / table[:, 3:4])) >= 1:
        raise mistake(
            f"This filter has a pole at radius {radius:.4g}, so no word length can hold its output.",
            "Move the poles inside the unit circle, or write an integrator with state().",
        )
    return table


def _radius(table: Floats) -> float:
    return max(float(np.abs(np.roots(row[3:])).max(initial=0)) for row in table)


def _points(table: Floats) -> int:
    """The samples within which the impulse response dies away."""
    if (needed := 40 / (1 - _radius(table)) + 8 * len(table)) > MOST_POINTS:
        raise mistake(
            f"This filter rings for about {needed:,.0f} samples, and may for {MOST_POINTS:,}.",
            "Decimate before it.",
        )
    return 1 << int(needed).bit_length()


def _responses(table: Floats, points: int) -> np.ndarray:
    """The frequency response from the input to the end of each section."""
    return np.cumprod(np.fft.rfft(table[:, :3], points) / np.fft.rfft(table[:, 3:], points), axis=0)


def _gain(response: np.ndarray) -> float:
    """The most by which a filter can multiply its input's peak."""
    return float(np.abs(np.fft.irfft(response)).sum())


def _levelled(table: Floats, points: int) -> Floats:
    """The same filter, with a peak gain near 1 up to each section. SciPy puts all the gain in the first."""
    levels = np.exp2(np.round(np.log2(np.abs(_responses(table, points)).max(axis=1))))
    levels[-1] = 1
    return np.hstack([table[:, :3] * (np.append(1, levels[:-1]) / levels)[:, None], table[:, 3:]])


def _format(values: Floats, bits: int) -> Type:
    """The finest with `bits` bits, and one spare for a value that rounds up."""
    return Signed(bits + 1, bits - 2 - math.floor(math.log2(np.abs(values).max())))


def _rounded(table: Floats, bits: int) -> Floats:
    halves = table.reshape(-1, 3)
    scales = np.exp2([_format(half, bits).frac for half in halves])[:, None]
    return (np.rint(halves * scales) / scales).reshape(table.shape)


def _holding(peak: float, frac: int) -> Type:
    return Signed(math.ceil(peak * 2**frac).bit_length() + 1, frac)
