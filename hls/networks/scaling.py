"""TFLite's fixed-point arithmetic, as far as it is worked out at compile time: multipliers and tables."""

import math
from typing import NamedTuple

import numpy as np

from tilewright.formats.networks import layers
from tilewright.hls.networks.engine import TOP_EXPONENT

POOL_WEIGHT = 64
"""Of each tap of an average pool. It keeps the requantiser's nudge far below a step of the sum."""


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

    @property
    def fields(self) -> dict[str, int]:
        """Those of a record that give it to the vector unit."""
        return {"y_multiplier": self.multiplier, "y_shift": self.code}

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


def channel_scales(layer: layers.Layer, weight_scales: np.ndarray) -> list[Scale]:
    return [Scale.of(layer.x.scale * scale / layer.output.scale) for scale in weight_scales.tolist()]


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
