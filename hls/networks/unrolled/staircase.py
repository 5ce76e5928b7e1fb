"""Requantisation by a constant, with the shortest multiplier that gives the same byte for every sum that can occur.

A scaled, rounded and clamped sum is a staircase of at most 255 steps, so the places where it rises describe it
wholly. A line `(multiplier * sum + offset) >> shift` that rises at the same places is equal to it everywhere.
"""

import itertools
import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import within
from tilewright.hls.kernel import Value, reinterpret, select
from tilewright.hls.networks.scaling import Scale
from tilewright.hls.values.source import here
from tilewright.hls.values.types import Type

_FURTHEST = 1 << 40
"""No sum is as large as this."""


@dataclass(frozen=True)
class Staircase:
    """A function that is `low` at first, and 1 higher from each of `rises` on.

    On each side of 0, it is a line of about this `slope`, rounded down.
    """

    low: int
    rises: tuple[int, ...]
    slope: Fraction

    @classmethod
    def of(cls, function: Callable[[int], int], slope: Fraction, low: int, high: int) -> "Staircase":
        """`function`, which never falls, clamped to `low` and `high`."""
        sums = range(-_FURTHEST, _FURTHEST)
        rises = (bisect_left(sums, level, key=function) - _FURTHEST for level in range(low + 1, high + 1))
        return cls(low, tuple(rises), slope)

    def between(self, least: int, most: int) -> "Staircase":
        """With only the steps that sums from `least` to `most` cross."""
        passed = sum(rise <= least for rise in self.rises)
        return Staircase(self.low + passed, tuple(r for r in self.rises if least < r <= most), self.slope)


@lru_cache(maxsize=4096)
def scaling(scale: Scale, zero: int, low: int, high: int) -> Staircase:
    """A sum times `scale`, plus `zero`, clamped."""
    slope = scale.multiplier / Fraction(2) ** scale.shift
    return Staircase.of(lambda total: scale.times(total) + zero, slope, low, high)


@lru_cache(maxsize=256)
def averaging(count: int, low: int, high: int) -> Staircase:
    """A sum over `count`, with ties away from 0, clamped."""

    def mean(total: int) -> int:
        return (abs(total) + count // 2) // count * (-1 if total < 0 else 1)

    return Staircase.of(mean, Fraction(1, count), low, high)


class Ramp(NamedTuple):
    """`(multiplier * along + offset) >> shift` steps, where `along` is a sum's distance from the first rise."""

    multiplier: int
    shift: int
    offsets: tuple[int, int]
    """For sums from 0 up, and for negative ones. TFLite rounds the two apart."""


@lru_cache(maxsize=4096)
def fit(rises: tuple[int, ...], slope: Fraction) -> Ramp:
    """The ramp of fewest bits that is right for every sum from the first rise up to just before the last."""
    first, last = rises[0], rises[-1] - 1
    # A line lies within a step if it does so at both ends of it.
    ends = {total for rise in (*rises, 0) for total in (rise - 1, rise) if first <= total <= last}
    sides = [
        [(total - first, bisect_left(rises, total + 1)) for total in ends if (total < 0) == negative]
        for negative in (False, True)
    ]
    for shift in itertools.count():
        for multiplier in (math.floor(slope * 2**shift), math.ceil(slope * 2**shift)):
            gaps = [[(step << shift) - multiplier * along for along, step in side] for side in sides if side]
            rooms = [range(max(side), min(side) + (1 << shift)) for side in gaps]
            if all(room.start < room.stop for room in rooms):
                both = range(max(room.start for room in rooms), min(room.stop for room in rooms))
                offsets = [_roundest(both if both.start < both.stop else room) for room in rooms]
                return Ramp(multiplier, shift, (offsets[0], offsets[-1]))
        assert shift < 128, "a staircase must be a line on each side of 0"
    raise AssertionError


def _roundest(room: range) -> int:
    """The number with most zeros at its end, which makes the shortest adder."""
    if 0 in room:
        return 0
    bits = (room.start - 1 ^ room.stop - 1).bit_length() - 1
    return room.stop - 1 >> bits << bits


def constant(number: int) -> Value:
    return Value(ops.const(int(number)))


def known(value: Value, low: int, high: int) -> Value:
    """`value`, which is sure to lie from `low` to `high`. What reads it is then no wider than it must be."""
    return Value(within(value.node, low, high))


def climb(stairs: Staircase, total: Value) -> Value:
    """The staircase's value at `total`.

    Two comparisons find the sums that are clamped, beside the multiplier. So that takes only the bits of the others.
    """
    stairs = stairs.between(total.node.low, total.node.high)
    if not (steps := len(stairs.rises)):
        return constant(stairs.low)
    first, last = stairs.rises[0], stairs.rises[-1]
    # The first rise joins the sum's own constant, so one comparison is a sign bit.
    along = total - first
    under = along < 0
    # Counting from 0 may save a bit, and the next layer's sums then take the rest into their own constants.
    low = stairs.low if Type.holding(stairs.low, stairs.low + steps).width <= steps.bit_length() else 0
    end = select(under, low, low + steps)
    if first == last:
        return end + (stairs.low - low)
    multiplier, shift, offsets = fit(stairs.rises, stairs.slope)
    product = along.bits(0, max((last - 1 - first).bit_length(), 1)) * multiplier
    above, below = (
        reinterpret((product + offset + (low << shift)) >> shift, Type.holding(low, low + steps))
        for offset in offsets
    )
    outside = under | (along >= last - first)
    if offsets[0] == offsets[1]:
        step = select(outside, end, above)
    else:
        # The steps lie on both sides of 0, so the sum's sign also says which end it is past.
        words = along < -first, outside, above, below, constant(low + steps), constant(low)
        step = Value(ops.one_of_four([word.node for word in words], here()))
    return known(step, low, low + steps) + (stairs.low - low)
