"""For the cycle prediction: when slots change hands, as seen from either side of a buffer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tilewright.hdl.plm import Plm
from tilewright.hls.graph.loops import Axis, Iteration, Nest
from tilewright.hls.values.expr import Expr, Settings

READ = Plm.LATENCY - 1
"""The usual `SlotPlan.delay`."""


@dataclass(frozen=True)
class SlotPlan:
    """How a node keeps tokens: in `slots` slots of `bits`, one for each iteration of the first `outer` loops."""

    slots: int
    bits: int
    outer: int
    written: Nest
    read: Nest
    row_axis: Axis | None = None
    """The axis along which the reader can follow the writer through a slot."""
    staged: bool = False
    """Whether reading takes one cycle more."""
    quick: bool = False
    """Whether it takes one less."""
    turns_lead: Expr | None = None
    """Stands in for `lead`, where sums that take turns need several slots at once."""

    @property
    def delay(self) -> int:
        """Cycles from the reader taking a step to its token."""
        return READ + self.staged - self.quick

    @property
    def grain(self) -> int:
        """How many loops enclose the least that it waits for."""
        return self.outer

    @property
    def lead(self) -> int:
        """A load is urgent until it has asked for so many slots that the reader has not finished."""
        return max(self.slots // 2, 1)

    def reader(self, slots: Slots, levels: Sequence[int], settings: Settings) -> Tap:
        return Tap(self, self.read, slots, levels)


@dataclass
class Slots:
    """The times for each slot of a buffer, counted from the start of the job. None means not yet known."""

    count: int
    filled: list[int] = field(default_factory=list)
    freed: list[int] = field(default_factory=list)
    rows: dict[int, list[int]] = field(default_factory=dict)

    def writable(self) -> int | None:
        earlier = len(self.filled) - self.count
        return 0 if earlier < 0 else self.freed[earlier] if earlier < len(self.freed) else None

    def readable(self, slot: int, row: int | None) -> int | None:
        if row is not None and row < len(rows := self.rows.get(slot, ())):
            return rows[row]
        return self.filled[slot] if slot < len(self.filled) else None

    def free(self, time: int) -> None:
        self.rows.pop(len(self.freed), None)
        self.freed.append(time)


class Tap:
    """Where a process reads or writes a buffer. `levels` places the buffer's loops in the process's nest."""

    shortest = 1
    """The fewest cycles for an iteration of the first `depth` loops."""

    def __init__(self, plan: SlotPlan, nest: Nest, slots: Slots, levels: Sequence[int]) -> None:
        self.slots, self.levels, self.inner = slots, set(levels), levels[plan.outer :]
        self.held = READ - plan.quick
        loops = zip(self.inner, nest.loops[plan.outer :], strict=True)
        self.row = next((level for level, loop in loops if loop.axis is plan.row_axis), None)
        # Only a sum that takes turns has an index along the rows, and `Nest.in_order` adds that.
        self.depth = 1 + max([-1, *levels[: plan.outer], -1 if self.row is None or nest.turns else self.row])

    def ready(self, step: Iteration) -> int | None:
        row = None if self.row is None or self.row >= len(step.indices) else step.indices[self.row]
        return self.slots.readable(len(self.slots.freed), row)

    def read(self, step: Iteration, time: int) -> None:
        if self._ends(step):
            self.slots.free(time)

    def wrote(self, step: Iteration, time: int) -> None:
        if self._ends(step):
            self.slots.filled.append(time)
        elif self.row is not None and self._ends(step, but=self.row):
            self.slots.rows.setdefault(len(self.slots.filled), []).append(time + 1)

    def _ends(self, step: Iteration, *, but: int | None = None) -> bool:
        return all(step.last[level] for level in self.inner if level < len(step.last) and level != but)


@dataclass
class Pace:
    """What tokens meet on their way from one buffer to the next. Each node on the way adds to it."""

    nest: Nest
    """The order in which the first buffer gives them."""
    latency: int
    levels: list[int]
    """Which of its loops the tokens still have."""
    limits: list[tuple[Callable[[Iteration], int], set[int], int]] = field(default_factory=list)

    def limit(self, cycles: Callable[[Iteration], int], *, slack: int = 0) -> None:
        """A node here needs `cycles` for an iteration. It may finish `slack` cycles after the next one starts."""
        self.limits.append((cycles, set(self.levels), slack))


def reaches(step: Iteration, levels: set[int]) -> bool:
    """Whether tokens of these loops pass: not before the last iteration of a loop that was reduced away."""
    return all(last for level, last in enumerate(step.last) if level not in levels)
