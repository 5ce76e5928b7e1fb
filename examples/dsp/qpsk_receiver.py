"""A QPSK receiver at 4 samples a symbol. Gardner's timing error steers a Farrow filter to each symbol's peak."""

import numpy as np

from tilewright.generators.farrow.datapath import Q2_14, SAMPLE, farrow
from tilewright.generators.farrow.taps import DEFAULT_TAPS
from tilewright.hls import Signed, cast, const, delay, design, emit, feedback, kernel, select, state, update
from tilewright.hls.library.dsp import fir, signals

TIME = Signed(24, 20)  # in samples
MATCHED = signals.root_raised_cosine(np.arange(-16, 17) / 4) / 4


@kernel
def steer(y, due):
    error = ((delay(y, 4) - y) * delay(y, 2).conjugate()).real
    latest, drift = state(TIME), state(TIME)
    update(latest, select(due, cast(error, TIME), latest))
    update(drift, cast(drift + (latest >> 10), TIME, "half_up"))
    return cast(drift + (latest >> 1), TIME)


def timing_loop(x, correction):
    due = (ahead := state(TIME)) < 1  # `ahead` is how far the next symbol is past this sample
    update(ahead, cast(ahead + select(due, correction + 3, -1), TIME))
    y = farrow(x, const(0.5, Q2_14) - ahead.bits(6, 20) / 2**14, DEFAULT_TAPS, 0)
    return y, due, steer(y, due)


@design(
    stimulus={"x": lambda rng, shape: signals.qpsk(rng, 8 * shape[0], snr_db=20, ppm=100)[0]},
    plots=lambda y: signals.constellation("Symbols, after lock", y[len(y) // 2 :]),
)
def qpsk_receiver(x: SAMPLE):
    y, due = feedback(timing_loop, fir(x, MATCHED, into=Q2_14), type=TIME, initial=[0] * 20)
    return kernel(lambda y, due: emit(y, when=due))(y, due)
