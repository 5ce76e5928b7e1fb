"""A dot product of floats that is rounded once: its hardware, and its models on numbers and on arrays.

Each product keeps the top bits of its significand. All are moved down to the greatest exponent, rounded there to
nearest with ties away from zero, and added as integers. The result depends neither on the order of the terms nor on
how many are left out, and is never -0 unless it underflows.
"""

import functools
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilewright.hls.ir.graph import Numbers
from tilewright.hls.kernel import softfloat
from tilewright.hls.kernel.floats import FloatValue
from tilewright.hls.kernel.softfloat import bit, low
from tilewright.hls.kernel.values import Flag, Value, choose, larger
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.types import Type, Words

MOST_TERMS = 64
"""The sum of so many float64 terms just fits the model's int64."""
GUARD_BITS = 3
"""What the sum keeps below the last place of its largest term."""
_PIECE = 17
"""The unsigned bits of a DSP block's narrower operand."""
_AT_ONCE = 1 << 16
"""The terms that the model works on together. Its arrays then stay in the processor's cache."""


class Piece(NamedTuple):
    """A partial product: one significand without its `dropped` low bits, times bits `start` to `stop` of the other."""

    dropped: int
    start: int
    stop: int


@dataclass(frozen=True)
class FusedDot:
    """Its operands are `a, b, counts` for each of the `products`, and then `a, counts` for each of the `summands`."""

    format: Type
    products: int
    summands: int

    @functools.cached_property
    def width(self) -> int:
        """Of a product, which is below 4: two whole bits, the fraction, the guard bits, and one to round by."""
        return self.format.fraction + GUARD_BITS + 3

    @functools.cached_property
    def cut(self) -> int:
        """The low bits that a product loses."""
        return 2 * self.format.fraction + 2 - self.width

    @functools.cached_property
    def pieces(self) -> list[Piece]:
        stops = range(self.format.fraction + 1, 0, -_PIECE)
        return [Piece(max(self.cut - 2 - stop, 0), max(stop - _PIECE, 0), stop) for stop in stops]

    @functools.cached_property
    def scale(self) -> int:
        """The sum's last bit is 2 to the power of this, plus the greatest sum of two biased exponents."""
        return -2 * self.format.bias - self.format.fraction - GUARD_BITS

    def _columns(self, operands: Sequence[Numbers], one: Numbers) -> tuple[list[Numbers], ...]:
        """Each term's `a`, its `b`, and its flag. A summand is a product with `one`."""
        both, alone = operands[: 3 * self.products], operands[3 * self.products :]
        return [*both[::3], *alone[::2]], [*both[1::3], *[one] * self.summands], [*both[2::3], *alone[1::2]]

    def hardware(self, *operands: FloatValue | Flag) -> FloatValue:
        total, top, *infinities = self.sum_in_hardware(*operands)
        return FloatValue(
            softfloat.from_sum(self.format, total, top + self.scale, *infinities).node, self.format
        )

    def on_numbers(self, *operands: float) -> float:
        total, top, special = self.sum_of_numbers(*operands)
        return special or nearest(total, top + self.scale, self.format)

    def on_arrays(self, *operands: Numbers) -> Words:
        total, top, special = self.sum_of_arrays(*operands)
        return np.where(special != 0, special, nearest_of_arrays(total, top + self.scale, self.format))

    def sum_in_hardware(self, *operands: FloatValue | Flag) -> tuple[Value, Value, Flag, Flag]:
        """Before it is rounded: the integer, the greatest exponent, and whether a term is +inf and one -inf."""
        format, terms, rises, falls = self.format, [], list[Flag](), list[Flag]()
        for a, b, counts in zip(*self._columns(operands, FloatValue.of(1.0, format)), strict=True):
            x, y = a.parts, b.parts
            sign, zero, special = x.sign ^ y.sign, x.zero | y.zero, counts & (x.special | y.special)
            nan, absent = x.nan | y.nan | zero, zero | ~counts
            rises.append(special & (nan | ~sign))
            falls.append(special & (nan | sign))
            product: Numbers = sum(
                (x.significand >> dropped) * y.significand.bits(start, stop) >> self.cut - dropped - start
                for dropped, start, stop in self.pieces
            )
            terms.append((sign, choose(absent, 0, x.exponent + y.exponent), low(product, self.width), absent))
        top = _balanced(larger, [exponent for _, exponent, _, _ in terms])
        aligned = [
            self._aligned(product, low(top - exponent, format.exponent + 1), absent, sign)
            for sign, exponent, product, absent in terms
        ]
        total: Numbers = sum((word >> 1) + bit(word, 0) for word in aligned)
        return total, top, _balanced(operator.or_, rises), _balanced(operator.or_, falls)

    def _aligned(self, product: Value, gap: Value, absent: Flag, sign: Flag) -> Value:
        """In ones' complement. Adding its lowest bit to the rest both rounds it and completes the negation."""
        return softfloat.shifted_down(product, gap, self.width, absent)[0] ^ softfloat.spread(sign)

    def sum_of_numbers(self, *operands: float) -> tuple[int, int, float]:
        """The last is the sum of the terms that are not finite."""
        terms, special, fraction, bias = [], 0.0, self.format.fraction, self.format.bias
        for a, b, counts in zip(*self._columns(operands, 1.0), strict=True):
            if counts and not (math.isfinite(a) and math.isfinite(b)):
                special += a * b
            elif counts and a and b:
                p, q = max(math.frexp(a)[1], 2 - bias) - 1, max(math.frexp(b)[1], 2 - bias) - 1
                x, y, product = (
                    int(math.ldexp(abs(a), fraction - p)),
                    int(math.ldexp(abs(b), fraction - q)),
                    0,
                )
                for dropped, start, stop in self.pieces:
                    product += (x >> dropped) * (y % (1 << stop) >> start) >> self.cut - dropped - start
                terms.append((p + q + 2 * bias, product, -1 if (a < 0) != (b < 0) else 1))
        top = max(terms)[0] if terms else 0
        total = sum(sign * ((product >> top - exponent) + 1 >> 1) for exponent, product, sign in terms)
        return total, top, special

    def sum_of_arrays(self, *operands: Numbers) -> tuple[Words, ...]:
        shape = np.broadcast_shapes(*{np.shape(each) for each in operands})
        if (size := math.prod(shape)) > 1 and size * (self.products + self.summands) > _AT_ONCE:
            axis = next(n for n, length in enumerate(shape) if length > 1)
            step = max(_AT_ONCE * shape[axis] // (size * (self.products + self.summands)), 1)
            whole = [np.broadcast_to(each, shape) for each in operands]
            places = ((slice(None),) * axis + (slice(n, n + step),) for n in range(0, shape[axis], step))
            parts = [self.sum_of_arrays(*(each[at] for each in whole)) for at in places]
            return tuple(np.concatenate(each, axis) for each in zip(*parts, strict=True))
        dtype, columns = value_dtype(self.format), self._columns(operands, 1.0)
        a, b, counts = stacks = [np.empty((len(columns[0]), *shape), kind) for kind in (dtype, dtype, bool)]
        for stack, column in zip(stacks, columns, strict=True):
            for n, each in enumerate(column):
                stack[n] = each
        with np.errstate(all="ignore"):
            return self._on_stacks(a, b, counts)

    def _on_stacks(self, a: Words, b: Words, counts: Words) -> tuple[Words, ...]:
        """The terms lie along the first axis."""
        (p, x), (q, y) = fields(a, self.format), fields(b, self.format)
        present, product = counts & (a != 0) & (b != 0), np.zeros_like(x)
        for dropped, start, stop in self.pieces:
            wide, narrow = x >> dropped, (y & (1 << stop) - 1) >> start
            shift = self.cut - dropped - start
            if self.format.fraction + 1 - dropped + stop - start < 64:
                product += wide * narrow >> shift
            else:
                product += (wide >> shift) * narrow + ((wide & (1 << shift) - 1) * narrow >> shift)
        exponent = (p + q) * present
        top = exponent.max(axis=0)
        sizes = (product >> np.minimum(top - exponent, 63)) + 1 >> 1
        signs = present.view(np.int8) - 2 * (present & ((a < 0) ^ (b < 0))).view(np.int8)
        special = counts & (np.maximum(p, q) > 2 * self.format.bias)
        infinite = np.where(special, a * b, 0).sum(axis=0) if special.any() else np.zeros_like(top, a.dtype)
        return (sizes * signs).sum(axis=0), top, infinite


def _balanced(combine: Numbers, items: Sequence[Numbers]) -> Numbers:
    half = len(items) // 2
    return combine(_balanced(combine, items[:half]), _balanced(combine, items[half:])) if half else items[0]


def fields(floats: Words, format: Type) -> tuple[Words, Words]:
    """The biased exponents, which are 1 for subnormals, and the significands."""
    size = floats.view(format.dtype) & (format.sign_bit - 1)
    exponent = np.maximum(size >> format.fraction, 1)
    return exponent.astype(np.int16), (size - (exponent - 1 << format.fraction)).astype(np.int64)


def nearest(whole: int, power: int, format: Type) -> float:
    """`whole * 2**power`, rounded once."""
    size = abs(whole)
    spare = max(size.bit_length() - format.fraction - 1, 1 - format.bias - format.fraction - power, 0)
    if spare:
        size = size + (1 << spare - 1) - 1 + (size >> spare & 1) >> spare
    overflows = size and size.bit_length() + power + spare > format.bias + 1
    return math.copysign(math.inf if overflows else math.ldexp(size, power + spare), whole)


def nearest_of_arrays(whole: Words, power: Words, format: Type) -> Words:
    """`nearest`, for each element."""
    dtype, (whole, power) = value_dtype(format), np.broadcast_arrays(whole, power)
    if whole.dtype == object or dtype == np.float16:
        result, twice = np.empty(whole.shape, dtype), np.ones(whole.shape, bool)
    else:
        with np.errstate(all="ignore"):
            result = np.asarray(np.ldexp(whole.astype(dtype), power.astype(np.int32)))
        # A subnormal has been rounded a second time.
        twice = (abs(result) <= np.finfo(dtype).smallest_normal) & (whole != 0)
    result[twice] = [nearest(int(n), int(p), format) for n, p in zip(whole[twice], power[twice], strict=True)]
    return result
