"""The numbers of a procedure while it is read. Each has a kind, which is its type in Python or in NumPy."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilewright.hls.procedures import operators
from tilewright.hls.procedures.program import Kind, Overflow
from tilewright.hls.procedures.terms import TRUE, Term, const, make, wrapped
from tilewright.hls.symbolic import Traceable
from tilewright.hls.types import Float16, Float32, Float64, Type

_FORMATS = {2: Float16, 4: Float32, 8: Float64}
"""By their bytes."""
FLAGS = (bool, np.bool_)


def is_numpy(kind: Kind) -> bool:
    return kind not in (bool, int, float)


def kind_of(value: object) -> Kind:
    """Of a constant. NumPy has two classes for some dtypes, and this gives one."""
    if isinstance(value, np.generic):
        return np.dtype(value.dtype.str).type
    return next((kind for kind in (bool, float) if isinstance(value, kind)), int)


@functools.cache
def type_of(kind: Kind) -> Type:
    """What holds an element of an array of this kind."""
    dtype = np.dtype(kind)
    if dtype.kind == "f":
        return _FORMATS[dtype.itemsize]
    return Type(1 if dtype.kind == "b" else 8 * dtype.itemsize, signed=dtype.kind == "i")


def format_of(kind: Kind) -> Type | None:
    return type_of(kind) if type_of(kind).is_float else None


@dataclass(frozen=True)
class Number:
    term: Term
    kind: Kind = int
    wraps: bool = False
    """Whether it comes of a NumPy type that the user named, which asks for overflow to wrap."""
    overflows: tuple[Overflow, ...] = ()
    """What may have overflowed on the way here. Unless that is seen, only the low bits of `term` are right."""
    twins: tuple[Term, ...] = ()
    """Of a constant in an `Either`: the terms of the other options, which hold this constant when it is chosen."""

    def twin(self, format: Type | None) -> Term | None:
        return next((term for term in self.twins if term.format == format), None)

    @property
    def word(self) -> Term:
        """Of an integer: the term that the integer options of its `Either` share."""
        return self.twin(None) or self.term

    def seen(self) -> Number:
        """This number, for a use that needs all its bits. An overflow on the way here is then a fault."""
        for overflow in self.overflows:
            overflow.see()
        return replace(self, overflows=())

    def as_float(self, format: Type) -> Term:
        return self.twin(format) or operators.to_float(self.seen().term, format, direct=is_numpy(self.kind))


Options = tuple[tuple[Term, Number], ...]


@dataclass(frozen=True)
class Either:
    """A number whose kind depends on the path, as `total = 0` before a sum of elements. One option's flag is set.

    Where the kind makes no difference, the options have the same terms and nothing reads the flags.
    """

    options: Options


def is_number(value: Traceable) -> bool:
    if isinstance(value, np.floating):
        return value.itemsize in _FORMATS
    return isinstance(value, Number | Either | numbers.Integral | float | np.bool_)


def options_of(value: Traceable) -> Options:
    if isinstance(value, Either):
        return value.options
    if not isinstance(value, Number):
        kind = kind_of(value)
        value = Number(const(value, format_of(kind)), kind, wraps=isinstance(value, np.integer))
    return ((TRUE, value),)


def kinds_of(value: Traceable) -> list[Kind]:
    return [number.kind for _, number in options_of(value)]


def constant_of(value: Traceable) -> Traceable:
    """`value`, with each `Number` in it that is known as the Python or NumPy number that it is."""
    if isinstance(value, Number):
        if not value.term.is_const or value.overflows:
            return value
        # What follows a failed check is still read, and may be out of range.
        whole = issubclass(value.kind, np.integer)
        return value.kind(wrapped(value.term.low, type_of(value.kind)) if whole else value.term.detail)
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
    if not isinstance(value, Number) or (issubclass(value.kind, np.integer) and not value.wraps):
        return value
    return constant_of(value)


def any_flag(flags: Iterable[Term]) -> Term:
    return functools.reduce(functools.partial(make, "or"), flags, const(0))


def chosen(choices: Sequence[tuple[Term, Term]]) -> Term:
    """Of flags with a term each, the term whose flag is set."""
    term = choices[-1][1]
    for flag, other in reversed(choices[:-1]):
        term = _select(flag, other, term)
    return term


def _select(flag: Term, yes: Term, no: Term) -> Term:
    """Chooses between the operands of one float operator, rather than between the results of two."""
    alike = yes.op == no.op == "call" and yes.detail == no.detail and yes.format
    if alike and all(arg.format == yes.format for arg in (*yes.args, *no.args)):
        operands = (_select(flag, *pair) for pair in zip(yes.args, no.args, strict=True))
        return make("call", *operands, detail=yes.detail)
    return make("select", flag, yes, no)


@dataclass(frozen=True)
class Form:
    """How a name that may be any of several numbers is held, in slots.

    There is a slot for the integers and one for each float format. With several kinds, each has a slot for its flag,
    and one that is always the same constant needs no other.
    """

    constants: dict[Kind, Term | None]
    wrapping: frozenset[Kind]

    @classmethod
    def of(cls, values: Sequence[Traceable]) -> Form:
        given = [number for value in values for _, number in options_of(value)]
        kinds = sorted({number.kind for number in given}, key=lambda kind: (is_numpy(kind), kind.__name__))

        def constant(kind: Kind) -> Term | None:
            term, *others = {number.term for number in given if number.kind is kind}
            return term if term.is_const and not others and len(kinds) > 1 else None

        return cls({kind: constant(kind) for kind in kinds}, frozenset(n.kind for n in given if n.wraps))

    @property
    def formats(self) -> list[Type | None]:
        return list(dict.fromkeys(format_of(kind) for kind, term in self.constants.items() if not term))

    @property
    def flagged(self) -> list[Kind]:
        return list(self.constants) if len(self.constants) > 1 else []

    def slots(self, value: Traceable) -> list[Term]:
        """What each slot holds when the name is `value`."""
        options = options_of(value)

        def held(number: Number, format: Type | None) -> Term | None:
            if format and number.term.is_const:
                return number.as_float(format)
            return number.twin(format) or (number.term if number.term.format == format else None)

        def slot(format: Type | None) -> Term:
            choices = [(flag, term) for flag, number in options if (term := held(number, format))]
            return chosen(choices) if choices else const(0, format)

        flags = [any_flag(flag for flag, number in options if number.kind is kind) for kind in self.flagged]
        return [*map(slot, self.formats), *flags]

    def number(
        self, slots: Sequence[Term], overflows: Callable[[Kind], tuple[Overflow, ...]]
    ) -> Number | Either:
        """The number that `slots` hold."""
        held, options = dict(zip(self.formats, slots, strict=False)), []
        for flag, (kind, constant) in zip(slots[len(held) :] or [TRUE], self.constants.items(), strict=True):
            twins = tuple(
                term for format, term in held.items() if constant and (format or not constant.format)
            )
            term = constant or held[format_of(kind)]
            options += [(flag, Number(term, kind, kind in self.wrapping, overflows(kind), twins))] * flag.high
        return Either(tuple(options)) if len(options) > 1 else replace(options[0][1], twins=())


def overflows_in(values: Sequence[Traceable], kind: Kind) -> tuple[Overflow, ...]:
    given = (number for value in values for _, number in options_of(value) if number.kind is kind)
    return tuple(dict.fromkeys(overflow for number in given for overflow in number.overflows))


def any_number(values: Sequence[Traceable], new: Callable[[list[Term]], Term]) -> Number | Either:
    """One number that may be any of `values`. `new` makes one term of theirs, for each slot in which they differ."""
    form = Form.of(values)
    columns = map(list, zip(*map(form.slots, values), strict=True))
    slots = [new(terms) if len(set(terms)) > 1 else terms[0] for terms in columns]
    return form.number(slots, functools.partial(overflows_in, values))
