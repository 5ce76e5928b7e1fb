"""Estimates the cycles and the area of a choice of lanes, words and places, without building it.

It takes a tenth of a millisecond or so, and only ranks choices. The search checks its choice against the built design.
"""

from __future__ import annotations

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilewright.hls.backends.pipelined import area
from tilewright.hls.backends.pipelined.float_sums import RunningSum, dot
from tilewright.hls.backends.pipelined.schedule import MOST_USES
from tilewright.hls.budget.layout import (
    NOTHING,
    BufferLayout,
    Demand,
    demand_of,
    ram_size,
    storage_of,
)
from tilewright.hls.budget.limits import Size, size_of
from tilewright.hls.budget.nests import (
    FLOAT_RECURRENCE,
    Level,
    NestOutline,
    Operands,
    ProgramOutline,
    Walk,
    placed,
)
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Buffer, For, Ordering, Place
from tilewright.hls.ir.graph import Node
from tilewright.hls.transforms.turns import THREADS
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.types import Type

Lanes = tuple[int, ...]
"""Of each level of a nest."""
PLAIN_DEPTH, OPERATOR_DEPTH, FIRST_LINE = 8, 9, 45
"""Cycles of a pipeline with no operator, of each operator in a row, and until memory gives its first line."""
MISS, CACHE_BYTES = 32, 24 << 10
"""Cycles that each row of a walk in memory loses where it jumps, and the bytes that it can come back to."""
CACHED_LUTS, MOST_STREAMS = 120, 5
"""Of each further buffer in a cache; and the rows in memory that one step can walk along without waiting."""
LEAST_SHARED, SHARING_LUTS, PIPELINE_LUTS = 100, 0.33, 130
"""The LUTs from which an operator is shared, those for each bit of another user's operands, and a pipeline's own."""
KEPT_LUTS, TALLY_LUTS, WAITS = 2, 50, 0.02
"""The logic of a bit that an interleaved loop keeps, and of a lane's own counts; the share of cycles lost to memory."""
REQUEST, HELD_UP = 5, 4
"""The cycles of a short write, and those that a step waits for the step before it to store a word that they share."""
HELD_LUTS, LEAST_STAGGERED = 60, 24
"""Of each lane that ends in turn, and the steps for each such lane from which that is done."""
MOST_COPIED_BITS = 1 << 17
_MEASURED_TERMS = 8


@dataclass(frozen=True)
class LaneChoice:
    lanes: tuple[Lanes, ...]
    in_memory: frozenset[Buffer]
    words: tuple[int, ...]
    """Of each buffer: the fewest elements in a word, which set how fast it loads or leaves. Lanes may need more."""
    padded: frozenset[Buffer] = frozenset()

    def with_word(self, number: int, word: int) -> LaneChoice:
        return replace(self, words=(*self.words[:number], word, *self.words[number + 1 :]))

    def with_lanes(self, number: int, lanes: Lanes) -> LaneChoice:
        return replace(self, lanes=(*self.lanes[:number], lanes, *self.lanes[number + 1 :]))


class JobCost(NamedTuple):
    cycles: float
    size: Size
    shares: tuple[float, ...]
    """The cycles of each nest."""


@dataclass(eq=False)
class _Priced:
    """One nest."""

    cycles: float
    own: Size
    shared: Counter[int]
    bits: Counter[int]
    """By its number, how many it has of each operator that can be shared, and the bits of all their operands."""
    demands: dict[Buffer, tuple[Demand, ...]]
    beats: float
    staggered: Level | None = None
    banded: Level | None = None


class CostModel:
    def __init__(self, outline: ProgramOutline, platform: Platform, bus: int) -> None:
        self.outline, self.platform, self.bus, program = outline, platform, bus, outline.program
        self.buffers = [each for each in program.buffers if each.place is not Place.REGISTERS]
        self.users = {
            buffer: [n for n, nest in enumerate(outline.nests) if any(w.buffer is buffer for w in nest.walks)]
            for buffer in self.buffers
        }
        self.walked = [frozenset(walk.buffer for walk in nest.walks) for nest in outline.nests]
        self.written = {walk.buffer for nest in outline.nests for walk in nest.walks if walk.stores}
        self._beats = {
            each: math.prod(outline.shape(each)) * each.type.dtype.itemsize * 8 / bus
            for each in program.buffers
        }
        self._leaving = set(program.outputs.values())
        self._rows = {each: each.sizes[-1] for each in self.buffers}
        self._tight = [
            (n, walk) for n, nest in enumerate(outline.nests) for walk in nest.walks if nest.is_tight(walk)
        ]
        self._order = [self._in_order(nest) for nest in outline.nests]
        self.kinds: dict[Hashable, int] = {}
        self.operators: list[Size] = []
        """The number of each kind of operator that can be shared, and by that its area."""
        self._laid_out, self._moving = functools.cache(self._lay_out), functools.cache(self._move)
        self._area = functools.cache(lambda node: size_of(area.node_area(node, platform)))
        self._priced, self._storage = functools.cache(self._price), functools.cache(self._store)
        self._between = self._counted(
            (node, 1, sum(arg.width for arg in node.args)) for node in outline.between
        )
        self._socket = functools.cache(lambda *counts: size_of(area.socket_area(platform, bus, *counts)))

    def __call__(self, choice: LaneChoice) -> JobCost:
        nests, program = self._nests(choice), self.outline.program
        ports = (len({*each} - choice.in_memory) for each in (program.inputs, program.outputs.values()))
        sizes = [self._socket(*ports), self._between.own, *(each.own for each in nests)]
        users = defaultdict[int, list[tuple[int, int]]](list)
        for each in (self._between, *nests):
            for kind, count in each.shared.items():
                users[kind].append((count, each.bits[kind]))
        for kind, uses in users.items():
            counts = sorted([count for count, _ in uses])
            sizes.append(self.operators[kind] * max(counts[-1], sum(counts) / MOST_USES))
            if len(uses) > 1:
                # Of the operators of the nest that has most, only as many as the next has get multiplexers.
                bits = sum([bits * min(counts[-2] / count, 1) for count, bits in uses])
                sizes.append(Size(bits * SHARING_LUTS, 0, 0))
        storages = self._storages(choice, nests)
        caches = defaultdict[Hashable, dict[int, Size]](dict)
        for buffer, (own, word, _) in storages.items():
            if buffer in choice.in_memory and buffer not in self.written and self.users[buffer]:
                sizes.append(Size(CACHED_LUTS, 0, 0))
                group = caches[buffer.type.width, word, math.gcd(word, self._rows[buffer])]
                for n in self.users[buffer]:
                    group[n] = group[n] + own if n in group else own
            else:
                sizes.append(own)
        sizes += [max(each.values(), key=lambda size: size.luts) for each in caches.values()]
        size = Size(sum([s.luts for s in sizes]), sum([s.dsps for s in sizes]), sum([s.brams for s in sizes]))
        held = {
            n for n, walk in self._tight if storages[walk.buffer].word > demand_of(walk, choice.lanes[n]).word
        }
        cycles = self._cycles(choice, nests, storages) + sum(HELD_UP * nests[n].cycles for n in held)
        return JobCost(cycles, size, tuple(each.cycles for each in nests))

    def words(self, choice: LaneChoice) -> dict[Buffer, int]:
        """The elements in a word of each buffer."""
        return {buffer: each.word for buffer, each in self._storages(choice, self._nests(choice)).items()}

    def staggered(self, choice: LaneChoice) -> list[Level]:
        return [each.staggered for each in self._nests(choice) if each.staggered]

    def banded(self, choice: LaneChoice) -> list[Level]:
        return [each.banded for each in self._nests(choice) if each.banded]

    def _nests(self, choice: LaneChoice) -> list[_Priced]:
        return [
            self._priced(n, lanes, choice.in_memory & self.walked[n]) for n, lanes in enumerate(choice.lanes)
        ]

    def _storages(self, choice: LaneChoice, nests: list[_Priced]) -> dict[Buffer, BufferLayout]:
        return {
            buffer: self._storage(
                buffer,
                buffer in choice.in_memory,
                buffer in choice.padded,
                word,
                *[nests[n] for n in self.users[buffer]],
            )
            for buffer, word in zip(self.buffers, choice.words, strict=True)
        }

    def _store(
        self, buffer: Buffer, in_memory: bool, is_padded: bool, word: int, *users: _Priced
    ) -> BufferLayout:
        return self._laid_out(buffer, in_memory, is_padded, word, *(each.demands[buffer] for each in users))

    def _lay_out(
        self, buffer: Buffer, in_memory: bool, is_padded: bool, word: int, *demands: tuple[Demand, ...]
    ) -> BufferLayout:
        leaves = buffer in self._leaving
        return storage_of(
            replace(placed(buffer, in_memory), is_padded=is_padded),
            demands,
            leaves,
            word,
            self.platform,
            self.bus,
        )

    @staticmethod
    def _in_order(nest: NestOutline) -> dict[Buffer, bool]:
        """For each buffer, whether the nest only reads it, or only writes it, from its first row to its last."""
        found: dict[Buffer, bool] = {}
        for walk in nest.walks:
            is_plain = all(each.stores == walk.stores for each in nest.walks if each.buffer is walk.buffer)
            in_order = is_plain and nest.is_last_chance and walk.factors[0].get(0, 0) > 0
            found[walk.buffer] = in_order and found.get(walk.buffer, True)
        return found

    def _move(self, buffer: Buffer, rate: int) -> float:
        """The cycles of its load or its store, at `rate` elements in a clock."""
        row = buffer.sizes[-1] if buffer.shape else 1
        return max(
            buffer.size / row * math.ceil(row / rate) if row > rate else buffer.size / rate,
            self._beats[buffer],
        )

    def _cycles(
        self, choice: LaneChoice, nests: list[_Priced], storages: dict[Buffer, BufferLayout]
    ) -> float:
        program = self.outline.program
        loaded = {each: self._beats[each] for each in program.inputs if each not in choice.in_memory}

        def moving(buffer: Buffer) -> float:
            return self._moving(buffer, storages[buffer].rate if buffer in storages else 1)

        # The inputs take turns on the bus.
        come = {
            each: max(moving(each), sum([min(own, n) for n in loaded.values()]))
            for each, own in loaded.items()
        }
        now, starts, streams = 0.0, dict[Buffer, float](), len(loaded) == len(program.inputs)
        for order, each in zip(self._order, nests, strict=True):
            end = 0.0
            for buffer, in_order in order.items():
                if (time := come.get(buffer, 0)) > now:
                    now, end = (now, max(end, time)) if in_order else (time, end)
            for buffer in order.keys() & self._leaving:
                starts[buffer] = now if order[buffer] and streams else math.inf
            now = max(now + each.cycles, end)
        traffic = sum(loaded.values()) + sum(each.beats for each in nests)
        now = max(now + self.outline.turns * 2 * OPERATOR_DEPTH, traffic, *come.values())
        left = [each for each in program.outputs.values() if each not in choice.in_memory]
        late = sum(self._beats[each] for each in left if starts.get(each, math.inf) > now)
        return FIRST_LINE + max(
            [now + late, *(min(starts.get(each, now), now) + moving(each) for each in left)]
        )

    def _counted(self, nodes: Iterable[tuple[Node, int, int]]) -> _Priced:
        """Each comes with its copies, and the bits of all their operands."""
        found = _Priced(0, NOTHING, Counter(), Counter(), {}, 0)
        for node, count, bits in nodes:
            size = self._area(node)
            if isinstance(node.op, ops.Apply) and size.luts + size.dsps * LEAST_SHARED >= LEAST_SHARED:
                self._add(
                    found,
                    (node.op, *(arg if arg.is_const else arg.width for arg in node.args)),
                    size,
                    count,
                    bits,
                )
            else:
                found.own += size * count
        return found

    def _add(self, nest: _Priced, kind: Hashable, size: Size, count: int, bits: int) -> None:
        if (number := self.kinds.setdefault(kind, len(self.operators))) == len(self.operators):
            self.operators.append(size)
        nest.shared[number] += count
        nest.bits[number] += bits

    def _price(self, number: int, lanes: Lanes, in_memory: frozenset[Buffer]) -> _Priced:
        nest, timing = (
            self.outline.nests[number],
            _Timing(self.outline.nests[number], lanes, in_memory, self.bus),
        )
        copies = [n * getattr(level.loop, "unroll", 1) for n, level in zip(lanes, nest.levels, strict=True)]

        def count(levels: Iterable[int], after: int | None = None) -> int:
            once = after if timing.staggered and timing.staggered.number == after else None
            return math.prod([copies[n] for n in levels if n != once])

        def bits(operands: Operands, after: int | None = None) -> int:
            return sum(width * count(varies, after) for width, varies in operands)

        work = [each for each in nest.work if each.within is None or lanes[each.within] == 1]
        nodes = [
            (each.node, count(each.varies, each.after), bits(each.operands, each.after)) for each in work
        ]
        for level in (each for each in nest.levels if lanes[each.number] < each.trips or not each.loop.trips):
            for each in level.sums:
                term = _dot(each.total.type, 2, 0) if lanes[level.number] > 1 else None
                parts = [node for node in _accumulator(each.total.type, term) if node.op.kind != "dot"]
                parts = [each.adder] if timing.turned is level else parts
                for node in parts:
                    own = count(
                        each.varies,
                        level.parent.number if level.parent and node.op.kind == "round_sum" else None,
                    )
                    nodes.append((node, own, own * sum(arg.width for arg in node.args)))
        found = self._counted(nodes)
        found.own += Size(PIPELINE_LUTS, 0, 0)
        found.staggered, found.banded = timing.staggered, timing.banded
        if timing.staggered:
            found.own += Size(HELD_LUTS * count(each.number for each in timing.staggered.chain), 0, 0)
        for level in nest.levels:
            if (own := lanes[level.number]) > 1:
                for each in level.sums:
                    is_whole = own >= level.trips or timing.turned is level
                    kind = each.total.type, each.products * own, each.summands * own, is_whole
                    self._add(
                        found, kind, _dot_size(*kind, self.platform), count(each.varies), bits(each.operands)
                    )
                for buffer in level.tallies:
                    ram = ram_size(buffer.size, 16, self.platform.target) + Size(TALLY_LUTS, 0, 0)
                    found.own += (
                        Size(12 * buffer.size, 0, 0) if buffer.place is Place.REGISTERS else ram
                    ) * own
            if timing.turned is level or level.recurrence == FLOAT_RECURRENCE:
                kept = sum(each.width for each in level.loop.first) * count(n.number for n in level.chain[1:])
                found.own += Size(KEPT_LUTS * kept, 0, 0)
        found.demands = {
            buffer: tuple(timing.demand(each) for each in timing.walks if each.buffer is buffer)
            for buffer in self.walked[number]
        }
        depth = (
            PLAIN_DEPTH
            + FIRST_LINE * bool(in_memory)
            + OPERATOR_DEPTH
            * min(sum(n.format is not None and isinstance(n.op, ops.Apply) for n, *_ in nodes), 6)
        )
        found.beats, lost = (nest.visits * each for each in timing.traffic())
        steps = max(nest.visits * timing.cycles(nest.levels[0]), found.beats)
        found.cycles = steps * (1 + WAITS * bool(in_memory)) + nest.visits * depth + lost
        return found


@functools.cache
def _dot_size(format: Type, products: int, summands: int, is_whole: bool, platform: Platform) -> Size:
    """A long one is priced by the terms of a short one. One that `is_whole` is rounded, and needs no accumulator."""
    if (scale := (products + summands) / _MEASURED_TERMS) > 1:
        few = round(products / scale)
        size = _dot_size(format, few, _MEASURED_TERMS - few, False, platform)
        return Size(size.luts * scale**0.98 + 8 * format.width * is_whole, size.dsps * scale, 0)
    node = _dot(format, products, summands)
    if not is_whole:
        node = next(each for each in _accumulator(format, node) if isinstance(each.op, ops.Apply))
    return size_of(area.node_area(node, platform))


@functools.cache
def _dot(format: Type, products: int, summands: int) -> Node:
    a, flag = ex.variable("a", (0, 0), format), ex.variable("flag", (0, 1))
    return dot([(a, a, flag)] * products + [(a, None, flag)] * summands)


@functools.cache
def _accumulator(format: Type, term: Node | None) -> list[Node]:
    """The operations of one, for a dot product or else for any float."""
    running = RunningSum(format, 256, "sum", term)
    following = running.following(term or ex.variable("term", (0, 0), format))
    return ex.in_order([*following.values(), running.result()])


class _Timing:
    """Of one visit of a nest."""

    def __init__(self, nest: NestOutline, lanes: Lanes, in_memory: frozenset[Buffer], bus: int) -> None:
        self.nest, self.lanes, self.bus = nest, lanes, bus
        self.walks = nest.walks_with(in_memory)
        self.streamed = [walk for walk in self.walks if walk.buffer in in_memory]
        self.turned = next((each for each in nest.levels if self._is_turned(each)), None)
        """The loop that `interleave` will move out of the one round it, to walk along rows in memory."""
        self.staggered = next((each for each in nest.levels if self._staggers(each)), None)
        self.banded = self.turned if self.turned and self._takes_bands(self.turned) else None
        """A sum over rows in memory, whose lanes each take a band of them, so that none jumps from row to row."""

    def _takes_bands(self, level: Level) -> bool:
        """All else that it walks along is then copied for each lane, and so must be small."""
        is_free = getattr(level.loop, "ordering", None) is Ordering.REDUCE
        if not (is_free and 1 < self.lanes[level.number] < (level.loop.trips or 0)):
            return False
        return all(
            level.number not in walk.factors[-1]
            if walk in self.streamed
            else walk.buffer.size * walk.buffer.type.width <= MOST_COPIED_BITS
            for walk in self.walks
            if walk.moves_with(level)
        )

    def _staggers(self, level: Level) -> bool:
        lanes, (inner, *others) = self.lanes[level.number], level.children or [level]
        if (
            others
            or inner is level
            or inner is self.turned
            or inner.children
            or inner.recurrence >= FLOAT_RECURRENCE
        ):
            return False
        if not (
            1 < lanes < (level.loop.trips or 0) and inner.loop.trips and getattr(inner.loop, "step", 0) == 1
        ):
            return False
        steps, is_free = self.groups(inner), all(each.is_independent for each in level.chain)
        return is_free and steps >= max(lanes, 4) and steps * self.groups(level) >= LEAST_STAGGERED * lanes

    def demand(self, walk: Walk) -> Demand:
        if walk.buffer in walk.level.tallies:
            return demand_of(walk, (1,) * len(self.lanes))
        if (level := self.banded) and walk.moves_with(level) and walk not in self.streamed:
            own = demand_of(
                walk, tuple(1 if n == level.number else each for n, each in enumerate(self.lanes))
            )
            return own._replace(copies=own.copies * self.lanes[level.number])
        alone = walk.level.number if walk.is_late and walk.level is self.staggered else None
        return demand_of(walk, tuple(1 if n == alone else each for n, each in enumerate(self.lanes)))

    def groups(self, level: Level) -> float:
        lanes = self.lanes[level.number] * getattr(level.loop, "unroll", 1)
        return math.ceil(level.trips / lanes) if level.loop.trips or lanes == 1 else level.trips / lanes + 1

    def _is_turned(self, level: Level) -> bool:
        if (
            not (outer := level.parent)
            or level.children
            or len(outer.children) > 1
            or not outer.is_independent
        ):
            return False
        own = [walk for walk in self.streamed if walk.level is level]
        before, after = (sum(not walk.follows_row(each) for walk in own) for each in (level, outer))
        return after < before and self.groups(outer) > 1

    def _order(self, walk: Walk) -> list[Level]:
        """The loops round it that are left, the innermost first."""
        chain = walk.level.chain
        chain = [chain[1], chain[0], *chain[2:]] if walk.level is self.turned else chain
        return [each for each in chain if self.groups(each) > 1]

    def _is_scattered(self, walk: Walk) -> bool:
        moving = [each for each in self._order(walk) if walk.moves_with(each)]
        row = math.prod(walk.buffer.sizes[len(walk.factors) - 1 :]) * walk.buffer.type.width
        return (
            bool(moving)
            and not walk.follows_row(moving[0])
            and (row > self.bus or moving[0].number in walk.scattered)
        )

    def cycles(self, level: Level) -> float:
        steps = sum(map(self.cycles, level.children))
        own = [walk for walk in self.walks if walk.level is level]
        stores, streams = defaultdict[Buffer, float](float), 0
        for walk in own:
            demand = self.demand(walk)
            if walk in self.streamed and self._is_scattered(walk):
                steps += MISS * demand.copies * demand.row_count
            elif walk in self.streamed and not walk.stores:
                streams += (
                    demand.copies
                    * demand.row_count
                    * walk.moves_with(level if level is not self.turned else level.chain[1])
                )
            elif walk.stores and walk.buffer not in level.tallies:
                count = demand.copies * (
                    self.lanes[level.number] if walk.is_late and level is self.staggered else 1
                )
                if walk in self.streamed:
                    # Rows that are written by turns take a request for each store.
                    is_read = any(not w.stores and w.buffer is walk.buffer for w in self.streamed)
                    count *= REQUEST * demand.row_count if demand.row_count > 1 else 1 + is_read
                stores[walk.buffer] += count
        wait = FLOAT_RECURRENCE if level is self.turned and level.sums else level.recurrence
        # Independent iterations round it hide a recurrence.
        free = [self.groups(each) for each in level.chain[1:] if each.is_independent]
        hidden = max([1, *(min(n, THREADS) for n in free[: 1 if free and free[0] >= THREADS / 2 else None])])
        sweeps = 2 * sum(buffer.size for buffer in level.tallies) * (self.lanes[level.number] > 1)
        ends = (
            self.lanes[level.number]
            if level is self.staggered
            else isinstance(level.loop, For) and not level.loop.trips
        )
        return (
            self.groups(level) * max(steps, 1, wait / hidden, streams / MOST_STREAMS, *stores.values())
            + sweeps
            + ends
        )

    def traffic(self) -> tuple[float, float]:
        """The beats of the busier channel of the bus, and the cycles that are lost where a walk jumps."""
        beats, lost = [0.0, 0.0], 0.0
        for walk in self.streamed:
            demand, sizes = self.demand(walk), walk.buffer.sizes
            row = math.prod(sizes[len(walk.factors) - 1 :])
            pitches = [*(math.prod(sizes[axis + 1 :]) for axis in range(len(walk.factors) - 1)), 1]
            # From the innermost loop out: the elements that it passes without a jump, and how often it starts again.
            run, runs, is_unbroken = float(demand.spans[-1]), 1.0, True
            rows = demand.row_count * demand.copies
            for level in self._order(walk):
                pairs = zip(walk.factors, pitches, strict=True)
                together = 1 if level is self.banded else self.lanes[level.number]
                step = together * sum(own.get(level.number, 0) * pitch for own, pitch in pairs)
                if (
                    not walk.moves_with(level)
                    and run * runs * rows * walk.buffer.type.width <= 8 * CACHE_BYTES
                ):
                    continue
                if (
                    is_unbroken
                    and 0 < step <= run + self.bus / walk.buffer.type.width
                    and level.number not in walk.scattered
                ):
                    # Rows that follow each other through the buffer find their lines in the cache.
                    rows = (
                        min(rows, max(step // row, 1)) if step >= row and level is not self.banded else rows
                    )
                    run += step * (self.groups(level) - 1)
                else:
                    runs, is_unbroken = runs * self.groups(level), False
            beats[walk.stores] += runs * rows * (run * walk.buffer.type.width / self.bus + 1)
            if not walk.stores and not self._is_scattered(walk):
                lost += (runs * rows - 1) * MISS
        return max(beats), lost
