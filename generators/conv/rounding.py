"""From a sum back to 8 bits: by a 16-bit scale and one rounding, or as TFLite does it."""

from typing import Literal

from tilewright.hls import Register, array, kernel, maximum, minimum, select
from tilewright.hls.kernel import Array, Value
from tilewright.hls.library.requantise import round_shift, round_twice

Rounding = Literal["half_up", "tflite"]
ROUNDING = "half_up: a 16-bit scale and a shift. tflite: TFLite's multiplier, exponent and two roundings"
MOST_SHIFT = 47


def shift_register(name: str, default: int, of: str) -> Register:
    return Register(name, 0, MOST_SHIFT, default, f"Right shift of {of}, with ties rounded up")


def _as_bytes(results: Array, relu: Value, zero: Value) -> list[Value]:
    """A ReLU cuts off what is below a real 0, which is stored as `zero`. It gives uint8, unless `zero` is negative."""
    top = select(relu, select(zero < 0, 127, 255), 127)
    clamped = minimum(maximum(results, select(relu, zero, -128)), top)
    return [result.bits(0, 8) for result in clamped]


@kernel
def requantise(
    totals: Array, bias: Array, scale: Array, shift: Value, relu: Value, zero: Value
) -> list[Value]:
    results = round_shift((totals + bias) * scale, shift) + zero
    return _as_bytes(results, relu, zero)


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
