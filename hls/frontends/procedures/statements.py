"""Reads Python's statements."""

from __future__ import annotations

import ast
import builtins
import functools
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from tilewright.hls.frontends.procedures.builtins import FEW
from tilewright.hls.frontends.procedures.calls import RESULT, Calls
from tilewright.hls.frontends.procedures.carried import Carried
from tilewright.hls.frontends.procedures.expressions import Local
from tilewright.hls.frontends.procedures.kinds import (
    Number,
    format_of,
    is_number,
    is_numpy,
    kinds_of,
    settled,
)
from tilewright.hls.frontends.procedures.scopes import Meeting, same
from tilewright.hls.frontends.procedures.syntax import (
    hidden_in,
    loop_name,
    makes_list,
    source_of,
    stored_in,
    written_in,
)
from tilewright.hls.frontends.procedures.views import View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import (
    For,
    While,
    outgrew,
)
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.source import Line
from tilewright.hls.values.symbolic import Traceable
from tilewright.hls.values.types import Type

_REFUSED = {
    ast.Try: ("`try`", "Test for the case with `if`."),
    ast.Raise: ("`raise`", "Write `assert`."),
    ast.With: ("`with`", "Leave it out."),
    ast.Global: ("A global variable", "Pass it in, and return it."),
    ast.Nonlocal: ("A nonlocal variable", "Pass it in, and return it."),
    ast.Match: ("`match`", "Write `if` and `elif`."),
}


class StatementReader(Calls, Carried):
    unrolls: Mapping[str, int]
    returned: Line | None = None
    """The last `return` of the procedure itself."""

    def bind(self, target: ast.expr, value: Traceable, *, declared: bool = True) -> None:
        match target:
            case ast.Name():
                if declared and (type := self.calls[-1].declared.get(target.id)):
                    value = self.by_kind(functools.partial(self._as_declared, target.id, type), value)
                self.newest = None
                self.names[target.id] = self.kept(target.id, settled(value))
            case ast.Tuple() | ast.List():
                if any(isinstance(part, ast.Starred) for part in target.elts):
                    raise self.refuse("Unpacking with * has no hardware.", "Write the names out.")
                if len(items := list(self.listed(value))) != len(target.elts):
                    raise self.refuse(
                        f"This has {len(items)} values, for {len(target.elts)} names.", "Give one for each."
                    )
                for part, item in zip(target.elts, items, strict=True):
                    self.bind(part, item, declared=declared)
            case ast.Subscript():
                self.write(self._place(target), value)
            case _:
                raise self.refuse("Only names and elements of arrays can be set.", "Use one of those.")

    def _as_declared(self, name: str, type: Type, number: Number) -> Number:
        """Python does nothing with an annotation, so the value must suit it as it is."""
        if type.is_float and (
            number.term.format == type or (number.term.is_const and not is_numpy(number.kind))
        ):
            return number
        if type.is_float or number.term.format:
            raise self.refuse(
                f"{name} is declared a {type}, and Python does not convert this value to one.",
                f"Write np.float{type.width}(x)." if type.is_float else "Write int(x).",
            )
        self.check(ex.fits(term := self.named(self.seen(number).word), type), outgrew(name, type))
        return Number(ex.wrap(term, type), number.kind, number.wraps)

    def _place(self, target: ast.Subscript) -> View:
        if not hasattr(owner := self.value(target.value), "shape"):
            raise self.refuse(
                f"A {type(owner).__name__} cannot change or grow here.",
                "Use an array, as from np.zeros(). Only a list of integers, in rows of its own, can change.",
            )
        place = self.subscripted(self.as_view(owner), self.value(target.slice))
        if place.array.is_list and place.lengths:
            raise self.refuse("A list cannot be given another row.", "Use an array, as from np.zeros().")
        return place

    def block(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            if self.reached:
                self.line = self.at(statement)
                self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        call = self.calls[-1]
        match node:
            case ast.Expr():
                self.value(node.value)
            case ast.Assign():
                value = self.value(node.value)
                value = self.kept("t", value) if len(node.targets) > 1 else value
                for target in node.targets:
                    value = self._owned(target, node.value, value)
                for target in node.targets:
                    self.bind(target, value)
            case ast.AnnAssign():
                if isinstance(type := self.value(node.annotation), Type) and isinstance(
                    node.target, ast.Name
                ):
                    if type.frac or type.shape:
                        raise self.refuse(
                            f"A variable cannot be a {type}.", "Use whole numbers, as in Signed(20)."
                        )
                    call.declared[node.target.id] = type
                if node.value:
                    self.bind(node.target, self.value(node.value))
            case ast.AugAssign(target=ast.Subscript() as target):
                place = self._place(target)
                self.write(place, self.operate(node, node.op, self.read(place), self.value(node.value)))
            case ast.AugAssign():
                if isinstance(before := self.value(node.target), list):
                    raise self.refuse(
                        "A list cannot change or grow.", "Use an array of a fixed size, and a count."
                    )
                if not is_number(before) and not isinstance(before, tuple | str | bytes):
                    self.options(before)
                self.bind(node.target, self.operate(node, node.op, before, self.value(node.value)))
            case ast.If():
                with self.joining() as end:
                    with self.joining() as otherwise:
                        self.branch(node.test, otherwise, taken=False)
                        self.block(node.body)
                        self.jump(end)
                    self.block(node.orelse)
            case ast.Assert():
                with self.joining() as holds:
                    self.branch(node.test, holds, taken=True)
                    if self.reached:
                        self.check(
                            ex.const(0), "assertion failed" if node.lineno else "min() or max() of nothing"
                        )
            case ast.While() | ast.For():
                with self.joining("loop") as end:
                    with self.joining("loop") as spent:
                        if isinstance(node, ast.While):
                            self._while(node, end, spent)
                        else:
                            self._for(node, end, spent)
                    self.block(node.orelse)
            case ast.Break() | ast.Continue():
                self.jump(call.loops[-1][isinstance(node, ast.Continue)])
            case ast.Return():
                result = node.value and self.value(node.value)
                self.refuse_iterator("The result", result)
                self.names = {RESULT: result}
                self.returned = self.line if len(self.calls) == 1 else self.returned
                self.jump(call.end)
            case ast.FunctionDef():
                each = node.args
                extras = each.defaults, each.kwonlyargs, each.posonlyargs, each.vararg, each.kwarg
                if node.decorator_list or any(extras):
                    raise self.refuse(
                        "A function inside a procedure takes plain arguments, and no decorator.",
                        "Define it outside.",
                    )
                read = {n.id for n in ast.walk(node) if isinstance(n, ast.Name)} - stored_in(node)
                read -= {argument.arg for argument in each.args}
                if both := read & hidden_in(source_of(call.function)):
                    raise self.refuse(
                        f"{node.name} reads {min(both)}, which a comprehension also names.", "Rename one."
                    )
                self.names[node.name] = Local(node, call)
            case ast.Pass():
                pass
            case _:
                what, fix = _REFUSED.get(
                    builtins.type(node), ("This statement", "Move it outside the procedure.")
                )
                raise self.refuse(f"{what} has no hardware.", fix)

    def _owned(self, target: ast.expr, node: ast.expr, value: Traceable) -> Traceable:
        """`value`, or an array of it if it is new and may change: a list of integers, or one as from np.arange."""
        if isinstance(target, ast.Tuple) and isinstance(node, ast.Tuple) and len(target.elts) == len(value):
            return tuple(map(self._owned, target.elts, node.elts, value))
        if not isinstance(target, ast.Name) or not isinstance(value, list | np.ndarray):
            return value
        if target.id not in written_in(source_of(self.calls[-1].function)):
            return value
        if isinstance(value, np.ndarray):
            return self._array(value) if value is self.newest else value
        rows, axes = [value], 0
        while rows and all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows):
            rows, axes = [item for row in rows for item in row], axes + 1
        whole = rows and all(is_number(item) and not any(map(format_of, kinds_of(item))) for item in rows)
        if not whole or not makes_list(node, axes):
            return value
        view = self.new_list(self.shape_of(value))
        if all(same(item, rows[0]) for item in rows):
            self.fill(view, rows[0])
        else:
            plain = all(type(item) is int for item in rows)
            self.write(view, self.as_view(value, int) if plain else value)
        return view

    def _trip(self, node: ast.While | ast.For, end: Meeting) -> None:
        with self.joining("trip") as onward:
            self.calls[-1].loops.append((end, onward))
            self.block(node.body)
            self.calls[-1].loops.pop()

    def _while(self, node: ast.While, end: Meeting, spent: Meeting) -> None:
        def body() -> None:
            self.branch(node.test, spent, taken=False)
            self._trip(node, end)

        self.repeat(node, While(name="while", line=self.line), body)

    def _for(self, node: ast.For, end: Meeting, spent: Meeting) -> None:
        items = self.items(self.value(node.iter))
        if not node.lineno and (length := items.count()).is_const and length.low <= FEW:
            items = replace(items, written_out=True)
        name = loop_name(node)
        by = self.unrolls.get(name) or items.unroll

        def trip(item: Traceable) -> None:
            self.bind(node.target, item)
            self._trip(node, end)

        start, stop, step = items.span or (ex.FALSE, ex.FALSE, ex.TRUE)
        counted = not items.span or (step.is_const and self.difference(stop, start).is_const)
        count = items.count() if counted else None
        if count and (items.written_out or count.high < 2) and (count.is_const or items.written_out):
            for item in (item for item in self.listed(items) if self.reached):
                trip(item)
            return
        # The counter is the user's own variable, unless counting from 0 makes the bounds constants.
        by_place = count and not (items.span and start.is_const and step is ex.TRUE)
        if count and by_place:
            start, stop, step = ex.FALSE, count, ex.TRUE

        def at(counter: Node) -> None:
            trip(items.item(counter) if by_place else Number(counter))

        leaves = any(isinstance(each, ast.Break | ast.Return) for each in ast.walk(node))
        if not step.is_const or not step.low or (by > 1 and leaves):
            self._stepped(node, name, (start, stop, step), by, at, spent)
            return
        low, high = (start.low, stop.high - 1) if step.low > 0 else (stop.low + 1, start.high)
        counter = ex.variable(name, (low, max(low, high)))
        loop = For(
            name=name, line=self.line, counter=counter, start=start, stop=stop, step=step.low, unroll=by
        )
        self.repeat(node, loop, lambda: at(counter))

    def _stepped(
        self,
        node: ast.For,
        name: str,
        span: tuple[Node, Node, Node],
        by: int,
        trip: Callable[[Node], None],
        spent: Meeting,
    ) -> None:
        """A `for` as a `while`: its step depends on data, or it may end early within its `by` unrolled trips."""
        (start, stop, step), key = span, f"{name} {id(node)}"
        self.names[key] = Number(start)

        def body() -> None:
            for _ in (n for n in range(by) if self.reached):
                at = self.integer(self.names[key])
                self.jump(
                    spent, ex.inverse(ex.select(ex.less(step, 0), ex.less(stop, at), ex.less(at, stop)))
                )
                self.names[key] = Number(self.named(ex.add(at, step), name))
                if self.reached:
                    trip(at)

        self.repeat(node, While(name=name, line=self.line), body, key)
