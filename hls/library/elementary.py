"""Elementary functions of floats of any format. Each is within 1 ULP, and takes an argument every clock.

Each reduces its argument in fixed point, and rounds once. `sin` and `cos` evaluate a series with `GUARD` bits to
spare. The others look up a short polynomial for the segment that the argument lies in, with `CURVE_GUARD` bits.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal, localcontext
from fractions import Fraction
from typing import Any

import numpy as np

from tilewright.errors import CompileError
from tilewright.hls.kernel import (
    FloatValue,
    Kernel,
    Token,
    Value,
    array,
    cast,
    frexp,
    kernel,
    lookup,
    maximum,
    minimum,
    reinterpret,
    select,
)
from tilewright.hls.values.types import Signed, Type

GUARD = 7
CURVE_GUARD = 5
SEGMENTS, PER_OCTAVE = 64, 32
Curve = Callable[[Decimal], Decimal]
"""A function of a place among segments, each of which is 1 long."""


def _precise(function: Callable[[], Decimal]) -> Fraction:
    with localcontext(prec=80):
        return Fraction(function())


@functools.cache
def _pi() -> Fraction:
    """To 1,400 bits, by Machin's formula."""

    def arctan_of_inverse(n: int) -> int:
        return sum((-1) ** k * ((1 << 1420) // ((2 * k + 1) * n ** (2 * k + 1))) for k in range(320))

    return Fraction(16 * arctan_of_inverse(5) - 4 * arctan_of_inverse(239), 1 << 1420)


LN2 = _precise(lambda: Decimal(2).ln())


def _fixed(number: Fraction, frac: int) -> Value:
    return cast(round(number * 2**frac), Signed(frac + 16)) / 2**frac


def _floor(value: Value, frac: int) -> Value:
    return cast(value, Signed(max(value.type.width - value.type.frac, 1) + frac + 1, frac))


def _series(coefficient: Callable[[int], Fraction], largest: float, frac: int) -> list[Fraction]:
    """As many coefficients as matter for arguments up to `largest`."""
    count = next(n for n in range(2, 99) if abs(coefficient(n)) * largest**n < 2.0**-frac)
    return [coefficient(n) for n in range(count)]


def _horner(coefficients: Sequence[Value], x: Value, frac: int) -> Value:
    total = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = _floor(total * x, frac) + coefficient
    return total


def _polynomial(function: Curve, count: int) -> list[Fraction]:
    """The `count` coefficients, lowest first, that equal `function` at Chebyshev's points between -1/2 and 1/2."""
    points = [Fraction(math.cos(math.pi * (n + 0.5) / count) / 2) for n in range(count)]
    slopes = [_precise(lambda p=p: function(Decimal(p.numerator) / p.denominator)) for p in points]  # type: ignore[misc]
    for order in range(1, count):
        slopes[order:] = [
            (slopes[n] - slopes[n - 1]) / (points[n] - points[n - order]) for n in range(order, count)
        ]
    found: list[Fraction] = []
    for point, slope in zip(points[::-1], slopes[::-1], strict=True):
        found = [high - point * low for high, low in zip([slope, *found], [*found, Fraction(0)], strict=True)]
    return found


@functools.cache
def _coefficients(curve: Curve, segments: int, frac: int) -> list[list[int]]:
    """A table for each power, with `frac` fraction bits. The polynomials have the least degree that is that exact."""

    def fitted(count: int, among: Iterable[int]) -> list[list[Fraction]]:
        return [_polynomial(lambda t, n=n: curve(n + t + Decimal("0.5")), count) for n in among]  # type: ignore[misc]

    def error(count: int) -> Fraction:
        """About that of so many coefficients, from the size of the next one."""
        return 2 * max(abs(row[-1]) for row in fitted(count + 1, range(segments))) / 4**count

    count = next(n for n in range(2, 99) if error(n) < 1.5 * 2.0**-frac)
    return [
        [round(each * 2**frac) for each in column]
        for column in zip(*fitted(count, range(segments)), strict=True)
    ]


def _piecewise(curve: Curve, segments: int, index: Value, along: Value, frac: int) -> Value:
    """`curve(index + along)`, for `along` from 0 up to 1, within about 4 units of the last of `frac` fraction bits."""
    *lower, highest = _coefficients(curve, segments, frac)
    # Flipping the top bit measures from the middle of the segment.
    offset = reinterpret(along.raw ^ 1 << along.type.frac - 1, Signed(along.type.frac, along.type.frac))
    total = lookup(highest, index)
    for table in reversed(lower):
        total = lookup(table, index) + _floor(
            total * _floor(offset, min(total.type.width, offset.type.frac)), 0
        )
    return total / 2**frac


def _float(type: Type, exponent: Value, significand: Value) -> Value:
    """The bits of the nearest float. `significand` is from 1 to 2, or less where the biased `exponent` is 1."""
    halves = _floor(significand, type.fraction + 1).raw
    size = ((exponent - 1 << type.fraction + 1) + halves + 1).bits(1, type.width)
    return size if type.subnormals else select(size.bits(type.fraction, type.width) == 0, 0, size)


def _unpacked(x: FloatValue) -> tuple[Value, Value]:
    """The biased exponent and the significand. A subnormal has an exponent of 1, and a significand below 1."""
    type = x.type
    field = x.raw.bits(type.fraction, type.width - 1)
    tiny, fraction = field == 0, x.raw.bits(0, type.fraction)
    fraction = fraction if type.subnormals else select(tiny, 0, fraction)
    return field | tiny, (fraction | ~tiny << type.fraction) / 2**type.fraction


def _moved_down(value: Value, places: Value, frac: int) -> Value:
    """`value / 2**places`, rounded down to `frac` fraction bits."""
    word, bits = _floor(value, frac).raw, (value.type.width - value.type.frac + frac).bit_length()
    beyond = places.bits(bits, max(places.type.width, bits + 1)) != 0
    for place in reversed(range(bits)):
        word = select(places.bits(place, place + 1) | beyond, word >> (1 << place), word)
    return word / 2**frac


def _power_of_two(place: Decimal) -> Decimal:
    return (place / SEGMENTS * Decimal(2).ln()).exp()


def _log_ratio(place: Decimal) -> Decimal:
    """`log(m) / (m - 1)`, where the place is among the significands, and `m` is half of one from 1.5 up."""
    m = (1 + place / (2 * SEGMENTS)) / (2 if place > SEGMENTS else 1)
    return m.ln() / (m - 1)


def _tanh_curve(place: Decimal) -> Decimal:
    """`tanh(x) / x` over the first `PER_OCTAVE` segments, up to 1. Then `tanh(x)`, with as many for each octave."""
    octave, along = divmod(place / PER_OCTAVE, 1)
    x = (1 + along) * 2 ** (octave - 1) if octave else along
    return (1 - 2 / ((2 * x).exp() + 1)) / (1 if octave else x)


def _split(value: Value, segments: int) -> tuple[Value, Value]:
    """The segment that the fraction of `value` lies in, and how far along it."""
    bits = segments.bit_length() - 1
    word = _floor(value, frac := max(value.type.frac, bits + 2)).raw
    return word.bits(frac - bits, frac), word.bits(0, frac - bits) / 2 ** (frac - bits)


def _of_floats(function: Callable[[FloatValue], FloatValue]) -> Kernel:
    """A kernel that takes a float, or an array of them, and is one shared module for each format."""
    shared = kernel(shared=True)(function)

    @functools.wraps(function)
    def each(x: Any) -> Token:
        if np.ndim(x):
            return array([each(item) for item in x])
        if not hasattr(x, "type") or not x.type.is_float:
            raise CompileError(f"{function.__name__}() takes a real float signal. Write cast(x, Float32).")
        return shared(x)

    return kernel(each)


@_of_floats
def exp(x: FloatValue) -> FloatValue:
    """e to the power `x`."""
    type, frac, (exponent, significand) = x.type, x.type.fraction + CURVE_GUARD, _unpacked(x)
    # From 2**whole up, any argument gives zero or infinity.
    whole, negative = math.ceil((type.bias + type.fraction + 1) * LN2).bit_length(), np.signbit(x)
    places = type.bias + whole - 1 - exponent
    size = significand * _fixed(1 / LN2, frac + whole - 2) * 2 ** (whole - 1)
    size = _moved_down(size, places.bits(0, places.type.width - places.type.signed), frac)
    octaves = select(negative, ~size, size)
    value = _piecewise(_power_of_two, SEGMENTS, *_split(octaves, SEGMENTS), frac)
    field = _floor(octaves, 0) + type.bias
    value = _moved_down(
        value, select(field <= 0, (1 - field).bits(0, field.type.width), 0), type.fraction + 1
    )
    word = _float(type, select(field <= 0, 1, field), value)
    is_far = (places < 0) | np.isinf(x)
    word = select(is_far & negative, 0, select(is_far | (field > 2 * type.bias), type.infinity, word))
    return reinterpret(select(np.isnan(x), type.nan, word), type)


@_of_floats
def log(x: FloatValue) -> FloatValue:
    """The natural logarithm."""
    type, (mantissa, octave) = x.type, frexp(x)
    frac, halves = type.fraction + CURVE_GUARD, mantissa.raw.bits(type.fraction - 1, type.fraction)
    # The argument is `1 + rest` times a power of two, with `rest` from -1/4 up to 1/2, so that nothing cancels.
    rest = select(halves, mantissa, 2 * mantissa)
    rest = reinterpret(rest.raw, Signed(type.fraction + 1, type.fraction + 1))
    ratio = _piecewise(_log_ratio, 2 * SEGMENTS, *_split(2 * mantissa, 2 * SEGMENTS), frac)
    whole = (octave - ~(halves != 0)) * _fixed(LN2, frac + 1)
    result = cast(whole + _floor(rest * ratio, frac + type.fraction), type)
    return select(x == 0, -math.inf, select(x > 0, select(np.isinf(x), math.inf, result), math.nan))


def _sine(x: FloatValue, quarters: int) -> FloatValue:
    """The sine of `abs(x)` plus so many quarter turns. The reduction is Payne and Hanek's, so any `x` is exact."""
    type, (mantissa, octave) = x.type, frexp(x)
    bits, frac = type.fraction + 1, type.fraction + GUARD + 1
    # No float lies nearer to a multiple of pi / 2 than about 2**-(bits + exponent bits).
    reach, least = frac + bits + type.exponent, -bits
    windows = [
        math.floor(2 / _pi() * Fraction(2) ** (n + reach)) % (4 << reach + bits)
        for n in range(least, type.bias + 3)
    ]
    window = lookup(windows, minimum(maximum(octave - least, 0), len(windows) - 1))
    turns = (mantissa.raw * window).bits(bits, bits + reach + 2) + ((2 * quarters + 1) << reach - 1)
    rest = (turns.bits(0, reach) - (1 << reach - 1)) / 2**reach
    near_peak, negative = turns.bits(reach, reach + 1), turns.bits(reach + 1, reach + 2)

    def coefficient(power: int) -> Fraction:
        return (-1) ** (power // 2) * (_pi() / 2) ** power / math.factorial(power)

    count = len(_series(lambda n: coefficient(2 * n), 0.25, frac))
    series = [
        select(near_peak, *(_fixed(coefficient(2 * n + odd), frac) for odd in (0, 1))) for n in range(count)
    ]
    coarse = _floor(rest, frac)
    value = _horner(series, _floor(coarse * coarse, frac), frac) * select(near_peak, 1, rest)
    result = cast(value, type)
    result = select(
        (octave < least) | (x == 0), 1.0 if quarters else abs(x), select(negative, -result, result)
    )
    return select(np.isfinite(x), result, math.nan)


@_of_floats
def sin(x: FloatValue) -> FloatValue:
    """The sine of `x` radians."""
    size = _sine(x, 0)
    return select(np.signbit(x) & np.isfinite(x), -size, size)


@_of_floats
def cos(x: FloatValue) -> FloatValue:
    """The cosine of `x` radians."""
    return _sine(x, 1)


@_of_floats
def tanh(x: FloatValue) -> FloatValue:
    """The hyperbolic tangent."""
    type, frac, (exponent, significand) = x.type, x.type.fraction + CURVE_GUARD, _unpacked(x)
    # From 2**octaves up, the result rounds to 1.
    octaves, below = math.ceil((type.fraction + 3) * LN2 / 2).bit_length(), type.bias - exponent
    is_small, is_far = (below > 0) | (significand < 1), (below <= -octaves) | np.isinf(x)
    places = select(below > 0, below.bits(0, type.exponent), 0)
    segment, along = _split(_moved_down(significand, places, frac - 1), PER_OCTAVE)
    octave = select(is_small | is_far, 0, (1 - below).bits(0, octaves.bit_length()))
    index = minimum(octave, octaves) * PER_OCTAVE + segment
    curve = _piecewise(_tanh_curve, (octaves + 1) * PER_OCTAVE, index, along, frac)
    value = _floor(select(is_small, significand, 1) * maximum(curve, 0), type.fraction + 2)
    exponent = select(is_small, exponent, type.bias)
    doubles = (value < 1) & (exponent > 1)
    word = _float(type, exponent - doubles, select(doubles, 2 * value, value))
    word = select(is_far, type.bias << type.fraction, word) | np.signbit(x) << type.width - 1
    return reinterpret(select(np.isnan(x), type.nan, word), type)
