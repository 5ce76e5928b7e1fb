"""Python's and NumPy's arithmetic on scalars, and their conversions.

An integer's node is exact. Where NumPy would wrap it, the node is wrapped if the user asked for that. Otherwise it
stays exact, and carries a flag that is a fault where a use needs the bits that NumPy would lose.
"""

import functools
import math
import operator
from dataclasses import replace

import numpy as np

from tilewright.hls.frontends.procedures import kinds, operators
from tilewright.hls.frontends.procedures.kinds import Either, Kind, Number, is_numpy, result_kind, type_of
from tilewright.hls.frontends.procedures.refusals import Raises, Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Meaning, choose
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Fault
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.types import Float64, Type

MOST_SHIFT = 255
"""The largest left shift by a count that is not a constant."""
_ON_INTEGERS = {"add": ex.add, "sub": ex.sub, "mul": ex.mul, "and_": ex.and_, "or_": ex.or_, "xor": ex.xor}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
EXACT_IN_FLOAT = Type(54)
"""A float64 holds every integer of this type exactly."""
_INFINITE = "This is infinite, where an integer is needed.", "Test for that first."


def integer(reader: Reader, value: object) -> Node:
    """`value` as a subscript, a bound or a count."""

    def index(number: Number) -> Node:
        if number.kind is np.bool_:
            raise Raises("This needs an integer, not one of NumPy's flags.", "Convert it with int().")
        if number.node.format and number.node.is_const and math.isinf(number.node.value):
            raise Raises(*_INFINITE)
        if number.node.format:
            raise Raises("This needs an integer, not a float.", "Convert it with int().")
        return reader.seen(number).word

    return reader.node_by_kind(index, value)


def integer_or_flag(reader: Reader, number: Number) -> Node:
    """Like `integer`, but one of NumPy's flags counts as 0 or 1."""
    return integer(reader, number) if number.node.format else reader.seen(number).word


def truth(reader: Reader, value: object) -> Node:
    if isinstance(value, tuple | list | str | dict | None):
        return ex.const(bool(value))
    if kinds.is_complex_number(value):
        parts = kinds.complex_of(value)
        return ex.or_(truth(reader, parts.real), truth(reader, parts.imag))

    def is_zero(number: Number) -> Node:
        if format := number.node.format:
            return operators.on_floats("eq", number.node, ex.const(0, format))
        return ex.equal(reader.seen(number).word, 0)

    return ex.inverse(reader.node_by_kind(is_zero, value))


def truncated(reader: Reader, number: Number) -> Node:
    """Python's `int`."""
    if not (format := number.node.format):
        return reader.seen(number).word
    if number.node.is_const:
        if not math.isfinite(number.node.value):
            raise Raises(*_INFINITE)
        return ex.const(number.node.value)
    size = ex.signed(node := reader.named(number.node), flips=False)
    reader.check(
        operators.on_floats("lt", size, ex.const(2.0**63, format)), "this float has no integer of 64 bits"
    )
    return operators.to_integer(node)


def converted(reader: Reader, value: object, kind: Kind, *, cast: bool = False) -> Number:
    """What an array of `kind` holds once `value` is stored in it, or with `cast`, what `kind(value)` gives."""
    if kind in kinds.FLAGS:
        return Number(truth(reader, value), kind)
    type = type_of(kind)

    def convert(number: Number) -> Node:
        if type.is_float:
            return reader.seen(number).rounded(type)
        own = type_of(number.kind)
        if own.is_float or not is_numpy(number.kind):
            node = reader.named(truncated(reader, number))
            _check_fits(reader, number.node if number.twins and not own.is_float else node, kind)
            return ex.wrap(node, type)
        # NumPy wraps its own integers, except that it refuses to store one that a signed type cannot hold.
        refuses = type.signed and not cast and not type.low <= own.low <= own.high <= type.high
        number = reader.seen(number) if refuses or type.width > own.width else number
        if refuses:
            _check_fits(reader, number.word, kind)
        return ex.wrap(number.word, type)

    return Number(reader.node_by_kind(convert, value), kind)


def _check_fits(reader: Reader, node: Node, kind: Kind) -> None:
    type = type_of(kind)
    reader.check(
        ex.fits(node, type),
        f"a value is out of range for {kinds.name_of(kind)}, which runs from {type.low} to {type.high}. "
        "Mask it, or use a wider type",
    )


def unary(reader: Reader, name: str, value: object) -> Number | Either:
    """`name` is neg, pos, invert or abs."""
    return reader.by_kind(functools.partial(_unary, reader, name), value)


def _unary(reader: Reader, name: str, number: Number) -> Number:
    kind = result_kind(getattr(operator, name), number)
    if name == "pos" or (name == "abs" and number.kind in kinds.FLAGS):
        return replace(number, kind=kind)
    if number.node.format:
        return Number(ex.signed(number.node, flips=name == "neg"), kind)
    if name == "invert":
        ones = type_of(kind).high if is_numpy(kind) and not type_of(kind).signed else -1
        node = ex.inverse(number.word) if kind is np.bool_ else ex.sub(ones, number.word)
        return replace(number, node=node, kind=kind, twins=())
    if name == "neg":
        return _narrowed(reader, ex.sub(0, number.word), kind, number)
    if is_numpy(kind) and not type_of(kind).signed:
        return number
    node = reader.named((number := reader.seen(number)).word)
    return _narrowed(reader, ex.select(ex.less(node, 0), ex.sub(0, node), node), kind, number)


def binary(reader: Reader, name: str, left: object, right: object) -> Number | Either:
    """`name` is that of a function in `operator`."""
    return reader.by_kind(functools.partial(_binary, reader, name), left, right)


def _binary(reader: Reader, name: str, a: Number, b: Number) -> Number:
    kind = result_kind(getattr(operator, name), a, b)
    if not is_numpy(kind) and a.node.is_const and b.node.is_const:
        return _of_constants(reader, name, a, b)
    if name == "pow":
        return _power(reader, a, b, kind)
    if format := kinds.format_of(kind):
        return Number(_on_floats(reader, name, a, b, kind, format), kind)
    if kind in kinds.FLAGS:
        return Number(_ON_INTEGERS[{"add": "or_", "mul": "and_"}.get(name, name)](a.word, b.word), kind)
    a, b = (_promoted(reader, each, kind) for each in (a, b))
    if name == "mod" and b.node.is_const and b.node.low > 0 and b.node.low.bit_count() == 1:
        name, b = "and_", replace(b, node=ex.const(b.node.low - 1), twins=())
    if name in ("floordiv", "mod"):
        return _divided(reader, name, reader.seen(a), reader.seen(b), kind)
    if name in ("lshift", "rshift"):
        return _shifted(reader, name, a, reader.seen(b), kind)
    node = _ON_INTEGERS[name](a.word, b.word)
    if name in ("add", "sub", "mul") or a.wraps or b.wraps:
        return _narrowed(reader, node, kind, a, b)
    unsigned = is_numpy(kind) and not type_of(kind).signed
    masks = name == "and_" and any(not n.overflows and (unsigned or n.word.low >= 0) for n in (a, b))
    return Number(node, kind, overflows=() if masks else _overflows_of(a, b))


def _overflows_of(*operands: Number) -> tuple[kinds.Overflow, ...]:
    return tuple(dict.fromkeys(each for number in operands for each in number.overflows))


def field(reader: Reader, value: object, count: object, mask: object) -> Number | Either:
    """`value >> count & mask`, where an overflow of `value` is no fault if only bits inside its dtype are taken."""

    def bits(number: Number) -> Number:
        if type(count) is not int or type(mask) is not int or min(count, mask) < 0:
            return number
        inside = count + mask.bit_length() <= type_of(number.kind).width
        return replace(number, overflows=()) if inside else number

    return binary(reader, "and_", binary(reader, "rshift", reader.by_kind(bits, value), count), mask)


def _of_constants(reader: Reader, name: str, a: Number, b: Number) -> Number:
    try:
        ((_, result),) = kinds.options_of(getattr(operator, name)(kinds.constant_of(a), kinds.constant_of(b)))
    except (ArithmeticError, ValueError) as error:
        reader.check(ex.FALSE, "division by zero" if isinstance(error, ZeroDivisionError) else str(error))
        return Number(ex.const(0))
    if result.kind is int and name in ("add", "sub", "mul") and (a.twin(None) or b.twin(None)):
        twin = _ON_INTEGERS[name](a.word, b.word)
        return replace(result, twins=(twin,), overflows=(*a.overflows, *b.overflows))
    return result


def _promoted(reader: Reader, number: Number, kind: Kind) -> Number:
    """Checks an integer operand of an operation whose result has this `kind`."""
    if is_numpy(number.kind):
        return number if number.kind is kind else reader.seen(number)
    if is_numpy(kind):
        reader.check(
            ex.fits(number.node, type_of(kind)),
            f"a Python integer is out of range for {kinds.name_of(kind)}, the type of the operand beside it. "
            f"Write {reader.operands or 'int(...) round that'} to work with exact integers",
        )
    return number


def _narrowed(reader: Reader, node: Node, kind: Kind, *operands: Number) -> Number:
    """The result of an operation that may overflow, from its exact `node`."""
    earlier = _overflows_of(*operands)
    if not is_numpy(kind):
        # These flags are clear. They stay, so that the options of an `Either` keep the same nodes.
        return Number(node, kind, overflows=earlier)
    type = type_of(kind)
    if any(operand.wraps for operand in operands):
        return Number(ex.wrap(node, type), kind, wraps=True)
    if type.low <= node.low and node.high <= type.high:
        return Number(node, kind, overflows=earlier)
    exactly = reader.operands or "int(...) round each of NumPy's integers"
    advice = f"Write {exactly} for the exact value, or {kinds.name_of(kind)}(...) to wrap"
    fault = Fault(reader.line, f"this overflows {kinds.name_of(kind)}. {advice}")
    # Sums and products that end in range are right whatever happened on the way, so one line needs one check.
    older = [each for each in earlier if not (each.fresh and each.fault.line == reader.line)]
    flag = reader.named(ex.inverse(ex.fits(node := reader.named(node), type)), "overflow")
    return Number(node, kind, overflows=(*older, kinds.Overflow(fault, flag, fresh=True)))


def _divided(reader: Reader, name: str, a: Number, b: Number, kind: Kind) -> Number:
    reader.check(ex.inverse(ex.equal(divisor := reader.named(b.word), 0)), "division by zero")
    node = operators.divided(a.word, divisor, remainder=name == "mod")
    # Only the most negative value over -1 overflows.
    if name == "floordiv" and type_of(kind).signed and divisor.low <= -1 <= divisor.high:
        return _narrowed(reader, node, kind, a, b)
    return Number(node, kind, a.wraps or b.wraps)


def _shifted(reader: Reader, name: str, a: Number, b: Number, kind: Kind) -> Number:
    count = reader.named(b.word)
    if is_numpy(kind):
        # NumPy shifts all bits out for a count that is negative or too large.
        most = type_of(kind).width
        count = ex.select(ex.fits(count, (0, most)), count, most)
    else:
        reader.check(ex.inverse(ex.less(count, 0)), "negative shift count")
        most = MOST_SHIFT if name == "lshift" and not count.is_const else count.high
        reader.check(ex.less(count, most + 1), f"a shift up by more than {most}")
    word = Type.holding(0, max(min(most, count.high), 0))
    amount = ex.const(max(count.low, 0)) if count.is_const else ex.wrap(count, word)
    if name == "lshift":
        return _narrowed(reader, ex.shl(a.word, amount), kind, a, b)
    return Number(ex.shr(reader.seen(a).word, amount), kind, a.wraps or b.wraps)


def _power(reader: Reader, base: Number, exponent: Number, kind: Kind) -> Number:
    power, format = exponent.node, kinds.format_of(kind)
    if base.node is ex.const(2) and not (format or power.is_const):
        reader.check(ex.inverse(ex.less(reader.seen(exponent).word, 0)), "an integer to a negative power")
        return _shifted(
            reader, "lshift", replace(base, node=ex.const(1), twins=()), reader.seen(exponent), kind
        )
    if not power.is_const or power.value not in ((1, 2) if format else range(9)):
        fix = "For a root, use np.sqrt or math.sqrt." if format else "Write 1 << n, or the products."
        raise Refusal("`**` takes a small constant: for a float, 2.", fix)
    if format:
        node = reader.named(reader.seen(base).rounded(format))
        square = reader.named(operators.on_floats("mul", node, node)) if power.value == 2 else node
        if kind is float and square is not node:
            was, becomes = (operators.against_infinity("eq", each) for each in (node, square))
            reader.check(ex.or_(was, ex.inverse(becomes)), "this power is too large for a float")
        return Number(square, kind)
    base = replace(_promoted(reader, base, kind), kind=kind, wraps=base.wraps or exponent.wraps)
    factors = [base] * power.value or [Number(ex.const(1), kind, base.wraps)]
    return functools.reduce(functools.partial(_binary, reader, "mul"), factors)


def _on_floats(reader: Reader, name: str, a: Number, b: Number, kind: Kind, format: Type) -> Node:
    if name in ("floordiv", "mod"):
        raise Refusal(
            f"Floats have no `//` or `%` here, and {kinds.name_of(a.kind)} with {kinds.name_of(b.kind)} gives a float.",
            "Convert with int() first.",
        )
    if name == "truediv" and kind is float:
        reader.check(truth(reader, b), "division by zero")
        if not (a.node.format or b.node.format):
            return operators.ratio(a.word, b.word)
    return operators.on_floats(name, reader.seen(a).rounded(format), reader.seen(b).rounded(format))


def compare(reader: Reader, name: str, left: object, right: object) -> Number | Either:
    if isinstance(left, tuple | list) and name in ("eq", "ne") and isinstance(right, type(left)):
        same = ex.const(len(left) == len(right))
        for pair in zip(left, right, strict=False):
            same = ex.and_(same, holds(reader, "eq", *pair))
        return Number(same if name == "eq" else ex.inverse(same), bool)

    def flag(a: Number, b: Number) -> Number:
        kind = result_kind(getattr(operator, name), a, b)
        return Number(_comparison(reader, name, reader.seen(a), reader.seen(b)), kind)

    return reader.by_kind(flag, left, right)


def holds(reader: Reader, name: str, left: object, right: object) -> Node:
    return truth(reader, compare(reader, name, left, right))


def _comparison(reader: Reader, name: str, a: Number, b: Number) -> Node:
    if a.node.format and not b.node.format:
        return _comparison(reader, _MIRRORED.get(name, name), b, a)
    if not b.node.format:
        # NumPy compares its integers with any of Python's, but its flags only with those of 64 bits.
        for flag, other in ((a, b), (b, a)):
            if flag.kind is np.bool_ and other.kind is int:
                _check_fits(reader, other.node, np.int64)
        return _of_integers(name, a.word, b.word)
    kind = result_kind(operator.add, a, b)
    # Python compares an integer with a float exactly. NumPy first makes it a float, which a narrow one survives.
    exact = kind is float or (kind is np.float64 and type_of(a.kind).width <= 32)
    if not a.node.format and b.node.is_const and (exact or (kind is np.float64 and math.isinf(b.node.value))):
        return _with_constant(name, a.word, b.node.value)
    rounded = reader.seen(a).rounded(format := type_of(kind)), reader.seen(b).rounded(format)
    node = operators.on_floats(name, *rounded)
    if kind is not float or a.node.format:
        return node
    tied = ex.and_(ex.inverse(ex.fits(a.word, EXACT_IN_FLOAT)), operators.on_floats("eq", *rounded))
    return ex.select(tied, _of_integers(name, operators.rounding_error(a.word), ex.const(0)), node)


def best(reader: Reader, better: str, items: list[Meaning], default: Meaning = None) -> Meaning:
    """The first of the least items if `better` is "lt", or of the greatest if it is "gt"."""
    found, *others = items or [default]
    for other in others:
        found = choose(holds(reader, better, other, found), other, found)
    kinds.require_number(found)
    return found


def as_python_float(reader: Reader, value: object) -> Number:
    return Number(reader.node_by_kind(lambda number: reader.seen(number).rounded(Float64), value), float)


def _of_integers(name: str, a: Node, b: Node) -> Node:
    a, b = (b, a) if name in ("gt", "le") else (a, b)
    node = (ex.equal if name in ("eq", "ne") else ex.less)(a, b)
    return ex.inverse(node) if name in ("ne", "le", "ge") else node


def _with_constant(name: str, integer: Node, bound: float) -> Node:
    """Compares an integer with a constant float exactly, which needs no float."""
    if not math.isfinite(bound) or (name in ("eq", "ne") and bound % 1):
        return ex.const(getattr(operator, name)(0, bound))
    return _of_integers(
        name, integer, ex.const(math.ceil(bound) if name in ("lt", "ge") else math.floor(bound))
    )
