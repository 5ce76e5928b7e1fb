import pytest
from random_runs import TOGETHER, check
from tiers import tiered


def test_a_few_equal_numpy(tmp_path):
    check(range(10, 14), tmp_path)


@pytest.mark.parametrize("first", tiered(range(0, 2000, TOGETHER), full=2))
def test_the_verilog_equals_numpy(first, tmp_path):
    check(range(first, first + TOGETHER), tmp_path)
