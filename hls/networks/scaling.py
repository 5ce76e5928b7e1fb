"""TFLite's fixed-point arithmetic, as far as it is worked out at compile time: multipliers and tables."""

import math
from typing import NamedTuple

import numpy as np

from tilewright.formats.networks import layers
from tilewright.hls.networks.engine import TOP_EXPONENT

POOL_WEIGHT = 64
"""Of each tap of an average pool. It keeps the requantiser's nudge far below a step of the sum."""
_LARGEST = (1 << 31) - 1
_EXP_OF_POWERS = (1672461947, 1302514674, 790015084, 290630308, 39332535, 720401, 242)
"""exp(-1/4), exp(-1/2) and so on to exp(-16), with 31 fraction bits."""
_EXP_OF_EIGHTH, _THIRD = 1895147668, 715827883


class Scale(NamedTuple):
    """`multiplier / 2**shift`. With `twice`, a product first loses 31 bits, and then rounds ties away from 0."""

    multiplier: int
    shift: int
    twice: bool

    @classmethod
    def of(cls, ratio: float, count: int = 1) -> "Scale":
        """TFLite's for `ratio`; or with a `count`, for the mean of so many values."""
        fraction, exponent = math.frexp(ratio)
        multiplier = int(fraction * 2**31 + 0.5)
        if multiplier == 1 << 31:
            multiplier, exponent = 1 << 30, exponent + 1
        if exponent < -31:
            multiplier, exponent = 0, 0
        spare = min(count.bit_length() - 1, 31 + exponent)
        return cls((multiplier << spare) // count, 31 - exponent + spare, exponent < spare)

    @classmethod
    def dividing(cls, count: int) -> "Scale":
        """Makes the mean of `count` weighted taps. Being a little too large, it sends ties away from 0."""
        shift = 30 + (POOL_WEIGHT * count - 1).bit_length()
        return cls((1 << shift) // (POOL_WEIGHT * count) + 1, shift, True)

    @property
    def code(self) -> int:
        """The byte that the engine reads."""
        return max(TOP_EXPONENT + self.shift - 31, 0) | self.twice << 6

    def times(self, value: int) -> int:
        nudge = (-1 if value < 0 else 1) * self.twice << 30
        return ((value * self.multiplier + nudge << 32 >> self.shift + 31) + 1) >> 1


ONE = Scale.of(1)


def limits(layer: layers.Layer) -> tuple[int, int]:
    """The lowest and highest result."""
    y = layer.output

    def word(real: float) -> int:
        steps = float(np.float32(real) / np.float32(y.scale))
        whole = math.floor(min(abs(steps), 256) + 0.5)
        return min(max(y.zero + (whole if steps > 0 else -whole), -128 * y.signed), 255 - 128 * y.signed)

    return word(layer.clip[0]), word(layer.clip[1])


def channel_scales(layer: layers.Weighted) -> list[Scale]:
    steps = [layer.x.scale * scale for scale in layer.scales.tolist()]
    return [Scale.of(step / layer.output.scale) for step in steps] * (len(layer.weights) // len(steps))


def quantize_table(layer: layers.Quantize) -> list[int]:
    """For each byte from -128 up, the result; both as the int8 that has their bits."""
    x, y, (low, high) = layer.x, layer.output, limits(layer)
    steps = [(byte if x.signed else byte % 256) - x.zero for byte in range(-128, 128)]
    if layer.in_floats:
        with np.errstate(over="ignore", invalid="ignore"):
            reals = (np.float32(step) * np.float32(x.scale) for step in steps)
            ratios = [
                (real * np.float32(layer.slope) if real < 0 else real) / np.float32(y.scale) for real in reals
            ]
        results = [round(min(max(float(ratio), -512), 512)) for ratio in ratios]
    else:
        above, below = (Scale.of(x.scale * slope / y.scale) for slope in (1, layer.slope))
        results = [(below if step < 0 else above).times(step) for step in steps]
    return [(min(max(result + y.zero, low), high) + 128) % 256 - 128 for result in results]


def exponentials(layer: layers.Softmax) -> list[int]:
    """For each value from 255 below the row's largest up to it, with 31 fraction bits."""
    scale = Scale.of(min(layer.beta * layer.x.scale * 2**26, _LARGEST))
    furthest = 31 << 26 >> 31 - scale.shift
    return [_exp(-scale.times(-below)) if below <= furthest else 0 for below in range(255, -1, -1)]


def _exp(size: int) -> int:
    """Of minus `size`, which has 26 fraction bits: a series about -1/8, times a factor for each higher bit."""

    def product(a: int, b: int) -> int:
        return Scale(b, 31, False).times(a)

    if not size:
        return _LARGEST
    quarters, rest = divmod(size - 1, 1 << 24)
    x = (1 << 28) - (rest + 1 << 5)
    x2 = product(x, x)
    doubled = product((product(x2, x2) + 2 >> 2) + product(x2, x), _THIRD) + x2
    result = _EXP_OF_EIGHTH + product(_EXP_OF_EIGHTH, x + (doubled + (doubled >= 0) >> 1))
    for bit, factor in enumerate(_EXP_OF_POWERS):
        result = product(result, factor) if quarters >> bit & 1 else result
    return result
