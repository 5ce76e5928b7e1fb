import pytest
from random_runs import TOGETHER, check
from tiers import tiered

from tilewright.hls.backends.pipelined import interlocks


def test_a_few_equal_numpy(tmp_path):
    check(range(10, 14), tmp_path)


@pytest.mark.parametrize("first", tiered(range(0, 2000, TOGETHER), full=2))
def test_the_verilog_equals_numpy(first, tmp_path):
    check(range(first, first + TOGETHER), tmp_path)


@pytest.mark.parametrize("first", tiered(range(10, 170, 4), full=1))
def test_widened_interlocks_change_no_result(first, monkeypatch, tmp_path):
    monkeypatch.setattr(interlocks, "MOST_TESTS", 1)
    check(range(first, first + 4), tmp_path)
