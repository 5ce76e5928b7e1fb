"""From a sum back to 8 bits: by a 16-bit scale and one rounding, or as TFLite does it."""

from typing import Literal

from tilewright.hls import Register, Signed, Unsigned, array, cast, kernel, maximum, minimum, select
from tilewright.hls.kernel import Array, Token, Value

Rounding = Literal["half_up", "tflite"]
ROUNDING = "half_up: a 16-bit scale and a shift. tflite: TFLite's multiplier, exponent and two roundings"
MOST_SHIFT = 47
HALF = 1 << 30
"""The least multiplier that TFLite writes, other than 0."""


def shift_register(name: str, default: int, of: str) -> Register:
    return Register(name, 0, MOST_SHIFT, default, f"Right shift of {of}, with ties rounded up")


def _as_bytes(results: Array, relu: Value, zero: Value) -> list[Value]:
    """A ReLU cuts off what is below a real 0, which is stored as `zero`. It gives uint8, unless `zero` is negative."""
    top = select(relu, select(zero < 0, 127, 255), 127)
    clamped = minimum(maximum(results, select(relu, zero, -128)), top)
    return [result.bits(0, 8) for result in clamped]


@kernel
def round_shift(value: Token, shift: Value) -> Token:
    """`value / 2**shift` with ties rounded up. A result far outside 8 bits saturates, and stays outside them."""
    halves = cast(2 * value >> shift, Signed(11), overflow="saturate")
    return cast((halves + 1) >> 1, Signed(11))


@kernel
def requantise(
    totals: Array, bias: Array, scale: Array, shift: Value, relu: Value, zero: Value
) -> list[Value]:
    results = round_shift((totals + bias) * scale, shift) + zero
    return _as_bytes(results, relu, zero)


@kernel
def round_twice(value: Value, multiplier: Value, exponent: Value, top: int, bits: int) -> Value:
    """TFLite's `value * multiplier * 2**(exponent - 31)`, saturated near `bits`. An exponent over `top` counts as that.

    TFLite drops 31 bits with ties rounded up, and then the others with ties away from zero. That is one rounding,
    after a nudge away from zero.
    """
    nudge = select(exponent < 0, select((value < 0) ^ (multiplier < 0), -1, 1), 0) * HALF
    product = value * multiplier + nudge
    product = product << top - 30 if top > 30 else product / 2 ** (30 - top)
    halves = product >> cast(top - exponent, Unsigned(7), overflow="saturate")
    return cast((cast(halves, Signed(bits), overflow="saturate") + 1) >> 1, Signed(bits))


@kernel
def requantise_as_tflite(
    totals: Array,
    bias: Array,
    multiplier: Array,
    exponent: Array,
    relu: Value,
    zero: Value,
    low: Value,
    high: Value,
) -> list[Value]:
    # From an exponent of 40 up, every product but 0 saturates.
    lanes = zip(totals + bias, multiplier, exponent, strict=True)
    results = [minimum(maximum(round_twice(*lane, 40, 11) + zero, low), high) for lane in lanes]
    return _as_bytes(array(results), relu, zero)
