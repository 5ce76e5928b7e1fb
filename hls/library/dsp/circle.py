"""Points on the unit circle, from a table of one eighth of it."""

import numpy as np

from tilewright.hls import ComplexValue, const, lookup, select
from tilewright.hls.kernel import Value
from tilewright.hls.values.types import Type


def on_circle(index: Value, bits: int, type: Type, amplitude: float = 1.0) -> ComplexValue:
    """`amplitude * exp(2 pi j index / 2**bits)`, with each part rounded to `type`. `bits` is 4 or more."""
    eighth = 1 << bits - 3
    table = const(amplitude * np.exp(2j * np.pi * np.arange(eighth + 1) / (8 * eighth)), type)
    within = index.bits(0, bits - 3)
    odd, left, below = (index.bits(bit, bit + 1) == 1 for bit in range(bits - 3, bits))
    # An odd eighth runs backwards, from the diagonal. That one point is left out, to keep the ROM a power of two.
    point = lookup(table[:-1], select(odd, -within, within).bits(0, bits - 3))
    point = select(odd & (within == 0), table[-1], point)
    point = select(odd ^ left, ComplexValue(point.imag, point.real), point)
    return ComplexValue(select(left ^ below, -point.real, point.real), select(below, -point.imag, point.imag))
