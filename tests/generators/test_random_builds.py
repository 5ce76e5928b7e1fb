"""Parameters that no one would pick by hand, against each design's NumPy reference."""

import pytest
from random_builds import DRAWS, random_build
from small_jobs import assert_passed
from tiers import tiered

from tilewright import flow
from tilewright.sim import simulate_jobs


def test_every_shipped_design_is_drawn():
    assert {draw.__name__ for draw in DRAWS} == set(flow.list_designs())


@pytest.mark.parametrize("seed", tiered(range(10 * len(DRAWS)), full=len(DRAWS)))
def test_a_random_build_matches_numpy(seed):
    assert_passed(simulate_jobs(*random_build(seed)))
