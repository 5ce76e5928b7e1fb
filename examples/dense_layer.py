"""A fully connected int8 layer: a matrix product, a bias, a run-time shift and ReLU."""

import numpy as np

from tilewright.hls import Index, Register, Signed, Unsigned, cast, loop_nest, reduce

INT8 = Signed(8)
SHIFT = Register("shift", 0, 15, 9, "Right shift of each sum")


def reference(x, w, bias, shift):
    return np.clip((x @ w.T + bias) >> shift, 0, 255)


@loop_nest(unroll={"n": 2, "k": 8}, example={"m": 9, "n": 21, "k": 70}, reference=reference)
def dense_layer(x: INT8, w: INT8, bias: Signed(16), m: Index, n: Index, k: Index, shift=SHIFT):
    """y = relu((x @ w.T + bias) >> shift). Saturating to an unsigned type is the ReLU."""
    return cast((reduce(x[m, k] * w[n, k], k) + bias[n]) >> shift, Unsigned(8), overflow="saturate")
