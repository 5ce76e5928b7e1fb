"""The language's functions. Each takes scalars, complex values and arrays alike."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable
from fractions import Fraction
from typing import Any, ParamSpec, overload

import numpy as np

from tilewright.hls.ir import ops
from tilewright.hls.kernel import precision, softfloat
from tilewright.hls.kernel.arrays import Array, as_result, each, objects
from tilewright.hls.kernel.floats import FloatValue, calculate, from_numpy, scaled
from tilewright.hls.kernel.values import (
    ComplexValue,
    Flag,
    Typed,
    Value,
    by_parts,
    choose,
    kind_of,
    larger,
    moved,
    real_scalar,
    smaller,
    unrounded,
)
from tilewright.hls.values.source import here, mistake
from tilewright.hls.values.symbolic import SignalLike, combine_call, leader
from tilewright.hls.values.types import Type, Unsigned

OVERFLOWS = ("wrap", "saturate")
MAX_COUNT = 1 << 20
_Arguments = ParamSpec("_Arguments")


def on_tokens(function: Callable[_Arguments, Any]) -> Callable[_Arguments, Any]:
    """Lets a function of signals take registers and loop indices too, and streams, whose tokens it then maps."""

    @functools.wraps(function)
    def call(*args: _Arguments.args, **options: _Arguments.kwargs) -> Any:
        if leader([*args, *options.values()]) is None:
            return function(*args, **options)
        return combine_call(function.__name__, function, args, options)

    return call


class _Default(str):
    """A mode that the caller left out."""


@on_tokens
def cast(
    value: SignalLike, type: Type, rounding: str = _Default("floor"), overflow: str = _Default("wrap")
) -> Any:
    """`value` in the format of `type`'s words. In fixed point, this is the only operation that loses bits.

    `rounding` is floor, toward_zero, half_up, half_away or half_even. `overflow` is wrap or saturate. A cast to a float
    rounds to nearest even. One from a float does so too, and saturates, unless the modes are given.
    """
    _require_type(type, "cast")
    for name, given, legal in (("rounding", rounding, ops.ROUNDINGS), ("overflow", overflow, OVERFLOWS)):
        if given not in legal:
            raise mistake(f"There is no {name} mode {given!r}.", f"Use one of {', '.join(legal)}.")
    if type.is_float:
        nearest_even = rounding == "half_even" or isinstance(rounding, _Default)
        if not nearest_even or not isinstance(overflow, _Default):
            raise mistake(
                f"A cast to {type.scalar} rounds to nearest even, and overflows to infinity.",
                "Leave the modes out.",
            )
        return each(lambda item: to_float(unrounded(item), type), value)
    type = precision.for_line(type)
    line, word = here(), Type(type.width, 0, type.signed)

    def part(x: Value | FloatValue, rounding: str = rounding, overflow: str = overflow) -> Value:
        if isinstance(x, FloatValue):
            x = Value(softfloat.to_fixed(x.format, x.raw, type.width, type.frac).node, type.frac + 2)
            rounding = "half_even" if isinstance(rounding, _Default) else rounding
            overflow = "saturate" if isinstance(overflow, _Default) else overflow
        dropped = x.frac - type.frac
        node = ops.rounded(x.node, dropped, rounding, line) if dropped > 0 else x.word(type.frac)
        node = ops.wrap(node, word, line, ops.Wrap) if overflow == "wrap" else ops.saturate(node, word, line)
        return x if isinstance(x, Flag) and type.scalar == Unsigned(1) else Typed(node, type.scalar)

    return each(lambda item: by_parts(part, unrounded(item)), value)


def to_float(item: object, type: Type) -> FloatValue | ComplexValue:
    if isinstance(item, ComplexValue | complex | np.complexfloating):
        return ComplexValue(FloatValue.of(item.real, type), FloatValue.of(item.imag, type))
    return FloatValue.of(item, type)


@on_tokens
def sqrt(x: SignalLike) -> Any:
    """The square root of a float, rounded once."""
    return each(lambda item: calculate(softfloat.square_root, item), x)


@on_tokens
def fma(a: SignalLike, b: SignalLike, c: SignalLike) -> Any:
    """`a * b + c` in floats, rounded once."""
    return each(functools.partial(calculate, softfloat.fused_multiply_add), a, b, c)


@on_tokens
def ldexp(value: SignalLike, exponent: SignalLike, type: Type) -> Any:
    """The fixed-point `value` times `2**exponent`, rounded once to the float `type`."""
    return each(lambda item, n: scaled(real_scalar(item), n, type.scalar), value, exponent)


def frexp(x: FloatValue) -> tuple[Value, Value]:
    """For a finite float that is not zero: `abs(x)` as a fixed-point value from 0.5 up to 1, and a power of two."""
    parts = softfloat.unpack(x.raw, x.format, normalise=True)
    return parts.significand / 2 ** (x.format.fraction + 1), parts.exponent + (1 - x.format.bias)


def reinterpret(word: SignalLike, type: Type) -> Any:
    """The value of `type` whose bits are the low ones of `word`. It undoes `x.raw`, and counts as no overflow."""
    if type.is_float:
        return each(lambda item: FloatValue(real_scalar(item).bits(0, type.width).node, type.scalar), word)
    whole = Type(type.width, 0, type.signed)
    return each(lambda item: Typed(ops.wrap(real_scalar(item).raw.node, whole, here()), type.scalar), word)


def const(number: SignalLike, type: Type) -> Any:
    """The value of `type` nearest to a real or complex `number`, or to each of an array.

    In fixed point, ties round away from zero.
    """
    _require_type(type, "const")
    if type.is_float:
        return each(lambda item: to_float(item, type), number)
    type = precision.for_line(type)

    def part(x: object) -> Value:
        if not isinstance(x, numbers.Real) or not math.isfinite(x):
            raise mistake(
                f"const() needs finite numbers, not {x!r}.", "Use cast() to change a signal's format."
            )
        exact = Fraction(int(x)) if isinstance(x, numbers.Integral) else Fraction(float(x))
        word = math.floor(abs(exact) * Fraction(2) ** type.frac + Fraction(1, 2)) * (-1 if exact < 0 else 1)
        if not type.low <= word <= type.high:
            wider = Type.holding(min(word, type.low), max(word, type.high), type.frac)
            raise mistake(f"The constant {x} does not fit {type.scalar}.", f"Use {wider}.")
        return (Flag if isinstance(x, bool) and not type.frac else Value)(ops.const(word), type.frac)

    def one(x: object) -> Value | ComplexValue:
        if isinstance(x, complex | np.complexfloating):
            return ComplexValue(part(x.real), part(x.imag))
        return part(x.item() if isinstance(x, np.bool_) else x)

    return each(one, number)


@overload
def select(condition: Value | bool, if_true: Value | int, if_false: Value | int) -> Value: ...
@overload
def select(condition: SignalLike, if_true: SignalLike, if_false: SignalLike) -> Any: ...
@on_tokens
def select(condition: SignalLike, if_true: SignalLike, if_false: SignalLike) -> Any:
    """`if_true` where `condition` is not zero, else `if_false`. The hardware computes both."""
    return each(choose, condition, if_true, if_false)


@overload
def minimum(a: Value, b: Value | int) -> Value: ...
@overload
def minimum(a: SignalLike, b: SignalLike) -> Any: ...
@on_tokens
def minimum(a: SignalLike, b: SignalLike) -> Any:
    """The smaller of two real values."""
    return each(smaller, a, b)


@overload
def maximum(a: Value, b: Value | int) -> Value: ...
@overload
def maximum(a: SignalLike, b: SignalLike) -> Any: ...
@on_tokens
def maximum(a: SignalLike, b: SignalLike) -> Any:
    """The larger of two real values."""
    return each(larger, a, b)


def array(items: SignalLike) -> Array:
    """Nested lists of signals as an array. Unlike `numpy.array`'s, it can be compared."""
    return as_result(objects(items))


def dot(a: SignalLike, b: SignalLike) -> Any:
    """`a @ b`, for lists as well as arrays."""
    return array(a) @ objects(b)


@on_tokens
def delay(value: SignalLike, tokens: int = 1) -> Any:
    """`value` as it was `tokens` tokens ago in the same channel, and zero before the first."""
    require_count(tokens, 0, "delay")

    def part(x: Value) -> Value:
        return kind_of([x])(ops.delay(x.node, int(tokens), here()), x.frac)

    return each(lambda item: moved(part, item), value)


def position(period: int) -> Value:
    """How many tokens came before this one in the same channel, modulo `period`."""
    require_count(period, 1, "position")
    return Value(ops.count(int(period), here()))


@on_tokens
def lookup(table: SignalLike, index: SignalLike) -> Any:
    """`table[index]` for a signal `index`. A table of constants is a ROM; one of signals, a multiplexer."""
    if isinstance(table, np.ndarray) and table.dtype.kind == "f":
        table = each(from_numpy, np.array(list(table.flat), object).reshape(table.shape))
    rows = objects(table)
    if not rows.ndim or not rows.size:
        raise mistake("lookup() needs a table with at least one entry.", "Write lookup(table, index).")
    if len(rows) > MAX_COUNT:
        raise mistake(
            f"This table has {len(rows):,} entries, and may have {MAX_COUNT:,}.",
            "Index it by fewer bits, and interpolate with the rest.",
        )
    if isinstance(index, np.ndarray | list | tuple):
        return array([lookup(rows, item) for item in index])
    at = real_scalar(index)
    if at.format or at.frac:
        raise mistake(f"An index must be whole, not a {at.type}.", "Use index.raw, or cast() it.")
    if at.node.low < 0 or at.node.high >= len(rows):
        raise mistake(
            f"This index runs from {at.node.low} to {at.node.high}, but the table has {len(rows)} entries.",
            f"Extend the table, or use minimum(maximum(index, 0), {len(rows) - 1}).",
        )
    return _pick_rows(rows, at)


def _pick_rows(rows: np.ndarray, at: Value) -> Any:
    if rows.ndim > 1:
        return array([_pick_rows(rows[:, i], at) for i in range(rows.shape[1])])
    return moved(lambda *entries: _pick(entries, at), *rows)


def _pick(entries: tuple[Value, ...], at: Value) -> Value:
    line, frac, kind = here(), max(entry.frac for entry in entries), kind_of(entries)
    layer = [entry.word(frac) for entry in entries[: at.node.high + 1]]
    if all(node.is_const for node in layer):
        return kind(ops.lookup(tuple(node.low for node in layer), at.node, line), frac)
    for bit in range(at.node.width):
        odd = ops.field(at.node, bit, 1, line)
        pairs = [layer[i : i + 2] for i in range(0, len(layer), 2)]
        layer = [ops.select(odd, pair[-1], pair[0], line) for pair in pairs]
    return kind(layer[0], frac)


def _require_type(given: object, function: str) -> None:
    if not isinstance(given, Type):
        raise mistake(
            f"{function}() needs a type, not {given!r}.", f"Write {function}(value, Signed(16, 14))."
        )


def require_count(given: object, least: int, function: str) -> None:
    if not isinstance(given, numbers.Integral) or not least <= int(given) <= MAX_COUNT:
        raise mistake(
            f"{function}() needs a constant count from {least} to {MAX_COUNT}, not {given!r}.",
            "To choose among counts at run time, list the results and use lookup().",
        )
