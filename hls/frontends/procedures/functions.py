"""Python's own functions that a procedure may call on data. `numpy_functions/table.py` has NumPy's.

To add one, give it a row in `FUNCTIONS`. Its handler takes the `Reader` and then the user's arguments, and
a call that does not suit the handler's signature is refused. For a function of one number, `_scalar` makes the handler.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from tilewright.hls.frontends.procedures import (
    arithmetic,
    arrays,
    constants,
    iteration,
    kinds,
    operators,
    reductions,
)
from tilewright.hls.frontends.procedures.kinds import Kind, Number
from tilewright.hls.frontends.procedures.numpy_functions import reducing, table
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Masked, Meaning, is_known
from tilewright.hls.ir import expressions as ex
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.types import Float64

Each = TypeVar("Each", bound=Iterable[object])
Handler = Callable[..., Meaning]
_INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)


def unroll(items: Each, by: int) -> Each:
    """In a procedure's `for`, asks for `by` iterations a clock. It never changes a result."""
    return items


def _scalar(function: Handler, *first: object) -> Handler:
    """A handler that calls `function(reader, *first, number)` for each kind that its one argument may have."""
    return lambda reader, x, /: reader.by_kind(partial(function, reader, *first), x)


def _cast(reader: Reader, kind: Kind, value: Meaning, /) -> Meaning:
    if is_known(value) and not kinds.is_number(value):
        return constants.computed(reader, kind, value)
    if not kinds.is_scalar(value):
        return arrays.array(reader, value, kind)
    if kinds.is_complex(kind):
        return arrays.cast(reader, value, kind)
    return replace(arithmetic.converted(reader, value, kind, cast=True), wraps=kind in _INTEGERS)


def _against_infinity(_: Reader, name: str, number: Number) -> Number:
    node = number.node
    return Number(operators.against_infinity(name, node) if node.format else ex.const(name == "lt"), bool)


def _sqrt(reader: Reader, value: object, /) -> Number:
    node = reader.named(arithmetic.as_python_float(reader, value).node)
    negative = operators.on_floats("lt", node, ex.const(0, Float64))
    reader.check(ex.inverse(negative), "the square root of a negative number")
    return Number(operators.on_floats("sqrt", node), float)


def _whole(reader: Reader, function: Function, number: Number) -> Number:
    """`round`, `math.trunc`, `floor` or `ceil`. The last two take one of NumPy's integers as a float."""
    kinds.result_kind(function, number)
    if function is not round and kinds.is_numpy(number.kind) and kinds.type_of(number.kind).width > 53:
        number = arithmetic.as_python_float(reader, number)
    whole = reader.named(arithmetic.truncated(reader, number))
    if function is math.trunc or not (format := number.node.format):
        return Number(whole)
    if function is round:
        # A half goes to the even neighbour.
        rest = arithmetic.unary(reader, "abs", arithmetic.binary(reader, "sub", number, Number(whole)))
        away = ex.select(ex.and_(whole, 1), *(arithmetic.holds(reader, n, rest, 0.5) for n in ("ge", "gt")))
        sign = ex.select(arithmetic.holds(reader, "lt", number, 0), -1, 1)
        return Number(ex.add(whole, ex.select(away, sign, 0)))
    name, step = ("lt", -1) if function is math.floor else ("gt", 1)
    beyond = operators.on_floats(name, number.node, operators.to_float(whole, format, direct=True))
    return Number(ex.add(whole, ex.select(beyond, step, 0)))


Row = Handler | tuple[Handler, object]
"""A handler, or a handler and what it takes between the reader and the user's arguments."""

FUNCTIONS: dict[object, Row] = {
    range: iteration.range_,
    zip: iteration.zip_,
    enumerate: iteration.enumerate_,
    reversed: iteration.reversed_,
    unroll: iteration.unrolled,
    len: lambda reader, x, /: (
        reducing.masked_length(reader, x)
        if isinstance(x, Masked)
        else Number(iteration.sized(reader, x).count())
    ),
    tuple: lambda reader, x, /: tuple(iteration.listed(reader, x)),
    list: lambda reader, x, /: list(iteration.listed(reader, x)),
    int: _scalar(lambda reader, x: Number(arithmetic.truncated(reader, x))),
    float: arithmetic.as_python_float,
    complex: lambda reader, real, imag=0.0: kinds.ComplexNumber(
        *(arithmetic.as_python_float(reader, x) for x in (real, imag))
    ),
    bool: lambda reader, x, /: Number(arithmetic.truth(reader, x), bool),
    **{
        kind: (_cast, kind)
        for kind in (np.bool_, np.float16, np.float32, np.float64, np.complex64, np.complex128, *_INTEGERS)
    },
    **{each: _scalar(_whole, each) for each in (round, math.floor, math.ceil, math.trunc)},
    abs: (table.operate, "abs"),
    math.fabs: lambda reader, x, /: arithmetic.unary(reader, "abs", arithmetic.as_python_float(reader, x)),
    pow: lambda reader, base, exp: table.operate(reader, "pow", base, exp),
    divmod: lambda reader, a, b, /: tuple(table.operate(reader, n, a, b) for n in ("floordiv", "mod")),
    math.sqrt: _sqrt,
    math.isnan: _scalar(lambda reader, x: Number(arithmetic.holds(reader, "ne", x, x), bool)),
    math.isinf: _scalar(_against_infinity, "eq"),
    math.isfinite: _scalar(_against_infinity, "lt"),
    sum: reductions.sum_,
    min: (reductions.extreme, "lt"),
    max: (reductions.extreme, "gt"),
    any: (reductions.quantified, "any"),
    all: (reductions.quantified, "all"),
}
NEVER_CONSTANT = (*_INTEGERS, zip, enumerate, reversed, unroll)
"""These go to their handlers even when all arguments are constants. Python itself calls the others then."""
