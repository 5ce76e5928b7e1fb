"""Pure expressions on exact integers and on floats. Equal ones are one object, and constants fold."""

from __future__ import annotations

import itertools
import operator
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tilewright.hls.values.ieee import to_bits
from tilewright.hls.values.symbolic import Function, Traceable
from tilewright.hls.values.types import Type

Range = tuple[int, int]
UNBOUNDED = (-(1 << 128), 1 << 128)
"""What a loop's variable is taken to be, before its range is known."""
MOST_SHIFT = 255
"""The furthest that a value which is not a constant may move another up."""

_serials = itertools.count()
_made = weakref.WeakValueDictionary[Hashable, "Term"]()


@dataclass(eq=False)
class Term:
    """`op` of `args`. An integer lies from `low` to `high`; a float has a `format`, and those bound its bits."""

    op: str
    args: tuple[Term, ...]
    detail: Traceable
    low: int
    high: int
    format: Type | None = None
    serial: int = field(default_factory=_serials.__next__)

    def __hash__(self) -> int:
        return self.serial

    def __repr__(self) -> str:
        return f"<{self.op} {self.detail if not self.args else self.serial}>"

    @property
    def range(self) -> Range:
        return self.low, self.high

    @property
    def type(self) -> Type:
        return self.format or Type.holding(self.low, self.high)

    @property
    def is_const(self) -> bool:
        return self.op == "const"

    @property
    def is_flag(self) -> bool:
        return self.low >= 0 and self.high <= 1


@dataclass(frozen=True)
class Operator:
    """What a `call` does. The kernel compiler pipelines `traced`, and the model calls `python`."""

    name: str
    traced: Function = field(compare=False)
    python: Function = field(compare=False)
    bounds: Callable[..., Range] | None = field(default=None, compare=False)
    """Of an integer result, from the operands' ranges."""
    format: Type | None = None
    identity: Hashable = None


def union(*spans: Range) -> Range:
    return min(low for low, _ in spans), max(high for _, high in spans)


def _corners(function: Callable[[int, int], int]) -> Callable[[Range, Range], Range]:
    def bounds(a: Range, b: Range) -> Range:
        ends = [function(x, y) for x in a for y in b]
        return min(ends), max(ends)

    return bounds


def _either_bits(a: Range, b: Range) -> Range:
    type = Type.holding(min(a[0], b[0]), max(a[1], b[1]))
    return type.low, type.high


def _set_bits(a: Range, b: Range) -> Range:
    low, high = _either_bits(a, b)
    return (max(a[0], b[0]) if low >= 0 else low), high


def _both_bits(a: Range, b: Range) -> Range:
    masks = [high for low, high in (a, b) if low >= 0]
    return (0, min(masks)) if masks else _either_bits(a, b)


def _equal(a: Range, b: Range) -> Range:
    return int(a == b and a[0] == a[1]), int(a[0] <= b[1] and b[0] <= a[1])


def _up(value: int, amount: int) -> int:
    return value << max(amount, 0)


def _down(value: int, amount: int) -> int:
    return value >> min(max(amount, 0), 1 << 20)


BINARY: dict[str, tuple[str, Function, Callable[[Range, Range], Range]]] = {
    "add": ("+", operator.add, _corners(operator.add)),
    "sub": ("-", operator.sub, _corners(operator.sub)),
    "mul": ("*", operator.mul, _corners(operator.mul)),
    "and": ("&", operator.and_, _both_bits),
    "or": ("|", operator.or_, _set_bits),
    "xor": ("^", operator.xor, _either_bits),
    "shl": ("<<", operator.lshift, _corners(_up)),
    "shr": (">>", operator.rshift, _corners(_down)),
    "lt": ("<", operator.lt, _corners(lambda x, y: int(x < y))),
    "eq": ("==", operator.eq, _equal),
}
"""The operators on integers: Python's symbol, the function, and the result's range from the operands'."""


def wrapped(value: int, type: Type) -> int:
    return (value - type.low) % (1 << type.width) + type.low


def bounds(op: str, detail: Traceable, args: Sequence[Range]) -> Range:
    """The range of an integer operation."""
    if op in BINARY:
        return BINARY[op][2](*args)
    if op == "select":
        taken = [args[1]] * (args[0] != (0, 0)) + [args[2]] * (args[0] != (1, 1))
        return min(low for low, _ in taken), max(high for _, high in taken)
    if op == "wrap":
        low, high = (wrapped(end, detail) for end in args[0])
        return (low, high) if high - low == args[0][1] - args[0][0] else (detail.low, detail.high)
    return detail.bounds(*args) if op == "call" else (0, 1)


def intern(
    op: str, args: tuple[Term, ...], detail: Hashable, span: Range, format: Type | None = None
) -> Term:
    key = (op, tuple(arg.serial for arg in args), span if op == "const" else detail, format)
    return _made.get(key) or _made.setdefault(key, Term(op, args, detail, *span, format))


def const(value: float, format: Type | None = None) -> Term:
    """Its `detail` is the value."""
    if format is None:
        return intern("const", (), int(value), (int(value), int(value)))
    bits = to_bits(np.array(float(value)), format)
    return intern("const", (), float(bits.view(f"f{bits.itemsize}")), (int(bits), int(bits)), format)


TRUE = const(1)


def make(op: str, *operands: Term | int, detail: Traceable = None) -> Term:
    args = tuple(each if isinstance(each, Term) else const(each) for each in operands)
    if op in ("add", "mul", "and", "or", "xor", "eq") and args[0].is_const:
        args = args[::-1]
    if simpler := _simpler(op, args, detail):
        return simpler
    format = (
        detail.format if op == "call" else args[-1].format if op in ("select", "negate", "absolute") else None
    )
    if op == "call" and all(arg.is_const for arg in args):
        return const(detail.python(*(arg.detail for arg in args)), format)
    if format:
        return intern(op, args, detail, (0, format.high), format)
    low, high = bounds(op, detail, [arg.range for arg in args])
    # A loop's variable may pass `UNBOUNDED`, so no comparison is decided by that.
    if op in ("lt", "eq") and any(arg.high - arg.low >= UNBOUNDED[1] for arg in args):
        low, high = 0, 1
    return const(low) if low == high else intern(op, args, detail, (low, high))


def _simpler(op: str, args: tuple[Term, ...], detail: Traceable) -> Term | None:
    a, b = args[0], args[-1]
    if op == "select":
        if a.is_const or args[1] is b:
            return args[1] if a.low else b
        return a if (args[1].range, b.range, b.format) == ((1, 1), (0, 0), None) else None
    if op == "wrap":
        if detail.low <= a.low and a.high <= detail.high:
            return a
        return make(op, a.args[0], detail=detail) if a.op == op and a.detail.width >= detail.width else None
    if op in ("negate", "absolute") and a.is_const:
        return const(-a.detail if op == "negate" else abs(a.detail), a.format)
    if op not in BINARY:
        return None
    if a.is_const and b.is_const:
        return const(BINARY[op][1](a.low, b.low))
    if a is b and op in ("sub", "xor", "lt", "eq"):
        return const(op == "eq")
    if not b.is_const:
        return None
    if b.low == (op == "mul") and op not in ("and", "lt", "eq"):
        return a
    if op == "sub":
        return make("add", a, -b.low)
    if op == "mul" and b.low > 0 and b.low.bit_count() == 1:
        return make("shl", a, b.low.bit_length() - 1)
    if op == "and" and b.low > 0 and (b.low + 1).bit_count() == 1:
        return make("wrap", a, detail=Type(b.low.bit_length(), signed=False))
    if op == "eq" and a.is_flag and b.low in (0, 1):
        return a if b.low else inverse(a)
    if op == a.op and op in ("add", "xor") and a.args[1].is_const:
        return make(op, a.args[0], BINARY[op][1](a.args[1].low, b.low))
    return None


def inverse(flag: Term) -> Term:
    return make("xor", flag, 1)


def fits(term: Term, limits: Type | Range) -> Term:
    low, high = (limits.low, limits.high) if isinstance(limits, Type) else limits
    return make("and", make("lt", low - 1, term), make("lt", term, high + 1))


def narrowed(term: Term, low: int, high: int) -> Term:
    """`term`, in as few bits as a value that is known to lie in a range needs."""
    type = Type.holding(low, high)
    if term.format or (type.width >= term.type.width and type.signed >= term.type.signed):
        return term
    return const(low) if low == high else make("wrap", term, detail=type)


def in_order(roots: Iterable[Term]) -> list[Term]:
    """`roots` and all that they are made of, each after its operands."""
    found, pending = set(), list(roots)
    while pending:
        if (term := pending.pop()) not in found:
            found.add(term)
            pending += term.args
    return sorted(found, key=lambda term: term.serial)


def substitute(term: Term, leaf: Callable[[Term], Term]) -> Term:
    """`term`, with each of its variables replaced."""
    copies: dict[Term, Term] = {}
    for part in in_order([term]):
        if part.op == "variable":
            copies[part] = leaf(part)
        else:
            copies[part] = (
                make(part.op, *(copies[a] for a in part.args), detail=part.detail) if part.args else part
            )
    return copies[term]


Linear = dict[Term | None, int]
"""A sum of terms times factors. The constant is the factor of None."""


def linear(term: Term, through: Callable[[Term], Term | None] = lambda term: None, factor: int = 1) -> Linear:
    """`term` times `factor` as a sum. `through` may give an equal term to look at in a term's place."""
    if term.is_const:
        return {None: factor * term.low}
    if term.op in ("add", "sub"):
        first, second = term.args
        return plus(
            linear(first, through, factor), linear(second, through, factor if term.op == "add" else -factor)
        )
    if term.op in ("mul", "shl") and term.args[1].is_const:
        return linear(term.args[0], through, BINARY[term.op][1](factor, term.args[1].low))
    return linear(inner, through, factor) if (inner := through(term)) else {term: factor}


def plus(a: Linear, b: Linear, sign: int = 1) -> Linear:
    return {key: total for key in a | b if (total := a.get(key, 0) + sign * b.get(key, 0))}
