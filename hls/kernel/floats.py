"""Float signals. Each is the integer of its bits, and each operator a call of a shared kernel from `softfloat`."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NoReturn, TypeVar, cast

import numpy as np

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node, Numbers
from tilewright.hls.kernel import softfloat
from tilewright.hls.kernel.arrays import each
from tilewright.hls.kernel.calls import CallResult, KernelCall
from tilewright.hls.kernel.traced import Traced
from tilewright.hls.kernel.values import BinaryMethod, ComplexValue, Flag, Signal, Value, choose
from tilewright.hls.values.ieee import from_bits, native_dtype, to_bits
from tilewright.hls.values.plain_arrays import note_part
from tilewright.hls.values.source import built_in, here, mistake
from tilewright.hls.values.symbolic import Function, Symbolic
from tilewright.hls.values.types import Float, Float64, Type, Unsigned

MOST_DOUBLINGS = 4
"""A product with a greater power of two takes a multiplier, which is then no larger."""
_Result = TypeVar("_Result")
_Method = BinaryMethod["FloatValue | float", _Result]
_NUMPY: dict[Function, Function] = {
    softfloat.add: np.add,
    softfloat.multiply: np.multiply,
    softfloat.divide: np.divide,
    softfloat.square_root: np.sqrt,
}


def _in_numpy(function: Function, type: Type) -> Callable[[Sequence[Numbers]], Numbers] | None:
    """A model of the operator in NumPy. It may round twice, which is harmless if the first is over twice as precise."""
    dtype = native_dtype(type) or (
        np.dtype(np.float64) if type.fraction <= 24 and type.exponent <= 9 else None
    )
    if function not in _NUMPY or dtype is None:
        return None

    def model(args: Sequence[Numbers]) -> Numbers:
        words = [np.asarray(arg).astype(type.dtype) for arg in args]
        if not type.subnormals:
            words = [np.where(w & type.infinity, w, w & type.sign_bit) for w in words]
        with np.errstate(all="ignore"):
            result = _NUMPY[function](*(from_bits(word, type).astype(dtype) for word in words))
        return to_bits(result, type, flush=not type.subnormals)

    return model


@functools.cache
def operator_body(function: Function, type: Type, *operands: Type, source: Type | None = None) -> Traced:
    """The shared kernel that gives a `type` from words of `operands`."""
    inputs = dict(zip("abc", operands, strict=False))

    def traced() -> Value:
        words = [
            Value(Node(ops.Input(name), (), each.low, each.high, here())) for name, each in inputs.items()
        ]
        return function(type, *[source] * bool(source), *words)

    result = built_in(traced)
    name = f"{function.__name__}_e{type.exponent}f{type.fraction}"
    return Traced(
        name, inputs, {}, {"y": Unsigned(type.width)}, [result.node], model=_in_numpy(function, type)
    )


def _call(body: Traced, type: Type, *words: Node) -> FloatValue:
    call = KernelCall(body)
    if all(word.is_const for word in words):
        return FloatValue(ops.const(call.compute([word.low for word in words])[0]), type)
    return FloatValue(Node(CallResult(0), [Node(call, words, 0, 1, here())], 0, type.high, here()), type)


def calculate(function: Function, *operands: object) -> FloatValue:
    """One of `softfloat`'s operators, in the format that holds all of `operands`."""
    values = FloatValue.alike(operands)
    type = values[0].format
    return _call(
        operator_body(function, type, *[Unsigned(type.width)] * len(values)), type, *(v.node for v in values)
    )


def _operator(method: Callable[..., _Result], *, reflected: bool = False) -> _Method[_Result]:
    def on_scalars(self: FloatValue, other: object) -> object:
        if isinstance(other, ComplexValue | complex | np.complexfloating):
            name = f"__{'r' * reflected}{method.__name__.strip('_')}__"
            if name in ("__mul__", "__rmul__"):
                return self.coerce(other) * self
            return getattr(ComplexValue(self, 0), name)(other)
        return method(*FloatValue.alike([other, self] if reflected else [self, other]))

    def apply(self: FloatValue, other: object) -> Any:
        if isinstance(other, Symbolic) and other.rank:
            return NotImplemented
        return each(functools.partial(on_scalars, self), self.adopt(other))

    return cast(BinaryMethod, apply)


def _both(method: Callable[..., _Result]) -> tuple[_Method[_Result], _Method[_Result]]:
    return _operator(method), _operator(method, reflected=True)


class FloatValue(Signal):
    """A floating-point signal. Each operation on it rounds to its `format`, as IEEE 754 says."""

    __slots__ = ("format", "node")
    format: Type

    def __init__(self, node: Node, format: Type) -> None:
        self.node, self.format = node, format

    def __repr__(self) -> str:
        return f"<FloatValue {self.format}{f' = {self.number}' if self.node.is_const else ''}>"

    @classmethod
    def of(cls, item: object, type: Type) -> FloatValue:
        """The value of `type` nearest to a number, a fixed-point signal or a float one."""
        type = type.scalar
        if isinstance(item, FloatValue):
            if item.format == type:
                return item
            return _call(
                operator_body(softfloat.convert, type, Unsigned(item.format.width), source=item.format),
                type,
                item.node,
            )
        if isinstance(item, Flag):
            return choose(item, cls.of(1.0, type), cls.of(0.0, type))
        if isinstance(item, Value):
            return scaled(item, 0, type)
        if isinstance(item, numbers.Integral | np.bool_):
            return scaled(Value(ops.const(int(item))), 0, type)
        if not isinstance(item, float | np.floating | Fraction):
            raise mistake(
                f"A float cannot be made of a {item.__class__.__name__}.", "Use a real number or signal."
            )
        return cls(ops.const(int(to_bits(np.array(float(item)), type))), type)

    @classmethod
    def alike(cls, items: Sequence[object]) -> list[FloatValue]:
        """`items` in the widest of their formats. Python's numbers and flags take that format, as in NumPy."""
        items = [from_numpy(item) for item in items]
        formats = {item.format for item in items if isinstance(item, FloatValue)} or {Float64}
        widest = max(formats, key=lambda each: (each.exponent + each.fraction, each.subnormals))
        if any(each.exponent > widest.exponent or each.fraction > widest.fraction for each in formats):
            shown = " and ".join(sorted(map(str, formats)))
            raise mistake(f"Of {shown}, neither holds the other.", "Choose a format with cast().")
        for item in items:
            if isinstance(item, Value) and not isinstance(item, Flag) and not item.node.is_const:
                raise mistake(f"This mixes a {widest} with a {item.type}.", f"Write cast(value, {widest}).")
        return [cls.of(item, widest) for item in items]

    def coerce(self, item: object) -> FloatValue | ComplexValue:
        if isinstance(item, ComplexValue | complex | np.complexfloating):
            return ComplexValue(*self.alike([item.real, item.imag, self])[:2])
        return self.alike([item, self])[0]

    def adopt(self, operand: object) -> object:
        """NumPy's numbers keep a format of their own, which an object array would forget."""
        if isinstance(operand, list | tuple):
            return [self.adopt(item) for item in operand]
        if not isinstance(operand, np.ndarray | np.number) or operand.dtype.kind not in "iufc":
            return operand
        values = [
            ComplexValue(*map(from_numpy, (n.real, n.imag))) if n.dtype.kind == "c" else from_numpy(n)
            for n in operand.flat
        ]
        return np.array(values, object).reshape(operand.shape)[()]

    @property
    def type(self) -> Type:
        return self.format

    @property
    def raw(self) -> Value:
        """Its bits, as an unsigned whole number."""
        return Value(self.node)

    @property
    def number(self) -> float | None:
        """Its value, if it is a constant."""
        return float(from_bits(np.array(self.node.low), self.format)) if self.node.is_const else None

    @property
    def parts(self) -> softfloat.Unpacked:
        return softfloat.unpack(self.raw, self.format)

    @property
    def real(self) -> FloatValue:
        note_part()
        return self

    @property
    def imag(self) -> FloatValue:
        note_part()
        return FloatValue(ops.const(0), self.format)

    def conjugate(self) -> FloatValue:
        return self

    def with_bits(self, word: Value) -> FloatValue:
        return FloatValue(word.node, self.format)

    def __neg__(self) -> FloatValue:
        return self.with_bits(self.raw ^ self.format.sign_bit)

    def __abs__(self) -> FloatValue:
        return self.with_bits(self.raw & (self.format.sign_bit - 1))

    def add(self, other: FloatValue) -> FloatValue:
        for zero, value in ((self, other), (other, self)):
            if zero.number == 0 and value.number is None:
                # Python's `sum` starts by adding 0. That can change only a zero's sign, so it needs no adder.
                x = value.parts
                size = choose(x.zero, value.raw & zero.raw & self.format.sign_bit, value.raw)
                return self.with_bits(choose(x.nan, self.format.nan, size))
        return calculate(softfloat.add, self, other)

    def sub(self, other: FloatValue) -> FloatValue:
        return self.add(-other)

    def mul(self, other: FloatValue) -> FloatValue:
        for factor, value in ((self, other), (other, self)):
            size, power = math.frexp(factor.number or 0)
            is_plain = value.number is None and value.format == factor.format and value.format.subnormals
            if is_plain and abs(size) == 0.5 and power - 1 <= MOST_DOUBLINGS:
                return value.with_bits(
                    softfloat.scale(value.format, (value if size > 0 else -value).raw, power - 1)
                )
        return calculate(softfloat.multiply, self, other)

    def truediv(self, other: FloatValue) -> FloatValue:
        if other.number and abs(np.frexp(other.number)[0]) == 0.5:
            inverse = FloatValue.of(1 / other.number, self.format)
            if (inverse.number or 0) * other.number == 1 and all(
                v.node.low & self.format.infinity for v in (inverse, other)
            ):
                return self.mul(inverse)
        return calculate(softfloat.divide, self, other)

    def lt(self, other: FloatValue) -> Flag:
        return softfloat.compare(self.format, self.raw, other.raw)[0]

    def le(self, other: FloatValue) -> Flag:
        less, equal = softfloat.compare(self.format, self.raw, other.raw)
        return less | equal

    def eq(self, other: FloatValue) -> Flag:
        return softfloat.compare(self.format, self.raw, other.raw)[1]

    def ne(self, other: FloatValue) -> Flag:
        return ~self.eq(other)

    def extreme(self, other: FloatValue, *, largest: bool) -> FloatValue:
        """The larger or the smaller of two floats, or NaN if either is NaN. -0 counts as less than 0."""
        below = softfloat.ordered_key(self.format, self.raw) < softfloat.ordered_key(self.format, other.raw)
        chosen = choose(below ^ largest, self.raw, other.raw)
        return self.with_bits(choose(self.parts.nan | other.parts.nan, self.format.nan, chosen))

    __add__, __radd__ = _both(add)
    __sub__, __rsub__ = _both(sub)
    __mul__, __rmul__ = _both(mul)
    __truediv__, __rtruediv__ = _both(truediv)
    __lt__, __gt__ = _both(lt)
    __le__, __ge__ = _both(le)
    __eq__, __ne__ = _operator(eq), _operator(ne)
    __hash__ = Signal.__hash__

    def __pow__(self, exponent: object) -> FloatValue:
        if not isinstance(exponent, int | float) or exponent not in (1, 2):
            raise mistake(
                "Only a float's square rounds as Python's `**` does.",
                "Write the products out, or use sqrt().",
            )
        return self * self if exponent == 2 else self

    def _whole_only(self, *_: object) -> NoReturn:
        raise mistake(
            f"A {self.format} has no bit operations, `//` or `%`.",
            "Multiply by a power of two, cast() it, or use x.raw.",
        )

    __and__ = __or__ = __xor__ = __rand__ = __ror__ = __rxor__ = __invert__ = _whole_only
    __lshift__ = __rshift__ = __rlshift__ = __rrshift__ = _whole_only
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _whole_only


def from_numpy(item: object) -> object:
    """A NumPy scalar as a constant of the float format that NumPy would compute with."""
    if not isinstance(item, np.integer | np.floating):
        return item
    facts = np.finfo(np.result_type(item.dtype, np.float16))
    return FloatValue.of(item, Float(facts.nexp, facts.nmant))


def scaled(value: Value, exponent: Value | int, type: Type) -> FloatValue:
    """The fixed-point `value` times `2**exponent`, rounded once."""
    scale = Value(ops.const(0)) + exponent - value.frac
    words = value.raw, scale
    return _call(
        operator_body(softfloat.from_fixed, type, *(word.type for word in words)),
        type,
        *(w.node for w in words),
    )
