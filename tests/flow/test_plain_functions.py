"""A function with no decorator, whose types and shapes come from example data, in every command."""

import functools
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from tilewright import flow
from tilewright.cli.commands import app
from tilewright.errors import InputError
from tilewright.hls import Signed, procedure

ESP_MOCK = Path(__file__).parents[1] / "soc/esp_mock"
SOURCE = """
def shift(a, b, gain, steps=2, mode=None):
    for _ in range(steps):
        for i in range(1, len(a)):
            a[i] = a[i - 1] * gain + b[i]
"""
A, B = np.random.default_rng(0).standard_normal((2, 7), np.float32)


def shift(a, b, gain, steps=2, mode=None):
    for _ in range(steps):
        for i in range(1, len(a)):
            a[i] = a[i - 1] * gain + b[i]


def bump(a, by):
    for i in range(1, len(a)):
        a[i] += by
    return a[0]


def copied(x):
    return x


def shifted(gain=0.5, steps=2):
    shift(a := A.copy(), B, gain, steps)
    return a


@pytest.fixture
def tilewright(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "heat.py").write_text(SOURCE)
    np.save("a.npy", A.astype(">f4"))
    np.save("b.npy", B)

    def run(line, status=0):
        result = CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout)

    return run


DATA = "--in a=a.npy --in b=b.npy --set gain=0.5"


def test_the_commands_take_their_types_from_the_example(tilewright, tmp_path):
    listed = tilewright(f"list heat.py {DATA}")
    assert listed["registers"]["gain"]["float"] == "Float64"
    assert [listed["registers"]["steps"][key] for key in ("width", "signed", "default")] == [32, True, 2]
    assert listed["outputs"]["a"]["in_place"] and listed["outputs"]["a"]["address"] == "a_address"
    assert "a: Float32[7]" in tilewright(f"list heat.py:shift {DATA} --ir")["forms"][0]["text"]
    tilewright(f"model heat.py {DATA} --set steps=3 --out a=model.npy")
    assert np.array_equal(np.load("model.npy"), shifted(steps=3))
    found = tilewright(
        f"sim heat.py {DATA} --simulator icarus --stall 0.3 --set a_address=0x804 --out a=sim.npy"
    )
    assert found["exactness"] == {"a": {"bit_exact": True, "error": 0, "tolerance": 0}}
    assert np.array_equal(np.load("sim.npy"), shifted())
    (tmp_path / "job.toml").write_text('[settings]\ngain = 0.5\n[inputs]\na = "a.npy"\nb = "b.npy"\n')
    tilewright("generate heat.py --config job.toml -o ip")
    assert "| `a` | out, in place |" in (tmp_path / "ip/shift.md").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model heat.py --in a=a.npy", "lacks b, gain. Give an array as --in b=FILE.npy"),
        (f"model heat.py {DATA} --set step=3", "no argument 'step'. Did you mean steps?"),
        (f"generate heat.py {DATA} --set a_address=8 -o ip", "no argument 'a_address'"),
        (f"model heat.py {DATA} --set a=3", "both as an input and as a setting"),
        (f"model heat.py {DATA} --out a=a.npy", "input"),
        (f"model heat.py {DATA} -p most_a=4", "at least most_a=7"),
        (f"model heat.py {DATA} -p most_a=8x8", "a bound for each axis"),
        (f"model heat.py {DATA} -p most_gain=8", "no parameter 'most_gain'"),
        ("generate gemm --in a=a.npy -o ip", "gemm has types of its own"),
        ("list --set a=1", "need a function"),
    ],
)
def test_a_command_refuses_what_it_cannot_use(tilewright, line, message):
    assert message in tilewright(line, 2)["error"]


def test_a_file_of_several_functions_needs_a_name(tilewright, tmp_path):
    (tmp_path / "shift.py").write_text(f"{SOURCE}\ndef example(rng): ...\ndef _own(): ...")
    assert "shift, example. Name one, as in shift.py:shift" in tilewright(f"list shift.py {DATA}", 2)["error"]


def test_python_gives_a_function_its_arguments_in_any_of_three_ways():
    a = A.copy()
    built = flow.build(SimpleNamespace(py_func=shift), example={"a": a, "b": B, "gain": 0.5})
    a[:] = 0
    assert np.array_equal(flow.model(built).outputs["a"], shifted())
    assert np.array_equal(flow.model(built, {"gain": 2.0}).outputs["a"], shifted(2.0))
    for job in [({"a": A, "b": B}, {"gain": 0.25}), ({"a": A, "b": B, "gain": 0.25},)]:
        assert np.array_equal(flow.model(shift, *job).outputs["a"], shifted(0.25))
    assert flow.model(built, {"a": A}).warnings == ("Input b was not given, and is the example's.",)
    for inputs, message in [
        ({"a": A.astype(float)}, "holds float64, and shift was built for float32"),
        ({"a": A[:3]}, "most_a=7"),
        ({"steps": 0.5}, "takes an integer"),
        ({"mode": 1}, "no input 'mode'"),
    ]:
        with pytest.raises(InputError, match=message):
            flow.model(built, inputs)


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "i4", "q", "u8", "f2", ">f4", "f8"])
def test_an_array_keeps_its_dtype_and_its_order(dtype):
    x = np.asfortranarray((np.arange(6).reshape(2, 3) * 7 % 4).astype(dtype))
    y = flow.model(copied, {"x": x}).outputs["y"]
    assert y.dtype == x.dtype.newbyteorder("=") and np.array_equal(x, y)


@pytest.mark.parametrize(
    ("value", "width"),
    [
        (True, 1),
        (-3, 32),
        (1 << 31, 64),
        (1 << 63, 64),
        (0.1, 64),
        (np.float32(0.1), 32),
        (np.array(7, "i2"), 16),
    ],
)
def test_a_scalar_is_a_register_of_its_own_type(value, width):
    built = flow.build(copied, example={"x": value})
    assert built.manifest["registers"]["x"]["width"] == width
    assert value == 1 << 63 or flow.model(built).outputs["y"] == value


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("edge", "neither an array nor a number"),
        (1 << 64, "at most 64 bits"),
        (np.zeros(0), "no elements"),
        (np.array(["a"]), "Give bool"),
        (np.ma.masked_equal([1, 2], 1), "masked values"),
        ([[1], [1, 2]], "differ in length"),
        (1j, "a register is real"),
    ],
)
def test_an_example_that_has_no_hardware_is_refused(value, message):
    with pytest.raises(InputError, match=message):
        flow.build(copied, example={"x": value})


def test_defaults_that_are_no_numbers_are_constants_and_kept_names_are_changed():
    def pick(x, kind=np.int16, places=(2, 0), end=1, *, cycles=2, n=3, N=4):
        return kind(x[places[0]]) + end + cycles * n * N

    built = flow.build(pick, example={"x": np.arange(3, dtype=np.int8), "kind": np.int16})
    assert {"end_in", "cycles_in", "n", "N_in"} < set(built.manifest["registers"])
    result = flow.sim(built, {}, {"end": 10}, simulator="icarus")
    assert result.passed and result.outputs["y"] == 36


def test_a_procedure_that_returns_nothing_changes_its_arguments():
    @procedure
    def clear(a: Signed(8)[3], b: Signed(8)[3]):
        a[1] = b[0]

    @procedure
    def cleared(a: Signed(8)[3]):
        a[1] = 0
        return a

    a, b, items = np.array([1, 2, 3]), np.broadcast_to(np.int8(9), 3), [1, 2, 3]
    assert cleared(a).tolist() == [1, 0, 3] and a.tolist() == [1, 2, 3]
    assert clear(a, b) is clear(items, b) is None and a.tolist() == items == [1, 9, 3]
    assert flow.model(clear, {"a": [1, 2, 3], "b": b}).outputs["a"].tolist() == [1, 9, 3]


@functools.cache
def bumping(**choices):
    return flow.build(bump, example={"a": np.arange(5, dtype=np.int64), "by": 3 << 32}, **choices)


BUMPED = [0, *(n + (3 << 32) for n in range(1, 5))]


def compiles(source, *flags):
    subprocess.run(
        ["cc", "-std=c99", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", *flags, source], check=True
    )


def test_esp_runs_in_place_with_a_register_of_two_words(tmp_path):
    result = flow.sim(built := bumping(socket="esp"), simulator="icarus", stall=0.3)
    assert result.passed and result.outputs["a"].tolist() == BUMPED
    flow.generate(built, tmp_path)
    assert '<param name="by_high"' in (tmp_path / "bump_rtl/hw/bump.xml").read_text()
    test = (tmp_path / "bump_rtl/sw/baremetal/bump.c").read_text()
    assert "data_a.values" in test and "!= data_a_after.words" in test
    compiles(tmp_path / "bump_rtl/sw/baremetal/bump.c", f"-I{ESP_MOCK}")


def test_the_exported_bench_and_the_python_driver_work_in_place(tmp_path):
    flow.generate(bumping(), tmp_path)
    run = subprocess.run([sys.executable, tmp_path / "bench/run.py"], capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    compiles(tmp_path / "bump.c")
    exec((tmp_path / "bump_driver.py").read_text(), driver := {})
    job = driver["make_job"](**driver["sizes_of"](a=np.arange(5)))
    assert driver["unpack"]("a", driver["pack"]("a", np.arange(5), job), job).tolist() == list(range(5))


@pytest.mark.soak
@pytest.mark.parametrize("socket", ["axi", "litex"])
def test_firmware_runs_in_place(socket):
    result = flow.soc(bumping(socket=socket))
    assert result.passed and result.outputs["a"].tolist() == BUMPED


@pytest.mark.soak
def test_a_board_runs_in_place():
    result = flow.sim(flow.build_board(bump, "ulx3s", example={"a": np.arange(5), "by": 3 << 32}))
    assert result.passed and result.outputs["a"].tolist() == BUMPED


@pytest.mark.soak
def test_a_sweep_takes_the_example(tilewright):
    found = tilewright(f"explore heat.py {DATA} -p bus=32,64 --max-luts 0 -j 1 -o sweep", 1)
    assert [point["status"] for point in found["points"]] == ["pruned"] * 2


def test_arrays_may_have_names_that_differ_only_in_case():
    def mix(A, a, Y):
        a[0] = A[0]
        return Y

    built = flow.build(mix, example={"A": np.arange(2) + 5, "a": np.arange(2), "Y": np.arange(2)})
    assert {"A_address", "a_in_address", "Y_address", "y_out_address"} < set(built.manifest["registers"])
    assert flow.sim(built, simulator="icarus").outputs["a"].tolist() == [5, 1]


def spill(a, unread):
    kept = np.empty(400, np.int32)
    for i in range(len(a)):
        kept[i * 99] = a[i]
    for i in range(len(a)):
        a[i] = kept[(len(a) - 1 - i) * 99]


@pytest.mark.parametrize(
    "way", ["axi", "esp", *(pytest.param(way, marks=pytest.mark.soak) for way in ("soc", "litex", "board"))]
)
def test_scratch_memory_and_an_input_that_is_never_read(way, tmp_path, monkeypatch):
    monkeypatch.setattr("tilewright.hls.transforms.place.MOST_BITS", 1000)
    example = {"a": np.arange(5, dtype=np.int32), "unread": np.ones(3, np.int8)}
    if way == "board":
        result = flow.sim(flow.build_board(spill, "ulx3s", {"bus": 32}, example=example))
    else:
        built = flow.build(spill, example=example, socket="axi" if way == "soc" else way)
        assert built.manifest["inputs"]["scratch"]["scratch"]
        result = (
            flow.soc(built) if way in ("soc", "litex") else flow.sim(built, simulator="icarus", stall=0.3)
        )
    assert result.passed and result.outputs["a"].tolist() == [4, 3, 2, 1, 0] and not result.warnings
    if way == "axi":
        flow.generate(built, tmp_path)
        assert (
            subprocess.run([sys.executable, tmp_path / "bench/run.py"], capture_output=True).returncode == 0
        )
    elif way == "esp":
        flow.generate(built, tmp_path)
        compiles(tmp_path / "spill_rtl/sw/baremetal/spill.c", f"-I{ESP_MOCK}")
