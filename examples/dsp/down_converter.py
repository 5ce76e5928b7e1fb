"""Tunes to one part of a radio capture, and keeps a sixteenth of the band.

Try `--in x=capture.cu8 --set tune=-0.2 --out y=narrow.cf32`.
"""

from scipy import signal

from tilewright.hls import Complex, Signed, design, register
from tilewright.hls.library.dsp import cic, fir, mixer, signals

TUNE = register("tune", Signed(32, 32), -0.2, doc="Shift in frequency, over the sample rate")
NARROW = Signed(16, 14)
# It rises through the band as the CIC droops, and stops what decimating would fold into it.
TAPS = signal.firwin2(47, [0, 0.2, 0.4, 0.6, 1], [1, 1.07, 1.3, 0, 0])


@design(
    stimulus={
        "x": lambda rng, shape: signals.tones(rng, 8 * shape[0], {0.21: 0.1, 0.27: 0.4, -0.1: 0.3}, 0.01)
    },
    plots=lambda x, y: [signals.spectrum("The capture", x), signals.spectrum("After tuning", y)],
)
def down_converter(x: Complex[Signed(8, 7)]):
    """An NCO, a mixer, a CIC and a FIR."""
    coarse = cic(mixer(x, TUNE, into=NARROW), down=8, stages=4, into=NARROW)
    return fir(coarse, TAPS, down=2, into=NARROW, ii=8)
