"""Decides what a call is: of a function in the table, of source to read, of a kernel, or of Python on constants."""

import functools
import inspect
from typing import Any

import numpy as np

from tilewright.hls.frontends.procedures import constants, functions, inlining
from tilewright.hls.frontends.procedures.kernel_calls import call_kernel
from tilewright.hls.frontends.procedures.kinds import Number, constant_of, kind_of
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Local, Meaning, Method, Names, Own, is_known, leaves
from tilewright.hls.ir import expressions as ex
from tilewright.hls.kernel import Kernel
from tilewright.hls.values.symbolic import Function

# A user's callable may have no hash, or an `==` of its own, so functions are found by their identity.
_ROWS = {id(function): row for function, row in functions.FUNCTIONS.items()}
_NEVER_CONSTANT = set(map(id, functions.NEVER_CONSTANT))


def call(reader: Reader, function: Meaning, args: list[Meaning], options: Names) -> Meaning:
    name = getattr(function, "__name__", None) or getattr(function, "name", None) or "This function"
    if isinstance(function, Method):
        return _handled(reader, name, functions.METHODS[name], [function.view, *args], options)
    if isinstance(function, Own):
        return _checked(name, function.handler, args, options)
    if isinstance(function, Local):
        return inlining.nested(reader, function, args, options)
    if not callable(function):
        raise Refusal("This is not a function.", "Write x[i] for an element, and * for a product.")
    if isinstance(function, Kernel):
        return call_kernel(reader, function, args, options)
    if function is dict and options and not args:
        return options
    if any(function is each for each in (print, input, open, dict, set)):
        raise Refusal(f"{name}() has no hardware.", "Use arrays, and return what you want to see.")
    row, known = _ROWS.get(id(function)), constant_of([args, options])
    if not row and (parts := constants.bound_to(function)):
        return call(reader, parts.func, [*parts.args, *args], parts.keywords | options)
    if not row and constants.is_readable(function):
        return inlining.inlined(reader, function, args, options)
    if is_known(known) and id(function) not in _NEVER_CONSTANT and constants.is_pure(function):
        # A sum of a table's elements may overflow, which Python would not report.
        if function is not sum or not any(isinstance(leaf, Number | np.ndarray) for leaf in leaves(args)):
            return _on_constants(reader, function, known[0], known[1], args)
    if row:
        return _handled(reader, name, row, args, options)
    fix = "Write it as a plain function, with loops."
    if constants.home_of(function).startswith("tilewright.hls.kernel."):
        fix = "It is for kernels. Write Python's own operation, or call a @kernel that uses it."
    elif is_known(known):
        fix = "Write plain loops, or call it before the procedure and keep its results."
    elif name in ("exp", "log", "sin", "cos", "tanh"):
        fix = f"Use {name}() of tilewright.hls.library.elementary."
    raise Refusal(f"{name}() has no hardware.", fix)


def _handled(reader: Reader, name: str, row: functions.Row, args: list[Meaning], options: Names) -> Meaning:
    handler, first = (row[0], row[1:]) if isinstance(row, tuple) else (row, ())
    return _checked(name, functools.partial(handler, reader, *first), args, options)


def _checked(name: str, handler: functions.Handler, args: list[Meaning], options: Names) -> Meaning:
    try:
        inspect.signature(handler).bind(*args, **options)
    except TypeError as error:
        problem = f"{name}() cannot take these arguments here: {error}."
        raise Refusal(problem, "Give only the usual ones.") from None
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
