"""`sum`, `min`, `max`, `any` and `all`. A long one is read as a loop, from a template in Python."""

import ast
import functools
import sys
from dataclasses import replace

import numpy as np

from tilewright.hls.frontends.procedures import arithmetic, arrays, inlining, iteration, kinds, syntax
from tilewright.hls.frontends.procedures.kinds import Either
from tilewright.hls.frontends.procedures.numpy_functions import reducing, table
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Lazy, Meaning, Own, choose, usable
from tilewright.hls.frontends.procedures.views import FIRST, View
from tilewright.hls.ir import expressions as ex

_SUM = """
for _ in EACH:
    total = add(total, ITEM)
return total
"""
_BEST = """
for _ in EACH:
    best, seen = pick(seen, best, ITEM), 1
assert seen or spare
return best
"""
_ANY = """
for _ in EACH:
    if ITEM:
        return True
return False
"""
_ALL = """
for _ in EACH:
    if not ITEM:
        return False
return True
"""


class _Folding(ast.NodeTransformer):
    """Puts a generator into a template. The template's names get a trailing space, so no user's name is hidden."""

    def __init__(self, generator: ast.GeneratorExp | ast.ListComp) -> None:
        self.element, self.loops = generator.elt, generator.generators

    def visit_Name(self, tree: ast.Name) -> ast.expr:
        return self.element if tree.id == "ITEM" else ast.Name(f"{tree.id} ", tree.ctx, lineno=0)

    def visit_For(self, tree: ast.For) -> ast.stmt:
        body = [self.visit(statement) for statement in tree.body]
        for loop in reversed(self.loops):
            for test in reversed(loop.ifs):
                body = [ast.If(test, body, [], lineno=0)]
            over = self.visit(tree.iter) if loop is self.loops[0] else loop.iter
            body = [ast.For(loop.target, over, body, [], lineno=0)]
        return body[0]


def _generator(values: Meaning) -> Lazy:
    """`values` if it is a generator, and else a generator of its items."""
    if isinstance(values, Lazy):
        return values
    trees = ast.walk(syntax.made_up("(axis0 for axis0 in axis0)"))
    return Lazy(next(tree for tree in trees if isinstance(tree, ast.GeneratorExp)), values)


def _folded(reader: Reader, values: Meaning, template: str, **given: Meaning) -> Meaning:
    """Reads `template`, with the loops over `values` for `EACH`, and what those loops give for `ITEM`."""
    lazy = _generator(values)
    if any(isinstance(tree, ast.NamedExpr) for tree in ast.walk(lazy.tree)):
        raise Refusal("`:=` in this generator has no hardware.", "Write a `for` loop.")
    names = reader.names | {f"{name} ": value for name, value in (given | {"EACH": lazy.first}).items()}
    body = _Folding(lazy.tree).visit(syntax.made_up(template)).body
    result = inlining.called(reader, reader.calls[-1].function, lazy.tree, body, names, reader.line)
    return usable("This", result)


def _needs_loop(reader: Reader, values: Meaning) -> bool:
    """Whether there are many items, or the generator has an `if` or a second `for`."""
    lazy = _generator(values)
    first, *others = lazy.tree.generators
    return not iteration.are_few(iteration.items_of(reader, lazy.first)) or bool(others or first.ifs)


def sum_(reader: Reader, values: Meaning, /, start: Meaning = 0) -> Meaning:
    def add(a: Meaning, b: Meaning) -> Meaning:
        reader.operands = "sum(int(v) for v in ...)"
        return table.operate(reader, "add", a, b)

    if isinstance(values, View) and len(values.lengths) > 1 and kinds.is_numpy(values.kind):
        kind = arrays.dtype_of(reader, add(start, arrays.read(reader, values.at([FIRST]))))
        return add(start, reducing.reduce(reader, np.add, values, dtype=kind))
    if _needs_loop(reader, values):
        total = _folded(reader, values, _SUM, total=start, add=Own(add))
    else:
        items = [start, *iteration.listed(reader, values)]
        if not all(map(kinds.is_number, items)):
            return functools.reduce(add, items)
        sorts = {number.sort for item in items[1:] for _, number in kinds.options_of(item)}
        # Integers of one kind give the same sum in any order, so they are added in a tree.
        if type(start) is int and not start and len(sorts) == 1 and not kinds.format_of(sorts.pop()[0]):
            items = [add(0, item) for item in items[1:]]
            while len(items) > 1:
                items = [*items[2:], add(*items[:2])]
        total = functools.reduce(add, items)
    if (
        sys.version_info >= (3, 12)
        and kinds.is_number(total)
        and any(number.kind is float and not number.node.is_const for _, number in kinds.options_of(total))
    ):
        raise Refusal("Python's sum() of its own floats corrects its rounding errors.", "Write a loop.")
    return total


def extreme(
    reader: Reader, better: str, first: Meaning, /, *more: Meaning, default: Meaning = None
) -> Meaning:
    """Python's `min` if `better` is "lt", and its `max` if that is "gt"."""
    if more and default is not None:
        raise Refusal("Python takes no default beside several values.", "Leave it out.")
    if more or not _needs_loop(reader, first):
        items = [first, *more] if more else list(iteration.listed(reader, first))
        return arithmetic.best(reader, better, items, default)
    possible = set(kinds.kinds_of(default) if kinds.is_number(default) else ())

    def pick(seen: Meaning, best: Meaning, item: Meaning) -> Meaning:
        possible.update(kinds.kinds_of(item))
        is_first = ex.inverse(arithmetic.truth(reader, seen))
        return choose(ex.or_(is_first, arithmetic.holds(reader, better, item, best)), item, best)

    start = 0 if default is None else default
    best = _folded(reader, first, _BEST, best=start, seen=0, pick=Own(pick), spare=default is not None)
    # The 0 that the search starts from is never its result.
    found = tuple(option for option in kinds.options_of(best) if option[1].kind in possible)
    return Either(found) if len(found) > 1 else replace(found[0][1], twins=()) if found else best


def quantified(reader: Reader, name: str, values: Meaning, /) -> Meaning:
    """Python's `any` or `all`."""
    return _folded(reader, values, _ANY if name == "any" else _ALL)
