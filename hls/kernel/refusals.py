"""What Python allows and a kernel cannot do, each with what to write instead."""

from typing import Any, NoReturn

from tilewright.errors import CompileError
from tilewright.hls.kernel.source import COMPILER, here, mistake

_LIBRARY = "tilewright.hls.library.arithmetic"
_REGISTER = "Make the register an argument's default, or pass it to the kernel from a @design function."
_INSTEAD = {
    "Stream": "Move this line into a @kernel, and call that on the stream.",
    "Setting": _REGISTER,
    "Register": _REGISTER,
}
"""By the name of a class of the layers above, what to do with one of its objects."""


class Refusing:
    """The operations that no signal has."""

    def __bool__(self) -> bool:
        raise mistake(
            "Python cannot branch on a signal, because its value is not known until the hardware runs.",
            "Use select(condition, a, b) for `if`; &, | and ~ for `and`, `or` and `not`; "
            "and minimum(a, b) or maximum(a, b) for `min` and `max`.",
        )

    def __index__(self) -> NoReturn:
        raise mistake(
            "A signal cannot be a Python number, because its value is not known until the hardware runs.",
            "Use lookup(table, index) to index by a signal, or to tabulate a function of one.",
        )

    def __round__(self, digits: int | None = None) -> NoReturn:
        raise mistake("Only cast() loses bits.", 'Write cast(value, Signed(16), rounding="half_even").')

    def __floordiv__(self, divisor: Any) -> NoReturn:
        raise mistake(
            "The only division is `/` by a constant power of two, which is exact.",
            f"Multiply by a reciprocal from const() or lookup(), or use divide() from {_LIBRARY}.",
        )

    def __mod__(self, divisor: Any) -> NoReturn:
        raise mistake(
            "There is no `%` of signals.",
            f"For a power of two, mask, as in x & 3. Or else use divide() from {_LIBRARY}.",
        )

    __rtruediv__ = __rfloordiv__ = __floordiv__
    __rmod__ = __mod__

    @property
    def order(self) -> NoReturn:
        """What every node asks of its stream."""
        raise mistake(
            "This takes a stream, and a kernel sees only one token.",
            "Call it in a @design function, and pass the stream that it gives to the kernel.",
            here(COMPILER),
        )


def no_signal(item: Any) -> CompileError:
    kind = type(item).__name__
    return mistake(
        f"A kernel cannot compute with {'None' if item is None else f'a {kind}'}.",
        _INSTEAD.get(kind, "Use signals, whole numbers, const() values, or arrays of them."),
    )


def no_hardware(ufunc: str) -> CompileError:
    return mistake(
        f"numpy.{ufunc} has no hardware.",
        f"Tabulate it, and use lookup(table, index); or see sqrt, cos_sin and atan2 in {_LIBRARY}.",
    )
