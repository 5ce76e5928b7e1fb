"""The filter in NumPy."""

import numpy as np
from numpy.typing import NDArray


def upfirdn(
    taps: np.ndarray,
    x: np.ndarray,
    up: int = 1,
    down: int = 1,
    *,
    shift: int = 0,
    out_bits: int | None = None,
) -> NDArray[np.int64]:
    """The first `len(x) * up / down` outputs for one signal. A last axis of 2, on either array, is (re, im)."""
    stuffed = np.zeros((len(x) * up, *x.shape[1:]), np.int64)
    stuffed[::up] = x

    def part(h: np.ndarray, v: np.ndarray) -> NDArray[np.int64]:
        return np.convolve(v, h)[: len(v) : down]

    if taps.ndim == x.ndim == 1:
        y = part(taps, stuffed)
    else:
        (a, b), (c, d) = (each.T if each.ndim == 2 else (each, 0 * each) for each in (taps, stuffed))
        y = np.stack([part(a, c) - part(b, d), part(a, d) + part(b, c)], axis=-1)
    y = (y + (1 << shift >> 1)) >> shift
    return y if out_bits is None else np.clip(y, -(1 << out_bits - 1), (1 << out_bits - 1) - 1)
