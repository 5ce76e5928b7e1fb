"""Folds the lanes of one token by a balanced tree."""

import operator
from collections.abc import Callable

from tilewright.hls.kernel.arrays import Array
from tilewright.hls.kernel.functions import maximum, minimum
from tilewright.hls.kernel.trace import kernel
from tilewright.hls.kernel.values import Token


@kernel
def across_lanes(lanes: Array, op: str) -> Token:
    """Neighbours are folded first, which fixes how a sum of floats rounds."""
    level = list(lanes)
    combine: Callable[..., Token] = maximum if op == "max" else minimum if op == "min" else operator.add
    while len(level) > 1:
        level = [*map(combine, level[0::2], level[1::2]), *level[len(level) & ~1 :]]
    return level[0]
