"""What a function of whole arrays needs of the commands: complex data, sizes, tolerances and printing."""

import json
import runpy
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

from tilewright import flow
from tilewright.cli.commands import app
from tilewright.errors import InputError
from tilewright.hls import Index, Signed, procedure
from tilewright.sim import Illegal, Options, simulate_jobs
from tilewright.soc import StatusBits

N, M = Index(most=300), Index("columns", most=20)
WAVES = (np.random.default_rng(0).standard_normal((5, 2)) @ [1, 1j]).astype(np.complex64)


def turn(z):
    z += z.conj() + z
    return -z, z.real > 0


def add(a, b):
    a += b


def grow(x):
    return {"grown": np.exp(x), "twice": x + x}


@procedure
def rows(a: Signed(16)[N, M], b: Signed(16)[N]):
    return a.sum(axis=1) + b


def test_complex_arrays_and_flags_go_in_and_come_out_as_they_are(tmp_path):
    built = flow.build(turn, example={"z": WAVES})
    wanted = dict(zip(("y0", "y1"), turn(z := WAVES.copy()), strict=True)) | {"z": z}
    result = flow.sim(built, simulator="icarus")
    assert result.passed and json.dumps(flow.model(built).to_json())
    for name, array in wanted.items():
        assert result.outputs[name].dtype == array.dtype and np.array_equal(result.outputs[name], array)
    files = {"z": tmp_path / "z.cf32", "y0": tmp_path / "y0.npy", "y1": tmp_path / "y1.csv"}
    flow.write_outputs(built, result.outputs, files)
    assert all(np.array_equal(array, wanted[name]) for name, array in flow.read_inputs(built, files).items())
    flow.generate(built, tmp_path)
    driver = runpy.run_path(str(tmp_path / "turn_driver.py"))
    job = driver["make_job"]()
    assert np.array_equal(driver["unpack"]("z", driver["pack"]("z", z, job), job), z)


def test_sizes_follow_from_the_arrays_and_wrong_ones_are_refused_everywhere(tmp_path):
    a, b = np.arange(9, dtype=np.int32), np.ones(9, np.int32)
    built = flow.build(add, {"most_a": 4096, "most_b": "4096"}, example={"a": a[:4], "b": b[:4]})
    job = built.job({"a": a, "b": b}, {})
    jobs = [
        job,
        Illegal(job, {"b_size0": 8}),
        Illegal(job, {"a_size0": 4097, "b_size0": 4097}),
        built.job({}, {}),
    ]
    results = simulate_jobs(built, jobs, Options(simulator="icarus", stall=0.3))
    assert [result.problems for result in results] == [[]] * 4 and results[0].outputs["a"].tolist() == list(
        a + 1
    )
    assert [result.status for result in results[1:3]] == [StatusBits.REFUSED, StatusBits.ILLEGAL_SETTING]
    for inputs, message in [({"a": a}, "must equal"), ({"a": np.zeros(4097, np.int32)}, "from 1 to 4096")]:
        with pytest.raises(InputError, match=message):
            flow.model(built, inputs)
    assert "cut to the shape (2,)" in flow.model(built, {}, {"a_size0": 2, "b_size0": 2}).warnings[0]
    flow.generate(built, tmp_path)
    driver = runpy.run_path(str(tmp_path / "add_driver.py"))
    assert driver["make_job"](**driver["sizes_of"](a=a, b=b))["b_size0"] == 9
    with pytest.raises(ValueError, match="must equal"):
        driver["make_job"](**driver["sizes_of"](a=a, b=b[:3]))


def test_an_index_is_one_register():
    a, b = np.arange(6).reshape(2, 3), [10, 20]
    built = flow.build(rows)
    assert built.manifest["inputs"]["a"]["shape"] == ["N", "columns"]
    assert flow.model(built, {"a": a, "b": b}).outputs["y"].tolist() == rows(a, b).tolist() == [13, 32]
    assert flow.model(built, {}, {"N": 3}).outputs["y"].shape == (3,)
    with pytest.raises(InputError, match="input a gives N = 2"):
        flow.model(built, {"a": a, "b": [1]})
    with pytest.raises(InputError, match="Argument b must have shape"):
        rows(a, [1])
    with pytest.raises(InputError, match="An Index already bounds"):
        flow.build(rows, {"most_b": 400})


@pytest.mark.full
def test_an_inexact_output_passes_in_every_bench(tmp_path):
    built = flow.build(grow, example={"x": np.linspace(-2, 2, 64, dtype=np.float32)})
    found = flow.sim(built, simulator="icarus").to_json()
    assert found["passed"] and found["exactness"]["twice"] == {"bit_exact": True, "error": 0, "tolerance": 0}
    assert found["exactness"]["grown"]["error"] < found["exactness"]["grown"]["tolerance"] == 1e-4
    flow.generate(built, tmp_path)
    assert subprocess.run([sys.executable, tmp_path / "bench/run.py"], capture_output=True).returncode == 0


@pytest.mark.soak
@pytest.mark.parametrize(
    ("function", "parameters", "example"),
    [
        (grow, {}, {"x": np.linspace(-2, 2, 64, dtype=np.float32)}),
        (turn, {}, {"z": WAVES}),
        (add, {"most_a": 99_999, "most_b": 99_999}, {"a": np.arange(5), "b": np.arange(5)}),
    ],
)
def test_firmware_and_boards_take_such_functions(function, parameters, example):
    assert flow.soc(flow.build(function, parameters, example=example)).passed
    assert flow.sim(flow.build_board(function, "ulx3s", parameters, example=example)).passed


@pytest.mark.parametrize("command", ["model", "sim --simulator icarus"])
def test_what_a_function_prints_is_shown_once_and_bounded(command, tmp_path):
    (file := tmp_path / "talk.py").write_text(
        "def talk(n):\n    for i in range(n):\n        print(f'step {i}', '.' * 300)\n    return n\n"
    )
    line = [*command.split(), str(file), "--set"]
    assert CliRunner().invoke(app, [*line, "n=2"]).output.count("step 1") == 1
    result = CliRunner().invoke(app, [*line, "n=50", "--json"])
    printed = json.loads(result.stdout)["printed"]
    assert printed.startswith("step 0") and printed[10_000:] == "\n[5,440 more characters were printed]\n"
    assert "step 0" not in result.stderr
