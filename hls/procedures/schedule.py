"""Gives each term, read and write of a step its stage.

Writes are as early as their operands allow. Reads are as late as that allows, so a step waits for the one before it
only as long as their recurrence takes.
"""

import functools
import math
import operator
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from tilewright.hls.kernel import Pipeline, cast, compile_kernel
from tilewright.hls.kernel.trace import kernel_of
from tilewright.hls.procedures.program import Array
from tilewright.hls.procedures.steps import Site, Step, distinct
from tilewright.hls.procedures.terms import Operator, Term, in_order
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.platform import Platform
from tilewright.hls.values.symbolic import Traceable
from tilewright.hls.values.types import Type

INTERLOCK_LUTS = 5
"""The levels of logic from an address or a flag to the stall that it causes."""
Time = tuple[int, float]
"""A stage, and nanoseconds into it."""
_PRODUCT = Operator("multiply", operator.mul, operator.mul)


class Cost(NamedTuple):
    delay: float
    """Nanoseconds in the stage in which it starts."""
    latency: int = 0
    exit: float = 0
    """Nanoseconds in the stage in which it ends, if that is a later one."""


@functools.lru_cache(maxsize=256)
def _compiled(what: Operator, operands: tuple[Type | Term, ...], bits: int, platform: Platform) -> Pipeline:
    ports = {f"a{n}": operand for n, operand in enumerate(operands) if isinstance(operand, Type)}

    def function(*given: Traceable) -> Traceable:
        signals = iter(given)
        args = [
            next(signals) if isinstance(o, Type) else cast(o.detail, o.format) if o.format else o.low
            for o in operands
        ]
        return what.traced(*args).raw.bits(0, bits)

    return compile_kernel(kernel_of(what.name, list(ports), function).trace(ports), platform)


class Schedule:
    def __init__(self, step: Step, needed: Mapping[Term, int], platform: Platform) -> None:
        self.step, self.needed, self.platform, self.target = step, needed, platform, TARGETS[platform.target]
        self.budget = 1000 / platform.clock_mhz - self.target.register
        self.terms = [term for term in step.terms if needed[term]]
        self.writes = [site for site in step.writes if isinstance(site.store, Array) or needed[site.store]]
        self.reads = [site for site in step.reads if needed[site.value] or site.store is step.part]
        self.terms += [site.value for site in self.reads if not needed[site.value]]
        self.written = {site.store for site in self.writes}
        self.costs = {term: self._cost(term) for term in self.terms}
        self.start: dict[Term, int] = {}
        self.ready: dict[Term, Time] = {}
        self.stage: dict[Site, int] = {}
        self._earliest = dict.fromkeys(self.terms, 0)
        self._place()

    def type(self, term: Term) -> Type:
        """Of the wires that carry `term`."""
        bits = self.needed[term]
        return term.type if term.format or not 0 < bits < term.type.width else Type(bits, signed=False)

    def pipeline(self, term: Term) -> Pipeline:
        """The operator of a `call` or a `mul`."""
        operands = tuple(arg if arg.is_const else self.type(arg) for arg in term.args)
        return _compiled(term.detail or _PRODUCT, operands, self.type(term).width, self.platform)

    def is_steady(self, term: Term) -> bool:
        """Whether it holds still while this pipeline runs, and so serves at any stage."""
        return not term.args and (term.op != "read" or term.detail not in self.written)

    def choice(self, ways: int) -> float:
        return self.target.lut * math.ceil(
            math.log(max(ways, 1), 4 if self.target.lut_inputs > 4 else 2) - 1e-9
        )

    def _cost(self, term: Term) -> Cost:
        target, op = self.target, term.op
        bits = max((self.type(arg).width for arg in term.args if not arg.is_const), default=0)
        by_constant = bool(term.args) and term.args[-1].is_const
        if op in ("call", "mul"):
            return Cost(self.budget, self.pipeline(term).latency, target.lut)
        if op == "load":
            array, watched = (
                term.detail,
                self.interlock_delay * (term.detail in self.written or term.detail.is_input),
            )
            if array.in_registers:
                return Cost(0 if by_constant else self.choice(array.size))
            exit = target.ram + self.choice(array.lanes * (1 + (array in self.written)))
            return Cost(max(watched, target.lut), 1, min(exit, self.budget))
        if op in ("add", "sub", "lt"):
            return Cost(
                target.gate(bits) if op == "lt" and by_constant and bits <= 12 else target.adder(bits)
            )
        if op in ("shl", "shr"):
            return Cost(0 if by_constant else self.choice(term.args[1].high + 1))
        if op in ("eq", "when"):
            return Cost(target.gate(len(term.args) if op == "when" else bits * (2 - by_constant)))
        return Cost(target.lut * (op == "select" or (op in ("and", "or", "xor") and not by_constant)))

    @property
    def interlock_delay(self) -> float:
        return min(INTERLOCK_LUTS * self.target.lut, self.budget)

    def _after(self, terms: Iterable[Term | None], delay: float, least: int = 0) -> Time:
        """The first time at which something that takes `delay` can start."""
        stage, time = max([(least, 0.0), *(self.ready[term] for term in terms if term)])
        return (stage + 1, 0.0) if time and time + delay > self.budget + 1e-9 else (stage, time)

    def _operands(self, site: Site) -> list[tuple[Term, float]]:
        """Of a write, with the time that each needs in its stage."""
        address = [(site.address, self.interlock_delay)] if site.address else []
        writers = sum(other.store is site.store for other in self.writes) + getattr(site.store, "is_input", 0)
        return [
            (site.value, self.target.lut + self.choice(writers) * site.in_ram),
            (self.step.enables[site], self.target.gate(6)),
            *address,
        ]

    def overlap(self, a: Site, b: Site) -> bool:
        """Whether one step may use both."""
        return a.store is b.store and bool(self.step.logic.both(a.when, b.when))

    def _forward(self) -> None:
        for term in self.terms:
            delay, latency, exit = self.costs[term]
            self.start[term], time = self._after(term.args, delay, self._earliest[term])
            self.ready[term] = (self.start[term] + latency, exit if latency else time + delay)
        self.stage = {site: self.start[site.value] for site in self.reads}
        for site in self.writes:
            least = [self._after([term], delay)[0] for term, delay in self._operands(site)]
            for other, stage in self.stage.items():
                if other.store is site.store and site.address is None:
                    least += [stage] * (not other.writes)
                elif self.overlap(site, other) and (
                    (site.in_ram and other.writes) or not distinct(site.address, other.address)
                ):
                    least.append(stage + site.in_ram)
            self.stage[site] = max(least)

    def _backward(self, writes: Iterable[Site], *, hold_addresses: bool = False) -> dict[Term, int]:
        """The last stage at which each term can start, for `writes` to keep theirs."""
        due: dict[Term, Time] = {}
        latest = {}

        def by(term: Term, time: Time) -> None:
            due[term] = min(due.get(term, time), time)

        for site in writes:
            for term, delay in self._operands(site):
                by(term, (self.stage[site], self.budget - delay))
            if hold_addresses and site.address:
                by(site.address, (self.ready[site.address][0], self.budget))
            for read in (read for read in self.reads if read.address and self.overlap(site, read)):
                by(read.value, (self.stage[site], self.budget))
        for term in (term for term in reversed(self.terms) if term in due):
            (delay, latency, exit), (stage, time) = self.costs[term], due[term]
            if (exit if latency else delay) > time + 1e-9:
                stage, time = stage - 1, self.budget
            latest[term] = max(stage - latency, self.start[term])
            for arg in term.args:
                by(arg, (latest[term], max((self.budget if latency else time) - delay, 0)))
        return latest

    def _place(self) -> None:
        step = self.step
        self._forward()
        # A variable is read when its recurrence needs it. What goes only to an array can wait for that.
        latest = self._backward(self.writes) | self._backward(
            site for site in self.writes if not site.address
        )
        for read in (
            site for site in self.reads if not site.address and site.store not in (step.part, step.state)
        ):
            own = [s for s in self.writes if s.store is read.store]
            looped = [
                self.stage[s]
                for s in own
                if any(t.op == "read" and t.detail is s.store for t in in_order([s.value]))
            ]
            self._earliest[read.value] = min([latest.get(read.value, 0), *looped]) if own else 0
        self._forward()
        self._delay_loads()
        self._shorten_sums()
        faults = self._after((flag for flag, _ in step.faults), self.target.gate(len(step.faults)))[0]
        self.last = max([faults, *self.stage.values(), *(stage for stage, _ in self.ready.values())])
        """The stage at which a step's faults count."""

    def _delay_loads(self) -> None:
        latest = self._backward(self.writes, hold_addresses=True)
        self._earliest |= {site.value: latest.get(site.value, 0) for site in self.reads if site.address}
        self._forward()

    def _shorten_sums(self) -> None:
        """Loads later the floats that go back where they came from. Other stores of floats can wait for that."""
        floats = [site for site in self.writes if site.address and site.value.format]
        others, before = [site for site in self.writes if site not in floats], dict(self._earliest)
        spans: dict[tuple[Site, Site], int] = {}
        for write in floats:
            used = in_order([write.value])
            same = [
                r
                for r in self.reads
                if (r.store, r.address) == (write.store, write.address) and r.value in used
            ]
            latest = self._backward([write, *others], hold_addresses=True) if same else {}
            for read in same:
                spans[read, write] = self.stage[write] - self.stage[read]
                if latest.get(read.value, 0) > self.stage[read] + 1:
                    self._earliest[read.value] = max(self._earliest[read.value], latest[read.value])
        if self._earliest == before:
            return
        self._forward()
        self._delay_loads()
        # One of two recurrences that feed each other gains only at the other's cost.
        if any(self.stage[write] - self.stage[read] > span + 1 for (read, write), span in spans.items()):
            self._earliest = before
            self._forward()

    def knows(self, term: Term, stage: int) -> bool:
        """Whether `term` comes early enough to stall `stage`."""
        return self.is_steady(term) or self.ready[term] <= (stage, self.budget - self.interlock_delay + 1e-9)
