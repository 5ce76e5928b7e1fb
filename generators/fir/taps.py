"""The taps as words: from a file, from a list, or the default low-pass filter."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tilewright.errors import InputError
from tilewright.formats import Layout, read_array, read_table
from tilewright.formats.choices import DataFile
from tilewright.generators.fir.parameters import Parameters
from tilewright.hls.library.dsp.polyphase import MOST_TAPS

Taps = NDArray[np.int64]
"""Shape (taps,), or with `complex_taps`, (taps, 2)."""


def low_pass(factor: int) -> NDArray[np.float64]:
    """A Hamming-windowed sinc with a gain of 1, which passes 1 / `factor` of the band."""
    taps = np.sinc(np.arange(1 - 4 * factor, 4 * factor) / factor) * np.hamming(8 * factor - 1)
    return taps / taps.sum()


def tap_words(p: Parameters) -> Taps:
    if p.taps is None:
        values, origin = low_pass(max(p.up, p.down, 2)), "The default filter"
        values = np.stack([values, 0 * values], axis=1) if p.complex_taps else values
    elif isinstance(p.taps, Path):
        values, origin = _read(p.taps, p.tap_bits, p.complex_taps), str(p.taps)
    elif len({np.shape(row) for row in p.taps}) > 1:
        raise InputError("Each row of taps must have two values: real and imaginary.")
    else:
        values, origin = np.array(p.taps), "Parameter taps"
    return _quantised(_shaped(values, origin, p.complex_taps), origin, p)


def _read(path: Path, bits: int, complex: bool) -> np.ndarray:
    if DataFile.of(path).path.suffix.lower() not in (".npy", ".npz"):
        return read_table(path, bits=bits, complex=complex)
    values = read_array([path], Layout(rank=1, bits=bits))
    return np.stack([values.real, values.imag], axis=-1) if values.dtype.kind == "c" else values


def _shaped(values: np.ndarray, origin: str, complex_taps: bool) -> np.ndarray:
    if complex_taps and (values.ndim != 2 or values.shape[1] != 2):
        raise InputError(
            f"{origin} has the shape {values.shape}. With complex_taps, give two columns: real and imaginary."
        )
    if not complex_taps:
        if sum(size > 1 for size in values.shape) > 1:
            pairs = "If they are real and imaginary parts, give -p complex_taps=true. " * (
                values.shape[1] == 2
            )
            raise InputError(
                f"{origin} has {len(values)} rows of {values.shape[1]} values, and needs one row or one column. "
                f"{pairs}To choose a column, end the file's name with :columns=0; to read row by row, with :rows=1"
            )
        values = values.ravel()
    if not 1 <= len(values) <= MOST_TAPS:
        raise InputError(f"{origin} has {len(values):,} taps, and needs 1 to {MOST_TAPS:,}.")
    return values


def _quantised(values: np.ndarray, origin: str, p: Parameters) -> Taps:
    """Whole numbers are words, however they are written. Any others make all of them real values."""
    if not np.isfinite(values.astype(float)).all():
        raise InputError(f"{origin} holds a tap that is not a finite number.")
    real = bool((values % 1).any())
    words = np.rint(values * 2.0 ** (p.tap_bits - 1)) if real else values
    bits = p.tap_bits if p.loadable else 32
    if (outside := (words < -(1 << bits - 1)) | (words >= 1 << bits - 1)).any():
        allowed = "-1 to just under 1" if real and p.loadable else f"{bits} bits"
        fix = "Scale the taps down" + ", or raise tap_bits" * (p.loadable and not real)
        raise InputError(f"{origin} holds the tap {values[outside][0]}, which does not fit {allowed}. {fix}.")
    if not p.loadable and not words[:: np.gcd(p.up, p.down)].any():
        hint = (
            f"They were scaled by 2**{p.tap_bits - 1} and rounded: raise tap_bits."
            if real
            else "Give others."
        )
        raise InputError(f"{origin}: every tap in use is 0, so every output would be. {hint}")
    return words.astype(np.int64)
