"""The cocotb test. It follows plan.json in the working folder, and writes what it saw to seen.json.

The harness moves all data, so Python wakes only for register accesses, progress and the end of a job. This
module imports nothing of Tilewright, which keeps the simulator's start short.
"""

import itertools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cocotb
from cocotb.triggers import Timer

_PERIOD_NS = 10
_AFTERMATH_CYCLES = 64
"""How long the ports are watched after a job, for beats that should not come."""
_BUSY, _DONE_AND_IDLE, _IDLE = 0b001, 0b110, 0b100


class Stopped(Exception):
    """The job cannot go on. The cause has been printed."""


class Bench:
    def __init__(self, dut: Any, plan: dict[str, Any]) -> None:
        self.dut, self.plan = dut, plan
        self.offsets: dict[str, int] = plan["offsets"]
        self._accesses = 0
        self._just_reset = True
        self._reported = time.monotonic()

    def get(self, name: str) -> int:
        return int(getattr(self.dut, name).value)

    def set(self, **values: int) -> None:
        for name, value in values.items():
            getattr(self.dut, name).value = value

    async def cycles(self, count: int) -> None:
        if count:
            await Timer(count * _PERIOD_NS, "ns")

    async def until(self, condition: Callable[[], object]) -> None:
        while True:
            await self.dut.wake.value_change
            # Step past the clock edge, so that what is read has settled and what is written races nothing.
            await Timer(1, "ns")
            if self.get("failed"):
                raise Stopped
            if condition():
                return

    async def access(self, offset: int, value: int | None = None) -> int:
        """Write `value` to a register, or else read it."""
        self._accesses += 1
        self.set(address=offset, write=value is not None, value=value or 0, asked=self._accesses)
        await self.until(lambda: self.get("served") == self._accesses)
        return self.get("answer")

    async def counters(self) -> dict[str, int]:
        return {name: await self.access(offset) for name, offset in self.plan["counters"].items()}

    async def run(self, index: int, job: dict[str, Any], seen: dict[str, Any]) -> None:
        self.set(patience=job["patience"])
        if self.plan["socket"] == "esp":
            return await self._esp_job(index, job, seen)
        if self._just_reset:
            for offset, default in self.plan["defaults"]:
                _expect(f"offset {offset:#05x} after a reset", await self.access(offset), default)
        self._just_reset = bool(job["reset_after"])
        for offset, value in job["writes"]:
            await self.access(offset, value)
        before = {name: self.get(name) for name in job["gauges"]}
        try:
            await (self._memory_job if self.plan["memory"] else self._stream_job)(index, job, seen)
        finally:
            seen["moved"] = {name: self.get(name) - value for name, value in before.items()}
        if job["reset_after"]:
            await self.cycles(1)
            self.set(running=0)
        seen["counters"] = await self.counters()
        if self.offsets:
            seen["status"] = await self.access(self.offsets["status"])
        self.set(running=0)
        await self.cycles(_AFTERMATH_CYCLES)
        if self.get("failed"):
            raise Stopped

    async def _esp_job(self, index: int, job: dict[str, Any], seen: dict[str, Any]) -> None:
        before = {name: self.get(name) for name in job["gauges"]}
        self.set(loads=index + 1, **{f"setting{offset}": value for offset, value in job["writes"]})
        await self.cycles(2)
        self.set(running=1)
        try:
            await self._finish(job)
        finally:
            seen["moved"] = {name: self.get(name) - value for name, value in before.items()}
        seen["cycles"], seen["status"] = self.get("ended") - self.get("began"), self.get("status")
        await self.cycles(_AFTERMATH_CYCLES)
        self.set(dumps=index + 1, running=0)
        await self.cycles(4)
        if self.get("failed"):
            raise Stopped

    async def _stream_job(self, index: int, job: dict[str, Any], seen: dict[str, Any]) -> None:
        # Settings take a few cycles to reach the core.
        await self.cycles(8)
        self.set(running=1, **job["limits"])
        if job["reset_after"]:
            return await self._abort(job, seen)
        await self._finish(job)
        seen["cycles"] = self.get("ended") - self.get("began") + 1

    async def _memory_job(self, index: int, job: dict[str, Any], seen: dict[str, Any]) -> None:
        at = self.offsets
        self.set(loads=index + 1)
        await self.access(at["global_irq_enable"], 1)
        await self.access(at["irq_enable"], 1)
        _expect("control before the start", await self.access(at["control"]), _IDLE)
        self.set(running=1)
        await self.access(at["control"], 1)
        if job["reset_after"]:
            return await self._abort(job, seen)
        await self._meddle(job)
        await self._finish(job)
        # The interrupt pin rises two cycles after the job's last.
        seen["cycles"] = self.get("ended") - self.get("began") - 2
        self.set(dumps=index + 1)
        _expect("control after the job", await self.access(at["control"]), _DONE_AND_IDLE)
        counted = await self.access(at["cycles"]) | await self.access(at["cycles"] + 4) << 32
        _expect("the cycle counter", counted, seen["cycles"])
        await self.access(at["irq_status"], 1)
        _expect("irq_status once cleared", await self.access(at["irq_status"]), 0)

    async def _abort(self, job: dict[str, Any], seen: dict[str, Any]) -> None:
        """Returns within the one cycle of reset."""
        await self.cycles(job["reset_after"] - 1)
        self.set(resets=self.get("resets") + 1)
        await self.cycles(1)
        seen["cycles"] = job["reset_after"]

    async def _meddle(self, job: dict[str, Any]) -> None:
        """Every other round puts the legal values back, since a start with illegal ones might pass unseen."""
        control, stop = self.offsets["control"], self.get("cycle") + job["meddle_for"]
        rounds = [(control, 1), *job["junk"], (control, 1), *job["writes"]]
        for offset, value in itertools.cycle(rounds):
            if self.get("cycle") >= stop:
                return
            await self.access(offset, value)
            if offset == control:
                _expect("control during the job", await self.access(control), _BUSY)

    async def _finish(self, job: dict[str, Any]) -> None:
        first, sent = self.get("cycle"), self.get("count0") if job["limits"] else 0

        def over() -> bool:
            elapsed = self.get("cycle") - first
            if time.monotonic() - self._reported > 0.2:
                self._reported = time.monotonic()
                print(f"PROGRESS {self.get('cycle')}", flush=True)
            if elapsed > job["deadline"]:
                print(
                    f"FAULT the job keeps the bus busy and has not ended after {elapsed} cycles", flush=True
                )
                raise Stopped
            return bool(self.get("finished") or self.get("stuck"))

        if job.get("writes_during"):
            if not self.get("started"):
                await self.until(lambda: self.get("started") or over())
            # A frame's first beat may wait in the port's register. Only the second shows that the frame has begun.
            while job["limits"] and self.get("count0") < sent + 2 and not over():
                await self.cycles(1)
            for offset, value in job["writes_during"]:
                await self.access(offset, value)
        if not over():
            await self.until(over)
        if self.get("stuck"):
            earlier, later = await self.counters(), await self.counters()
            if waiting := [name for name in later if later[name] != earlier[name]]:
                print(f"FAULT these counters still run: {', '.join(waiting)}", flush=True)
            raise Stopped


def _expect(what: str, actual: int, expected: int) -> None:
    if actual != expected:
        print(f"FAULT {what} reads {actual}, not {expected}", flush=True)


@cocotb.test()
async def run_plan(dut: Any) -> None:
    plan = json.loads(Path("plan.json").read_text())
    bench = Bench(dut, plan)
    await Timer(1, "ns")
    bench.set(**plan["knobs"])
    await bench.cycles(1)
    seen: list[dict[str, Any]] = []
    for index, job in enumerate(plan["jobs"]):
        print(f"JOB {index}", flush=True)
        seen.append({"complete": False})
        try:
            await bench.run(index, job, seen[-1])
        except Stopped:
            break
        seen[-1]["complete"] = True
    bench.set(flush=1)
    await bench.cycles(2)
    Path("seen.json").write_text(json.dumps(seen))
