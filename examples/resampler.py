"""Converts between any two sample rates, up to four outputs for each input, with a Farrow filter.

`step` is the input rate over the output rate; the default converts 44.1 kHz to 48 kHz. Output k is the input at time
k x step - 4. The kernel holds an input that has more outputs to come, and skips one that has none.
"""

import numpy as np

from tilewright.generators.farrow.taps import design_taps
from tilewright.hls import (
    Register,
    Signed,
    Unsigned,
    cast,
    const,
    delay,
    design,
    dot,
    emit,
    kernel,
    select,
    state,
    update,
)

SAMPLE, INNER, FRACTION = Signed(16, 14), Signed(18, 14), Signed(16, 14)
ONE = 2**28
STEP = Register(
    "step", ONE // 4, 4 * ONE, round(44_100 / 48_000 * ONE), "Input samples for each output, times 2^28"
)
TAPS = design_taps(8, 3, 0.25)


def reference(x, step):
    def narrow(value, bits=18):
        return np.clip((value + 2**13) >> 14, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)

    times = np.arange(0, len(x) * ONE, step)
    *branches, y = (narrow(np.convolve(x, row))[times // ONE] for row in TAPS)
    for branch in reversed(branches):
        y = narrow(y * (2**13 - (times % ONE >> 14)) + (branch << 14))
    return np.clip(y, -(2**15), 2**15 - 1)


@design(reference=reference)
@kernel
def resampler(x: SAMPLE, step=STEP) -> SAMPLE:
    """An arbitrary-ratio resampler."""
    ahead = state(Unsigned(31))  # how far the next output is past this input
    due = ahead < ONE
    following = select(due, ahead + step, ahead)
    again = following < ONE
    update(ahead, cast(select(again, following, following - ONE), Unsigned(31)))

    u = const(0.5, FRACTION) - ahead.bits(14, 28) / 2**14
    history = [delay(x, k) for k in range(TAPS.shape[1])]
    *branches, y = cast(
        [dot(row, history) for row in const(TAPS / 2**14, FRACTION)], INNER, "half_up", "saturate"
    )
    for branch in reversed(branches):
        y = cast(y * u + branch, INNER, "half_up", "saturate")
    return emit(cast(y, SAMPLE, overflow="saturate"), when=due, hold=again, most=4)
