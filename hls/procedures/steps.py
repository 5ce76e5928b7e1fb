"""A step is what one clock starts: the run of the program from one cut to the next, with its branches as predicates.

It reads variables and arrays as the steps before it left them, and all its writes follow its reads.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace

from tilewright.hls.procedures.flow import Flow
from tilewright.hls.procedures.predicates import ALWAYS, NEVER, Predicates
from tilewright.hls.procedures.program import Array, Assign, Check, Fault, Jump, Load, Loop, Store, variable
from tilewright.hls.procedures.terms import (
    Term,
    const,
    in_order,
    linear,
    make,
    narrowed,
    plus,
    substitute,
)
from tilewright.hls.values.source import Line

Values = dict[Term, Term]
Go = Callable[[int, int, Values], None]


@dataclass(eq=False)
class Site:
    """A place at which a step reads or writes a variable or an array."""

    store: Term | Array
    address: Term | None
    value: Term
    """For a read, the term that stands for it."""
    when: int
    writes: bool = False
    fills: bool = False
    line: Line | None = None

    @property
    def name(self) -> str:
        return self.store.name if isinstance(self.store, Array) else self.store.detail

    @property
    def in_ram(self) -> bool:
        return isinstance(self.store, Array) and not self.store.in_registers


def distinct(a: Term | None, b: Term | None) -> bool:
    """Whether two addresses of one step surely differ: by a constant, in bits that no `wrap` has cut."""
    if a is None or b is None:
        return False
    widths = [64]

    def through(term: Term) -> Term | None:
        widths.extend([term.detail.width] if term.op == "wrap" else [])
        return term.args[0] if term.op == "wrap" else None

    for look in (lambda _: None, through):
        gap = plus(linear(a, look), linear(b, look), -1)
        if set(gap) == {None} and gap[None] % (1 << min(widths)):
            return True
    return False


class Step:
    """The step of pipeline `number`. `part` says which pipeline runs; those of `split` are read anew on each path."""

    def __init__(
        self, flow: Flow, number: int, part: Term, fixed: set[Term], split: Collection[Term] = ()
    ) -> None:
        self.flow, self.number, self.part, self.fixed, self.split = flow, number, part, fixed, split
        self.cuts, self.logic = flow.parts[number], Predicates()
        self.state = variable("loop", (0, len(self.cuts) - 1))
        """Which of `cuts` the next step starts from."""
        self.writes: list[Site] = []
        self.faults: list[tuple[Term, Fault]] = []
        self.needs: dict[Term, int] = defaultdict(int)
        """When each term matters."""
        self._reads: dict[tuple[Term, int], Term] = {}
        self._loads: dict[Term, Site] = {}
        self._guards: dict[Term, int] = defaultdict(int)
        self._leaving: dict[Term, dict[Term, int]] = defaultdict(dict)
        self._run()
        for target, values in self._leaving.items():
            self.writes += [
                Site(target, None, value, when, writes=True) for value, when in self._leaves(target, values)
            ]
        self.writes = [site for site in self.writes if site.when]
        self.enables = {site: self.logic.term(site.when) for site in self.writes}
        self.terms = self._find_needs()
        self.reads = [
            replace(self._loads[term], when=self.needs[term])
            if term.args
            else Site(term.detail, None, term, self.needs[term])
            for term in self.terms
            if term.op in ("read", "load")
        ]

    def loop_at(self, state: int) -> Loop | None:
        return mark if isinstance(mark := self.flow.code[self.cuts[state]], Loop) else None

    def read(self, target: Term, when: int = ALWAYS) -> Term:
        if target in self.fixed or (target.low == target.high and not target.format):
            return target if target in self.fixed else const(target.low)
        key = (target, when if target in self.split else ALWAYS)
        if key not in self._reads:
            self._reads[key] = Term("read", (), target, target.low, target.high, target.format)
        return self._reads[key]

    def test(self, flag: Term, guard: int) -> int:
        """The predicate that `flag` is set. Its value matters while `guard` holds."""
        if flag.is_const or flag.op == "when":
            return flag.low if flag.is_const else flag.detail[1]
        if flag.op == "xor" and flag.args[1] is const(1):
            return self.logic.without(ALWAYS, self.test(flag.args[0], guard))
        self._guards[flag] = self.logic.either(self._guards[flag], guard)
        return self.logic.flag(flag)

    def _run(self) -> None:
        logic, flow = self.logic, self.flow
        starts = {
            cut: (number, state) for number, cuts in enumerate(flow.parts) for state, cut in enumerate(cuts)
        }
        state = self.read(self.state)
        bits = [
            self.test(make("and", make("shr", state, n), 1), ALWAYS)
            for n in range(self.state.high.bit_length())
        ]
        self._state_flags = set(logic.flags)
        ways: dict[int, list[tuple[int, Values]]] = defaultdict(list)
        for number, cut in enumerate(self.cuts):
            ways[cut].append((self._is(number, bits), {}))

        def go(place: int, when: int, values: Values) -> None:
            if when and place not in starts:
                ways[place].append((when, values))
            elif when:
                number, state = starts[place]
                changes = {
                    target: values[target] for target in values if target in flow.live[place] - self.fixed
                }
                moves = [(target, value, when) for target, value in changes.items()]
                if number == self.number:
                    moves.append((self.state, const(state), logic.without(when, self._is(state, bits))))
                else:
                    moves.append((self.part, const(number), when))
                for target, value, way in moves:
                    leaving = self._leaving[target]
                    leaving[value] = logic.either(leaving.get(value, NEVER), way)

        for place in (place for place in flow.from_cuts(self.cuts) if ways[place]):
            when, values = self._merged(ways.pop(place), flow.live[place])
            when = self._carry_out(place, when, values, go)
            go(place + 1, when, values)

    def _is(self, number: int, bits: list[int]) -> int:
        when = ALWAYS
        for place, bit in enumerate(bits):
            when = self.logic.both(when, bit) if number >> place & 1 else self.logic.without(when, bit)
        return when

    def _carry_out(self, place: int, when: int, values: Values, go: Go) -> int:
        """One statement. Gives the predicate under which the next one runs."""
        logic, statement = self.logic, self.flow.code[place]

        def of(term: Term) -> Term:
            return substitute(
                term, lambda each: values.get(each) or values.setdefault(each, self.read(each, when))
            )

        match statement:
            case Assign():
                values[statement.target] = narrowed(of(statement.value), *statement.target.range)
            case Load():
                values[statement.target] = self._load(statement, of(statement.address), when)
            case Store():
                site = Site(
                    statement.array,
                    make("wrap", of(statement.address), detail=statement.array.address),
                    of(statement.value),
                    when,
                    True,
                    statement.fills,
                    statement.line,
                )
                for earlier in (
                    s for s in self.writes if s.store is site.store and s.address is site.address
                ):
                    earlier.when = logic.without(earlier.when, when)
                self.writes.append(site)
            case Check():
                fails = logic.without(when, self.test(of(statement.holds), when))
                self.faults += [(logic.term(fails), statement.fault)] * bool(fails)
            case Jump():
                taken = logic.both(when, self.test(of(statement.when), when))
                moves = {target: of(value) for target, value in statement.moves.items()}
                go(self.flow.places[statement.to], taken, values | moves)
                return logic.without(when, taken)
        return when

    def _load(self, load: Load, address: Term, when: int) -> Term:
        """What the array held before this step, unless the step has already stored there."""
        array, logic = load.array, self.logic
        # Steps from different cuts have a load each, so that each can be as late as suits it.
        starts = logic.perhaps(when, set(logic.tested(when)) - self._state_flags)
        address = make("wrap", address, detail=array.address)
        same = (
            s
            for s in self._loads.values()
            if (s.store, s.address) == (array, address) and logic.both(s.when, starts)
        )
        read = next(same, None) or Site(
            array, address, Term("load", (address,), array, *array.range, array.format), when, line=load.line
        )
        value, read.when = read.value, logic.either(read.when, when)
        self._loads[value] = read
        for site in self.writes:
            if (
                site.store is array
                and site.address
                and (both := logic.both(site.when, when))
                and not distinct(site.address, address)
            ):
                hit = logic.both(site.when, self.test(make("eq", site.address, address), both))
                value = make("select", logic.term(logic.given(hit, when)), site.value, value)
        return value

    def _merged(self, ways: list[tuple[int, Values]], live: set[Term]) -> tuple[int, Values]:
        logic, (when, values) = self.logic, ways[0]
        for other_when, other in ways[1:]:
            when, merged = logic.either(when, other_when), {}
            flag = logic.term(logic.given(other_when, when))
            for target in (target for target in values | other if target in live):
                yes, no = (each.get(target) or self.read(target, when) for each in (other, values))
                if yes is no or not all(each.op == "read" and each.detail is target for each in (yes, no)):
                    merged[target] = make("select", flag, yes, no)
            values = merged
        return when, dict(values)

    def _leaves(self, target: Term, values: dict[Term, int]) -> Iterator[tuple[Term, int]]:
        """Each value that a variable may get, and when. Each has a write of its own, so an early one need not wait."""
        pending, found = [(-value.serial, value) for value in values], dict[Term, int]()
        heapq.heapify(pending)
        while pending:
            when = values.pop(value := heapq.heappop(pending)[1])
            # What is wrapped to a dtype on its way into the variable may still be the variable itself.
            chosen = value.args[0] if value.op == "wrap" and value.detail.width % 8 == 0 else value
            if chosen.op != "select":
                found[value] = self.logic.either(found.get(value, NEVER), when)
                continue
            flag = self.test(chosen.args[0], when)
            for part, way in zip(
                chosen.args[1:], (self.logic.both(when, flag), self.logic.without(when, flag)), strict=True
            ):
                leaf = make("wrap", part, detail=value.detail) if value.op == "wrap" else part
                if leaf not in values:
                    heapq.heappush(pending, (-leaf.serial, leaf))
                values[leaf] = self.logic.either(values.get(leaf, NEVER), way)
        changes = target.low < target.high
        return (
            (value, when)
            for value, when in found.items()
            if changes and not (value.op == "read" and value.detail is target)
        )

    def _find_needs(self) -> list[Term]:
        logic, needs = self.logic, self.needs

        def need(term: Term | None, when: int) -> None:
            if term:
                needs[term] = logic.either(needs[term], when)

        for site in self.writes:
            need(site.address, site.when)
            need(site.value, site.when)
        for flag, guard in (
            *self._guards.items(),
            (self.read(self.part), ALWAYS),
            (self.read(self.state), ALWAYS),
        ):
            need(flag, guard)
        terms = in_order([*needs, *self.enables.values(), *(flag for flag, _ in self.faults)])
        for term in (term for term in reversed(terms) if term.op != "when"):
            when = needs[term]
            if term.op == "select":
                chosen = self.test(term.args[0], when)
                need(term.args[0], when)
                need(term.args[1], logic.both(when, chosen))
                need(term.args[2], logic.without(when, chosen))
            else:
                for arg in term.args:
                    need(arg, when)
        return terms
