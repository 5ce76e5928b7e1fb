"""What a kernel's function computes with while it is traced: scalars, complex values and arrays of them."""

from __future__ import annotations

import numbers
import operator
import typing
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NoReturn, Protocol, TypeVar, overload

import numpy as np

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node, is_shift
from tilewright.hls.kernel.arrays import ARITHMETIC, NumPyOperand, each
from tilewright.hls.kernel.precision import note_word_read
from tilewright.hls.values.plain_arrays import note_complex, note_part
from tilewright.hls.values.source import here, mistake
from tilewright.hls.values.symbolic import Function, Symbolic
from tilewright.hls.values.types import Type

MAX_SHIFT = 255
"""The largest amount that a shift by a signal may have."""
MAX_INNER_BITS = 1 << 16
"""The widest product, longest constant shift and highest bit. Sums add too few bits to need a check."""


_Other = TypeVar("_Other", contravariant=True)
_Result = TypeVar("_Result", covariant=True)


class BinaryMethod(Protocol[_Other, _Result]):
    """The type of an operator of a signal. With an array, a register or a stream, that operand decides the result."""

    @overload
    def __call__(self, other: _Other, /) -> _Result: ...
    @overload
    def __call__(self, other: object, /) -> Any: ...


class _FlagMethod(BinaryMethod["Value | float", "Value"], Protocol):
    """The type of a flag's `&`, `|` and `^`, which give a flag only if the other operand is one too."""

    @overload  # type: ignore[override]
    def __call__(self, other: Flag | bool, /) -> Flag: ...
    @overload
    def __call__(self, other: Value | float, /) -> Value: ...
    @overload
    def __call__(self, other: object, /) -> Any: ...


def _elementwise(method: Callable[..., _Result]) -> BinaryMethod[Signal | complex, _Result]:
    """Let an operator take a constant or an array on its right, and leave registers and streams to their own."""

    def apply(self: Signal, other: object) -> Any:
        if isinstance(other, Symbolic) and other.rank:
            return NotImplemented
        return each(lambda item: method(self, self.coerce(item)), self.adopt(other))

    return typing.cast(BinaryMethod, apply)


def _binary(method: Callable[..., _Result]) -> BinaryMethod[Value | float, _Result]:
    """`_elementwise`, for an operator on two `Value`s, whose right operand may also be complex."""

    def apply(self: Value, other: Signal) -> Any:
        if isinstance(other, ComplexValue):
            return getattr(ComplexValue(self, 0), method.__name__)(other)
        if other.format:
            return getattr(other.coerce(self), method.__name__)(other)
        return method(self, other)

    return _elementwise(apply)


def _reflected(function: Function) -> Any:
    return _elementwise(lambda self, other: function(other, self))


class Signal(NumPyOperand, Symbolic):
    """What real and complex values have in common."""

    __slots__ = ()

    format: Type | None = None
    """The format of a float signal, and None for fixed point."""

    def as_signal(self) -> Signal:
        return self

    def coerce(self, item: object) -> Signal:
        """`item` as a signal that can be combined with this one."""
        return scalar(item)

    def adopt(self, operand: object) -> object:
        """Converts an operand before it is put in an object array. Only floats need to."""
        return operand

    def conj(self) -> Signal:
        return self.conjugate()

    def __truediv__(self, divisor: object) -> Any:
        if isinstance(divisor, np.ndarray | list | tuple):
            return each(operator.truediv, self, self.adopt(divisor))
        if isinstance(self, ComplexValue) and self.format and not isinstance(divisor, ComplexValue | complex):
            return ComplexValue(self.real / divisor, self.imag / divisor)
        if isinstance(self, Value) and getattr(divisor, "format", None) and isinstance(divisor, Signal):
            return divisor.coerce(self) / divisor
        if not (
            isinstance(divisor, int | float | np.integer | np.floating)
            and divisor == int(divisor)
            and is_shift(int(divisor))
        ):
            self.__floordiv__(divisor)
        steps = int(divisor).bit_length() - 1
        return by_parts(lambda part: Value(part.node, part.frac + steps), self if divisor > 0 else -self)

    def __pow__(self, exponent: object) -> Any:
        if isinstance(exponent, np.ndarray | list | tuple):
            return each(operator.pow, self, exponent)
        if not isinstance(exponent, numbers.Integral) or int(exponent) < 0:
            self.__rpow__(exponent)
        if exponent < 2:
            return self if exponent else scalar(1)
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root

    def __rpow__(self, base: object) -> NoReturn:
        raise mistake("An exponent must be a whole constant, 0 or more.", "Use lookup() for other powers.")

    def __floordiv__(self, divisor: object) -> NoReturn:
        raise mistake(
            "The only division is `/` by a constant power of two, which is exact.",
            f"Multiply by a reciprocal from const() or lookup(), or use divide() from {ARITHMETIC}.",
        )

    def __mod__(self, divisor: object) -> NoReturn:
        raise mistake(
            "There is no `%` of signals.",
            f"For a power of two, mask, as in x & 3. Or else use divide() from {ARITHMETIC}.",
        )

    __rtruediv__ = __rfloordiv__ = __divmod__ = __rdivmod__ = __floordiv__
    __rmod__ = __mod__
    __radd__, __rsub__, __rmul__ = map(_reflected, (operator.add, operator.sub, operator.mul))
    __rand__, __ror__, __rxor__ = map(_reflected, (operator.and_, operator.or_, operator.xor))
    __rlshift__, __rrshift__ = map(_reflected, (operator.lshift, operator.rshift))

    @property
    def order(self) -> NoReturn:
        """Every node reads the `order` of its input, so this refuses a signal that is given in place of a stream."""
        raise mistake(
            "This takes a stream, and a kernel sees only one token.",
            "Call it in a @design function, and pass the stream that it gives to the kernel.",
        )


numbers.Number.register(Signal)

Token = Signal | np.ndarray
"""What a kernel sees of one token of any type: a signal, or an array of signals."""


class Value(Signal):
    """A real fixed-point signal. Arithmetic on it is exact: widths grow to hold every possible result."""

    __slots__ = ("frac", "node")
    __radd__: BinaryMethod[float, Value]
    __rsub__: BinaryMethod[float, Value]
    __rmul__: BinaryMethod[float, Value]

    def __init__(self, node: Node, frac: int = 0) -> None:
        self.node, self.frac = node, frac

    def __repr__(self) -> str:
        number = f" = {self.node.low / 2**self.frac}" if self.node.is_const else ""
        return f"<Value {self.type}{number}>"

    @property
    def type(self) -> Type:
        """The narrowest type that holds every value that this can have."""
        return Type.holding(self.node.low, self.node.high, self.frac)

    @property
    def raw(self) -> Value:
        """The same bits as a whole number."""
        note_word_read(self.frac)
        return Value(self.node)

    @property
    def real(self) -> Value:
        note_part()
        return self

    @property
    def imag(self) -> Value:
        note_part()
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
        note_word_read(self.frac)
        return Value(ops.field(self.node, start, stop - start, here()))

    def word(self, frac: int) -> Node:
        """This value's word with `frac` fraction bits, which must be at least as many as it has."""
        return ops.shl(self.node, frac - self.frac, here()) if frac != self.frac else self.node

    def _sum(self, other: Value, sign: int) -> Value:
        frac = max(self.frac, other.frac)
        terms = (self.node, 1 << (frac - self.frac)), (other.node, sign << (frac - other.frac))
        return Value(ops.linear(terms, 0, here()), frac)

    def _below(self, other: Value) -> Flag:
        return Flag(ops.less(*aligned(self, other)[:2], here()))

    def _bitwise(self, op: ops.Bitwise, other: Value) -> Value:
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
        kind = Flag if isinstance(self, Flag) and isinstance(other, Flag) else Value
        product = kind(ops.mul(self.node, other.node, here()), self.frac + other.frac)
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
        return Value(ops.bitwise(ops.XOR, self.node, ops.const(-1), here()), self.frac)

    @_binary
    def __and__(self, other: Value) -> Value:
        return self._bitwise(ops.AND, other)

    @_binary
    def __or__(self, other: Value) -> Value:
        return self._bitwise(ops.OR, other)

    @_binary
    def __xor__(self, other: Value) -> Value:
        return self._bitwise(ops.XOR, other)

    @_binary
    def __lshift__(self, amount: Value) -> Value:
        steps, line = _shift_amount(amount), here()
        if steps.is_const:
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
        if not steps.is_const:
            node = ops.shl(node, steps.high, line)
            for bit in reversed(range(steps.width)):
                node = ops.select(ops.field(steps, bit, 1, line), ops.shr(node, 1 << bit, line), node, line)
        exact = Value(node, self.frac + steps.high)
        return Shifted(exact) if self.frac <= 0 < exact.frac else exact

    @_binary
    def __lt__(self, other: Value) -> Flag:  # type: ignore[misc]
        return self._below(other)

    @_binary
    def __gt__(self, other: Value) -> Flag:  # type: ignore[misc]
        return other._below(self)

    @_binary
    def __le__(self, other: Value) -> Flag:  # type: ignore[misc]
        return ~other._below(self)

    @_binary
    def __ge__(self, other: Value) -> Flag:  # type: ignore[misc]
        return ~self._below(other)

    @_binary
    def __eq__(self, other: Value) -> Flag:
        return Flag(ops.equal(*aligned(self, other)[:2], here()))

    @_binary
    def __ne__(self, other: Value) -> Flag:
        return ~(self == other)

    __hash__ = Signal.__hash__


class Typed(Value):
    """A value whose type the user named. As an output it has that type, even if its range needs less."""

    __slots__ = ("named",)

    def __init__(self, node: Node, named: Type) -> None:
        super().__init__(node, named.frac)
        self.named = named


class Shifted(Value):
    """Python's `>>` of a whole number. It keeps the `exact` quotient for a `cast` to round."""

    __slots__ = ("exact",)

    def __init__(self, exact: Value) -> None:
        super().__init__(ops.rounded(exact.node, exact.frac, "floor", here()))
        self.exact = exact


class Flag(Value):
    """The 0 or 1 that a comparison gives, or an `Unsigned(1)` input. On a flag, `~` means "not"."""

    __and__: _FlagMethod
    __or__: _FlagMethod
    __xor__: _FlagMethod

    def __invert__(self) -> Flag:
        return Flag(ops.invert(self.node, here()))

    def __abs__(self) -> Flag:
        return self


def kind_of(choices: Iterable[Value]) -> type[Value]:
    """The class of a value picked from `choices`. A choice among flags, 0 and 1 is a flag."""
    choices = list(choices)
    bits = all(not choice.frac and 0 <= choice.node.low <= choice.node.high <= 1 for choice in choices)
    return Flag if bits and any(isinstance(choice, Flag) for choice in choices) else Value


class ComplexValue(Signal):
    """A complex signal, made from its real and imaginary parts."""

    __slots__ = ("_imag", "_real")
    is_complex = True

    def __init__(self, real: object, imag: object) -> None:
        self._real, self._imag = map(real_scalar, alike([real, imag]))
        note_complex()

    @property
    def real(self) -> Value:
        note_part()
        return self._real

    @property
    def imag(self) -> Value:
        note_part()
        return self._imag

    @property
    def format(self) -> Type | None:  # type: ignore[override]
        return self._real.format

    def coerce(self, item: object) -> Signal:
        return self.real.coerce(item)

    def adopt(self, operand: object) -> object:
        return self.real.adopt(operand)

    def __repr__(self) -> str:
        return f"<ComplexValue {self.real}, {self.imag}>"

    def conjugate(self) -> ComplexValue:
        return ComplexValue(floored(self.real), -self.imag)

    def __neg__(self) -> ComplexValue:
        return ComplexValue(-self.real, -self.imag)

    @_elementwise
    def __add__(self, other: Signal) -> ComplexValue:
        return ComplexValue(self.real + other.real, self.imag + other.imag)

    @_elementwise
    def __sub__(self, other: Signal) -> ComplexValue:
        return ComplexValue(self.real - other.real, self.imag - other.imag)

    @_elementwise
    def __mul__(self, other: Signal) -> ComplexValue:
        if not isinstance(other, ComplexValue):
            return ComplexValue(self.real * other, self.imag * other)
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return ComplexValue(a * c - b * d, a * d + b * c)

    @_elementwise
    def __lshift__(self, amount: Signal) -> ComplexValue:
        return ComplexValue(self.real << real_scalar(amount), self.imag << amount)

    @_elementwise
    def __rshift__(self, amount: Signal) -> ComplexValue:
        return ComplexValue(self.real >> real_scalar(amount), self.imag >> amount)

    @_elementwise
    def __eq__(self, other: Signal) -> Flag:
        return (self.real == other.real) & (self.imag == other.imag)

    @_elementwise
    def __ne__(self, other: Signal) -> Flag:
        return ~(self == other)

    def _real_only(self, *_: object) -> Value:
        return real_scalar(self)

    __lt__ = __le__ = __gt__ = __ge__ = __abs__ = __invert__ = __and__ = __or__ = __xor__ = _real_only
    __hash__ = Signal.__hash__


@overload
def scalar(item: bool) -> Flag: ...
@overload
def scalar(item: int) -> Value: ...
@overload
def scalar(item: object) -> Signal: ...
def scalar(item: object) -> Signal:
    """A signal, a register or a number as a signal."""
    if isinstance(item, Signal):
        return item
    if isinstance(item, Symbolic):
        return scalar(item.as_signal())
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
    raise mistake(
        f"A kernel cannot compute with {'None' if item is None else f'a {type(item).__name__}'} here.",
        "Use signals, whole numbers, const() values, or arrays of them.",
    )


def unrounded(item: object) -> object:
    """If `item` is the result of `>>`, the exact quotient from before the low bits were dropped."""
    if isinstance(item, ComplexValue) and (isinstance(item.real, Shifted) or isinstance(item.imag, Shifted)):
        return ComplexValue(unrounded(item.real), unrounded(item.imag))
    return item.exact if isinstance(item, Shifted) else item


def floored(item: object) -> object:
    """Forgets the bits that `>>` dropped from `item`, so that a later `cast` cannot round with them."""
    if unrounded(item) is item:
        return item
    return by_parts(lambda part: Value(part.node, part.frac), item)


def real_scalar(item: object) -> Value:
    """`item` as a real signal. A float passes too, so a caller that needs fixed point checks `format`."""
    value = scalar(item)
    if isinstance(value, ComplexValue):
        raise mistake("This operation needs a real value, not a complex one.", "Apply it to .real and .imag.")
    return typing.cast(Value, value)


def aligned(a: Value, b: Value) -> tuple[Node, Node, int]:
    """The words of two values with their binary points in line, and where that point is."""
    frac = max(a.frac, b.frac)
    return a.word(frac), b.word(frac), frac


def alike(items: Sequence[object]) -> list[Any]:
    """`items` as signals: all fixed point, or if any is a float, all in the widest float format among them."""
    floats = [item for item in items if isinstance(item, Signal) and item.format]
    if not floats:
        return [scalar(item) for item in items]
    for _ in range(2):
        # NumPy's scalars may widen the format further, which takes a second pass.
        widest = max(floats, key=lambda item: item.format.bits if item.format else 0)
        items = floats = [widest.coerce(item) for item in items]
    return floats


def by_parts(function: Callable[..., Value], *operands: object) -> Any:
    """Apply a function of real scalars to the real parts, and to the imaginary parts if there are any."""
    values = alike(operands)
    if not any(isinstance(value, ComplexValue) for value in values):
        return function(*values)
    return ComplexValue(function(*(v.real for v in values)), function(*(v.imag for v in values)))


def moved(function: Callable[..., Value], *operands: object) -> Any:
    """`by_parts`, for a function that only picks or holds values, and so can do that to a float's bits."""

    def on_words(*parts: Any) -> Any:
        if parts[0].format:
            return parts[0].with_bits(function(*(part.raw for part in parts)))
        return function(*parts)

    return by_parts(on_words, *operands)


@overload
def choose(condition: object, if_true: Flag, if_false: Flag) -> Flag: ...
@overload
def choose(condition: object, if_true: Value | int, if_false: Value | int) -> Value: ...
@overload
def choose(condition: object, if_true: object, if_false: object) -> Any: ...
def choose(condition: object, if_true: object, if_false: object) -> Any:
    test = real_scalar(condition)
    flag = test.node if 0 <= test.node.low <= test.node.high <= 1 and not test.format else (test != 0).node

    def part(a: Value, b: Value) -> Value:
        first, second, frac = aligned(a, b)
        return kind_of((a, b))(ops.select(flag, first, second, here()), frac)

    return moved(part, if_true, if_false)


def _extreme(pick: Callable[[int, int], int], a: object, b: object) -> Value:
    a, b = map(real_scalar, alike([a, b]))
    if a.format:
        return typing.cast(Any, a).extreme(b, largest=pick is max)
    first, second, frac = aligned(a, b)
    return kind_of((a, b))(ops.extreme(pick, first, second, here()), frac)


def smaller(a: object, b: object) -> Value:
    return _extreme(min, a, b)


def larger(a: object, b: object) -> Value:
    return _extreme(max, a, b)


def _shift_amount(amount: Value) -> Node:
    node = amount.node
    most = MAX_INNER_BITS if node.is_const else MAX_SHIFT
    if amount.frac or node.low < 0 or node.high > most:
        found = node.low if node.is_const and not amount.frac else f"a {amount.type}"
        raise mistake(
            f"A shift needs a whole amount from 0 to {most}, not {found}.",
            "Shift the other way, or narrow the amount, as in cast(amount, Unsigned(5)).",
        )
    return node
