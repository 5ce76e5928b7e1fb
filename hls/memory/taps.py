"""For the cycle prediction: when slots change hands, as seen from either side of a buffer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tilewright.hdl.patches import PatchRing
from tilewright.hdl.plm import Plm
from tilewright.hls.expr import Settings
from tilewright.hls.memory.loops import Iteration
from tilewright.hls.memory.patches import Patches
from tilewright.hls.memory.storage import Storage

READ = Plm.LATENCY - 1
"""Cycles from a PLM's reader taking a step to its token."""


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

    def __init__(self, buffer: Storage, slots: Slots, levels: Sequence[int], *, reads: bool) -> None:
        self.slots, self.levels, self.inner = slots, set(levels), levels[buffer.outer :]
        loops = (buffer.nest if reads else buffer.writes[0]).loops[buffer.outer :]
        self.row = next(
            (n for n, loop in zip(self.inner, loops, strict=True) if loop.axis is buffer.row_axis), None
        )
        self.depth = 1 + max([-1, *levels[: buffer.outer], -1 if self.row is None else self.row])

    def active(self, step: Iteration) -> bool:
        """Whether tokens pass here: not before the last iteration of a loop that was reduced away."""
        return all(last for level, last in enumerate(step.last) if level not in self.levels)

    def ready(self, step: Iteration) -> int | None:
        return self.slots.readable(
            len(self.slots.freed), None if self.row is None else step.indices[self.row]
        )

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


class PatchTap(Tap):
    """Reads a ring of rows, whose nest is the process's own. It needs the last pixel of each patch."""

    shortest = PatchRing.SHORTEST

    def __init__(self, ring: Patches, slots: Slots, settings: Settings) -> None:
        super().__init__(ring, slots, range(len(ring.nest.loops)), reads=True)
        self.depth, self.outer, self.first_row = ring.outer + 1, ring.outer, 0
        self.height, self.width = (axis.size.value(settings) for axis in ring.axes[:2])
        self.down, self.across = (
            (slide.stride.value(settings), (slide.size - 1 - slide.before).value(settings))
            for slide in ring.slides
        )
        self.top = ring.slides[0].before.value(settings)

    def ready(self, step: Iteration) -> int | None:
        places = zip(step.indices[self.outer - 1 :], (self.down, self.across), strict=False)
        bottom, right = (index * stride + reach for index, (stride, reach) in places)
        if bottom < 0:
            return 0
        column = max(right, 0) if bottom < self.height else None
        time = self.slots.readable(self.first_row + min(bottom, self.height - 1), column)
        return time and time + PatchRing.LATENCY - Plm.LATENCY

    def read(self, step: Iteration, time: int) -> None:
        last_row, *rest = step.last[self.outer - 1 :]
        if all(rest):
            next_top = (step.indices[self.outer - 1] + 1) * self.down[0] - self.top
            while len(self.slots.freed) < self.first_row + (
                self.height if last_row else min(next_top, self.height)
            ):
                self.slots.free(time + 2)
            self.first_row += self.height * last_row
