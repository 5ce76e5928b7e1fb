"""A budget: what the search gives for it, what it refuses, and that no choice changes a result."""

import re
import zlib
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from as_numpy import assert_as_numpy
from given_lanes import random_choices
from numpy_cases import LINES, dtypes_of, example_of, source_of
from random_arrays import random_arrays
from random_loops import random_loops, same
from random_programs import loaded
from tiers import tiered

from benchmarks import array_programs as programs
from tilewright import flow
from tilewright.errors import InputError
from tilewright.flow import clocking
from tilewright.hls import Float32, procedure, unroll
from tilewright.hls.backends.pipelined import operators
from tilewright.hls.budget import plan
from tilewright.synth import Synthesis

BUDGET = {"luts": 20_000, "dsps": 40, "brams": 60, "bus": 256}


def floats(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def cycles(built):
    return built.design.predict(built.design.job({}, {}))


SMALL = floats(a=(12, 64), b=(64, 26), c=(12, 26))


def test_more_budget_gives_fewer_cycles_and_each_design_fits_its_own():
    found = [cycles(flow.build(programs.scaled, {"bus": 256}, example=SMALL))]
    for budget in (BUDGET | {"dsps": 12}, BUDGET):
        built = flow.build(programs.scaled, budget, example=SMALL)
        assert all(built.design.estimate()[name] <= budget[name] for name in ("luts", "dsps", "brams"))
        found.append(cycles(built))
    assert found[0] > 3 * found[1] > 6 * found[2]


def test_the_search_gives_the_same_verilog_every_time():
    assert len({flow.build(programs.scaled, BUDGET, example=SMALL).verilog for _ in range(2)}) == 1


def test_a_design_does_not_depend_on_what_was_built_before_it():
    def add(a, b):
        return a + b

    def subtract(a, b):
        return a - b

    found = set()
    for functions in ([subtract], [add, subtract]):
        operators._compiled.cache_clear()
        found.add([flow.build(each, BUDGET, example=floats(a=8, b=8)).verilog for each in functions][-1])
    assert len(found) == 1


def test_the_estimate_does_not_depend_on_the_functions_name():
    def fill(a):
        return a * a

    def fill_cache(a):
        return a * a

    first, second = (flow.build(each, BUDGET, example=floats(a=8)).design for each in (fill, fill_cache))
    assert first.estimate() == second.estimate()


def test_a_design_that_synthesis_finds_over_its_budget_fails(tmp_path, monkeypatch):
    built = flow.build(programs.counts, {"luts": 5000}, example={"data": np.arange(40, dtype=np.uint8)})
    for luts, over in ((5000, None), (5500, "luts=5500 for a budget of 5000")):
        monkeypatch.setattr(
            clocking, "synthesize", lambda *_, luts=luts, **__: Synthesis(luts, target="xcup")
        )
        report = flow.run(built, tmp_path, simulator="icarus")
        assert report.sim.passed and report.passed == (not over)
    for text in (report.to_text(), (tmp_path / "report.html").read_text()):
        assert over in text and "-p luts=4454" in text


@pytest.mark.parametrize("budget", [{"luts": 500}, {"dsps": 1, "luts": 0}])
def test_a_budget_that_is_too_small_is_refused_with_one_that_works(budget):
    with pytest.raises(InputError, match=r"does not fit in luts=\d+") as refusal:
        flow.build(programs.scaled, budget, example=SMALL)
    works = {name: int(count) for name, count in re.findall(r"-p (\w+)=(\d+)", str(refusal.value))}
    assert works.keys() == budget.keys()
    assert flow.build(programs.scaled, works, example=SMALL).design.estimate()["luts"] <= works["luts"]


def test_a_hint_overrules_the_search():
    @procedure
    def hinted(x: Float32[512]):
        y = np.empty(512, np.float32)
        for i in unroll(range(512), by=2):
            y[i] = x[i] * x[i]
        return y

    assert flow.build(hinted, BUDGET).design.estimate()["dsps"] == 4


def test_the_report_has_lanes_shares_a_roofline_and_what_more_would_buy():
    built = flow.build(programs.scaled, BUDGET | {"dsps": 12}, example=SMALL)
    result, design = flow.model(built), built.design
    busiest = max(design.loops(), key=lambda row: row["share"])
    assert busiest["share"] > 0.8 and 0.1 < busiest["area"] < 1
    assert np.prod([row["lanes"] for row in design.loops()]) * busiest["steps"] >= 12 * 64 * 26
    assert busiest["steps"] <= 12 * 64 * 26 / 4
    speeds = {row["what"]: row["speed"] for row in design.budget()}
    assert speeds["Twice the DSPs"] > 1.5 > speeds["Twice the block RAMs"]
    assert [plot.title for plot in design.plots(design.job({}, {}), result.outputs)] == ["Roofline"]


@pytest.mark.full
def test_more_of_a_part_that_is_not_short_promises_nothing():
    def peaks(x, share=0.5):
        energy = np.diff(x.astype(np.int32) - int(x.mean())) ** 2
        smooth = np.convolve(energy, np.ones(8, np.int32), mode="same") // 8
        above = smooth > share * smooth.max()
        return (above[1:] & ~above[:-1]).sum(), smooth

    example = {"x": np.arange(256, dtype=np.int16) % 23}
    with pytest.raises(InputError) as refusal:
        flow.build(peaks, {"luts": 500, "dsps": 12}, example=example)
    least = int(re.search(r"-p luts=(\d+)", str(refusal.value))[1])
    rows = flow.build(peaks, {"luts": least, "dsps": 12}, example=example).design.budget()
    speeds = {row["what"]: row["speed"] for row in rows}
    assert speeds["Twice the DSPs"] == speeds["Twice the block RAMs"] == 1 < speeds["Twice the LUTs"]


@pytest.mark.full
def test_explore_sweeps_budgets(tmp_path):
    (file := tmp_path / "own.py").write_text("def own(a):\n    return a @ a.T\n")
    example, sweep = {"a": np.arange(128, dtype=np.int16).reshape(8, 16)}, {"luts": [6000], "dsps": [1, 4]}
    found = flow.explore(file, sweep, tmp_path / "sweep", example, prune=False, jobs=1).to_json()
    assert found["passed"] and found["best"]["dsps"] == 4
    assert [point["dsps"] for point in found["points"]] == [1, 4]


def test_the_report_blames_no_line_of_ours_and_a_load_that_has_ended_waits_for_nothing():
    built = flow.build(programs.scaled, example=floats(a=(8, 8), b=(8, 8), c=(8, 8)))
    stages = [stage for kernel in built.design.report()["kernels"] for stage in kernel["stages"]]
    assert {row["line"] for stage in stages for row in stage["operations"]} == {"built in"}
    result = flow.sim(built, simulator="icarus", timeline=True)
    load = next(track for track in result.timeline.tracks if track.name == "load_a")
    assert sum(load.states["waits for the bus"]) < result.cycles / 3


def test_a_matrix_that_two_statements_use_is_read_once():
    example = floats(a=(40, 410), x=410)
    built = flow.build(programs.normal, {"luts": 32_000, "brams": 20, "bus": 512}, example=example)
    assert cycles(built) < 1.5 * 40 * 410 / 16


def test_a_joined_pass_may_run_past_the_last_row_of_a_matrix_on_chip():
    example = floats(a=(48, 160), x=160)
    assert_as_numpy(programs.normal, example, flow.model, {"luts": 12_000, "dsps": 20, "bus": 128})


def layer(x, w):
    return x @ w


@pytest.mark.parametrize("rows", tiered([201, 64, 5], quick=1, full=2))
def test_the_lanes_of_a_sum_over_rows_in_memory_keep_the_bus_busy(rows):
    with random_choices(0), mock.patch.object(plan.Planner, "_best", four_by_two):
        built = flow.build(layer, {"luts": 10**6, "bus": 256}, example=floats(x=rows, w=(rows, 256)))
    result = flow.sim(built) if rows < 100 else flow.model(built)
    np.testing.assert_allclose(result.outputs["y"], layer(**floats(x=rows, w=(rows, 256))), atol=1e-4)
    assert getattr(result, "problems", []) == [] and result.predicted_cycles < 1.03 * rows * 256 / 8 + 900


def four_by_two(planner, room):
    """Four rows of the matrix at once, and two elements of each."""
    own = planner.searches[0]
    matrix = frozenset(each for each in own.model.buffers if each.name == "w")
    return own, replace(own.smallest(room), lanes=((2, 4),), in_memory=matrix)


@pytest.mark.parametrize("function", [programs.counts, programs.counts_by_loop])
def test_a_histogram_takes_many_bytes_a_clock(function):
    example = {"data": np.random.default_rng(0).integers(0, 200, 65536, np.uint8)}
    built = flow.build(function, BUDGET, example=example)
    assert flow.model(built).outputs["y"].tolist() == function(**example).tolist()
    assert cycles(built) < 4000


def either(a, b, first, steps):
    for _ in range(steps):
        if first:
            a += a * b
        else:
            b += a * b


def test_a_nest_that_a_branch_enters_again_waits_for_its_last_visit():
    example = floats(a=(2, 48), b=(2, 48)) | {"first": True, "steps": 3}
    assert_as_numpy(either, example, flow.sim, {"luts": 12_000, "bus": 256}, simulator="icarus")


def products(a, b, c):
    return (a @ b) @ c


@pytest.mark.full
@pytest.mark.parametrize(
    ("function", "example"),
    [(products, floats(a=(6, 64), b=(64, 50), c=(50, 61))), (programs.normal, floats(a=(14, 200), x=200))],
)
def test_the_verilog_fits_and_is_as_predicted(function, example):
    built = flow.build(function, budget := BUDGET | {"luts": 14_000}, example=example)
    result, stalled = flow.sim(built), flow.sim(built, stall=0.3)
    assert result.problems == stalled.problems == []
    assert abs(result.predicted_cycles / result.cycles - 1) < 0.05
    if function is products:
        area = flow.synth(built)
        assert area.luts <= budget["luts"] and area.dsps <= budget["dsps"] and area.brams <= budget["brams"]
        assert abs(built.design.estimate()["luts"] / area.luts - 1) < 0.15


@pytest.mark.parametrize("seed", tiered(range(1000), quick=6, full=20))
def test_random_choices_for_random_array_programs(seed, tmp_path):
    with random_choices(seed) as budget:
        assert_as_numpy(*random_arrays(seed, tmp_path), flow.model, budget)


@pytest.mark.parametrize("seed", tiered([72, *range(100, 600)], quick=8, full=20))
def test_random_choices_for_random_loops(seed, tmp_path):
    own, _, inputs = random_loops(seed, tmp_path)
    with random_choices(seed) as budget, np.errstate(all="ignore"):
        assert same(flow.model(flow.build(own, budget), inputs).outputs, own(**inputs))


@pytest.mark.parametrize("seed", tiered([34, 49, *range(len(LINES), 3 * len(LINES))], quick=2, full=20))
def test_random_choices_for_the_table_of_numpy(seed, tmp_path):
    case = list(LINES)[seed % len(LINES)]
    dtypes, turn = dtypes_of(case), zlib.crc32(case.encode()) + seed // len(LINES)
    example = example_of(case, dtypes[turn % len(dtypes)], np.random.default_rng(turn))
    with random_choices(seed) as budget:
        assert_as_numpy(loaded(source_of(case), tmp_path / "case.py").case, example, flow.model, budget)


@pytest.mark.parametrize("seed", tiered(range(200), full=3))
def test_random_choices_in_the_verilog(seed, tmp_path):
    with random_choices(seed) as budget:
        options = {"simulator": "icarus", "stall": 0.3 * (seed % 2)}
        assert_as_numpy(*random_arrays(seed, tmp_path), flow.sim, budget, **options)
