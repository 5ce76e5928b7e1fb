"""Reads Python's expressions, and the targets of assignments. Python itself works out what is constant."""

import ast
import functools
import inspect
from collections.abc import Iterator

import numpy as np

from tilewright.hls.frontends.procedures import arithmetic, arrays, inlining, kinds, operations, subscripts
from tilewright.hls.frontends.procedures.calls import call
from tilewright.hls.frontends.procedures.iteration import listed
from tilewright.hls.frontends.procedures.joins import joining, jump
from tilewright.hls.frontends.procedures.kinds import Either, Number
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Meeting, Reader
from tilewright.hls.frontends.procedures.values import Lazy, Meaning, Names, usable
from tilewright.hls.frontends.procedures.views import View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import outgrew
from tilewright.hls.values.types import Type

_REFUSED = {
    ast.Set: ("A set", "Use an array of flags."),
    ast.SetComp: ("A set", "Use an array of flags."),
    ast.Dict: ("A dict", "Use an array."),
    ast.DictComp: ("A dict", "Use an array."),
    ast.Lambda: ("A lambda", "Define a function outside the procedure."),
    ast.JoinedStr: ("Text", "Return numbers."),
}


def evaluate(reader: Reader, tree: ast.expr) -> Meaning:
    outer, reader.line = reader.line, inlining.line_of(reader, tree)
    result = kinds.settled(_evaluate(reader, tree))
    if isinstance(result, np.ndarray) and result is reader.newest:
        reader.makers.setdefault(id(result), (result, tree))
        result, reader.newest = arrays.array(reader, result) if tree in reader.copied else result, None
    reader.line = outer
    return result


def _evaluate(reader: Reader, tree: ast.expr) -> Meaning:
    value = functools.partial(evaluate, reader)
    match tree:
        case ast.Constant():
            return tree.value
        case ast.Name():
            return usable(tree.id, inlining.looked_up(reader, tree.id))
        case ast.Tuple() | ast.List():
            return (tuple if isinstance(tree, ast.Tuple) else list)(_spread(reader, tree.elts))
        case ast.Dict() if all(isinstance(k, ast.Constant) and isinstance(k.value, str) for k in tree.keys):
            return {str(value(key)): value(v) for key, v in zip(tree.keys, tree.values, strict=True) if key}
        case ast.Slice():
            return slice(*(part and value(part) for part in (tree.lower, tree.upper, tree.step)))
        case ast.NamedExpr():
            bind(reader, tree.target, value(tree.value))
            return reader.names[tree.target.id]
        case ast.BinOp(op=ast.BitAnd(), left=ast.BinOp(op=ast.RShift()) as shift):
            word, count, mask = map(value, (shift.left, shift.right, tree.right))
            if isinstance(word, Number | Either) and kinds.is_number(count) and kinds.is_number(mask):
                operations.note_operands(reader, tree)
                return arithmetic.field(reader, word, count, mask)
            shifted = kinds.settled(operations.binary(reader, shift, word, count))
            return operations.binary(reader, tree, shifted, mask)
        case ast.BinOp():
            return operations.binary(reader, tree, value(tree.left), value(tree.right))
        case ast.UnaryOp():
            return operations.unary(reader, tree, value(tree.operand))
        case ast.BoolOp() | ast.IfExp() | ast.Compare():
            return _branching(reader, tree)
        case ast.Attribute():
            return operations.attribute(reader, value(tree.value), tree.attr)
        case ast.Subscript():
            return operations.subscript(reader, value(tree.value), value(tree.slice))
        case ast.ListComp() | ast.GeneratorExp():
            expand = functools.partial(_expanded, reader, tree, first := value(tree.generators[0].iter))
            return expand() if isinstance(tree, ast.ListComp) else Lazy(tree, first, expand)
        case ast.Yield() if reader.give and reader.calls[-1].yields:
            reader.give(tree.value and value(tree.value))
            return None
        case ast.YieldFrom() if reader.calls[-1].yields:
            return _delegated(reader, tree.value)
        case ast.Call():
            if (function := value(tree.func)) is print:
                _printed(reader, tree)
                return None
            args, options = _spread(reader, tree.args), _keywords(reader, tree)
            operations.note_operands(reader, tree)
            return call(reader, function, args, options)
    what, fix = _REFUSED.get(type(tree), ("This expression", "Use an array."))
    raise Refusal(f"{what} has no hardware.", fix)


def _delegated(reader: Reader, tree: ast.expr) -> Meaning:
    """`yield from`."""
    if isinstance(tree, ast.Call) and isinstance(tree.func, ast.Name):
        function = evaluate(reader, tree.func)
        if inspect.isgeneratorfunction(function):
            args, options = _spread(reader, tree.args), _keywords(reader, tree)
            reader.delegates = True
            try:
                return inlining.inlined(reader, function, args, options)
            finally:
                reader.delegates = False
    (loop,) = ast.parse("for item in items: yield item").body
    for part in ast.walk(loop):
        vars(part)["lineno"] = 0
        if isinstance(part, ast.Name):
            part.id += f" {id(tree)}"
    reader.names[f"items {id(tree)}"] = evaluate(reader, tree)
    reader.block(reader, [loop])
    reader.names = {name: each for name, each in reader.names.items() if not name.endswith(f" {id(tree)}")}
    return None


def _printed(reader: Reader, tree: ast.Call) -> None:
    """No hardware prints. Of the arguments, only a call or `:=` could change anything, so only those are read."""
    reader.prints, pending = True, [*tree.args, *(keyword.value for keyword in tree.keywords)]
    if not any(isinstance(part, ast.Call | ast.NamedExpr) for each in pending for part in ast.walk(each)):
        return
    for each in pending:
        if isinstance(each, ast.JoinedStr):
            pending += [part.value for part in each.values if isinstance(part, ast.FormattedValue)]
        elif any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(each)):
            evaluate(reader, each.value if isinstance(each, ast.Starred) else each)


def _spread(reader: Reader, trees: list[ast.expr]) -> list[Meaning]:
    """The items of a tuple or a list, or the arguments of a call, with each `*x` written out."""
    items: list[Meaning] = []
    for tree in trees:
        if isinstance(tree, ast.Starred):
            items += listed(reader, evaluate(reader, tree.value))
        else:
            items.append(evaluate(reader, tree))
    return items


def _keywords(reader: Reader, tree: ast.Call) -> Names:
    options: Names = {}
    for keyword in tree.keywords:
        value = evaluate(reader, keyword.value)
        more = {keyword.arg: value} if keyword.arg else value
        if not isinstance(more, dict) or options.keys() & more.keys():
            raise Refusal("** needs a dict of arguments that are not given yet.", "Write them out.")
        options |= more
    return options


def _expanded(reader: Reader, tree: ast.GeneratorExp | ast.ListComp, first: Meaning) -> list[Meaning]:
    """The items of a comprehension whose first `for` runs over `first`."""

    def each(loops: list[ast.comprehension], over: Meaning) -> Iterator[Meaning]:
        loop, *inner = loops
        for item in listed(reader, over):
            bind(reader, loop.target, item, declared=False)
            tests = (arithmetic.truth(reader, evaluate(reader, test)) for test in loop.ifs)
            if not (failed := next((test for test in tests if not test.low), None)):
                yield from (
                    each(inner, evaluate(reader, inner[0].iter)) if inner else [evaluate(reader, tree.elt)]
                )
            elif failed.high:
                raise Refusal(
                    "This list's length would depend on data.", "Write `x if test else 0`, or a `for` loop."
                )

    hidden = [n.id for loop in tree.generators for n in ast.walk(loop.target) if isinstance(n, ast.Name)]
    before = {name: reader.names[name] for name in hidden if name in reader.names}
    items = list(each(tree.generators, first))
    reader.names = {name: value for name, value in reader.names.items() if name not in hidden} | before
    return items


def _comparisons(reader: Reader, tree: ast.Compare) -> Iterator[tuple[Meaning, bool]]:
    """Each link of a chain such as `a < b < c` that is reached, and whether it is the last."""
    left = evaluate(reader, tree.left)
    for op, part in zip(tree.ops, tree.comparators, strict=True):
        if reader.reached:
            result = operations.compared(reader, op, left, left := evaluate(reader, part))
            yield result, part is tree.comparators[-1]


def _branching(reader: Reader, tree: ast.BoolOp | ast.IfExp | ast.Compare) -> Meaning:
    """Reads an expression that may skip some of its parts."""
    key = f"value {id(tree)}"

    def give(value: Meaning, stop_if: bool | None = None) -> None:
        reader.names[key] = value
        flag = ex.TRUE if stop_if is None else arithmetic.truth(reader, value)
        jump(reader, end, ex.inverse(flag) if stop_if is False else flag)

    with joining(reader) as end:
        if isinstance(tree, ast.IfExp):
            with joining(reader) as otherwise:
                branch(reader, tree.test, otherwise, taken=False)
                if reader.reached:
                    give(evaluate(reader, tree.body))
            if reader.reached:
                give(evaluate(reader, tree.orelse))
        elif isinstance(tree, ast.BoolOp):
            for part in (part for part in tree.values if reader.reached):
                give(evaluate(reader, part), None if part is tree.values[-1] else isinstance(tree.op, ast.Or))
        else:
            for result, last in _comparisons(reader, tree):
                give(result, None if last else False)
    return usable("This", reader.names.pop(key))


def branch(reader: Reader, test: ast.expr, to: Meeting, *, taken: bool) -> None:
    """Jumps if the truth of `test` is `taken`."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        branch(reader, test.operand, to, taken=not taken)
    elif isinstance(test, ast.BoolOp):
        decides = isinstance(test.op, ast.Or)
        with joining(reader) as onward:
            for part in test.values[:-1]:
                branch(reader, part, to if decides == taken else onward, taken=decides)
            branch(reader, test.values[-1], to, taken=taken)
    elif isinstance(test, ast.Compare) and reader.reached:
        outer, reader.line = reader.line, inlining.line_of(reader, test)
        with joining(reader) as fails:
            for result, last in _comparisons(reader, test):
                flag = arithmetic.truth(reader, result)
                jump(
                    reader, fails if taken and not last else to, flag if taken and last else ex.inverse(flag)
                )
        reader.line = outer
    elif reader.reached:
        flag = arithmetic.truth(reader, evaluate(reader, test))
        jump(reader, to, flag if taken else ex.inverse(flag))


def bind(reader: Reader, target: ast.expr, value: Meaning, *, declared: bool = True) -> None:
    """`target = value`. With `declared`, the function's annotations apply."""
    match target:
        case ast.Name():
            if declared and (type := reader.calls[-1].declared.get(target.id)):
                value = reader.by_kind(functools.partial(_as_declared, reader, target.id, type), value)
            reader.names[target.id] = inlining.kept(reader, target.id, kinds.settled(value))
        case ast.Tuple(elts=parts) | ast.List(elts=parts):
            if any(isinstance(part, ast.Starred) for part in parts):
                raise Refusal("Unpacking with * has no hardware.", "Write the names out.")
            if len(items := list(listed(reader, value))) != len(parts):
                raise Refusal(f"This has {len(items)} values, for {len(parts)} names.", "Give one for each.")
            for part, item in zip(parts, items, strict=True):
                bind(reader, part, item, declared=declared)
        case ast.Subscript():
            subscripts.assign(reader, place_of(reader, target), value)
        case ast.Attribute(attr="real" | "imag") if isinstance(view := evaluate(reader, target), View):
            arrays.write(reader, view, value)
        case _:
            raise Refusal("Only names and elements of arrays can be set.", "Use one of those.")


def _as_declared(reader: Reader, name: str, type: Type, number: Number) -> Number:
    """Python does nothing with an annotation, so the value must suit it as it is."""
    node = number.node
    if type.is_float and (node.format == type or (node.is_const and not kinds.is_numpy(number.kind))):
        return number
    if type.is_float or node.format:
        raise Refusal(
            f"{name} is declared a {type}, and Python does not convert this value to one.",
            f"Write np.float{type.width}(x)." if type.is_float else "Write int(x).",
        )
    return Number(reader.fitted(reader.seen(number).word, type, outgrew(name, type)), *number.sort)


def place_of(reader: Reader, target: ast.Subscript) -> subscripts.Target:
    """The elements that a subscript on the left of `=` stands for."""
    if not hasattr(owner := evaluate(reader, target.value), "shape"):
        raise Refusal(
            f"A {type(owner).__name__} cannot change or grow here.",
            "Use an array, as from np.zeros(). Only a list of integers, in rows of its own, can change.",
        )
    place = subscripts.subscripted(
        reader, arrays.as_view(reader, owner), evaluate(reader, target.slice), storing=True
    )
    if isinstance(place, View) and place.buffer.is_list and place.lengths:
        raise Refusal("A list cannot be given another row.", "Use an array, as from np.zeros().")
    return place
