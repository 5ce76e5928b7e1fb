"""Reads Python's statements."""

import ast
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tilewright.hls.frontends.procedures import (
    arithmetic,
    arrays,
    constants,
    inlining,
    iteration,
    kinds,
    operations,
    subscripts,
    syntax,
    tokens,
)
from tilewright.hls.frontends.procedures.carried import repeat
from tilewright.hls.frontends.procedures.expressions import bind, branch, evaluate, place_of
from tilewright.hls.frontends.procedures.joins import joining, jump
from tilewright.hls.frontends.procedures.kinds import Number
from tilewright.hls.frontends.procedures.refusals import Consequence, Refusal
from tilewright.hls.frontends.procedures.state import Meeting, Reader
from tilewright.hls.frontends.procedures.values import (
    REFUSED,
    Local,
    Meaning,
    Tokens,
    columns,
    same,
    shape_of,
)
from tilewright.hls.frontends.procedures.views import View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import For, While
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.types import Type

_REFUSED = {
    ast.Try: ("`try`", "Test for the case with `if`."),
    ast.With: ("`with`", "Leave it out."),
    ast.Global: ("A global variable", "Pass it in, and return it."),
    ast.Nonlocal: ("A nonlocal variable", "Pass it in, and return it."),
    ast.Match: ("`match`", "Write `if` and `elif`."),
}


def block(reader: Reader, statements: list[ast.stmt]) -> None:
    """A statement that is refused is noted and passed over, so that one refusal can name every line."""
    for statement in (statement for statement in statements if reader.reached):
        reader.line = inlining.line_of(reader, statement)
        names, call, calls, joins = (
            dict(reader.names),
            reader.calls[-1],
            len(reader.calls),
            len(reader.open_joins),
        )
        loops = len(call.loops)
        try:
            _statement(reader, statement)
        except Refusal as refusal:
            if not statement.lineno or constants.home_of(call.function).startswith("tilewright."):
                raise
            if not isinstance(refusal, Consequence):
                reader.refused.setdefault(reader.line, refusal)
            del reader.calls[calls:], reader.open_joins[joins:], call.loops[loops:]
            reader.names, reader.reached = names | dict.fromkeys(syntax.stored_in(statement), REFUSED), True
            if any(isinstance(part, ast.Return) for part in ast.walk(statement)):
                reader.names = {inlining.RESULT: REFUSED}
                jump(reader, call.end)


def _statement(reader: Reader, tree: ast.stmt) -> None:
    call = reader.calls[-1]
    match tree:
        case ast.Expr():
            evaluate(reader, tree.value)
        case ast.Assign():
            value = evaluate(reader, tree.value)
            value = inlining.kept(reader, "t", value) if len(tree.targets) > 1 else value
            for target in tree.targets:
                value = _owned(reader, target, tree.value, value)
            for target in tree.targets:
                bind(reader, target, value)
        case ast.AnnAssign():
            declared = evaluate(reader, tree.annotation)
            if isinstance(declared, Type) and isinstance(tree.target, ast.Name):
                if declared.frac or declared.shape:
                    raise Refusal(
                        f"A variable cannot be a {declared}.", "Use whole numbers, as in Signed(20)."
                    )
                call.declared[tree.target.id] = declared
            if tree.value:
                bind(reader, tree.target, evaluate(reader, tree.value))
        case ast.AugAssign(target=ast.Subscript() as target):
            before: Meaning = subscripts.fetched(reader, place := place_of(reader, target))
            subscripts.assign(
                reader, place, operations.updated(reader, tree, before, evaluate(reader, tree.value))
            )
        case ast.AugAssign():
            if isinstance(before := evaluate(reader, tree.target), list) or (
                isinstance(before, View) and before.buffer.is_list
            ):
                raise Refusal("A list cannot change or grow.", "Use an array of a fixed size, and a count.")
            if isinstance(before, View | np.ndarray):
                view = arrays.as_view(reader, before)
                arrays.write(
                    reader, view, operations.updated(reader, tree, view, evaluate(reader, tree.value))
                )
            else:
                if not isinstance(before, tuple | str | bytes):
                    kinds.complex_of(before)
                bind(
                    reader, tree.target, operations.binary(reader, tree, before, evaluate(reader, tree.value))
                )
        case ast.Raise():
            raised = tree.exc.func if isinstance(tree.exc, ast.Call) else tree.exc
            reader.check(ex.FALSE, f"this raises {ast.unparse(raised) if raised else 'an exception'}")
        case ast.With() if all(_is_errstate(reader, item) for item in tree.items):
            block(reader, tree.body)
        case ast.If():
            with joining(reader) as end:
                with joining(reader) as otherwise:
                    branch(reader, tree.test, otherwise, taken=False)
                    block(reader, tree.body)
                    jump(reader, end)
                block(reader, tree.orelse)
        case ast.Assert():
            with joining(reader) as holds:
                branch(reader, tree.test, holds, taken=True)
                if reader.reached:
                    reader.check(ex.FALSE, "assertion failed" if tree.lineno else "min() or max() of nothing")
        case ast.While() | ast.For():
            # `break` goes to `end`. A loop that runs out goes to `spent`, and then through its `else`.
            with joining(reader, "loop") as end:
                with joining(reader, "loop") as spent:
                    if isinstance(tree, ast.While):
                        _while(reader, tree, end, spent)
                    else:
                        _for(reader, tree, end, spent)
                block(reader, tree.orelse)
        case ast.Break() | ast.Continue():
            jump(reader, call.loops[-1][isinstance(tree, ast.Continue)])
        case ast.Return():
            result = tree.value and evaluate(reader, tree.value)
            inlining.refuse_iterator("The result", result)
            reader.names = {inlining.RESULT: result}
            reader.returned = reader.line if len(reader.calls) == 1 else reader.returned
            jump(reader, call.end)
        case ast.FunctionDef():
            _check_local(tree, syntax.source_of(call.function))
            reader.names[tree.name] = Local(tree, call)
        case ast.Pass():
            pass
        case _:
            what, fix = _REFUSED.get(type(tree), ("This statement", "Move it outside the procedure."))
            raise Refusal(f"{what} has no hardware.", fix)


def _is_errstate(reader: Reader, item: ast.withitem) -> bool:
    """Whether it only quiets NumPy's warnings."""
    call = item.context_expr
    if not isinstance(call, ast.Call) or item.optional_vars or evaluate(reader, call.func) is not np.errstate:
        return False
    return all(evaluate(reader, keyword.value) in ("ignore", "warn") for keyword in call.keywords)


def _check_local(tree: ast.FunctionDef, outer: ast.FunctionDef) -> None:
    each = tree.args
    if any((tree.decorator_list, each.defaults, each.kwonlyargs, each.posonlyargs, each.vararg, each.kwarg)):
        raise Refusal(
            "A function inside a procedure takes plain arguments, and no decorator.", "Define it outside."
        )
    read = {n.id for n in ast.walk(tree) if isinstance(n, ast.Name)} - syntax.stored_in(tree)
    if both := (read - {argument.arg for argument in each.args}) & syntax.hidden_in(outer):
        raise Refusal(f"{tree.name} reads {min(both)}, which a comprehension also names.", "Rename one.")


def _owned(reader: Reader, target: ast.expr, tree: ast.expr, value: Meaning) -> Meaning:
    """Moves a new list of integers into a buffer if `target` is stored to."""
    if isinstance(target, ast.Tuple) and isinstance(tree, ast.Tuple) and isinstance(value, tuple):
        if len(target.elts) == len(value):
            return tuple(_owned(reader, *each) for each in zip(target.elts, tree.elts, value, strict=False))
    if not isinstance(target, ast.Name) or not isinstance(value, list):
        return value
    if target.id not in syntax.written_in(syntax.source_of(reader.calls[-1].function)):
        return value
    items, axes = value, 1
    while items and (pairs := columns(items)) is not None and isinstance(items[0], list):
        items, axes = [item for each in pairs for item in each], axes + 1
    whole = all(
        kinds.is_number(item) and not any(map(kinds.format_of, kinds.kinds_of(item))) for item in items
    )
    if not (items and whole and syntax.makes_list(tree, axes)):
        return value
    view = arrays.new_list(reader, shape_of(value))
    if all(same(item, items[0]) for item in items):
        arrays.fill(reader, view, items[0])
    else:
        plain = all(type(item) is int for item in items)
        arrays.write(reader, view, arrays.as_view(reader, value, int) if plain else value)
    return view


def _trip(reader: Reader, tree: ast.While | ast.For, end: Meeting) -> None:
    with joining(reader, "trip") as onward:
        reader.calls[-1].loops.append((end, onward))
        block(reader, tree.body)
        reader.calls[-1].loops.pop()


def _while(reader: Reader, tree: ast.While, end: Meeting, spent: Meeting) -> None:
    def body() -> None:
        branch(reader, tree.test, spent, taken=False)
        _trip(reader, tree, end)

    repeat(reader, tree, While(name="while", line=reader.line), body)


def _for(reader: Reader, tree: ast.For, end: Meeting, spent: Meeting) -> None:
    if isinstance(over := evaluate(reader, tree.iter), Tokens):
        _over_tokens(reader, tree, over, end, spent)
        return
    items = iteration.items_of(reader, over)
    if not tree.lineno and iteration.are_few(items):
        items = replace(items, written_out=True)
    name = syntax.loop_name(tree)
    by = reader.unrolls.get(name) or items.unroll

    def trip(item: Meaning) -> None:
        bind(reader, tree.target, item)
        _trip(reader, tree, end)

    start, stop, step = items.span or (ex.FALSE, ex.FALSE, ex.TRUE)
    counted = not items.span or (step.is_const and reader.difference(stop, start).is_const)
    count = items.count() if counted else None
    if count and (items.written_out or (count.is_const and count.high < 2)):
        for item in (item for item in iteration.listed(reader, items) if reader.reached):
            trip(item)
        return
    # The counter is the user's own variable, unless counting from 0 makes the bounds constants.
    by_place = count and not (items.span and start.is_const and step is ex.TRUE)
    if count and by_place:
        start, stop, step = ex.FALSE, count, ex.TRUE

    def at(counter: Node) -> None:
        trip(items.item(counter) if by_place else Number(counter))

    leaves = any(isinstance(each, ast.Break | ast.Return) for each in ast.walk(tree))
    if not step.is_const or not step.low or (by > 1 and leaves):
        _stepped(reader, tree, (start, stop, step), by, at, spent)
        return
    low, high = (start.low, stop.high - 1) if step.low > 0 else (stop.low + 1, start.high)
    counter = ex.variable(name, (low, max(low, high)))
    loop = For(name=name, line=reader.line, counter=counter, start=start, stop=stop, step=step.low, unroll=by)
    repeat(reader, tree, loop, lambda: at(counter))


def _over_tokens(reader: Reader, tree: ast.For, over: Tokens, end: Meeting, spent: Meeting) -> None:
    name = syntax.loop_name(tree)
    reader.names[key := f"{name} {id(tree)}"] = Number(over.numbered_from or ex.FALSE)

    def body() -> None:
        jump(reader, spent, tokens.has_ended(reader, over))
        item, at = tokens.taken(reader, over), arithmetic.integer(reader, reader.names[key])
        if over.numbered_from:
            item, reader.names[key] = (Number(at), item), Number(reader.named(ex.add(at, 1), name))
        bind(reader, tree.target, item)
        _trip(reader, tree, end)

    repeat(reader, tree, While(name=name, line=reader.line), body, key)


def _stepped(
    reader: Reader,
    tree: ast.For,
    span: tuple[Node, ...],
    by: int,
    trip: Callable[[Node], None],
    spent: Meeting,
) -> None:
    """Reads a `for` as a `while`, because its step depends on data or it may end within its `by` unrolled trips."""
    (start, stop, step), name = span, syntax.loop_name(tree)
    reader.names[key := f"{name} {id(tree)}"] = Number(start)

    def body() -> None:
        for _ in (n for n in range(by) if reader.reached):
            at = arithmetic.integer(reader, reader.names[key])
            jump(reader, spent, ex.inverse(ex.select(ex.less(step, 0), ex.less(stop, at), ex.less(at, stop))))
            reader.names[key] = Number(reader.named(ex.add(at, step), name))
            if reader.reached:
                trip(at)

    repeat(reader, tree, While(name=name, line=reader.line), body, key)
