"""What a name may stand for while a procedure is read."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilewright.hls.frontends.procedures.kinds import Either, Number, any_number, require_number
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.views import View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.graph import Node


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
class Method:
    """A method of an array, such as `a.sum`, that has not been called yet."""

    view: View
    name: str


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


Unknown = Number | Either | View | Items | Method | Own | Local | Lazy | Unusable
"""The values that Python itself cannot compute with."""
Meaning = Unknown | tuple["Meaning", ...] | list["Meaning"] | dict[str, "Meaning"] | Any
"""What a name or an expression stands for. `Any` is a constant of the user's, which may be any Python object."""
Names = dict[str, Meaning]


def is_known(value: object) -> bool:
    if isinstance(value, slice):
        return is_known([value.start, value.stop, value.step])
    return all(map(is_known, parts(value))) and not isinstance(value, Unknown)


def parts(value: object) -> Iterable[Meaning]:
    """The items directly inside a tuple, a list or a dict. Anything else has none."""
    return value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ()


def leaves(value: object) -> list[Meaning]:
    """The items of nested tuples and lists, in one flat list."""
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, tuple | list) else [value]


def like(sequence: object, items: Iterable[Meaning]) -> Meaning:
    """`items` as a list if `sequence` is one, and else as a plain tuple."""
    return list(items) if isinstance(sequence, list) else tuple(items)


def columns(values: Sequence[Any]) -> list[list[Meaning]] | None:
    """The first items of all `values`, then their second items, and so on.

    None unless they are all tuples, or all lists, of one length.
    """
    first = values[0]
    if isinstance(first, tuple | list) and all(
        type(v) is type(first) and len(v) == len(first) for v in values
    ):
        return list(map(list, zip(*values, strict=True)))
    return None


def same(a: object, b: object) -> bool:
    if (pairs := columns([a, b])) is not None:
        return all(same(*pair) for pair in pairs)
    plain = isinstance(a, Number | Either | View | int | float | str | np.generic) and type(a) is type(b)
    return a is b or (plain and a == b and str(a) == str(b))


def usable(name: str, value: Meaning) -> Meaning:
    """Gives `value`, or refuses it if any part of it is `Unusable`."""
    if isinstance(value, Unusable):
        raise Refusal(f"{name} {value.problem}.", value.fix)
    for item in parts(value):
        usable(name, item)
    return value


def choose(flag: Node, yes: Meaning, no: Meaning) -> Meaning:
    """`yes if flag else no`, for numbers and for sequences of them."""
    if isinstance(yes, tuple | list) and isinstance(no, type(yes)) and len(yes) == len(no):
        return like(yes, (choose(flag, *pair) for pair in zip(yes, no, strict=True)))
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
