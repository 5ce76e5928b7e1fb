"""Run-time registers, and the integer expressions that sizes and strides are made of."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, SupportsInt

import numpy as np

from tilewright.errors import CompileError, InputError
from tilewright.hls.values.ieee import from_bits
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import Function, Symbolic
from tilewright.hls.values.types import Type

Settings = Mapping[str, int]
"""A value for each register, by name."""

MOST_REGISTERS = 252
MOST_POWER = 64
"""The largest exponent, and the longest shift."""


class Expr(Symbolic):
    """An integer that is fixed for a whole job. Python's operators on integers give another, with Python's value.

    That includes `==`. Use `same` to ask whether two are the same expression.
    """

    noun, rank = "a register", 1
    low: int
    high: int

    def value(self, settings: Settings) -> int:
        raise NotImplementedError

    def registers(self) -> Iterator[Register]:
        """The registers that this depends on."""
        return iter(())

    @property
    def type(self) -> Type:
        """The narrowest type that holds every legal value."""
        return Type.holding(self.low, self.high)

    @property
    def is_flag(self) -> bool:
        """Whether `~` means "not": for a comparison, and for a register of one bit."""
        return False

    def same(self, other: Expr | int) -> bool:
        return self is other or self.identity == as_expr(other).identity

    def at_least(self, low: int) -> Expr:
        """The same value, with a promise that narrows its hardware. A check of the design must keep the promise."""
        return self if self.low >= low else BinaryExpr("+", self, ConstantExpr(0), low, max(self.high, low))

    def at_most(self, high: int) -> Expr:
        """As `at_least`, for the upper limit."""
        return (
            self if self.high <= high else BinaryExpr("+", self, ConstantExpr(0), min(self.low, high), high)
        )

    def apply(self, name: str, function: Function, operands: Sequence[object]) -> Any:
        whole = [as_expr(item) for item in operands if isinstance(item, Expr | numbers.Integral | np.bool_)]
        result = _BY_NAME[name](*whole) if name in _BY_NAME and len(whole) == len(operands) else None
        return super().apply(name, function, operands) if result is None else result


@dataclass(frozen=True, eq=False)
class ConstantExpr(Expr):
    number: int
    flag: bool = False

    def __post_init__(self) -> None:
        vars(self).update(low=self.number, high=self.number)

    def __str__(self) -> str:
        return str(self.number)

    def __bool__(self) -> bool:
        return bool(self.number)

    @property
    def identity(self) -> object:
        return str(self)

    @property
    def is_flag(self) -> bool:
        return self.flag

    def value(self, settings: Settings) -> int:
        return self.number


@dataclass(frozen=True, eq=False)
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
    format: Type | None = None
    """The float type whose bits its word is, if it is one's."""

    def __post_init__(self) -> None:
        vars(self).update({key: int(n) for key, n in vars(self).items() if isinstance(n, np.integer)})
        if not all(isinstance(n, int) for n in (self.low, self.high, self.default, self.multiple)):
            raise CompileError(
                f"Register {self.name} needs whole numbers, not {self.low!r}, {self.high!r} and {self.default!r}. "
                "For fractions, use register(name, type, default)."
            )
        if self.low > self.high:
            raise CompileError(f"Register {self.name} cannot run from {self.low} to {self.high}. Swap them.")
        if self.multiple < 1 or self.multiple & (self.multiple - 1):
            raise CompileError(
                f"The step of register {self.name} must be a power of two, such as 4, not {self.multiple}."
            )

    def __str__(self) -> str:
        return self.name

    @cached_property
    def identity(self) -> object:
        return repr(self)

    @property
    def is_flag(self) -> bool:
        return self.low >= 0 and self.high <= 1

    @property
    def limits(self) -> str:
        """The legal values, in words."""
        if self.format:
            return f"the bits of a {self.format}"
        high = f"{self.high:#x}" if self.high >= 1 << 20 else self.high
        step, point = f", by {self.multiple}", f", with {self.frac} fraction bits"
        return f"{self.low} to {high}" + step * (self.multiple > 1) + point * bool(self.frac)

    def value(self, settings: Settings) -> int:
        return settings[self.name]

    def registers(self) -> Iterator[Register]:
        yield self

    def shown(self, word: int) -> float:
        """What a user gives to set it to `word`."""
        return float(from_bits(np.array(word), self.format)) if self.format else word

    def worded(self, word: int) -> str:
        """For a person: a fixed-point word stands before its real value."""
        return f"{self.shown(word)}" + f" ({word / 2**self.frac:g})" * bool(self.frac)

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


OPERATORS: dict[str, Function] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "<": operator.lt,
    "==": operator.eq,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}


@dataclass(frozen=True, eq=False)
class BinaryExpr(Expr):
    """One of `OPERATORS`. A divisor is always above zero."""

    symbol: str
    left: Expr
    right: Expr
    low: int
    high: int

    def __str__(self) -> str:
        plain = self.symbol == "+" and self.right.same(0)
        return str(self.left) if plain else f"({self.left} {self.symbol} {self.right})"

    @cached_property
    def identity(self) -> object:
        return f"{self.symbol} {self.low} {self.high}", self.left.identity, self.right.identity

    @property
    def is_flag(self) -> bool:
        return _gives_flag(self.symbol, self.left, self.right)

    def value(self, settings: Settings) -> int:
        return int(OPERATORS[self.symbol](self.left.value(settings), self.right.value(settings)))

    def registers(self) -> Iterator[Register]:
        yield from self.left.registers()
        yield from self.right.registers()


@dataclass(frozen=True, eq=False)
class Choice(Expr):
    flag: Expr
    if_set: Expr
    if_clear: Expr
    low: int
    high: int

    def __str__(self) -> str:
        return f"({self.if_set} if {self.flag} else {self.if_clear})"

    @cached_property
    def identity(self) -> object:
        return "if", self.flag.identity, self.if_set.identity, self.if_clear.identity

    def value(self, settings: Settings) -> int:
        return (self.if_set if self.flag.value(settings) else self.if_clear).value(settings)

    def registers(self) -> Iterator[Register]:
        for part in (self.flag, self.if_set, self.if_clear):
            yield from part.registers()


@dataclass(frozen=True, eq=False)
class Check:
    """A rule between registers: `value` must not exceed `limit`. Software and hardware both enforce it."""

    value: Expr
    limit: Expr
    what: str
    """The value, in words."""
    fix: str

    def __post_init__(self) -> None:
        vars(self).update(value=as_expr(self.value), limit=as_expr(self.limit))

    @property
    def margin(self) -> Expr:
        return self.limit - self.value

    def enforce(self, settings: Settings) -> None:
        if self.margin.value(settings) < 0:
            value, limit = self.value.value(settings), self.limit.value(settings)
            raise InputError(f"{self.what} is {value}, and can be at most {limit}. {self.fix}")


def as_expr(value: Expr | SupportsInt) -> Expr:
    if isinstance(value, Expr):
        return value
    if isinstance(value, bool | np.bool_):
        return ConstantExpr(int(value), flag=True)
    if not isinstance(value, numbers.Real) or value != int(value):
        shown = "this" if isinstance(value, Symbolic) else repr(value)
        raise mistake(
            f"A size or a count must be a whole number or an expression of Registers, and {shown} is neither.",
            "Use Register(name, low, high, default), and // to divide.",
        )
    return ConstantExpr(int(value))


def choose(flag: Expr | int, if_set: Expr | int, if_clear: Expr | int) -> Expr:
    """`if_set` where `flag` is not zero, else `if_clear`."""
    flag, yes, no = as_expr(flag), as_expr(if_set), as_expr(if_clear)
    if isinstance(flag, ConstantExpr) or yes.same(no):
        return yes if flag.low else no
    return Choice(flag, yes, no, min(yes.low, no.low), max(yes.high, no.high))


def _gives_flag(symbol: str, left: Expr, right: Expr) -> bool:
    return symbol in ("<", "==") or (symbol in ("&", "|", "^") and left.is_flag and right.is_flag)


def _bounds(symbol: str, left: Expr, right: Expr) -> tuple[int, int]:
    constant = isinstance(left, ConstantExpr) and isinstance(right, ConstantExpr)
    if symbol == "%" and not constant:
        return 0, right.high - 1
    if symbol == "==" and not constant:
        return int(left.same(right)), int(left.low <= right.high and right.low <= left.high)
    if symbol in ("&", "|", "^") and not constant:
        span = Type.holding(min(left.low, right.low), max(left.high, right.high))
        return span.low, span.high
    corners = [int(OPERATORS[symbol](a, b)) for a in (left.low, left.high) for b in (right.low, right.high)]
    return min(corners), max(corners)


def _operation(symbol: str, left: Expr, right: Expr) -> Expr:
    if symbol in ("+", "*") and isinstance(left, ConstantExpr):
        left, right = right, left
    neutral = {"+": 0, "-": 0, "*": 1, "//": 1}.get(symbol)
    if isinstance(right, ConstantExpr) and right.number == neutral and not left.is_flag:
        return left
    if symbol == "%" and left.low >= 0 and left.high < right.low and not left.is_flag:
        return left
    low, high = _bounds(symbol, left, right)
    if low == high:
        return ConstantExpr(low, _gives_flag(symbol, left, right))
    return BinaryExpr(symbol, left, right, low, high)


def _divide(symbol: str, dividend: Expr, divisor: Expr) -> Expr:
    if divisor.low <= 0 <= divisor.high:
        raise mistake(
            f"The divisor {divisor} can be zero, as it runs from {divisor.low} to {divisor.high}.",
            "Divide by a constant, or by a Register whose lowest value is 1.",
        )
    if divisor.low > 0:
        return _operation(symbol, dividend, divisor)
    result = _operation(symbol, -dividend, -divisor)
    return result if symbol == "//" else -result


def _power(base: Expr, exponent: Expr) -> Expr | None:
    if not isinstance(exponent, ConstantExpr) or not 0 <= exponent.number <= MOST_POWER:
        return None
    result: Expr = ConstantExpr(1)
    for _ in range(exponent.number):
        result = result * base
    return result


def _shift(symbol: str, value: Expr, amount: Expr) -> Expr:
    if amount.low < 0 or amount.high > MOST_POWER:
        raise mistake(
            f"A register can be shifted by 0 to {MOST_POWER} bits, and {amount} runs from {amount.low} to "
            f"{amount.high}.",
            "Give the amount narrower limits, as in Register(name, 0, 15).",
        )
    if isinstance(amount, ConstantExpr):
        return _operation(symbol, value, ConstantExpr(1 << amount.number))
    for bit in range(amount.high.bit_length()):
        value = choose(
            amount // (1 << bit) % 2, _operation(symbol, value, ConstantExpr(1 << (1 << bit))), value
        )
    return value


_BY_NAME: dict[str, Callable[..., Expr | None]] = {
    "add": lambda a, b: _operation("+", a, b),
    "sub": lambda a, b: _operation("-", a, b),
    "mul": lambda a, b: _operation("*", a, b),
    "floordiv": lambda a, b: _divide("//", a, b),
    "mod": lambda a, b: _divide("%", a, b),
    "pow": _power,
    "lshift": lambda a, b: _shift("*", a, b),
    "rshift": lambda a, b: _shift("//", a, b),
    "and": lambda a, b: _operation("&", a, b),
    "or": lambda a, b: _operation("|", a, b),
    "xor": lambda a, b: _operation("^", a, b),
    "lt": lambda a, b: _operation("<", a, b),
    "gt": lambda a, b: b < a,
    "le": lambda a, b: ~(b < a),
    "ge": lambda a, b: ~(a < b),
    "eq": lambda a, b: _operation("==", a, b),
    "ne": lambda a, b: ~(a == b),
    "neg": lambda a: 0 - a,
    "abs": lambda a: choose(a < 0, -a, a).at_least(0),
    "invert": lambda a: a ^ True if a.is_flag else -1 - a,
}
"""Python's operators. One that gives None is left to the kernel that reads it."""
