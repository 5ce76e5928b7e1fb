"""The functions of Python, NumPy and `math` that a procedure may call, and kernels."""

from __future__ import annotations

import ast
import functools
import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tilewright.hls.kernel import Kernel
from tilewright.hls.procedures import operators
from tilewright.hls.procedures.expressions import Expressions, Items, Lazy, Local, Method, is_known
from tilewright.hls.procedures.terms import Term, const, inverse, make
from tilewright.hls.procedures.values import Number, OrInfinite, constant_of, is_number
from tilewright.hls.procedures.views import View
from tilewright.hls.symbolic import Function, Traceable
from tilewright.hls.types import Float64, Type

Each = TypeVar("Each", bound=Iterable[object])
FEW = 16
"""`sum`, `min` and `max` of an array of more elements than this are loops."""


def unroll(items: Each, by: int) -> Each:
    """In a procedure's `for`, asks for `by` iterations a clock. It never changes a result."""
    return items


class Builtins(Expressions):
    depth = 0
    """How many loops enclose what is being read."""

    @abstractmethod
    def inlined(
        self, function: Function, args: list[Traceable], options: dict[str, Traceable]
    ) -> Traceable: ...

    @abstractmethod
    def nested(self, function: Local, args: list[Traceable], options: dict[str, Traceable]) -> Traceable: ...

    @abstractmethod
    def folded(self, lazy: Lazy, template: str, **given: Traceable) -> Traceable:
        """Reads `template`, with `EACH` as the generator's loops and `ITEM` as what they give."""

    def call(self, function: Traceable, args: list[Traceable], options: dict[str, Traceable]) -> Traceable:
        own: dict[object, Function] = {
            range: self._range, zip: self._zip, enumerate: self._enumerate, reversed: self._reversed,
            unroll: self._unroll, len: self._len, abs: self._abs, math.fabs: lambda x: self._abs(self._float(x)),
            np.abs: lambda x: replace(self._abs(x), weak=False),
            int: lambda x: Number(self.truncated(self.number(x).term)), float: self._float,
            bool: lambda x: Number(self.truth(x)), sum: self._sum, math.sqrt: self._sqrt, np.sqrt: self._numpy_sqrt,
            divmod: lambda a, b: (self.binary("floordiv", a, b), self.binary("mod", a, b)),
            min: functools.partial(self._extreme, "lt"), max: functools.partial(self._extreme, "gt"),
            any: self._any, all: self._all, pow: functools.partial(self.binary, "pow"), round: self._round,
            math.floor: functools.partial(self._whole, "lt", -1), math.ceil: functools.partial(self._whole, "gt", 1),
            np.sum: functools.partial(self._reduced, "sum"), np.min: functools.partial(self._reduced, "min"),
            np.max: functools.partial(self._reduced, "max"),
            math.trunc: lambda x: Number(self.truncated(self.number(x).term)),
            math.isnan: lambda x: Number(self.compare("ne", x, x).term),
            math.isinf: lambda x: Number(self._against_infinity("eq", x).term),
            math.isfinite: lambda x: Number(self._against_infinity("lt", x).term),
            tuple: lambda x: tuple(self.listed(x)), list: lambda x: list(self.listed(x)),
            np.full: self._full, np.array: self._array, np.copy: self._array,
            np.full_like: lambda a, fill_value, dtype=None: self._like(fill_value, a, dtype),
        }  # fmt: skip
        for name, start in (("zeros", 0), ("ones", 1), ("empty", None)):
            own[getattr(np, name)] = lambda shape, dtype=float, start=start: self._full(shape, start, dtype)
            own[getattr(np, f"{name}_like")] = functools.partial(self._like, start)
        for kind in (np.float16, np.float32, np.float64, *_INTEGERS):
            own[kind] = lambda x, kind=kind: Number(self.converted(x, self.element_type(kind)))

        name = getattr(function, "__name__", None) or getattr(function, "name", "This")
        if isinstance(function, Method):
            methods = {"copy": self._array, "astype": self._array, "fill": self.write}
            handler = methods.get(function.name, functools.partial(self._reduced, function.name))
            args = [function.view, *args]
        elif isinstance(function, Local):
            return self.nested(function, args, options)
        elif not callable(function):
            raise self.refuse("This is not a function.", "Write x[i] for an element, and * for a product.")
        elif isinstance(function, Kernel):
            return self._kernel(function, args, options)
        elif function is dict and options and not args:
            return options
        elif function in (print, input, open, dict, set):
            raise self.refuse(f"{name}() has no hardware.", "Use arrays, and return what you want to see.")
        elif (
            function not in own
            and inspect.isfunction(function)
            and not function.__module__.startswith("numpy")
        ):
            return self.inlined(function, args, options)
        elif (
            is_known([args, options])
            and function not in _NOT_CONSTANTS
            and "random" not in repr(function).lower()
        ):
            return self.in_python(function, *args, **options)
        elif function in own:
            handler = own[function]
        else:
            library = f"Use {name}() of tilewright.hls.library.elementary." * (
                name in ("exp", "log", "sin", "cos", "tanh")
            )
            raise self.refuse(
                f"{name}() has no hardware.", library or "Write it as a plain function, with loops."
            )
        try:
            inspect.signature(handler).bind(*args, **options)
        except TypeError as error:
            raise self.refuse(
                f"{name}() cannot take these arguments here: {error}.", "Give only the usual ones."
            ) from None
        return handler(*args, **options)

    def _range(self, first: Traceable, stop: Traceable = None, step: Traceable = 1, /) -> Items:
        return self.ranged(*map(self.integer, (0, first, 1) if stop is None else (first, stop, step)))

    def _zip(self, *parts: Traceable, strict: bool = False) -> Items:
        each = [self.items(part) for part in parts]
        counts = [items.count() for items in each]
        for count in counts[1:] * strict:
            self.check(make("eq", count, counts[0]), "zip() of different lengths")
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
            item=lambda place: (Number(make("add", place, first)), items.item(place)),
            span=None,
            once=True,
        )

    def _reversed(self, sequence: Traceable, /) -> Items:
        items = self.items(sequence)
        count = items.count()
        return replace(
            items,
            count=lambda: count,
            item=lambda at: items.item(make("sub", make("add", count, -1), at)),
            span=None,
            once=True,
        )

    def _unroll(self, items: Traceable, by: Traceable) -> Items:
        if not isinstance(by, int) or not 1 <= by <= 64:
            raise self.refuse("`by` must be a constant from 1 to 64.", "Write unroll(range(n), by=4).")
        return replace(self.items(items), unroll=by)

    def _len(self, value: Traceable, /) -> Number:
        return Number(self.items(value).count())

    def _abs(self, value: Traceable, /) -> Number:
        number = self.number(value)
        term = self.named(number.term)
        size = (
            make("absolute", term)
            if term.format
            else make("select", make("lt", term, 0), make("sub", 0, term), term)
        )
        return Number(size, number.weak)

    def _against_infinity(self, name: str, value: Traceable) -> Number:
        if isinstance(value, OrInfinite):
            return self.compare(name, self._abs(value.side), 1)
        return self.compare(name, self._abs(value), math.inf)

    def _float(self, value: Traceable, /) -> Number:
        return Number(self.converted(value, Float64), weak=True)

    def _sqrt(self, value: Traceable, /) -> Number:
        term = self.named(self.converted(value, Float64))
        self.check(
            inverse(operators.on_floats("lt", term, const(0, Float64))),
            "the square root of a negative number",
        )
        return Number(operators.on_floats("sqrt", term), weak=True)

    def _numpy_sqrt(self, value: Traceable, /) -> Number:
        return Number(operators.on_floats("sqrt", *self.alike(value)[0]))

    def _whole(self, beyond: str, step: int, value: Traceable, /) -> Number:
        """Rounds toward zero, and takes a `step` if the value lies `beyond` that."""
        number = self.number(value)
        whole = Number(self.named(self.truncated(number.term)))
        return Number(
            make("add", whole.term, make("select", self.compare(beyond, number, whole).term, step, 0))
        )

    def _round(self, value: Traceable, /) -> Number:
        """To the nearest integer, and a half to the even one."""
        number = self.number(value)
        whole = self.named(self.truncated(number.term))
        if not number.term.format:
            return Number(whole)
        rest = self._abs(self.binary("sub", number, Number(whole)))
        away = make("select", make("and", whole, 1), *(self.compare(n, rest, 0.5).term for n in ("ge", "gt")))
        step = make("select", self.compare("lt", number, 0).term, -1, 1)
        return Number(make("add", whole, make("select", away, step, 0)))

    def _as_loop(self, values: Traceable) -> Lazy | None:
        """`values` as a generator, unless they are few and all count."""
        lazy = values if isinstance(values, Lazy) else Lazy(_elements(1), values)
        first, *others = lazy.node.generators
        items = self.items(lazy.first)
        few = items.written_out or ((count := items.count()).is_const and count.low <= FEW)
        return None if few and not others and not first.ifs else lazy

    def _reduced(self, name: str, view: Traceable, /) -> Traceable:
        """A method that makes one number of all the elements."""
        if not isinstance(view, View) or not view.lengths:
            raise self.refuse(f"NumPy's {name}() needs an array here.", f"Write Python's {name}().")
        if view.array.format:
            raise self.refuse(
                f"NumPy's .{name}() of floats has its own order and rules.", f"Write {name}(x), or a loop."
            )
        function = {"sum": sum, "min": min, "max": max, "any": any, "all": all}[name]
        return self.call(function, [Lazy(_elements(len(view.lengths)), view)], {})

    def _sum(self, values: Traceable, /, start: Traceable = 0) -> Traceable:
        if lazy := self._as_loop(values):
            return self.folded(lazy, _SUM, total=start)
        terms = [start, *self.listed(values)]
        # Integers are exact, so they may be added in a tree.
        while len(terms) > 1 and not any(self.number(term).term.format for term in terms):
            terms = [*terms[2:], self.binary("add", *terms[:2])]
        return functools.reduce(functools.partial(self.binary, "add"), terms)

    def _extreme(
        self, better: str, first: Traceable, /, *more: Traceable, default: Traceable = None
    ) -> Traceable:
        if not more and (lazy := self._as_loop(first)):
            start = 0 if default is None else default
            return self.folded(
                lazy,
                _BEST,
                best=start,
                seen=0,
                pick=min if better == "lt" else max,
                spare=default is not None,
            )
        best, *others = [first, *more] if more else list(self.listed(first)) or [default]
        for other in others:
            best = self.choose(self.compare(better, other, best).term, other, best)
        return best if isinstance(best, OrInfinite) else self.number(best)

    def _any(self, values: Traceable, /) -> Traceable:
        return self.folded(values if isinstance(values, Lazy) else Lazy(_elements(1), values), _ANY)

    def _all(self, values: Traceable, /) -> Traceable:
        return self.folded(values if isinstance(values, Lazy) else Lazy(_elements(1), values), _ALL)

    def _full(self, shape: Traceable, fill_value: Traceable, dtype: Traceable = None) -> View:
        type = (
            dtype
            if isinstance(dtype, Type)
            else self._natural([fill_value])
            if dtype is None
            else self.element_type(dtype)
        )
        view = self.new_array(shape, type)
        if fill_value is not None:
            self.fill(view, fill_value, alone=not self.depth)
        return view

    def _like(self, start: Traceable, a: Traceable, dtype: Traceable = None) -> View:
        view = self.as_view(a)
        return self._full(view.shape, start, dtype or view.array.type)

    def _natural(self, values: list[Traceable]) -> Type:
        """The type that NumPy gives an array of these."""
        if all(isinstance(value, bool) for value in values):
            return self.element_type(bool)
        terms = [self.number(value).term for value in values]
        if all(term.is_flag for term in terms) and not all(term.is_const for term in terms):
            raise self.refuse("This may be an array of flags or of integers.", "Give a dtype, such as bool.")
        formats = [term.format for term in terms]
        return (
            max((f or Float64 for f in formats), key=lambda f: f.width)
            if any(formats)
            else self.element_type(int)
        )

    def _array(self, object: Traceable, dtype: Traceable = None) -> View:
        type = None if dtype is None else self.element_type(dtype)
        if isinstance(object, View) or is_known(object):
            return self.copied(self.as_view(object), type)
        leaves = _leaves(object)
        rows = [self.element_type(self.as_view(leaf).dtype) for leaf in leaves if self.shape_of(leaf)]
        if not type and rows and (len(rows) < len(leaves) or len(set(rows)) > 1):
            raise self.refuse("These rows differ in type.", "Give a dtype.")
        view = self.new_array(self.shape_of(object), type or (rows[0] if rows else self._natural(leaves)))
        self.write(view, object)
        return view

    def _kernel(self, kernel: Kernel, args: list[Traceable], options: dict[str, Traceable]) -> Traceable:
        given = self.in_python(kernel.signature.bind, *args, **options).arguments
        terms: dict[str, Term] = {}
        types: dict[str, Type] = {}
        for name, value in given.items():
            declared = kernel.signature.parameters[name].annotation
            if isinstance(declared, Type) and not (declared.frac or declared.shape):
                term = self.named(self.number(value).term if declared.is_float else self.integer(value))
                if not declared.is_float:
                    fits = make(
                        "and", make("lt", declared.low - 1, term), make("lt", term, declared.high + 1)
                    )
                    self.check(fits, f"argument {name} of {kernel.name} is no {declared}")
                terms[name], types[name] = self.converted(Number(term), declared), declared
            elif isinstance(declared, Type) or not (is_known(value) or is_number(value)):
                raise self.refuse(
                    f"A procedure passes a kernel integers and floats, and {name} is neither.",
                    "Pass elements.",
                )
            elif not is_known(value) or isinstance(value, float | np.floating):
                terms[name] = self.number(value).term
                types[name] = terms[name].type
        constants = {name: constant_of(value) for name, value in given.items() if name not in terms}
        traced = kernel.trace(constants | types)
        if (
            not terms
            or traced.stateful
            or traced.flags
            or traced.inputs.keys() - terms.keys()
            or kernel.packets.flush
            or any(t.frac or t.shape for t in traced.outputs.values())
        ):
            raise self.refuse(
                f"In a procedure, {kernel.name} must take data, give integers or floats, and keep no history.",
                "Return x.raw for a fraction, and keep state in the procedure.",
            )
        ports = [terms[name] for name in traced.inputs]
        results = {
            name: Number(operators.call_kernel(kernel, traced, name, ports, constants))
            for name in traced.outputs
        }
        return (
            results["y"]
            if list(results) == ["y"]
            else tuple(results.values())
            if "y0" in results
            else results
        )


_INTEGERS = (np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64)
_NOT_CONSTANTS: list[Callable[..., object]] = [
    *_INTEGERS,
    zip,
    enumerate,
    reversed,
    unroll,
    np.array,
    np.copy,
    np.full,
    np.full_like,
]
_NOT_CONSTANTS += [getattr(np, name + like) for name in ("zeros", "ones", "empty") for like in ("", "_like")]


_SUM = """
for _ in EACH:
    total = total + ITEM
return total
"""
_BEST = """
for _ in EACH:
    item = ITEM
    best, seen = pick(best, item) if seen else item, 1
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


def _leaves(value: Traceable) -> list[Traceable]:
    return [leaf for item in value for leaf in _leaves(item)] if isinstance(value, tuple | list) else [value]
