"""A 32-tap FIR whose taps are registers. `-p ii=1`, `4` or `32` builds it with 32, 8 or 1 multipliers."""

import numpy as np

from tilewright.hls import Signed, cast, delay, design, kernel, register

SAMPLE = Signed(16, 15)
TAPS = register("taps", SAMPLE[32], np.sinc(np.arange(-15.25, 16) / 4) * np.hanning(34)[1:-1] / 4)


def reference(x, taps):
    return np.clip((np.convolve(x, taps)[: len(x)] + 2**14) >> 15, -(2**15), 2**15 - 1)


@design(reference=reference)
@kernel
def programmable_fir(x: SAMPLE, taps=TAPS) -> SAMPLE:
    """A FIR with run-time taps."""
    return cast(taps @ [delay(x, k) for k in range(32)], SAMPLE, "half_up", "saturate")
