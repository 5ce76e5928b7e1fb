"""A spectrum analyser: a window, a 1,024-point FFT, and the power in each bin, summed over 4 transforms."""

from scipy.signal import windows

from tilewright.hls import Complex, Signed, as_channels, cast, const, design, kernel, lookup, place, reduce
from tilewright.hls.library.dsp import fft, power, signals

POINTS, SUMMED = 1024, 4
WINDOW = const(windows.blackmanharris(POINTS, sym=False), Signed(18, 16))


@kernel
def taper(x, index):
    return cast(x * lookup(WINDOW, index), Signed(18, 17), "half_up")


@design(
    stimulus={"x": lambda rng, shape: signals.tones(rng, shape[0], {0.1: 0.5, 0.13: 0.005, -0.3: 0.05})},
    plots=lambda y: signals.bins("The last spectrum", y.ravel()[-POINTS:]),
)
def spectrum_analyser(x: Complex[Signed(16, 15)]):
    """Power spectra of 1,024 bins."""
    bins = fft(taper(x, place(x, POINTS)), POINTS, shift=7)
    return reduce(as_channels(power(bins), POINTS), SUMMED)
