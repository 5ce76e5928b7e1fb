"""The structured form: loops, branches, loads and stores round the expression graph.

It means what its printed text means in Python: statements run in order, and a variable keeps the value that it was
last given. Most variables are set by one statement. One that takes a value from each of several branches has an
`Assign` in each, and one that goes round a loop is set only by that loop's `first` and `following`.

A statement is not changed once its program is built. A transform makes new ones.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.graph import Node, Range
from tilewright.hls.values.expr import Check, Expr, Settings
from tilewright.hls.values.source import Line
from tilewright.hls.values.types import Type, Words

MOST_IN_REGISTERS = 16
"""Elements of a buffer whose place is not given. A constant may have four times as many."""


class Place(enum.Enum):
    REGISTERS, RAM, MEMORY = "registers", "RAM", "memory"


class Role(enum.Enum):
    """What a buffer of one word is to a generator."""

    HEAD = "a load shows the stream's next token, and a store takes it"
    ENDED = "whether the stream's last token has been taken"
    TAIL = "a store yields a token"


@dataclass(frozen=True)
class WordLayout:
    """Each word of a buffer holds `lanes` elements of `type`. Each row starts a new word, and has `row` elements.

    The buffer's last axis counts the words of a row. In memory the elements are dense, so a row may start anywhere.
    """

    type: Type
    lanes: int
    row: int | Expr


@dataclass(eq=False)
class Buffer:
    name: str
    type: Type
    shape: tuple[int | Expr, ...]
    """Sizes that are registers put a buffer in memory."""
    line: Line
    contents: Words | None = None
    """Of a constant, in C order."""
    loaded_as: Type | None = None
    """Of an input: the type of its elements in memory, which may be narrower than what the program stores."""
    given_place: Place | None = None
    banks: tuple[int, ...] = ()
    """Of a RAM, for each axis: how many consecutive elements lie in different banks. Each is a power of two."""
    is_padded: bool = False
    """Whether its banks' depth is rounded up to a power of two. That takes more block RAMs, and fewer LUTs."""
    wanted_lanes: int = 1
    """What the search chose for a word, until `transforms.pack` has applied it."""
    packing: WordLayout | None = None
    """If it is set, `type` and `shape` are those of the words. A word that lies beyond its row may be loaded."""

    given_shape: tuple[int | Expr, ...] | None = None
    """Of an input or an output: its shape in memory, where that is not `shape`. The elements are in the same order."""
    is_complex: bool = False
    """Whether the user sees complex numbers. Their two parts are then the last axis of its shape in memory."""
    role: Role | None = None

    @property
    def is_stream(self) -> bool:
        return self.role in (Role.HEAD, Role.TAIL)

    @property
    def port_shape(self) -> tuple[int | Expr, ...]:
        return self.shape if self.given_shape is None else self.given_shape

    @property
    def sizes(self) -> tuple[int, ...]:
        """The greatest shape."""
        return tuple(size if isinstance(size, int) else size.high for size in self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.sizes)

    @property
    def is_fixed(self) -> bool:
        """Whether none of its sizes is a register."""
        return all(isinstance(size, int) for size in self.shape)

    @property
    def place(self) -> Place:
        few = self.size <= MOST_IN_REGISTERS * (1 if self.contents is None else 4)
        if not self.is_fixed:
            return Place.MEMORY
        return self.given_place or (Place.REGISTERS if few else Place.RAM)

    @property
    def element_type(self) -> Type:
        return self.packing.type if self.packing else self.type

    @property
    def lanes(self) -> int:
        """The elements in each of its words."""
        return self.packing.lanes if self.packing else 1

    @property
    def is_input(self) -> bool:
        return self.loaded_as is not None

    @property
    def format(self) -> Type | None:
        return self.type if self.type.is_float else None

    @property
    def range(self) -> Range:
        if self.contents is None or self.format:
            return self.type.low, self.type.high
        return int(self.contents.min()), int(self.contents.max())

    def shape_in(self, settings: Settings) -> tuple[int, ...]:
        return tuple(size if isinstance(size, int) else size.value(settings) for size in self.shape)

    def element(self) -> Node:
        """A new variable that can hold any element."""
        return ex.variable(self.name, self.range, self.format)


@dataclass(eq=False)
class Assign:
    target: Node
    value: Node


@dataclass(eq=False)
class Spacing:
    """The accesses that share it lie in one innermost loop. Two of different iterations that need each other, within
    one run of their pipeline, are at least so many `iterations` apart."""

    iterations: float = math.inf


@dataclass(eq=False)
class Element:
    """A statement that uses one element of a buffer. Its subscripts count from 0, and are in range."""

    buffer: Buffer
    subscripts: tuple[Node, ...]
    line: Line
    which: Node | None = field(default=None, kw_only=True)
    """If the user's name may be any of several arrays, the variable that says which."""
    unlike: tuple[Node, ...] = field(default=(), kw_only=True)
    """The `which` of each name that is never the same array as this one."""
    spacing: Spacing | None = field(default=None, kw_only=True)


@dataclass(eq=False)
class Load(Element):
    target: Node
    when: Node = ex.TRUE
    """Where this does not hold, the element is not used, and need not exist."""


@dataclass(eq=False)
class Store(Element):
    value: Node
    mask: Node | None = None
    """Of a word: a bit for each lane that is written, if not all are. With none set, the word need not exist."""


@dataclass(eq=False)
class Fill:
    buffer: Buffer
    value: Node
    line: Line
    spared: tuple[range, ...] | None = None
    """A box of elements that need not be filled."""


@dataclass(eq=False)
class Put:
    """The first `rows` of an output will not change again, and may leave for memory."""

    buffer: Buffer
    rows: Node


@dataclass(frozen=True)
class Fault:
    """What Python would raise."""

    line: Line
    what: str

    def __str__(self) -> str:
        return f"{self.line}: {self.what}"


def outgrew(what: str, type: Type) -> str:
    """The cause of a fault."""
    return f"{what} outgrew its {type}. Mask it, or annotate it with a wider type"


@dataclass
class Faulted(Exception):
    fault: Fault


@dataclass(eq=False)
class Assert:
    holds: Node
    fault: Fault


@dataclass(eq=False)
class Label:
    name: str


@dataclass(eq=False)
class Leave:
    """Goes on after the enclosing `Block` with this label, as `break`, `continue` and `return` do."""

    label: Label


@dataclass(eq=False)
class Block:
    label: Label
    body: Body = field(default_factory=list)


@dataclass(eq=False)
class If:
    test: Node
    body: Body = field(default_factory=list)
    otherwise: Body = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class While:
    """Repeats its body until that leaves."""

    name: str
    line: Line
    body: Body = field(default_factory=list)
    first: dict[Node, Node] = field(default_factory=dict)
    """The variables that go round the loop, and what they start as."""
    following: dict[Node, Node] = field(default_factory=dict)
    """What they become, all at once, at the end of each iteration."""
    note: str = ""
    """What the transforms did to the loop, for the report."""
    apart: bool = False
    """Whether each nest inside it must be a pipeline of its own."""

    @property
    def trips(self) -> int | None:
        return None


class Ordering(enum.Enum):
    """What is known of a loop's iterations."""

    SEQUENCE = "for"
    """Nothing: they run in order."""
    MAP = "map"
    """None uses what another leaves, so they may run in any order, or together."""
    REDUCE = "reduce"
    """They only fold values into the loop's variables, and may do so in any order."""
    FOLD = "fold"
    """They only fold values into the loop's variables. Neighbours may be combined first, but keep their order."""


@dataclass(eq=False, kw_only=True)
class For(While):
    """Runs its body for each `counter` in `range(start, stop, step)`."""

    counter: Node
    start: Node = ex.FALSE
    stop: Node
    step: int = 1
    ordering: Ordering = Ordering.SEQUENCE
    unroll: int = 1
    """The factor that the user asked for, until `transforms.unroll` has applied it."""
    threads: int = 1
    """How many iterations are under way at once, taking turns."""
    lanes: int = 1
    """How many iterations of the loop as it was written each of its own stands for."""
    wanted_lanes: int = 1
    """What the search chose, until `transforms.lanes` has applied it."""
    staggers: bool = False
    """Whether those lanes take turns at what follows its inner loop. The loops round it must be maps."""
    in_bands: bool = False
    """Whether each of those lanes takes a band of consecutive iterations. It must be a `reduce` with fixed bounds."""

    @property
    def trips(self) -> int | None:
        """If the bounds are constants."""
        return self.most_trips if self.start.is_const and self.stop.is_const else None

    @property
    def most_trips(self) -> int:
        reach = self.stop.high - self.start.low if self.step > 0 else self.start.high - self.stop.low
        return max(-(-reach // abs(self.step)), 0)

    def is_within(self, counter: Node) -> Node:
        """The flag that `counter` has not yet reached `stop`."""
        return ex.less(counter, self.stop) if self.step > 0 else ex.less(self.stop, counter)


def counted(name: str, line: Line, stop: int | Expr, start: int = 0) -> For:
    """A loop whose bounds hold for a whole job, with no body yet."""
    end = ex.of_size(stop)
    counter = ex.variable(name, (start, max(end.high - 1, start)))
    return For(name=name, line=line, counter=counter, start=ex.const(start), stop=end)


def nested(loops: Sequence[For], body: Body) -> Body:
    """`body` inside `loops`, the outermost first."""
    for loop in reversed(loops):
        body = [replace(loop, body=body)]
    return body


Statement = Assign | Load | Store | Fill | Put | Assert | Leave | Block | If | While
Body = list[Statement]
Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Program:
    body: Body
    inputs: list[Buffer]
    arguments: dict[str, Node]
    """The variable that holds each register."""
    outputs: dict[str, Buffer]
    in_place: frozenset[str] = frozenset()
    """The outputs that go back to where the input of the same name came from."""
    checks: tuple[Check, ...] = ()
    """What the registers must satisfy for a job to start."""
    prints: bool = False
    """Whether the source calls `print`, for which no hardware is built."""
    fixed: frozenset[str] = frozenset()
    """The arguments that it was built for one value of."""

    @property
    def buffers(self) -> list[Buffer]:
        used = (s.buffer for s in walk(self.body) if isinstance(s, Element | Fill))
        return list(dict.fromkeys([*self.inputs, *self.outputs.values(), *used]))


def bodies_of(statement: Statement) -> dict[str, Body]:
    """The statements directly inside, by the field that holds them."""
    if isinstance(statement, If):
        return {"body": statement.body, "otherwise": statement.otherwise}
    return {"body": statement.body} if isinstance(statement, Block | While) else {}


def walk(body: Sequence[Statement]) -> Iterator[Statement]:
    """Every statement, each before those inside it."""
    pending = list(body[::-1])
    while pending:
        yield (statement := pending.pop())
        for inner in reversed(bodies_of(statement).values()):
            pending += inner[::-1]


def loops_in(body: Sequence[Statement]) -> list[While]:
    return [statement for statement in walk(body) if isinstance(statement, While)]


def moves_of(statement: Statement) -> list[tuple[Node, Node]]:
    """Each variable that the statement itself sets, with each node that it needs for that."""
    match statement:
        case Assign():
            return [(statement.target, statement.value)]
        case Load():
            flags = [statement.when] * (statement.when is not ex.TRUE)
            return [(statement.target, node) for node in (*statement.subscripts, *flags) or [ex.FALSE]]
        case While():
            counts = [(statement.counter, statement.start)] if isinstance(statement, For) else []
            return [*statement.first.items(), *statement.following.items(), *counts]
    return []


def effects_of(statement: Statement) -> list[Node]:
    """The nodes that the statement itself needs for anything but to set a variable."""
    match statement:
        case Store():
            return [*statement.subscripts, statement.value, *filter(None, [statement.mask])]
        case Fill():
            return [statement.value]
        case Put():
            return [statement.rows]
        case Assert():
            return [statement.holds]
        case If():
            return [statement.test]
        case For():
            return [statement.start, statement.stop]
    return []


def rewritten(body: Body, rewrite: Callable[[Statement], Sequence[Statement] | None]) -> Body:
    """`body`, with what `rewrite` gives in place of each statement, inner ones first. None keeps a statement."""
    result: Body = []
    for statement in body:
        changes: dict[str, Any] = {}
        for name, inner in bodies_of(statement).items():
            if (new := rewritten(inner, rewrite)) != inner:
                changes[name] = new
        statement = replace(statement, **changes) if changes else statement
        result += [statement] if (replacement := rewrite(statement)) is None else replacement
    return result


def spaced(body: Body, spacing: Spacing, buffers: Collection[Buffer] | None = None) -> Body:
    """With `spacing` on its accesses to `buffers`, or on all."""

    def marked(each: Statement) -> Body | None:
        is_meant = isinstance(each, Element) and (buffers is None or each.buffer in buffers)
        return [replace(each, spacing=spacing)] if isinstance(each, Element) and is_meant else None

    return rewritten(body, marked)


def with_loops(program: Program, rewrite: Callable[[For], Body | None]) -> Program:
    """`program`, with what `rewrite` gives in place of each `For`, inner ones first. None keeps a loop.

    A map whose body has changed is no longer known to be one, because its iterations may now share a new buffer.
    """
    old = set(loops_in(program.body))

    def each(loop: Statement) -> Body | None:
        if not isinstance(loop, For):
            return None
        if loop not in old and loop.ordering is Ordering.MAP:
            loop = replace(loop, ordering=Ordering.SEQUENCE)
        return rewrite(loop) or [loop]

    return replace(program, body=rewritten(program.body, each))


def guarded(
    test: Node, body: Body, before: dict[Node, Node], after: dict[Node, Node]
) -> tuple[If, dict[Node, Node]]:
    """`body` under a condition, and what a loop's variables then are: `after` if it ran, and else `before`."""
    merged = {target: ex.fresh(target) for target in after}
    ran, skipped = (
        [Assign(merged[target], values[target]) for target in merged] for values in (after, before)
    )
    return If(test, [*body, *ran], [*skipped]), merged


def renamed(item: Kept, names: Mapping[Any, Any]) -> Kept:
    """A copy of a program, of statements or of a node, with other nodes for variables, and other buffers."""

    def copy(part: Any) -> Any:
        if isinstance(part, Node):
            return ex.renamed(part, names)
        if isinstance(part, list | tuple) and not isinstance(part, Line):
            return type(part)(map(copy, part))
        if isinstance(part, dict):
            return {copy(key): copy(value) for key, value in part.items()}
        if isinstance(part, Statement | Program):
            return type(part)(**dict(zip(vars(part), map(copy, vars(part).values()), strict=True)))
        return names.get(part, part) if isinstance(part, Buffer) else part

    return copy(item)
