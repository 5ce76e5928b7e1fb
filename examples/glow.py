"""Adds a 5 x 5 blur of a picture to the picture itself.

`x` is used twice, so it forks. The blur is two lines behind, and the compiler sizes the FIFO in which the
picture waits for it.
"""

import numpy as np

from tilewright.hls import Unsigned, Video, cast, design, kernel, window

PIXEL = Unsigned(8)
BINOMIAL = np.array([1, 4, 6, 4, 1])


@kernel
def blur(patch) -> PIXEL:
    return cast((BINOMIAL @ patch @ BINOMIAL) >> 8, PIXEL, rounding="half_up")


@kernel
def add(a, b) -> PIXEL:
    return cast(a + b, PIXEL, overflow="saturate")


def reference(x):
    height, width = x.shape
    padded, weights = np.pad(x, 2), np.outer(BINOMIAL, BINOMIAL)
    total = sum(weight * padded[i : i + height, j : j + width] for (i, j), weight in np.ndenumerate(weights))
    return np.minimum(x + (total + 128) // 256, 255)


# Dim pixels, so that most sums stay below white and a wrong blur would show.
@design(reference=reference, stimulus={"x": lambda rng, shape: rng.integers(0, 16, shape) ** 2})
def glow(x: Video(PIXEL, max_width=1920)):
    """A grey picture plus its blur."""
    return add(x, blur(window(x, 5)))
