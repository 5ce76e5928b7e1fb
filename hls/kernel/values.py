"""What a kernel's function computes with while it is traced: scalars, complex values and arrays of them."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tilewright.hls.kernel import ops
from tilewright.hls.kernel.graph import Node, Op, is_shift
from tilewright.hls.kernel.refusals import Refusing, no_hardware, no_signal
from tilewright.hls.kernel.source import here, mistake
from tilewright.hls.types import Type

MAX_SHIFT = 255
"""The largest amount that a shift by a signal may have."""
MAX_INNER_BITS = 1 << 16
"""The widest product, longest constant shift and highest bit. Sums add too few bits to need a check."""


def _binary(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """Let an operator on two `Value`s take a constant, a complex value or an array on its right."""

    def apply(self: Value, other: Any) -> Any:
        if isinstance(other, np.ndarray | list | tuple):
            return each(lambda item: apply(self, item), other)
        other = scalar(other)
        if isinstance(other, ComplexValue):
            return getattr(ComplexValue(self, 0), method.__name__)(other)
        return method(self, other)

    return apply


def _reflected(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: each(lambda item: function(scalar(item), self), other)


class _Traced(Refusing):
    """What real and complex values have in common."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        arrays = [objects(arg).view(Array) if isinstance(arg, _Traced) else arg for arg in args]
        if not any(isinstance(arg, Array) for arg in arrays):
            return function._implementation(*args, **options)
        result = function(*arrays, **options)
        return result.item() if isinstance(result, Array) and not result.ndim else result

    def __pos__(self) -> Any:
        return self

    def __truediv__(self: Any, divisor: Any) -> Any:
        if not (isinstance(divisor, numbers.Integral) and is_shift(int(divisor))):
            self.__floordiv__(divisor)
        return (self if divisor > 0 else -self) >> (int(divisor).bit_length() - 1)

    def __pow__(self: Any, exponent: Any) -> Any:
        if not isinstance(exponent, int) or exponent < 0:
            raise mistake(
                "An exponent must be a whole constant, 0 or more.", "Use lookup() for other powers."
            )
        if exponent < 2:
            return self if exponent else scalar(1)
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root

    __radd__, __rsub__, __rmul__ = map(_reflected, (operator.add, operator.sub, operator.mul))


class Value(_Traced):
    """A real fixed-point signal. Arithmetic on it is exact: widths grow to hold every possible result."""

    __slots__ = ("frac", "node")

    def __init__(self, node: Node, frac: int = 0) -> None:
        self.node, self.frac = node, frac

    def __repr__(self) -> str:
        number = f" = {self.node.low / 2**self.frac}" if self.node.op is Op.CONST else ""
        return f"<Value {self.type}{number}>"

    @property
    def type(self) -> Type:
        """The narrowest type that holds every value that this can have."""
        return Type.holding(self.node.low, self.node.high, self.frac)

    @property
    def raw(self) -> Value:
        """The same bits as a whole number."""
        return Value(self.node)

    @property
    def real(self) -> Value:
        return self

    @property
    def imag(self) -> Value:
        return Value(ops.const(0), self.frac)

    def conjugate(self) -> Value:
        return self

    def bits(self, start: int, stop: int) -> Value:
        """Bits `start` to `stop - 1` of the two's complement word, as an unsigned whole number."""
        if not 0 <= start < stop <= MAX_INNER_BITS:
            raise mistake(
                f"Bits {start} up to {stop} are no bits.",
                f"Give 0 <= start < stop <= {MAX_INNER_BITS}, as in bits(0, 8).",
            )
        return Value(ops.field(self.node, start, stop - start, here()))

    def word(self, frac: int) -> Node:
        """The word that stands for this value with `frac` fraction bits: no fewer than it has."""
        return ops.shl(self.node, frac - self.frac, here()) if frac != self.frac else self.node

    def _sum(self, other: Value, sign: int) -> Value:
        frac = max(self.frac, other.frac)
        terms = (self.node, 1 << (frac - self.frac)), (other.node, sign << (frac - other.frac))
        return Value(ops.linear(terms, 0, here()), frac)

    def _below(self, other: Value) -> Flag:
        return Flag(ops.less(*aligned(self, other)[:2], here()))

    def _bitwise(self, op: Op, other: Value) -> Value:
        a, b, frac = aligned(self, other)
        kind = Flag if isinstance(self, Flag) and isinstance(other, Flag) else Value
        return kind(ops.bitwise(op, a, b, here()), frac)

    @_binary
    def __add__(self, other: Value) -> Value:
        return self._sum(other, 1)

    @_binary
    def __sub__(self, other: Value) -> Value:
        return self._sum(other, -1)

    @_binary
    def __mul__(self, other: Value) -> Value:
        product = Value(ops.mul(self.node, other.node, here()), self.frac + other.frac)
        if (bits := max(product.node.width, abs(product.frac))) > MAX_INNER_BITS:
            raise mistake(
                f"This product needs {bits:,} bits, and may have {MAX_INNER_BITS:,}.",
                "Narrow its factors with cast().",
            )
        return product

    def __neg__(self) -> Value:
        return Value(ops.linear([(self.node, -1)], 0, here()), self.frac)

    def __abs__(self) -> Value:
        return Value(ops.absolute(self.node, here()), self.frac)

    def __invert__(self) -> Value:
        return Value(ops.bitwise(Op.XOR, self.node, ops.const(-1), here()), self.frac)

    @_binary
    def __and__(self, other: Value) -> Value:
        return self._bitwise(Op.AND, other)

    @_binary
    def __or__(self, other: Value) -> Value:
        return self._bitwise(Op.OR, other)

    @_binary
    def __xor__(self, other: Value) -> Value:
        return self._bitwise(Op.XOR, other)

    @_binary
    def __lshift__(self, amount: Value) -> Value:
        steps, line = _shift_amount(amount), here()
        if steps.op is Op.CONST:
            return Value(ops.shl(self.node, steps.low, line), self.frac)
        node = self.node
        for bit in range(steps.width):
            node = ops.select(ops.field(steps, bit, 1, line), ops.shl(node, 1 << bit, line), node, line)
        ends = [end << n for end in (self.node.low, self.node.high) for n in (steps.low, steps.high)]
        return Value(ops.within(node, min(ends), max(ends)), self.frac)

    @_binary
    def __rshift__(self, amount: Value) -> Value:
        steps, line = _shift_amount(amount), here()
        node = self.node
        if steps.op is not Op.CONST:
            node = ops.shl(node, steps.high, line)
            for bit in reversed(range(steps.width)):
                node = ops.select(ops.field(steps, bit, 1, line), ops.shr(node, 1 << bit, line), node, line)
        return Value(node, self.frac + steps.high)

    @_binary
    def __lt__(self, other: Value) -> Flag:
        return self._below(other)

    @_binary
    def __gt__(self, other: Value) -> Flag:
        return other._below(self)

    @_binary
    def __le__(self, other: Value) -> Flag:
        return ~other._below(self)

    @_binary
    def __ge__(self, other: Value) -> Flag:
        return ~self._below(other)

    @_binary
    def __eq__(self, other: Value) -> Flag:
        return Flag(ops.equal(*aligned(self, other)[:2], here()))

    @_binary
    def __ne__(self, other: Value) -> Flag:
        return ~(self == other)

    __rand__, __ror__, __rxor__ = map(_reflected, (operator.and_, operator.or_, operator.xor))
    __rlshift__, __rrshift__ = map(_reflected, (operator.lshift, operator.rshift))


class Typed(Value):
    """A value whose type the user named. As an output it has that type, even if its range needs less."""

    __slots__ = ("named",)

    def __init__(self, node: Node, named: Type) -> None:
        super().__init__(node, named.frac)
        self.named = named


class Flag(Value):
    """The 0 or 1 that a comparison gives, or an `Unsigned(1)` input. On a flag, `~` means "not"."""

    def __invert__(self) -> Flag:
        return Flag(ops.invert(self.node, here()))


def _complex(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda self, other: each(lambda item: method(self, scalar(item)), other)


class ComplexValue(_Traced):
    """A complex fixed-point signal, made from its real and imaginary parts."""

    __slots__ = ("imag", "real")

    def __init__(self, real: Any, imag: Any) -> None:
        self.real, self.imag = real_scalar(real), real_scalar(imag)

    def __repr__(self) -> str:
        return f"<ComplexValue {self.real}, {self.imag}>"

    def conjugate(self) -> ComplexValue:
        return ComplexValue(self.real, -self.imag)

    conj = conjugate

    def __neg__(self) -> ComplexValue:
        return ComplexValue(-self.real, -self.imag)

    @_complex
    def __add__(self, other: Any) -> ComplexValue:
        return ComplexValue(self.real + other.real, self.imag + other.imag)

    @_complex
    def __sub__(self, other: Any) -> ComplexValue:
        return ComplexValue(self.real - other.real, self.imag - other.imag)

    @_complex
    def __mul__(self, other: Any) -> ComplexValue:
        if isinstance(other, Value):
            return ComplexValue(self.real * other, self.imag * other)
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return ComplexValue(a * c - b * d, a * d + b * c)

    @_complex
    def __lshift__(self, amount: Any) -> ComplexValue:
        return ComplexValue(self.real << real_scalar(amount), self.imag << amount)

    @_complex
    def __rshift__(self, amount: Any) -> ComplexValue:
        return ComplexValue(self.real >> real_scalar(amount), self.imag >> amount)

    @_complex
    def __eq__(self, other: Any) -> Flag:
        return (self.real == other.real) & (self.imag == other.imag)

    @_complex
    def __ne__(self, other: Any) -> Flag:
        return ~(self == other)

    def _real_only(self, *_: Any) -> Any:
        return real_scalar(self)

    __lt__ = __le__ = __gt__ = __ge__ = __abs__ = __invert__ = __and__ = __or__ = __xor__ = _real_only


class Array(np.ndarray):
    """A NumPy object array of signals, on which comparisons, `max` and the like give signals too."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return _ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where and len(args) == 3:
            return each(choose, *args)
        result = super().__array_function__(function, types, args, options)
        return _as_array(result)

    @property  # type: ignore[misc]
    def real(self) -> Any:
        return each(lambda item: item.real, self)

    @property  # type: ignore[misc]
    def imag(self) -> Any:
        return each(lambda item: item.imag, self)

    def conj(self) -> Any:
        return each(lambda item: item.conjugate(), self)

    conjugate = conj


def scalar(item: Any) -> Any:
    """`item` as a `Value` or a `ComplexValue`."""
    if isinstance(item, _Traced):
        return item
    if isinstance(item, bool | np.bool_):
        return Flag(ops.const(int(item)))
    if isinstance(item, int | np.integer):
        return Value(ops.const(int(item)))
    if isinstance(item, float | np.floating):
        if float(item).is_integer():
            return Value(ops.const(int(item)))
        whole = int(abs(float(item))).bit_length() if np.isfinite(item) else 0
        raise mistake(
            f"The constant {float(item)} has no fixed-point format.",
            f"Give it one, as in const({float(item)}, Signed(16, {15 - whole})).",
        )
    if isinstance(item, complex | np.complexfloating):
        return ComplexValue(item.real, item.imag)
    raise no_signal(item)


def real_scalar(item: Any) -> Value:
    value = scalar(item)
    if isinstance(value, ComplexValue):
        raise mistake("This operation needs a real value, not a complex one.", "Apply it to .real and .imag.")
    return value


def aligned(a: Value, b: Value) -> tuple[Node, Node, int]:
    """The words of two values with their binary points in line, and where that point is."""
    frac = max(a.frac, b.frac)
    return a.word(frac), b.word(frac), frac


def objects(items: Any) -> np.ndarray:
    """A scalar, nested sequences or an array, as a plain object array."""
    return np.asarray(items, dtype=object)


def each(function: Callable[..., Any], *operands: Any) -> Any:
    """Apply a function of scalars to operands that may be arrays, with NumPy's broadcasting."""
    if not any(isinstance(operand, np.ndarray | list | tuple) for operand in operands):
        return function(*operands)
    arrays = [objects(operand) for operand in operands]
    try:
        np.broadcast_shapes(*(array.shape for array in arrays))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise mistake(f"The shapes {shapes} do not match.", "Slice or reshape one of them.") from None
    return _as_array(np.frompyfunc(function, len(arrays), 1)(*arrays))


def by_parts(function: Callable[..., Value], *operands: Any) -> Any:
    """Apply a function of real scalars to the real parts, and to the imaginary parts if there are any."""
    values = [scalar(operand) for operand in operands]
    if not any(isinstance(value, ComplexValue) for value in values):
        return function(*values)
    return ComplexValue(function(*(v.real for v in values)), function(*(v.imag for v in values)))


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    test = real_scalar(condition)
    flag = test.node if test.node.low >= 0 and test.node.high <= 1 else (test != 0).node

    def part(a: Value, b: Value) -> Value:
        first, second, frac = aligned(a, b)
        kind = Flag if isinstance(a, Flag) and isinstance(b, Flag) else Value
        return kind(ops.select(flag, first, second, here()), frac)

    return by_parts(part, if_true, if_false)


def smaller(a: Any, b: Any) -> Value:
    first, second, frac = aligned(real_scalar(a), real_scalar(b))
    return Value(ops.extreme(min, first, second, here()), frac)


def larger(a: Any, b: Any) -> Value:
    first, second, frac = aligned(real_scalar(a), real_scalar(b))
    return Value(ops.extreme(max, first, second, here()), frac)


def _shift_amount(amount: Value) -> Node:
    node = amount.node
    most = MAX_INNER_BITS if node.op is Op.CONST else MAX_SHIFT
    if amount.frac or node.low < 0 or node.high > most:
        found = node.low if node.op is Op.CONST and not amount.frac else f"a {amount.type}"
        raise mistake(
            f"A shift needs a whole amount from 0 to {most}, not {found}.",
            "Shift the other way, or narrow the amount, as in cast(amount, Unsigned(5)).",
        )
    return node


def _as_array(result: Any) -> Any:
    return result.view(Array) if isinstance(result, np.ndarray) and result.dtype == object else result


_ON_SIGNALS: dict[str, Callable[..., Any]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "minimum": smaller,
    "maximum": larger,
    "clip": lambda value, low, high: smaller(larger(value, low), high),
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "logical_not": lambda a: a == 0,
}
"""The ufuncs whose loops for objects would ask for a Python truth value."""

_AS_THEY_ARE = frozenset(
    "add subtract multiply matmul negative positive absolute square power conjugate divide floor_divide "
    "remainder left_shift right_shift bitwise_and bitwise_or bitwise_xor invert".split()
)


def _ufunc(ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    arrays = [objects(item) for item in inputs]
    if "out" in options:
        options["out"] = tuple(np.asarray(array) for array in options["out"])
    if function := _ON_SIGNALS.get(ufunc.__name__):
        if method == "reduce":
            return _reduce(function, arrays[0], options.get("axis", 0), options.get("keepdims", False))
        ufunc = np.frompyfunc(function, ufunc.nin, 1)
    elif ufunc.__name__ not in _AS_THEY_ARE:
        raise no_hardware(ufunc.__name__)
    try:
        return _as_array(getattr(ufunc, method)(*arrays, **options))
    except ValueError:
        shapes = " and ".join(str(array.shape) for array in arrays)
        raise mistake(
            f"The shapes {shapes} do not suit numpy.{ufunc.__name__}.", "Slice or reshape one of them."
        ) from None


def _reduce(function: Callable[..., Any], array: np.ndarray, axis: Any, keepdims: bool) -> Any:
    """A reduction as a balanced tree."""
    axes = tuple(range(array.ndim)) if axis is None else tuple(np.atleast_1d(axis))
    moved = np.moveaxis(array, axes, range(len(axes)))
    layer = list(moved.reshape(-1, *moved.shape[len(axes) :]))
    while len(layer) > 1:
        odd = layer[len(layer) // 2 * 2 :]
        layer = [each(function, a, b) for a, b in zip(layer[::2], layer[1::2], strict=False)] + odd
    return _as_array(np.expand_dims(objects(layer[0]), axes) if keepdims else layer[0])
