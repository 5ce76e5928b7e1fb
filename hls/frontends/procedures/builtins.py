"""The functions of Python, NumPy and `math` that a procedure may call, and kernels."""

from __future__ import annotations

import ast
import functools
import inspect
import itertools
import math
import sys
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tilewright.hls.frontends.procedures import constants, operators
from tilewright.hls.frontends.procedures.expressions import (
    ExpressionReader,
    Items,
    Lazy,
    Local,
    Method,
    Own,
    is_known,
)
from tilewright.hls.frontends.procedures.kernel_calls import call_kernel
from tilewright.hls.frontends.procedures.kinds import (
    Either,
    Kind,
    Number,
    constant_of,
    format_of,
    is_number,
    is_numpy,
    kind_of,
    kinds_of,
    options_of,
    type_of,
)
from tilewright.hls.frontends.procedures.views import View, leaves
from tilewright.hls.ir import expressions as ex
from tilewright.hls.kernel import Kernel
from tilewright.hls.values.symbolic import Function, Traceable
from tilewright.hls.values.types import Float64

Each = TypeVar("Each", bound=Iterable[object])
FEW = 16
"""`sum`, `min` and `max` of an array of more elements than this are loops."""


def unroll(items: Each, by: int) -> Each:
    """In a procedure's `for`, asks for `by` iterations a clock. It never changes a result."""
    return items


class Builtins(ExpressionReader):
    @abstractmethod
    def inlined(
        self, function: Function, args: list[Traceable], options: dict[str, Traceable]
    ) -> Traceable: ...

    @abstractmethod
    def nested(self, function: Local, args: list[Traceable], options: dict[str, Traceable]) -> Traceable: ...

    @abstractmethod
    def folded(self, lazy: Lazy, template: str, **given: Traceable) -> Traceable:
        """Reads `template`, with `EACH` as the generator's loops and `ITEM` as what they give."""

    @functools.cached_property
    def _own(self) -> dict[int, Function]:
        """What stands for each function that takes data, by its identity."""

        def scalar(handler: Function, *first: Traceable) -> Function:
            return lambda x, /: self.by_kind(functools.partial(handler, *first), x)

        own: dict[object, Function] = {
            range: self._range, zip: self._zip, enumerate: self._enumerate, reversed: self._reversed,
            unroll: self._unroll, len: self._len, abs: functools.partial(self.unary, "abs"),
            math.fabs: lambda x, /: self.unary("abs", self.as_python_float(x)),
            np.abs: scalar(self._numpy_abs),
            int: scalar(lambda x: Number(self.truncated(x))), float: self.as_python_float,
            bool: lambda x, /: Number(self.truth(x), bool), sum: self._sum, math.sqrt: self._sqrt,
            np.sqrt: scalar(self._numpy_sqrt),
            divmod: lambda a, b, /: (self.binary("floordiv", a, b), self.binary("mod", a, b)),
            min: functools.partial(self._extreme, "lt"), max: functools.partial(self._extreme, "gt"),
            any: self._any, all: self._all, pow: functools.partial(self.binary, "pow"), round: scalar(self._round),
            math.floor: scalar(self._whole, math.floor), math.ceil: scalar(self._whole, math.ceil),
            math.trunc: scalar(self._whole, math.trunc),
            np.sum: functools.partial(self._reduced, "sum"), np.min: functools.partial(self._reduced, "min"),
            np.max: functools.partial(self._reduced, "max"),
            math.isnan: scalar(lambda x: Number(self.holds("ne", x, x), bool)),
            math.isinf: scalar(self._against_infinity, "eq"), math.isfinite: scalar(self._against_infinity, "lt"),
            tuple: lambda x, /: tuple(self.listed(x)), list: lambda x, /: list(self.listed(x)),
            np.full: self._full, np.array: self._array, np.copy: lambda a: self._array(a),
            np.full_like: lambda a, fill_value, dtype=None: self._like(fill_value, a, dtype),
        }  # fmt: skip
        for name, start in (("zeros", 0), ("ones", 1), ("empty", None)):
            own[getattr(np, name)] = functools.partial(self._filled, start)
            own[getattr(np, f"{name}_like")] = functools.partial(self._like, start)
        for kind in (np.bool_, np.float16, np.float32, np.float64, *_INTEGERS):
            own[kind] = functools.partial(self._cast, kind)
        return {id(function): handler for function, handler in own.items()}

    def call(self, function: Traceable, args: list[Traceable], options: dict[str, Traceable]) -> Traceable:
        name = getattr(function, "__name__", None) or getattr(function, "name", None) or "This function"
        handler, known = self._own.get(id(function)), constant_of([args, options])
        if isinstance(function, Method):
            methods: dict[str, Function] = {
                "copy": lambda a: self._array(a),
                "astype": self._array,
                "fill": self._fill,
            }
            handler = methods.get(function.name, functools.partial(self._reduced, function.name))
            args = [function.view, *args]
        elif isinstance(function, Own):
            handler = function.handler
        elif isinstance(function, Local):
            return self.nested(function, args, options)
        elif not callable(function):
            raise self.refuse("This is not a function.", "Write x[i] for an element, and * for a product.")
        elif isinstance(function, Kernel):
            return call_kernel(self, function, args, options)
        elif function is dict and options and not args:
            return options
        elif any(function is each for each in (print, input, open, dict, set)):
            raise self.refuse(f"{name}() has no hardware.", "Use arrays, and return what you want to see.")
        elif not handler and (parts := constants.bound_to(function)):
            return self.call(parts.func, [*parts.args, *args], parts.keywords | options)
        elif not handler and constants.is_readable(function):
            return self.inlined(function, args, options)
        elif is_known(known) and id(function) not in _NOT_CONSTANTS and constants.is_pure(function):
            # A sum of a table's elements may overflow, which Python would not report.
            if function is not sum or not any(isinstance(leaf, Number | np.ndarray) for leaf in leaves(args)):
                return self._constant(function, known[0], known[1], args)
        if not handler:
            library = f"Use {name}() of tilewright.hls.library.elementary." * (
                name in ("exp", "log", "sin", "cos", "tanh")
            )
            once = "Write plain loops, or call it before the procedure and keep its results." * is_known(
                known
            )
            if constants.home_of(function).startswith("tilewright.hls.kernel."):
                once = "It is for kernels. Write Python's own operation, or call a @kernel that uses it."
            raise self.refuse(
                f"{name}() has no hardware.", once or library or "Write it as a plain function, with loops."
            )
        try:
            inspect.signature(handler).bind(*args, **options)
        except TypeError as error:
            raise self.refuse(
                f"{name}() cannot take these arguments here: {error}.", "Give only the usual ones."
            ) from None
        return handler(*args, **options)

    def _constant(
        self, function: Function, args: list[Traceable], options: dict[str, Traceable], given: list[Traceable]
    ) -> Traceable:
        """Calls a pure function on constants. An integer that it gives wraps only if it was `given` one that does."""
        owner = getattr(function, "__self__", None)
        if isinstance(owner, np.ndarray):
            function, args = getattr(np.ndarray, function.__name__), [owner, *args]
        result = self.computed(function, *args, **options)
        result = tuple(result) if isinstance(owner, dict) and function.__name__ != "get" else result
        if constants.remembers(function) or isinstance(owner, dict):
            self.newest = None
        asked = isinstance(function, type) or any(isinstance(leaf, np.integer) for leaf in leaves(given))
        return (
            Number(ex.const(int(result)), kind_of(result))
            if isinstance(result, np.integer) and not asked
            else result
        )

    def _cast(self, kind: Kind, value: Traceable, /) -> Traceable:
        if is_known(value) and not is_number(value):
            return self.computed(kind, value)
        return replace(self.converted(value, kind, cast=True), wraps=kind in _INTEGERS)

    def _range(self, first: Traceable, stop: Traceable = None, step: Traceable = 1, /) -> Items:
        return self.ranged(*map(self.integer, (0, first, 1) if stop is None else (first, stop, step)))

    def _zip(self, *parts: Traceable, strict: bool = False) -> Items:
        each = [self.items(part) for part in parts]
        counts = [items.count() for items in each]
        for count in counts[1:] * strict:
            self.check(ex.equal(count, counts[0]), "zip() of different lengths")
        least = self.named(self.integer(self._extreme("lt", list(map(Number, counts)))))
        written_out = any(items.written_out for items in each)
        return Items(
            lambda: least,
            lambda place: tuple(items.item(place) for items in each),
            None,
            written_out,
            once=True,
        )

    def _enumerate(self, iterable: Traceable, start: Traceable = 0) -> Items:
        items, first = self.items(iterable), self.integer(start)
        return replace(
            items,
            item=lambda place: (Number(ex.add(place, first)), items.item(place)),
            span=None,
            once=True,
        )

    def _reversed(self, sequence: Traceable, /) -> Items:
        items = self.items(sequence)
        count = items.count()
        return replace(
            items,
            count=lambda: count,
            item=lambda at: items.item(ex.sub(ex.add(count, -1), at)),
            span=None,
            once=True,
        )

    def _unroll(self, items: Traceable, by: Traceable) -> Items:
        if not isinstance(by, int) or not 1 <= by <= 64:
            raise self.refuse("`by` must be a constant from 1 to 64.", "Write unroll(range(n), by=4).")
        return replace(self.items(items), unroll=by)

    def _len(self, value: Traceable, /) -> Number:
        return Number(self.items(value).count())

    def _numpy_abs(self, number: Number) -> Traceable:
        return self.unary(
            "abs", number if is_numpy(number.kind) else self.converted(number, self._natural([number]))
        )

    def _against_infinity(self, name: str, number: Number) -> Number:
        if not (format := number.term.format):
            return Number(ex.const(name == "lt"), bool)
        return Number(
            operators.on_floats(name, ex.signed(number.term, flips=False), ex.const(math.inf, format)), bool
        )

    def _sqrt(self, value: Traceable, /) -> Number:
        term = self.named(self.as_python_float(value).term)
        self.check(
            ex.inverse(operators.on_floats("lt", term, ex.const(0, Float64))),
            "the square root of a negative number",
        )
        return Number(operators.on_floats("sqrt", term), float)

    def _numpy_sqrt(self, number: Number) -> Number:
        kind = self.result_kind(np.sqrt, number)
        return Number(operators.on_floats("sqrt", self.as_float(number, type_of(kind))), kind)

    def _whole(self, function: Function, number: Number) -> Number:
        """`math.trunc`, `floor` or `ceil`. The last two take one of NumPy's integers as a float."""
        self.result_kind(function, number)
        if is_numpy(number.kind) and type_of(number.kind).width > 53:
            number = self.as_python_float(number)
        whole = self.named(self.truncated(number))
        if function is math.trunc or not (format := number.term.format):
            return Number(whole)
        name, step = ("lt", -1) if function is math.floor else ("gt", 1)
        beyond = operators.on_floats(name, number.term, operators.to_float(whole, format, direct=True))
        return Number(ex.add(whole, ex.select(beyond, step, 0)))

    def _round(self, number: Number) -> Number:
        """To the nearest integer, and a half to the even one."""
        self.result_kind(round, number)
        whole = self.named(self.truncated(number))
        if not number.term.format:
            return Number(whole)
        rest = self.unary("abs", self.binary("sub", number, Number(whole)))
        away = ex.select(ex.and_(whole, 1), *(self.holds(name, rest, 0.5) for name in ("ge", "gt")))
        step = ex.select(self.holds("lt", number, 0), -1, 1)
        return Number(ex.add(whole, ex.select(away, step, 0)))

    def _as_loop(self, values: Traceable) -> Lazy | None:
        """`values` as a generator, unless they are few and all count."""
        lazy = values if isinstance(values, Lazy) else Lazy(_elements(1), values)
        first, *others = lazy.node.generators
        items = self.items(lazy.first)
        few = items.written_out or ((count := items.count()).is_const and count.low <= FEW)
        return None if few and not others and not first.ifs else lazy

    def _reduced(self, name: str, view: Traceable, /) -> Traceable:
        """A method that makes one number of all the elements."""
        if not isinstance(view, View) or not view.lengths or view.array.is_list:
            raise self.refuse(f"NumPy's {name}() needs an array here.", f"Write Python's {name}().")
        if view.array.format:
            raise self.refuse(
                f"NumPy's .{name}() of floats has its own order and rules.", f"Write {name}(x), or a loop."
            )
        elements, kind = Lazy(_elements(len(view.lengths)), view), self.dtype_of(view)
        if name == "sum":

            def exactly(total: Traceable, item: Number) -> Traceable:
                return self.binary("add", total, Number(item.term))

            total = self.integer(self.folded(elements, _SUM, total=0, add=Own(exactly)))
            kind = kind_of(np.zeros(1, kind).sum())
            return Number(ex.wrap(total, type_of(kind)), kind)
        result = self.call({"min": min, "max": max, "any": any, "all": all}[name], [elements], {})
        return self.converted(result, np.bool_ if name in ("any", "all") else kind)

    def _sum(self, values: Traceable, /, start: Traceable = 0) -> Traceable:
        def add(a: Traceable, b: Traceable) -> Traceable:
            self.operands = "sum(int(v) for v in ...)"
            return self.binary("add", a, b)

        if lazy := self._as_loop(values):
            total = self.folded(lazy, _SUM, total=start, add=Own(add))
        else:
            terms = [start, *self.listed(values)]
            kinds = {number.sort for term in terms[1:] for _, number in self.options(term)}
            # Integers of one kind give the same sum in any order, so they are added in a tree.
            if type(start) is int and not start and len(kinds) == 1 and not format_of(kinds.pop()[0]):
                terms = [add(0, term) for term in terms[1:]]
                while len(terms) > 1:
                    terms = [*terms[2:], add(*terms[:2])]
            total = functools.reduce(add, terms)
        if sys.version_info >= (3, 12) and any(
            n.kind is float and not n.term.is_const for _, n in options_of(total)
        ):
            raise self.refuse(
                "Python's sum() of its own floats corrects its rounding errors.", "Write a loop."
            )
        return total

    def _extreme(
        self, better: str, first: Traceable, /, *more: Traceable, default: Traceable = None
    ) -> Traceable:
        if not more and (lazy := self._as_loop(first)):
            kinds = set(kinds_of(default)) if is_number(default) else set()

            def pick(seen: Traceable, best: Traceable, item: Traceable) -> Traceable:
                kinds.update(number.kind for _, number in self.options(item))
                takes = ex.or_(ex.inverse(self.truth(seen)), self.holds(better, item, best))
                return self.choose(takes, item, best)

            start = 0 if default is None else default
            best = self.folded(lazy, _BEST, best=start, seen=0, pick=Own(pick), spare=default is not None)
            # The 0 that the search starts from is never its result.
            found = tuple(option for option in self.options(best) if option[1].kind in kinds)
            return Either(found) if len(found) > 1 else replace(found[0][1], twins=()) if found else best
        best, *others = [first, *more] if more else list(self.listed(first)) or [default]
        for other in others:
            best = self.choose(self.holds(better, other, best), other, best)
        self.options(best)
        return best

    def _any(self, values: Traceable, /) -> Traceable:
        return self.folded(values if isinstance(values, Lazy) else Lazy(_elements(1), values), _ANY)

    def _all(self, values: Traceable, /) -> Traceable:
        return self.folded(values if isinstance(values, Lazy) else Lazy(_elements(1), values), _ALL)

    def _filled(self, start: int | None, shape: Traceable, dtype: Traceable = None) -> View:
        return self._full(shape, start, float if dtype is None else dtype)

    def _full(self, shape: Traceable, fill_value: Traceable, dtype: Traceable = None) -> View:
        kind = self._natural([fill_value]) if dtype is None else self.element_kind(dtype)
        view = self.new_array(shape, kind)
        if fill_value is not None:
            self.fill(view, self.converted(fill_value, kind, cast=True))
        return view

    def _like(self, start: Traceable, a: Traceable, dtype: Traceable = None) -> View:
        view = a if isinstance(a, View) else self.as_view(a) if is_known(a) else self._array(a)
        return self._full(view.shape, start, self.dtype_of(view) if dtype is None else dtype)

    def _fill(self, view: View, value: Traceable, /) -> None:
        self.options(value)
        self.write(view, value)

    def _natural(self, items: list[Traceable]) -> Kind:
        """The dtype that NumPy gives an array of these numbers or rows."""

        def kinds(item: Traceable) -> frozenset[Kind]:
            if isinstance(item, View | np.ndarray):
                return frozenset([self.dtype_of(self.as_view(item))])
            return frozenset(number.kind for _, number in self.options(item))

        found = {
            np.array([kind(1) for kind in case]).dtype for case in itertools.product(*set(map(kinds, items)))
        }
        if len(found) > 1:
            raise self.refuse("The dtype of this array would depend on the data.", "Give a dtype.")
        return self.element_kind(found.pop())

    def _array(self, object: Traceable, dtype: Traceable = None) -> View:
        kind = None if dtype is None else self.element_kind(dtype)
        if is_known(known := constant_of(object)) and not isinstance(object, np.ndarray):
            object = self.computed(np.array, known, kind)
        if isinstance(object, View | np.ndarray):
            return self.copied(self.as_view(object), kind)
        view = self.new_array(self.shape_of(object), kind or self._natural(leaves(object)))
        self.write(view, object if view.lengths else self.converted(object, view.array.kind, cast=True))
        return view


_INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
_MAKERS = [getattr(np, name + like) for name in ("zeros", "ones", "empty", "full") for like in ("", "_like")]
_NOT_CONSTANTS = set(map(id, [*_INTEGERS, *_MAKERS, zip, enumerate, reversed, unroll, np.array, np.copy]))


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


def _elements(axes: int) -> ast.GeneratorExp:
    """A generator of each element of what its first loop is given. It has no place in the source."""
    loops = " ".join(f"for axis{n} in axis{n - 1 if n else 0}" for n in range(axes))
    tree = ast.parse(f"(axis{axes - 1} {loops})", mode="eval").body
    assert isinstance(tree, ast.GeneratorExp)
    for node in ast.walk(tree):
        vars(node)["lineno"] = 0
    return tree
