"""The base of every object that stands for a value which only the running hardware knows.

Python gives any object an `==`, a truth value and a hash, and NumPy wraps any object in an array. None of those would
mean what it means for a number. So here each operation is either passed to `apply`, or refused at the user's line.
"""

from __future__ import annotations

import numbers
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn, Self

import numpy as np

from tilewright.hls.values.plain_arrays import note_complex, note_part, refuse_conversion
from tilewright.hls.values.source import Line, blaming_users_line, here, is_users, mistake

Function = Callable[..., Any]
"""A function that is traced, such as a user's. What it takes and returns is known only when it runs."""

_OPERATOR_OF_UFUNC = {
    **{"add": "add", "subtract": "sub", "multiply": "mul", "floor_divide": "floordiv", "remainder": "mod"},
    **{"left_shift": "lshift", "right_shift": "rshift", "power": "pow", "negative": "neg", "absolute": "abs"},
    **{"bitwise_and": "and", "bitwise_or": "or", "bitwise_xor": "xor", "invert": "invert", "equal": "eq"},
    **{"not_equal": "ne", "less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge"},
}

_tracing = ContextVar("tracing", default=False)
_register_reader = ContextVar[Function | None]("register_reader", default=None)


@contextmanager
def tracing(read_register: Function | None = None) -> Iterator[None]:
    """Runs a user's function. In a kernel or a formula, `read_register` makes a signal of a register."""
    tokens = _tracing.set(True), _register_reader.set(read_register or _register_reader.get())
    try:
        with blaming_users_line():
            yield
    finally:
        _tracing.reset(tokens[0])
        _register_reader.reset(tokens[1])


def _reader(line: Line | None) -> Function:
    if read := _register_reader.get():
        return read
    raise mistake(
        "Only a kernel in a design can compute with a register like this.",
        "Pass it to the kernel from a @design function, or make it an argument's default.",
        line,
    )


def _method(name: str, *, reflected: bool = False) -> Function:
    function = getattr(operator, f"__{name}__")

    def method(self: Symbolic, *other: object) -> Any:
        if name in ("eq", "ne") and not isinstance(other[0], _COMPARABLE):
            return NotImplemented
        return combine(name, function, (*other, self) if reflected else (self, *other))

    return method


def _binary(name: str) -> tuple[Function, Function]:
    return _method(name), _method(name, reflected=True)


class Symbolic:
    """A signal, a register, a loop index or a stream."""

    __slots__ = ()
    noun = "a signal"
    rank = 0
    """The operand with the highest rank carries out an operation. Signals have rank 0."""
    shift: tuple[Function, Sequence[object]] | None = None
    """If this is a register or a stream that `>>` made, that operator and its operands."""

    @property
    def is_complex(self) -> bool:
        return self.rank > 0 and getattr(vars(self).get("type"), "complex", False)

    @property
    def __array_struct__(self) -> NoReturn:
        """NumPy looks for this in whatever it puts in a new array."""
        if self.is_complex:
            refuse_conversion()
        raise AttributeError("__array_struct__")

    def as_signal(self) -> Any:
        """This value as a signal of the kernel that is being traced."""
        return _reader(None)(self)

    def apply(self, name: str, function: Function, operands: Sequence[object]) -> Any:
        """`function(*operands)`, where this is one of the operands. `name` is that of the operator, or function."""
        result = Deferred(function, operands)
        return result.as_signal() if _register_reader.get() else result

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("sub")
    __mul__, __rmul__ = _binary("mul")
    __matmul__, __rmatmul__ = _binary("matmul")
    __truediv__, __rtruediv__ = _binary("truediv")
    __floordiv__, __rfloordiv__ = _binary("floordiv")
    __mod__, __rmod__ = _binary("mod")
    __pow__, __rpow__ = _binary("pow")
    __lshift__, __rlshift__ = _binary("lshift")
    __rshift__, __rrshift__ = _binary("rshift")
    __and__, __rand__ = _binary("and")
    __or__, __ror__ = _binary("or")
    __xor__, __rxor__ = _binary("xor")
    __lt__, __le__, __gt__, __ge__ = map(_method, ("lt", "le", "gt", "ge"))
    __eq__, __ne__ = map(_method, ("eq", "ne"))
    __neg__, __abs__, __invert__ = map(_method, ("neg", "abs", "invert"))

    def __pos__(self) -> Self:
        return self

    @property
    def real(self) -> Any:
        note_part()
        return combine("real", np.real, [self])

    @property
    def imag(self) -> Any:
        note_part()
        return combine("imag", np.imag, [self])

    def conjugate(self) -> Any:
        return combine("conjugate", np.conjugate, [self])

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: object) -> Any:
        if "out" in options:
            raise mistake(f"An array cannot take {self.noun} in place.", "Write a = a + b for a += b.")
        plain = method == "__call__" and not options
        name = (
            _OPERATOR_OF_UFUNC.get(ufunc.__name__, ufunc.__name__) if plain else f"{ufunc.__name__}_{method}"
        )
        return combine_call(name, getattr(ufunc, method), inputs, options)

    def __array_function__(
        self, function: Function, types: object, args: Sequence[object], options: dict[str, object]
    ) -> Any:
        return combine_call(function.__name__, function, args, options)

    def __bool__(self) -> bool:
        raise mistake(
            f"Python cannot branch on {self.noun}, because its value is not known until the hardware runs.",
            "Use select(condition, a, b) for `if`; &, | and ~ for `and`, `or` and `not`; "
            "and minimum(a, b) or maximum(a, b) for `min` and `max`.",
        )

    def __index__(self) -> int:
        raise mistake(
            f"{self.noun.capitalize()} cannot be a Python number, because its value is not known until the "
            "hardware runs.",
            "Use lookup(table, index) to index by a signal, or to tabulate a function of one.",
        )

    def __round__(self, digits: int | None = None) -> NoReturn:
        raise mistake("Only cast() loses bits.", 'Write cast(value, Signed(16), rounding="half_even").')

    __trunc__ = __floor__ = __ceil__ = __round__

    def __hash__(self) -> int:
        # The compiler keeps these in dictionaries. For a user, `mode in {1, 2}` would always be false.
        if _tracing.get() and is_users(sys._getframe(1)):
            raise mistake(
                f"A set or dict cannot look up {self.noun}, because its value is not known until the hardware runs.",
                "Compare it, as in (x == 1) | (x == 2), or use lookup(table, index).",
            )
        return hash(self.identity)

    @property
    def identity(self) -> object:
        """Equal for two objects that are sure to have the same value."""
        return id(self)


SignalLike = Symbolic | complex | np.number | np.bool_ | np.ndarray | Sequence["SignalLike"]
"""What may mix with a signal: a signal, a register, a stream, a number, or arrays and sequences of them."""
_COMPARABLE = Symbolic | numbers.Number | np.generic | np.ndarray | list | tuple


class Deferred(Symbolic):
    """An operation on registers, outside a kernel. The kernel that is given it carries it out."""

    noun, rank = "a register", 2

    def __init__(self, function: Function, operands: Sequence[object]) -> None:
        self._function, self._operands, self._line = function, operands, here(library=False)

    @property
    def is_complex(self) -> bool:
        return any(isinstance(item, complex) or getattr(item, "is_complex", False) for item in self._operands)

    def as_signal(self) -> Any:
        _reader(self._line)
        return self._function(*replaced(self._operands, lambda item: item.as_signal()))


def symbolics(item: object) -> Iterator[Symbolic]:
    """Each `Symbolic` in `item`, through lists, tuples and object arrays."""
    if isinstance(item, Symbolic):
        yield item
    elif isinstance(item, list | tuple) or (isinstance(item, np.ndarray) and item.dtype == object):
        for part in item.flat if isinstance(item, np.ndarray) else item:
            yield from symbolics(part)


def replaced(item: object, replace: Function) -> Any:
    """A copy of `item` with `replace(each)` for each of its `symbolics`."""
    if isinstance(item, Symbolic):
        return replace(item)
    if next(symbolics(item), None) is None:
        return item
    if isinstance(item, np.ndarray):
        copy = item.copy()
        for index in np.ndindex(item.shape):
            copy[index] = replaced(item[index], replace)
        return copy
    assert isinstance(item, list | tuple)
    return (list if isinstance(item, list) else tuple)(replaced(part, replace) for part in item)


def leader(operands: object) -> Symbolic | None:
    """The operand of the highest rank, or None if all the operands are signals and numbers."""
    return max((item for item in symbolics(operands) if item.rank), key=lambda item: item.rank, default=None)


def combine(name: str, function: Function, operands: Sequence[object]) -> Any:
    lead = leader(operands)
    if lead is None:
        raise mistake(
            f"There is no operation `{name}` on these values.", "docs/language.md lists the operations."
        )
    if name == "cast" and isinstance(operands[0], Symbolic) and operands[0].shift:
        # A cast rounds the bits that `>>` drops, so one kernel does both.
        shift, pair = operands[0].shift
        return combine(
            "cast_shifted", lambda a, b, *rest: function(shift(a, b), *rest), [*pair, *operands[1:]]
        )
    result = lead.apply(name, function, operands)
    if isinstance(result, Symbolic) and result.rank:
        if name == "rshift" and not any(result is operand for operand in operands):
            vars(result)["shift"] = function, operands
        if result.is_complex:
            note_complex()
    return result


def combine_call(name: str, function: Function, args: Sequence[object], options: dict[str, object]) -> Any:
    """`combine`, for a call that has keyword arguments too."""

    def call(*operands: object) -> Any:
        return function(*operands[: len(args)], **dict(zip(options, operands[len(args) :], strict=True)))

    return combine(name, call, [*args, *options.values()])


def by_name(result: object) -> dict[str, Any]:
    """Names the outputs that a user's function returned: `y`, or `y0` and up for a tuple, or a dict's keys."""
    if isinstance(result, tuple):
        return {f"y{number}": value for number, value in enumerate(result)}
    return dict(result.items()) if isinstance(result, dict) else {"y": result}
