"""A function's syntax tree, and the names in it."""

from __future__ import annotations

import ast
import functools
import inspect

from tilewright.hls.source import definition, mistake
from tilewright.hls.symbolic import Function


@functools.cache
def source_of(function: Function) -> ast.FunctionDef:
    try:
        lines, first = inspect.getsourcelines(function)
    except OSError:
        raise mistake(f"The source of {function.__name__} cannot be read.", "Define it in a file.") from None
    indented = lines[0][0].isspace()
    tree = ast.parse("if 1:\n" * indented + "".join(lines)) if function.__name__ != "<lambda>" else None
    if tree is None:
        raise mistake("A lambda has no hardware.", "Define a function with `def`.", definition(function))
    return next(
        n
        for n in ast.walk(ast.increment_lineno(tree, first - 1 - indented))
        if isinstance(n, ast.FunctionDef)
    )


def stored_in(node: ast.AST) -> set[str]:
    names = {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return names | {n.name for n in ast.walk(node) if isinstance(n, ast.FunctionDef) and n is not node}


def hidden_in(node: ast.AST) -> set[str]:
    """The variables of comprehensions, which are theirs alone."""
    return {name for n in ast.walk(node) if isinstance(n, ast.comprehension) for name in stored_in(n.target)}


def loop_names(function: Function, seen: tuple[Function, ...] = ()) -> list[str]:
    """The first variable of each `for` in `function`, and in the global functions that it names."""
    names = []
    for node in ast.walk(source_of(function)):
        if isinstance(node, ast.For):
            names.append(loop_name(node))
        called = function.__globals__.get(node.id) if isinstance(node, ast.Name) else None
        if inspect.isfunction(called) and called.__module__ == function.__module__ and called not in seen:
            names += loop_names(called, (*seen, called))
    return list(dict.fromkeys(names))


def loop_name(node: ast.For) -> str:
    return next((part.id for part in ast.walk(node.target) if isinstance(part, ast.Name)), "for")


def sets_first(loop: ast.For | ast.While, name: str) -> bool:
    """Whether a trip's first use of `name` is a statement that only sets it."""
    for part in [loop.test if isinstance(loop, ast.While) else loop.target, *loop.body]:
        if uses := [n for n in ast.walk(part) if isinstance(n, ast.Name) and n.id == name]:
            return isinstance(part, ast.Assign) and all(isinstance(n.ctx, ast.Store) for n in uses)
    return False


def written_in(function: ast.FunctionDef) -> set[str]:
    """The names whose elements are stored to, and those that trade places with one."""
    nodes = list(ast.walk(function))
    stores = (n for n in nodes if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store))
    written = {ast.unparse(store).partition("[")[0] for store in stores}
    for node in (n for n in nodes if isinstance(n, ast.Assign)):
        parts = [part for side in (*node.targets, node.value) for part in getattr(side, "elts", [side])]
        names = [part.id for part in parts if isinstance(part, ast.Name)]
        written |= set(names) if len(names) == len(parts) and written & set(names) else set()
    return written


def makes_list(node: ast.expr, axes: int) -> bool:
    """Whether an expression that gives nested lists makes each of them anew, so that nothing else names one."""
    match node:
        case ast.ListComp():
            return axes == 1 or makes_list(node.elt, axes - 1)
        case ast.List():
            return axes == 1 or all(makes_list(row, axes - 1) for row in node.elts)
        case ast.BinOp() | ast.Call(func=ast.Name(id="list")):
            return axes == 1
    return False
