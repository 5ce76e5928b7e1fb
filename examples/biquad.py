"""A fourth-order Butterworth low-pass, as two biquads.

Each output feeds the next, which takes more than a cycle at 250 MHz: the compiler finds how many, and names the
lines. With `-p channels=4` the channels take turns, and it runs at a sample a clock.
"""

import numpy as np
from scipy import signal

from tilewright.hls import Signed, cast, const, delay, design, dot, kernel, state, update

SAMPLE, INNER, COEFFICIENT = Signed(16, 15), Signed(20, 17), Signed(17, 14)
SECTIONS = np.round(signal.butter(4, 0.3, output="sos") * 2**14).astype(int)


def section(x, coefficients):
    b0, b1, b2, _, a1, a2 = const(coefficients / 2**14, COEFFICIENT)
    last = state(INNER)
    total = dot([b0, b1, b2, -a1, -a2], [x, delay(x), delay(x, 2), last, delay(last)])
    y = cast(total, INNER, "half_up", "saturate")
    update(last, y)
    return y


def reference(x):
    y = 4 * x
    for b0, b1, b2, _, a1, a2 in SECTIONS:
        forward, y = np.convolve(y, [b0, b1, b2])[: len(x)], [0, 0]
        for total in forward:
            y.append(np.clip((total - a1 * y[-1] - a2 * y[-2] + 2**13) >> 14, -(2**19), 2**19 - 1))
        y = np.array(y[2:])
    return np.clip((y + 2) >> 2, -(2**15), 2**15 - 1)


@design(reference=reference)
@kernel
def biquad(x: SAMPLE) -> SAMPLE:
    """A cascade of two biquads."""
    for coefficients in SECTIONS:
        x = section(x, coefficients)
    return cast(x, SAMPLE, "half_up", "saturate")
