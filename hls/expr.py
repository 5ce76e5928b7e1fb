"""Run-time registers, and the integer expressions that sizes and strides are made of."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from tilewright.errors import CompileError, InputError
from tilewright.hls.types import Type

Settings = Mapping[str, int]
"""A value for each register, by name."""

MOST_REGISTERS = 252


class Expr:
    """An integer that is fixed for a whole job. Combine with `+`, `-`, `*`, and `//` or `%` by a constant."""

    low: int
    high: int

    def value(self, settings: Settings) -> int:
        raise NotImplementedError

    def registers(self) -> Iterator[Register]:
        """The registers that this depends on."""
        return iter(())

    def at_least(self, low: int) -> Expr:
        """The same value, with a promise that narrows its hardware. A check of the design must keep the promise."""
        return self if self.low >= low else Operation("+", self, Constant(0), low, self.high)

    def at_most(self, high: int) -> Expr:
        """As `at_least`, for the upper limit."""
        return self if self.high <= high else Operation("+", self, Constant(0), self.low, high)

    def __add__(self, other: Expr | int) -> Expr:
        return _combine("+", self, other)

    def __radd__(self, other: int) -> Expr:
        return _combine("+", self, other)

    def __sub__(self, other: Expr | int) -> Expr:
        return _combine("-", self, other)

    def __rsub__(self, other: int) -> Expr:
        return _combine("-", other, self)

    def __mul__(self, other: Expr | int) -> Expr:
        return _combine("*", self, other)

    def __rmul__(self, other: int) -> Expr:
        return _combine("*", self, other)

    def __floordiv__(self, divisor: int) -> Expr:
        return _combine("//", self, divisor)

    def __mod__(self, divisor: int) -> Expr:
        return _combine("%", self, divisor)


@dataclass(frozen=True)
class Constant(Expr):
    number: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "low", self.number)
        object.__setattr__(self, "high", self.number)

    def __str__(self) -> str:
        return str(self.number)

    def value(self, settings: Settings) -> int:
        return self.number


@dataclass(frozen=True)
class Register(Expr):
    """A run-time setting, latched at the start of a job or frame."""

    name: str
    low: int
    high: int
    default: int = 0
    """The value after reset. It may be illegal, for a register that software must set."""
    doc: str = ""
    multiple: int = 1
    """A power of two that divides every legal value."""
    frac: int = 0
    """The fraction bits of the number that its word stands for."""

    def __post_init__(self) -> None:
        vars(self).update({key: int(n) for key, n in vars(self).items() if isinstance(n, np.integer)})
        if self.low > self.high:
            raise CompileError(f"Register {self.name} cannot run from {self.low} to {self.high}. Swap them.")
        if self.multiple < 1 or self.multiple & (self.multiple - 1):
            raise CompileError(
                f"The step of register {self.name} must be a power of two, such as 4, not {self.multiple}."
            )

    def __str__(self) -> str:
        return self.name

    @property
    def type(self) -> Type:
        """The narrowest type that holds every legal value."""
        return Type.holding(self.low, self.high)

    @property
    def limits(self) -> str:
        """The legal values, in words."""
        high = f"{self.high:#x}" if self.high >= 1 << 20 else self.high
        step, point = f", by {self.multiple}", f", with {self.frac} fraction bits"
        return f"{self.low} to {high}" + step * (self.multiple > 1) + point * bool(self.frac)

    def value(self, settings: Settings) -> int:
        return settings[self.name]

    def registers(self) -> Iterator[Register]:
        yield self

    def check(self, value: int) -> None:
        """Raise `InputError` unless `value` is legal."""
        if not self.low <= value <= self.high:
            raise InputError(
                f"Register {self.name} must be from {self.low} to {self.high}, not {value}."
                + self.type.signed_hint(value)
            )
        if value % self.multiple:
            raise InputError(
                f"Register {self.name} must be a multiple of {self.multiple}, "
                f"such as {value - value % self.multiple}, not {value}."
            )


OPERATORS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}


@dataclass(frozen=True)
class Operation(Expr):
    symbol: str
    left: Expr
    right: Expr
    low: int
    high: int

    def __str__(self) -> str:
        plain = self.symbol == "+" and self.right == Constant(0)
        return str(self.left) if plain else f"({self.left} {self.symbol} {self.right})"

    def value(self, settings: Settings) -> int:
        return OPERATORS[self.symbol](self.left.value(settings), self.right.value(settings))

    def registers(self) -> Iterator[Register]:
        yield from self.left.registers()
        yield from self.right.registers()


@dataclass(frozen=True)
class Choice(Expr):
    flag: Expr
    if_set: Expr
    if_clear: Expr
    low: int
    high: int

    def __str__(self) -> str:
        return f"({self.if_set} if {self.flag} else {self.if_clear})"

    def value(self, settings: Settings) -> int:
        return (self.if_set if self.flag.value(settings) else self.if_clear).value(settings)

    def registers(self) -> Iterator[Register]:
        for part in (self.flag, self.if_set, self.if_clear):
            yield from part.registers()


@dataclass(frozen=True)
class Check:
    """A rule between registers: `value` must not exceed `limit`. Software and hardware both enforce it."""

    value: Expr
    limit: Expr
    what: str
    """The value, in words."""
    fix: str

    @property
    def margin(self) -> Expr:
        return self.limit - self.value

    def enforce(self, settings: Settings) -> None:
        if self.margin.value(settings) < 0:
            value, limit = self.value.value(settings), self.limit.value(settings)
            raise InputError(f"{self.what} is {value}, and can be at most {limit}. {self.fix}")


def as_expr(value: Expr | int) -> Expr:
    return value if isinstance(value, Expr) else Constant(int(value))


def choose(flag: Expr | int, if_set: Expr | int, if_clear: Expr | int) -> Expr:
    """`if_set` where `flag` is not zero, else `if_clear`."""
    flag, yes, no = as_expr(flag), as_expr(if_set), as_expr(if_clear)
    if isinstance(flag, Constant) or yes == no:
        return yes if flag.low else no
    return Choice(flag, yes, no, min(yes.low, no.low), max(yes.high, no.high))


def _combine(symbol: str, first: Expr | int, second: Expr | int) -> Expr:
    left, right = as_expr(first), as_expr(second)
    if symbol in "+*" and isinstance(left, Constant):
        left, right = right, left
    if isinstance(right, Constant) and right.number == {"+": 0, "-": 0, "*": 1, "//": 1}.get(symbol):
        return left
    if symbol == "%" and not isinstance(left, Constant):
        if left.low >= 0 and left.high < right.low:
            return left
        low, high = 0, right.high - 1
    else:
        corners = [OPERATORS[symbol](a, b) for a in (left.low, left.high) for b in (right.low, right.high)]
        low, high = min(corners), max(corners)
    return Constant(low) if low == high else Operation(symbol, left, right, low, high)
