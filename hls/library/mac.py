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
    With none together, even one product's sign lies under the high one's lowest bit, which the factors then give.
    """
    step = together or 1
    sums = [values[n : n + step] @ both[n : n + step] for n in range(0, len(values), step)]
    borrows = [total.bits(spacing - 1, spacing) for total in sums]
    if not together:
        odd = (
            a.bits(0, 1) & (b.bits(spacing, spacing + 1) ^ (b.bits(spacing - 1, spacing)))
            for a, b in zip(values, both, strict=True)
        )
        borrows = [total.bits(spacing, spacing + 1) ^ bit for total, bit in zip(sums, odd, strict=True)]
    pairs, sign = list(zip(sums, borrows, strict=True)), spacing - bool(together)
    lows = sum(total.bits(0, sign) - (borrow << sign) for total, borrow in pairs)
    return [lows, sum((total >> spacing) + borrow for total, borrow in pairs)]


@kernel
def mac_array(values: Array, rows: Sequence[Array], spacing: int, chained: bool = True) -> list[Value]:
    """With a `spacing`, which is the target's `packed_spacing`, each two rows take the DSP blocks of one. Their
    elements must then be from -255 to 255.

    `chained` sums as many products as fit before it takes them apart, which suits DSP blocks whose adders are used.
    """
    if not spacing:
        return [dot_product(values, row) for row in rows]
    fitting = (1 << spacing - 1) // (_largest(values) * max(map(_largest, rows)) + 1)
    together = min(1 << fitting.bit_length() >> 1, len(values) if chained else 1)
    return [
        total
        for low, high in zip(rows[::2], rows[1::2], strict=True)
        for total in dot_pair(values, cast(high * 2**spacing + low, Signed(spacing + 9)), spacing, together)
    ]


def _largest(values: Array) -> int:
    return max(max(-each.node.low, each.node.high) for each in values)
