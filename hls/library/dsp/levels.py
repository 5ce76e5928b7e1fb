"""The size of a complex number. Call these inside a kernel, or on streams."""

from tilewright.hls import kernel
from tilewright.hls.kernel import ComplexValue, Value
from tilewright.hls.library.arithmetic import sqrt


@kernel
def power(z: Value | ComplexValue) -> Value:
    """`abs(z) ** 2`, exactly."""
    return z.real * z.real + z.imag * z.imag


@kernel
def magnitude(z: Value | ComplexValue) -> Value:
    """`abs(z)` with the fraction bits of `z`, rounded down: under one step of error."""
    return sqrt(power(z), max(z.real.type.frac, z.imag.type.frac, 0))
