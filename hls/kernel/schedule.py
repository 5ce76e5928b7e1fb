"""Gives each cell a pipeline stage: the least latency that meets the clock, and then few register bits."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node
from tilewright.hls.kernel.cells import Cell, CellEdge
from tilewright.hls.kernel.modulo import SLACK, ModuloSchedule

ROUNDS = 3


@dataclass(frozen=True)
class Schedule:
    cells: list[Cell]
    stage: dict[Cell, int]
    """The cycle in which each cell takes its inputs, counted from the one in which a beat enters."""
    register_bits: int
    """The flip-flops that carry values from stage to stage."""

    @property
    def latency(self) -> int:
        return self.stage[self.cells[-1]]


def schedule(cells: list[Cell], budget: float, late: set[Node], first: ModuloSchedule) -> Schedule:
    """Chain cells within `budget` nanoseconds a stage. The inputs in `late` may enter after stage 0.

    Starting once from the earliest schedule, `first`, and once from the latest, sweeps move each cell to the stage
    where it costs the fewest register bits, without changing the latency.
    """
    found = []
    for start_late in (False, True):
        search = _Search(cells, budget, late, first)
        if start_late:
            search.sweep(later=True, blindly=True)
        for index in range(2 * ROUNDS):
            search.sweep(later=index % 2 == start_late)
        found.append(Schedule(cells, search.stage, search.register_bits()))
    return min(found, key=lambda result: result.register_bits)


class _Search:
    def __init__(self, cells: list[Cell], budget: float, late: set[Node], first: ModuloSchedule) -> None:
        self.cells, self.budget, self.ii = cells, budget + SLACK, first.ii
        self.pinned = {
            c for c in cells if c.node is None or (isinstance(c.op, ops.Input) and c.node not in late)
        }
        self.pinned |= first.fixed
        self.stage = dict(first.stage)
        self.finish: dict[Cell, float] = {}
        """When a cell's result settles, in the cycle in which it appears."""
        self.tail: dict[Cell, float] = {}
        """The longest path from a cell's inputs to a register."""
        self.wanted: dict[Node, Counter[tuple[int, int]]] = defaultdict(Counter)
        """For each value, the cycles in which it is read and the masks read."""
        for cell in cells:
            self._note(cell, 1)
            self._time_forward(cell)
        for cell in reversed(cells):
            self._time_backward(cell)

    def register_bits(self) -> int:
        return self._cost({edge.value: edge.source for cell in self.cells for edge in cell.outputs})

    def sweep(self, *, later: bool, blindly: bool = False) -> None:
        """Visit each cell after the neighbours that could make room for it. Ties follow the sweep."""
        for cell in reversed(self.cells) if later else self.cells:
            if cell not in self.pinned:
                options = [
                    s for s in range(self._earliest(cell), self._latest(cell) + 1) if self._fits(cell, s)
                ]
                if len(options) > 1:
                    options = options[::-1] if later else options
                    self._move(
                        cell, options[0] if blindly else min(options, key=lambda s: self._try(cell, s))
                    )
            (self._time_backward if later else self._time_forward)(cell)
        for cell in self.cells if later else reversed(self.cells):
            (self._time_forward if later else self._time_backward)(cell)

    def _ready(self, cell: Cell) -> int:
        return self.stage[cell] + cell.timing.latency

    def _needed(self, edge: CellEdge) -> int:
        return self.stage[edge.reader] + edge.offset

    def _earliest(self, cell: Cell) -> int:
        return max([0, *(self._ready(edge.source) - edge.offset for edge in cell.inputs)])

    def _latest(self, cell: Cell) -> int:
        return min(self._needed(edge) for edge in cell.outputs) - cell.timing.latency

    def _start(self, cell: Cell, stage: int) -> float:
        chained = (self.finish[e.source] for e in cell.inputs if self._ready(e.source) == stage + e.offset)
        return max(chained, default=0.0)

    def _after(self, cell: Cell, stage: int) -> float:
        ready = stage + cell.timing.latency
        return max((self.tail[e.reader] for e in cell.outputs if self._needed(e) == ready), default=0.0)

    def _fits(self, cell: Cell, stage: int) -> bool:
        before, after = self._start(cell, stage) + cell.timing.delay, self._after(cell, stage)
        return (before + after if cell.through else max(before, cell.timing.exit + after)) <= self.budget

    def _time_forward(self, cell: Cell) -> None:
        own = cell.timing
        self.finish[cell] = self._start(cell, self.stage[cell]) + own.delay if cell.through else own.exit

    def _time_backward(self, cell: Cell) -> None:
        self.tail[cell] = cell.timing.delay + (self._after(cell, self.stage[cell]) if cell.through else 0.0)

    def _note(self, cell: Cell, count: int) -> None:
        for edge in cell.inputs:
            wanted, key = self.wanted[edge.value], (self._needed(edge), edge.mask)
            wanted[key] += count
            if not wanted[key]:
                del wanted[key]

    def _move(self, cell: Cell, stage: int) -> None:
        self._note(cell, -1)
        self.stage[cell] = stage
        self._note(cell, 1)

    def _try(self, cell: Cell, stage: int) -> int:
        self._move(cell, stage)
        return self._cost({edge.value: edge.source for edge in (*cell.inputs, *cell.outputs)})

    def _cost(self, sources: dict[Node, Cell]) -> int:
        total = 0
        for value, source in sources.items():
            ready = self._ready(source)
            reads = sorted(self.wanted[value], reverse=True)
            mask = 0
            for (cycle, bits), (previous, _) in zip(reads, [*reads[1:], (ready, 0)], strict=True):
                mask |= bits
                if source.steady:
                    cycle, previous = min(cycle, ready + 1), min(previous, ready + 1)
                # A register holds a value for as long as no other beat can come.
                total += mask.bit_count() * ((ready - previous) // self.ii - (ready - cycle) // self.ii)
        return total
