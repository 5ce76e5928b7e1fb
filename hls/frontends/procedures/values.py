"""What a name may stand for while a procedure is read."""

from __future__ import annotations

import ast
import copy
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.hls.frontends.procedures.kinds import (
    ComplexNumber,
    Either,
    Kind,
    Number,
    any_number,
    complex_of,
    is_complex_number,
    is_scalar,
    require_number,
)
from tilewright.hls.frontends.procedures.refusals import Consequence, Refusal
from tilewright.hls.frontends.procedures.views import View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Buffer
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.types import Type


@dataclass(frozen=True)
class Items:
    """What a `for` runs over."""

    count: Callable[[], Node]
    item: Callable[[Node], Meaning]
    span: tuple[Node, Node, Node] | None = None
    """The start, stop and step of a range."""
    written_out: bool = False
    """Whether `item` needs a constant place, so that a loop over the items is written out."""
    unroll: int = 1
    once: bool = False
    """Whether it is an iterator, which Python can go through only once."""


@dataclass(frozen=True)
class Tokens:
    """The stream that a generator loops over, as an iterator. `tokens.py` describes its buffers."""

    head: Buffer
    ended: Buffer
    type: Type
    kind: Kind
    numbered_from: Node | None = None
    """If it is inside `enumerate`."""


@dataclass(frozen=True)
class Method:
    """A method of an array, such as `a.sum`, that has not been called yet."""

    view: Meaning
    name: str


@dataclass(frozen=True)
class Masked:
    """The elements of `view` where `mask` is set, as `x[x > 0]` gives them. NumPy makes one axis of `axes`."""

    view: View
    mask: View
    axes: range

    @property
    def trailing(self) -> int:
        return len(self.view.lengths) - self.axes.stop

    @property
    def refusal(self) -> Refusal:
        return Refusal(
            "The size of this array depends on the data under its mask.",
            "Reduce it at once, as in x[x > 0].sum(), or keep the shape with np.where.",
        )


@dataclass(frozen=True)
class Own:
    """A function of the reader's own, which is called with what its arguments stand for."""

    handler: Callable[..., Meaning]


@dataclass(frozen=True, eq=False)
class Local:
    """A function that is defined inside another. `owner` is the `Call` of that other function."""

    tree: ast.FunctionDef
    owner: object


@dataclass(frozen=True, eq=False)
class Lazy:
    """A generator expression. As in Python, only what its first `for` runs over is worked out at once."""

    tree: ast.GeneratorExp | ast.ListComp
    first: Meaning
    expand: Callable[[], list[Meaning]] | None = None
    """Reads all its items. A generator that the reader made up has none, and is only read as a loop."""


@dataclass(frozen=True)
class Unusable:
    """A name that cannot be read here."""

    problem: str
    fix: str


REFUSED = Unusable("comes of a line that was refused", "")
Unknown = (
    Number | Either | ComplexNumber | Masked | View | Items | Tokens | Method | Own | Local | Lazy | Unusable
)
"""The values that Python itself cannot compute with."""
Meaning = Unknown | tuple["Meaning", ...] | list["Meaning"] | dict[str, "Meaning"] | Any
"""What a name or an expression stands for. `Any` is a constant of the user's, which may be any Python object."""
Names = dict[str, Meaning]


def is_known(value: object) -> bool:
    if isinstance(value, slice):
        return is_known([value.start, value.stop, value.step])
    return all(map(is_known, parts(value))) and not isinstance(value, Unknown)


def element_kind_of(array: View | Masked) -> Kind:
    return array.view.kind if isinstance(array, Masked) else array.kind


def is_record(value: object) -> bool:
    """Whether it is a complex number, or a user's frozen dataclass. Either may hold values of the reader's."""
    frozen = getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False)
    return isinstance(value, ComplexNumber) or (
        frozen and not type(value).__module__.startswith("tilewright.")
    )


def parts(value: Any) -> Iterable[Meaning]:
    """The items directly inside a tuple, a list, a dict or a record. Anything else has none."""
    if is_record(value):
        return [getattr(value, each.name, None) for each in dataclasses.fields(value)]
    return value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ()


def leaves(value: object) -> list[Meaning]:
    """The items of nested tuples and lists, in one flat list."""
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, tuple | list) else [value]


def like(whole: Any, items: Iterable[Meaning]) -> Meaning:
    """What `whole` would be with these `parts`."""
    if is_complex_number(whole) or (not isinstance(whole, Iterable) and not is_record(whole)):
        return ComplexNumber(*items)
    if is_record(whole):
        for each, item in zip(dataclasses.fields(whole := copy.copy(whole)), items, strict=True):
            object.__setattr__(whole, each.name, item)
        return whole
    if isinstance(whole, dict):
        return dict(zip(whole, items, strict=True))
    return list(items) if isinstance(whole, list) else getattr(whole, "_make", tuple)(items)


def columns(values: Sequence[Any]) -> list[list[Meaning]] | None:
    """The first parts of all `values`, then their second parts, and so on.

    None unless they are tuples, lists or records of one type and length, or numbers of which one is complex.
    """
    if any(map(is_complex_number, values)) and all(map(is_scalar, values)):
        values = list(map(complex_of, values))
    first, rows = values[0], [list(parts(value)) for value in values]
    alike = all(
        type(value) is type(first) and len(row) == len(rows[0])
        for value, row in zip(values, rows, strict=True)
    )
    return (
        list(map(list, zip(*rows, strict=True)))
        if alike and (isinstance(first, tuple | list) or is_record(first))
        else None
    )


def same(a: object, b: object) -> bool:
    if a is not b and type(a) is type(b) and (pairs := columns([a, b])) is not None:
        return all(same(*pair) for pair in pairs)
    plain = isinstance(a, Number | Either | View | int | float | str | np.generic) and type(a) is type(b)
    return a is b or (plain and a == b and str(a) == str(b))


def usable(name: str, value: Meaning) -> Meaning:
    """Gives `value`, or refuses it if any part of it is `Unusable`."""
    if isinstance(value, Unusable):
        raise (Consequence if value is REFUSED else Refusal)(f"{name} {value.problem}.", value.fix)
    for item in parts(value):
        usable(name, item)
    return value


def choose(flag: Node, yes: Meaning, no: Meaning) -> Meaning:
    """`yes if flag else no`, for numbers and for sequences of them."""
    if isinstance(yes, tuple | list) and isinstance(no, type(yes)) and len(yes) == len(no):
        return like(yes, (choose(flag, *pair) for pair in zip(yes, no, strict=True)))
    if is_complex_number(yes) or is_complex_number(no):
        return like(complex_of(yes), (choose(flag, *pair) for pair in columns([yes, no]) or [[yes, no]]))
    require_number(yes, no)
    if flag.is_const:
        return yes if flag.low else no
    return any_number([yes, no], lambda nodes: ex.select(flag, *nodes))


def shape_of(value: object) -> tuple[int | Number, ...]:
    """The shape of an array, or of the array that nested lists would make."""
    if not isinstance(value, tuple | list):
        return getattr(value, "shape", ())
    if len(shapes := set(map(shape_of, value))) > 1:
        raise Refusal("These rows may differ in length.", "Give each the same fixed length.")
    return (len(value), *next(iter(shapes), ()))
