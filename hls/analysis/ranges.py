"""Finds the range of each integer of a program, at each statement."""

import functools
from collections import Counter
from collections.abc import Callable

from tilewright.hls.analysis.growth import limits
from tilewright.hls.analysis.uses import definitions_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Assert, Assign, Block, Body, For, If, Label, Leave, Statement, While
from tilewright.hls.ir.graph import Node, Range, union
from tilewright.hls.values.types import Type

WIDEST = 64
"""The bits of a variable that nothing bounds."""
_WIDEST_SUM, _SURVEYED = 128, 256
"""The bits of a sum that its loop's trips bound, and of any variable while such bounds are sought."""
Facts = dict[Node, Range]
"""Ranges that hold at one place in a program, and are narrower than the nodes' own."""


def ranges_in(node: Node, facts: Facts) -> Facts:
    """The range of `node` and of each part of it."""
    found: Facts = {}
    for part in ex.in_order([node]):
        plain = part.format or not part.args
        found[part] = facts.get(part) or (
            part.range if plain else part.op.bounds([found[a] for a in part.args])
        )
    return found


def range_of(node: Node, facts: Facts) -> Range:
    return ranges_in(node, facts)[node]


def _bits(span: Range) -> int:
    return Type.holding(*span).width


def _joined(ways: list[Facts | None]) -> Facts | None:
    """What holds where paths meet. None stands for a path that is never taken."""

    def both(a: Facts, b: Facts) -> Facts:
        return {
            node: span if b[node] is span else union(span, b[node]) for node, span in a.items() if node in b
        }

    taken = [way for way in ways if way is not None]
    return functools.reduce(both, taken) if taken else None


class Ranges:
    """One pass over a program, which goes round each loop until its variables' ranges hold all that they may get.

    `known` holds for some of those variables. Any other that keeps growing is cut to `most_bits(variable)`.
    """

    def __init__(self, body: Body, known: Facts, most_bits: Callable[[Node], int]) -> None:
        self.known, self.most_bits, self.definitions = known, most_bits, definitions_in(body)
        self.before: dict[Statement, Facts] = {}
        """For each statement that can be reached."""
        self.ends: dict[While, Facts | None] = {}
        """At the end of the body of each loop that can be entered."""
        self.spans: Facts = {}
        """Of each variable, anywhere."""
        self.capped: dict[Node, Type] = {}
        """The variables that were cut."""
        self.carried: Facts = {}
        self._wide_growths = Counter[Node]()
        self._left: dict[Label, list[Facts | None]] = {}
        self._run(body, {})

    @classmethod
    def of(cls, body: Body, most_bits: Callable[[Node], int]) -> "Ranges":
        """Each round bounds the sums whose first values the round before has bounded."""
        known: Facts = {}
        survey = cls(body, known, lambda target: max(most_bits(target), _SURVEYED))
        while survey.capped:
            wide = [
                t for t, s in survey.carried.items() if t not in known and not t.format and _bits(s) > WIDEST
            ]
            found = limits(body, wide, functools.partial(range_of, facts=survey.spans))
            if not (found := {t: span for t, span in found.items() if _bits(span) <= _WIDEST_SUM}):
                return cls(body, known, most_bits)
            survey = cls(body, known := known | found, survey.most_bits)
        return survey

    def given(self, flag: Node, value: int, facts: Facts) -> Facts | None:
        """What holds where `flag` has `value` as well. None if it cannot."""
        return narrower if self._assume(flag, (value, value), narrower := dict(facts)) else None

    def _assume(self, node: Node, wanted: Range, facts: Facts) -> bool:
        spans = ranges_in(node, facts)
        low, high = max(spans[node][0], wanted[0]), min(spans[node][1], wanted[1])
        if low > high or node.format or node.is_const:
            return low <= high
        facts[node] = low, high
        if node in self.definitions:
            return self._assume(self.definitions[node], (low, high), facts)
        implied = node.op.implies((low, high), [spans[arg] for arg in node.args])
        return all(self._assume(node.args[place], span, facts) for place, span in implied.items())

    def _set(self, target: Node, span: Range) -> Facts:
        self.spans[target] = union(span, self.spans.get(target, span))
        return {target: span}

    def _run(self, body: Body, facts: Facts | None) -> Facts | None:
        for statement in body:
            if facts is None:
                break
            self.before[statement] = facts
            match statement:
                case Assign() if not statement.target.format:
                    facts = facts | self._set(statement.target, range_of(statement.value, facts))
                case Assert():
                    # What follows a failed assertion is never kept, but it is still built.
                    facts = self.given(statement.holds, 1, facts) or facts
                case If():
                    yes, no = (self.given(statement.test, value, facts) for value in (1, 0))
                    facts = _joined([self._run(statement.body, yes), self._run(statement.otherwise, no)])
                case Leave():
                    self._left[statement.label].append(facts)
                    facts = None
                case Block():
                    self._left[statement.label] = []
                    facts = _joined([self._run(statement.body, facts), *self._left[statement.label]])
                case While():
                    facts = self._loop(statement, facts)
        return facts

    def _loop(self, loop: While, facts: Facts) -> Facts | None:
        self._grow(loop.first, facts, exactly=True)
        inside: Facts | None = facts
        if isinstance(loop, For) and (inside := self.given(loop.is_within(loop.start), 1, facts)) is not None:
            (first, last), (low, high) = (range_of(bound, inside) for bound in (loop.start, loop.stop))
            inside |= self._set(loop.counter, (first, high - 1) if loop.step > 0 else (low + 1, last))
        while inside is not None:
            end = self.ends[loop] = self._run(loop.body, inside | {t: self.carried[t] for t in loop.first})
            if end is None or not self._grow(loop.following, end, exactly=False):
                break
        if not isinstance(loop, For):
            return None
        if loop.trips:
            if (end := self.ends[loop]) is None:
                return None
            facts = facts | {node: span for node, span in end.items() if not node.args}
        return facts | {target: self.carried[target] for target in loop.first}

    def _grow(self, moves: dict[Node, Node], facts: Facts, *, exactly: bool) -> bool:
        """Lets a loop's variables hold these values. One that grows gains a whole bit, so that the search ends."""
        grew = False
        for target, value in moves.items():
            before, span = self.carried.get(target), target.range if target.format else range_of(value, facts)
            low, high = union(span, before or span)
            if before and not exactly:
                type = Type.holding(low, high)
                low, high = type.low if low < before[0] else low, type.high if high > before[1] else high
            self._wide_growths[target] += (
                not exactly and _bits((low, high)) > WIDEST and (low, high) != before
            )
            if target in self.known:
                low, high = self.known[target]
            elif self._wide_growths[target] > 2:
                self.capped[target] = type = Type(self.most_bits(target), signed=low < 0)
                low, high = type.low, type.high
            self.carried[target] = self.spans[target] = low, high
            grew |= (low, high) != before
        return grew
