"""Arrays that stay in memory: where they are placed, and that the Verilog reads and writes them rightly."""

import re

import numpy as np
import pytest
from random_arrays import random_arrays
from random_loops import procedure_of, random_loops, same
from random_runs import check
from tiers import tiered

from tilewright import flow
from tilewright.hls.backends.pipelined import nests, node, regular, residents, timing
from tilewright.hls.ir import form
from tilewright.hls.transforms import place
from tilewright.sim import Options, simulate_jobs
from tilewright.sim.options import BusError, Illegal
from tilewright.soc import StatusBits


@pytest.fixture
def crowded(monkeypatch):
    """Every array beyond registers is in memory, behind a cache so small that lines come and go."""
    monkeypatch.setattr(
        place,
        "belongs_in_memory",
        lambda program, buffer, *_: buffer.contents is None and buffer.type.width <= 64,
    )
    for name, value in {
        "LINE_BYTES": 32,
        "LEAST_LINE_WORDS": 2,
        "FEW_LINES": 2,
        "MANY_LINES": 2,
        "THREAD_LINES": 4,
    }.items():
        monkeypatch.setattr(residents, name, value)


def kinds(built):
    return {row["name"]: row["kind"] for row in built.design.report()["arrays"]}


@pytest.mark.parametrize("seed", tiered(range(300), quick=1, full=3))
def test_affine_loops(seed, crowded, monkeypatch, tmp_path):
    if seed % 4 > 1:
        monkeypatch.setattr(residents, "LONG_SWEEP", 0)
    procedure, parameters, inputs = random_loops(seed, tmp_path)
    built = flow.build(
        procedure, parameters, socket=["axi", "esp"][seed % 3 == 2 and parameters["bus"] <= 64]
    )
    result = flow.sim(built, inputs, simulator="icarus", stall=0.3 * (seed % 2))
    assert (result.problems, result.checked_against) == ([], "reference")


@pytest.mark.parametrize("first", tiered(range(0, 1000, 10), full=1))
def test_loops_that_depend_on_data_in_jobs_back_to_back(first, crowded, tmp_path):
    check(range(first, first + 4), tmp_path)


def checked(built, *given, **options):
    result = flow.sim(built, *given, simulator="icarus", **options)
    assert (result.problems, result.checked_against) == ([], "reference")
    return result


def test_only_what_is_needed_of_an_input_is_read(tmp_path):
    source = """
    def own(x: Signed(32)[16384], unused: Signed(32)[4096]):
        total = 0
        for i in range(16):
            total += int(x[i])
        return total
    """
    result = checked(built := flow.build(procedure_of(source, tmp_path)))
    assert result.cycles < 150 and result.bytes_read <= 512
    assert kinds(built) == {"x": "memory", "unused": "memory"}


def overwrite(x):
    for i in range(len(x)):
        x[i] = i


def test_an_array_that_is_overwritten_is_not_loaded():
    assert checked(flow.build(overwrite, example={"x": np.ones(100, np.int16)})).bytes_read == 0


def scatter(x, at):
    """Changes `x` in place, keeps a temporary, and reads back both where data say."""
    sums, y = np.zeros(40, np.int64), np.zeros(len(at), np.int16)
    for i in range(1, len(x)):
        x[i] = (int(x[i - 1]) + int(x[i])) >> 1
    for i in range(len(at)):
        sums[at[i] % 40] += x[at[i]]
    for i in range(len(at)):
        y[i] = sums[i] >> 6
    return y


def scattered(**options):
    rng = np.random.default_rng(0)
    example = {"x": rng.integers(-999, 999, 75, np.int16), "at": rng.integers(0, 75, 21, np.uint8)}
    return flow.build(scatter, example=example, **options)


@pytest.mark.parametrize(
    "case", tiered([("axi", 32), ("esp", 64), ("litex", 32), ("axi", 512)], quick=1, full=2)
)
def test_in_place_and_in_scratch_on_every_socket(case, crowded):
    socket, bus = case
    built = scattered(parameters={"bus": bus}, socket=socket)
    checked(built, stall=0.3)
    assert kinds(built) == {
        "x": "memory, scattered",
        "at": "memory",
        "y": "memory",
        "sums": "memory, scattered",
    }
    assert [tensor.name for tensor in built.design.inputs] == ["x", "at", "scratch"]


@pytest.mark.parametrize("error", tiered([BusError("read", 3), BusError("write", 2)], full=1), ids=str)
def test_a_bus_error_ends_the_job(error, crowded):
    result = flow.sim(scattered(), simulator="icarus", bus_error=error)
    assert result.passed, result.problems
    assert result.status == (StatusBits.READ_ERROR if error.channel == "read" else StatusBits.WRITE_ERROR)


def poke(x, at):
    y = np.ones(30, np.int8)
    for i in range(len(at)):
        x[at[i]] = 7
    return y


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_fault_writes_no_zeros_in_place_and_nothing_outside(in_memory, request):
    if in_memory:
        request.getfixturevalue("crowded")
    x = np.full(20, 3, np.int32)
    result = flow.sim(
        flow.build(poke, example={"x": x, "at": np.array([1, 25, 2], np.uint8)}), simulator="icarus"
    )
    assert len(result.problems) == 1 and result.counters["error_line"]
    assert not result.outputs["y"].any() and set(result.outputs["x"]) <= ({3, 7} if in_memory else {3})


def sharpen(frame):
    height, width = frame.shape
    y = np.empty((height, width), np.uint8)
    for i in range(height):
        for j in range(width):
            column = int(frame[max(i - 1, 0), j]) + int(frame[min(i + 1, height - 1), j])
            y[i, j] = (column + int(frame[i, max(j - 1, 0)]) + int(frame[i, min(j + 1, width - 1)])) >> 2
    return y


@pytest.mark.parametrize("height", tiered([4, 720], full=1))
def test_a_stencil_moves_each_byte_once(height, monkeypatch):
    monkeypatch.setattr(place, "LARGE_BITS", min(place.LARGE_BITS, 8 * height * 1280))
    frame = np.random.default_rng(0).integers(0, 256, (height, 1280), np.uint8)
    built = flow.build(sharpen, example={"frame": frame})
    result = flow.sim(built, simulator="icarus" if height < 9 else "verilator")
    assert result.problems == [] and kinds(built) == {"frame": "memory", "y": "memory"}
    assert result.bytes_read == result.bytes_written == frame.size and result.cycles < 1.1 * frame.size
    assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.02)


def gradient(a, x):
    rows, columns = a.shape
    residual, y = np.empty(rows, np.float32), np.empty(columns, np.float32)
    for i in range(rows):
        total = np.float32(0)
        for j in range(columns):
            total += a[i, j] * x[j]
        residual[i] = total
    for j in range(columns):
        total = np.float32(0)
        for i in range(rows):
            total += a[i, j] * residual[i]
        y[j] = total
    return y


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def test_a_large_matrix_is_walked_along_its_rows_both_times():
    built = flow.build(gradient, example={"a": floats(700, 900), "x": floats(900)})
    assert kinds(built)["a"] == "memory" and flow.model(built).predicted_cycles < 1.15 * 2 * 700 * 900


def fit(a, x):
    return a.T @ (a @ x)


def test_one_verilog_takes_any_sizes_and_refuses_those_that_disagree():
    built = flow.build(
        fit, {"most_a": "4096x4096", "most_x": 4096}, example={"a": floats(9, 9), "x": floats(9)}
    )
    jobs = [built.job({"a": floats(n, m), "x": floats(m)}, {}) for n, m in ((7, 5), (1, 1), (19, 70))]
    *results, wrong = simulate_jobs(
        built, [*jobs, Illegal(jobs[0], {"x_size0": 4})], Options(simulator="icarus")
    )
    assert [each.problems for each in (*results, wrong)] == [[]] * 4 and not wrong.bytes_written
    assert results[0].cycles < 3000 and results[2].predicted_cycles == pytest.approx(
        results[2].cycles, rel=0.05
    )


def tails(a, first):
    y, start = np.zeros(a.shape[1], np.int64), first & 7
    for j in range(a.shape[1]):
        total = j
        for i in range(start, a.shape[0]):
            total += int(a[i, j])
        y[j] = total
    return y


def test_columns_are_summed_along_rows_even_if_there_are_none(crowded):
    a = np.random.default_rng(0).integers(-99, 99, (5, 40), np.int8)
    built = flow.build(tails, example={"a": a, "first": 0})
    assert "interleave" in dict(built.design.forms())
    jobs = [built.job({"a": a}, {"first": first}) for first in (1, 5, 7)]
    assert [each.problems for each in simulate_jobs(built, jobs, Options(simulator="icarus"))] == [[]] * 3


def relax(x, limit):
    turns, total = 0, np.float32(100)
    y = np.zeros(len(x), np.float32)
    while total > limit:
        for i in range(len(x)):
            y[i] = x[i] * x[i]
        if turns & 1:
            for i in range(len(x)):
                x[i] = y[i] * y[i]
        total, turns = y[3] * y[5], turns + 1
    return turns


def test_long_nests_in_a_loop_are_pipelines_that_share_operators(monkeypatch):
    monkeypatch.setattr(nests, "LONG_NEST", 20)
    built = flow.build(relax, example={"x": np.full(20, 0.9, np.float32), "limit": 0.01})
    result = checked(built)
    assert result.outputs["y"] == 5 and result.cycles == pytest.approx(result.predicted_cycles, abs=6)
    assert len(built.design.node.compiled.flow.revisited) == 2 and "shared0" in built.verilog


def test_a_long_job_that_data_ends_is_modelled_from_samples(monkeypatch):
    built = flow.build(relax, example={"x": np.full(6000, 0.99999, np.float32), "limit": 0.01})
    monkeypatch.setattr(timing, "SAMPLED_STEPS", 7000)
    monkeypatch.setattr(regular, "MANY_STEPS", 1 << 40)
    whole = flow.model(built)
    monkeypatch.setattr(regular, "MANY_STEPS", 1000)
    monkeypatch.setattr(node, "Recording", type("Unused", (), {}))
    quick = flow.model(built)
    np.testing.assert_array_equal(quick.outputs["x"], whole.outputs["x"])
    assert quick.predicted_cycles == pytest.approx(whole.predicted_cycles, rel=0.02)


def test_a_value_keeps_its_name_in_the_verilog():
    text = flow.build(sharpen, example={"frame": np.zeros((8, 8), np.uint8)}).verilog
    assert re.search(r"\bp\d_column\b", text) and re.search(r"\bp\d_column_s\d+\b", text)


@pytest.mark.parametrize("first", tiered(range(0, 1000, 10)))
def test_random_programs_with_a_pipeline_for_each_nest(first, monkeypatch, tmp_path):
    monkeypatch.setattr(nests, "LONG_NEST", 0)
    monkeypatch.setattr(nests, "LONG_PLAIN_NEST", 0)
    check(range(first, first + 4), tmp_path)


@pytest.mark.parametrize("seed", tiered(range(200), full=2))
def test_random_array_programs(seed, crowded, monkeypatch, tmp_path):
    monkeypatch.setattr(form, "MOST_IN_REGISTERS", 2)
    monkeypatch.setattr(nests, "LONG_PLAIN_NEST", 0)
    function, example = random_arrays(seed, tmp_path)
    checked(flow.build(function, example=example), stall=0.3 * (seed % 2))


@pytest.mark.parametrize("first", tiered(range(0, 1000, 10), full=1))
def test_random_array_programs_by_the_shortcut(first, monkeypatch, tmp_path):
    monkeypatch.setattr(timing, "SAMPLED_STEPS", 9)
    for seed in range(first, first + 10):
        function, example = random_arrays(seed, tmp_path)
        built, outputs = flow.build(function, example=example), []
        for many in (0, 1 << 40):
            monkeypatch.setattr(regular, "MANY_STEPS", many)
            outputs.append(flow.model(built).outputs)
        assert same(*outputs), seed
