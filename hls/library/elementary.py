"""Elementary functions of floats of any format. Each is within 1 ULP, and takes an argument every clock.

Each reduces its argument exactly in fixed point, evaluates a series with `GUARD` bits to spare, and rounds once.
"""

import functools
import math
from collections.abc import Callable, Sequence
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
    ldexp,
    lookup,
    maximum,
    minimum,
    select,
)
from tilewright.hls.library.arithmetic import divide
from tilewright.hls.values.types import Signed, Unsigned

GUARD = 7
TABLE_BITS = 5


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


def _table(numbers: Sequence[Fraction], index: Value, frac: int) -> Value:
    return lookup([round(number * 2**frac) for number in numbers], index) / 2**frac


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


def _power_of_e(x: Value, frac: int) -> tuple[Value, Value]:
    """For a fixed-point `x`: a value from 1 up to 2 with `frac` fraction bits, and a power of two."""
    octaves = _floor(x * _fixed(1 / LN2, frac + x.type.width - x.type.frac), frac)
    rest = octaves.bits(0, frac - TABLE_BITS) / 2**frac
    steps = [_precise(lambda n=n: 2 ** (Decimal(n) / 2**TABLE_BITS)) for n in range(2**TABLE_BITS)]  # type: ignore[misc]
    series = _series(lambda n: LN2**n / math.factorial(n), 2.0**-TABLE_BITS, frac)
    fine = _horner([_fixed(each, frac) for each in series], rest, frac)
    return _floor(_table(steps, octaves.bits(frac - TABLE_BITS, frac), frac) * fine, frac), _floor(octaves, 0)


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
    type, frac = x.type, x.type.fraction + GUARD + 2
    # Any argument that saturates here gives zero or infinity.
    whole = (type.bias + type.fraction + 2).bit_length() + 1
    value, octave = _power_of_e(cast(x, Signed(whole + frac, frac), "floor"), frac)
    return select(np.isnan(x), math.nan, ldexp(value, octave, type))


@_of_floats
def log(x: FloatValue) -> FloatValue:
    """The natural logarithm."""
    type, (mantissa, octave) = x.type, frexp(x)
    frac, count = type.fraction + GUARD, 2**TABLE_BITS
    # Near 1 the scale is 1 or 2, so that nothing cancels.
    scales = [
        Fraction(2),
        *(Fraction(round(512 * count / (count + n + 0.5)), 256) for n in range(1, count - 1)),
        Fraction(1),
    ]
    index = (mantissa.raw << TABLE_BITS).bits(type.fraction, type.fraction + TABLE_BITS)
    exact = mantissa * _table(scales, index, 8) - 1
    rest = cast(exact, Signed(exact.type.frac - TABLE_BITS + 2, exact.type.frac), overflow="saturate")
    series = _series(lambda n: Fraction((-1) ** n, n + 1), 2.0**-TABLE_BITS, frac)
    small = rest * _horner([_fixed(each, frac) for each in series], rest, frac)
    logs = [_precise(lambda s=s: (Decimal(s.numerator) / s.denominator).ln()) for s in scales]  # type: ignore[misc]
    wide = frac + TABLE_BITS + 2
    result = cast(
        octave * _fixed(LN2, wide) - _table(logs, index, wide) + _floor(small, frac + type.fraction + 1), type
    )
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
    # Below 2**-small, tanh(x) rounds to x.
    type, small = x.type, x.type.fraction // 2 + 2
    frac = type.fraction + small + GUARD
    size = cast(abs(x), Unsigned((type.fraction + 2).bit_length() + frac, frac), "floor")
    value, octave = _power_of_e(-2 * size, frac)
    fading = _floor(value >> maximum(-octave, 0), frac)
    ratio = cast(divide(maximum(1 - fading, 0), maximum(1 + fading, 1), frac + 1, frac), type)
    return select(
        np.isnan(x),
        math.nan,
        select(frexp(x)[1] <= -small, x, select(x == 0, x, select(x < 0, -ratio, ratio))),
    )
