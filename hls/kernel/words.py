"""Between a kernel's values and the words of a type."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.hls.ir.graph import Node
from tilewright.hls.kernel.arrays import as_result, each, objects
from tilewright.hls.kernel.floats import FloatValue
from tilewright.hls.kernel.functions import to_float
from tilewright.hls.kernel.values import ComplexValue, Flag, Signal, Typed, Value, alike
from tilewright.hls.values.source import Line, mistake
from tilewright.hls.values.symbolic import Symbolic
from tilewright.hls.values.types import Type


def assemble(type: Type, words: Iterator[Node], *, named: bool = False) -> Any:
    """A value of `type`, made from as many of `words` as it needs. If `named`, it keeps that type as an output."""
    type.check_token()
    one = type.scalar

    def word() -> Value | FloatValue:
        if type.is_float:
            return FloatValue(next(words), one)
        if one == Type(1, signed=False):
            return Flag(next(words))
        return Typed(next(words), one) if named else Value(next(words), type.frac)

    def item() -> Signal:
        return ComplexValue(word(), word()) if type.complex else word()

    if not type.dims:
        return item()
    array = np.empty(type.dims, object)
    for index in np.ndindex(type.dims):
        array[index] = item()
    return as_result(array)


def parts_of(value: object, as_complex: bool) -> list[Value]:
    items = alike(list(objects(value).flat))
    return [part for item in items for part in (item.real, item.imag)] if as_complex else items


def type_of(value: object) -> Type:
    """The narrowest type that holds `value` exactly."""
    array = objects(value)
    is_complex = any(isinstance(item, ComplexValue) for item in alike(list(array.flat)))
    parts = parts_of(array, is_complex)
    if parts[0].format:
        return replace(parts[0].format, complex=is_complex, dims=array.shape)
    frac = max(part.frac for part in parts)
    low = min(part.node.low << (frac - part.frac) for part in parts)
    high = max(part.node.high << (frac - part.frac) for part in parts)
    return replace(Type.holding(low, high, frac), complex=is_complex, dims=array.shape)


def output_type(value: object) -> Type:
    """The type that `value` was cast to, or else the narrowest that holds it."""
    found = type_of(value)
    named = {part.named if isinstance(part, Typed) else None for part in parts_of(value, found.complex)}
    only = named.pop() if len(named) == 1 else None
    return replace(only, complex=found.complex, dims=found.dims) if only else found


def words_of(value: object, type: Type, what: str, line: Line, *, blame: bool = False) -> list[Node]:
    """The words of `value` as a `type`. With `blame`, an error shows the line that made the value."""
    if type.is_float:
        # Numbers take the declared format.
        value = each(lambda item: item if isinstance(item, Symbolic) else to_float(item, type), value)
    found = type_of(value)
    if found.dims != type.dims or found.complex > type.complex:
        raise mistake(f"{what} is a {found}, but is declared {type}.", "Make the two shapes agree.", line)
    if type.is_float or found.is_float:
        parts = parts_of(value, type.complex)
        holds = found.is_float and found.exponent <= type.exponent and found.fraction <= type.fraction
        if not type.is_float or not (holds or all(part.node.is_const for part in parts)):
            fix = f"Write cast(value, {type.scalar}). NumPy's float64 and int64 constants make a Float64, as in NumPy."
            raise mistake(
                f"{what} is a {found}, but is declared {type}.", fix, (blame and parts[0].node.line) or line
            )
        return [FloatValue.of(part, type).node for part in parts]
    words = []
    for part in parts_of(value, type.complex):
        word = part.word(type.frac) if part.frac <= type.frac else None
        if word is None or word.low < type.low or word.high > type.high:
            modes = ', rounding="half_even"' * (word is None) + ', overflow="saturate"'
            raise mistake(
                f"{what} needs {found}, so it would lose bits as {type}.",
                f"Say how to lose them, as in cast(value, {type.scalar}{modes}), or widen the type.",
                (blame and part.node.line) or line,
            )
        words.append(word)
    return words
