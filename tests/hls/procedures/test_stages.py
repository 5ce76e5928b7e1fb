"""Procedures among streams: once for each array, or as generators."""

from pathlib import Path

import numpy as np
import pytest
from packet_bench import built, check, words
from random_generators import generator_source
from random_loops import random_loops
from random_programs import loaded
from tiers import tiered

from benchmarks.examples import example
from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.hls import (
    Float32,
    Platform,
    Register,
    Signed,
    Stream,
    Unsigned,
    Video,
    gather,
    procedure,
    reduce,
    scatter,
    source,
    stream_design,
)
from tilewright.sim import Options, simulate_jobs
from tilewright.soc import Accelerator


def test_a_running_maximum_takes_6400_samples_in_8000_cycles():
    x = words(6400, bits=16)
    result = check(
        example("stages/running_maximum"), x, np.maximum.accumulate(x.reshape(-1, 64), 1).ravel(), stall=0
    )
    assert result.cycles <= 8000
    assert result.cycles == pytest.approx(result.predicted_cycles, rel=0.02)


@pytest.mark.parametrize("socket", ["axi", "plain"])
def test_a_deframer_takes_a_byte_a_clock(socket):
    design = flow.build(str(Path(__file__).parents[3] / "examples/stages/deframer.py"), socket=socket)
    # 0x31C3 is the check value of CRC-16/XMODEM.
    frame = [0x7E, 9, *b"123456789", 0x31, 0xC3]
    x = np.array([*frame, 0, *frame[:-1], 0xC4] * 100)
    result = check(design, x, [*b"123456789", 0x100, *b"123456789", 0x101] * 100, stall=0)
    assert result.cycles < len(x) + 16
    assert flow.sim(design, simulator="icarus", stall=0.5).passed


@procedure
def ordered(x: Signed(12)[24]):
    for i in range(1, 24):
        j = i
        while j and x[j - 1] > x[j]:
            x[j - 1], x[j] = x[j], x[j - 1]
            j -= 1


@procedure
def backwards(x: Signed(12)[40]):
    return x[::-1].copy()


def test_the_next_array_arrives_and_the_last_leaves_while_one_is_worked_on():
    x = words(2000)
    result = check(
        built(lambda x: scatter(backwards(gather(x, 40)))), x, x.reshape(-1, 40)[:, ::-1].ravel(), stall=0
    )
    assert result.cycles < 1.25 * len(x)


@pytest.mark.parametrize("port", [{}, {"lanes": 2}])
def test_an_array_that_is_changed_in_place_is_the_output(port):
    x = words(2, 72)
    check(
        built(lambda x: scatter(ordered(gather(x, 24))), **port),
        x,
        np.sort(x.reshape(2, -1, 24)).reshape(2, -1),
    )


@procedure
def weighed(a: Signed(12)[2, 3], scale: Signed(16), table: Signed(8)[3], least: Signed(9) = -5):
    rows = np.maximum(a.astype(np.int32) @ table.astype(np.int32), least)
    return {"rows": rows, "total": int(rows.sum()) * scale}


def test_scalar_streams_constants_registers_and_several_outputs():
    def graph(x):
        return dict(
            weighed(gather(gather(x, 3), 2), reduce(x, 6), [1, -2, 3], Register("least", -9, 9)).items()
        )

    x = words(60)
    rows = np.maximum(x.reshape(-1, 2, 3) @ [1, -2, 3], 7)
    check(built(graph), x, {"rows": rows, "total": rows.sum(1) * x.reshape(-1, 6).sum(1)}, {"least": 7})


def test_video_keeps_its_marks():
    x = words(2, 3, 80)
    design = built(lambda x: scatter(backwards(gather(x, 40))), Video(Signed(12)))
    check(design, x, x.reshape(2, 3, 2, 40)[..., ::-1].reshape(x.shape))


@procedure
def looked_up(x: Unsigned(4)[4]):
    return np.array([10, 20, 30], np.uint8)[x]


def test_a_fault_gives_zeros_for_its_array_and_its_line_in_a_register():
    x = np.array([0, 1, 2, 0, 1, 9, 1, 1, 2, 2, 1, 0])
    result = flow.sim(
        built(lambda x: scatter(looked_up(gather(x, 4))), Unsigned(4)), {"x": x}, simulator="icarus"
    )
    assert result.outputs["y"].tolist() == [10, 20, 30, 10, 0, 0, 0, 0, 30, 30, 20, 10]
    assert result.counters["looked_up_error_line"] == looked_up.function.__code__.co_firstlineno + 2
    assert len(result.problems) == 1
    assert "the job ended with an error at test_stages.py" in result.problems[0]


@pytest.mark.parametrize("seed", tiered(range(150), quick=2, full=4))
def test_random_loops_as_stages(seed, tmp_path):
    program, _, inputs = random_loops(seed, tmp_path)
    type = program.types["a"]
    rows = {name: np.concatenate([array, array[::-1], array]) for name, array in inputs.items()}
    streams = [source(name, type.scalar[type.dims[1:]] if type.dims[1:] else type.scalar) for name in "ab"]
    outputs = program(*(gather(each, type.dims[0]) for each in streams))
    design = stream_design("dut", {name: scatter(each) for name, each in outputs.items()}, Platform())
    try:
        with np.errstate(all="ignore"):
            runs = [
                program(*pair) for pair in zip(*(np.split(each, 3) for each in rows.values()), strict=True)
            ]
        flow.model(Accelerator(design), rows)
    except (InputError, OverflowError):
        pytest.skip("this data makes a fault")
    result = flow.sim(Accelerator(design), rows, simulator="icarus", stall=0.3 * (seed % 2))
    assert (result.passed, result.problems) == (True, [])
    for actual, expected in zip(result.outputs.values(), zip(*runs, strict=True), strict=True):
        np.testing.assert_array_equal(actual, np.concatenate(expected))


@procedure
def run_lengths(x: Stream[Unsigned(2)]) -> dict(value=Unsigned(2), count=Unsigned(4)):
    value, count = next(x), 1
    for token in x:
        if token == value and count < 15:
            count += 1
        else:
            yield {"value": value, "count": count}
            value, count = token, 1
    yield {"value": value, "count": count}


def test_a_generator_runs_once_for_each_packet_and_may_yield_after_it():
    design, packets = flow.build(run_lengths), [[1, 1, 2], [2], [3] * 20 + [0]]
    jobs = [design.job({"x": np.array(each)}, {}) for each in packets]
    results = simulate_jobs(design, jobs, Options(simulator="icarus", stall=0.4))
    assert [(r.problems, r.checked_against) for r in results] == [([], "reference")] * 3
    assert [r.outputs["count"].tolist() for r in results] == [[2, 1], [1], [15, 5, 1]]
    assert list(run_lengths([1, 1])) == [{"value": 1, "count": 2}]
    assert "x_last" in flow.build(run_lengths, socket="plain").manifest["ports"]


@procedure
def smoothed(x: Stream[Float32], weight: Float32 = 0.25):
    level = np.float32(0)
    for sample in x:
        level += weight * (sample - level)
        yield level


def test_floats_and_registers():
    result = flow.sim(smoothed, {"x": words(50).astype(np.float32)}, {"weight": 0.5}, simulator="icarus")
    assert (result.passed, result.problems, result.checked_against) == (True, [], "reference")


@pytest.mark.parametrize("seed", tiered(range(600), quick=4, full=12))
def test_random_generators_yield_what_python_does(seed, tmp_path):
    program, rng = loaded(generator_source(seed), tmp_path / "drawn.py").drawn, np.random.default_rng(seed)
    design = flow.build(program, clock=[60, 250, 300][seed % 3])
    jobs = [design.job({"x": rng.integers(0, 256, n)}, {"level": n}) for n in (60, 1, 23)]
    for job, result in zip(
        jobs, simulate_jobs(design, jobs, Options(simulator="icarus", stall=0.4 * (seed % 2))), strict=True
    ):
        expected, raised = [], False
        try:
            for token in program.function(iter(job.inputs["x"].tolist()), job.settings["level"]):
                expected.append(int(token))
        except (AssertionError, RuntimeError):
            raised = True
        assert result.outputs["y"].tolist() == expected
        assert len(result.problems) == raised


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (
            lambda x: backwards(x),
            r"Argument x of backwards is a Signed\(12\)\[40\], and is given a Signed\(12\).*gather\(x, 40\)",
        ),
        (lambda x: backwards(gather(x * 2, 40)), r"is given a Signed\(13\)\[40\]"),
        (lambda x: run_lengths(x), r"Argument x of run_lengths is a Unsigned\(2\)"),
        (lambda x: weighed(gather(gather(x, 3), 2), 1, [1, 2]), r"table of weighed has the shape \(2,\)"),
    ],
)
def test_arguments_must_fit(graph, message):
    with pytest.raises(CompileError, match=f"(?s){message}"):
        built(graph)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("yield len(x)", "A stream has no length"),
        ("yield sum(x)", "A stream has no length"),
        ("yield x[0]", "own.py:6"),
        ("yield 1\n    yield 1, 2", "Every `yield` gives one real number, or the same tuple"),
        ("yield 1\n    return 2", "must give its results with `yield`"),
        ("return next(x)", "A procedure that yields loops over one stream"),
        ("helper()\n    yield 1", "The generator helper has no hardware here"),
        ("counted = enumerate(x)\n    yield 1", "counted would be an iterator"),
    ],
)
def test_refusals(tmp_path, body, message):
    source = "from tilewright.hls import *\ndef helper():\n    yield 1\n"
    source += f"@procedure\ndef own(x: Stream[Unsigned(8)]):\n    {body}\n"
    with pytest.raises(CompileError, match=message):
        flow.build(loaded(source, tmp_path / "own.py").own)
