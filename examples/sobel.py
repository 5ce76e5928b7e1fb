"""Sobel edges of a grey picture: |gx| + |gy|, halved and clamped. Try `--in x=photo.png --out y=edges.png`."""

import numpy as np
from scipy import ndimage

from tilewright.hls import Unsigned, Video, cast, design, kernel, window

PIXEL = Unsigned(8)
SMOOTH, SLOPE = np.array([1, 2, 1]), np.array([-1, 0, 1])


@kernel
def gradient(patch) -> PIXEL:
    return cast((abs(SMOOTH @ patch @ SLOPE) + abs(SLOPE @ patch @ SMOOTH)) >> 1, PIXEL, overflow="saturate")


def reference(x):
    return np.minimum(sum(np.abs(ndimage.sobel(x, axis, mode="constant")) for axis in (0, 1)) // 2, 255)


@design(reference=reference)
def sobel(x: Video(PIXEL)):
    """Edge strength."""
    return gradient(window(x, 3))
