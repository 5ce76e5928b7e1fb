"""Runs a job on a harness that extends `streams.v`."""

from tilewright_bench import AFTERMATH_CYCLES, Bench  # type: ignore[import-not-found]


class StreamBench(Bench):
    """For a design that runs from reset."""

    gauges: tuple[str, ...] = ()
    _accesses, _just_reset = 0, True

    async def run(self, index: int) -> None:
        job = self.job
        for offset, default in self.plan.defaults if self._just_reset else ():
            expect(f"offset {offset:#05x} after a reset", await self.access(offset), default)
        self._just_reset = bool(job.reset_after)
        for offset, value in (*job.writes, *((offset, 0) for offset in self.plan.restarts)):
            await self.access(offset, value)
        await self.commit()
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
        if self.job.writes_during:
            await self.commit()
        await super().finish()

    async def commit(self) -> None:
        if (offset := self.plan.offsets.get("commit")) is not None:
            await self.access(offset, 1)
            for _ in range(self.job.patience):
                if not await self.access(offset):
                    return
            print("FAULT the commit does not end", flush=True)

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


def expect(what: str, actual: int, expected: int) -> None:
    if actual != expected:
        print(f"FAULT {what} reads {actual}, not {expected}", flush=True)
