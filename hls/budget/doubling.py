"""Chooses the lanes and the tiles of a formula. Its designs build so quickly that they need no cost model."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from tilewright.errors import CompileError
from tilewright.hls.backends.pipelined.area import part_areas
from tilewright.hls.budget.limits import Budget, Size, at_most, merit
from tilewright.hls.builder.design import GraphDesign
from tilewright.hls.targets import Area

Values = Mapping[str, int]
LEAST_GAIN = 1.02
"""A step must make the job so many times as fast."""


class Candidate:
    """The design for some values of the parameters."""

    def __init__(self, values: Values, design: GraphDesign) -> None:
        self.values, self.design = values, design

    @functools.cached_property
    def cycles(self) -> int:
        return self.design.predict(self.design.job({}, {}))

    @functools.cached_property
    def area(self) -> Area:
        return sum(part_areas(self.design).values(), Area())

    @property
    def size(self) -> Size:
        return at_most(self.area)

    def fits(self, room: Size) -> bool:
        """The kernels alone, which are quick to count, may already be too large."""
        kernels = self.design.estimate()
        return Size(kernels["luts"], kernels["dsps"], 0).fits(room) and self.size.fits(room)


class Doubling(NamedTuple):
    """`free` has the largest useful value of each parameter that may change."""

    build: Callable[[Values], GraphDesign]
    free: Values
    budget: Budget

    def best(self, start: Values) -> Candidate:
        """Halves one parameter at a time until the design fits, and then doubles or halves one while that pays."""
        point, room = Candidate(start, self.build(start)), self.budget.size
        if not point.size.fits(room):
            way = [point]
            while not point.size.fits(room) and (smaller := list(self._moves(point, 0.5))):
                way.append(point := min(smaller, key=lambda each: each.size.excess(room)))
            point = min(way, key=lambda each: each.size.excess(room))
            self.budget.check(point.size)
        while True:
            moves = (*self._moves(point, 2), *self._moves(point, 4), *self._moves(point, 0.5))
            faster = [each for each in moves if each.cycles * LEAST_GAIN < point.cycles]
            # A fourfold step is for where a twofold one gains nothing.
            small = [each for each in faster if max(each.values[n] / point.values[n] for n in self.free) <= 2]
            if not (fitting := [each for each in small or faster if each.fits(room)]):
                return point
            point = min(fitting, key=lambda each: merit(each.cycles, each.size, room))

    def _moves(self, point: Candidate, factor: float) -> Iterator[Candidate]:
        for name, most in self.free.items():
            if 1 <= (value := int(point.values[name] * factor)) < 2 * most or (value and factor < 1):
                try:
                    yield Candidate(values := {**point.values, name: value}, self.build(values))
                except CompileError:
                    continue
