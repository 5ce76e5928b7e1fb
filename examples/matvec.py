"""A matrix-vector product. Every element of A is used once, so four lanes keep a 64-bit bus busy."""

from tilewright.hls import Index, Signed, loop_nest, reduce

INT16 = Signed(16)


@loop_nest(
    tile={"m": 64, "k": 128}, unroll={"k": 4}, example={"m": 70, "k": 150}, reference=lambda a, x: a @ x
)
def matvec(a: INT16, x: INT16, m: Index, k: Index):
    """y = A @ x, exactly."""
    return reduce(a[m, k] * x[k], k)
