"""Greedy elimination of the pairs of terms that several sums have in common.

This knows nothing of graphs. A sum is a list of (symbol, coefficient), and a symbol is a number that stands
for a variable or for another sum.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from random import Random

Term = tuple[int, int]
Sums = dict[int, list[Term]]
"""The sum that each defined symbol stands for."""

Pattern = tuple[int, int, int, int]
_Place = tuple[int, Term, Term]


def eliminate_pairs(
    sums: Sums,
    symbols: Iterator[int],
    *,
    kind: Callable[[int], Hashable] = lambda _: None,
    random: Random | None = None,
) -> None:
    """Give each pair that occurs twice a new symbol, commonest first, and change `sums` to use it.

    Two terms can pair only if their coefficients are of the same `kind`. `random` breaks ties.
    """
    Eliminator(sums, kind, random).run(symbols)


def _pattern(first: Term, second: Term) -> tuple[Pattern, int]:
    """A pair as a pattern that other sums may share, and the factor by which this pair exceeds it."""
    (a, p), (b, q) = first, second
    factor = math.gcd(p, q)
    if abs(p) != abs(q):
        factor &= -factor
    factor = -factor if p < 0 else factor
    return (a, p // factor, b, q // factor), factor


def _order(term: Term) -> tuple[int, int]:
    return term[0], abs(term[1])


class Eliminator:
    """The search of `eliminate_pairs`. A subclass may weigh the pairs in another way."""

    def __init__(
        self, sums: Sums, kind: Callable[[int], Hashable] = lambda _: None, random: Random | None = None
    ) -> None:
        self.sums, self.kind, self.random = sums, kind, random
        self.groups: dict[tuple[int, Hashable], dict[Term, None]] = defaultdict(dict)
        self.places: dict[Pattern, dict[_Place, None]] = defaultdict(dict)
        self.grown: dict[Pattern, None] = {}
        self.queue: list[tuple[float, float, Pattern, int]] = []
        for row, terms in sums.items():
            for term in terms:
                self._add(row, term)

    def may_pair(self, symbol: int) -> bool:
        return True

    def worth(self, pattern: Pattern, count: int) -> float:
        """Of sharing a pair that occurs `count` times. The highest goes first, and only one above 0 is shared."""
        return count

    def define(self, symbol: int, pattern: Pattern) -> None:
        self.sums[symbol] = [pattern[:2], pattern[2:]]

    def run(self, symbols: Iterator[int]) -> None:
        rows = list(self.sums)
        while pattern := self._commonest():
            chosen: list[_Place] = []
            taken: set[tuple[int, Term]] = set()
            for row, first, second in self.places[pattern]:
                if taken.isdisjoint(both := ((row, first), (row, second))):
                    taken.update(both)
                    chosen.append((row, first, second))
            if len(chosen) < 2:
                continue
            self.define(symbol := next(symbols), pattern)
            for row, first, second in chosen:
                self._remove(row, first)
                self._remove(row, second)
                self._add(row, (symbol, _pattern(first, second)[1]))
        self.sums.update({row: [] for row in rows})
        for (row, _), terms in self.groups.items():
            self.sums[row] += terms

    def _commonest(self) -> Pattern | None:
        for pattern in self.grown:
            self._enqueue(pattern)
        self.grown.clear()
        while self.queue:
            *_, pattern, count = heapq.heappop(self.queue)
            if count == len(self.places[pattern]):
                return pattern
            self._enqueue(pattern)
        return None

    def _enqueue(self, pattern: Pattern) -> None:
        if (count := len(self.places[pattern])) > 1 and (worth := self.worth(pattern, count)) > 0:
            # A pair whose terms lie close together makes a narrow adder.
            spread = (abs(pattern[1] * pattern[3])).bit_length()
            tie = spread * self.random.random() if self.random else spread
            heapq.heappush(self.queue, (-worth, tie, pattern, count))

    def _pairs(self, row: int, term: Term) -> Iterator[tuple[Pattern, _Place]]:
        if not self.may_pair(term[0]):
            return
        for other in self.groups[row, self.kind(term[1])]:
            if not self.may_pair(other[0]):
                continue
            first, second = (term, other) if _order(term) < _order(other) else (other, term)
            yield _pattern(first, second)[0], (row, first, second)

    def _add(self, row: int, term: Term) -> None:
        for pattern, place in self._pairs(row, term):
            self.places[pattern][place] = None
            if len(self.places[pattern]) > 1:
                self.grown[pattern] = None
        self.groups[row, self.kind(term[1])][term] = None

    def _remove(self, row: int, term: Term) -> None:
        del self.groups[row, self.kind(term[1])][term]
        for pattern, place in self._pairs(row, term):
            del self.places[pattern][place]
