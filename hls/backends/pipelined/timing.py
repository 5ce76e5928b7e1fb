"""Counts a job's cycles, by moving the records of its steps through the stages as the interlocks allow."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from tilewright.formats.documents import Json
from tilewright.hls.backends.pipelined.compiled import Compiled
from tilewright.hls.backends.pipelined.interlocks import Interlock
from tilewright.hls.backends.pipelined.model import PythonText, Record, StepRun, Steps, watched
from tilewright.hls.backends.pipelined.schedule import StepSchedule
from tilewright.hls.backends.pipelined.traffic import CacheTiming
from tilewright.hls.ir.form import (
    Buffer,
    Faulted,
    For,
)
from tilewright.hls.ir.graph import Node

HANDOVER = 1
"""Cycles from a pipeline's last step leaving it to the next one's first."""
SAMPLED_STEPS = 30_000
"""Of each pipeline of a long job, once the inputs have come."""


@dataclass
class Profile:
    end: int = 0
    written: int = 0
    """When the last write to a buffer in memory has landed."""
    cycles: Counter[tuple[int, int, str]] = field(default_factory=Counter)
    """By pipeline, state and the reason for waiting. With no reason, a step started."""
    puts: dict[Buffer, list[tuple[int, int]]] = field(default_factory=dict)
    """Of each output that leaves early: counts of its elements, each with the cycle from which they are final."""

    def loops(self, compiled: Compiled, scattered: Collection[str] = ()) -> list[Json]:
        """A row for each loop at which steps start, or that is flattened into one."""
        total, rows = max(self.cycles.total(), 1), list[Json]()
        flow, cuts = compiled.flow, {cut: (p, s) for p in compiled.plans for s, cut in enumerate(p.step.cuts)}
        for loop in sorted(flow.loops, key=lambda loop: flow.loops[loop].start):
            row: dict[str, object] = {
                "loop": loop.name,
                "line": str(loop.line),
                "source": loop.line.text,
                "trips": loop.trips,
                "lanes": loop.lanes if isinstance(loop, For) else 1,
            }
            row |= {"steps": 0, "ii": None, "depth": None, "share": 0.0, "limit": None, "note": "flattened"}
            if states := [pair for cut, pair in cuts.items() if flow.loop_round(cut) is loop]:
                plan, own = states[0][0], Counter[str]()
                for (number, state, why), count in self.cycles.items():
                    why += ", scattered" * (why in scattered)
                    own[why] += count * any((number, state) == (p.step.number, s) for p, s in states)
                threads = (
                    [f"{loop.threads} iterations take turns"]
                    if isinstance(loop, For) and loop.threads > 1
                    else []
                )
                row |= {
                    "share": round(own.total() / total, 4),
                    "note": ", ".join(filter(None, [loop.note, *threads])),
                }
                steps = row["steps"] = own.pop("", 0)
                busy = sum(n for why, n in own.items() if not why.startswith("the load"))
                row |= {
                    "ii": round(1 + busy / steps, 2) if steps else None,
                    "depth": plan.last + 1,
                    "pipeline": plan.step.number,
                }
                row["limit"] = own.most_common(1)[0][0] if own.total() > steps / 20 else None
            rows.append(row)
        return rows


def _stall(
    plan: StepSchedule,
    locks: Sequence[Interlock],
    arrivals: Mapping[Buffer, list[int]],
    caches: Mapping[Buffer, CacheTiming],
) -> Callable[..., Interlock | None]:
    """A function of the stages' records and the time, that gives the last interlock that holds."""
    source, places = PythonText(), {node: n for n, node in enumerate(watched(plan, locks), 1)}

    def holds(when: int, record: str) -> str:
        def choose(flag: Node, yes: str, no: str) -> str:
            body = f"{yes} if r[{places[flag]}] else {no}"
            if len(body) < 200:
                return f"({body})"
            return f"{source.name(eval(f'lambda r: {body}', source.scope))}(r)"

        return f"(r := {record}) and {plan.step.logic.fold(when, choose, {0: '0', 1: '1'})}"

    source.lines.append("def stall(s, now):")
    # The caches of all loads fetch together, whichever one the pipeline waits for.
    for n, lock in enumerate(locks):
        if (site := lock.cached) and site.address and isinstance(site.store, Buffer) and not site.writes:
            misses = source.name(caches[site.store].misses)
            asks = f"{misses}(r[{places[site.address]}], now, {not plan.step.takes_turns})"
            source.lines.append(f" misses{n} = {holds(lock.when, f's[{lock.stage}]')} and {asks}")
    for lock in sorted(locks, key=lambda lock: (-lock.stage, bool(lock.cached and lock.cached.writes))):
        own = f"s[{lock.stage}][{places[lock.address]}]" if lock.address else "-1"
        tests = [f"now < {source.name(arrivals[lock.input])}[{own}]"] if lock.input else []
        if (site := lock.cached) and isinstance(site.store, Buffer):
            refuses, enabled = source.name(caches[site.store].refuses), plan.step.enables.get(site)
            mask = f"s[{lock.stage}][{places[site.mask]}]" if site.mask else (1 << site.store.lanes) - 1
            tests.append(
                f"s[{lock.stage}][{places[enabled]}] and {refuses}({own}, {mask}, now)"
                if enabled
                else f"misses{locks.index(lock)}"
            )
        for rival in lock.rivals:
            same = f" and r[{places[rival.address]}] == {own}" if rival.address else ""
            tests.append(f"({holds(rival.when, f's[{rival.stage}]')}{same})")
        source.lines.append(
            f" if {holds(lock.when, f's[{lock.stage}]')} and ({' or '.join(tests)}): return {source.name(lock)}"
        )
    source.lines.append(" return None")
    return source.function("stall")


@dataclass
class Sampling:
    """A run that may be cut short, and the iterations of innermost loops in the whole job, by their counters."""

    run: StepRun
    work: Mapping[Node, int]


class _PipelineTiming:
    """One pipeline, over all the times that it runs."""

    def __init__(
        self, plan: StepSchedule, locks: Sequence[Interlock], stall: Callable[..., Interlock | None]
    ) -> None:
        self.plan, self.stall, self.cycles = plan, stall, Counter[tuple[int, str]]()
        self.steps = self.work = self.visits = 0
        self.is_cut, places = False, [None, *watched(plan, locks)]
        self.puts: dict[Buffer, list[tuple[int, int]]] = {output: [] for output in plan.step.puts.values()}
        self._puts = [
            (
                plan.stage[put],
                places.index(plan.step.enables[put]),
                places.index(put.value),
                self.puts[output],
            )
            for put, output in plan.step.puts.items()
        ]

    def play(self, records: Iterator[Record], now: int, cut: list[bool] | None, loaded: int) -> int:
        """Gives the cycle after the last step has left. Asks for a `cut` once it has seen enough after `loaded`."""
        stall, cycles = self.stall, self.cycles
        stages: list[Record | None] = [next(records), *[None] * self.plan.last]
        while stages[0] or any(stages):
            if lock := stall(stages, now):
                cycles[(stages[lock.stage] or ())[0], lock.reason] += 1
                stages.insert(lock.stage + 1, None)
            else:
                if first := stages[0]:
                    cycles[first[0], ""] += 1
                    if cut is not None:
                        self.steps, self.work = self.steps + (now > loaded), self.work + first[-1]
                        if self.steps >= SAMPLED_STEPS:
                            self.is_cut = True
                            cut.append(True)
                stages.insert(0, next(records, None))
            now += 1
            for stage, enabled, count, counts in self._puts:
                if (record := stages[stage + 1]) and record[enabled] and not (lock and lock.stage > stage):
                    counts.append((record[count], now))
            stages.pop()
        self.visits += not self.is_cut
        return now

    def extend(self, work: int, now: int) -> int:
        """Scales what it has seen to `work` iterations. Gives the cycles that this adds after `now`."""
        scale, before = work / self.work if self.work else 1, self.cycles.total()
        for key in (key for key in self.cycles if not key[1].startswith("the load")):
            self.cycles[key] = round(self.cycles[key] * scale)
        if not self.work:
            self.cycles[0, ""] += work
        again = self.visits * (self.plan.last + HANDOVER) * (scale - 1)
        added = self.cycles.total() - before + round(again)
        for output, counts in self.puts.items():
            if self.is_cut and len(counts) > 1 and (row := counts[-1][0] - counts[-2][0]) > 0:
                (count, time), left = counts[-1], output.size - counts[-1][0]
                counts += [
                    (count + n, time + (now + added - time) * n // left) for n in range(row, left, row)
                ]
        return added


def profile(
    compiled: Compiled,
    every: Steps,
    start: int,
    arrivals: Mapping[Buffer, list[int]],
    caches: Mapping[Buffer, CacheTiming],
    sampling: Sampling | None = None,
) -> Profile:
    """`arrivals` has, for each address of each input, the first cycle in which it can be read."""
    found, now, loaded = Profile(), start, max((times[-1] for times in arrivals.values()), default=0)
    timings = [
        _PipelineTiming(plan, locks, _stall(plan, locks, arrivals, caches))
        for plan, locks in compiled.plans.items()
    ]
    works = [sum(sampling.work.get(each, 0) for each in t.plan.step.work) if sampling else 0 for t in timings]
    try:
        for number, steps in groupby(every, key=lambda step: step[0]):
            own, records = timings[number], (record for _, record in steps)
            now = own.play(records, now, sampling and sampling.run.cut, loaded) + HANDOVER
            if own.is_cut and number not in compiled.flow.revisited:
                now += own.extend(works[number], now)
    except Faulted:
        now += timings[-1].plan.last
    for number, own in enumerate(timings):
        if sampling and (number in compiled.flow.revisited or not own.is_cut):
            now += own.extend(works[number], now)
        found.cycles.update({(number, *key): n for key, n in own.cycles.items()})
        found.puts |= own.puts
    found.end, found.written = now, max((cache.flush(now) for cache in caches.values()), default=0)
    return found
