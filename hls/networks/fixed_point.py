"""The functions that TFLite works out in fixed point, from which the compiler makes tables.

Those of an int8 layer take a byte of `x` less its zero point, and give one of `y` less its own, before the clamp.
"""

import math

import numpy as np

from tilewright.formats.networks.layers import Activation, require
from tilewright.hls.networks.scaling import Scale

ONE = (1 << 31) - 1
"""With 31 fraction bits, as near as it gets."""
FIRST_GUESS = (1515870810, -1010580540)
"""48/17 and -32/17 with 29 fraction bits: the line from which Newton's method for a reciprocal starts."""
_EXP_OF_POWERS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)
"""exp(-1/4), exp(-1/2) and so on to exp(-16), with 31 fraction bits."""
_EXP_OF_EIGHTH, _THIRD, _ROOT_OF_HALF = 1895147668, 715827883, 1518500250


def _product(a: int, b: int, bits: int = 31) -> int:
    return a * b + (1 << bits - 1) >> bits


def _halved(value: int, count: int) -> int:
    """Ties go away from 0."""
    return value + (1 << count >> 1) - (value < 0 < count) >> count


def _saturated(value: int, bits: int) -> int:
    return min(max(value, -(1 << bits - 1)), (1 << bits - 1) - 1)


def _exp(size: int, fraction: int) -> int:
    """Of minus `size`, which has so many fraction bits: a series about -1/8, times a factor for each higher bit."""
    if not size:
        return ONE
    quarters, rest = divmod(size - 1, 1 << fraction - 2)
    x = (1 << 28) - (rest + 1 << 31 - fraction)
    x2 = _product(x, x)
    doubled = _product(_halved(_product(x2, x2), 2) + _product(x2, x), _THIRD) + x2
    result = _EXP_OF_EIGHTH + _product(_EXP_OF_EIGHTH, x + _halved(doubled, 1))
    for bit, factor in enumerate(_EXP_OF_POWERS):
        result = _product(result, factor) if quarters >> bit & 1 else result
    return result


def reciprocal(half: int) -> int:
    """Of `half`, from 1/2 up to 1 with 31 fraction bits. The result has 29."""
    guess = FIRST_GUESS[0] + _product(half, FIRST_GUESS[1])
    for _ in range(3):
        guess += 4 * _product(guess, (1 << 29) - _product(half, guess))
    return guess


def exponentials(step: float) -> list[int]:
    """For each value from a softmax's largest to 255 steps below it, with 31 fraction bits."""
    scale = Scale.of(min(step * 2**26, ONE))
    furthest = 31 << 26 >> 31 - scale.shift
    return [_exp(-scale.times(-below), 26) if below <= furthest else 0 for below in range(256)]


def _over_one_plus_exp(step: int, x: Activation, fraction: int) -> int | None:
    """`2 / (1 + exp(-abs(value)))` with 29 fraction bits, or with `fraction` 26 that of twice the value. None
    where TFLite takes the value to be out of range."""
    scale = Scale.of(x.scale * 2**27)
    if abs(step) >= math.floor(15 * 2.0 ** (scale.shift - 4)):
        return None
    return reciprocal(_exp(abs(scale.times(step)), fraction) + ONE + 1 >> 1)


def logistic(step: int, x: Activation, y: Activation) -> int:
    require(y.zero == -128, "its output must have the zero point -128")
    if (doubled := _over_one_plus_exp(step, x, 27)) is None:
        return 255 * (step > 0)
    above = min(2 * doubled, ONE)
    return _halved(above if step > 0 else ONE - above, 23) if step else 128


def tanh(step: int, x: Activation, y: Activation) -> int:
    doubled = _over_one_plus_exp(step, x, 26)
    size = ONE if doubled is None else min(4 * (doubled - (1 << 29)), ONE) * bool(step)
    return _halved(size if step > 0 else -size, 24) - y.zero


def hard_swish(step: int, x: Activation, y: Activation) -> int:
    """In 16 bits: the value in the output's steps, times a ramp from 0 at -3 to 1 at 3."""
    fine = np.float32(x.scale) / 128
    (outer, outer_shift), (ramp, ramp_shift) = (
        (min(scale.multiplier + (1 << 15) >> 16, (1 << 15) - 1), 31 - scale.shift)
        for scale in (Scale.of(float(fine / np.float32(each))) for each in (y.scale, 3 / 32768))
    )
    require(outer_shift <= 0, "its output's scale must be at least 1/128 of its input's")
    share = _product(_saturated(step << 7 + max(ramp_shift - 1, 0), 16), ramp, 15)
    share = _saturated(2 * share, 16) if ramp_shift > 0 else _halved(share, -ramp_shift)
    product = (share + (1 << 15) >> 1) * _product(step << 7, outer, 15)
    return _halved(int(product / (1 << 15)), -outer_shift)


def rsqrt(step: int, x: Activation, y: Activation) -> int:
    """By five steps of Newton's method. TFLite Micro stops at a value below 0, which here gives what 0 gives."""
    if step <= 0:
        return 255
    root, shift = ONE, 0
    if step > 1:
        pairs = (31 - step.bit_length()) // 2 - 1
        half, guess = _halved(step << 2 * pairs >> 1, 1), 1 << 28
        for _ in range(5):
            cube = _saturated(_product(_product(guess, guess), guess) << 6, 32)
            guess = _saturated(_product(3 << 27, guess) - _product(half, cube) << 3, 32)
        root, shift = _product(guess, _ROOT_OF_HALF) << max(pairs - 11, 0), max(11 - pairs, 0)
    scale = Scale.of(float(1 / (np.sqrt(np.float32(x.scale)) * np.float32(y.scale))))
    return Scale(scale.multiplier, scale.shift + 20, scale.shift > 11).times(
        Scale(root, 11 + shift, False).times(1)
    )


def elu(step: int, x: Activation, y: Activation) -> int:
    real = np.float32(x.scale) * np.float32(step)
    steps = float((np.exp(real) - np.float32(1) if real < 0 else real) * (1 / np.float32(y.scale)))
    return int(steps + math.copysign(0.5, steps))


def absolute(step: int, x: Activation, y: Activation) -> int:
    return Scale.of(float(np.float32(x.scale) / np.float32(y.scale))).times(abs(step))


def sigmoid_table() -> list[int]:
    """The sigmoid of each 24th, with 16 fraction bits. Each entry is raised by half of what a line to the next
    would lack."""
    heights = [65536 / (1 + math.exp(-half / 48)) for half in range(511)]
    triples = zip(heights[::2], heights[1::2], heights[2::2], strict=False)
    return [*(round(here + (middle - (here + there) / 2) / 2) for here, middle, there in triples), 65535]
