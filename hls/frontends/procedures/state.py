"""The state of reading one procedure. The functions of the other modules take it as their first argument."""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from tilewright.hls.frontends.procedures import kinds
from tilewright.hls.frontends.procedures.branches import Exit
from tilewright.hls.frontends.procedures.kinds import Either, Kind, Number
from tilewright.hls.frontends.procedures.refusals import Raises, Refusal
from tilewright.hls.frontends.procedures.values import Names
from tilewright.hls.frontends.procedures.views import UserBuffer, View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Assert, Assign, Block, Body, Fault, If, Label, While
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.expr import Check
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.source import Line
from tilewright.hls.values.symbolic import Function
from tilewright.hls.values.types import Type


@dataclass
class Meeting:
    """The end of a block. Each jump to it is kept, with what the names stood for at that jump."""

    label: Label
    arrivals: list[tuple[Exit, Names]] = field(default_factory=list)


@dataclass(eq=False)
class Call:
    """A function that is being read in the place of its call."""

    function: Function
    end: Meeting
    inner: ast.AST | None = None
    """Set if what is called is a function or a generator inside `function`."""
    loops: list[tuple[Meeting, Meeting]] = field(default_factory=list)
    """Where `break` and `continue` go, for each loop that is open."""
    declared: dict[str, Type] = field(default_factory=dict)
    names: Names = field(default_factory=dict)
    """Its names, as they were when it last called something."""
    yields: bool = False
    """Whether what it yields are the procedure's outputs."""


@dataclass
class _Cases:
    """What the cases of one `by_kind` share, so that a check which all of them make needs no flag."""

    names: dict[Node, Node] = field(default_factory=dict)
    checks: dict[tuple[Node, Fault], list[Node]] = field(default_factory=dict)
    """Each check, with the flags of the cases that make it."""
    needed: set[Node] = field(default_factory=set)
    """The conditions that some case can fail."""
    flag: Node = ex.TRUE
    """The flag of the case that is being read."""


@dataclass(eq=False)
class Reader:
    """Where the reading is in the source, and the form that it has written so far."""

    line: Line
    block: Callable[[Reader, list[ast.stmt]], None]
    """`statements.block`, with which a call reads the body of its function. Importing it would be circular."""
    unrolls: Mapping[str, int]
    list_kinds: list[tuple[Kind, bool]]
    """Each kind that is stored in any list, and whether it wraps. An item's low bits hold its place here."""

    copied: set[object]
    """The expressions whose constant arrays are stored to."""

    # The path through the source.
    names: Names = field(default_factory=dict)
    calls: list[Call] = field(default_factory=list)
    open_joins: list[Meeting] = field(default_factory=list)
    reached: bool = True
    """Whether any path gets to where statements are being added."""
    returned: Line | None = None
    """The last `return` of the procedure itself."""
    give: Callable[[object], None] | None = None
    """In a generator, carries out a `yield`."""
    delegates: bool = False
    """Whether the next function that is read `yields`."""
    newest: object = None
    """An array that Python has just made of constants, and that nothing else names."""
    operands: str = ""
    """For a fault's advice: how to make the current operation's operands exact, as in "int(a[i])"."""

    # The form.
    body: Body = field(default_factory=list)
    """The innermost open body, which new statements are added to."""
    definitions: dict[Node, Node] = field(default_factory=dict)
    buffers: list[UserBuffer] = field(default_factory=list)
    roms: dict[tuple[int, Kind | None], tuple[object, View]] = field(default_factory=dict)
    """By the identity of a constant array, which is kept here so that no other gets that identity."""
    makers: dict[int, tuple[object, ast.expr]] = field(default_factory=dict)
    """By its identity, each constant array that was made here, with the expression that made it."""
    flats: dict[UserBuffer, UserBuffer] = field(default_factory=dict)
    frozen: dict[UserBuffer, str] = field(default_factory=dict)
    """The buffers that may no longer be stored to, with the reason."""
    prints: bool = False
    refused: dict[Line, Refusal] = field(default_factory=dict)
    _cases: _Cases | None = None

    # The lengths of arrays.
    examples: dict[Node, str] = field(default_factory=dict)
    """The name of each scalar argument that could be fixed at its example's value."""
    expansions: dict[Node, Node] = field(default_factory=dict)
    equal_lengths: list[set[Node]] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)

    @contextmanager
    def inside(self, statement: Block | If | While) -> Iterator[None]:
        self.body.append(statement)
        outer, self.body = self.body, statement.body
        try:
            yield
        finally:
            self.body = outer

    def named(self, node: Node, name: str = "t") -> Node:
        """A variable that holds `node`, which is then worked out here and only here."""
        known = self._cases.names if self._cases else {}
        if node.args and node not in known:
            self.body.append(Assign(target := ex.variable(name, node.range, node.format), node))
            known[node], self.definitions[target] = target, node
        return known.get(node, node)

    def difference(self, a: Node, b: Node) -> Node:
        """`a - b`, as a constant if the variables cancel."""
        gap = ex.gap(ex.affine(a, self.definitions.get), ex.affine(b, self.definitions.get))
        return ex.sub(a, b) if gap is None else ex.const(gap)

    def check(self, holds: Node, what: str | Fault, *, needed: bool = True) -> None:
        fault = what if isinstance(what, Fault) else Fault(self.line, what)
        if self._cases and not holds.low:
            self._cases.checks.setdefault((holds, fault), []).append(self._cases.flag)
            self._cases.needed |= {holds} if needed else set()
        elif needed and not holds.low:
            self.body.append(Assert(holds, fault))

    def fitted(self, node: Node, type: Type, what: str) -> Node:
        """`node` in the bits of `type`. If it does not fit, that is a fault."""
        self.check(ex.fits(node := self.named(node), type), what)
        return ex.wrap(node, type)

    def seen(self, number: Number) -> Number:
        """`number`, for a use that needs all its bits. An overflow on the way here is then a fault."""
        for overflow in number.overflows:
            self.check(ex.inverse(overflow.flag), overflow.fault, needed=number.may_overflow)
        return replace(number, overflows=())

    def by_kind(self, function: Callable[..., Number], *values: object) -> Number | Either:
        """Calls `function` with one `Number` for each value, once for each mix of kinds that they may have."""
        cases = list(itertools.product(*map(kinds.options_of, values)))
        if self._cases:
            return function(*(number for _, number in cases[0]))
        self._cases = shared = _Cases()
        results, refusals = list[tuple[Node, Number]](), list[Raises]()
        try:
            for case in cases:
                shared.flag = functools.reduce(ex.and_, (flag for flag, _ in case))
                try:
                    results.append((shared.flag, function(*(number for _, number in case))))
                except Raises as raised:
                    refusals.append(raised)
                    self.check(ex.FALSE, raised.problem[0].lower() + raised.problem[1:].rstrip("."))
        finally:
            self._cases = None
        if not results:
            raise refusals[-1]
        for (holds, fault), makers in shared.checks.items():
            excused = ex.FALSE if len(set(makers)) == len(cases) else ex.inverse(kinds.any_flag(makers))
            self.check(ex.or_(holds, excused), fault, needed=holds in shared.needed)
        return kinds.gathered(results)

    def node_by_kind(self, function: Callable[[Number], Node], value: object) -> Node:
        """`by_kind`, for a function whose nodes are all integers or all of one format."""

        def each(number: Number) -> Number:
            node = function(number)
            return Number(node, value_dtype(node.format).type if node.format else int)

        return kinds.options_of(self.by_kind(each, value))[0][1].node
