import numpy as np
import pytest

from tilewright import flow
from tilewright.errors import InputError
from tilewright.sim import Illegal, Options, simulate, simulate_jobs

UNALIGNED = {"a_address": 0x0FF8, "b_address": 0x10_0004, "c_address": 0x20_0FFC}


@pytest.fixture(scope="module")
def gemm():
    return flow.build("gemm")


def job(accelerator, m, n, k, seed=0, **settings):
    return accelerator.design.job({}, {"m": m, "n": n, "k": k, **settings}, seed=seed)


def passed(accelerator, jobs, **options):
    results = simulate_jobs(accelerator, jobs, Options(**options))
    assert [result.problems for result in results] == [[]] * len(jobs)
    assert all(result.passed for result in results)
    return results


def exact_product(a, b):
    """In Python's own integers, so that nothing can wrap before the end."""
    return ((a.astype(object) @ b.astype(object) + 2**31) % 2**32 - 2**31).astype(np.int32)


def awkward_jobs(accelerator):
    element = accelerator.design.inputs[0].type
    lowest = {"a": np.full((3, 9), element.low), "b": np.full((9, 5), element.low)}
    return [
        job(accelerator, 5, 19, 3),
        job(accelerator, 1, 1, 1, b_transposed=1),
        job(accelerator, 5, 19, 3, b_transposed=1, **UNALIGNED),
        job(accelerator, 3, 2, 70, a_stride=292, b_stride=20, c_stride=12, **UNALIGNED),
        accelerator.design.job(lowest, {}),
    ]


@pytest.mark.parametrize("transposed", [0, 1])
def test_one_tile_is_close_to_the_multipliers_limit(gemm, transposed):
    (result,) = passed(gemm, [job(gemm, 64, 64, 64, b_transposed=transposed)])
    assert result.cycles <= 17_250
    assert (result.bytes_read, result.bytes_written) == (32_768, 16_384)
    assert 0 < result.counters["load_stall_cycles"] < result.cycles - 16_384


@pytest.mark.parametrize("simulator", ["verilator", "icarus"])
@pytest.mark.parametrize("stall", [0, 0.5])
def test_awkward_jobs_back_to_back(gemm, simulator, stall):
    jobs = awkward_jobs(gemm)
    for each, result in zip(jobs, passed(gemm, jobs, simulator=simulator, stall=stall), strict=True):
        assert np.array_equal(result.outputs["c"], exact_product(**each.inputs))


@pytest.mark.full
def test_prediction_holds_whichever_process_is_the_limit(gemm):
    shapes = [
        (100, 70, 65),
        (300, 200, 2),
        (2, 300, 200),
        (600, 1, 130),
        (1, 1, 4096),
        (4096, 3, 2),
        (2, 4096, 3),
    ]
    jobs = [job(gemm, *shape, b_transposed=transposed) for shape in shapes for transposed in (0, 1)]
    for result in passed(gemm, jobs):
        assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.02)


@pytest.mark.parametrize("latency", [1, 200])
def test_prediction_follows_the_memory_latency(gemm, latency):
    (result,) = passed(gemm, [job(gemm, 20, 70, 130)], mem_latency=latency)
    assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.02)


def test_a_zero_or_oversized_dimension_is_refused_and_the_next_job_runs(gemm):
    good = job(gemm, 5, 19, 3)
    bad = [Illegal(good, {name: value}) for name in "mnk" for value in (0, 65_536 + 3)]
    results = passed(gemm, [*bad, good])
    assert [result.bytes_written for result in results[:-1]] == [0] * len(bad)


@pytest.mark.parametrize(
    "parameters",
    [
        {"dtype": "int8", "macs": 6, "tile": 7, "bus": 32},
        pytest.param(
            {"dtype": "int16", "macs": 32, "tile": 24, "bus": 512, "address_bits": 40}, marks=pytest.mark.full
        ),
        pytest.param({"macs": 1, "tile": 1, "bus": 32, "max_size": 80}, marks=pytest.mark.full),
        pytest.param({"dtype": "int8"}, marks=pytest.mark.full),
        pytest.param({"macs": 7, "tile": 20, "bus": 256}, marks=pytest.mark.full),
        pytest.param({"macs": 64, "tile": 16, "bus": 32}, marks=pytest.mark.full),
        pytest.param({"dtype": "int16", "macs": 100, "tile": 100, "bus": 128}, marks=pytest.mark.full),
        pytest.param({"dtype": "int8", "macs": 1024, "tile": 128, "bus": 512}, marks=pytest.mark.soak),
    ],
    ids=lambda parameters: "-".join(map(str, parameters.values())),
)
def test_other_builds(parameters):
    accelerator = flow.build("gemm", parameters)
    jobs = [*awkward_jobs(accelerator), *(job(accelerator, 17, 51, 29, b_transposed=t) for t in (0, 1))]
    for result in passed(accelerator, jobs):
        assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.03, abs=20)
    passed(accelerator, jobs[:5], stall=0.5)


@pytest.mark.full
def test_the_naive_baseline_overlaps_nothing():
    naive = flow.build("gemm", {"naive": True, "tile": 16})
    (result,) = passed(naive, [job(naive, 32, 32, 32)])
    assert result.macs == 1
    assert result.cycles > 32**3 + (result.bytes_read + result.bytes_written) // 8
    assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.03)


def test_a_wrong_multiplier_is_caught(gemm):
    assert " * " in gemm.verilog
    broken = "\n".join(
        line if "(*" in line else line.replace(" * ", " + ") for line in gemm.verilog.splitlines()
    )
    assert (
        simulate(gemm, job(gemm, 5, 19, 3), Options(simulator="icarus"), verilog=broken).mismatches == 5 * 19
    )


def test_area(gemm):
    area = flow.synth(gemm).to_json()
    assert area["luts"] <= 4_500
    assert area["ffs"] <= 5_000
    assert area["dsps"] == 48
    assert {buffer["kind"] for buffer in gemm.design.report()["buffers"]} == {"block RAM"}
    assert area["brams"] > 0


@pytest.mark.full
@pytest.mark.parametrize(
    ("parameters", "least"), [({}, 0.99), ({"dtype": "int8", "macs": 256, "bus": 128}, 0.95)]
)
def test_utilization_on_a_large_job(parameters, least):
    accelerator = flow.build("gemm", parameters)
    for result in passed(accelerator, [job(accelerator, 256, 256, 256, b_transposed=t) for t in (0, 1)]):
        assert result.utilization >= least


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"bus": 48}, "32, 64, 128, 256 or 512"),
        ({"macs": 0}, "macs"),
        ({"naive": True, "macs": 4}, "one MAC"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(InputError, match=message):
        flow.build("gemm", parameters)


@pytest.mark.parametrize("stall", [0, 0.4])
def test_a_fast_clock_gives_slow_block_ram_a_register(stall):
    built = flow.build("gemm", {"dtype": "int8", "macs": 64}, target="ecp5", clock=125)
    assert [node.name for node in built.design.graph.nodes if node.plan and node.plan.staged] == ["plm_c"]
    result = flow.sim(built, None, {"m": 5, "n": 19, "k": 9}, simulator="icarus", stall=stall)
    assert result.passed and (stall or abs(result.cycles - result.predicted_cycles) <= 3)
