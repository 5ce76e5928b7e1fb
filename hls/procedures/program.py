"""A procedure as statements. Each variable is set in one place, or else only by the jumps to one block or loop."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from tilewright.hls.procedures.terms import Range, Term
from tilewright.hls.values.source import Line
from tilewright.hls.values.types import Type, Words

MOST_IN_REGISTERS = 16
Kind = type
"""Of a number: `bool`, `int`, `float`, or one of NumPy's scalar types."""


def variable(name: str, span: Range, format: Type | None = None) -> Term:
    return Term("variable", (), name, *((0, format.high) if format else span), format)


@dataclass(eq=False)
class Array:
    name: str
    type: Type
    shape: tuple[int, ...]
    line: Line
    contents: Words | None = None
    """Of a constant."""
    kind: Kind = int
    """Of its elements."""
    loaded_as: Type | None = None
    """Of an input: the type of its port, which may be narrower than what the procedure stores in it."""
    is_list: bool = False
    """Whether it is a Python list of integers, each of which keeps its own kind."""
    lanes: int = 1
    """Elements in one word of its RAM."""
    in_ram: bool = False
    """However small it is."""

    @property
    def is_input(self) -> bool:
        return self.loaded_as is not None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def address(self) -> Type:
        return Type.holding(0, self.size - 1)

    @property
    def in_registers(self) -> bool:
        return not self.in_ram and self.size <= MOST_IN_REGISTERS * (1 if self.contents is None else 4)

    @property
    def format(self) -> Type | None:
        return self.type if self.type.is_float else None

    @property
    def range(self) -> Range:
        if self.contents is None or self.format:
            return self.type.low, self.type.high
        return int(self.contents.min()), int(self.contents.max())


@dataclass(eq=False)
class Assign:
    target: Term
    value: Term


@dataclass(eq=False)
class Access:
    array: Array
    address: Term
    subscripts: tuple[Term, ...]
    """As the user wrote them, so perhaps negative."""
    line: Line
    which: Term | None = field(default=None, kw_only=True)
    """If it is through a name that may be any of several arrays, what chooses."""
    unlike: tuple[Term, ...] = field(default=(), kw_only=True)
    """The `which` of the names that are never the same array as this one."""


@dataclass(eq=False)
class Load(Access):
    target: Term


@dataclass(eq=False)
class Store(Access):
    value: Term
    fills: bool = False
    """Whether it writes every lane of its word."""


@dataclass(frozen=True)
class Fault:
    """What Python would raise."""

    line: Line
    what: str

    def __str__(self) -> str:
        return f"{self.line}: {self.what}"


@dataclass(eq=False)
class Check:
    holds: Term
    fault: Fault


@dataclass(eq=False)
class Jump:
    """To the end of a block or the start of a loop. `moves` happen all at once."""

    to: Block
    when: Term
    moves: dict[Term, Term] = field(default_factory=dict)


@dataclass(eq=False)
class Block:
    body: list[Statement] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Loop(Block):
    """Ends when its body does, or by a jump out."""

    name: str
    line: Line
    first: dict[Term, Term] = field(default_factory=dict)
    """What its variables start as."""
    trips: int | None = None
    note: str = ""
    """What the compiler did to it, for the report."""


@dataclass(eq=False, kw_only=True)
class For(Loop):
    """Runs its body for each `counter` from 0 up to `trips`, which is at least 1. Nothing jumps to its start."""

    counter: Term
    trips: int
    following: dict[Term, Term] = field(default_factory=dict)
    """What its variables become for the next trip."""
    unroll: int = 1


class Barrier:
    """What follows it runs in another pipeline."""


Statement = Assign | Load | Store | Check | Jump | Block | Barrier


@dataclass
class Program:
    body: list[Statement]
    inputs: list[Array]
    arguments: dict[str, Term]
    """The variable that holds each register."""
    outputs: dict[str, Array]


def walk(body: list[Statement]) -> Iterator[Statement]:
    for statement in body:
        yield statement
        if isinstance(statement, Block):
            yield from walk(statement.body)


def moves_of(statement: Statement) -> list[tuple[Term, Term]]:
    """Each variable that a statement sets, with a term that it needs for that."""
    match statement:
        case Assign():
            return [(statement.target, statement.value)]
        case Load():
            return [(statement.target, statement.address)]
        case Jump():
            return list(statement.moves.items())
        case For():
            return [
                *statement.first.items(),
                *statement.following.items(),
                (statement.counter, statement.counter),
            ]
        case Loop():
            return list(statement.first.items())
    return []


def effects_of(statement: Statement) -> list[Term]:
    """The terms that a statement needs for anything but its variables."""
    match statement:
        case Store():
            return [statement.address, statement.value]
        case Check():
            return [statement.holds]
        case Jump():
            return [statement.when]
    return []
