"""The first schedule: every cell as early as the clock, the feedback loops and the shared operators allow."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Operation, Timing
from tilewright.hls.kernel.calls import KernelCall
from tilewright.hls.kernel.cells import Cell
from tilewright.hls.targets import Target
from tilewright.hls.values.source import Line

SLACK = 1e-9


@dataclass(frozen=True)
class ModuloSchedule:
    ii: int
    """Cycles from one beat to the next."""
    stage: dict[Cell, int]
    fixed: set[Cell]
    """The cells whose stages later steps must leave alone."""
    units: dict[Cell, tuple[Hashable, int]]
    """The cells that share hardware, each with its operator's kind and number."""
    recurrence: list[Line]
    """The lines that keep `ii` above what was asked for."""


def place(cells: list[Cell], budget: float, target: Target, *, ii: int, distance: int) -> ModuloSchedule:
    """The smallest interval from `ii` up. A channel has every `distance`th beat.

    Costly operators are shared only if `ii` is above 1, and those inside a loop only if that costs no time.
    """
    own = {cell: cell.timing for cell in cells}
    sharable = [cell for cell in cells if _kind(cell)] if ii > 1 else []
    looped = _between(cells, _of(cells, ops.State), _of(cells, ops.Update, ops.Hold))
    choices = [sharable] + [[cell for cell in sharable if cell not in looped]] * bool(looped and sharable)
    blamed: list[Line] = []
    while True:
        for chosen in choices:
            kinds = Counter(map(_kind, chosen))
            shared = {cell for cell in chosen if kinds[_kind(cell)] > 1}
            for cell in cells:
                cell.timing = (
                    _behind_multiplexer(own[cell], ii, target, budget) if cell in shared else own[cell]
                )
            attempt = _Attempt(cells, budget + SLACK, ii, distance, shared)
            if not (late := attempt.settle()):
                return ModuloSchedule(ii, attempt.stage, shared | set(attempt.floor), attempt.units, blamed)
        blamed, ii = late, ii + 1


def _kind(cell: Cell) -> Hashable:
    """What cells must have in common to share an operator; None for those that are not worth a multiplexer."""
    at_once = isinstance(cell.op, KernelCall) and not any(edge.offset for edge in cell.inputs)
    long = isinstance(cell.op, ops.Lookup) and len(cell.op.table) > ops.MAX_LOGIC_TABLE
    return cell.op if (at_once or long or isinstance(cell.op, ops.Mul)) and not cell.steady else None


def _behind_multiplexer(own: Timing, ii: int, target: Target, budget: float) -> Timing:
    multiplexer = min(target.lut * math.ceil(math.log(ii, target.lut_inputs - 2) - SLACK), budget)
    return Timing(multiplexer, own.latency + 1, own.exit if own.latency else own.delay)


def _of(cells: list[Cell], *kinds: type[Operation]) -> list[Cell]:
    return [cell for cell in cells if isinstance(cell.op, kinds)]


def _between(cells: list[Cell], starts: list[Cell], ends: list[Cell]) -> set[Cell]:
    after, before = set(starts), set(ends)
    for cell in cells:
        after |= {cell} if any(edge.source in after for edge in cell.inputs) else set()
    for cell in reversed(cells):
        before |= {cell} if any(edge.reader in before for edge in cell.outputs) else set()
    return after & before


class _Attempt:
    def __init__(self, cells: list[Cell], budget: float, ii: int, distance: int, shared: set[Cell]) -> None:
        self.cells, self.budget, self.ii, self.shared = cells, budget, ii, shared
        self.copies = {kind: ceil_div(count, ii) for kind, count in Counter(map(_kind, shared)).items()}
        reads = {cell.op: cell for cell in _of(cells, ops.State)}
        self.loops = [
            (reads[c.op.state], c) for c in cells if isinstance(c.op, ops.Update) and c.op.state in reads
        ]
        self.window = {c: ii * distance * op.tokens for op, c in reads.items() if isinstance(op, ops.State)}
        """For each read of state, the cycles until the read that needs its update."""
        self.holds = _of(cells, ops.Hold)
        self.history = _of(cells, ops.Delay, ops.Count) if self.holds else []
        bound = [*_of(cells, ops.State, ops.Update, ops.Hold), *self.history]
        self.floor = dict.fromkeys(bound, 0) | {cells[-1]: 1}
        self.stage: dict[Cell, int] = {}
        self.units: dict[Cell, tuple[Hashable, int]] = {}

    def settle(self) -> list[Line]:
        """Put off each read of state until its update is in time. Gives the lines at fault if that has no end."""
        late: list[tuple[Cell, Cell]] = []
        states = {read.op.index for read, _ in self.loops if isinstance(read.op, ops.State)}
        for _ in range(8 + 3 * len(states)):
            self._forward()
            stage = self.stage
            if slow := [hold for hold in self.holds if stage[hold] >= self.ii]:
                return self._lines(_between(self.cells, self.cells, slow))
            late = [
                (read, write) for read, write in self.loops if stage[write] - stage[read] >= self.window[read]
            ]
            needs = [(read, stage[write] - self.window[read] + 1) for read, write in late]
            needs += [(write, stage[read]) for read, write in self.loops]
            needs += [(self.cells[-1], stage[write]) for _, write in self.loops]
            needs += [
                (cell, stage[hold] + 1) for hold in self.holds for cell in (*self.history, self.cells[-1])
            ]
            if all(stage[cell] >= least for cell, least in needs):
                return []
            for cell, least in needs:
                self.floor[cell] = max(self.floor[cell], least)
        # A state that only waits for another's loop is not at fault, unless the loop runs through several.
        own = {cell for read, write in late for cell in self._too_long(read, write)}
        return self._lines(own or _between(self.cells, *map(list, zip(*(late or self.loops), strict=True))))

    def _too_long(self, read: Cell, write: Cell) -> set[Cell]:
        loop = _between(self.cells, [read], [write])
        stages = [self.stage[cell] for cell in loop - {read}]
        return loop if stages and max(stages) - min(stages) >= self.window[read] else set()

    def _lines(self, cells: set[Cell]) -> list[Line]:
        return sorted({cell.node.line for cell in cells if cell.node and cell.node.line})

    def _forward(self) -> None:
        finish: dict[Cell, float] = {}
        taken: dict[Hashable, Counter[int]] = defaultdict(Counter)
        for cell in self.cells:
            ready = [
                (self.stage[e.source] + e.source.timing.latency - e.offset, finish[e.source])
                for e in cell.inputs
            ]
            stage, start = max([(self.floor.get(cell, 0), 0.0), *ready])
            if start + cell.timing.delay > self.budget:
                stage, start = stage + 1, 0.0
            if cell in self.shared:
                kind = _kind(cell)
                while taken[kind][stage % self.ii] == self.copies[kind]:
                    stage, start = stage + 1, 0.0
                self.units[cell] = kind, taken[kind][stage % self.ii]
                taken[kind][stage % self.ii] += 1
            self.stage[cell] = stage
            finish[cell] = start + cell.timing.delay if cell.through else cell.timing.exit
