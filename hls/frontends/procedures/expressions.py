"""Reads Python's expressions. What is known while compiling is worked out by Python itself."""

from __future__ import annotations

import ast
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tilewright.hls.frontends.procedures import constants
from tilewright.hls.frontends.procedures.kinds import (
    Either,
    Number,
    constant_of,
    is_number,
    is_numpy,
    kinds_of,
    settled,
)
from tilewright.hls.frontends.procedures.operators import divided
from tilewright.hls.frontends.procedures.scopes import Meeting, Scopes
from tilewright.hls.frontends.procedures.values import Unusable
from tilewright.hls.frontends.procedures.views import View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.source import Line
from tilewright.hls.values.symbolic import Traceable

MOST_WRITTEN_OUT = 1024
"""The items of a comprehension, or of a loop over a tuple."""
OPERATORS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv", ast.Mod: "mod",
    ast.Pow: "pow", ast.LShift: "lshift", ast.RShift: "rshift", ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor",
    ast.MatMult: "matmul", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.USub: "neg", ast.UAdd: "pos", ast.Invert: "invert", ast.Is: "is_", ast.IsNot: "is_not",
}  # fmt: skip
_REFUSED = {
    ast.Set: ("A set", "Use an array of flags."),
    ast.SetComp: ("A set", "Use an array of flags."),
    ast.DictComp: ("A dict", "Use an array."),
    ast.Lambda: ("A lambda", "Define a function outside the procedure."),
    ast.JoinedStr: ("Text", "Return numbers."),
    ast.Yield: ("A generator", "Fill an array."),
}


@dataclass(frozen=True)
class Items:
    """What a `for` runs over."""

    count: Callable[[], Node]
    item: Callable[[Node], Traceable]
    span: tuple[Node, Node, Node] | None = None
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


@dataclass(frozen=True)
class Own:
    """A function of the reader's own."""

    handler: Callable[..., Traceable]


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
    return not isinstance(value, Number | Either | View | Items | Method | Own | Local | Lazy | Unusable)


class ExpressionReader(Scopes, ABC):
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
        if isinstance(result, np.ndarray) and function is not getattr and function is not operator.getitem:
            self.newest = result if result.flags.writeable else None
        return result

    def computed(
        self, function: Callable[..., Traceable], *args: Traceable, **options: Traceable
    ) -> Traceable:
        """`in_python`, for the user's constants. It happens once, so it must not change them or use them up."""
        try:
            args, options = constants.protected((args, options))
        except constants.Changing as found:
            raise self.refuse(
                f"A {found} may give another value each time, so it is no constant.",
                "Work the values out before the procedure, and keep them in a tuple or an array.",
            ) from None
        return self.in_python(function, *args, **options)

    def value(self, node: ast.expr) -> Traceable:
        outer, self.line = self.line, self.at(node)
        result = settled(self._value(node))
        self.line = outer
        return result

    def spread(self, nodes: list[ast.expr]) -> list[Traceable]:
        """The items of a tuple or a list, or the arguments of a call."""
        items: list[Traceable] = []
        for node in nodes:
            items += (
                self.listed(self.value(node.value)) if isinstance(node, ast.Starred) else [self.value(node)]
            )
        return items

    def _keywords(self, nodes: list[ast.keyword]) -> dict[str, Traceable]:
        options: dict[str, Traceable] = {}
        for node in nodes:
            more = {node.arg: self.value(node.value)} if node.arg else self.value(node.value)
            if not isinstance(more, dict) or options.keys() & more.keys():
                raise self.refuse("** needs a dict of arguments that are not given yet.", "Write them out.")
            options |= more
        return options

    def _value(self, node: ast.expr) -> Traceable:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name():
                return self.usable(
                    node.id, self.names[node.id] if node.id in self.names else self.outer(node.id)
                )
            case ast.Tuple() | ast.List():
                return (tuple if isinstance(node, ast.Tuple) else list)(self.spread(node.elts))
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
                self.bind(node.target, self.value(node.value))
                return self.names[node.target.id]
            case ast.BinOp(op=ast.BitAnd(), left=ast.BinOp(op=ast.RShift()) as shift):
                parts = [self.value(part) for part in (shift.left, shift.right, node.right)]
                if isinstance(parts[0], Number | Either):
                    self.operands = self._exactly(node)
                    return self.field(*parts)
                return self.operate(
                    node, node.op, settled(self.operate(shift, shift.op, *parts[:2])), parts[2]
                )
            case ast.BinOp():
                return self.operate(node, node.op, self.value(node.left), self.value(node.right))
            case ast.UnaryOp():
                return self._signed(node, self.value(node.operand))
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
            case ast.Call():
                function, args, options = (
                    self.value(node.func),
                    self.spread(node.args),
                    self._keywords(node.keywords),
                )
                self.operands = self._exactly(node)
                return self.call(function, args, options)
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
        return value

    def _exactly(self, node: ast.AST) -> str:
        """What to write for the operands in `node` that are NumPy's, to make its integers exact."""

        def operands(part: ast.AST) -> list[ast.AST]:
            match part:
                case ast.Subscript() | ast.Call(func=ast.Attribute(attr="max" | "min" | "sum")):
                    return [part]
                case ast.Name() if is_number(value := self.names.get(part.id)):
                    return [part] * any(map(is_numpy, kinds_of(value)))
                case ast.AugAssign():
                    # A name that started as a Python integer stays one when its operands are.
                    before = self.names.get(part.target.id) if isinstance(part.target, ast.Name) else None
                    exact = is_number(before) and not all(map(is_numpy, kinds_of(before)))
                    found = operands(part.value)
                    return found if exact and found else [*operands(part.target), *found]
                case ast.Call(func=ast.Name(id="int")) | ast.Compare():
                    return []
            return [each for child in ast.iter_child_nodes(part) for each in operands(child)]

        texts = [f"int({text})" for text in dict.fromkeys(map(ast.unparse, operands(node)))]
        return " and ".join(texts) if len(texts) < 3 else f"{texts[0]}, {texts[1]} and so on"

    def operate(
        self, node: ast.stmt | ast.expr, op: ast.operator, left: Traceable, right: Traceable
    ) -> Traceable:
        name, known = OPERATORS[type(op)], constant_of([left, right])
        joins = (
            name in ("add", "mul")
            and isinstance(left, tuple | list)
            and (is_known(known[1]) or name == "add")
        )
        if joins:
            return self.in_python(getattr(operator, name), left, right if name == "add" else known[1])
        if is_number(left) and is_number(right):
            by_zero = name in ("floordiv", "mod", "truediv") and is_known(right) and not right
            known = [] if by_zero else [left, right]
        if known and is_known(known):
            return self.computed(getattr(operator, name), *known)
        self.operands = self._exactly(node)
        return self.binary(name, left, right)

    def _signed(self, node: ast.UnaryOp, value: Traceable) -> Traceable:
        if isinstance(node.op, ast.Not):
            return Number(ex.inverse(self.truth(value)), bool)
        if is_known(value):
            return self.computed(getattr(operator, OPERATORS[type(node.op)]), value)
        self.operands = self._exactly(node)
        return self.unary(OPERATORS[type(node.op)], value)

    def _compared(self, op: ast.cmpop, left: Traceable, right: Traceable) -> Traceable:
        if isinstance(op, ast.In | ast.NotIn):
            whole = is_number(left) and all(issubclass(kind, int | np.integer) for kind in kinds_of(left))
            if isinstance(right, range) and right.step == 1 and whole:
                found = ex.fits(self.integer(left), (right.start, right.stop - 1))
            elif isinstance(right, str | bytes) and isinstance(left, str | bytes):
                found = ex.const(self.in_python(operator.contains, right, left))
            else:
                found = ex.const(0)
                for item in self.listed(right):
                    found = ex.or_(found, self.truth(self._compared(ast.Eq(), left, item)))
            return Number(found if isinstance(op, ast.In) else ex.inverse(found), bool)
        function, known = getattr(operator, OPERATORS[type(op)]), constant_of([left, right])
        if not isinstance(op, ast.Is | ast.IsNot):
            return (
                self.computed(function, *known)
                if is_known(known)
                else self.compare(function.__name__, left, right)
            )
        if is_known([left, right]) or left is None or right is None:
            return function(left, right)
        raise self.refuse("`is` compares objects, which hardware does not have.", "Write ==.")

    def _branching(self, node: ast.BoolOp | ast.IfExp | ast.Compare) -> Traceable:
        """An expression that may leave parts of itself out."""
        with self.joining() as end:

            def give(value: Traceable, stop_if: bool | None = None) -> None:
                self.names[key] = value
                flag = ex.const(1) if stop_if is None else self.truth(value)
                self.jump(end, ex.inverse(flag) if stop_if is False else flag)

            key = f"value {id(node)}"
            if isinstance(node, ast.IfExp):
                with self.joining() as otherwise:
                    self.branch(node.test, otherwise, taken=False)
                    if self.reached:
                        give(self.value(node.body))
                if self.reached:
                    give(self.value(node.orelse))
            elif isinstance(node, ast.BoolOp):
                for part in (part for part in node.values if self.reached):
                    give(self.value(part), None if part is node.values[-1] else isinstance(node.op, ast.Or))
            else:
                left = self.value(node.left)
                for op, part in (
                    pair for pair in zip(node.ops, node.comparators, strict=True) if self.reached
                ):
                    result = self._compared(op, left, left := self.value(part))
                    give(result, None if part is node.comparators[-1] else False)
        return self.usable("This", self.names.pop(key))

    def branch(self, test: ast.expr, to: Meeting, *, taken: bool) -> None:
        """Jumps if the truth of `test` is `taken`."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            self.branch(test.operand, to, taken=not taken)
        elif isinstance(test, ast.BoolOp):
            decides = isinstance(test.op, ast.Or)
            with self.joining() as onward:
                for part in test.values[:-1]:
                    self.branch(part, to if decides == taken else onward, taken=decides)
                self.branch(test.values[-1], to, taken=taken)
        elif isinstance(test, ast.Compare) and self.reached:
            outer, self.line = self.line, self.at(test)
            with self.joining() as fails:
                left = self.value(test.left)
                for op, part in (
                    pair for pair in zip(test.ops, test.comparators, strict=True) if self.reached
                ):
                    flag = self.truth(self._compared(op, left, left := self.value(part)))
                    holds = taken and part is test.comparators[-1]
                    self.jump(fails if taken and not holds else to, flag if holds else ex.inverse(flag))
            self.line = outer
        elif self.reached:
            flag = self.truth(self.value(test))
            self.jump(to, flag if taken else ex.inverse(flag))

    def _attribute(self, owner: Traceable, name: str) -> Traceable:
        if isinstance(owner, list | dict) and name in constants.READING and is_known(owner):
            return getattr(owner, name)
        if is_number(owner) and name == "astype" and all(map(is_numpy, kinds_of(owner))):
            return Own(lambda dtype: self.call(self.element_kind(dtype), [owner], {}))
        if isinstance(owner, list | dict) or (isinstance(owner, View) and owner.array.is_list):
            raise self.refuse(
                f"A {'dict' if isinstance(owner, dict) else 'list'} cannot change or grow.",
                "Use an array of a fixed size, and a count.",
            )
        if isinstance(owner, np.ndarray) and name in ("copy", "fill", "astype"):
            owner = self.as_view(owner)
        if is_known(owner := constant_of(owner)):
            getter = constants.getter_of(owner, name)
            return self.call(getter, [], {}) if getter else self.in_python(getattr, owner, name)
        if isinstance(owner, View) and is_numpy(owner.array.kind):
            size = ex.const(1)
            for length in owner.lengths:
                size = ex.mul(size, length)
            facts = {
                "shape": owner.shape,
                "ndim": len(owner.shape),
                "size": Number(size),
                "dtype": np.dtype(owner.array.kind),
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
        if isinstance(owner, Number | Either):
            raise self.refuse("A number has no elements.", "Take bits with >> and &.")
        if is_known(known := constant_of(key)):
            getter = constants.method_of(owner, "__getitem__")
            return (
                self.call(getter, [owner, key], {})
                if getter
                else self.in_python(operator.getitem, owner, known)
            )
        if isinstance(owner, tuple | list | bytes | range) and owner:
            return self.picked(list(owner) if isinstance(owner, bytes | range) else owner, key)
        raise self.refuse(f"Data cannot be a subscript of a {type(owner).__name__}.", "Use an array.")

    def items(self, value: Traceable) -> Items:
        if isinstance(value, Items):
            return value
        if isinstance(value, View | np.ndarray) and (view := self.as_view(value)).lengths:
            return Items(lambda: view.lengths[0], lambda place: self.read(self.row(view, place)))
        if isinstance(value, range):
            return self.ranged(*map(ex.const, (value.start, value.stop, value.step)))
        if isinstance(value, tuple | list | bytes | str):
            return Items(lambda: ex.const(len(value)), lambda place: value[place.low], written_out=True)
        raise self.refuse("A loop runs over a range, an array or a tuple.", "Use one of those.")

    def ranged(self, start: Node, stop: Node, step: Node) -> Items:
        start, stop, step = (self.named(term) for term in (start, stop, step))
        self.check(self.truth(Number(step)), "the step of range() is 0")

        def count() -> Node:
            if step.is_const:
                return self.count(start, stop, step.low or 1)
            steps = divided(ex.sub(start, stop), step, remainder=False)
            return self.named(ex.select(ex.less(steps, 0), ex.sub(0, steps), 0))

        return Items(count, lambda place: Number(ex.add(start, ex.mul(place, step))), (start, stop, step))

    def listed(self, value: Traceable) -> Iterator[Traceable]:
        """Each item of something of a fixed length."""
        items = self.items(self.expanded(value) if isinstance(value, Lazy) else value)
        if not (count := items.count()).is_const or count.low > MOST_WRITTEN_OUT:
            raise self.refuse(
                f"This needs a fixed length of at most {MOST_WRITTEN_OUT:,}.", "Write a `for` loop."
            )
        return (settled(items.item(ex.const(place))) for place in range(count.low))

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
