"""Reads a function or a generator in the place of its call."""

from __future__ import annotations

import ast
import builtins
import functools
import inspect
from abc import abstractmethod
from dataclasses import dataclass, field, replace

from tilewright.hls.frontends.procedures.builtins import Builtins
from tilewright.hls.frontends.procedures.constants import home_of
from tilewright.hls.frontends.procedures.expressions import Items, Lazy, Local
from tilewright.hls.frontends.procedures.kinds import Either, Number
from tilewright.hls.frontends.procedures.scopes import Meeting, Names
from tilewright.hls.frontends.procedures.syntax import hidden_in, own_signature, source_of, stored_in
from tilewright.hls.frontends.procedures.values import Unusable, like
from tilewright.hls.frontends.procedures.views import View
from tilewright.hls.values.source import Line, definition
from tilewright.hls.values.symbolic import Function, Traceable
from tilewright.hls.values.types import Type

RESULT = "result of the call"
_UNSET = Unusable("may be read before it is set", "Give it a value first, before any loop that sets it.")


@dataclass(eq=False)
class Call:
    function: Function
    end: Meeting
    loops: list[tuple[Meeting, Meeting]] = field(default_factory=list)
    """Where `break` and `continue` go."""
    declared: dict[str, Type] = field(default_factory=dict)
    inner: ast.AST | None = None
    """The function or the generator inside `function` that this is a call of."""
    names: Names = field(default_factory=dict)
    """As they were when it last called something."""


class _Folding(ast.NodeTransformer):
    """Puts a generator into a template, whose own names get a form that none of the user's can have."""

    def __init__(self, node: ast.GeneratorExp | ast.ListComp) -> None:
        self.node = node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self.node.elt if node.id == "ITEM" else ast.Name(f"{node.id} ", node.ctx, lineno=0)

    def visit_For(self, node: ast.For) -> ast.stmt:
        body = [self.visit(statement) for statement in node.body]
        for loop in reversed(self.node.generators):
            for test in reversed(loop.ifs):
                body = [ast.If(test, body, [], lineno=0)]
            over = ast.Name("EACH ", ast.Load(), lineno=0) if loop is self.node.generators[0] else loop.iter
            body = [ast.For(loop.target, over, body, [], lineno=0)]
        return body[0]


class Calls(Builtins):
    calls: list[Call]

    @abstractmethod
    def block(self, statements: list[ast.stmt]) -> None: ...

    def at(self, node: ast.stmt | ast.expr) -> Line:
        own = home_of(self.calls[-1].function).startswith("tilewright.")
        return self.line if own or not node.lineno else self.line._replace(number=node.lineno)

    def inlined(self, function: Function, args: list[Traceable], options: dict[str, Traceable]) -> Traceable:
        if any(call.function is function for call in self.calls):
            raise self.refuse(
                f"{function.__name__} calls itself.", "Write a loop, with an array as its stack."
            )
        bound = self.in_python(own_signature(function).bind, *args, **options)
        bound.apply_defaults()
        given = {name: self.kept(name, value) for name, value in bound.arguments.items()}
        line = self.line if home_of(function).startswith("tilewright.") else definition(function)
        result = self._called(function, None, source_of(function).body, given, line)
        return self.usable(f"What {function.__name__} returns", result)

    def nested(self, function: Local, args: list[Traceable], options: dict[str, Traceable]) -> Traceable:
        node, owner = function.node, next((call for call in self.calls if call is function.owner), None)
        if any(call.inner is node for call in self.calls):
            raise self.refuse(f"{node.name} calls itself.", "Write a loop, with an array as its stack.")
        if not owner:
            raise self.refuse(f"{node.name} outlives the function that defines it.", "Define it outside.")
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        signature = inspect.Signature([inspect.Parameter(each.arg, kind) for each in node.args.args])
        given = self.in_python(signature.bind, *args, **options).arguments
        names = (
            (self.names if owner is self.calls[-1] else owner.names)
            | dict.fromkeys(stored_in(node) - hidden_in(node), _UNSET)
            | {name: self.kept(name, value) for name, value in given.items()}
        )
        result = self._called(owner.function, node, node.body, names, definition(owner.function))
        return self.usable(f"What {node.name} returns", result)

    def folded(self, lazy: Lazy, template: str, **given: Traceable) -> Traceable:
        if any(isinstance(node, ast.NamedExpr) for node in ast.walk(lazy.node)):
            raise self.refuse("`:=` in this generator has no hardware.", "Write a `for` loop.")
        tree = ast.parse(template)
        for node in ast.walk(tree):
            vars(node)["lineno"] = 0
        names = self.names | {f"{name} ": value for name, value in (given | {"EACH": lazy.first}).items()}
        body = _Folding(lazy.node).visit(tree).body
        return self.usable("This", self._called(self.calls[-1].function, lazy.node, body, names, self.line))

    def _called(
        self, function: Function, inner: ast.AST | None, body: list[ast.stmt], names: Names, line: Line
    ) -> Traceable:
        """What `body` returns, when it starts with `names`."""
        before = self.names, self.line
        if self.calls:
            self.calls[-1].names = self.names
        self.names, self.line = names, line
        with self.joining(getattr(inner or function, "__name__", "call")) as end:
            self.calls.append(Call(function, end, inner=inner))
            self.block(body)
            self.names = {RESULT: None}
        self.calls.pop()
        result, (self.names, self.line) = self.names.get(RESULT), before
        return result

    def outer(self, name: str) -> Traceable:
        function = self.calls[-1].function
        code = function.__code__
        if name in code.co_varnames or name in code.co_cellvars:
            return _UNSET
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            return cells[name].cell_contents
        return function.__globals__.get(
            name, vars(builtins).get(name, Unusable("is not defined", "Define it first."))
        )

    def refuse_iterator(self, name: str, value: Traceable) -> None:
        for item in value if isinstance(value, tuple | list) else ():
            self.refuse_iterator(name, item)
        if isinstance(value, Lazy) or (isinstance(value, Items) and value.once):
            raise self.refuse(
                f"{name} would be an iterator, which is used up as it runs.",
                "Write it where it is used, or make a list of it.",
            )

    def kept(self, name: str, value: Traceable) -> Traceable:
        self.refuse_iterator(name, value)
        if isinstance(value, tuple | list) and any(isinstance(item, Number | Either) for item in value):
            return like(value, (self.kept(name, item) for item in value))
        if isinstance(value, View) and value.array.name in ("array", "rom"):
            value.array.name = name
        named = functools.cache(lambda term: self.named(term, name))

        def number(each: Number) -> Number:
            return replace(each, term=named(each.term), twins=tuple(map(named, each.twins)))

        if isinstance(value, Either):
            return Either(tuple((named(flag), number(each)) for flag, each in value.options))
        return number(value) if isinstance(value, Number) else value
