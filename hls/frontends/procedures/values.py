"""What a procedure's names stand for while it is read, and how an operation reaches each kind that one may be.

A value is a number of `kinds`, a view, a tuple or a list of values, or any other Python object, which is a constant.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from tilewright.errors import CompileError
from tilewright.hls.frontends.procedures.kinds import (
    Either,
    Kind,
    Number,
    Options,
    any_flag,
    any_number,
    chosen,
    is_number,
    kind_of,
    options_of,
)
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import (
    Assert,
    Assign,
    Block,
    Fault,
    If,
    Statement,
    While,
)
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.source import Line, mistake
from tilewright.hls.values.symbolic import Function, Traceable
from tilewright.hls.values.types import Type


@dataclass(frozen=True)
class Unusable:
    """A name that cannot be read here."""

    problem: str
    fix: str


@dataclass
class Raises(Exception):
    """Python raises for operands of these kinds. It is a fault if they may have other kinds, and else refused."""

    problem: str
    fix: str


@dataclass
class _Cases:
    """What the cases of one operation share, so that a check which all of them make needs no flag."""

    names: dict[Node, Node] = field(default_factory=dict)
    checks: dict[tuple[Node, Fault], list[Node]] = field(default_factory=dict)
    """With the flags of the cases that make each."""
    needed: set[Node] = field(default_factory=set)
    """What the checks test that some case can fail."""
    flag: Node = ex.TRUE
    """Of the case that is being read."""


class Emitter:
    """Adds statements to `body`, for the source `line`."""

    def __init__(self, line: Line) -> None:
        self.line, self.body = line, list[Statement]()
        self.definitions: dict[Node, Node] = {}
        self._cases: _Cases | None = None

    def refuse(self, problem: str, fix: str) -> CompileError:
        return mistake(problem, fix, self.line)

    @contextmanager
    def inside(self, block: Block | If | While) -> Iterator[None]:
        self.body.append(block)
        outer, self.body = self.body, block.body
        yield
        self.body = outer

    def named(self, term: Node, name: str = "t") -> Node:
        """A variable that holds `term`, which is then worked out here and only here."""
        known = self._cases.names if self._cases else {}
        if term.args and term not in known:
            self.body.append(Assign(target := ex.variable(name, term.range, term.format), term))
            known[term], self.definitions[target] = target, term
        return known.get(term, term)

    def check(self, holds: Node, what: str | Fault, *, needed: bool = True) -> None:
        fault = what if isinstance(what, Fault) else Fault(self.line, what)
        if self._cases and not holds.low:
            self._cases.checks.setdefault((holds, fault), []).append(self._cases.flag)
            self._cases.needed |= {holds} if needed else set()
        elif needed and not holds.low:
            self.body.append(Assert(holds, fault))

    def seen(self, number: Number) -> Number:
        """`number`, for a use that needs all its bits. An overflow on the way here is then a fault."""
        for overflow in number.overflows:
            self.check(ex.inverse(overflow.flag), overflow.fault, needed=number.may_overflow)
        return replace(number, overflows=())

    def as_float(self, number: Number, format: Type) -> Node:
        return self.seen(number).rounded(format)

    def difference(self, a: Node, b: Node) -> Node:
        """`a - b`, as a constant if the variables cancel."""
        gap = ex.gap(ex.affine(a, self.definitions.get), ex.affine(b, self.definitions.get))
        return ex.sub(a, b) if gap is None else ex.const(gap)

    def options(self, value: Traceable) -> Options:
        if not is_number(value):
            whole = getattr(value, "shape", ())
            raise self.refuse(
                f"This needs a number, not {'a whole array' if whole else f'a {type(value).__name__}'}.",
                "Write a loop over the elements." if whole else "Use integers and floats.",
            )
        return options_of(value)

    def by_kind(self, function: Callable[..., Number], *values: Traceable) -> Number | Either:
        """`function` of `Number`s, for each kind that `values` may have."""
        cases = list(itertools.product(*map(self.options, values)))
        if self._cases:
            return function(*(number for _, number in cases[0]))
        self._cases = shared = _Cases()
        results, refusals = list[tuple[Node, Number]](), list[Raises]()
        for case in cases:
            shared.flag = functools.reduce(ex.and_, (flag for flag, _ in case))
            try:
                results.append((shared.flag, function(*(number for _, number in case))))
            except Raises as raised:
                refusals.append(raised)
                self.check(ex.const(0), raised.problem[0].lower() + raised.problem[1:].rstrip("."))
        self._cases = None
        if not results:
            raise self.refuse(refusals[-1].problem, refusals[-1].fix)
        for (holds, fault), flags in shared.checks.items():
            excused = ex.const(0) if len(set(flags)) == len(cases) else ex.inverse(any_flag(flags))
            self.check(ex.or_(holds, excused), fault, needed=holds in shared.needed)
        return self._gathered(results) if len(results) > 1 else results[0][1]

    def _gathered(self, results: list[tuple[Node, Number]]) -> Number | Either:
        flags, numbers = zip(*results, strict=True)
        return any_number(numbers, lambda terms: chosen(list(zip(flags, terms, strict=True))))

    def term_by_kind(self, function: Callable[..., Node], value: Traceable) -> Node:
        """`by_kind`, for a function whose terms are all integers or all of one format."""

        def each(number: Number) -> Number:
            term = function(number)
            return Number(term, value_dtype(term.format).type if term.format else int)

        return options_of(self.by_kind(each, value))[0][1].term

    def result_kind(self, function: Function, *operands: Number) -> Kind:
        """Asks Python and NumPy themselves, with a sample of each operand's kind."""
        try:
            with np.errstate(all="ignore"):
                return kind_of(function(*(operand.kind(1) for operand in operands)))
        except TypeError:
            given = " and ".join(name_of(operand.kind) for operand in operands)
            raise Raises(
                f"This operation does not take {given}.", "Convert first, as with int(x) or float(x)."
            ) from None

    def choose(self, flag: Node, yes: Traceable, no: Traceable) -> Traceable:
        if isinstance(yes, tuple | list) and isinstance(no, type(yes)) and len(yes) == len(no):
            return like(yes, (self.choose(flag, *pair) for pair in zip(yes, no, strict=True)))
        self.options(yes), self.options(no)
        if flag.is_const:
            return yes if flag.low else no
        return any_number([yes, no], lambda terms: ex.select(flag, *terms))


def name_of(kind: Kind) -> str:
    return f"np.{kind.__name__}" if issubclass(kind, np.generic) else kind.__name__


def like(sequence: Sequence[Traceable], items: Iterable[Traceable]) -> Traceable:
    """A list or a tuple of `items`. A named tuple of data is only a tuple."""
    return list(items) if isinstance(sequence, list) else tuple(items)
