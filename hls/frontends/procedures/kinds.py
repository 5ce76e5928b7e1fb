"""The numbers of a procedure while it is read. Each has a kind, which is its type in Python or in NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tilewright.hls.frontends.procedures import operators
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import (
    Fault,
)
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.symbolic import Traceable
from tilewright.hls.values.types import Float16, Float32, Float64, Type

Kind = type
"""Of a number: `bool`, `int`, `float`, or one of NumPy's scalar types."""
_FORMATS = {2: Float16, 4: Float32, 8: Float64}
"""By their bytes."""
FLAGS = (bool, np.bool_)


class Enumerated(int):
    """The kind of any subclass of `int`, such as an `IntEnum`. NumPy does not take it for a plain integer."""


def is_numpy(kind: Kind) -> bool:
    return issubclass(kind, np.generic)


def kind_of(value: object) -> Kind:
    """Of a constant. NumPy has two classes for some dtypes, and this gives one."""
    if isinstance(value, np.generic):
        return np.dtype(value.dtype.str).type
    return type(value) if type(value) in (bool, int, float) else Enumerated


@functools.cache
def type_of(kind: Kind) -> Type:
    """What holds an element of an array of this kind."""
    dtype = np.asarray(kind(1)).dtype
    if dtype.kind == "f":
        return _FORMATS[dtype.itemsize]
    return Type(1 if dtype.kind == "b" else 8 * dtype.itemsize, signed=dtype.kind == "i")


def format_of(kind: Kind) -> Type | None:
    return type_of(kind) if type_of(kind).is_float else None


class Overflow(NamedTuple):
    """Whether an operation on NumPy's integers has overflowed. It is a fault once a use needs the lost bits."""

    fault: Fault
    flag: Node
    fresh: bool = False
    """Whether the number comes straight from that operation, and so still has its exact value."""


@dataclass(frozen=True)
class Number:
    term: Node
    kind: Kind = int
    wraps: bool = False
    """Whether it comes of a NumPy type that the user named, which asks for overflow to wrap."""
    overflows: tuple[Overflow, ...] = ()
    """If any of these happened, only the low bits of `term` are right."""
    twins: tuple[Node, ...] = ()
    """Of a constant in an `Either`: the terms of the other options, which hold this constant when it is chosen."""

    def twin(self, format: Type | None) -> Node | None:
        return next((term for term in self.twins if term.format == format), None)

    @property
    def word(self) -> Node:
        """Of an integer: the term that the integer options of its `Either` share."""
        return self.twin(None) or self.term

    @property
    def sort(self) -> tuple[Kind, bool]:
        return self.kind, self.wraps

    @property
    def may_overflow(self) -> bool:
        return issubclass(self.kind, np.integer) and not self.wraps

    def rounded(self, format: Type) -> Node:
        """As a float, with no check of `overflows`."""
        return self.twin(format) or operators.to_float(self.term, format, direct=is_numpy(self.kind))


Options = tuple[tuple[Node, Number], ...]


@dataclass(frozen=True)
class Either:
    """A number whose kind depends on the path, as `total = 0` before a sum of elements. One option's flag is set.

    Where the kind makes no difference, the options have the same terms and nothing reads the flags.
    """

    options: Options


def is_number(value: Traceable) -> bool:
    if isinstance(value, np.floating):
        return value.itemsize in _FORMATS
    return isinstance(value, Number | Either | int | np.integer | np.bool_) or type(value) is float


def options_of(value: Traceable) -> Options:
    if isinstance(value, Either):
        return value.options
    if not isinstance(value, Number):
        kind = kind_of(value)
        value = Number(ex.const(value, format_of(kind)), kind, wraps=isinstance(value, np.integer))
    return ((ex.TRUE, value),)


def kinds_of(value: Traceable) -> list[Kind]:
    return [number.kind for _, number in options_of(value)]


def constant_of(value: Traceable) -> Traceable:
    """`value`, with each `Number` in it that is known as the Python or NumPy number that it is."""
    if isinstance(value, Number):
        if not value.term.is_const or (value.overflows and value.may_overflow):
            return value
        # What follows a failed check is still read, and may be out of range.
        whole = issubclass(value.kind, np.integer)
        return value.kind((ex.wrap(value.term, type_of(value.kind)) if whole else value.term).value)
    if isinstance(value, slice):
        return slice(*constant_of((value.start, value.stop, value.step)))
    if type(value) is dict:
        return {key: constant_of(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        items = list(map(constant_of, value))
        return value if all(a is b for a, b in zip(items, value, strict=True)) else type(value)(items)
    return value


def settled(value: Traceable) -> Traceable:
    """A known `Number` as a constant. An element of an integer table stays a `Number`, as it does not ask to wrap."""
    return constant_of(value) if isinstance(value, Number) and not value.may_overflow else value


def any_flag(flags: Iterable[Node]) -> Node:
    return functools.reduce(ex.or_, flags, ex.const(0))


def chosen(choices: Sequence[tuple[Node, Node]]) -> Node:
    """Of flags with a term each, the term whose flag is set."""
    term = choices[-1][1]
    for flag, other in reversed(choices[:-1]):
        term = _select(flag, other, term)
    return term


def _select(flag: Node, yes: Node, no: Node) -> Node:
    """Chooses between the operands of one float operator, rather than between the results of two."""
    alike = isinstance(yes.op, ops.Apply) and yes.op == no.op and yes.format
    if alike and all(arg.format == yes.format for arg in (*yes.args, *no.args)):
        operands = (_select(flag, *pair) for pair in zip(yes.args, no.args, strict=True))
        return ex.make(yes.op, *operands)
    return ex.select(flag, yes, no)


@dataclass(frozen=True)
class Form:
    """How a name that may be any of several numbers is held, in slots.

    There is a slot for the integers, one for each float format, and one for each overflow. With several sorts,
    each has a slot for its flag, and one that is always the same constant needs no other.
    """

    constants: dict[tuple[Kind, bool], Node | None]
    faults: tuple[Fault, ...]

    @classmethod
    def of(cls, values: Sequence[Traceable]) -> Form:
        given = [number for value in values for _, number in options_of(value)]
        sorts = sorted(
            {n.sort for n in given}, key=lambda sort: (is_numpy(sort[0]), sort[0].__name__, sort[1])
        )

        def constant(sort: tuple[Kind, bool]) -> Node | None:
            term, *others = {number.term for number in given if number.sort == sort}
            return term if term.is_const and not others and len(sorts) > 1 else None

        faults = dict.fromkeys(
            each.fault for number in given if number.may_overflow for each in number.overflows
        )
        return cls({sort: constant(sort) for sort in sorts}, tuple(faults))

    @property
    def formats(self) -> list[Type | None]:
        return list(dict.fromkeys(format_of(kind) for (kind, _), term in self.constants.items() if not term))

    def slots(self, value: Traceable) -> list[Node]:
        """What each slot holds when the name is `value`."""
        options = options_of(value)

        def held(number: Number, format: Type | None) -> Node | None:
            if format and number.term.is_const:
                return number.rounded(format)
            return number.twin(format) or (number.term if number.term.format == format else None)

        def slot(format: Type | None) -> Node:
            choices = [(flag, term) for flag, number in options if (term := held(number, format))]
            return chosen(choices) if choices else ex.const(0, format)

        def overflowed(fault: Fault) -> Node:
            return chosen(
                [(flag, any_flag(o.flag for o in n.overflows if o.fault == fault)) for flag, n in options]
            )

        flags = [any_flag(flag for flag, number in options if number.sort == sort) for sort in self.constants]
        return [*map(slot, self.formats), *map(overflowed, self.faults), *flags * (len(flags) > 1)]

    def number(self, slots: Sequence[Node]) -> Number | Either:
        """The number that `slots` hold. Its integers all have the same overflows, so that their checks are the same."""
        rest, options = iter(slots), []
        held = dict(zip(self.formats, rest, strict=False))
        overflows = tuple(
            Overflow(fault, flag) for fault, flag in zip(self.faults, rest, strict=False) if flag.high
        )
        for flag, ((kind, wraps), constant) in zip(
            list(rest) or [ex.TRUE], self.constants.items(), strict=True
        ):
            twins = tuple(
                term for format, term in held.items() if constant and (format or not constant.format)
            )
            term = constant or held[format_of(kind)]
            options += [
                (flag, Number(term, kind, wraps, () if term.format else overflows, twins))
            ] * flag.high
        if len(options) > 1:
            return Either(tuple(options))
        return replace(only := options[0][1], twins=(), overflows=only.overflows * only.may_overflow)


def any_number(values: Sequence[Traceable], new: Callable[[list[Node]], Node]) -> Number | Either:
    """One number that may be any of `values`. `new` makes one term of theirs, for each slot in which they differ."""
    form = Form.of(values)
    columns = map(list, zip(*map(form.slots, values), strict=True))
    return form.number([new(terms) if len(set(terms)) > 1 else terms[0] for terms in columns])
