"""The filter's response, from its quantised taps."""

from collections.abc import Iterator

import numpy as np

from tilewright.generators.farrow.taps import ONE, Taps
from tilewright.hls import Plot

DELAYS = (0.0, 0.15, 0.3, 0.5)
"""With symmetric taps, negative delays mirror these."""


def response_plots(taps: Taps) -> Iterator[Plot]:
    frequency = np.linspace(0.002, 0.4, 200)
    omega, places = 2 * np.pi * frequency, np.arange(taps.shape[1]) - (taps.shape[1] - 1) / 2
    gains, errors = {}, {}
    for u in DELAYS:
        weights = u ** np.arange(len(taps)) @ taps / ONE
        against_ideal = np.exp(-1j * np.outer(omega, places - u)) @ weights
        gains[f"u = {u:g}"] = 20 * np.log10(np.maximum(np.abs(against_ideal), 1e-6))
        errors[f"u = {u:g}"] = -np.unwrap(np.angle(against_ideal)) / omega
    axis, note = "Frequency / sample rate", "Computed from the taps."
    yield Plot("Frequency response", axis, "Gain, dB", frequency, gains, note)
    yield Plot("Delay error", axis, "Phase delay less the ideal, samples", frequency, errors, note)
