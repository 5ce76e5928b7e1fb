"""Runs a job as software does, through AXI4-Lite."""

import itertools

from tilewright_bench import AFTERMATH_CYCLES, Bench  # type: ignore[import-not-found]

_BUSY, _DONE_AND_IDLE, _IDLE = 0b001, 0b110, 0b100


class StreamBench(Bench):
    """For a design that runs from reset."""

    gauges: tuple[str, ...] = ()
    _accesses, _just_reset = 0, True

    async def run(self, index: int) -> None:
        job = self.job
        for offset, default in self.plan.defaults if self._just_reset else ():
            _expect(f"offset {offset:#05x} after a reset", await self.access(offset), default)
        self._just_reset = bool(job.reset_after)
        for offset, value in (*job.writes, *((offset, 0) for offset in self.plan.restarts)):
            await self.access(offset, value)
        with self.measuring():
            await self.start(index)
            if job.reset_after:
                # The beats are counted within the one cycle of reset, before the models drop the rest.
                await self.cycles(job.reset_after - 1)
                self.set(resets=self.get("resets") + 1)
                await self.cycles(1)
                self.seen.cycles = job.reset_after
            else:
                await self.end(index)
        if job.reset_after:
            await self.cycles(1)
            self.set(running=0)
        await self.cycles(self.plan.settling)
        self.seen.counters = await self.counters()
        if self.plan.offsets:
            self.seen.status = await self.access(self.plan.offsets["status"])
        self.set(running=0)
        await self.cycles(AFTERMATH_CYCLES)

    async def start(self, index: int) -> None:
        # Settings take a few cycles to reach the core.
        await self.cycles(8)
        self.set(running=1, **self.job.limits)

    async def end(self, index: int) -> None:
        sent = self.get("count0")
        # A frame's first beat may wait in the port's register. Only the second shows that the frame has begun.
        while self.job.writes_during and self.get("count0") < sent + 2 and not self.over():
            await self.cycles(1)
        await self.finish()
        self.seen.cycles = self.get("ended") - self.get("began") + 1

    async def finish(self) -> None:
        for offset, value in self.job.writes_during:
            await self.access(offset, value)
        await super().finish()

    async def explain(self) -> None:
        earlier, later = await self.counters(), await self.counters()
        if waiting := [name for name in later if later[name] != earlier[name]]:
            print(f"FAULT these counters still run: {', '.join(waiting)}", flush=True)

    async def access(self, offset: int, value: int | None = None) -> int:
        """Write `value` to a register, or else read it."""
        self._accesses += 1
        self.set(address=offset, write=value is not None, value=value or 0, asked=self._accesses)
        await self.until(lambda: self.get("served") == self._accesses)
        return self.get("answer")

    async def counters(self) -> dict[str, int]:
        return {name: await self.access(offset) for name, offset in self.plan.counters.items()}


class JobBench(StreamBench):
    """For a design that waits for a start. Its input streams offer their beats before that."""

    gauges = Bench.gauges

    async def start(self, index: int) -> None:
        at = self.plan.offsets
        self.set(loads=index + 1, **self.job.limits)
        await self.access(at["global_irq_enable"], 1)
        await self.access(at["irq_enable"], 1)
        _expect("control before the start", await self.access(at["control"]), _IDLE)
        self.set(running=1)
        await self.access(at["control"], 1)

    async def end(self, index: int) -> None:
        at = self.plan.offsets
        await self._meddle()
        await self.finish()
        # The interrupt pin rises two cycles after the job's last.
        self.seen.cycles = self.get("ended") - self.get("began") - 2
        self.set(dumps=index + 1)
        _expect("control after the job", await self.access(at["control"]), _DONE_AND_IDLE)
        counted = await self.access(at["cycles"]) | await self.access(at["cycles"] + 4) << 32
        _expect("the cycle counter", counted, self.seen.cycles)
        await self.access(at["irq_status"], 1)
        _expect("irq_status once cleared", await self.access(at["irq_status"]), 0)

    async def _meddle(self) -> None:
        """Every other round puts the legal values back, since a start with illegal ones might pass unseen."""
        control, stop = self.plan.offsets["control"], self.get("cycle") + self.job.meddle_for
        junk = [(offset, word ^ 0xFFFFFFFF) for offset, word in self.job.writes]
        for offset, value in itertools.cycle([(control, 1), *junk, (control, 1), *self.job.writes]):
            if self.get("cycle") >= stop:
                return
            await self.access(offset, value)
            if offset == control:
                _expect("control during the job", await self.access(control), _BUSY)


def _expect(what: str, actual: int, expected: int) -> None:
    if actual != expected:
        print(f"FAULT {what} reads {actual}, not {expected}", flush=True)
