"""A procedure as one stage of a stream design: it runs once for each block of 64 samples."""

import numpy as np

from tilewright.hls import Signed, design, gather, procedure, scatter

BLOCK = 64


@procedure
def running(x: Signed(16)[BLOCK]):
    y, best = np.zeros(BLOCK, np.int16), x[0]
    for i in range(BLOCK):
        y[i] = best = max(best, x[i])
    return y


@design(reference=lambda x: np.maximum.accumulate(x.reshape(-1, BLOCK), axis=1).ravel())
def running_maximum(x: Signed(16)):
    return scatter(running(gather(x, BLOCK)))
