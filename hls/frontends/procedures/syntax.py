"""A function's syntax tree, and the names in it."""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
from importlib.machinery import SourceFileLoader
from types import CodeType, FunctionType

from tilewright.hls.values.source import definition, mistake
from tilewright.hls.values.symbolic import Function

_trees: dict[int, tuple[CodeType, ast.FunctionDef]] = {}
"""Parsed functions, by the identity of their code. A notebook's reload gives the same function new code."""


def source_of(function: Function) -> ast.FunctionDef:
    """The tree of the code that a call runs. For a decorated function, that is the wrapper."""
    if id(code := function.__code__) not in _trees:
        _trees[id(code)] = code, _parsed(function)
    return _trees[id(code)][1]


def _parsed(function: Function) -> ast.FunctionDef:
    code, line = function.__code__, definition(function)
    if code.co_name == "<lambda>":
        raise mistake("A lambda has no hardware.", "Define a function with `def`.", line)
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise mistake("A coroutine has no hardware.", "Leave `async` out.", line)
    linecache.checkcache(code.co_filename)
    if not (text := "".join(linecache.getlines(code.co_filename, function.__globals__))):
        raise mistake(f"The source of {code.co_name} cannot be read.", "Define it in a file.")
    # A notebook or a test runner compiles source in its own way, so only Python's own loader can be held to it.
    imported = isinstance(function.__globals__.get("__loader__"), SourceFileLoader)
    with contextlib.suppress(SyntaxError):
        if not imported or code in _codes(compile(text, code.co_filename, "exec", dont_inherit=True)):
            for tree in ast.walk(ast.parse(text)):
                if isinstance(tree, ast.FunctionDef) and tree.name == code.co_name:
                    if min([tree.lineno, *(d.lineno for d in tree.decorator_list)]) == code.co_firstlineno:
                        return tree
    raise mistake(f"The file of {code.co_name} has changed since it was imported.", "Import it again.", line)


def _codes(code: CodeType) -> list[CodeType]:
    return [
        code,
        *(each for inner in code.co_consts if isinstance(inner, CodeType) for each in _codes(inner)),
    ]


def made_up(text: str) -> ast.Module:
    """Parses code of the reader's own. Its line numbers are 0, since it has no place in the user's source."""
    for tree in ast.walk(module := ast.parse(text)):
        vars(tree)["lineno"] = 0
    return module


def own_signature(function: Function) -> inspect.Signature:
    """The signature of `function` itself. For a wrapper, `inspect` gives that of what it wraps."""
    bare = FunctionType(function.__code__, {}, None, function.__defaults__, function.__closure__)
    bare.__kwdefaults__ = function.__kwdefaults__
    return inspect.signature(bare)


def stored_in(tree: ast.AST) -> set[str]:
    names = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return names | {n.name for n in ast.walk(tree) if isinstance(n, ast.FunctionDef) and n is not tree}


def hidden_in(tree: ast.AST) -> set[str]:
    """The variables of comprehensions, which the code round them does not see."""
    return {name for n in ast.walk(tree) if isinstance(n, ast.comprehension) for name in stored_in(n.target)}


def loop_names(function: Function, seen: tuple[Function, ...] = ()) -> list[str]:
    """The first variable of each `for` in `function`, and in the global functions that it names."""
    names = []
    for tree in ast.walk(source_of(function := inspect.unwrap(function))):
        if isinstance(tree, ast.For):
            names.append(loop_name(tree))
        called = function.__globals__.get(tree.id) if isinstance(tree, ast.Name) else None
        if inspect.isfunction(called) and called.__module__ == function.__module__ and called not in seen:
            names += loop_names(called, (*seen, called))
    return list(dict.fromkeys(names))


def loop_name(tree: ast.For) -> str:
    return next((part.id for part in ast.walk(tree.target) if isinstance(part, ast.Name)), "for")


def sets_first(loop: ast.For | ast.While, name: str) -> bool:
    """Whether a trip's first use of `name` is a statement that only sets it."""
    for part in [loop.test if isinstance(loop, ast.While) else loop.target, *loop.body]:
        if uses := [n for n in ast.walk(part) if isinstance(n, ast.Name) and n.id == name]:
            return isinstance(part, ast.Assign) and all(isinstance(n.ctx, ast.Store) for n in uses)
    return False


def written_in(function: ast.FunctionDef) -> set[str]:
    """The names whose elements are stored to, and those that trade places with one."""
    trees = list(ast.walk(function))
    stores = (n for n in trees if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store))
    written = {ast.unparse(store).partition("[")[0] for store in stores}
    for tree in (n for n in trees if isinstance(n, ast.Assign)):
        parts = [part for side in (*tree.targets, tree.value) for part in getattr(side, "elts", [side])]
        names = [part.id for part in parts if isinstance(part, ast.Name)]
        written |= set(names) if len(names) == len(parts) and written & set(names) else set()
    return written


def makes_list(tree: ast.expr, axes: int) -> bool:
    """Whether an expression that gives nested lists makes each of them anew, so that nothing else names one."""
    match tree:
        case ast.ListComp():
            return axes == 1 or makes_list(tree.elt, axes - 1)
        case ast.List():
            return axes == 1 or all(makes_list(row, axes - 1) for row in tree.elts)
        case ast.BinOp() | ast.Call(func=ast.Name(id="list")):
            return axes == 1
    return False
