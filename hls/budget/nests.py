"""What the cost model needs to know of a program: its nests, and the operations and accesses of each loop."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tilewright.hls.analysis.edges import runs_of
from tilewright.hls.analysis.folds import fold_of, is_float, tallies_of
from tilewright.hls.analysis.uses import definitions_in, feeding, is_closed, sources_in
from tilewright.hls.backends.pipelined.nests import WHILE_TRIPS, nests_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.form import Body, Buffer, Element, For, Load, Ordering, Program, Store, While
from tilewright.hls.ir.graph import Node
from tilewright.hls.transforms.flatten import flattened
from tilewright.hls.transforms.lanes import LaneRules, Way
from tilewright.hls.transforms.pack import row_axes
from tilewright.hls.values.expr import Settings

LEAST_APART = 24
"""Steps of the average nest of a loop, from which each is a pipeline of its own."""
FLOAT_RECURRENCE, CHOICE_RECURRENCE = 11, 2
"""Cycles round a float adder, and round a comparison of floats."""
LONGEST_GUESS = 64
"""A bound that data decides is taken for no more than this."""


Operands = tuple[tuple[int, frozenset[int]], ...]
"""The bits of each, and the levels that it varies with."""


@dataclass(eq=False)
class Level:
    """One loop. `number` is its place among the loops of its nest, each before those inside it."""

    loop: While
    number: int
    trips: float
    """On average, in the example job."""
    parent: Level | None
    way: Way | None = None
    recurrence: int = 0
    """The cycles that one iteration must wait for the one before."""
    is_independent: bool = False
    children: list[Level] = field(default_factory=list)
    sums: list[FloatSum] = field(default_factory=list)
    tallies: list[Buffer] = field(default_factory=list)
    operations: int = 0
    """The arithmetic of its own body, without that of subscripts."""

    @property
    def is_free(self) -> bool:
        """Whether it is an innermost loop, and no step of it needs another step of the same visit."""
        return not self.children and all(each.is_independent for each in self.chain)

    @property
    def chain(self) -> list[Level]:
        """Itself, and then each loop round it."""
        return [self, *(self.parent.chain if self.parent else ())]


class LaneWork(NamedTuple):
    """An operation, which has a copy for each lane of the levels that it `varies` with."""

    node: Node
    varies: frozenset[int]
    within: int | None
    """The level whose lanes put it into a dot product, if there is one."""
    operands: Operands
    after: int | None
    """The level in which it follows the inner loops, if there is one."""


class FloatSum(NamedTuple):
    """One whose order is free, with its products and its other terms in an iteration."""

    total: Node
    adder: Node
    products: int
    summands: int
    varies: frozenset[int]
    """Apart from its own loop."""
    operands: Operands


@dataclass(eq=False)
class Walk:
    """The loads, or the stores, of one loop's body that are constants apart. The last axis is the buffer's row."""

    buffer: Buffer
    stores: bool
    level: Level
    factors: tuple[dict[int, int], ...]
    """For each axis, what each level's counter is multiplied by."""
    steps: tuple[int, ...]
    """For each axis, what divides all else that it adds, or 0."""
    scattered: frozenset[int]
    """The levels that move it in no regular way."""
    offsets: set[tuple[int, ...]]
    is_late: bool
    """Whether it follows the inner loops of its level."""
    shift: int = 0
    """How far along the row its level stores. Lanes start where that store starts a word."""

    def moves_with(self, level: Level) -> bool:
        return level.number in self.scattered or any(level.number in each for each in self.factors)

    def follows_row(self, level: Level) -> bool:
        """Whether it stays in one row, and takes short steps, as this level goes on."""
        leaves = level.number in self.scattered or any(level.number in each for each in self.factors[:-1])
        return not leaves and abs(self.factors[-1].get(level.number, 0)) <= 4


@dataclass(eq=False)
class NestOutline:
    """A pipeline."""

    visits: float
    levels: list[Level] = field(default_factory=list)
    work: list[LaneWork] = field(default_factory=list)
    walks: list[Walk] = field(default_factory=list)
    streams: list[Walk] = field(default_factory=list)
    """The same accesses, as they are if their buffers stay in memory, where a row may have more axes."""
    is_last_chance: bool = False
    """Whether it runs once, and no loop lies round it."""

    def comes_round(self, level: Level) -> set[Buffer]:
        """The buffers whose elements an innermost loop meets only in one and the same trip of each of its visits."""
        found, is_counted = set(), level.loop.trips and not level.children and is_closed(level.loop.body)
        for buffer in {each.buffer for each in self.walks if is_counted}:
            own = [each for each in self.walks if each.buffer is buffer]
            along = all((w.level, w.factors[-1], w.steps[-1]) == (level, {level.number: 1}, 0) for w in own)
            found |= {buffer} if along and len({at[-1] for w in own for at in w.offsets}) == 1 else set()
        return found

    def is_tight(self, walk: Walk) -> bool:
        """Whether a store would hold up the loads of its neighbours in the next step, if they shared a word."""
        is_read = any(
            each.buffer is walk.buffer and each.level is walk.level and not each.stores for each in self.walks
        )
        is_spaced = walk.level.is_free or walk.buffer in self.comes_round(walk.level)
        return (
            walk.stores and is_read and walk.moves_with(walk.level) and not (is_spaced or walk.level.children)
        )

    def walks_with(self, in_memory: frozenset[Buffer]) -> list[Walk]:
        on_chip = [each for each in self.walks if each.buffer not in in_memory]
        return on_chip + [each for each in self.streams if each.buffer in in_memory]


class ProgramOutline:
    """`known` has the example's value of each scalar argument, and `settings` that of each size."""

    def __init__(self, program: Program, known: Mapping[Node, int], settings: Settings) -> None:
        self.program, self.settings, self.rules = program, settings, LaneRules(program)
        self.definitions, self.sources = definitions_in(program.body), sources_in(program.body)
        self.nests: list[NestOutline] = []
        self.apart: set[While] = set()
        self.between: list[Node] = []
        """The operations that lie in no nest."""
        self.turns = 0.0
        """How often code between nests runs within a loop."""
        self._values: dict[Node, float] = dict(known)
        self._add(program.body, 1, is_top=True)

    def shape(self, buffer: Buffer) -> tuple[int, ...]:
        return buffer.shape_in(self.settings)

    def _value(self, node: Node) -> int:
        """A typical one."""
        for part in (part for part in ex.in_order([node]) if part not in self._values):
            if isinstance(part.op, ops.RegisterValue):
                self._values[part] = part.op.expr.value(self.settings)
            elif part in self.definitions and not part.format:
                self._values[part] = self._value(self.definitions[part])
            elif part.args and not any(each.format for each in (part, *part.args)):
                self._values[part] = int(part.op.compute([int(self._values[arg]) for arg in part.args]))
            else:
                low, high = (min(max(end, -LONGEST_GUESS), LONGEST_GUESS) for end in part.range)
                self._values[part] = part.low if part.is_const else (max(low, min(high, 0)) + high) // 2
        return int(self._values[node])

    def _trips(self, loop: While) -> float:
        if not isinstance(loop, For):
            return WHILE_TRIPS
        start, stop = self._value(loop.start), self._value(loop.stop)
        self._values[loop.counter] = (start + stop) // 2
        return max(-((start - stop) // loop.step), 1)

    def _steps(self, loop: While) -> float:
        return self._trips(loop) * max(sum(map(self._steps, nests_in(loop.body))), 1)

    def _is_apart(self, loop: While) -> bool:
        self._trips(loop)
        inner = nests_in(loop.body)
        if isinstance(loop, For) and (self.rules.way(loop) or loop.unroll > 1):
            return False
        if self.rules.dependences.is_independent(loop) and self.rules.dependences.holds_slow_loop(loop):
            return False
        is_long = len(inner) > 1 and sum(map(self._steps, inner)) >= LEAST_APART * len(inner)
        return is_long or any(map(self._is_apart, inner))

    def _add(self, body: Body, visits: float, *, is_top: bool) -> None:
        self.between += ex.in_order(node for each in _own(body) for node in _nodes(each))
        for loop in nests_in(body):
            if self._is_apart(loop):
                self.apart.add(loop)
                self.turns += visits * self._trips(loop)
                self._add(loop.body, visits * self._trips(loop), is_top=False)
            else:
                self.nests.append(nest := NestOutline(visits, is_last_chance=is_top))
                _Surveyor(self, nest, loop)


def placed(buffer: Buffer, in_memory: bool) -> Buffer:
    return replace(buffer, given_place=form.Place.MEMORY if in_memory else form.Place.RAM)


def _own(body: Body) -> Iterator[form.Statement]:
    """The statements that lie in no loop of `body`."""
    inner = set(form.walk(nests_in(body)))
    return (each for each in form.walk(body) if each not in inner)


def _nodes(statement: form.Statement) -> list[Node]:
    return [*form.effects_of(statement), *(value for _, value in form.moves_of(statement))]


class _Surveyor:
    """Fills in one nest."""

    def __init__(self, outline: ProgramOutline, nest: NestOutline, top: While) -> None:
        self.outline, self.nest, self.sources = outline, nest, sources_in([top])
        self.counters: dict[Node, int] = {}
        self.seen: set[Node] = set()
        self.late: set[form.Statement] = set()
        places = (at for each in form.walk([top]) if isinstance(each, Element) for at in each.subscripts)
        self.addressing = feeding(self.sources, places)
        self._level(top, None)

    def varies(self, node: Node, level: Level) -> frozenset[int]:
        own = {each.loop.counter: each.number for each in level.chain if isinstance(each.loop, For)}
        found = feeding(self.sources, [node])
        carried = (each.number for each in level.chain if found & each.loop.first.keys())
        return frozenset([*(number for counter, number in own.items() if counter in found), *carried])

    def _operands(self, nodes: Iterable[Node], level: Level) -> Operands:
        return tuple((each.width, self.varies(each, level)) for each in nodes if not each.is_const)

    def _level(self, loop: While, parent: Level | None) -> Level:
        outline, dependences = self.outline, self.outline.rules.dependences
        self.nest.levels.append(level := Level(loop, len(self.nest.levels), outline._trips(loop), parent))
        fused: set[Node] = set()
        if isinstance(loop, For):
            self.counters[loop.counter] = level.number
            is_hinted = any(
                getattr(each, "unroll", 1) > 1 for each in form.loops_in([self.nest.levels[0].loop])
            )
            level.way = None if is_hinted else outline.rules.way(loop)
            level.is_independent = level.way is Way.MAP or dependences.is_independent(loop)
            if (flat := flattened(loop)) and not form.loops_in(loop.body):
                level.tallies = [each.store.buffer for each in tallies_of(flat) if level.way is Way.TALLY]
                fused = self._sums(flat, level)
        if (
            not level.is_independent
            and not level.sums
            and getattr(loop, "ordering", None) is not Ordering.REDUCE
        ):
            level.recurrence = self._recurrence(loop)
        nodes = [node for each in _own(loop.body) for node in _nodes(each)]
        last = max((n for n, each in enumerate(loop.body) if form.loops_in([each])), default=len(loop.body))
        self.late.update(tail := list(form.walk(loop.body[last + 1 :])))
        after = set(ex.in_order(node for each in tail for node in _nodes(each)))
        for node in ex.in_order([*nodes, *loop.following.values()]):
            is_folded = is_float(node, "float_add") and any(total in node.args for total, *_ in level.sums)
            is_plain = node.op.is_wiring or node.op.kind in ("about", "select", "to_float")
            level.operations += bool(node.args) and not (
                is_plain or node in self.seen or node in self.addressing
            )
            if node.args and node not in self.seen and not is_folded:
                self.seen.add(node)
                is_address = node in self.addressing and isinstance(node.op, ops.Linear | ops.Bits)
                varies = frozenset[int]() if is_address else self.varies(node, level)
                operands = self._operands(node.args, level) if isinstance(node.op, ops.Apply) else ()
                within, late = (level.number if node in each else None for each in (fused, after))
                self.nest.work.append(LaneWork(node, varies, within, operands, late))
        accesses = [each for each in _own(loop.body) if isinstance(each, Element)]
        self.nest.walks += self._walks(accesses, level, in_memory=False)
        self.nest.streams += self._walks(accesses, level, in_memory=True)
        level.children = [self._level(each, level) for each in nests_in(loop.body)]
        return level

    def _sums(self, loop: For, level: Level) -> set[Node]:
        """Gives the operations that a dot product would stand for."""
        fused, fold = set[Node](), fold_of(loop)
        if not fold:
            return fused
        for total, terms in fold.floats.items():
            factors = [factor for pair in terms for factor in pair if factor]
            products = sum(b is not None for _, b in terms)
            varies = frozenset[int]().union(*(self.varies(each, level) for each in factors)) - {level.number}
            level.sums.append(
                FloatSum(
                    total,
                    fold.following[total],
                    products,
                    len(terms) - products,
                    varies,
                    self._operands(factors, level),
                )
            )
            fused |= feeding(self.sources, [loop.following[total]]) - feeding(self.sources, factors)
        return fused

    def _recurrence(self, loop: While) -> int:
        found = feeding(self.sources, (value for total, value in loop.following.items() if total.format))
        adds = any(
            node.format
            and isinstance(node.op, ops.Apply)
            and feeding(self.sources, [node]) & loop.first.keys()
            for node in found
        )
        pairs = self.outline.rules.dependences.carried(loop) if not adds and isinstance(loop, For) else ()
        if adds or any(
            isinstance(a, Store) and isinstance(b, Load) and a.buffer.format and n < 4 for a, b, n in pairs
        ):
            return FLOAT_RECURRENCE
        return CHOICE_RECURRENCE if found else 0

    def _walks(self, accesses: Iterable[Element], level: Level, *, in_memory: bool) -> list[Walk]:
        walks: dict[object, Walk] = {}
        for access in (each for each in accesses if each.buffer.place is not form.Place.REGISTERS):
            sums, scattered = self._sums_of(access, level, in_memory), set[int]()
            offset = tuple(each.pop(None, 0) for each in sums)
            factors, steps = [defaultdict[int, int](int) for _ in sums], [0] * len(sums)
            for axis, term, factor in ((n, *pair) for n, each in enumerate(sums) for pair in each.items()):
                if term in self.counters:
                    own = self.nest.levels[self.counters[term]].loop
                    factors[axis][self.counters[term]] += factor * getattr(own, "step", 1)
                elif term:
                    steps[axis] = math.gcd(steps[axis], factor)
                    scattered |= self.varies(term, level)
            key = access.buffer, type(access), *(frozenset(each.items()) for each in sums)
            made = Walk(
                access.buffer,
                isinstance(access, Store),
                level,
                tuple(map(dict, factors)),
                tuple(steps),
                frozenset(scattered),
                set(),
                access in self.late,
            )
            walks.setdefault(key, made).offsets.add(offset)
        along = [each for each in walks.values() if each.factors[-1].get(level.number) == 1]
        for each in along:
            each.shift = next((min(own.offsets)[-1] for own in along if own.stores), 0)
        return list(walks.values())

    def _sums_of(self, access: Element, level: Level, in_memory: bool) -> list[ex.Affine]:
        """One for each axis, where those of the row count as one."""
        definitions, sizes = self.outline.definitions, access.buffer.sizes

        def through(node: Node) -> Node | None:
            found = node.args[0] if isinstance(node.op, ops.Bits) else definitions.get(node)
            return (
                found if found and (not found.args or isinstance(found.op, ops.Linear | ops.Bits)) else None
            )

        sums = [ex.affine(each, through) for each in access.subscripts]
        for loop in (each.loop for each in level.chain if isinstance(each.loop, For)):
            # Only along a row do lanes use the runs of a clamped subscript. In memory, any is nearly a plain walk.
            for axis in range(0 if in_memory else len(sums) - 1, len(sums)):
                if runs := runs_of(access.subscripts[axis], loop, definitions):
                    sums[axis] = {loop.counter: 1, None: max(runs, key=lambda run: len(run[0])).offset}
        first, row = len(sizes) - row_axes(placed(access.buffer, in_memory)), ex.Affine()
        for axis in range(first, len(sizes)):
            row = ex.plus(row, sums[axis], math.prod(sizes[axis + 1 :]))
        return [*sums[:first], row]
