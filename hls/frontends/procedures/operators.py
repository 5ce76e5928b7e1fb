"""The operations that take a pipeline of their own: floats, division and kernels.

Each must give some result for any operands, because a step works out both sides of a branch.
"""

import functools
import math
import operator
import struct

import numpy as np

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node, Numbers, Range
from tilewright.hls.kernel import Kernel, Traced, Value, cast, select, softfloat
from tilewright.hls.kernel.functions import ldexp
from tilewright.hls.values.ieee import from_bits, to_bits, value_dtype
from tilewright.hls.values.symbolic import Function, SignalLike, by_name
from tilewright.hls.values.types import Float64, Signed, Type


@functools.cache
def rounder(format: Type) -> Function:
    """Rounds a Python float to `format`. For one operation on that format's values, rounding twice is harmless."""
    packing = struct.Struct({16: "<e", 32: "<f", 64: "<d"}[format.width])

    def nearest(value: float) -> float:
        try:
            return packing.unpack(packing.pack(value))[0]
        except OverflowError:
            return value * math.inf

    return nearest


def _divide(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


def _root(a: float) -> float:
    return math.sqrt(a) if a >= 0 else math.nan


_ARITHMETIC: dict[str, tuple[Function, Function]] = {
    "add": (operator.add, operator.add),
    "sub": (operator.sub, operator.sub),
    "mul": (operator.mul, operator.mul),
    "truediv": (operator.truediv, _divide),
    "sqrt": (np.sqrt, _root),
}


def on_floats(name: str, *args: Node) -> Node:
    """Arithmetic or a comparison, on floats of one format. A power of two divides as its reciprocal multiplies."""
    format = args[0].format
    assert format
    if name not in _ARITHMETIC:
        function = getattr(operator, name)
        return ex.make(ops.Apply(f"float_{name}", function, function, numpy=function), *args)
    if name == "truediv" and args[1].is_const and abs(math.frexp(args[1].value)[0]) == 0.5:
        if 0 < abs(factor := rounder(format)(1 / args[1].value)) < math.inf:
            return on_floats("mul", args[0], ex.const(factor, format))
    (traced, exact), nearest = _ARITHMETIC[name], rounder(format)
    python = exact if format == Float64 else lambda *values: nearest(exact(*values))
    return ex.make(ops.Apply(f"float_{name}", traced, python, format=format, numpy=traced), *args)


def against_infinity(name: str, node: Node) -> Node:
    """Compares the size of a float with infinity."""
    return on_floats(name, ex.signed(node, flips=False), ex.const(math.inf, node.format))


def sign_bit(node: Node) -> Node:
    return ex.make(
        ops.Apply("signbit", np.signbit, lambda x: math.copysign(1, x) < 0, numpy=np.signbit), node
    )


def approximate(node: Node) -> Node:
    """`node` itself, marked as a float whose last bits may not be NumPy's."""
    if node.is_const or not node.format:
        return node
    same = operator.pos
    return ex.make(ops.Apply("about", same, same, format=node.format, numpy=same, is_exact=False), node)


def to_float(node: Node, format: Type, *, direct: bool = False) -> Node:
    """A Python integer goes by way of a float64. One of NumPy's is converted `direct`ly, and so rounded once."""
    if node.format == format:
        return node
    if not (node.format or direct) and format != Float64 and node.type.width > 53:
        node = to_float(node, Float64)
    nearest = rounder(format)

    def python(x: float) -> float:
        # The lowest bit that is kept stands for all that are not, so that a float64 holds the integer.
        spare = 0 if isinstance(x, float) or format == Float64 else max(abs(x).bit_length() - 53, 0)
        return nearest(float((int(x) >> spare | bool(x % (1 << spare))) << spare if spare else x))

    def numpy(x: Numbers) -> Numbers:
        return np.frompyfunc(python, 1, 1)(x) if x.dtype == object else x.astype(value_dtype(format))

    return ex.make(ops.Apply("to_float", lambda x: cast(x, format), python, format=format, numpy=numpy), node)


def _signals(*operands: Value | int) -> list[Value]:
    return [cast(x, Type.holding(x, x)) if isinstance(x, int) else x for x in operands]


def _exact_ratio(dividend: Value | int, by: Value | int) -> SignalLike:
    """Python's `a / b` of two integer signals, which is rounded once however wide they are."""
    a, b = _signals(dividend, by)
    width = max(abs(a).type.width, abs(b).type.width)
    if width <= 53:
        return cast(a, Float64) / cast(b, Float64)
    (rest, up), (divisor, down) = (softfloat.normalised(abs(x), width) for x in (a, b))
    quotient: Value | int = 0
    for _ in range(56):
        goes = (difference := rest - divisor) >= 0
        rest, quotient = select(goes, difference, rest).bits(0, width) << 1, quotient << 1 | goes
    size = ldexp(quotient << 1 | (rest != 0), down - up - 56, Float64)
    return select((a < 0) ^ (b < 0), -size, size)


def ratio(a: Node, b: Node) -> Node:
    """Python's `/` of two integers."""
    halves = b.is_const and abs(b.low).bit_count() == 1
    if halves or max(a.type.width, b.type.width) <= 53:
        return on_floats("truediv", to_float(a, Float64), to_float(b, Float64))
    return ex.make(ops.Apply("ratio", _exact_ratio, lambda a, b: a / (b or 1), format=Float64), a, b)


def rounding_error(node: Node) -> Node:
    """The sign of an integer less the float64 that is nearest to it."""

    def sign(x: Value) -> Value:
        nearest = cast(cast(x, Float64), Signed(x.type.width + 2))
        return (x > nearest) - (x < nearest)

    error = ops.Apply("rounding_error", sign, lambda x: (x > float(x)) - (x < float(x)), lambda _: (-1, 1))
    return ex.make(error, node)


def to_integer(node: Node) -> Node:
    """Rounds toward zero. The caller checks that 64 bits hold it."""
    word = Signed(64)
    return ex.make(
        ops.Apply(
            "to_integer",
            lambda x: cast(x, word, "toward_zero"),
            lambda x: int(x) if abs(x) < 2**63 else 0,
            lambda _: (word.low, word.high),
        ),
        node,
    )


def _long_division(dividend: Value | int, by: Value | int) -> tuple[Value, Value]:
    """Python's `divmod` on signals, a bit in each step."""
    a, b = _signals(dividend, by)
    turned = b < 0
    a, b = select(turned, -a, a), abs(b)
    size = select(a < 0, ~a, a)
    rest: Value | int = 0
    quotient: Value | int = 0
    for place in reversed(range(a.type.width)):
        trial = 2 * rest + size.bits(place, place + 1)
        fits = (difference := trial - b) >= 0
        rest, quotient = select(fits, difference, trial).bits(0, b.type.width), quotient << 1 | fits
    rest = select(a < 0, b - 1 - rest, rest)
    return select(a < 0, ~quotient, quotient), select(turned, -rest, rest)


def _quotients(a: Range, b: Range) -> Range:
    divisors = [n for n in (*b, -1, 1) if n and b[0] <= n <= b[1]]
    ends = [x // y for x in a for y in divisors] + [0] * (b[0] <= 0 <= b[1])
    return min(ends), max(ends)


def _remainders(a: Range, b: Range) -> Range:
    high = max(b[1] - 1, 0)
    return min(b[0] + 1, 0), min(high, a[1]) if a[0] >= 0 else high


def _division(name: str, part: int, function: Function, ranges: Function) -> ops.Apply:
    def numpy(a: Numbers, b: Numbers) -> Numbers:
        return function(a, b + (b == 0)) * (b != 0)

    return ops.Apply(
        name, lambda a, b: _long_division(a, b)[part], lambda a, b: b and function(a, b), ranges, numpy=numpy
    )


_QUOTIENT = _division("divide", 0, operator.floordiv, _quotients)
_REMAINDER = _division("remainder", 1, operator.mod, _remainders)


def divided(a: Node, b: Node, *, remainder: bool) -> Node:
    if b.is_const and b.low > 0 and b.low.bit_count() == 1:
        return ex.and_(a, b.low - 1) if remainder else ex.shr(a, b.low.bit_length() - 1)
    return ex.make(_REMAINDER if remainder else _QUOTIENT, a, b)


def call_kernel(
    kernel: Kernel, traced: Traced, output: str, args: list[Node], constants: dict[str, object]
) -> Node:
    """One output of a user's kernel. `traced` is its trace for the types of `args`, and for `constants`."""
    type, types = traced.outputs[output], list(traced.inputs.values())

    def hardware(*values: SignalLike) -> SignalLike:
        result = kernel(
            **{name: cast(v, t) for name, v, t in zip(traced.inputs, values, types, strict=True)} | constants
        )
        return list(by_name(result).values())[list(traced.outputs).index(output)]

    @functools.lru_cache(maxsize=4096)
    def evaluate(*words: int) -> float:
        inputs = {
            name: np.array([word], t.dtype) for name, word, t in zip(traced.inputs, words, types, strict=True)
        }
        return from_bits(traced.evaluate(inputs, {})[0][output], type).tolist()[0]

    def python(*values: float) -> float:
        return evaluate(
            *(
                int(to_bits(np.array(v), t)) if t.is_float else int(v)
                for v, t in zip(values, types, strict=True)
            )
        )

    format = type if type.is_float else None

    def numpy(*values: Numbers) -> Numbers:
        arrays = np.broadcast_arrays(*values)
        inputs = {
            name: to_bits(a.ravel(), t) for name, a, t in zip(traced.inputs, arrays, types, strict=True)
        }
        return from_bits(traced.evaluate(inputs, {})[0][output], type).reshape(arrays[0].shape)

    called = ops.Apply(
        kernel.name, hardware, python, lambda *_: (type.low, type.high), format, (traced, output), numpy
    )
    return ex.make(called, *args)
