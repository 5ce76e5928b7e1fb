"""Reads the body of a function in the place of its call, and keeps the names of that body."""

import ast
import builtins
import functools
import inspect
from dataclasses import replace

from tilewright.hls.frontends.procedures import arrays, constants, syntax
from tilewright.hls.frontends.procedures.joins import joining
from tilewright.hls.frontends.procedures.kinds import Either, Number
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Call, Reader
from tilewright.hls.frontends.procedures.values import (
    Items,
    Lazy,
    Local,
    Masked,
    Meaning,
    Names,
    Tokens,
    Unusable,
    leaves,
    like,
    parts,
    usable,
)
from tilewright.hls.frontends.procedures.views import View
from tilewright.hls.values.source import Line, definition
from tilewright.hls.values.symbolic import Function

RESULT = "result of the call"
_UNSET = Unusable("may be read before it is set", "Give it a value first, before any loop that sets it.")


def line_of(reader: Reader, tree: ast.stmt | ast.expr) -> Line:
    """Code of Tilewright's own, and code that the reader made up, keep the line of the user's call."""
    own = constants.home_of(reader.calls[-1].function).startswith("tilewright.")
    return reader.line if own or not tree.lineno else reader.line._replace(number=tree.lineno)


def inlined(reader: Reader, function: Function, args: list[Meaning], options: Names) -> Meaning:
    if any(call.function is function for call in reader.calls):
        raise _recursion(function.__name__)
    if function.__code__.co_flags & inspect.CO_GENERATOR and not reader.delegates:
        raise Refusal(
            f"The generator {function.__name__} has no hardware here.",
            "Fill an array; or in a procedure with a Stream[...] argument, call it with `yield from`.",
        )
    names = _arguments(reader, syntax.own_signature(function), args, options)
    line = reader.line if constants.home_of(function).startswith("tilewright.") else definition(function)
    result = called(reader, function, None, syntax.source_of(function).body, names, line)
    return usable(f"What {function.__name__} returns", result)


def nested(reader: Reader, function: Local, args: list[Meaning], options: Names) -> Meaning:
    """Like `inlined`, for a function that also reads the names of the function that defines it."""
    tree, owner = function.tree, next((call for call in reader.calls if call is function.owner), None)
    if any(call.inner is tree for call in reader.calls):
        raise _recursion(tree.name)
    if not owner:
        raise Refusal(f"{tree.name} outlives the function that defines it.", "Define it outside.")
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(each.arg, kind) for each in tree.args.args])
    names = (
        (reader.names if owner is reader.calls[-1] else owner.names)
        | dict.fromkeys(syntax.stored_in(tree) - syntax.hidden_in(tree), _UNSET)
        | _arguments(reader, signature, args, options)
    )
    result = called(reader, owner.function, tree, tree.body, names, definition(owner.function))
    return usable(f"What {tree.name} returns", result)


def _recursion(name: str) -> Refusal:
    return Refusal(f"{name} calls itself.", "Write a loop, with an array as its stack.")


def _arguments(reader: Reader, signature: inspect.Signature, args: list[Meaning], options: Names) -> Names:
    bound = constants.in_python(reader, signature.bind, *args, **options)
    bound.apply_defaults()
    return {name: kept(reader, name, value) for name, value in bound.arguments.items()}


def called(
    reader: Reader, function: Function, inner: ast.AST | None, body: list[ast.stmt], names: Names, line: Line
) -> Meaning:
    """Reads `body`, which starts with `names`, and gives what it returns."""
    before = reader.names, reader.line
    if reader.calls:
        reader.calls[-1].names = reader.names
    reader.names, reader.line = names, line
    with joining(reader, getattr(inner or function, "__name__", "call")) as end:
        reader.calls.append(Call(function, end, inner, yields=reader.delegates))
        reader.delegates = False
        reader.block(reader, body)
        reader.names = {RESULT: None}
    reader.calls.pop()
    result, (reader.names, reader.line) = reader.names.get(RESULT), before
    return result


def looked_up(reader: Reader, name: str) -> Meaning:
    """What a name stands for: a local, a closure's variable, a global or a built-in."""
    function = reader.calls[-1].function
    code = function.__code__
    if name in reader.names or name in code.co_varnames or name in code.co_cellvars:
        return reader.names.get(name, _UNSET)
    if name in code.co_freevars and function.__closure__:
        return function.__closure__[code.co_freevars.index(name)].cell_contents
    undefined = Unusable("is not defined", "Define it first.")
    return function.__globals__.get(name, vars(builtins).get(name, undefined))


def refuse_iterator(name: str, value: object) -> None:
    counted = (isinstance(leaf, Tokens) and leaf.numbered_from for leaf in leaves(value))
    if any(counted) or any(
        isinstance(leaf, Lazy) or (isinstance(leaf, Items) and leaf.once) for leaf in leaves(value)
    ):
        raise Refusal(
            f"{name} would be an iterator, which is used up as it runs.",
            "Write it where it is used, or make a list of it.",
        )


def kept(reader: Reader, name: str, value: Meaning) -> Meaning:
    """`value`, as a name holds it. Its nodes go into variables of that name, and a new buffer takes the name."""
    refuse_iterator(name, value)
    if isinstance(value, Masked):
        # NumPy has made a copy, which later stores do not reach.
        return replace(value, view=arrays.copied(reader, value.view), mask=arrays.copied(reader, value.mask))
    if not isinstance(value, dict) and any(
        isinstance(item, Number | Either | Masked) for item in parts(value)
    ):
        return like(value, (kept(reader, name, item) for item in parts(value)))
    if isinstance(value, View) and value.buffer.root.name in ("array", "rom"):
        value.buffer.root.name = name
    named = functools.cache(lambda node: reader.named(node, name))

    def number(each: Number) -> Number:
        return replace(each, node=named(each.node), twins=tuple(map(named, each.twins)))

    if isinstance(value, Either):
        return Either(tuple((named(flag), number(each)) for flag, each in value.options))
    return number(value) if isinstance(value, Number) else value
