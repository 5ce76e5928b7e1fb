"""Runs the steps in software. Each pipeline's step becomes Python source, since a job may have millions of them."""

import marshal
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from tilewright.errors import InputError
from tilewright.hls.procedures.compiled import Compiled
from tilewright.hls.procedures.interlocks import Interlock, Rival
from tilewright.hls.procedures.program import Array, Fault
from tilewright.hls.procedures.schedule import Schedule
from tilewright.hls.procedures.terms import BINARY, Term
from tilewright.hls.values.ieee import value_dtype
from tilewright.hls.values.symbolic import Function, Traceable
from tilewright.hls.values.types import Words

Record = tuple[int, ...]
"""Of one step: its state, and then each of `watched`."""
Steps = Iterator[tuple[int, Record]]
"""The number of each step's pipeline, and its record."""
MOST_RECORDED, _CHUNK = 64 << 20, 256
"""Bytes, and steps that are packed together."""


@dataclass
class Faulted(Exception):
    fault: Fault


def watched(plan: Schedule, locks: Sequence[Interlock]) -> list[Term]:
    """The flags and addresses that decide when a step waits."""
    parts: list[Interlock | Rival] = [*locks, *(rival for lock in locks for rival in lock.rivals)]
    flags = [flag for each in parts for flag in plan.step.logic.tested(each.when)]
    return list(dict.fromkeys([*flags, *(each.address for each in parts if each.address)]))


class Source:
    """Python text. Objects get into it by name, so no text of the user's does."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.scope: dict[str, Traceable] = {}

    def name(self, item: object) -> str:
        self.scope[name := f"o{len(self.scope)}"] = item
        return name

    def function(self, name: str) -> Function:
        exec(compile("\n".join(self.lines), "<procedure>", "exec"), self.scope)
        return self.scope[name]


def _variable(term: Term) -> str:
    return f"v{term.serial}"


class Recording:
    """The steps of a run, packed, so that its cycles can be counted without running it again."""

    def __init__(self, steps: Steps) -> None:
        self.chunks: list[bytes] = []
        self.ended: Faulted | None = None
        self.is_whole, size = True, 0
        while not self.ended:
            chunk: list[tuple[int, Record]] = []
            try:
                chunk.extend(islice(steps, _CHUNK))
            except Faulted as ended:
                self.ended = ended
            if self.is_whole:
                self.chunks.append(marshal.dumps(chunk, 2))
                self.is_whole = (size := size + len(self.chunks[-1])) < MOST_RECORDED
            if len(chunk) < _CHUNK:
                break

    def steps(self) -> Steps:
        for chunk in self.chunks:
            yield from marshal.loads(chunk)
        if self.ended:
            raise self.ended


class Run:
    """One job. Going through `steps` carries it out."""

    def __init__(
        self, compiled: Compiled, inputs: Mapping[str, Words], arguments: Mapping[str, float], most: int
    ) -> None:
        self.compiled, self.most, self.source = compiled, most, Source()
        self.arrays: dict[Array, list[Traceable]] = {}
        for array in compiled.arrays:
            given = inputs[array.name] if array.is_input else array.contents
            known = [] if given is None else given.ravel().tolist()
            # A step reads before it knows whether it should, and so at any address.
            self.arrays[array] = known + [None] * (array.address.high + array.lanes - len(known))
        self.names = {array: self.source.name(contents) for array, contents in self.arrays.items()}
        sites = [site for plan in compiled.plans for site in (*plan.step.reads, *plan.step.writes)]
        starts: dict[Term, float] = {s.store: s.store.low for s in sites if isinstance(s.store, Term)}
        starts |= {term: arguments[name] for name, term in compiled.program.arguments.items()}
        lines = self.source.lines
        lines += [
            "def steps():",
            f" left = {most}",
            *(f" {_variable(t)} = {self.source.name(v)}" for t, v in starts.items()),
        ]
        for plan, locks in compiled.plans.items():
            lines.append(f" while {_variable(compiled.part)} == {plan.step.number}:")
            lines += [f"  {line}" for line in self._step(plan, locks)]
        lines.append(" yield from ()")
        self.steps: Steps = self.source.function("steps")()

    def _text(self, term: Term) -> str:
        if term.is_const:
            return self.source.name(term.detail) if term.format else f"({term.low})"
        return _variable(term) if term.op == "variable" else f"t{term.serial}"

    def _step(self, plan: Schedule, locks: Sequence[Interlock]) -> Iterator[str]:
        step, text, name = plan.step, self._text, self.source.name
        done, pending = {0: "0", 1: "1"}, list[str]()

        def choose(flag: Term, yes: str, no: str) -> str:
            pending.append(f"p{len(done)} = {yes} if {text(flag)} else {no}")
            return f"p{len(done)}"

        def refuse(test: str, when: int, message: str) -> Iterator[str]:
            # The predicate is worked out only in the rare case that needs it.
            own: list[str] = []

            def later(flag: Term, yes: str, no: str) -> str:
                own.append(f" q{len(own)} = {yes} if {text(flag)} else {no}")
                return f"q{len(own) - 1}"

            holds = step.logic.fold(when, later, {0: "0", 1: "1"})
            yield from (f"if {test}:", *own, f" if {holds}: raise {name(InputError(message))}")

        for term in (term for term in step.terms if term.args or term.op == "read"):
            value = (
                step.logic.fold(term.detail[1], choose, done) if term.op == "when" else self._expression(term)
            )
            yield from pending
            pending.clear()
            yield f"{text(term)} = {value}"
            if term.op == "load":
                yield f"if (u{term.serial} := {text(term)} is None): {text(term)} = {0.0 if term.format else term.low}"
        record = ", ".join(map(text, [step.read(step.state), *watched(plan, locks)]))
        yield f"yield {step.number}, ({record},)"
        for flag, fault in step.faults:
            yield f"if {text(flag)}: raise {name(Faulted(fault))}"
        for site in (
            site for site in step.reads if isinstance(site.store, Array) and site.store.contents is None
        ):
            message = (
                f"{site.line}: this reads an element of {site.name} that was never written. Use np.zeros."
            )
            yield from refuse(f"u{site.value.serial}", site.when, message)
        for site in step.writes:
            value, lanes = (
                text(site.value),
                site.store.lanes if isinstance(site.store, Array) and site.fills else 1,
            )
            for lane in range(lanes):
                place = f"[{text(site.address)} + {lane}]" if site.address else ""
                target = (
                    self.names[site.store] + place if isinstance(site.store, Array) else _variable(site.store)
                )
                yield f"if {text(step.enables[site])}: {target} = {value}"
        loops = [loop.line for state in range(len(step.cuts)) if (loop := step.loop_at(state))]
        where = loops[0] if loops else "The job"
        late = f"{where}: this still runs after {self.most:,} cycles. If it ends, raise --max-cycles."
        yield f"if (left := left - 1) < 0: raise {name(InputError(late))}"

    def _expression(self, term: Term) -> str:
        args = list(map(self._text, term.args))
        match term.op:
            case "read":
                return _variable(term.detail)
            case "load":
                return f"{self.names[term.detail]}[{args[0]}]"
            case "select":
                return f"{args[1]} if {args[0]} else {args[2]}"
            case "wrap":
                type = term.detail
                mask = (1 << type.width) - 1
                return (
                    f"({args[0]} - {type.low} & {mask}) + {type.low}"
                    if type.signed
                    else f"{args[0]} & {mask}"
                )
            case "call":
                return f"{self.source.name(term.detail.python)}({', '.join(args)})"
            case "negate" | "absolute":
                return f"{'-' if term.op == 'negate' else 'abs'}({args[0]})"
        return f"{args[0]} {BINARY[term.op][0]} {args[1]}"

    def outputs(self) -> dict[str, Words]:
        """Once the steps have run."""
        found = {}
        for name, array in self.compiled.program.outputs.items():
            values = self.arrays[array][: array.size]
            if None in values:
                place = [int(n) for n in np.unravel_index(values.index(None), array.shape)]
                raise InputError(
                    f"{array.line}: element {place} of the output {name} was never written. Make it with np.zeros."
                )
            found[name] = np.array(values, value_dtype(array.type)).reshape(array.shape)
        return found
