"""Element functions as plain Python, which is read in the place of each call, like a user's own.

A function here with the name of one of NumPy's ufuncs is that ufunc. `complex_NAME` takes complex numbers.
Its arguments already have the dtypes of the ufunc's loop. Only those in `LOOPING` may branch on data.
"""

import math
from typing import Any

import numpy as np

Number = Any
"""One of NumPy's scalars."""


def choose(flag: Number, yes: Number, no: Number) -> Number:
    """Both sides are worked out. The result has the dtype that NumPy gives the two."""
    return np.asarray(np.where(flag, yes, no))[()]


def about(x: Number) -> Number:
    """Marks a result whose last bits may not be NumPy's."""
    return x


def pair(real: Number, imag: Number) -> Number:
    return real + 1j * imag


def is_float(x: Number) -> bool:
    return bool(x.dtype.kind == "f")


# Of two zeros, NumPy's vector code gives the second, and its code for float16 the first.
def maximum(a: Number, b: Number) -> Number:
    return choose((a >= b if a.dtype == np.float16 else a > b) | isnan(a), a, b)


def minimum(a: Number, b: Number) -> Number:
    return choose((a <= b if a.dtype == np.float16 else a < b) | isnan(a), a, b)


def fmax(a: Number, b: Number) -> Number:
    return choose(isnan(a), b, choose(isnan(b), a, maximum(a, b)))


def fmin(a: Number, b: Number) -> Number:
    return choose(isnan(a), b, choose(isnan(b), a, minimum(a, b)))


def isnan(x: Number) -> Number:
    return x != x if is_float(x) else np.False_


def isinf(x: Number) -> Number:
    return abs(x) == math.inf if is_float(x) else np.False_


def isfinite(x: Number) -> Number:
    return abs(x) < math.inf if is_float(x) else np.True_


def logical_and(a: Number, b: Number) -> Number:
    return (a != 0) & (b != 0)


def logical_or(a: Number, b: Number) -> Number:
    return (a != 0) | (b != 0)


def logical_xor(a: Number, b: Number) -> Number:
    return (a != 0) ^ (b != 0)


def logical_not(x: Number) -> Number:
    return x == 0


def sign(x: Number) -> Number:
    one = x.dtype.type(1)
    return choose(x > 0, one, choose(x < 0, one - one - one, choose(x == 0, one - one, x)))


def copysign(x: Number, other: Number) -> Number:
    return choose(np.signbit(other), -abs(x), abs(x))


def fabs(x: Number) -> Number:
    return abs(x)


def conjugate(x: Number) -> Number:
    return x


def square(x: Number) -> Number:
    return x * x


def reciprocal(x: Number) -> Number:
    return 1 / x if is_float(x) else choose(abs(x) == 1, x, 0)


def heaviside(x: Number, middle: Number) -> Number:
    return choose(x == 0, middle, choose(x < 0, 0, sign(x)))


def rint(x: Number) -> Number:
    # A float of this size has no fraction bits, so adding it rounds.
    large = 2.0 ** np.finfo(x.dtype).nmant
    return choose(abs(x) < large, copysign(abs(x) + large - large, x), x)


def floor(x: Number) -> Number:
    return (nearest := rint(x)) - (nearest > x) if is_float(x) else x


def ceil(x: Number) -> Number:
    return -floor(-x) if is_float(x) else x


def trunc(x: Number) -> Number:
    return copysign(floor(abs(x)), x) if is_float(x) else x


def fmod(x: Number, y: Number) -> Number:
    if not is_float(x):
        rest = x % (y + (y == 0))
        return choose((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)
    # Long division, in which every step is exact.
    rest, part = abs(x), abs(y)
    if not (rest < math.inf and part > 0):
        return x.dtype.type(math.nan)
    while part * 2 <= rest:
        part = part * 2
    while abs(y) <= part < math.inf:
        rest, part = choose(rest >= part, rest - part, rest), choose(part == abs(y), 0, part * 0.5)
    return copysign(rest, x)


def remainder(x: Number, y: Number) -> Number:
    rest = fmod(x, y)
    return choose(rest == 0, copysign(rest, y), choose((y < 0) != (rest < 0), rest + y, rest))


def floor_divide(x: Number, y: Number) -> Number:
    if x.dtype == np.float16:
        x, y = np.float32(x), np.float32(y)
    rest = fmod(x, y)
    ratio = (x - rest) / y - ((rest != 0) & ((y < 0) != (rest < 0)))
    whole = floor(ratio)
    return choose(y == 0, x / y, choose(ratio == 0, copysign(ratio, x / y), whole + (ratio - whole > 0.5)))


def power(x: Number, y: Number) -> Number:
    if is_float(x):
        size, whole = np.exp(y * np.log(abs(x))), rint(y) == y
        odd = whole & (rint(y * 0.5) != y * 0.5)
        signed = choose((x < 0) & (x > -math.inf) & ~whole, math.nan, choose(odd, copysign(size, x), size))
        return choose((y == 0) | (x == 1) | ((x == -1) & isinf(y)), 1, signed)
    if y < 0:
        raise ValueError
    result, x = x.dtype.type(1), x.dtype.type(x)
    while y > 0:
        result, x, y = choose(y & 1, result * x, result), x * x, y >> 1
    return result


def whole_power(x: Number, count: int) -> Number:
    """For a constant `count` that is not 0."""
    result = x
    for bit in bin(abs(count))[3:]:
        result = result * result * x if bit == "1" else result * result
    result = 1 / result if count < 0 else result
    return result if count in (-1, 1) else about(result)


def cbrt(x: Number) -> Number:
    return copysign(np.exp(np.log(abs(x)) * (1 / 3)), x)


def exp2(x: Number) -> Number:
    return np.exp(x * math.log(2))


def expm1(x: Number) -> Number:
    half = np.tanh(x * 0.5)
    return choose(abs(x) < 0.5, (half + half) / (1 - half), np.exp(x) - 1)


def log2(x: Number) -> Number:
    # A power of two must give a whole number, since code rounds the result.
    near = np.log(x) * (1 / math.log(2))
    whole = rint(near)
    return choose(abs(near - whole) <= abs(whole) * np.finfo(x.dtype).eps, whole, near)


def log10(x: Number) -> Number:
    near = np.log(x) * (1 / math.log(10))
    whole = rint(near)
    return choose(abs(near - whole) <= abs(whole) * np.finfo(x.dtype).eps, whole, near)


def log1p(x: Number) -> Number:
    near = 1 + x
    return choose((near == 1) | (x == math.inf), x, np.log(near) * (x / (near - 1)))


def logaddexp(a: Number, b: Number) -> Number:
    return maximum(a, b) + log1p(np.exp(choose(a == b, 0, -abs(a - b))))


def hypot(a: Number, b: Number) -> Number:
    large, small = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    size = large * np.sqrt(1 + square(small / large))
    return about(choose(isinf(a) | isinf(b), math.inf, choose(large == 0, large, size)))


def tan(x: Number) -> Number:
    return np.sin(x) / np.cos(x)


def sinh(x: Number) -> Number:
    root, half = np.exp(abs(x) * 0.5), np.tanh(x * 0.5)
    return choose(
        abs(x) < 1, (half + half) / (1 - half * half), copysign(root * 0.5 * root - 0.5 / (root * root), x)
    )


def cosh(x: Number) -> Number:
    root = np.exp(abs(x) * 0.5)
    return root * 0.5 * root + 0.5 / (root * root)


def arctan2(y: Number, x: Number) -> Number:
    """The series is of a ratio that has been brought within tan(pi / 8) of 0."""
    large, small = maximum(abs(x), abs(y)), minimum(abs(x), abs(y))
    ratio = choose(large == 0, large, choose(small == math.inf, 1, small / large))
    far = ratio > math.tan(math.pi / 8)
    ratio = choose(far, (ratio - 1) / (ratio + 1), ratio)
    total, squared = 0.0, ratio * ratio
    for term in tuple(range(math.ceil(np.finfo(x.dtype).nmant / 2.6), -1, -1)):
        total = 1 / (2 * term + 1) - squared * total
    angle = ratio * total + choose(far, x.dtype.type(math.pi / 4), 0)
    angle = choose(abs(y) > abs(x), math.pi / 2 - angle, angle)
    return about(copysign(choose(np.signbit(x), math.pi - angle, angle), y))


def arctan(x: Number) -> Number:
    return arctan2(x, x.dtype.type(1))


def arcsin(x: Number) -> Number:
    return arctan2(x, np.sqrt((1 - x) * (1 + x)))


def arccos(x: Number) -> Number:
    return arctan2(np.sqrt((1 - x) * (1 + x)), x)


def arcsinh(x: Number) -> Number:
    size = abs(x)
    near = log1p(size + size * (size / (1 + np.sqrt(1 + size * size))))
    return copysign(choose(size > np.finfo(x.dtype).eps ** -0.5, np.log(size) + math.log(2), near), x)


def arccosh(x: Number) -> Number:
    near = log1p(x - 1 + np.sqrt(x - 1) * np.sqrt(x + 1))
    return choose(x > np.finfo(x.dtype).eps ** -0.5, np.log(x) + math.log(2), near)


def arctanh(x: Number) -> Number:
    return copysign(0.5 * log1p((abs(x) + abs(x)) / (1 - abs(x))), x)


def deg2rad(x: Number) -> Number:
    return about(x * (math.pi / 180))


def rad2deg(x: Number) -> Number:
    return about(x * (180 / math.pi))


radians, degrees = deg2rad, rad2deg


def erf(x: Number) -> Number:
    """Of `math`. Every term of this series is positive, and past 6 the result is 1 in any format."""
    size = minimum(abs(x), x.dtype.type(6))
    term, total, odd = size, size, x.dtype.type(1)
    while term > total * np.finfo(x.dtype).eps:
        odd = odd + 2
        term = term * (2 * size * size) / odd
        total = total + term
    return copysign(minimum(total * np.exp(-size * size) * (2 / math.sqrt(math.pi)), x.dtype.type(1)), x)


LOOPING = (fmod, remainder, floor_divide, erf)


def complex_add(a: Number, b: Number) -> Number:
    return pair(a.real + b.real, a.imag + b.imag)


def complex_subtract(a: Number, b: Number) -> Number:
    return pair(a.real - b.real, a.imag - b.imag)


def complex_multiply(a: Number, b: Number) -> Number:
    return about(pair(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real))


def complex_divide(a: Number, b: Number) -> Number:
    """Smith's method, in which no square can overflow."""
    flat = abs(b.real) >= abs(b.imag)
    large, small = choose(flat, b.real, b.imag), choose(flat, b.imag, b.real)
    first, second = choose(flat, a.real, a.imag), choose(flat, a.imag, a.real)
    ratio = choose(large == 0, large, small / large)
    scale = 1 / choose(large == 0, abs(large), large + small * ratio)
    imag = (second - first * ratio) * scale
    return about(pair((first + second * ratio) * scale, choose(flat, imag, -imag)))


def complex_negative(z: Number) -> Number:
    return pair(-z.real, -z.imag)


def complex_positive(z: Number) -> Number:
    return z


def complex_conjugate(z: Number) -> Number:
    return pair(z.real, -z.imag)


def complex_absolute(z: Number) -> Number:
    return hypot(z.real, z.imag)


def complex_equal(a: Number, b: Number) -> Number:
    return (a.real == b.real) & (a.imag == b.imag)


def complex_not_equal(a: Number, b: Number) -> Number:
    return ~complex_equal(a, b)


def complex_isnan(z: Number) -> Number:
    return isnan(z.real) | isnan(z.imag)


def complex_isinf(z: Number) -> Number:
    return isinf(z.real) | isinf(z.imag)


def complex_isfinite(z: Number) -> Number:
    return isfinite(z.real) & isfinite(z.imag)


def complex_square(z: Number) -> Number:
    return z * z


def complex_reciprocal(z: Number) -> Number:
    return 1 / z


def complex_exp(z: Number) -> Number:
    size = np.exp(z.real)
    return pair(size * np.cos(z.imag), choose(z.imag == 0, z.imag, size * np.sin(z.imag)))


def complex_log(z: Number) -> Number:
    return pair(np.log(hypot(z.real, z.imag)), arctan2(z.imag, z.real))


def complex_sqrt(z: Number) -> Number:
    large = np.sqrt(hypot(z.real, z.imag) * 0.5 + abs(z.real) * 0.5)
    small = choose(large == 0, large, abs(z.imag) / (large + large))
    return pair(choose(z.real < 0, small, large), copysign(choose(z.real < 0, large, small), z.imag))
