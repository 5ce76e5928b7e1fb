"""Sums of floats that are added as integers and rounded once: a dot product, and an accumulator of one clock."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node, Numbers
from tilewright.hls.kernel import Flag, FloatValue, Value, softfloat
from tilewright.hls.kernel.fused_dot import MOST_TERMS, FusedDot, fields, nearest, nearest_of_arrays
from tilewright.hls.kernel.values import scalar
from tilewright.hls.transforms.sequence import FloatSums
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.types import Signed, Type, Unsigned, Words

FEWEST_GUARD_BITS, MOST_GUARD_BITS = 4, 8
_QUICK_BITS = 60
"""With a total of this width, all of a step fits the interpreter's int64."""
_REACH = 3
"""What is so many units below the running exponent is dropped. Each of its terms is under half of the last bit."""


def dot(terms: Sequence[tuple[Node, Node | None, Node]]) -> Node:
    """The sum of `a * b`, or of `a` where `b` is None, over the terms `(a, b, counts)` whose flag is set.

    Dots with as many products and as many summands are one operator, whatever operands are constants. So a short dot
    can share a longer one's hardware if it is padded with terms that do not count, which changes no result.
    """
    format = terms[0][0].format
    assert format and len(terms) <= MOST_TERMS
    products = [(a, b, counts) for a, b, counts in terms if b is not None]
    summands = [(a, counts) for a, b, counts in terms if b is None]
    fused = FusedDot(format, len(products), len(summands))
    op = ops.Apply(
        "dot",
        fused.hardware,
        fused.on_numbers,
        format=format,
        identity=fused,
        numpy=fused.on_arrays,
        is_exact=False,
        is_general=True,
    )
    return ex.make(op, *(operand for term in (*products, *summands) for operand in term))


@dataclass(frozen=True)
class _Coarse:
    """Floats as `total * 2**(unit * exponent + scale)`, with two flags: 1 for +inf, 2 for -inf, and both for NaN.

    A float is spread into one word. From the top, that has its significand in ones' complement, moved up by what its
    exponent has beyond whole units; that exponent in units; and the flags. Where a flag is set, the rest means nothing.
    """

    format: Type
    unit: int
    guard: int

    @property
    def exponent_bits(self) -> int:
        return self.format.exponent - self.unit.bit_length() + 1

    @property
    def size_bits(self) -> int:
        return self.format.fraction + self.unit

    @property
    def scale(self) -> int:
        return -self.format.bias - self.format.fraction - self.guard

    @property
    def word(self) -> Type:
        return Signed(self.size_bits + self.exponent_bits + 3)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64 if self.word.width < 64 else object)

    def word_of(self, term: Node) -> Node:
        limits, identity = (self.word.low, self.word.high), (self.format, self.unit)
        op = ops.Apply(
            "spread",
            self.spread,
            self.spread_number,
            lambda _: limits,
            identity=identity,
            numpy=self.spread_array,
        )
        return ex.make(op, term)

    def widened(self, size: Node) -> Node:
        """The bits below a term in ones' complement are its sign. The lowest rounds it, and completes its negation."""
        sign = ex.shr(size, self.size_bits)
        return ex.or_(ex.shl(size, self.guard + 1), ex.wrap(sign, Unsigned(self.guard + 1)))

    def spread(self, x: FloatValue) -> Value:
        parts, fine = x.parts, self.unit.bit_length() - 1
        size = softfloat.shifted_up(parts.significand, parts.exponent.bits(0, fine))
        flags = (parts.special & (parts.nan | ~parts.sign)) | (parts.special & (parts.nan | parts.sign)) << 1
        return ((size ^ -parts.sign) << self.exponent_bits | parts.exponent >> fine) << 2 | flags

    def spread_number(self, x: float) -> int:
        if not math.isfinite(x):
            return (not x < 0) | (not x > 0) << 1
        exponent = max(math.frexp(x)[1] - 1 + self.format.bias, 1) if x else 1
        size = int(math.ldexp(abs(x), self.format.fraction + self.format.bias - exponent))
        return self._word(size, exponent, math.copysign(1, x) < 0)

    def spread_array(self, x: Words) -> Words:
        x = np.asarray(x, value_dtype(self.format))
        exponent, size, sign = (
            each.astype(np.int64).astype(self.dtype) for each in (*fields(x, self.format), np.signbit(x))
        )
        return np.where(np.isfinite(x), self._word(size, exponent, sign), ~(x < 0) + 2 * ~(x > 0))

    def _word(self, size: Numbers, exponent: Numbers, sign: Numbers) -> Numbers:
        return ((size << exponent % self.unit ^ -sign) << self.exponent_bits | exponent // self.unit) << 2

    def rounded(self, *operands: Value | int) -> FloatValue:
        total, exponent, flags = (scalar(each) if isinstance(each, int) else each for each in operands)
        rises, falls = softfloat.bit(flags, 0), softfloat.bit(flags, 1)
        word = softfloat.from_sum(self.format, total, exponent * self.unit + self.scale, rises, falls)
        return FloatValue(word.node, self.format)

    def rounded_number(self, total: int, exponent: int, flags: int) -> float:
        return _SPECIAL[flags] if flags else nearest(total, exponent * self.unit + self.scale, self.format)

    def rounded_array(self, total: Numbers, exponent: Numbers, flags: Numbers) -> Words:
        total = np.asarray(total, getattr(total, "dtype", object))
        finite = nearest_of_arrays(total, np.asarray(exponent * self.unit + self.scale), self.format)
        return np.where(flags != 0, np.array(_SPECIAL, finite.dtype)[flags], finite)


@dataclass(frozen=True)
class _CoarseDot(_Coarse):
    """For dot products, which are then not rounded first. The word has their integer, in two's complement."""

    terms: int

    @property
    def exponent_bits(self) -> int:
        return super().exponent_bits + 1

    @property
    def size_bits(self) -> int:
        return FusedDot(self.format, 0, 0).width + (self.terms - 1).bit_length() + self.unit - 2

    @property
    def scale(self) -> int:
        return FusedDot(self.format, 0, 0).scale

    def word_of(self, term: Node) -> Node:
        assert isinstance(term.op, ops.Apply) and isinstance(term.op.identity, FusedDot)
        fused = term.op.identity

        def hardware(*operands: FloatValue | Flag) -> Value:
            total, top, rises, falls = fused.sum_in_hardware(*operands)
            size = softfloat.shifted_up(total, top.bits(0, fine := self.unit.bit_length() - 1))
            return (size << self.exponent_bits | top >> fine) << 2 | falls << 1 | rises

        def word(total: Numbers, top: Numbers, special: Numbers) -> Numbers:
            flags = (special != 0) * (3 - (special < 0) - 2 * (special > 0))
            return ((total << top % self.unit) << self.exponent_bits | top // self.unit) << 2 | flags

        def on_arrays(*operands: Numbers) -> Words:
            total, top, special = fused.sum_of_arrays(*operands)
            return word(np.asarray(total, self.dtype), np.asarray(top, self.dtype), special)

        op = replace(
            term.op,
            traced=hardware,
            python=lambda *operands: word(*fused.sum_of_numbers(*operands)),
            limits=lambda *_: (self.word.low, self.word.high),
            format=None,
            identity=(fused, self.unit),
            numpy=on_arrays,
        )
        return ex.make(op, *term.args)

    def widened(self, size: Node) -> Node:
        return ex.shl(size, 1)


_SPECIAL = (0.0, math.inf, -math.inf, math.nan)


class RunningSum:
    """A sum of up to `most_terms` floats that takes a term in every clock. It is carried by a loop's variables.

    The exponent counts in units of several bits, and only grows, so the total and a term each move down by one of
    three amounts before one integer addition. The three variables each have a recurrence of their own. If `term`
    is a dot product, all the terms must be like it.
    """

    def __init__(self, format: Type, most_terms: int, name: str, term: Node | None = None) -> None:
        precision, growth = format.fraction + 1, max(most_terms - 1, 0).bit_length()
        unit = 1 << (precision + FEWEST_GUARD_BITS - 1).bit_length() - 1
        bare = precision + unit + growth
        guard = min(MOST_GUARD_BITS, (_REACH - 1) * unit - precision)
        if bare + FEWEST_GUARD_BITS <= _QUICK_BITS:
            guard = min(guard, _QUICK_BITS - bare)
        self._coarse, self._type = _Coarse(format, unit, guard), Signed(bare + guard)
        if isinstance(fused := getattr(term and term.op, "identity", None), FusedDot):
            self._coarse = _CoarseDot(format, unit, 0, fused.products + fused.summands)
            # Sums of about the same length can then share what rounds them.
            self._type = Signed(self._coarse.size_bits + 1 + growth + -growth % 4)
        self.variables = (
            ex.variable(f"{name}_total", (self._type.low, self._type.high)),
            ex.variable(f"{name}_exponent", (0, (1 << self._coarse.exponent_bits) - 1)),
            ex.variable(f"{name}_special", (0, 3)),
        )
        self.first = dict.fromkeys(self.variables, ex.FALSE)

    def following(self, term: Node) -> dict[Node, Node]:
        """What the variables become when `term` is added."""
        coarse, (total, exponent, flags) = self._coarse, self.variables
        parts = coarse.word_of(term)
        own = ex.wrap(ex.shr(parts, 2), exponent.type)
        size = coarse.widened(ex.shr(parts, coarse.exponent_bits + 2))
        lead = ex.sub(own, exponent)
        kept, added = self._moved_down(total, lead), self._moved_down(size, ex.sub(exponent, own))
        return {
            total: ex.wrap(ex.shr(ex.add(ex.add(ex.shl(kept, 1), 1), added), 1), self._type),
            exponent: ex.select(ex.less(exponent, own), own, exponent),
            flags: ex.or_(flags, ex.and_(parts, 3)),
        }

    def _moved_down(self, word: Node, units: Node) -> Node:
        """`word` itself, where `units` is negative."""
        once, twice = (ex.shr(word, n * self._coarse.unit) for n in range(1, _REACH))
        odd = ex.or_(ex.equal(units, 1), ex.less(2, units))
        return ex.make(ops.OneOfFour(), odd, ex.less(1, units), word, once, twice, 0)

    def result(self, variables: Sequence[Node] | Mapping[Node, Node] | None = None) -> Node:
        """The float, of the variables, or of what stands for them: in their order, or as `following` gives it."""
        if isinstance(variables, Mapping):
            variables = [variables[each] for each in self.variables]
        coarse = self._coarse
        op = ops.Apply(
            "round_sum",
            coarse.rounded,
            coarse.rounded_number,
            format=coarse.format,
            identity=coarse,
            numpy=coarse.rounded_array,
            is_exact=False,
        )
        return ex.make(op, *(variables or self.variables))


FLOAT_SUMS = FloatSums(dot, RunningSum)
