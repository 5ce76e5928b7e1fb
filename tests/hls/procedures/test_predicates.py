"""The conditions of a step."""

import functools
import itertools
import random

from tilewright.hls.backends.pipelined.predicates import ALWAYS, NEVER, Predicates
from tilewright.hls.ir import expressions as ex


def flags(logic, count):
    return [logic.flag(ex.variable(f"f{n}", (0, 1))) for n in range(count)]


def test_two_conditions_overlap_exactly_if_both_can_hold():
    logic, draw = Predicates(), random.Random(0)
    conditions = [NEVER, ALWAYS, *flags(logic, 4)]
    for _ in range(60):
        conditions.append(draw.choice([logic.both, logic.either, logic.without])(*draw.sample(conditions, 2)))
    for a, b in itertools.product(conditions, repeat=2):
        assert logic.overlap(a, b) == (logic.both(a, b) != NEVER)


def test_an_overlap_is_found_without_building_it():
    """Each condition compares two bytes that lie far apart in the order of flags. Both together take 2^16 nodes."""
    logic = Predicates()
    bits = flags(logic, 32)
    same = [logic.choose(a, b, logic.without(ALWAYS, b)) for a, b in zip(bits[:16], bits[16:], strict=True)]
    assert logic.overlap(*(functools.reduce(logic.both, half) for half in (same[:8], same[8:])))
    assert logic.overlap.cache_info().currsize < 200


def test_a_widened_condition_is_small_and_holds_wherever_the_first_does():
    logic = Predicates()
    bits = flags(logic, 16)
    exact = functools.reduce(logic.either, map(logic.both, bits[:8], bits[8:]))
    exact = logic.both(exact, logic.without(bits[0], bits[1]))
    wide, done = logic.widened(exact, 20), {NEVER: 0, ALWAYS: 0}
    logic.fold(wide, lambda *_: 0, done)
    assert wide not in (exact, ALWAYS) and logic.without(exact, wide) == NEVER and len(done) <= 22
    assert logic.widened(exact, 1000) == exact
