"""What a kernel's function computes with while it is traced: scalars, complex values and arrays of them."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import NoReturn

import numpy as np

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node, is_shift
from tilewright.hls.kernel.arrays import ARITHMETIC, NumPyOperand, each
from tilewright.hls.kernel.precision import note_word_read
from tilewright.hls.values.plain_arrays import note_complex, note_part
from tilewright.hls.values.source import here, mistake
from tilewright.hls.values.symbolic import Function, Symbolic, Traceable
from tilewright.hls.values.types import Type

MAX_SHIFT = 255
"""The largest amount that a shift by a signal may have."""
MAX_INNER_BITS = 1 << 16
"""The widest product, longest constant shift and highest bit. Sums add too few bits to need a check."""


def _elementwise(method: Function) -> Function:
    """Let an operator take a constant or an array on its right, and leave registers and streams to their own."""

    def apply(self: Signal, other: Traceable) -> Traceable:
        if isinstance(other, Symbolic) and other.rank:
            return NotImplemented
        return each(lambda item: method(self, self.coerce(item)), self.adopt(other))

    return apply


def _binary(method: Function) -> Function:
    """`_elementwise`, for an operator on two `Value`s, whose right operand may also be complex."""

    def apply(self: Value, other: Signal) -> Traceable:
        if isinstance(other, ComplexValue):
            return getattr(ComplexValue(self, 0), method.__name__)(other)
        if other.format:
            return getattr(other.coerce(self), method.__name__)(other)
        return method(self, other)

    return _elementwise(apply)


def _reflected(function: Function) -> Function:
    return _elementwise(lambda self, other: function(other, self))


class Signal(NumPyOperand, Symbolic):
    """What real and complex values have in common."""

    __slots__ = ()

    format: Type | None = None
    """That of a float."""

    def as_signal(self) -> Signal:
        return self

    def coerce(self, item: Traceable) -> Traceable:
        """`item` as a signal that can stand beside this one."""
        return scalar(item)

    def adopt(self, operand: Traceable) -> Traceable:
        """An operand, before it is put in an object array."""
        return operand

    def conj(self) -> Traceable:
        return self.conjugate()

    def __truediv__(self, divisor: Traceable) -> Traceable:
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

    def __pow__(self, exponent: Traceable) -> Traceable:
        if isinstance(exponent, np.ndarray | list | tuple):
            return each(operator.pow, self, exponent)
        if not isinstance(exponent, numbers.Integral) or int(exponent) < 0:
            self.__rpow__(exponent)
        if exponent < 2:
            return self if exponent else scalar(1)
        root = self ** (exponent // 2)
        return root * root * self if exponent % 2 else root * root

    def __rpow__(self, base: Traceable) -> NoReturn:
        raise mistake("An exponent must be a whole constant, 0 or more.", "Use lookup() for other powers.")

    def __floordiv__(self, divisor: Traceable) -> NoReturn:
        raise mistake(
            "The only division is `/` by a constant power of two, which is exact.",
            f"Multiply by a reciprocal from const() or lookup(), or use divide() from {ARITHMETIC}.",
        )

    def __mod__(self, divisor: Traceable) -> NoReturn:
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
        """What every node asks of its stream."""
        raise mistake(
            "This takes a stream, and a kernel sees only one token.",
            "Call it in a @design function, and pass the stream that it gives to the kernel.",
        )


numbers.Number.register(Signal)


class Value(Signal):
    """A real fixed-point signal. Arithmetic on it is exact: widths grow to hold every possible result."""

    __slots__ = ("frac", "node")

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
        """The word that stands for this value with `frac` fraction bits: no fewer than it has."""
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

    def __init__(self, real: Traceable, imag: Traceable) -> None:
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

    def coerce(self, item: Traceable) -> Traceable:
        return self.real.coerce(item)

    def adopt(self, operand: Traceable) -> Traceable:
        return self.real.adopt(operand)

    def __repr__(self) -> str:
        return f"<ComplexValue {self.real}, {self.imag}>"

    def conjugate(self) -> ComplexValue:
        return ComplexValue(floored(self.real), -self.imag)

    def __neg__(self) -> ComplexValue:
        return ComplexValue(-self.real, -self.imag)

    @_elementwise
    def __add__(self, other: Traceable) -> ComplexValue:
        return ComplexValue(self.real + other.real, self.imag + other.imag)

    @_elementwise
    def __sub__(self, other: Traceable) -> ComplexValue:
        return ComplexValue(self.real - other.real, self.imag - other.imag)

    @_elementwise
    def __mul__(self, other: Traceable) -> ComplexValue:
        if not isinstance(other, ComplexValue):
            return ComplexValue(self.real * other, self.imag * other)
        a, b, c, d = self.real, self.imag, other.real, other.imag
        return ComplexValue(a * c - b * d, a * d + b * c)

    @_elementwise
    def __lshift__(self, amount: Traceable) -> ComplexValue:
        return ComplexValue(self.real << real_scalar(amount), self.imag << amount)

    @_elementwise
    def __rshift__(self, amount: Traceable) -> ComplexValue:
        return ComplexValue(self.real >> real_scalar(amount), self.imag >> amount)

    @_elementwise
    def __eq__(self, other: Traceable) -> Flag:
        return (self.real == other.real) & (self.imag == other.imag)

    @_elementwise
    def __ne__(self, other: Traceable) -> Flag:
        return ~(self == other)

    def _real_only(self, *_: Traceable) -> Traceable:
        return real_scalar(self)

    __lt__ = __le__ = __gt__ = __ge__ = __abs__ = __invert__ = __and__ = __or__ = __xor__ = _real_only
    __hash__ = Signal.__hash__


def scalar(item: Traceable) -> Traceable:
    """`item` as a `Value` or a `ComplexValue`."""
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


def unrounded(item: Traceable) -> Traceable:
    """`item` with the bits that `>>` has just dropped from it."""
    if isinstance(item, ComplexValue) and (isinstance(item.real, Shifted) or isinstance(item.imag, Shifted)):
        return ComplexValue(unrounded(item.real), unrounded(item.imag))
    return item.exact if isinstance(item, Shifted) else item


def floored(item: Traceable) -> Traceable:
    """`item` without those bits, so that no later `cast` finds them."""
    if unrounded(item) is item:
        return item
    return by_parts(lambda part: Value(part.node, part.frac), item)


def real_scalar(item: Traceable) -> Value:
    value = scalar(item)
    if isinstance(value, ComplexValue):
        raise mistake("This operation needs a real value, not a complex one.", "Apply it to .real and .imag.")
    return value


def aligned(a: Value, b: Value) -> tuple[Node, Node, int]:
    """The words of two values with their binary points in line, and where that point is."""
    frac = max(a.frac, b.frac)
    return a.word(frac), b.word(frac), frac


def alike(items: Sequence[Traceable]) -> list[Traceable]:
    """`items` as signals: all fixed point, or if any is a float, all in the widest float format among them."""
    floats = [item for item in items if isinstance(item, Signal) and item.format]
    if not floats:
        return [scalar(item) for item in items]
    widest = max(floats, key=lambda item: item.format.bits if item.format else 0)
    for _ in range(2):
        # NumPy's scalars may widen it further.
        items = [widest.coerce(item) for item in items]
        widest = max(items, key=lambda item: item.format.bits)
    return list(items)


def by_parts(function: Callable[..., Value], *operands: Traceable) -> Traceable:
    """Apply a function of real scalars to the real parts, and to the imaginary parts if there are any."""
    values = alike(operands)
    if not any(isinstance(value, ComplexValue) for value in values):
        return function(*values)
    return ComplexValue(function(*(v.real for v in values)), function(*(v.imag for v in values)))


def moved(function: Callable[..., Value], *operands: Traceable) -> Traceable:
    """`by_parts`, for a function that only picks or holds values, and so can do that to a float's bits."""

    def on_words(*parts: Traceable) -> Traceable:
        return (
            parts[0].with_bits(function(*(part.raw for part in parts)))
            if parts[0].format
            else function(*parts)
        )

    return by_parts(on_words, *operands)


def choose(condition: Traceable, if_true: Traceable, if_false: Traceable) -> Traceable:
    test = real_scalar(condition)
    flag = test.node if 0 <= test.node.low <= test.node.high <= 1 and not test.format else (test != 0).node

    def part(a: Value, b: Value) -> Value:
        first, second, frac = aligned(a, b)
        return kind_of((a, b))(ops.select(flag, first, second, here()), frac)

    return moved(part, if_true, if_false)


def _extreme(pick: Callable[[int, int], int], a: Traceable, b: Traceable) -> Value:
    a, b = map(real_scalar, alike([a, b]))
    if a.format:
        return a.extreme(b, largest=pick is max)
    first, second, frac = aligned(a, b)
    return kind_of((a, b))(ops.extreme(pick, first, second, here()), frac)


def smaller(a: Traceable, b: Traceable) -> Value:
    return _extreme(min, a, b)


def larger(a: Traceable, b: Traceable) -> Value:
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
