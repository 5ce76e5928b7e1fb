"""Conditions on the flags of one step, as binary decision diagrams. Equal conditions are equal numbers."""

import functools
from collections.abc import Callable, Collection

from tilewright.hls.procedures.terms import Term, const, intern, inverse
from tilewright.hls.values.symbolic import Traceable

NEVER, ALWAYS = 0, 1
_LAST = 1 << 30


class Predicates:
    def __init__(self) -> None:
        self.flags: dict[Term, int] = {}
        """In the order in which diagrams test them."""
        self._nodes = [(_LAST, NEVER, NEVER), (_LAST, ALWAYS, ALWAYS)]
        self._numbers: dict[tuple[int, int, int], int] = {}
        self.choose = functools.cache(self._choose)
        self.given = functools.cache(self._given)
        self._perhaps = functools.cache(self._without)

    def _node(self, level: int, yes: int, no: int) -> int:
        if yes != no and (level, yes, no) not in self._numbers:
            self._numbers[level, yes, no] = len(self._nodes)
            self._nodes.append((level, yes, no))
        return self._numbers.get((level, yes, no), yes)

    def _split(self, *conditions: int) -> tuple[int, list[int], list[int]]:
        """The first flag that any of them tests, and each with that flag set and clear."""
        level = min(self._nodes[each][0] for each in conditions)
        ways = [
            self._nodes[each][1:] if self._nodes[each][0] == level else (each, each) for each in conditions
        ]
        return level, [yes for yes, _ in ways], [no for _, no in ways]

    def _choose(self, test: int, yes: int, no: int) -> int:
        if test <= ALWAYS or yes == no:
            return yes if test else no
        level, high, low = self._split(test, yes, no)
        return self._node(level, self.choose(*high), self.choose(*low))

    def flag(self, term: Term) -> int:
        return self._node(self.flags.setdefault(term, len(self.flags)), ALWAYS, NEVER)

    def both(self, a: int, b: int) -> int:
        return self.choose(a, b, NEVER)

    def either(self, a: int, b: int) -> int:
        return self.choose(a, ALWAYS, b)

    def without(self, a: int, b: int) -> int:
        return self.choose(b, NEVER, a)

    def _given(self, condition: int, known: int) -> int:
        """A condition with few tests that equals `condition` wherever `known` holds."""
        if condition <= ALWAYS or known <= ALWAYS:
            return condition
        level, high, low = self._split(condition, known)
        if not high[1] or not low[1]:
            return self.given(*(high if high[1] else low))
        if high[0] == low[0]:
            return self.given(condition, self.either(high[1], low[1]))
        return self._node(level, self.given(*high), self.given(*low))

    def _without(self, condition: int, unknown: frozenset[int]) -> int:
        if condition <= ALWAYS:
            return condition
        level, *ways = self._nodes[condition]
        yes, no = (self._perhaps(way, unknown) for way in ways)
        return self.either(yes, no) if level in unknown else self._node(level, yes, no)

    def perhaps(self, condition: int, unknown: Collection[Term]) -> int:
        """Holds unless the other flags rule `condition` out."""
        return self._perhaps(condition, frozenset(self.flags[flag] for flag in unknown))

    def fold(self, condition: int, choose: Callable[..., Traceable], done: dict[int, Traceable]) -> Traceable:
        """`choose(flag, yes, no)` over the diagram. `done` starts with what NEVER and ALWAYS stand for."""
        if condition not in done:
            level, yes, no = self._nodes[condition]
            done[condition] = choose(
                list(self.flags)[level], self.fold(yes, choose, done), self.fold(no, choose, done)
            )
        return done[condition]

    def tested(self, condition: int) -> list[Term]:
        found = self.fold(condition, lambda flag, yes, no: yes | no | {flag}, {NEVER: set(), ALWAYS: set()})
        return sorted(found, key=self.flags.__getitem__)

    def term(self, condition: int) -> Term:
        flags = self.tested(condition)
        if len(flags) > 1:
            return intern("when", tuple(flags), (self, condition), (0, 1))
        if not flags:
            return const(condition)
        return flags[0] if self._nodes[condition][1] else inverse(flags[0])
