"""Shifts a complex signal in frequency. `step` is the shift in turns a sample, times 2^32."""

import numpy as np

from tilewright.hls import (
    Complex,
    Signed,
    Unsigned,
    cast,
    const,
    design,
    kernel,
    lookup,
    register,
    state,
    update,
)

PART = Signed(16, 15)
STEP = register("step", Unsigned(32), round(0.0123 * 2**32), doc="Phase added for each sample")
TABLE = np.round(32767 * np.exp(2j * np.pi * np.arange(1024) / 1024))


def reference(x, step):
    carrier = TABLE[(np.arange(len(x)) * step % 2**32) >> 22]
    y = (x[:, 0] + 1j * x[:, 1]) * carrier
    return np.clip(np.floor(np.stack([y.real, y.imag], -1) / 2**15 + 0.5), -(2**15), 2**15 - 1).astype(int)


@design(reference=reference)
@kernel
def nco_mixer(x: Complex[PART], step=STEP) -> Complex[PART]:
    """A numerically controlled oscillator and a mixer."""
    phase = state(Unsigned(32))
    update(phase, (phase + step).bits(0, 32))
    carrier = lookup(const(TABLE / 2**15, PART), phase.bits(22, 32))
    return cast(x * carrier, PART, "half_up", "saturate")
