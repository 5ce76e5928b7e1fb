"""How far the hardware's bins lie from the exact transform."""

from collections.abc import Iterator

import numpy as np

from tilewright.generators.dft.parameters import Parameters
from tilewright.hls import Plot
from tilewright.hls.values.types import Words


def error_plots(p: Parameters, x: Words, y: Words) -> Iterator[Plot]:
    samples, bins = (array.reshape(-1, p.n, 2).astype(float) for array in (x, y))
    signal = samples[..., 0] + 1j * samples[..., 1]
    spectrum = (np.fft.ifft(signal) * p.n if p.inverse else np.fft.fft(signal)) / 2**p.shift
    top = 2 ** (p.out_bits - 1)
    error = np.abs(bins - np.stack([spectrum.real, spectrum.imag], axis=-1).clip(-top, top - 1))
    curves = {"largest": error.max(axis=(0, 2)), "RMS": np.sqrt((error**2).mean(axis=(0, 2)))}
    note = f"The Verilog's {len(bins):,} transforms against NumPy's FFT, saturated alike."
    yield Plot("Error by bin", "Bin", "Error, output steps", np.arange(p.n), curves, note)
