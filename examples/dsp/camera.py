"""A camera's front end, at a pixel a clock: a 1080p Bayer mosaic in, and 720p YCrCb out.

Try `--in x=sensor.pgm --out y=picture.png`.
"""

import numpy as np

from tilewright.hls import Picture, Video, design
from tilewright.hls.library.vision import BYTE, convert_colour, demosaic, median, resize


def chart(rng, shape):
    """The mosaic of six colour bars that darken downwards, with some pixels stuck at white."""
    row, column = np.indices(shape)
    lit = (1 + 6 * column // shape[1]) >> (row % 2 + column % 2) & 1
    return np.where(rng.random(shape) < 0.005, 255, 30 + lit * (200 - 120 * row // shape[0]))


def pictures(x, y):
    x, y = x.reshape(-1, *x.shape[-2:])[0], y.reshape(-1, *y.shape[-3:])[0]
    return [Picture("The mosaic", x), Picture("Y, Cr and Cb", np.hstack(y.transpose(2, 0, 1)))]


@design(stimulus={"x": chart}, plots=pictures)
def camera(x: Video(BYTE, max_width=1920, max_height=1080)):
    """Demosaic, median, colour conversion and resize."""
    return resize(convert_colour(median(demosaic(x, "rggb")), "rgb2ycrcb"), 720 / 1080)
