"""What Python may work out while a procedure is read.

That happens once, however often the line runs. So it is allowed only for functions that give the same result each time
and change nothing, on values that no use can change. The user's own functions are read as source instead.
"""

import builtins
import cmath
import dataclasses
import enum
import functools
import inspect
import math
import numbers
import operator
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.types import Type

_BUILTINS = """
abs all any bin bool bytes chr complex divmod float format frozenset hex int isinstance issubclass len list max min oct
ord pow range round slice sorted str sum tuple type
""".split()
_OPERATORS = """
abs add and_ eq floordiv ge gt index invert le lshift lt mod mul ne neg not_ or_ pow rshift sub truediv xor
""".split()
_PURE = {
    *(id(getattr(builtins, name)) for name in _BUILTINS),
    *(id(getattr(operator, name)) for name in _OPERATORS),
    *(id(function) for module in (math, cmath) for function in vars(module).values()),
    *map(id, (Fraction, Decimal, int.from_bytes, int.bit_length, int.bit_count)),
}
READING = ("count", "get", "index", "items", "keys", "values")
"""The methods of a list or a dict that leave it as it is."""
_IMMUTABLE = (
    numbers.Number | np.generic | np.dtype | str | bytes | tuple | range | frozenset | enum.Enum | Type
)
_NOT_PURE_IN_NUMPY = (
    *("save", "load", "set", "from", "gen", "tofile", "dump", "resize", "memmap", "info", "show", "datetime"),
    *("vectorize", "errstate", "printoptions", "nditer", "ndenumerate", "ndindex", "broadcast", "ndarray"),
)
"""Prefixes of the NumPy functions that use files, the clock or settings, or give an iterator or unset memory."""


def in_python(reader: Reader, function: Function, /, *args: object, **options: object) -> Any:
    """Calls `function` now. Whatever it raises is refused."""
    try:
        with np.errstate(all="ignore"):
            result = function(*args, **options)
    except Exception as error:
        raise Refusal(f"{type(error).__name__}: {error}", "Python raises that for these constants.") from None
    if isinstance(result, np.ndarray) and function is not getattr and function is not operator.getitem:
        reader.newest = result if result.flags.writeable else None
    return result


def computed(reader: Reader, function: Function, /, *args: object, **options: object) -> Any:
    """`in_python` on the user's constants. It happens once, so it must not change them or use them up."""
    return in_python(reader, function, *_protected(args), **_protected(options))


def maker_of(reader: Reader, array: object) -> object:
    """The expression that made a constant array, or the array that it is a view of. None for a global."""
    while isinstance(array, np.ndarray) and id(array) not in reader.makers:
        array = array.base
    return reader.makers[id(array)][1] if isinstance(array, np.ndarray) else None


def home_of(function: object) -> str:
    """The module that has the function's code, and a dot. A wrapper's `__module__` is that of what it wraps."""
    if inspect.isfunction(function):
        return f"{function.__globals__.get('__name__')}."
    return f"{getattr(function, '__module__', None) or type(function).__module__}."


def is_readable(function: object) -> bool:
    """Whether its source is read in the place of a call."""
    home = home_of(function)
    return inspect.isfunction(function) and (
        not home.startswith(_LIBRARIES)
        or home.endswith(("numpy_functions.formulas.", "numpy_functions.composed."))
    )


_LIBRARIES = (
    "numpy.",
    "fractions.",
    "enum.",
    "random.",
    "functools.",
    "tilewright.hls.values.types.",
    "tilewright.hls.frontends.",
    "tilewright.hls.kernel.",
)


def method_of(owner: object, name: str) -> Function | None:
    """The function that the class of `owner` has under `name`, if its source is read."""
    found = inspect.getattr_static(type(owner), name, None)
    return found if is_readable(found) else None


def getter_of(owner: object, name: str) -> Function | None:
    """The user's code that gives an attribute, bound to its arguments: a property, a descriptor or `__getattr__`."""
    missing = object()
    found = inspect.getattr_static(owner, name, missing)
    if found is missing:
        return (getter := method_of(owner, "__getattr__")) and functools.partial(getter, owner, name)
    if isinstance(owner, type) or found is not inspect.getattr_static(type(owner), name, missing):
        return None
    if isinstance(found, property):
        return functools.partial(found.fget, owner) if found.fget and is_readable(found.fget) else None
    return (getter := method_of(found, "__get__")) and functools.partial(getter, found, owner, type(owner))


def bound_to(function: object) -> functools.partial[Any] | None:
    """A partial function, a method or a callable object, as a function and the arguments that it is bound to."""
    if isinstance(function, functools.partial):
        return function
    if inspect.ismethod(function) and is_readable(function.__func__):
        return functools.partial(function.__func__, function.__self__)
    call = None if isinstance(function, type) else method_of(function, "__call__")
    return functools.partial(call, function) if call else None


def remembers(function: object) -> bool:
    """Whether `functools.cache` made it, so that Python too calls it once."""
    return isinstance(function, functools._lru_cache_wrapper)


def is_pure(function: object) -> bool:
    owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
    if id(function) in _PURE or isinstance(function, np.ufunc) or remembers(function):
        return True
    if isinstance(owner, list | dict):
        return name in READING
    if isinstance(owner, _IMMUTABLE) or (owner is int and name == "from_bytes"):
        return not name.startswith(("tofile", "dump", "__"))
    home = "numpy." if isinstance(owner, np.ndarray | np.ufunc) else home_of(function)
    if home.startswith("numpy."):
        refused = name.startswith(_NOT_PURE_IN_NUMPY) and not name.startswith(
            ("broadcast_", "setdiff", "frombuffer")
        )
        return not (refused or "random" in home or name == "at" or isinstance(function, np.vectorize))
    if isinstance(function, type) and dataclasses.is_dataclass(function):
        makes = any(each.default_factory is not dataclasses.MISSING for each in dataclasses.fields(function))
        frozen = inspect.getattr_static(function, "__dataclass_params__").frozen
        return frozen and not makes and not hasattr(function, "__post_init__")
    is_record = isinstance(function, type) and issubclass(function, tuple | enum.Enum)
    return is_record or home.startswith("tilewright.hls.values.types.")


def _protected(value: Any) -> Any:
    """`value`, with each array in it read-only. Refuses what a pure function could use up or run."""
    if type(value) in (tuple, list):
        return type(value)(map(_protected, value))
    if type(value) is dict:
        return {key: _protected(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        (view := value.view()).flags.writeable = False
        return view
    if callable(value) and (isinstance(value, type) or is_pure(value)):
        return value
    runs = callable(value) or any(method_of(value, name) for name in dir(type(value)) if name in _PROTOCOLS)
    if isinstance(value, Iterator) or runs:
        raise Refusal(
            f"A {type(value).__name__} may give another value each time, so it is no constant.",
            "Work the values out before the procedure, and keep them in a tuple or an array.",
        )
    return value


_PROTOCOLS = frozenset(
    f"__{side}{name}__"
    for name in (
        *(each.rstrip("_") for each in _OPERATORS),
        *"iter len getitem int float bool array matmul".split(),
    )
    for side in ("", "r")
) - {"__eq__"}
"""Through these, an operator or a built-in function would run the user's code."""
