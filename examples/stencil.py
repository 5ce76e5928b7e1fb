"""One step of heat flow: the five-point stencil, from memory to memory. The input has a border of one element."""

import numpy as np
from scipy import signal

from tilewright.hls import Index, Signed, cast, loop_nest

INT16 = Signed(16)


def reference(x):
    return (signal.correlate2d(x, np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]), "valid") + 4) >> 3


@loop_nest(tile={"i": 8, "j": 128}, example={"i": 21, "j": 45}, reference=reference)
def stencil(x: INT16, i: Index, j: Index):
    """A weighted mean of each element and its four neighbours."""
    around = x[i, j + 1] + x[i + 2, j + 1] + x[i + 1, j] + x[i + 1, j + 2]
    return cast((4 * x[i + 1, j + 1] + around) / 8, INT16, "half_up")
