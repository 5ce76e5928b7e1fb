"""Conditions on the flags of one step, as binary decision diagrams. Equal conditions are equal numbers."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from typing import TypeVar

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.graph import Node, Operation, Timing
from tilewright.hls.targets import Target

NEVER, ALWAYS = 0, 1
Folded = TypeVar("Folded")


class Holds(Operation):
    """The flag that a condition holds. Its arguments are the flags that the condition tests."""

    owner: Predicates
    """It keeps apart the equal numbers of different steps."""
    condition: int
    kind = "when"

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(target.gate(len(node.args)))


class Predicates:
    """A diagram tests the newest flag first, so that the condition of a branch shares all of the one before it."""

    def __init__(self) -> None:
        self.flags: list[Node] = []
        self._levels: dict[Node, int] = {}
        self._nodes = [(-1, NEVER, NEVER), (-1, ALWAYS, ALWAYS)]
        self._numbers: dict[tuple[int, int, int], int] = {}
        self._tested = [0, 0]
        """For each condition, a mask of the levels that it tests."""
        self.choose = functools.cache(self._choose)
        self.overlap = functools.cache(self._overlap)
        self._restricted = functools.cache(self._restrict)
        self._perhaps = functools.cache(self._without)

    def _node(self, level: int, yes: int, no: int) -> int:
        if yes != no and (level, yes, no) not in self._numbers:
            self._numbers[level, yes, no] = len(self._nodes)
            self._nodes.append((level, yes, no))
            self._tested.append(1 << level | self._tested[yes] | self._tested[no])
        return self._numbers.get((level, yes, no), yes)

    def _split(self, *conditions: int) -> tuple[int, list[int], list[int]]:
        """The first flag that any of them tests, and each with that flag set and clear."""
        level = max(self._nodes[each][0] for each in conditions)
        ways = [
            self._nodes[each][1:] if self._nodes[each][0] == level else (each, each) for each in conditions
        ]
        return level, [yes for yes, _ in ways], [no for _, no in ways]

    def _choose(self, test: int, yes: int, no: int) -> int:
        yes, no = ALWAYS if yes == test else yes, NEVER if no == test else no
        if test <= ALWAYS or yes == no or (yes, no) == (ALWAYS, NEVER):
            return yes if test == ALWAYS or yes == no else test if test else no
        level, high, low = self._split(test, yes, no)
        return self._node(level, self.choose(*high), self.choose(*low))

    def flag(self, node: Node) -> int:
        if node not in self._levels:
            self._levels[node] = len(self.flags)
            self.flags.append(node)
        return self._node(self._levels[node], ALWAYS, NEVER)

    def both(self, a: int, b: int) -> int:
        return self.choose(a, b, NEVER)

    def _overlap(self, a: int, b: int) -> bool:
        """Whether both can hold. It stops at the first such case, where `both` may build a diagram of millions."""
        if min(a, b) <= ALWAYS or a == b:
            return min(a, b) != NEVER
        _, high, low = self._split(a, b)
        return self.overlap(*high) or self.overlap(*low)

    def either(self, a: int, b: int) -> int:
        return self.choose(a, ALWAYS, b)

    def without(self, a: int, b: int) -> int:
        return self.choose(b, NEVER, a)

    def given(self, condition: int, known: int) -> int:
        """A condition with few tests that equals `condition` wherever `known` holds. It prefers older flags."""
        if len(self.tested(quick := self._restricted(condition, known))) < 2:
            return quick
        yes, no = self.both(known, condition), self.without(known, condition)
        for flag in reversed(self.tested(yes)):
            wider = self.perhaps(yes, [flag]), self.perhaps(no, [flag])
            yes, no = (yes, no) if self.overlap(*wider) else wider
        return self._restricted(yes, self.either(yes, no))

    def _restrict(self, condition: int, known: int) -> int:
        if condition <= ALWAYS or known <= ALWAYS or condition == known:
            return ALWAYS if condition == known != NEVER else condition
        level, high, low = self._split(condition, known)
        if not high[1] or not low[1]:
            return self._restricted(*(high if high[1] else low))
        if high[0] == low[0]:
            return self._restricted(condition, self.either(high[1], low[1]))
        return self._node(level, self._restricted(*high), self._restricted(*low))

    def _without(self, condition: int, unknown: int) -> int:
        if not (unknown := unknown & self._tested[condition]):
            return condition
        level, *ways = self._nodes[condition]
        yes, no = (self._perhaps(way, unknown & self._tested[way]) for way in ways)
        return self.either(yes, no) if unknown >> level & 1 else self._node(level, yes, no)

    def perhaps(self, condition: int, unknown: Collection[Node]) -> int:
        """Holds unless the other flags rule `condition` out."""
        return self._perhaps(condition, sum(1 << self._levels[flag] for flag in unknown))

    def widened(self, condition: int, most: int) -> int:
        """Holds wherever `condition` does, with at most `most` tests in its diagram. It gives up the newest flags."""
        while self._exceeds(condition, most):
            condition = self.either(*self._nodes[condition][1:])
        return condition

    def _exceeds(self, condition: int, most: int) -> bool:
        seen, pending = set[int](), [condition]
        while pending and len(seen) <= most:
            if (each := pending.pop()) > ALWAYS and each not in seen:
                seen.add(each)
                pending += self._nodes[each][1:]
        return len(seen) > most

    def fold(
        self, condition: int, choose: Callable[[Node, Folded, Folded], Folded], done: dict[int, Folded]
    ) -> Folded:
        """`choose(flag, yes, no)` over the diagram. `done` starts with what NEVER and ALWAYS stand for."""
        if condition not in done:
            level, yes, no = self._nodes[condition]
            done[condition] = choose(
                self.flags[level], self.fold(yes, choose, done), self.fold(no, choose, done)
            )
        return done[condition]

    def tested(self, condition: int) -> list[Node]:
        mask = self._tested[condition]
        return [self.flags[level] for level in range(mask.bit_length()) if mask >> level & 1]

    def node(self, condition: int) -> Node:
        flags = self.tested(condition)
        if len(flags) > 1:
            return ex.intern(Node(Holds(self, condition), flags, 0, 1))
        if not flags:
            return ex.const(condition)
        return flags[0] if self._nodes[condition][1] else ex.inverse(flags[0])
