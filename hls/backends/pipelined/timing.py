"""Counts a job's cycles, by moving the records of its steps through the stages as the interlocks allow."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from tilewright.formats.documents import Json
from tilewright.hls.backends.pipelined.compiled import Compiled
from tilewright.hls.backends.pipelined.interlocks import Interlock
from tilewright.hls.backends.pipelined.model import PythonText, Record, Steps, watched
from tilewright.hls.backends.pipelined.regular import Sample
from tilewright.hls.backends.pipelined.schedule import StepSchedule
from tilewright.hls.ir.form import (
    Buffer,
    Faulted,
    For,
)
from tilewright.hls.ir.graph import Node

HANDOVER = 1
"""Cycles from a pipeline's last step leaving it to the next one's first."""


@dataclass
class Profile:
    end: int = 0
    cycles: Counter[tuple[int, int, str]] = field(default_factory=Counter)
    """By pipeline, state and the reason for waiting. With no reason, a step started."""
    puts: dict[Buffer, list[tuple[int, int]]] = field(default_factory=dict)
    """Of each output that leaves early: counts of its elements, each with the cycle from which they are final."""

    def loops(self, compiled: Compiled) -> list[Json]:
        """A row for each loop at which steps start, or that is flattened into one."""
        total, rows = max(self.cycles.total(), 1), list[Json]()
        flow, cuts = compiled.flow, {cut: (p, s) for p in compiled.plans for s, cut in enumerate(p.step.cuts)}
        for loop in sorted(flow.loops, key=lambda loop: flow.loops[loop].start):
            row: dict[str, object] = {
                "loop": loop.name,
                "line": str(loop.line),
                "source": loop.line.text,
                "trips": loop.trips,
            }
            row |= {"steps": 0, "ii": None, "depth": None, "share": 0.0, "limit": None, "note": "flattened"}
            if states := [pair for cut, pair in cuts.items() if flow.loop_round(cut) is loop]:
                plan, own = states[0][0], Counter[str]()
                for (number, state, why), count in self.cycles.items():
                    own[why] += count * (number == plan.step.number and (plan, state) in states)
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
                row |= {"ii": round(1 + busy / steps, 2) if steps else None, "depth": plan.last + 1}
                row["limit"] = own.most_common(1)[0][0] if own.total() > steps / 20 else None
            rows.append(row)
        return rows


def _stall(
    plan: StepSchedule, locks: Sequence[Interlock], arrivals: Mapping[Buffer, list[int]]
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
    for lock in sorted(locks, key=lambda lock: -lock.stage):
        own = f"s[{lock.stage}][{places[lock.address]}]" if lock.address else "-1"
        tests = [f"now < {source.name(arrivals[lock.input])}[{own}]"] if lock.input else []
        for rival in lock.rivals:
            same = f" and r[{places[rival.address]}] == {own}" if rival.address else ""
            tests.append(f"({holds(rival.when, f's[{rival.stage}]')}{same})")
        source.lines.append(
            f" if {holds(lock.when, f's[{lock.stage}]')} and ({' or '.join(tests)}): return {source.name(lock)}"
        )
    source.lines.append(" return None")
    return source.function("stall")


def profile(
    compiled: Compiled,
    every: Steps,
    start: int,
    arrivals: Mapping[Buffer, list[int]],
    samples: Mapping[int, Sample],
) -> Profile:
    """`arrivals` has, for each address of each input, the first cycle in which it can be read."""
    found, plans, now = Profile(), list(compiled.plans.items()), start
    try:
        for number, steps in groupby(every, key=lambda step: step[0]):
            plan, locks = plans[number]
            stall, records = _stall(plan, locks, arrivals), (record for _, record in steps)
            stages: list[Record | None] = [next(records), *[None] * plan.last]
            cycles, times, places = Counter[tuple[int, str]](), list[int](), [None, *watched(plan, locks)]
            puts = [
                (
                    plan.stage[put],
                    places.index(plan.step.enables[put]),
                    places.index(put.value),
                    found.puts.setdefault(output, []),
                )
                for put, output in plan.step.puts.items()
            ]
            while stages[0] or any(stages):
                if lock := stall(stages, now):
                    cycles[(stages[lock.stage] or ())[0], lock.reason] += 1
                    stages.insert(lock.stage + 1, None)
                else:
                    if stages[0]:
                        cycles[stages[0][0], ""] += 1
                        times += [now] * (number in samples)
                    stages.insert(0, next(records, None))
                now += 1
                for stage, enabled, count, counts in puts:
                    if (
                        (record := stages[stage + 1])
                        and record[enabled]
                        and not (lock and lock.stage > stage)
                    ):
                        counts.append((record[count], now))
                stages.pop()
            if sample := samples.get(number):
                # The trips that were left out take as long as the last third of those that ran.
                third, scale = max(sample.run // 3, 1), sample.trips / sample.run
                period = (times[-1] - times[-1 - len(times) // sample.run * third]) / third
                now += round(period * (sample.trips - sample.run))
                cycles = Counter(
                    {
                        key: n if key[1].startswith("the load") else round(n * scale)
                        for key, n in cycles.items()
                    }
                )
                for *_, counts in puts:
                    (before, _), (count, time) = counts[-2:]
                    counts += [
                        (count + n * (count - before), time + round(n * period))
                        for n in range(1, sample.trips - sample.run)
                    ]
            now += HANDOVER
            found.cycles.update({(number, *key): n for key, n in cycles.items()})
    except Faulted:
        now += plans[-1][0].last
    found.end = now
    return found
