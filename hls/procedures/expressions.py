"""Reads Python's expressions. What is known while compiling is worked out by Python itself."""

from __future__ import annotations

import ast
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import FunctionType

import numpy as np

from tilewright.hls.procedures.scopes import Join, Scopes
from tilewright.hls.procedures.terms import Term, const, inverse, make
from tilewright.hls.procedures.values import Number, OrInfinite, Unusable, constant_of, is_infinite
from tilewright.hls.procedures.views import View
from tilewright.hls.source import Line
from tilewright.hls.symbolic import Traceable

MOST_WRITTEN_OUT = 1024
"""The items of a comprehension, or of a loop over a tuple."""
OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor",
    ast.MatMult: "matmul", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Is: "is_", ast.IsNot: "is_not",
}  # fmt: skip
_TAKE_INFINITY = (min, max, math.isinf, math.isfinite)
_REFUSED = {
    ast.Set: ("A set", "Use an array of flags."),
    ast.SetComp: ("A set", "Use an array of flags."),
    ast.DictComp: ("A dict", "Use an array."),
    ast.Lambda: ("A lambda", "Define a function outside the procedure."),
    ast.JoinedStr: ("Text", "Return numbers."),
    ast.Yield: ("A generator", "Fill an array."),
    ast.Starred: ("Unpacking with *", "Write the items out."),
}


@dataclass(frozen=True)
class Items:
    """What a `for` runs over."""

    count: Callable[[], Term]
    item: Callable[[Term], Traceable]
    span: tuple[Term, Term, Term] | None = None
    """The start, stop and step of a range."""
    written_out: bool = False
    """Whether `item` needs a constant place."""
    unroll: int = 1
    once: bool = False
    """Whether Python uses it up as it goes through it."""


@dataclass(frozen=True)
class Method:
    view: View
    name: str


@dataclass(frozen=True, eq=False)
class Local:
    """A function that is defined inside another, whose call is `owner`."""

    node: ast.FunctionDef
    owner: object


@dataclass(frozen=True, eq=False)
class Lazy:
    """A generator expression, of which only `first`, what its first `for` runs over, is worked out yet."""

    node: ast.GeneratorExp | ast.ListComp
    first: Traceable


def is_known(value: Traceable) -> bool:
    if isinstance(value, slice | dict):
        value = [value.start, value.stop, value.step] if isinstance(value, slice) else list(value.values())
    if isinstance(value, tuple | list):
        return all(map(is_known, value))
    return not isinstance(value, Number | View | Items | Method | Local | Lazy | OrInfinite | Unusable)


class Expressions(Scopes, ABC):
    newest: Traceable = None
    """An array that Python has just made of constants, and that nothing else names."""

    @abstractmethod
    def outer(self, name: str) -> Traceable:
        """What a name that is not local stands for."""

    @abstractmethod
    def at(self, node: ast.stmt | ast.expr) -> Line: ...

    @abstractmethod
    def bind(self, target: ast.expr, value: Traceable, *, declared: bool = True) -> None:
        """With `declared`, the function's annotations apply."""

    @abstractmethod
    def call(
        self, function: Traceable, args: list[Traceable], options: dict[str, Traceable]
    ) -> Traceable: ...

    def in_python(
        self, function: Callable[..., Traceable], *args: Traceable, **options: Traceable
    ) -> Traceable:
        try:
            with np.errstate(all="ignore"):
                result = function(*args, **options)
        except Exception as error:
            raise self.refuse(
                f"{type(error).__name__}: {error}", "Python raises that for these constants."
            ) from None
        if isinstance(result, np.ndarray) and function not in (getattr, operator.getitem):
            shared = any(np.may_share_memory(result, a) for a in args if isinstance(a, np.ndarray))
            self.newest = None if shared else result
        return int(result) if isinstance(result, np.integer) else result

    def value(self, node: ast.expr, *, infinite: bool = False) -> Traceable:
        """With `infinite`, it may be or hold an `OrInfinite`."""
        outer, self.line = self.line, self.at(node)
        result = self._value(node)
        result = constant_of(result if infinite else self.finite(result))
        self.line = outer
        return result

    def _value(self, node: ast.expr) -> Traceable:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.usable(
                    node.id, self.names[node.id] if node.id in self.names else self.outer(node.id)
                )
            case ast.Tuple() | ast.List():
                return (tuple if isinstance(node, ast.Tuple) else list)(
                    self.value(item, infinite=True) for item in node.elts
                )
            case ast.Dict() if all(
                isinstance(key, ast.Constant) and isinstance(key.value, str) for key in node.keys
            ):
                return {
                    self.value(key): self.value(v)
                    for key, v in zip(node.keys, node.values, strict=True)
                    if key
                }
            case ast.Slice():
                return slice(*(part and self.value(part) for part in (node.lower, node.upper, node.step)))
            case ast.NamedExpr():
                self.bind(node.target, self.value(node.value, infinite=True))
                return self.names[node.target.id]
            case ast.BinOp():
                return self.operate(
                    node.op, *(self.value(side, infinite=True) for side in (node.left, node.right))
                )
            case ast.UnaryOp():
                return self._unary(node.op, self.value(node.operand))
            case ast.BoolOp() | ast.IfExp() | ast.Compare():
                return self._branching(node)
            case ast.Attribute():
                return self._attribute(self.value(node.value), node.attr)
            case ast.Subscript():
                return self.subscript(self.value(node.value), self.value(node.slice))
            case ast.ListComp():
                return self.expanded(Lazy(node, self.value(node.generators[0].iter)))
            case ast.GeneratorExp():
                return Lazy(node, self.value(node.generators[0].iter))
            case ast.Call() if all(keyword.arg for keyword in node.keywords):
                function = self.value(node.func)
                takes = isinstance(function, Local | FunctionType) or any(
                    function is f for f in _TAKE_INFINITY
                )
                args = [self.value(arg, infinite=takes) for arg in node.args]
                return self.call(function, args, {str(k.arg): self.value(k.value) for k in node.keywords})
        what, fix = _REFUSED.get(
            type(node), ("A dict" if isinstance(node, ast.Dict) else "This expression", "Use an array.")
        )
        raise self.refuse(f"{what} has no hardware.", fix)

    def expanded(self, lazy: Lazy) -> list[Traceable]:
        loops = lazy.node.generators
        hidden = [n.id for each in loops for n in ast.walk(each.target) if isinstance(n, ast.Name)]
        before = {name: self.names[name] for name in hidden if name in self.names}
        items = list(self._comprehension(lazy.node.elt, loops, lazy.first))
        self.names = {name: value for name, value in self.names.items() if name not in hidden} | before
        return items

    def usable(self, name: str, value: Traceable) -> Traceable:
        if isinstance(value, Unusable):
            raise self.refuse(f"{name} {value.problem}.", value.fix)
        for item in (
            value.values() if isinstance(value, dict) else value if isinstance(value, tuple | list) else ()
        ):
            self.usable(name, item)
        return int(value) if isinstance(value, np.integer) else value

    def operate(self, op: ast.operator, left: Traceable, right: Traceable) -> Traceable:
        name = OPERATORS[type(op)]
        if name == "add" and isinstance(right, OrInfinite):
            left, right = right, left
        if (
            name in ("add", "sub")
            and isinstance(left, OrInfinite)
            and OrInfinite.can_be(right)
            and not is_infinite(right)
        ):
            return OrInfinite(left.side, self.binary(name, left.integer, right))
        by_zero = name in ("floordiv", "mod", "truediv") and isinstance(right, int | float) and not right
        joins = (
            name in ("add", "mul") and isinstance(left, tuple | list) and is_known(right) | (name == "add")
        )
        if (is_known([left, right]) and not by_zero) or joins:
            return self.in_python(getattr(operator, name), left, right)
        return self.binary(name, left, right)

    def _unary(self, op: ast.unaryop, value: Traceable) -> Traceable:
        if isinstance(op, ast.Not):
            return Number(inverse(self.truth(value)))
        if is_known(value):
            return self.in_python(getattr(operator, OPERATORS[type(op)]), value)
        if (number := self.number(value)).from_numpy:
            raise self.refuse(
                "NumPy does not count with comparisons of floats.", "Write `not`, or int(a < b)."
            )
        if isinstance(op, ast.Invert):
            return Number(make("sub", -1, self.integer(value)))
        return self.negated(value) if isinstance(op, ast.USub) else number

    def _compared(self, op: ast.cmpop, left: Traceable, right: Traceable) -> Traceable:
        if isinstance(op, ast.In | ast.NotIn):
            if isinstance(right, range) and right.step == 1 and not self.number(left).term.format:
                ends = self.compare("ge", left, right.start), self.compare("lt", left, right.stop)
                inside = make("and", *(end.term for end in ends))
                return Number(inside if isinstance(op, ast.In) else inverse(inside))
            found = const(0)
            for item in self.listed(right):
                found = make("or", found, self.truth(self._compared(ast.Eq(), left, item)))
            return Number(found if isinstance(op, ast.In) else inverse(found))
        if is_known([left, right]) or (
            isinstance(op, ast.Is | ast.IsNot) and (left is None or right is None)
        ):
            return self.in_python(getattr(operator, OPERATORS[type(op)]), left, right)
        if isinstance(op, ast.Is | ast.IsNot):
            raise self.refuse("`is` compares objects, which hardware does not have.", "Write ==.")
        return self.compare(OPERATORS[type(op)], left, right)

    def _branching(self, node: ast.BoolOp | ast.IfExp | ast.Compare) -> Traceable:
        """An expression that may leave parts of itself out."""
        with self.joining() as end:

            def give(value: Traceable, stop_if: bool | None = None) -> None:
                self.names[key] = value
                flag = const(1) if stop_if is None else self.truth(value)
                self.jump(end, inverse(flag) if stop_if is False else flag)

            key = f"value {id(node)}"
            if isinstance(node, ast.IfExp):
                with self.joining() as otherwise:
                    self.branch(node.test, otherwise, taken=False)
                    if self.reached:
                        give(self.value(node.body, infinite=True))
                if self.reached:
                    give(self.value(node.orelse, infinite=True))
            elif isinstance(node, ast.BoolOp):
                for part in (part for part in node.values if self.reached):
                    give(self.value(part), None if part is node.values[-1] else isinstance(node.op, ast.Or))
            else:
                left = self.value(node.left, infinite=True)
                for op, part in (
                    pair for pair in zip(node.ops, node.comparators, strict=True) if self.reached
                ):
                    result = self._compared(op, left, left := self.value(part, infinite=True))
                    give(result, None if part is node.comparators[-1] else False)
        return self.usable("This", self.names.pop(key))

    def branch(self, test: ast.expr, to: Join, *, taken: bool) -> None:
        """Jumps if the truth of `test` is `taken`."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            self.branch(test.operand, to, taken=not taken)
        elif isinstance(test, ast.BoolOp):
            decides = isinstance(test.op, ast.Or)
            with self.joining() as onward:
                for part in test.values[:-1]:
                    self.branch(part, to if decides == taken else onward, taken=decides)
                self.branch(test.values[-1], to, taken=taken)
        elif self.reached:
            flag = self.truth(self.value(test))
            self.jump(to, flag if taken else inverse(flag))

    def _attribute(self, owner: Traceable, name: str) -> Traceable:
        if isinstance(owner, list | dict) or (isinstance(owner, View) and owner.array.is_list):
            raise self.refuse(
                f"A {'dict' if isinstance(owner, dict) else 'list'} cannot change or grow.",
                "Use an array of a fixed size, and a count.",
            )
        if isinstance(owner, np.ndarray) and name in ("copy", "fill", "astype"):
            owner = self.as_view(owner)
        if is_known(owner):
            return self.in_python(getattr, owner, name)
        if isinstance(owner, View):
            size = const(1)
            for length in owner.lengths:
                size = make("mul", size, length)
            facts = {
                "shape": owner.shape,
                "ndim": len(owner.shape),
                "size": Number(size),
                "dtype": owner.dtype,
            }
            if name in (*facts, "copy", "fill", "astype", "sum", "min", "max", "any", "all"):
                return facts.get(name, Method(owner, name))
        raise self.refuse(
            f"There is no .{name} in a procedure.",
            "Write a loop. Arrays have shape, size, copy, fill, astype, sum, min and max.",
        )

    def subscript(self, owner: Traceable, key: Traceable) -> Traceable:
        if isinstance(owner, View | np.ndarray):
            return self.read(self.subscripted(self.as_view(owner), key))
        if isinstance(owner, Number):
            raise self.refuse("A number has no elements.", "Take bits with >> and &.")
        if is_known(key):
            return self.in_python(operator.getitem, owner, key)
        if isinstance(owner, tuple | list | bytes | range) and owner:
            return self.picked(list(owner) if isinstance(owner, bytes | range) else owner, key)
        raise self.refuse(f"Data cannot be a subscript of a {type(owner).__name__}.", "Use an array.")

    def items(self, value: Traceable) -> Items:
        if isinstance(value, Items):
            return value
        if isinstance(value, View | np.ndarray) and (view := self.as_view(value)).lengths:
            return Items(lambda: view.lengths[0], lambda place: self.read(self.row(view, place)))
        if isinstance(value, range):
            return self.ranged(*map(const, (value.start, value.stop, value.step)))
        if isinstance(value, tuple | list | bytes | str):
            return Items(lambda: const(len(value)), lambda place: value[place.low], written_out=True)
        raise self.refuse("A loop runs over a range, an array or a tuple.", "Use one of those.")

    def ranged(self, start: Term, stop: Term, step: Term) -> Items:
        start, stop, step = (self.named(term) for term in (start, stop, step))
        self.check(self.truth(Number(step)), "the step of range() is 0")

        def count() -> Term:
            if step.is_const:
                return self.count(start, stop, step.low or 1)
            steps = self.binary("floordiv", Number(make("sub", start, stop)), Number(step)).term
            return self.named(make("select", make("lt", steps, 0), make("sub", 0, steps), 0))

        return Items(
            count, lambda place: Number(make("add", start, make("mul", place, step))), (start, stop, step)
        )

    def listed(self, value: Traceable) -> Iterator[Traceable]:
        """Each item of something of a fixed length."""
        items = self.items(self.expanded(value) if isinstance(value, Lazy) else value)
        if not (count := items.count()).is_const or count.low > MOST_WRITTEN_OUT:
            raise self.refuse(
                f"This needs a fixed length of at most {MOST_WRITTEN_OUT:,}.", "Write a `for` loop."
            )
        return (constant_of(items.item(const(place))) for place in range(count.low))

    def _comprehension(
        self, element: ast.expr, loops: list[ast.comprehension], first: Traceable = None
    ) -> Iterator[Traceable]:
        if not loops:
            yield self.value(element)
            return
        for item in self.listed(self.value(loops[0].iter) if first is None else first):
            self.bind(loops[0].target, item, declared=False)
            tests = (self.truth(self.value(test)) for test in loops[0].ifs)
            if (failed := next((test for test in tests if not test.low), None)) is None:
                yield from self._comprehension(element, loops[1:])
            elif failed.high:
                raise self.refuse(
                    "This list's length would depend on data.", "Write `x if test else 0`, or a `for` loop."
                )
