"""What each target's logic costs in time, and what its multipliers can take."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Target:
    """Delays in nanoseconds, each with the routing that leads to it.

    Those for ecp5, and ice40's for logic, follow `python -m benchmarks.calibrate`. The others are estimates.
    """

    register: float
    """Clock to output, setup and skew: what every stage pays."""
    lut: float
    lut_inputs: int
    carry: float
    """Getting onto a carry chain and off it again."""
    carry_bit: float
    multiplier: float
    """A whole DSP block with none of its registers."""
    multiplier_stage: float | None
    """The slower half of a DSP block with its inner register, if tools move one in."""
    multiplier_shape: tuple[int, int]
    """The signed widths of a DSP block's operands, the wider first."""
    prefers_dsp: bool
    """Whether `multipliers="auto"` may count on the device having DSP blocks."""
    ram: float
    """Clock to output of a block RAM."""
    ternary: bool
    """Whether a three-input adder takes no more LUTs than two plain ones."""
    shift_register: int
    """The longest history that is cheaper in shift registers than in RAM."""
    shares_reset: bool = False
    """Whether a whole tile's flip-flops have one reset pin, which makes it costly to place those that use it."""

    def adder(self, bits: int) -> float:
        return self.lut if bits <= 2 else self.carry + self.carry_bit * bits

    def gate(self, inputs: int) -> float:
        """A tree of LUTs that reduces `inputs` bits to one."""
        return self.lut * max(1, math.ceil(math.log(max(inputs, 1), self.lut_inputs) - 1e-9))


TARGETS = {
    "xcup": Target(
        register=0.45,
        lut=0.45,
        lut_inputs=6,
        carry=0.7,
        carry_bit=0.008,
        multiplier=2.9,
        multiplier_stage=1.2,
        multiplier_shape=(27, 18),
        prefers_dsp=True,
        ram=1.1,
        ternary=True,
        shift_register=129,
    ),
    "xc7": Target(
        register=0.8,
        lut=0.8,
        lut_inputs=6,
        carry=1.25,
        carry_bit=0.028,
        multiplier=4.4,
        multiplier_stage=2.0,
        multiplier_shape=(25, 18),
        prefers_dsp=True,
        ram=2.0,
        ternary=True,
        shift_register=129,
    ),
    "ecp5": Target(
        register=1.0,
        lut=1.25,
        lut_inputs=4,
        carry=1.8,
        carry_bit=0.03,
        multiplier=4.85,
        multiplier_stage=None,
        multiplier_shape=(18, 18),
        prefers_dsp=True,
        ram=5.2,
        ternary=False,
        shift_register=8,
        shares_reset=True,
    ),
    "ice40": Target(
        register=4.3,
        lut=3.2,
        lut_inputs=4,
        carry=2.4,
        carry_bit=0.33,
        multiplier=12.0,
        multiplier_stage=None,
        multiplier_shape=(16, 16),
        prefers_dsp=False,
        ram=3.0,
        ternary=False,
        shift_register=8,
    ),
}
