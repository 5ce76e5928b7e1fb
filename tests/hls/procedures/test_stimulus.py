"""A pass says what data it was on."""

import json
import subprocess
import sys

import pytest
from random_programs import loaded

from tilewright import flow
from tilewright.flow.text import simulation

SOURCE = """\
import math
import numpy as np
from tilewright.hls import *
TABLE = np.arange(100) + 5
@procedure
def own(x: {}[24]):
    y = np.zeros(24, np.int32)
    for i in range(24):
        {}
    return y
"""


def built(tmp_path, line, type="Unsigned(8)"):
    return flow.build(loaded(SOURCE.format(type, line), tmp_path / "own.py").own, clock=50)


def run_bench(folder):
    return subprocess.run([sys.executable, "bench/run.py"], cwd=folder, capture_output=True, text=True)


def test_sim_says_that_it_took_tamer_data_and_which_line_can_fault(tmp_path):
    result = flow.sim(built(tmp_path, "y[i] = TABLE[x[i]]"), simulator="icarus")
    assert result.passed and result.to_json()["data"] == {"x": "random, from 0 to 63 (seed 0)"}
    assert 40 < result.outputs["y"].max() <= 68
    text = simulation(result)
    assert "x is random, from 0 to 63" in text and "fails at own.py:9: subscript out of range" in text


@pytest.mark.parametrize(
    ("type", "line", "data"),
    [
        ("Unsigned(2)", "y[i] = 100 // x[i]", "x is random, from 1 to 3."),
        ("Float32", "y[i] = math.sqrt(x[i]) * 99", "x is random, positive."),
        (
            "Signed(8)",
            "y[i] = x[i]; assert not i or x[i - 1] <= x[i]",
            "x is random, from 1 to 127, ascending.",
        ),
    ],
)
def test_other_data_is_tried(tmp_path, type, line, data):
    assert flow.model(built(tmp_path, line, type)).warnings[0].endswith(data)


def test_data_that_would_have_to_be_all_zeros_is_no_pass(tmp_path):
    design = built(tmp_path, "assert x[i] == 0")
    result = flow.sim(design, simulator="icarus")
    assert not result.passed and "own.py:9: assertion failed" in result.problems[0]
    assert "--in x=FILE" in result.warnings[0]
    flow.generate(design, tmp_path / "out")
    assert (run := run_bench(tmp_path / "out")).returncode == 1 and "own.py:9" in run.stdout


def test_tamer_data_that_gives_only_zeros_is_no_pass(tmp_path):
    assert not flow.sim(built(tmp_path, "y[i] = x[i] * x[i] >> 15", "Signed(16)"), simulator="icarus").passed


def test_the_exported_bench_says_that_its_data_is_tamer(tmp_path):
    flow.generate(built(tmp_path, "y[i] = TABLE[x[i]]"), tmp_path)
    assert (run := run_bench(tmp_path)).returncode == 0 and "x is random, from 0 to 63" in run.stdout


def test_outputs_that_are_all_zeros_are_pointed_out(tmp_path):
    result = flow.sim(built(tmp_path, "y[i] = x[i] >> 7"), {"x": range(24)}, simulator="icarus")
    assert result.data == {"x": "as given"} and "Every output is 0" in result.warnings[0]


def test_the_exported_bench_fails_if_it_expects_nothing(tmp_path):
    flow.generate(built(tmp_path, "y[i] = x[i]"), tmp_path)
    job = json.loads((path := tmp_path / "bench/job.json").read_text())
    path.write_text(json.dumps(job | {"expected": {}}))
    assert (run := run_bench(tmp_path)).returncode == 1 and "expects no output" in run.stdout
