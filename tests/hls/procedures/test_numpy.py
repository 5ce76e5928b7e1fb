"""Each case of the table gives what NumPy gives, or fails where NumPy does."""

import inspect
import math
import zlib

import numpy as np
import pytest
from as_numpy import assert_as_numpy
from numpy_cases import LINES, PAGE, dtypes_of, example_of, source_of, uses, with_table
from random_arrays import random_arrays
from random_programs import loaded
from tiers import tiered

from tilewright import flow
from tilewright.errors import CompileError
from tilewright.hls.frontends.procedures.numpy_functions import table


def check(case, turns, folder, *run, **options):
    function, dtypes = loaded(source_of(case), folder / "case.py").case, dtypes_of(case)
    seed = zlib.crc32(case.encode())
    for turn in turns:
        dtype = dtypes[(seed + turn) % len(dtypes)]
        assert_as_numpy(
            function, example_of(case, dtype, np.random.default_rng(seed + turn)), *run, **options
        )


@pytest.mark.parametrize("turns", tiered([[0], range(1, 13)], quick=1))
@pytest.mark.parametrize("case", LINES)
def test_in_the_model(case, turns, tmp_path):
    check(case, [turn for turn in turns if turn < len(dtypes_of(case))], tmp_path)


@pytest.mark.parametrize("case", tiered(sorted(LINES, key=lambda case: zlib.crc32(case.encode())), full=4))
def test_in_the_verilog(case, tmp_path):
    check(case, [0], tmp_path, flow.sim, simulator="icarus", stall=0.2)


def test_a_power_whose_type_depends_on_its_exponent_is_refused():
    def raised(v, k):
        return (v > 0) ** k

    assert raised(np.ones(3), 2).dtype != raised(np.ones(3), 3).dtype
    with pytest.raises(CompileError, match=r"(?s)test_numpy\.py:\d+.*int8 for an array of bool.*astype"):
        flow.build(raised, example={"v": np.ones(3), "k": 3})


def test_every_function_method_and_keyword_has_a_case():
    used, rows = uses(LINES), {}
    for name in (name for name in used if name.startswith(("np.", "math."))):
        if row := table.FUNCTIONS.get(function := eval(name, {"np": np, "math": math})):
            rows[function] = row, used[name] | used.get(name.removeprefix("np"), set())
    own = {function for function in table.FUNCTIONS if "formulas" not in getattr(function, "__module__", "")}
    assert own - rows.keys() == set()
    assert {f".{name}" for name in table.METHODS | table.ATTRIBUTES} - used.keys() == set()
    assert {f"UFUNC.{name}" for name in table.UFUNC_METHODS} - used.keys() == set()
    missing = {}
    for function, (row, keywords) in rows.items():
        parameters = inspect.signature(row[0] if isinstance(row, tuple) else row).parameters.values()
        if not isinstance(function, np.ufunc):
            missing[function] = {
                each.name for each in parameters if each.default is not each.empty
            } - keywords
    assert {function.__name__: names for function, names in missing.items() if names} == {}


def test_the_page_has_the_table():
    assert with_table(PAGE.read_text()) == PAGE.read_text(), "Run python tests/numpy_cases.py"


@pytest.mark.parametrize("first", tiered(range(0, 2000, 20), quick=2, full=5))
def test_random_programs_in_the_model(first, tmp_path):
    for seed in range(first, first + 20):
        assert_as_numpy(*random_arrays(seed, tmp_path))


@pytest.mark.parametrize("seed", tiered(range(200), full=4))
def test_random_programs_in_the_verilog(seed, tmp_path):
    assert_as_numpy(*random_arrays(seed, tmp_path), flow.sim, simulator="icarus", stall=0.3 * (seed % 2))
