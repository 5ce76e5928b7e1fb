"""Decides what a call is: of a function in the table, of source to read, of a kernel, or of Python on constants."""

import ast
import dataclasses
import functools
import inspect
from typing import Any

import numpy as np

from tilewright.hls.frontends.procedures import (
    arithmetic,
    arrays,
    constants,
    functions,
    inlining,
    sizes,
    syntax,
    tokens,
)
from tilewright.hls.frontends.procedures.kernel_calls import call_kernel
from tilewright.hls.frontends.procedures.kinds import Number, constant_of, kind_of
from tilewright.hls.frontends.procedures.numpy_functions import elements, table
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import (
    Local,
    Meaning,
    Method,
    Names,
    Own,
    Tokens,
    is_known,
    leaves,
)
from tilewright.hls.interface.design import Generator
from tilewright.hls.ir import expressions as ex
from tilewright.hls.kernel import Kernel
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.symbolic import Function

# A user's callable may have no hash, or an `==` of its own, so functions are found by their identity.
_ROWS = {id(function): row for function, row in (functions.FUNCTIONS | table.FUNCTIONS).items()}
_NEVER_CONSTANT = set(map(id, (*functions.NEVER_CONSTANT, *table.NEVER_CONSTANT)))


def call(reader: Reader, function: Meaning, args: list[Meaning], options: Names) -> Meaning:
    name = getattr(function, "__name__", None) or getattr(function, "name", None) or "This function"
    if isinstance(function, Method):
        return _handled(reader, name, table.METHODS[name], [function.view, *args], options)
    if isinstance(function, Own):
        return _checked(name, function.handler, args, options)
    if isinstance(function, Local):
        return inlining.nested(reader, function, args, options)
    if not callable(function):
        raise Refusal("This is not a function.", "Write x[i] for an element, and * for a product.")
    if isinstance(function, Kernel):
        return call_kernel(reader, function, args, options)
    if args and isinstance(args[0], Tokens) and not (options or args[0].numbered_from):
        if function is next and len(args) < 3:
            return tokens.next_(reader, args[0], *args[1:])
        if function is iter and len(args) == 1:
            return args[0]
    if function is dict and options and not args:
        return options
    if any(function is each for each in (input, open, dict, set)):
        raise Refusal(f"{name}() has no hardware.", "Use arrays, and return what you want to see.")
    if isinstance(function, Generator) and hasattr(function, "function"):
        return _procedure(reader, function, args, options)
    function, owner = _behind(function), getattr(function, "__self__", None)
    row, known = _ROWS.get(id(function)), constant_of([args, options])
    if isinstance(owner, np.ufunc) and name in table.UFUNC_METHODS:
        row = table.UFUNC_METHODS[name], owner
    elif isinstance(owner, np.ndarray | np.generic) and name in table.METHODS:
        row = functools.partial(_of_constant, name), owner
    elif _is_record_maker(function) and not is_known(known):
        return constants.in_python(reader, function, *args, **options)
    if not row and (parts := constants.bound_to(function)):
        return call(reader, parts.func, [*parts.args, *args], parts.keywords | options)
    if not row and constants.is_readable(function):
        return inlining.inlined(reader, function, args, options)
    if (
        is_known(known)
        and id(function) not in _NEVER_CONSTANT
        and constants.is_pure(function)
        and not (row and "out" in options)
    ):
        # A sum of a table's elements may overflow, which Python would not report.
        if function is not sum or not any(isinstance(leaf, Number | np.ndarray) for leaf in leaves(args)):
            result = _on_constants(reader, function, known[0], known[1], args)
            if not (row and table.is_large(result) and _takes(reader, row, args, options)):
                return result
    if row:
        return _handled(reader, name, row, args, options)
    fix = "Write it as a plain function, with loops."
    if constants.home_of(function).startswith("tilewright.hls.kernel."):
        fix = "It is for kernels. Write Python's own operation, or call a @kernel that uses it."
    elif is_known(known):
        fix = "Write plain loops, or call it before the procedure and keep its results."
    elif constants.home_of(function).startswith("numpy.fft"):
        fix = (
            "Multiply by a constant matrix, as in x @ np.fft.fft(np.eye(n)), or use the stream design `fft`. "
            "NumPy's functions work on constants, and a scalar argument is a register."
        )
    elif constants.home_of(function).startswith(("numpy.", "math.")) or isinstance(function, np.ufunc):
        fix = "docs/numpy.md lists the functions that have. Write this one with those, or with loops."
    raise Refusal(f"{name}() has no hardware.", fix)


def _behind(function: Any) -> Any:
    """What one of Numba's objects stands for in plain Python."""
    if not constants.home_of(type(function) if hasattr(function, "py_func") else function).startswith(
        "numba."
    ):
        return function
    return range if getattr(function, "__name__", "") == "prange" else getattr(function, "py_func", function)


def _is_record_maker(function: Any) -> bool:
    """Whether it only puts its arguments into a named tuple or a frozen dataclass."""
    if inspect.ismethod(function):
        return function.__name__ == "_replace" and isinstance(function.__self__, tuple)
    named = isinstance(function, type) and (
        hasattr(function, "_fields") or dataclasses.is_dataclass(function)
    )
    if not (named and constants.is_pure(function)):
        return False
    return constants.home_of(function.__new__).startswith("namedtuple_") or not constants.is_readable(
        function.__new__
    )


def _procedure(reader: Reader, procedure: Any, args: list[Meaning], options: Names) -> Meaning:
    """A call of another procedure, whose arguments take the types of its annotations."""
    bound = constants.in_python(reader, procedure.signature.bind, *args, **options)
    bound.apply_defaults()
    returns = any(
        isinstance(tree, ast.Return) and tree.value for tree in ast.walk(syntax.source_of(procedure.function))
    )
    for name, value in bound.arguments.items():
        type, view = procedure.types[name], arrays.as_array(reader, value)
        problem = f"Argument {name} of {procedure.name} is a {type}, and this is not."
        if len(view.lengths) != len(type.dims) or (
            not returns and type.dims and view.kind is not value_dtype(type).type
        ):
            raise Refusal(problem, "Pass an array of that shape and dtype.")
        for length, size in zip(view.lengths, type.dims, strict=True):
            sizes.agreed(reader, length, ex.const(size) if isinstance(size, int) else length, problem)
        if returns or not type.dims:
            if view.buffer.format and not type.is_float:
                raise Refusal(problem, "Convert it with int() or .astype().")
            arrays.copy(
                reader,
                arrays.new(reader, view.lengths, value_dtype(type).type, name, type.scalar),
                view,
                exact=True,
            )
            value = arrays.read(reader, arrays.copied(reader, view, value_dtype(type).type))
        bound.arguments[name] = (
            value if type.dims or type.is_float else Number(arithmetic.integer(reader, value))
        )
    return inlining.inlined(reader, procedure.function, list(bound.args), bound.kwargs)


def _of_constant(name: str, reader: Reader, owner: object, /, *args: Meaning, **options: Meaning) -> Meaning:
    return _handled(reader, name, table.METHODS[name], [owner, *args], options)


def _bound(reader: Reader, row: functions.Row) -> functions.Handler:
    return (
        functools.partial(row[0], reader, *row[1:])
        if isinstance(row, tuple)
        else functools.partial(row, reader)
    )


def _takes(reader: Reader, row: functions.Row, args: list[Meaning], options: Names) -> bool:
    try:
        return bool(inspect.signature(_bound(reader, row)).bind(*args, **options))
    except TypeError:
        return False


def _handled(reader: Reader, name: str, row: functions.Row, args: list[Meaning], options: Names) -> Meaning:
    """Any of NumPy's functions that takes `out` stores its result there."""
    if "out" in options and row in table.TAKE_OUT:
        result = _handled(
            reader, name, row, args, {key: value for key, value in options.items() if key != "out"}
        )
        return elements.stored_in(reader, options["out"], result)
    return _checked(name, _bound(reader, row), args, options)


def _checked(name: str, handler: functions.Handler, args: list[Meaning], options: Names) -> Meaning:
    try:
        inspect.signature(handler).bind(*args, **options)
    except TypeError as error:
        takes = [each for each in inspect.signature(handler).parameters if each not in ("args", "options")]
        problem = f"{name}() cannot take these arguments here: {error}."
        raise Refusal(problem, f"Give only the usual ones: {', '.join(takes)}.") from None
    return handler(*args, **options)


def _on_constants(
    reader: Reader, function: Function, args: list[Any], options: dict[str, Any], given: list[Meaning]
) -> Meaning:
    """Calls a pure function. An integer that it gives wraps on overflow only if one of those `given` does."""
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ndarray):
        function, args = getattr(np.ndarray, function.__name__), [owner, *args]
    result = constants.computed(reader, function, *args, **options)
    result = tuple(result) if isinstance(owner, dict) and function.__name__ != "get" else result
    if constants.remembers(function) or isinstance(owner, dict):
        reader.newest = None
    asked = isinstance(function, type) or any(isinstance(leaf, np.integer) for leaf in leaves(given))
    if isinstance(result, np.integer) and not asked:
        return Number(ex.const(int(result)), kind_of(result))
    return result
