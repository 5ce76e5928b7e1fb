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
    placed,
)
from tilewright.hls.budget.timing import Lanes, NestTiming
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import ops
from tilewright.hls.ir.form import Buffer, Place
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.types import Type

PLAIN_DEPTH, OPERATOR_DEPTH, FIRST_LINE = 8, 9, 45
"""Cycles of a pipeline with no operator, of each operator in a row, and until memory gives its first line."""
LEAST_SHARED, SHARING_LUTS, PIPELINE_LUTS = 100, 0.33, 130
"""The LUTs from which an operator is shared, those for each bit of another user's operands, and a pipeline's own."""
KEPT_LUTS, TALLY_LUTS, WAITS = 2, 50, 0.02
"""The logic of a bit that an interleaved loop keeps, and of a lane's own counts; the share of cycles lost to memory."""
CACHED_LUTS, HELD_LUTS = 120, 60
"""Of each further buffer in a cache, and of each lane that ends in turn."""
HELD_UP = 4
"""The cycles that a step waits for the step before it to store a word that they share."""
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
            NestTiming(self.outline.nests[number], lanes, in_memory, self.bus),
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
