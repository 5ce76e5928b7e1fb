"""The two architectures. Both compute the exact sum, and round it once."""

import numpy as np

from tilewright.hls.kernel import Array, Kernel, Value, cast, const, kernel, lookup
from tilewright.hls.values.symbolic import SignalLike
from tilewright.hls.values.types import Complex, Signed

SAMPLE = Complex[Signed(16)]
TWIDDLE = Complex[Signed(17, 15)]
"""One bit wider than a sample, so that +1 is exact."""


def twiddles(n: int, inverse: bool) -> Array:
    """The matrix, with a row for each input and a column for each bin."""
    roots = const(np.exp((2j if inverse else -2j) * np.pi * np.arange(n) / n), TWIDDLE)
    return roots[np.outer(range(n), range(n)) % n]


@kernel
def scale(sums: Array, shift: int, out_bits: int) -> Array:
    return cast(sums >> shift, Signed(out_bits), "half_up", "saturate")


@kernel
def folded(x: Array, inverse: bool, shift: int, out_bits: int) -> Array:
    """The plain product. The compiler finds the twiddles' symmetries, and adds before it multiplies."""
    return scale(x @ twiddles(len(x), inverse), shift, out_bits)


def mac_grid(n: int, width: int, inverse: bool) -> Kernel:
    """A grid of tiles that multiplies `width` samples a clock into all `n` bins.

    A transform takes `n // width` beats, whose results add up to its sums; `beat` counts them. A tile multiplies
    up to 2 samples into up to 4 bins, and hands its sums to the tile that has the next samples.
    """
    rows, bins = (
        max(size for size in range(1, most + 1) if total % size == 0) for total, most in ((width, 2), (n, 4))
    )
    total = Complex[Signed(32 + (n - 1).bit_length(), 15)]
    samples_in, weights_in, sums_in = SAMPLE[rows], TWIDDLE[rows, bins], total[bins]

    @kernel(shared=True)
    def tile(x: samples_in, w: weights_in, cascade: sums_in) -> Array:  # type: ignore[valid-type]
        return cast(x @ w + cascade, total)  # type: ignore[operator]

    @kernel
    def mac_array(x: Array, beat: Value) -> SignalLike:
        table = twiddles(n, inverse).reshape(-1, width, n)
        # A row for every value that the bits of `beat` could hold.
        w = lookup(table[np.arange(1 << (len(table) - 1).bit_length()) % len(table)], beat)
        sums = []
        for g in range(0, n, bins):
            cascade = [0] * bins
            for t in range(0, width, rows):
                cascade = tile(x[t : t + rows], w[t : t + rows, g : g + bins], cascade)
            sums += list(cascade)
        return sums

    return mac_array
