"""Counts a job's cycles, by moving the records of its steps through the stages as the interlocks allow."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from tilewright.formats.documents import Json
from tilewright.hls.procedures.compiled import Compiled
from tilewright.hls.procedures.interlocks import Interlock
from tilewright.hls.procedures.model import Faulted, Record, Source, Steps, watched
from tilewright.hls.procedures.program import Array
from tilewright.hls.procedures.schedule import Schedule
from tilewright.hls.procedures.terms import Term
from tilewright.hls.values.symbolic import Function

HANDOVER = 1
"""Cycles from a pipeline's last step leaving it to the next one's first."""


@dataclass
class Profile:
    end: int = 0
    cycles: Counter[tuple[int, int, str]] = field(default_factory=Counter)
    """By pipeline, state and the reason for waiting. With no reason, a step started."""

    def loops(self, compiled: Compiled) -> list[Json]:
        """A row for each loop at which steps start, or that is flattened into one."""
        total, rows = max(self.cycles.total(), 1), list[Json]()
        starts = {p.step.loop_at(s): (p, s) for p in compiled.plans for s in range(len(p.step.cuts))}
        for loop in sorted(compiled.flow.loops, key=lambda loop: compiled.flow.loops[loop].start):
            row: dict[str, object] = {
                "loop": loop.name,
                "line": str(loop.line),
                "source": loop.line.text,
                "trips": loop.trips,
            }
            row |= {"steps": 0, "ii": None, "depth": None, "share": 0.0, "limit": None, "note": "flattened"}
            if loop in starts:
                plan, state = starts[loop]
                own = Counter(
                    {why: n for (*where, why), n in self.cycles.items() if where == [plan.step.number, state]}
                )
                row |= {
                    "share": round(own.total() / total, 4),
                    "steps": (steps := own.pop("", 0)),
                    "note": loop.note,
                }
                busy = sum(n for why, n in own.items() if not why.startswith("the load"))
                row |= {"ii": round(1 + busy / steps, 2) if steps else None, "depth": plan.last + 1}
                row["limit"] = own.most_common(1)[0][0] if own.total() > steps / 20 else None
            rows.append(row)
        return rows


def _stall(plan: Schedule, locks: Sequence[Interlock], arrivals: Mapping[Array, list[int]]) -> Function:
    """A function of the stages' records and the time, that gives the last interlock that holds."""
    source, places = Source(), {term: n for n, term in enumerate(watched(plan, locks), 1)}

    def holds(when: int, record: str) -> str:
        def choose(flag: Term, yes: str, no: str) -> str:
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


def profile(compiled: Compiled, every: Steps, start: int, arrivals: Mapping[Array, list[int]]) -> Profile:
    """`arrivals` has, for each address of each input, the first cycle in which it can be read."""
    found, plans, now = Profile(), list(compiled.plans.items()), start
    try:
        for number, steps in groupby(every, key=lambda step: step[0]):
            plan, locks = plans[number]
            stall, records = _stall(plan, locks, arrivals), (record for _, record in steps)
            stages: list[Record | None] = [next(records), *[None] * plan.last]
            started, waited = Counter[int](), Counter[tuple[int, str]]()
            while stages[0] or any(stages):
                if lock := stall(stages, now):
                    waited[stages[lock.stage][0], lock.reason] += 1
                    stages.insert(lock.stage + 1, None)
                else:
                    if stages[0]:
                        started[stages[0][0]] += 1
                    stages.insert(0, next(records, None))
                stages.pop()
                now += 1
            now += HANDOVER
            found.cycles.update({(number, state, ""): n for state, n in started.items()})
            found.cycles.update({(number, *key): n for key, n in waited.items()})
    except Faulted:
        now += plans[-1][0].last
    found.end = now
    return found
