import numpy as np

from tilewright.hls import Unsigned, procedure


@procedure
def count(x: Unsigned(8)[40], least: Unsigned(8) = 10, step: Unsigned(4) = 3):
    bins = np.zeros(8, np.uint16)
    for value in x:
        if value >= least:
            bins[value // step & 7] += 1
    return bins
