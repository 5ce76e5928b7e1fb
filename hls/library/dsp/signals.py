"""Signals to try a receiver on, and plots of what it gives. All plain NumPy."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tilewright.hls import Picture, Plot

Signal = NDArray[np.complex128]
_SPAN = 8
"""Symbols on each side of a transmitted pulse."""


def root_raised_cosine(times: ArrayLike, roll_off: float = 0.5) -> NDArray[np.float64]:
    """The pulse of unit energy at `times`, in symbols."""
    t = np.asarray(times, float)
    # The formula is 0 / 0 at three points, which a small step avoids.
    t = np.where((np.abs(t) < 1e-6) | (np.abs(np.abs(4 * roll_off * t) - 1) < 1e-6), t + 1e-5, t)
    top = np.sin(np.pi * t * (1 - roll_off)) + 4 * roll_off * t * np.cos(np.pi * t * (1 + roll_off))
    return top / (np.pi * t * (1 - (4 * roll_off * t) ** 2))


def tones(rng: np.random.Generator, samples: int, levels: dict[float, float], noise: float = 1e-3) -> Signal:
    """A tone of each frequency (turns a sample) and amplitude in `levels`, in noise of that rms on each part."""
    waves = np.exp(2j * np.pi * np.outer(np.arange(samples), list(levels))) @ list(levels.values())
    return waves + rng.normal(0, noise, (samples, 2)) @ [1, 1j]


def qpsk(
    rng: np.random.Generator,
    samples: int,
    *,
    samples_a_symbol: float = 4,
    snr_db: float = 20,
    ppm: float = 0,
    code: Callable[[NDArray[np.int64]], ArrayLike] | None = None,
) -> tuple[Signal, Signal]:
    """Random symbols of (+-1 +- j) / 4 in root-raised-cosine pulses and noise, and the symbols themselves.

    `snr_db` is a symbol's energy over the noise density. The sender's clock is `ppm` fast, and starts at any phase.
    `code` is given random bits, one for each symbol, and gives the pairs of bits to send. A 1 is a negative part.
    """
    times = np.arange(samples) * (1 + ppm * 1e-6) / samples_a_symbol + rng.random() + _SPAN
    symbols = rng.choice([-0.25, 0.25], (int(times[-1]) + _SPAN + 1, 2)) @ [1, 1j]
    if code:
        symbols = (0.25 - 0.5 * np.asarray(code((symbols.real < 0).astype(np.int64)))) @ [1, 1j]
    near = times.astype(int)[:, None] + np.arange(-_SPAN, _SPAN + 1)
    clean = (symbols[near] * root_raised_cosine(times[:, None] - near)).sum(axis=1)
    deviation = 0.25 * np.sqrt(samples_a_symbol) * 10 ** (-snr_db / 20)
    return clean + rng.normal(0, deviation, (samples, 2)) @ [1, 1j], symbols


def spectrum(title: str, words: ArrayLike) -> Plot:
    """The spectrum of a complex port's raw words, through a Blackman window."""
    samples = np.reshape(words, (-1, 2)) @ [1, 1j]
    return bins(title, np.abs(np.fft.fft(samples * np.blackman(len(samples) + 2)[1:-1])) ** 2)


def bins(title: str, powers: ArrayLike) -> Plot:
    """The powers of one transform's bins, given in natural order, with zero frequency in the middle."""
    levels = np.fft.fftshift(np.asarray(powers, float))
    decibels = 10 * np.log10(np.maximum(levels / (levels.max() or 1), 1e-14))
    frequency = np.fft.fftshift(np.fft.fftfreq(len(levels)))
    return Plot(title, "Frequency / sample rate", "Power below the peak, dB", frequency, {"power": decibels})


def constellation(title: str, words: ArrayLike, pixels: int = 240) -> Picture:
    """A dot for each of a complex port's raw words, on axes that cross at zero."""
    points = np.reshape(words, (-1, 2)).astype(float)
    reach = 1.2 * (np.abs(points).max(initial=0) or 1)
    counts = np.histogram2d(-points[:, 1], points[:, 0], pixels, [[-reach, reach]] * 2)[0]
    shade = np.full((pixels, pixels), 255.0)
    shade[pixels // 2], shade[:, pixels // 2] = 200, 200
    return Picture(title, np.where(counts, 110 / np.maximum(counts, 1), shade), f"{len(points):,} values.")
