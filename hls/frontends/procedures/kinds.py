"""The numbers of a procedure while it is read. Each has a kind, which is its type in Python or in NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tilewright.hls.frontends.procedures import operators
from tilewright.hls.frontends.procedures.refusals import Raises, Refusal
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Fault
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.types import Float16, Float32, Float64, Type

Kind = type
"""The type of a number: `bool`, `int`, `float`, or one of NumPy's scalar types."""
_FORMATS = {2: Float16, 4: Float32, 8: Float64}
"""The float formats, by their size in bytes."""
FLAGS = (bool, np.bool_)


class Enumerated(int):
    """The kind of any subclass of `int`, such as an `IntEnum`. NumPy does not take it for a plain integer."""


def is_numpy(kind: Kind) -> bool:
    return issubclass(kind, np.generic)


def kind_of(value: object) -> Kind:
    """The kind of a constant. NumPy has two classes for some dtypes, and this gives one."""
    if isinstance(value, np.generic):
        return np.dtype(value.dtype.str).type
    return type(value) if type(value) in (bool, int, float, complex) else Enumerated


def is_complex(kind: Kind) -> bool:
    return issubclass(kind, complex | np.complexfloating)


def real_kind(kind: Kind) -> Kind:
    """That of each part of a complex number. Any other kind is its own."""
    return kind_of(kind(1).real) if is_complex(kind) else kind


@functools.cache
def type_of(kind: Kind) -> Type:
    """The hardware type that holds an element of an array of this kind."""
    dtype = np.asarray(kind(1)).dtype
    if dtype.kind == "f":
        return _FORMATS[dtype.itemsize]
    return Type(1 if dtype.kind == "b" else 8 * dtype.itemsize, signed=dtype.kind == "i")


def format_of(kind: Kind) -> Type | None:
    return type_of(kind) if type_of(kind).is_float else None


def name_of(kind: Kind) -> str:
    return f"np.{kind.__name__}" if is_numpy(kind) else kind.__name__


def element_kind(given: Any) -> Kind:
    """The kind of an array's elements, from what the user gave as its dtype."""
    try:
        dtype = np.dtype(given)
    except (TypeError, ValueError):
        raise Refusal("This is not one of NumPy's types.", "Write np.int32 or one of its kin.") from None
    if dtype.kind not in "biufc" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
        raise Refusal(f"An array of {dtype} has no hardware.", "Use integers or floats of up to 64 bits.")
    return np.dtype(f"{dtype.kind}{dtype.itemsize}").type


def result_kind(function: Function, *operands: Number) -> Kind:
    """Asks Python and NumPy themselves, with a sample of each operand's kind."""
    try:
        with np.errstate(all="ignore"):
            return kind_of(function(*(operand.kind(1) for operand in operands)))
    except TypeError:
        problem = f"This operation does not take {' and '.join(name_of(each.kind) for each in operands)}."
        raise Raises(problem, "Convert first, as with int(x) or float(x).") from None


class Overflow(NamedTuple):
    """Whether an operation on NumPy's integers has overflowed. It is a fault once a use needs the lost bits."""

    fault: Fault
    flag: Node
    fresh: bool = False
    """Whether the number comes straight from that operation, and so still has its exact value."""


@dataclass(frozen=True)
class Number:
    node: Node
    kind: Kind = int
    wraps: bool = False
    """Whether it comes of a NumPy type that the user named, which asks for overflow to wrap."""
    overflows: tuple[Overflow, ...] = ()
    """If any of these happened, only the low bits of `node` are right."""
    twins: tuple[Node, ...] = ()
    """For a constant option of an `Either`, the other options' nodes. They hold the constant when it is chosen."""

    def twin(self, format: Type | None) -> Node | None:
        return next((node for node in self.twins if node.format == format), None)

    @property
    def word(self) -> Node:
        """The node of an integer. In an `Either`, it is the one that all integer options share."""
        return self.twin(None) or self.node

    @property
    def sort(self) -> tuple[Kind, bool]:
        return self.kind, self.wraps

    @property
    def may_overflow(self) -> bool:
        return issubclass(self.kind, np.integer) and not self.wraps

    def rounded(self, format: Type) -> Node:
        """The number as a float. `Reader.seen` must check its `overflows` first."""
        return self.twin(format) or operators.to_float(self.node, format, direct=is_numpy(self.kind))


Options = tuple[tuple[Node, Number], ...]


@dataclass(frozen=True)
class Either:
    """A number whose kind depends on the path, as `total = 0` before a sum of elements. One option's flag is set.

    Where the kind makes no difference, the options have the same nodes and nothing reads the flags.
    """

    options: Options


@dataclass(frozen=True)
class ComplexNumber:
    """The kind of its parts gives its own: Python's floats make Python's `complex`."""

    real: Any
    imag: Any


def is_complex_number(value: object) -> bool:
    return isinstance(value, ComplexNumber | np.complex64) or type(value) in (complex, np.complex128)


def is_scalar(value: object) -> bool:
    return is_number(value) or is_complex_number(value)


def complex_of(value: Any) -> ComplexNumber:
    """Any number as two parts."""
    if isinstance(value, Number | Either):
        return ComplexNumber(value, 0)
    if not is_scalar(value):
        require_number(value)
    return value if isinstance(value, ComplexNumber) else ComplexNumber(value.real, value.imag)


def scalar_kinds(value: object) -> list[Kind]:
    """`kinds_of`, for a number that may be complex."""
    if not is_complex_number(value):
        return kinds_of(value)
    parts = complex_of(value)
    samples = (a(1) + b(1) * 1j for a in kinds_of(parts.real) for b in kinds_of(parts.imag))
    return list(dict.fromkeys(map(kind_of, samples)))


def is_number(value: object) -> bool:
    if isinstance(value, np.floating):
        return value.itemsize in _FORMATS
    return isinstance(value, Number | Either | int | np.integer | np.bool_) or type(value) is float


def require_number(*values: object) -> None:
    for value in (value for value in values if not is_number(value)):
        if getattr(value, "shape", ()):
            raise Refusal(
                "This needs a number, not a whole array.",
                "Use NumPy's function, .any() or .all(), or one element.",
            )
        if is_complex_number(value):
            raise Refusal("This needs a real number, not a complex one.", "Take .real, or abs() of it.")
        if refusal := getattr(value, "refusal", None):
            raise refusal
        raise Refusal(f"This needs a number, not a {type(value).__name__}.", "Use integers and floats.")


def options_of(value: Any) -> Options:
    """Each kind that a number may have, as a flag and a `Number`. Anything but a number is refused."""
    require_number(value)
    if isinstance(value, Either):
        return value.options
    if not isinstance(value, Number):
        kind = kind_of(value)
        value = Number(ex.const(value, format_of(kind)), kind, wraps=isinstance(value, np.integer))
    return ((ex.TRUE, value),)


def kinds_of(value: object) -> list[Kind]:
    return [number.kind for _, number in options_of(value)]


def constant_of(value: Any) -> Any:
    """`value`, with a plain Python or NumPy number in place of each `Number` that is a constant."""
    if isinstance(value, Number):
        if not value.node.is_const or (value.overflows and value.may_overflow):
            return value
        # What follows a failed check is still read, and may be out of range.
        whole = issubclass(value.kind, np.integer)
        return value.kind((ex.wrap(value.node, type_of(value.kind)) if whole else value.node).value)
    if isinstance(value, slice):
        return slice(*constant_of((value.start, value.stop, value.step)))
    if type(value) is dict:
        return {key: constant_of(item) for key, item in value.items()}
    if type(value) in (tuple, list):
        items = list(map(constant_of, value))
        return value if all(a is b for a, b in zip(items, value, strict=True)) else type(value)(items)
    return value


def settled(value: object) -> Any:
    """Makes a constant `Number` a plain one. An integer from a table stays, since a plain one would ask to wrap."""
    return constant_of(value) if isinstance(value, Number) and not value.may_overflow else value


def any_flag(flags: Iterable[Node]) -> Node:
    return functools.reduce(ex.or_, flags, ex.FALSE)


def _chosen(choices: Sequence[tuple[Node, Node]]) -> Node:
    """Given pairs of a flag and a node, selects the node whose flag is set."""
    node = choices[-1][1]
    for flag, other in reversed(choices[:-1]):
        node = _select(flag, other, node)
    return node


def _select(flag: Node, yes: Node, no: Node) -> Node:
    """Chooses between the operands of one float operator, rather than between the results of two."""
    alike = isinstance(yes.op, ops.Apply) and yes.op == no.op and yes.format
    if alike and all(arg.format == yes.format for arg in (*yes.args, *no.args)):
        operands = (_select(flag, *pair) for pair in zip(yes.args, no.args, strict=True))
        return ex.make(yes.op, *operands)
    return ex.select(flag, yes, no)


@dataclass(frozen=True)
class SlotLayout:
    """How a name that may be any of several numbers is held, in slots.

    There is a slot for the integers, one for each float format, and one for each overflow. A sort is a kind and
    whether it wraps. If there are several, each has a slot for its flag, and a constant one needs no other.
    """

    constants: dict[tuple[Kind, bool], Node | None]
    faults: tuple[Fault, ...]

    @classmethod
    def of(cls, values: Sequence[object]) -> SlotLayout:
        given = [number for value in values for _, number in options_of(value)]
        sorts = sorted(
            {n.sort for n in given}, key=lambda sort: (is_numpy(sort[0]), sort[0].__name__, sort[1])
        )

        def constant(sort: tuple[Kind, bool]) -> Node | None:
            node, *others = {number.node for number in given if number.sort == sort}
            return node if node.is_const and not others and len(sorts) > 1 else None

        faults = dict.fromkeys(
            each.fault for number in given if number.may_overflow for each in number.overflows
        )
        return cls({sort: constant(sort) for sort in sorts}, tuple(faults))

    @property
    def formats(self) -> list[Type | None]:
        return list(dict.fromkeys(format_of(kind) for (kind, _), node in self.constants.items() if not node))

    def slots(self, value: object) -> list[Node]:
        """What each slot holds when the name is `value`."""
        options = options_of(value)

        def held(number: Number, format: Type | None) -> Node | None:
            if format and number.node.is_const:
                return number.rounded(format)
            return number.twin(format) or (number.node if number.node.format == format else None)

        def slot(format: Type | None) -> Node:
            choices = [(flag, node) for flag, number in options if (node := held(number, format))]
            return _chosen(choices) if choices else ex.const(0, format)

        def overflowed(fault: Fault) -> Node:
            return _chosen(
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
        flags = list(rest) or [ex.TRUE]
        for flag, ((kind, wraps), constant) in zip(flags, self.constants.items(), strict=True):
            twins = tuple(n for format, n in held.items() if constant and (format or not constant.format))
            node = constant or held[format_of(kind)]
            if flag.high:
                options.append((flag, Number(node, kind, wraps, () if node.format else overflows, twins)))
        if len(options) > 1:
            return Either(tuple(options))
        return replace(only := options[0][1], twins=(), overflows=only.overflows * only.may_overflow)


def any_number(values: Sequence[object], new: Callable[[list[Node]], Node]) -> Number | Either:
    """One number that may be any of `values`. `new` makes one node of each slot in which they differ."""
    form = SlotLayout.of(values)
    columns = map(list, zip(*map(form.slots, values), strict=True))
    return form.number([new(nodes) if len(set(nodes)) > 1 else nodes[0] for nodes in columns])


def gathered(options: Sequence[tuple[Node, Number]]) -> Number | Either:
    """One number that is whichever of `options` has its flag set."""
    flags, numbers = zip(*options, strict=True)
    if len(options) == 1:
        return numbers[0]
    return any_number(numbers, lambda nodes: _chosen(list(zip(flags, nodes, strict=True))))
