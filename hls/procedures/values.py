"""What a procedure's names stand for while it is read, and Python's arithmetic on them.

A value is one of these classes, a tuple or a list of values, or any other Python object, which is then a constant.
"""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from tilewright.errors import CompileError
from tilewright.hls.procedures import operators
from tilewright.hls.procedures.program import Assign, Block, Check, Fault, Statement, variable
from tilewright.hls.procedures.terms import MOST_SHIFT, Term, const, inverse, linear, make, plus
from tilewright.hls.source import Line, mistake
from tilewright.hls.symbolic import Traceable
from tilewright.hls.types import Float16, Float32, Float64, Type

FORMATS = {2: Float16, 4: Float32, 8: Float64}
"""By their bytes."""
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}


@dataclass(frozen=True)
class Number:
    term: Term
    weak: bool = False
    """Whether it is a Python float, which takes the format of a NumPy one beside it."""
    from_numpy: bool = False
    """Whether it is one of NumPy's flags, whose `+` and `~` are not Python's."""
    literal: bool = False
    """Whether it is one of some constants of Python's, and so may yet become a float of any format."""

    @property
    def is_literal(self) -> bool:
        return self.literal or (self.term.is_const and (self.weak or not self.term.format))


@dataclass(frozen=True)
class OrInfinite:
    """An integer or one of Python's infinities, as a search for the least starts with `math.inf`."""

    side: Traceable
    """The sign of the infinity, or 0 for `integer`."""
    integer: Traceable

    @classmethod
    def of(cls, value: Traceable) -> OrInfinite:
        if is_infinite(value):
            return cls(1 if constant_of(value) > 0 else -1, 0)
        return value if isinstance(value, OrInfinite) else cls(0, value)

    @staticmethod
    def can_be(value: Traceable) -> bool:
        whole = not value.term.format and not value.from_numpy if isinstance(value, Number) else False
        return whole or isinstance(value, OrInfinite | numbers.Integral) or is_infinite(value)

    @classmethod
    def needed(cls, values: Sequence[Traceable]) -> bool:
        """Whether nothing else can stand for all of `values`."""
        varies = any(
            isinstance(v, OrInfinite) or (isinstance(v, Number) and not v.is_literal) for v in values
        )
        endless = any(isinstance(v, OrInfinite) or is_infinite(v) for v in values)
        return varies and endless and all(map(cls.can_be, values))

    @property
    def parts(self) -> tuple[Traceable, Traceable]:
        return self.side, self.integer


def is_infinite(value: Traceable) -> bool:
    return type(known := constant_of(value)) is float and math.isinf(known)


@dataclass(frozen=True)
class Unusable:
    """A name that cannot be read here."""

    problem: str
    fix: str


def is_number(value: Traceable) -> bool:
    return isinstance(value, Number | numbers.Integral | float | np.floating | np.bool_)


class Emitter:
    """Adds statements to `body`, for the source `line`."""

    def __init__(self, line: Line) -> None:
        self.line, self.body = line, list[Statement]()
        self.definitions: dict[Term, Term] = {}

    def refuse(self, problem: str, fix: str) -> CompileError:
        return mistake(problem, fix, self.line)

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        self.body.append(block)
        outer, self.body = self.body, block.body
        yield
        self.body = outer

    def named(self, term: Term, name: str = "t") -> Term:
        """A variable that holds `term`, which is then worked out here and only here."""
        if not term.args:
            return term
        self.body.append(Assign(target := variable(name, term.range, term.format), term))
        self.definitions[target] = term
        return target

    def check(self, holds: Term, what: str) -> None:
        if not holds.low:
            self.body.append(Check(holds, Fault(self.line, what)))

    def difference(self, a: Term, b: Term) -> Term:
        """`a - b`, as a constant if the variables cancel."""
        rest = plus(linear(a, self.definitions.get), linear(b, self.definitions.get), -1)
        return const(rest.get(None, 0)) if set(rest) <= {None} else make("sub", a, b)

    def finite(self, value: Traceable) -> Traceable:
        """`value`, for a use that takes no `OrInfinite`."""
        if type(value) in (tuple, list):
            items = list(map(self.finite, value))
            return value if all(map(operator.is_, items, value)) else type(value)(items)
        if not isinstance(value, OrInfinite):
            return value
        self.check(make("eq", self.integer(value.side), 0), "this is infinite, where an integer is needed")
        return value.integer

    def number(self, value: Traceable) -> Number:
        value = self.finite(value) if isinstance(value, OrInfinite) else value
        if not is_number(value):
            whole = hasattr(value, "shape")
            raise self.refuse(
                f"This needs a number, not {'a whole array' if whole else f'a {type(value).__name__}'}.",
                "Write a loop over the elements." if whole else "Use integers and floats.",
            )
        if isinstance(value, np.floating):
            return Number(const(float(value), FORMATS[value.itemsize]))
        if isinstance(value, float):
            return Number(const(value, Float64), weak=True)
        return value if isinstance(value, Number) else Number(const(int(value)))

    def integer(self, value: Traceable) -> Term:
        if (term := self.number(value).term).format:
            raise self.refuse("This needs an integer, not a float.", "Convert it with int().")
        return term

    def truth(self, value: Traceable) -> Term:
        if isinstance(value, tuple | list | str | dict | None):
            return const(bool(value))
        term = self.number(value).term
        return inverse(
            operators.on_floats("eq", term, const(0, term.format)) if term.format else make("eq", term, 0)
        )

    def alike(self, *values: Traceable) -> tuple[list[Term], bool]:
        """As floats of one format, and whether that is Python's."""
        given = [self.number(value) for value in values]
        formats = [n.term.format for n in given if n.term.format and not n.weak]
        format = max(formats, key=lambda each: each.width, default=Float64)
        return [operators.to_float(n.term, format) for n in given], not formats

    def converted(self, value: Traceable, type: Type) -> Term:
        """What an array of `type` holds once `value` is stored in it."""
        term = self.number(value).term
        if type.is_float:
            return operators.to_float(term, type)
        return make("wrap", self.truncated(term), detail=type)

    def truncated(self, term: Term) -> Term:
        if not term.format:
            return term
        size = make("absolute", term := self.named(term))
        self.check(
            operators.on_floats("lt", size, const(2.0**63, term.format)),
            "this float has no integer of 64 bits",
        )
        return operators.to_integer(term)

    def negated(self, value: Traceable) -> Number:
        number = self.number(value)
        term = make("negate", number.term) if number.term.format else make("sub", 0, number.term)
        return Number(term, number.weak)

    def binary(self, name: str, left: Traceable, right: Traceable) -> Number:
        """`name` is that of a function in `operator`."""
        first, second = self.number(left), self.number(right)
        a, b = first.term, second.term
        # The result would be one of NumPy's 64-bit numbers, which widens any float that it later meets.
        beside_float = any(n.term.format and not n.weak for n in (first, second))
        if (first.from_numpy or second.from_numpy) and not (beside_float or name in ("and_", "or_", "xor")):
            raise self.refuse(
                "NumPy does not count with comparisons of floats as Python does.", "Write int(a < b)."
            )
        if name == "pow" and a is const(2) and not (b.format or b.is_const):
            return self.binary("lshift", 1, second)
        if name == "pow":
            if (
                not b.is_const
                or b.detail not in ((1, 2) if a.format else range(9))
                or (b.format and not a.format)
            ):
                raise self.refuse(
                    "`**` takes a small constant: for a float, 2.", "Write 1 << n, or the products."
                )
            result = first if b.detail else Number(const(1))
            for _ in range(int(b.detail) - 1):
                result = self.binary("mul", result, first)
            return result
        if a.format or b.format or name == "truediv":
            if name not in ("add", "sub", "mul", "truediv"):
                raise self.refuse(
                    "Floats have no `//`, `%` or bit operations here.", "Convert with int() first."
                )
            (x, y), weak = self.alike(first, second)
            if name == "truediv" and weak:
                self.check(self.truth(second), "division by zero")
            return Number(operators.on_floats(name, x, y), weak)
        if name in ("floordiv", "mod"):
            self.check(self.truth(Number(b := self.named(b))), "division by zero")
            return Number(operators.divided(a, b, remainder=name == "mod"))
        if name in ("lshift", "rshift"):
            self.check(inverse(make("lt", b := self.named(b), 0)), "negative shift count")
            most = MOST_SHIFT if name == "lshift" and not b.is_const else b.high
            self.check(make("lt", b, most + 1), f"a shift up by more than {most}")
            amount = (
                const(max(b.low, 0))
                if b.is_const
                else make("wrap", b, detail=Type.holding(0, max(min(most, b.high), 0)))
            )
            return Number(make("shl" if name == "lshift" else "shr", a, amount))
        if name == "matmul":
            raise self.refuse("`@` needs whole arrays.", "Write the loops.")
        flags = name in ("and_", "or_", "xor") and (first.from_numpy or second.from_numpy)
        return Number(make(name.rstrip("_"), a, b), from_numpy=flags)

    def compare(self, name: str, left: Traceable, right: Traceable) -> Number:
        if isinstance(left, tuple | list) and name in ("eq", "ne") and isinstance(right, type(left)):
            same = const(len(left) == len(right))
            for pair in zip(left, right, strict=False):
                same = make("and", same, self.compare("eq", *pair).term)
            return Number(same if name == "eq" else inverse(same))
        if any(isinstance(each, OrInfinite) for each in (left, right)):
            if not OrInfinite.needed([left, right]):
                raise self.refuse(
                    "This compares a float with an integer that may be math.inf.",
                    "Make both floats, with float(x).",
                )
            x, y = OrInfinite.of(left), OrInfinite.of(right)
            whole = make("eq", make("or", self.integer(x.side), self.integer(y.side)), 0)
            tests = self.compare(name, x.integer, y.integer), self.compare(name, x.side, y.side)
            return Number(make("select", whole, *(test.term for test in tests)))
        a, b = self.number(left).term, self.number(right).term
        if a.format and not b.format:
            return self.compare(_MIRRORED.get(name, name), right, left)
        if not a.format and b.format and b.is_const and self.number(right).weak:
            return self._with_constant(name, left, b.detail)
        if a.format or b.format:
            floats, weak = self.alike(left, right)
            return Number(operators.on_floats(name, *floats), from_numpy=not weak)
        a, b = (b, a) if name in ("gt", "le") else (a, b)
        term = make("eq" if name in ("eq", "ne") else "lt", a, b)
        return Number(inverse(term) if name in ("ne", "le", "ge") else term)

    def _with_constant(self, name: str, integer: Traceable, bound: float) -> Number:
        """Python compares an integer with a float exactly, so this needs no float."""
        if not math.isfinite(bound) or (name in ("eq", "ne") and bound % 1):
            return Number(const(getattr(operator, name)(0, bound)))
        return self.compare(name, integer, math.ceil(bound) if name in ("lt", "ge") else math.floor(bound))

    def joined(self, values: list[Traceable]) -> tuple[Type | None, bool] | None:
        """The format and weakness of a name that may be any of these numbers. Only constants may change kind."""
        given = [self.number(value) for value in values]
        kinds = {(n.term.format, n.weak) for n in given if not n.is_literal}
        kinds = kinds or {(Float64, True) if any(n.weak for n in given) else (None, False)}
        if kinds == {(Float64, True), (Float64, False)}:
            return Float64, False
        if kinds == {(None, False)} and any(n.weak for n in given):
            return None
        return kinds.pop() if len(kinds) == 1 else None

    def choose(self, flag: Term, yes: Traceable, no: Traceable) -> Traceable:
        if isinstance(yes, tuple | list) and isinstance(no, type(yes)) and len(yes) == len(no):
            return type(yes)(self.choose(flag, *pair) for pair in zip(yes, no, strict=True))
        if OrInfinite.needed([yes, no]):
            return OrInfinite(*self.choose(flag, OrInfinite.of(yes).parts, OrInfinite.of(no).parts))
        if not (kind := self.joined([yes, no])):
            raise self.refuse(
                "This may be a number of either of two kinds.",
                "Convert one, as with np.float32(x).",
            )
        terms = [self.number(value).term for value in (yes, no)]
        return Number(
            make("select", flag, *(operators.to_float(t, kind[0]) if kind[0] else t for t in terms)),
            kind[1],
            any(self.number(value).from_numpy for value in (yes, no)),
        )


def constant_of(value: Traceable) -> Traceable:
    """A `Number` that is known, as the Python or NumPy number that it is. Anything else as it is."""
    if not isinstance(value, Number) or not value.term.is_const:
        return value
    format = value.term.format
    return (
        np.dtype(f"f{format.width // 8}").type(value.term.detail)
        if format and not value.weak
        else value.term.detail
    )
