"""How far the hardware's bins lie from the exact transform."""

from collections.abc import Iterator

import numpy as np

from tilewright.generators.fft.parameters import Parameters
from tilewright.generators.fft.reference import bit_reversal
from tilewright.hls import Plot
from tilewright.hls.values.types import Words


def spectrum_plots(p: Parameters, x: Words, y: Words) -> Iterator[Plot]:
    signal, bins = (array.reshape(-1, p.n, 2).astype(float) @ [1, 1j] for array in (x, y))
    bins = bins if p.order == "natural" else bins[:, bit_reversal(p.n)]
    exact, top = (
        (np.fft.ifft(signal) * p.n if p.inverse else np.fft.fft(signal)) / 2**p.total_shift,
        2 ** (p.out_bits - 1),
    )
    error = bins - (exact.real.clip(-top, top - 1) + 1j * exact.imag.clip(-top, top - 1))
    powers = {"output": np.mean(np.abs(bins) ** 2, axis=0), "error": np.mean(np.abs(error) ** 2, axis=0)}
    curves = {name: 10 * np.log10(np.maximum(power, 1e-3)) for name, power in powers.items()}
    note = f"The mean of the Verilog's {len(bins):,} transforms, and their error against NumPy's FFT, saturated alike."
    yield Plot("Spectrum and error", "Bin", "Power, dB above one output step", np.arange(p.n), curves, note)
