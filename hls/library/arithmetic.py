"""Division, square root and CORDIC, one step for each bit. Call them inside a kernel, or on streams."""

import math

import numpy as np

from tilewright.hls.kernel import ComplexValue, FloatValue, Value, cast, const, kernel, select
from tilewright.hls.values.types import Signed, Type, Unsigned


@kernel
def divide(a: Value, b: Value, width: int, frac: int = 0) -> Value:
    """`a / b` in `width` bits, signed if either can be, rounded toward zero, so the error is under one step.

    A quotient that does not fit saturates. So does division by zero, by the sign of `a`.
    """
    type = Type(width, frac, a.type.signed or b.type.signed)
    scale = type.frac - a.type.frac + b.type.frac
    dividend, divisor = abs(a.raw) << max(scale, 0), abs(b.raw) << max(-scale, 0)
    bits, rests = type.width - type.signed, Unsigned(divisor.type.width)
    high = cast(dividend >> bits, Unsigned(dividend.type.width))
    rest, quotient = high.bits(0, rests.width), 0
    for bit in reversed(range(bits)):
        trial = 2 * rest + dividend.bits(bit, bit + 1)
        fits = (difference := trial - divisor) >= 0
        rest, quotient = select(fits, difference, trial).bits(0, rests.width), quotient | fits << bit
    negative = (a < 0) ^ (b < 0)
    limit = select(negative, type.low, type.high)
    word = select(high >= divisor, limit, select(negative, -quotient, quotient))
    return word / 2**type.frac if type.frac >= 0 else word << -type.frac


@kernel
def sqrt(x: Value | FloatValue, frac: int = 0) -> Value | FloatValue:
    """The square root with `frac` fraction bits, rounded down: under one step of error. A negative `x` gives 0.

    Of a float, it is IEEE 754's.
    """
    if x.type.is_float:
        return np.sqrt(x)
    word = cast(select(x < 0, 0, x) << 2 * frac, Unsigned(max(x.type.width - x.type.frac + 2 * frac, 1)))
    rest, root = 0, 0
    for step, bit in enumerate(reversed(range(0, word.type.width, 2))):
        trial = 4 * rest + word.bits(bit, bit + 2)
        fits = (difference := trial - (4 * root + 1)) >= 0
        rest, root = select(fits, difference, trial).bits(0, step + 2), root << 1 | fits
    return root / 2**frac


def _rotate(
    x: Value, y: Value, angle: Value, steps: int, word: Type, turn: Type, *, by_angle: bool
) -> tuple[Value, Value, Value]:
    """CORDIC's steps: they drive either `angle` or `y` to zero, and lengthen the vector by `_gain(steps)`."""
    for step in range(steps):
        clockwise = angle < 0 if by_angle else y >= 0
        arc = const(math.atan(2.0**-step) / math.tau, turn)
        x, y = (
            cast(x + _negated(~clockwise, cast(y >> step, word)), word),
            cast(y + _negated(clockwise, cast(x >> step, word)), word),
        )
        angle = _wrapped(angle + select(clockwise, arc, -arc), turn)
    return x, y, angle


def _negated(flag: Value, value: Value) -> Value:
    """`-value` where `flag` is set, as an inversion and a carry, which the next adder takes for free."""
    word = (value.raw ^ -flag) + flag
    return word / 2**value.type.frac


def _wrapped(turns: Value, type: Type) -> Value:
    """An angle within half a turn of zero. Going round is no overflow, so this is not a cast."""
    raw = cast(turns, Signed(type.width + 2, type.frac)).raw
    return (
        raw.bits(0, type.width - 1) - (raw.bits(type.width - 1, type.width) << type.width - 1)
    ) / 2**type.frac


def _gain(steps: int) -> float:
    return math.prod(math.hypot(1, 2.0**-step) for step in range(steps))


def _guard(bits: int) -> int:
    return (bits + 2).bit_length() + 2


@kernel
def cos_sin(turns: Value, bits: int = 16) -> ComplexValue:
    """`exp(2 pi j turns)` as a `Complex[Signed(bits, bits - 2)]`. Each part is within one step of the true value."""
    steps, frac = bits + 1, bits - 2 + _guard(bits)
    word, turn = Signed(frac + 2, frac), Signed(frac + 3, frac + 3)
    angle = _wrapped(
        cast(turns, Signed(turns.type.width - turns.type.frac + turn.frac + 1, turn.frac)).raw.bits(
            0, turn.width
        )
        / 2**turn.frac,
        turn,
    )
    # Half a turn brings the far side within CORDIC's reach, and changes the sign.
    far = angle.bits(turn.width - 1, turn.width) ^ angle.bits(turn.width - 2, turn.width - 1)
    start = const(1 / _gain(steps), word)
    x, y, _ = _rotate(
        select(far, -start, start),
        const(0, word),
        _wrapped(angle + far / 2, turn),
        steps,
        word,
        turn,
        by_angle=True,
    )
    return cast(x + 1j * y, Signed(bits, bits - 2), "half_up")


@kernel
def atan2(y: Value, x: Value, bits: int = 16) -> Value:
    """The angle of (x, y) in turns, from -0.5 up to 0.5, as a `Signed(bits, bits)`.

    It is within one step of the true angle, unless the vector is shorter than 2**-8 of its type's range.
    """
    whole = max(part.type.width - part.type.frac for part in (x, y)) + 3
    width, frac = bits + _guard(bits) + 9, bits + _guard(bits)
    word, turn = Signed(width, max(width - whole, 0)), Signed(frac, frac)
    scale = max(whole - width, 0)
    left = x < 0
    x, y = (cast(_negated(left, part) >> scale, word) for part in (x, y))
    *_, angle = _rotate(x, y, _wrapped(left / 2, turn), bits + 1, word, turn, by_angle=False)
    return _wrapped(cast(angle, Signed(bits + 1, bits), "half_up"), Signed(bits, bits))
