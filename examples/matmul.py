"""A matrix product modulo 2^32, on 16 multipliers."""

from tilewright.hls import Index, Signed, cast, loop_nest, reduce

INT32 = Signed(32)


@loop_nest(unroll={"n": 2, "k": 8}, reference=lambda a, b: (a @ b).astype("int32"))
def matmul(a: INT32, b: INT32, m: Index, n: Index, k: Index):
    """C = A @ B."""
    return {"c": cast(reduce(a[m, k] * b[k, n], k), INT32)}
