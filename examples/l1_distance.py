"""The L1 distance between every row of A and every row of B."""

from scipy.spatial.distance import cdist

from tilewright.hls import Index, Unsigned, loop_nest, reduce

BYTE = Unsigned(8)


def reference(a, b):
    return cdist(a, b, "cityblock").astype(int)


@loop_nest(unroll={"n": 2, "k": 8}, example={"m": 13, "n": 22, "k": 37}, reference=reference)
def l1_distance(a: BYTE, b: BYTE, m: Index, n: Index, k: Index):
    """All-pairs L1 distance."""
    return reduce(abs(a[m, k] - b[n, k]), k)
