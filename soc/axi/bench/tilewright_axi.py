"""Runs a job as software does, through AXI4-Lite."""

import itertools

from tilewright_bench import Bench  # type: ignore[import-not-found]
from tilewright_streams import StreamBench, expect  # type: ignore[import-not-found]

_BUSY, _DONE_AND_IDLE, _IDLE = 0b001, 0b110, 0b100


class JobBench(StreamBench):
    """For a design that waits for a start. Its input streams offer their beats before that."""

    gauges = Bench.gauges

    async def start(self, index: int) -> None:
        at = self.plan.offsets
        self.set(loads=index + 1, **self.job.limits)
        await self.access(at["global_irq_enable"], 1)
        await self.access(at["irq_enable"], 1)
        expect("control before the start", await self.access(at["control"]), _IDLE)
        self.set(running=1)
        await self.access(at["control"], 1)

    async def end(self, index: int) -> None:
        at = self.plan.offsets
        await self._meddle()
        await self.finish()
        # The interrupt pin rises two cycles after the job's last.
        self.seen.cycles = self.get("ended") - self.get("began") - 2
        self.set(dumps=index + 1)
        expect("control after the job", await self.access(at["control"]), _DONE_AND_IDLE)
        counted = await self.access(at["cycles"]) | await self.access(at["cycles"] + 4) << 32
        expect("the cycle counter", counted, self.seen.cycles)
        await self.access(at["irq_status"], 1)
        expect("irq_status once cleared", await self.access(at["irq_status"]), 0)

    async def _meddle(self) -> None:
        """Every other round puts the legal values back, since a start with illegal ones might pass unseen."""
        control, stop = self.plan.offsets["control"], self.get("cycle") + self.job.meddle_for
        junk = [(offset, word ^ 0xFFFFFFFF) for offset, word in self.job.writes]
        for offset, value in itertools.cycle([(control, 1), *junk, (control, 1), *self.job.writes]):
            if self.get("cycle") >= stop:
                return
            await self.access(offset, value)
            if offset == control:
                expect("control during the job", await self.access(control), _BUSY)
