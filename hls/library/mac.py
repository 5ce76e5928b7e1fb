"""The MAC array: dot products of one vector with several rows. `conv`, `bottleneck` and the network engine use it."""

from collections.abc import Sequence

from tilewright.hls.kernel import Array, Value, cast, kernel
from tilewright.hls.values.symbolic import SignalLike
from tilewright.hls.values.types import Signed


@kernel(shared=True)
def dot_product(values: Array, row: Array) -> SignalLike:
    return values @ row


@kernel(shared=True)
def dot_pair(values: Array, both: Array, spacing: int, together: int) -> list[Value | int]:
    """The dot products with two rows that lie `spacing` bits apart in `both`, so that they share each multiplier.

    `together` products are summed before they are taken apart. A low sum that is negative has borrowed from the high.
    """
    sums = [values[n : n + together] @ both[n : n + together] for n in range(0, len(values), together)]
    borrows = [total.bits(spacing - 1, spacing) for total in sums]
    lows = sum(cast(total, Signed(spacing)) for total in sums)
    highs = sum((total >> spacing) + borrow for total, borrow in zip(sums, borrows, strict=True))
    return [lows, highs]


@kernel
def mac_array(values: Array, rows: Sequence[Array], spacing: int, chained: bool = True) -> list[Value]:
    """With a `spacing`, which is the target's `packed_spacing`, each two rows take the DSP blocks of one.

    `chained` sums as many products as fit before it takes them apart, which suits DSP blocks whose adders are used.
    """
    if not spacing:
        return [dot_product(values, row) for row in rows]
    largest = _largest(values) * max(map(_largest, rows))
    together = 1 << ((1 << spacing - 1) // (largest + 1)).bit_length() - 1 if chained else 1
    return [
        total
        for low, high in zip(rows[::2], rows[1::2], strict=True)
        for total in dot_pair(values, high * 2**spacing + low, spacing, together)
    ]


def _largest(values: Array) -> int:
    return max(max(-each.node.low, each.node.high) for each in values)
