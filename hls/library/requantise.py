"""The requantiser: from a sum back to a few bits. `conv`, `bottleneck` and the network engine use it."""

from typing import Any

from tilewright.hls.kernel import Token, Value, cast, kernel, select
from tilewright.hls.values.types import Signed, Unsigned

HALF = 1 << 30
"""The least multiplier that TFLite writes, other than 0."""
HEADROOM, SQUARE_HEADROOM = 20, 7
"""Bits by which TFLite raises each side of an addition, and of a squared difference, before it scales it."""


@kernel
def round_shift(value: Token, shift: Value) -> Token:
    """`value / 2**shift` with ties rounded up. A result far outside 8 bits saturates, and stays outside them."""
    return _halved(cast(2 * value >> shift, Signed(11), overflow="saturate"), 11)


@kernel
def round_twice(value: Value, multiplier: Value, exponent: Value, top: int, bits: int) -> Value:
    """TFLite's `value * multiplier * 2**(exponent - 31)`, saturated near `bits`. An exponent over `top` counts
    as that."""
    drop = cast(top - exponent, Unsigned(7), overflow="saturate")
    return scaled(value, multiplier, drop, exponent < 0, top, bits)


@kernel
def scaled(
    value: Value,
    multiplier: Value,
    drop: Value,
    twice: Value,
    top: int,
    bits: int,
    sliver: int = 0,
    raised: int = 0,
) -> Value:
    """The same for `value << raised` and the exponent `top - drop`, where `twice` says that it is negative.
    Adders multiply by the low `sliver` bits of `value`, which saves DSP blocks if the rest then fits their
    wider operand.

    TFLite drops 31 bits with ties rounded up, and then the others with ties away from zero. That is one rounding,
    after a nudge away from zero.
    """
    nudge = select(twice, select((value < 0) ^ (multiplier < 0), -1, 1), 0) * HALF
    rows = (select(value.bits(bit, bit + 1), multiplier, 0) << bit for bit in range(sliver))
    product = ((value >> sliver) * multiplier << sliver) + sum(rows)
    product = (product << raised) + nudge
    return _halved(_shifted(product << top - 30 if top > 30 else product >> 30 - top, drop, bits), bits)


def _halved(halves: Any, bits: int) -> Any:
    return cast((halves + 1) >> 1, Signed(bits))


def _shifted(value: Value, count: Value, bits: int) -> Value:
    """`value >> count`, saturated to `bits`. The long shifts come first, and each keeps only what the rest can
    reach."""
    negative, fits = value < 0, True
    for place in reversed(range(0, count.node.width, 2)):
        width, digit = bits + (1 << place) - 1, count.bits(place, place + 2)
        ways = [value >> (n << place) for n in range(4)]
        fits &= _picked([way >> width - 1 == select(negative, -1, 0) for way in ways], digit)
        value = _picked([cast(way, Signed(width)) for way in ways], digit)
    return select(fits, value, select(negative, -(1 << bits - 1), (1 << bits - 1) - 1))


def _picked(ways: list[Value], digit: Value) -> Value:
    low, high = digit.bits(0, 1), digit.bits(1, 2)
    return select(high, select(low, ways[3], ways[2]), select(low, ways[1], ways[0]))
