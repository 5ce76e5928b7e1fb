"""The reference is the function itself, never decorated, on plain NumPy arrays."""

import re
import warnings
from collections import Counter

import numpy as np
import pytest
from random_kinds import Writer
from random_programs import loaded
from tiers import tiered

from tilewright import flow
from tilewright.errors import CompileError
from tilewright.hls import procedure
from tilewright.sim import Options, simulate_jobs

BATCH = 40
OF_HARDWARE = ("outgrew", "no integer of 64 bits", "infinite, where", "a shift up by more")
"""Faults for which Python needs no reason."""


def in_numpy(function, arrays, settings):
    """The results, or None if it raises; and whether NumPy warned."""
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        try:
            return function(**{name: a.copy() for name, a in arrays.items()}, **settings), bool(warned)
        except (ArithmeticError, TypeError, ValueError, IndexError):
            return None, True


def exactly(result):
    """Python compares integers and floats without rounding. Any NaN stands for any other."""
    return [value if value == value else "nan" for value in np.asarray(result).ravel().tolist()]


def check(seed, folder, counts):
    writer = Writer(seed)
    function = loaded(source := writer.source(), folder / f"drawn{seed}.py").drawn
    try:
        built = flow.build(procedure(function), clock=100)
    except CompileError as error:
        assert re.search("does not take|no `//`|Python raises|an integer|only integers", str(error)), source
        counts["refused"] += 1
        return None
    jobs = []
    for arrays, settings in map(writer.inputs, range(4 * seed, 4 * seed + 8)):
        wanted, warned = in_numpy(function, arrays, settings)
        outcome = built.design.model(job := built.job(arrays, settings))
        where = f"seed {seed}\n{source}{arrays} {settings}\n{outcome.fault}"
        jobs.append((job, outcome.fault))
        counts["faulted" if outcome.fault else "equal"] += 1
        if not outcome.fault:
            assert wanted is not None, where
            assert list(map(exactly, outcome.outputs.values())) == list(map(exactly, wanted)), where
        elif not warned and not any(text in outcome.fault[1] for text in OF_HARDWARE):
            # NumPy does not warn when a shift, a power or a sum with a flag overflows, or a float is out of range.
            assert "overflows" in outcome.fault[1] or "out of range for" in outcome.fault[1], where
            counts["unwarned"] += 1
    return built, jobs


@pytest.mark.parametrize("first", tiered(range(0, 4000, BATCH), quick=1, full=3))
def test_the_model_equals_numpy_or_faults_for_a_reason(first, tmp_path):
    counts = Counter()
    for seed in range(first, first + BATCH):
        check(seed, tmp_path, counts)
    assert counts["equal"] > 4 * BATCH and counts["refused"] < BATCH / 4, counts
    assert counts["unwarned"] < counts["equal"] / 10, counts


@pytest.mark.parametrize("seed", tiered(range(5000, 5200), quick=1, full=8))
def test_the_verilog_does_too(seed, tmp_path):
    built, jobs = next(filter(None, (check(each, tmp_path, Counter()) for each in range(seed, 9999, 200))))
    results = simulate_jobs(built, [job for job, _ in jobs], Options(simulator="icarus", stall=0.2))
    for (_, fault), result in zip(jobs, results, strict=True):
        assert result.problems == ([f"the job ended with an error at {fault[1]}"] if fault else [])
