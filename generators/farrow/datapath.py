"""The filter: one FIR branch for each power of the delay `u`, joined by Horner's rule."""

from tilewright.hls.kernel import ComplexValue, Value, cast, const, delay, dot, kernel
from tilewright.hls.values.types import Complex, Signed, Words

Q2_14 = Signed(16, 14)
SAMPLE = Complex[Q2_14]


@kernel
def farrow(x: ComplexValue, u: Value, taps: Words, guard_bits: int) -> ComplexValue:
    inner = Signed(16 + guard_bits, 14)
    history = [delay(x, k) for k in range(taps.shape[1])]
    sums = [dot(row, history) for row in const(taps / 2**14, Q2_14)]
    *branches, y = cast(sums, inner, "half_away", "saturate")
    for branch in reversed(branches):
        y = cast(y * u + branch, inner, "half_away", "saturate")
    return cast(y, Q2_14, overflow="saturate")
