"""Python's and NumPy's arithmetic on scalars, and their conversions.

An integer's term is exact. Where NumPy would wrap it, the term is wrapped if the user asked for that. Otherwise it
stays exact, and carries a flag that is a fault where a use needs the bits that NumPy would lose.
"""

from __future__ import annotations

import functools
import math
import operator
from dataclasses import replace

import numpy as np

from tilewright.hls.frontends.procedures import operators
from tilewright.hls.frontends.procedures.kinds import (
    FLAGS,
    Either,
    Kind,
    Number,
    Overflow,
    constant_of,
    format_of,
    is_numpy,
    type_of,
)
from tilewright.hls.frontends.procedures.values import Emitter, Raises, name_of
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import (
    Fault,
)
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.symbolic import Traceable
from tilewright.hls.values.types import Float64, Type

MOST_SHIFT = 255
"""The furthest that a value which is not a constant may move another up."""
_ON_INTEGERS = {"add": ex.add, "sub": ex.sub, "mul": ex.mul, "and_": ex.and_, "or_": ex.or_, "xor": ex.xor}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_EXACT_IN_FLOAT = Type(54)
"""A float64 holds each of its integers."""


class Arithmetic(Emitter):
    operands = ""
    """How to make the operands of the operation that is being read exact, as in "int(a[i])"."""

    def integer(self, value: Traceable) -> Node:
        """As a subscript, a bound or a count."""

        def index(number: Number) -> Node:
            if number.kind is np.bool_:
                raise Raises("This needs an integer, not one of NumPy's flags.", "Convert it with int().")
            if number.term.format and number.term.is_const and math.isinf(number.term.value):
                raise Raises("This is infinite, where an integer is needed.", "Test for that first.")
            if number.term.format:
                raise Raises("This needs an integer, not a float.", "Convert it with int().")
            return self.seen(number).word

        return self.term_by_kind(index, value)

    def truth(self, value: Traceable) -> Node:
        if isinstance(value, tuple | list | str | dict | None):
            return ex.const(bool(value))

        def is_zero(number: Number) -> Node:
            if format := number.term.format:
                return operators.on_floats("eq", number.term, ex.const(0, format))
            return ex.equal(self.seen(number).word, 0)

        return ex.inverse(self.term_by_kind(is_zero, value))

    def truncated(self, number: Number) -> Node:
        """Python's `int`."""
        if not (format := number.term.format):
            return self.seen(number).word
        if number.term.is_const:
            if not math.isfinite(number.term.value):
                raise Raises("This is infinite, where an integer is needed.", "Test for that first.")
            return ex.const(number.term.value)
        size = ex.signed(term := self.named(number.term), flips=False)
        self.check(
            operators.on_floats("lt", size, ex.const(2.0**63, format)), "this float has no integer of 64 bits"
        )
        return operators.to_integer(term)

    def converted(self, value: Traceable, kind: Kind, *, cast: bool = False) -> Number:
        """What an array of `kind` holds once `value` is stored in it, or with `cast`, what `kind(value)` gives."""
        if kind in FLAGS:
            return Number(self.truth(value), kind)
        type = type_of(kind)

        def convert(number: Number) -> Node:
            if type.is_float:
                return self.as_float(number, type)
            own = type_of(number.kind)
            if own.is_float or not is_numpy(number.kind):
                term = self.named(self.truncated(number))
                self._check_fits(number.term if number.twins and not own.is_float else term, kind)
                return ex.wrap(term, type)
            # NumPy wraps its own integers, except that it refuses to store one that a signed type cannot hold.
            refuses = type.signed and not cast and not type.low <= own.low <= own.high <= type.high
            number = self.seen(number) if refuses or type.width > own.width else number
            if refuses:
                self._check_fits(number.word, kind)
            return ex.wrap(number.word, type)

        return Number(self.term_by_kind(convert, value), kind)

    def _check_fits(self, term: Node, kind: Kind) -> None:
        type = type_of(kind)
        self.check(
            ex.fits(term, type),
            f"a value is out of range for {name_of(kind)}, which runs from {type.low} to {type.high}. "
            "Mask it, or use a wider type",
        )

    def unary(self, name: str, value: Traceable) -> Number | Either:
        """`name` is neg, pos, invert or abs."""
        return self.by_kind(functools.partial(self._unary, name), value)

    def _unary(self, name: str, number: Number) -> Number:
        kind = self.result_kind(getattr(operator, name), number)
        if name == "pos" or (name == "abs" and number.kind in FLAGS):
            return replace(number, kind=kind)
        if number.term.format:
            return Number(ex.signed(number.term, flips=name == "neg"), kind)
        if name == "invert":
            ones = type_of(kind).high if is_numpy(kind) and not type_of(kind).signed else -1
            term = ex.inverse(number.word) if kind is np.bool_ else ex.sub(ones, number.word)
            return replace(number, term=term, kind=kind, twins=())
        if name == "neg":
            return self._narrowed(ex.sub(0, number.word), kind, number)
        if is_numpy(kind) and not type_of(kind).signed:
            return number
        term = self.named((number := self.seen(number)).word)
        return self._narrowed(ex.select(ex.less(term, 0), ex.sub(0, term), term), kind, number)

    def binary(self, name: str, left: Traceable, right: Traceable) -> Number | Either:
        """`name` is that of a function in `operator`."""
        if name == "matmul":
            raise self.refuse("`@` needs whole arrays.", "Write the loops.")
        return self.by_kind(functools.partial(self._binary, name), left, right)

    def _binary(self, name: str, a: Number, b: Number) -> Number:
        kind = self.result_kind(getattr(operator, name), a, b)
        if not is_numpy(kind) and a.term.is_const and b.term.is_const:
            return self._of_constants(name, a, b)
        if name == "pow":
            return self._power(a, b, kind)
        if format := format_of(kind):
            return Number(self._on_floats(name, a, b, kind, format), kind)
        if kind in FLAGS:
            return Number(_ON_INTEGERS[{"add": "or_", "mul": "and_"}.get(name, name)](a.word, b.word), kind)
        a, b = (self._promoted(each, kind) for each in (a, b))
        if name == "mod" and b.term.is_const and b.term.low > 0 and b.term.low.bit_count() == 1:
            name, b = "and_", replace(b, term=ex.const(b.term.low - 1), twins=())
        if name in ("floordiv", "mod"):
            return self._divided(name, self.seen(a), self.seen(b), kind)
        if name in ("lshift", "rshift"):
            return self._shifted(name, a, self.seen(b), kind)
        term = _ON_INTEGERS[name](a.word, b.word)
        if name in ("add", "sub", "mul"):
            return self._narrowed(term, kind, a, b)
        unsigned = is_numpy(kind) and not type_of(kind).signed
        masks = name == "and_" and any(not n.overflows and (unsigned or n.word.low >= 0) for n in (a, b))
        if a.wraps or b.wraps:
            return self._narrowed(term, kind, a, b)
        return Number(
            term, kind, overflows=() if masks else tuple(dict.fromkeys((*a.overflows, *b.overflows)))
        )

    def field(self, value: Traceable, count: Traceable, mask: Traceable) -> Number | Either:
        """`value >> count & mask`, which sees no overflow if it takes bits that the dtype has."""

        def bits(number: Number) -> Number:
            known = type(count) is type(mask) is int and min(count, mask) >= 0
            inside = known and count + mask.bit_length() <= type_of(number.kind).width
            return replace(number, overflows=()) if inside else number

        return self.binary("and_", self.binary("rshift", self.by_kind(bits, value), count), mask)

    def _of_constants(self, name: str, a: Number, b: Number) -> Number:
        try:
            ((_, result),) = self.options(getattr(operator, name)(constant_of(a), constant_of(b)))
        except (ArithmeticError, ValueError) as error:
            self.check(
                ex.const(0), "division by zero" if isinstance(error, ZeroDivisionError) else str(error)
            )
            return Number(ex.const(0))
        shares = result.kind is int and name in ("add", "sub", "mul") and (a.twin(None) or b.twin(None))
        return (
            replace(
                result, twins=(_ON_INTEGERS[name](a.word, b.word),), overflows=(*a.overflows, *b.overflows)
            )
            if shares
            else result
        )

    def _promoted(self, number: Number, kind: Kind) -> Number:
        """An integer operand, as the operation's `kind` takes it."""
        if is_numpy(number.kind):
            return number if number.kind is kind else self.seen(number)
        if is_numpy(kind):
            self.check(
                ex.fits(number.term, type_of(kind)),
                f"a Python integer is out of range for {name_of(kind)}, the type of the operand beside it. "
                f"Write {self.operands or 'int(...) round that'} to work with exact integers",
            )
        return number

    def _narrowed(self, term: Node, kind: Kind, *operands: Number) -> Number:
        """The result of an operation that may overflow, from its exact `term`."""
        if not is_numpy(kind):
            # These flags are clear. They stay, so that the options of an `Either` keep the same terms.
            return Number(
                term, kind, overflows=tuple(dict.fromkeys(each for n in operands for each in n.overflows))
            )
        type = type_of(kind)
        if any(operand.wraps for operand in operands):
            return Number(ex.wrap(term, type), kind, wraps=True)
        earlier = [overflow for operand in operands for overflow in operand.overflows]
        if type.low <= term.low and term.high <= type.high:
            return Number(term, kind, overflows=tuple(dict.fromkeys(earlier)))
        exactly = self.operands or "int(...) round each of NumPy's integers"
        advice = f"Write {exactly} for the exact value, or {name_of(kind)}(...) to wrap"
        fault = Fault(self.line, f"this overflows {name_of(kind)}. {advice}")
        # Sums and products that end in range are right whatever happened on the way, so one line needs one check.
        earlier = [each for each in earlier if not (each.fresh and each.fault.line == self.line)]
        own = Overflow(
            fault, self.named(ex.inverse(ex.fits(term := self.named(term), type)), "overflow"), fresh=True
        )
        return Number(term, kind, overflows=(*dict.fromkeys(earlier), own))

    def _divided(self, name: str, a: Number, b: Number, kind: Kind) -> Number:
        self.check(ex.inverse(ex.equal(divisor := self.named(b.word), 0)), "division by zero")
        term = operators.divided(a.word, divisor, remainder=name == "mod")
        # Only the most negative value over -1 overflows.
        if name == "floordiv" and type_of(kind).signed and divisor.low <= -1 <= divisor.high:
            return self._narrowed(term, kind, a, b)
        return Number(term, kind, a.wraps or b.wraps)

    def _shifted(self, name: str, a: Number, b: Number, kind: Kind) -> Number:
        count = self.named(b.word)
        if is_numpy(kind):
            # NumPy shifts all bits out for a count that is negative or too large.
            most = type_of(kind).width
            count = ex.select(ex.fits(count, (0, most)), count, most)
        else:
            self.check(ex.inverse(ex.less(count, 0)), "negative shift count")
            most = MOST_SHIFT if name == "lshift" and not count.is_const else count.high
            self.check(ex.less(count, most + 1), f"a shift up by more than {most}")
        word = Type.holding(0, max(min(most, count.high), 0))
        amount = ex.const(max(count.low, 0)) if count.is_const else ex.wrap(count, word)
        if name == "lshift":
            return self._narrowed(ex.shl(a.word, amount), kind, a, b)
        return Number(ex.shr(self.seen(a).word, amount), kind, a.wraps or b.wraps)

    def _power(self, base: Number, exponent: Number, kind: Kind) -> Number:
        power, format = exponent.term, format_of(kind)
        if base.term is ex.const(2) and not (format or power.is_const):
            self.check(ex.inverse(ex.less(self.seen(exponent).word, 0)), "an integer to a negative power")
            return self._shifted(
                "lshift", replace(base, term=ex.const(1), twins=()), self.seen(exponent), kind
            )
        if not power.is_const or power.value not in ((1, 2) if format else range(9)):
            fix = "For a root, use np.sqrt or math.sqrt." if format else "Write 1 << n, or the products."
            raise self.refuse("`**` takes a small constant: for a float, 2.", fix)
        if format:
            term = self.named(self.as_float(base, format))
            square = self.named(operators.on_floats("mul", term, term)) if power.value == 2 else term
            if kind is float and square is not term:
                infinite = [
                    operators.on_floats("eq", ex.signed(t, flips=False), ex.const(math.inf, format))
                    for t in (term, square)
                ]
                self.check(
                    ex.or_(infinite[0], ex.inverse(infinite[1])), "this power is too large for a float"
                )
            return Number(square, kind)
        base = replace(self._promoted(base, kind), kind=kind, wraps=base.wraps or exponent.wraps)
        factors = [base] * power.value or [Number(ex.const(1), kind, base.wraps)]
        return functools.reduce(functools.partial(self._binary, "mul"), factors)

    def _on_floats(self, name: str, a: Number, b: Number, kind: Kind, format: Type) -> Node:
        if name in ("floordiv", "mod"):
            raise self.refuse(
                f"Floats have no `//` or `%` here, and {name_of(a.kind)} with {name_of(b.kind)} gives a float.",
                "Convert with int() first.",
            )
        if name == "truediv" and kind is float:
            self.check(self.truth(b), "division by zero")
            if not (a.term.format or b.term.format):
                return operators.ratio(a.word, b.word)
        return operators.on_floats(name, self.as_float(a, format), self.as_float(b, format))

    def compare(self, name: str, left: Traceable, right: Traceable) -> Number | Either:
        if isinstance(left, tuple | list) and name in ("eq", "ne") and isinstance(right, type(left)):
            same = ex.const(len(left) == len(right))
            for pair in zip(left, right, strict=False):
                same = ex.and_(same, self.holds("eq", *pair))
            return Number(same if name == "eq" else ex.inverse(same), bool)

        def flag(a: Number, b: Number) -> Number:
            kind = self.result_kind(getattr(operator, name), a, b)
            return Number(self._comparison(name, self.seen(a), self.seen(b)), kind)

        return self.by_kind(flag, left, right)

    def holds(self, name: str, left: Traceable, right: Traceable) -> Node:
        return self.truth(self.compare(name, left, right))

    def _comparison(self, name: str, a: Number, b: Number) -> Node:
        if a.term.format and not b.term.format:
            return self._comparison(_MIRRORED.get(name, name), b, a)
        if not b.term.format:
            # NumPy compares its integers with any of Python's, but its flags only with those of 64 bits.
            for flag, other in ((a, b), (b, a)):
                if flag.kind is np.bool_ and other.kind is int:
                    self._check_fits(other.term, np.int64)
            return _of_integers(name, a.word, b.word)
        kind = self.result_kind(operator.add, a, b)
        # Python compares an integer with a float exactly. NumPy first makes it a float, which a narrow one survives.
        exact = not a.term.format and (kind is float or (kind is np.float64 and type_of(a.kind).width <= 32))
        if (
            not a.term.format
            and b.term.is_const
            and (exact or (kind is np.float64 and math.isinf(b.term.value)))
        ):
            return _with_constant(name, a.word, b.term.value)
        rounded = self.as_float(a, format := type_of(kind)), self.as_float(b, format)
        term = operators.on_floats(name, *rounded)
        if kind is not float or a.term.format:
            return term
        tied = ex.and_(ex.inverse(ex.fits(a.word, _EXACT_IN_FLOAT)), operators.on_floats("eq", *rounded))
        return ex.select(tied, _of_integers(name, operators.rounding_error(a.word), ex.const(0)), term)

    def as_python_float(self, value: Traceable) -> Number:
        return Number(self.term_by_kind(lambda number: self.as_float(number, Float64), value), float)


def _of_integers(name: str, a: Node, b: Node) -> Node:
    a, b = (b, a) if name in ("gt", "le") else (a, b)
    term = (ex.equal if name in ("eq", "ne") else ex.less)(a, b)
    return ex.inverse(term) if name in ("ne", "le", "ge") else term


def _with_constant(name: str, integer: Node, bound: float) -> Node:
    """Compares an integer with a constant float exactly, which needs no float."""
    if not math.isfinite(bound) or (name in ("eq", "ne") and bound % 1):
        return ex.const(getattr(operator, name)(0, bound))
    return _of_integers(
        name, integer, ex.const(math.ceil(bound) if name in ("lt", "ge") else math.floor(bound))
    )
