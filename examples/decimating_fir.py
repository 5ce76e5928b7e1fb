"""A 31-tap low-pass filter that keeps one sample in four.

Gathering four samples makes it polyphase: the filter fires once for each output. With `-p ii=4` it shares its
multipliers among those four cycles, and still takes a sample a clock.
"""

import numpy as np
from scipy import signal

from tilewright.hls import Signed, cast, const, delay, design, gather, kernel

SAMPLE = Signed(16, 15)
FACTOR = 4
TAPS = np.round(signal.firwin(31, 0.8 / FACTOR) * 2**15).astype(int)


@kernel
def polyphase(block) -> SAMPLE:
    history = [delay(block[FACTOR - 1 - k % FACTOR], k // FACTOR) for k in range(len(TAPS))]
    return cast(const(TAPS / 2**15, SAMPLE) @ history, SAMPLE, "half_up", "saturate")


def reference(x):
    total = np.convolve(x, TAPS)[FACTOR - 1 : len(x) : FACTOR]
    return np.clip((total + 2**14) >> 15, -(2**15), 2**15 - 1)


@design(reference=reference)
def decimating_fir(x: SAMPLE):
    """Low-pass filter and decimate by 4."""
    return polyphase(gather(x, FACTOR))
