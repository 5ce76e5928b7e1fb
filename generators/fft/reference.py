"""The transform in NumPy, bit for bit: radix-4 passes by decimation in frequency, each rounded once."""

from collections.abc import Sequence

import numpy as np

TWIDDLE_FRACTION = 16


def fft(
    x: np.ndarray,
    *,
    inverse: bool = False,
    shift: int = 0,
    out_bits: int = 16,
    natural: bool = True,
    guard_bits: int = 1,
    scaling: Sequence[int] | None = None,
    most: int | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The transforms of the int16 array `x`, of shape (..., N, 2), and for each bin whether an overflow reached it.

    Hardware for `most` points makes all of its passes, and rounds after each, but has no butterfly wider than N.
    """
    n, limit = x.shape[-2], 1 << out_bits - 1
    stages = (most or n).bit_length() - 1
    parts = x.reshape(-1, n, 2).astype(np.int64 if max(out_bits, 26 + stages - shift) < 42 else object)
    re, im = (parts[..., 1], parts[..., 0]) if inverse else (parts[..., 0], parts[..., 1])
    overflowed, unit = np.zeros(re.shape, bool), 0  # a word stands for itself times 2**unit
    for number, top in enumerate(range(stages, 0, -2)):
        size, left = 1 << top, max(top - 2, 0)
        re, im = _butterflies(re, size), _butterflies(im, size)
        if top > 1:
            turned = np.arange(n) % size >= 3 * size // 4
            re, im = np.where(turned, im, re), np.where(turned, -re, im)
            re, im = _butterflies(re, size // 2), _butterflies(im, size // 2)
        if left:
            quarter, place = np.divmod(np.arange(n) % size, size // 4)
            angle = -2 * np.pi * place * np.array([0, 2, 1, 3])[quarter] / size
            cos, sin = (np.rint(f(angle) * 2**TWIDDLE_FRACTION).astype(np.int64) for f in (np.cos, np.sin))
            re, im, unit = re * cos - im * sin, re * sin + im * cos, unit - TWIDDLE_FRACTION
        if scaling:
            wanted = sum(scaling[: number + 1])
        else:
            wanted = min(shift - (left + 1) // 2 - guard_bits, 9 + stages - left) if left else shift
        re, im, unit = _rounded(re, wanted - unit, left > 0), _rounded(im, wanted - unit, left > 0), wanted
        if scaling or not left:
            groups = overflowed.reshape(-1, max(min(size, n) >> left, 1), min(1 << left, n))
            overflowed = np.broadcast_to(groups.any(axis=1, keepdims=True), groups.shape).reshape(re.shape)
            overflowed = overflowed | (np.maximum(re, im) >= limit) | (np.minimum(re, im) < -limit)
            re, im = np.clip(re, -limit, limit - 1), np.clip(im, -limit, limit - 1)
    order = bit_reversal(n) if natural else np.arange(n)
    bins = np.stack([im, re] if inverse else [re, im], axis=-1)[:, order]
    return bins.astype(np.int64).reshape(x.shape), overflowed[:, order].reshape(x.shape[:-1])


def bit_reversal(n: int) -> np.ndarray:
    return np.arange(n).reshape((2,) * (n.bit_length() - 1)).T.ravel()


def _butterflies(words: np.ndarray, size: int) -> np.ndarray:
    """In each `size` words, the sums of the two halves and then their differences."""
    if size > words.shape[-1]:
        return words
    a, b = words.reshape(-1, 2, size // 2).swapaxes(0, 1)
    return np.stack([a + b, a - b], axis=1).reshape(words.shape)


def _rounded(words: np.ndarray, bits: int, to_even: bool) -> np.ndarray:
    if bits <= 0:
        return words << -bits
    return (words + (1 << bits - 1) - (to_even and 1 - (words >> bits & 1))) >> bits
