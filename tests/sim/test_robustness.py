"""Every shipped design survives what a real system does to it.

Under Icarus every register and RAM powers up as X, and an X on a valid output fails the run.
"""

import re

import numpy as np
import pytest
from planting import plant
from small_jobs import RAGGED, assert_passed, native, small_job
from tiny_designs import adder_design, copy_design

from tilewright import flow
from tilewright.errors import InputError
from tilewright.sim import Aborted, BusError, Misframed, Options, simulate, simulate_jobs
from tilewright.soc import Accelerator, StatusBits
from tilewright.soc.axi.control import JobControl

STREAMS = ("farrow", "fir", "fft", "dft", "color_detect")
FULL = pytest.mark.full


def designs(names, *quick):
    return pytest.mark.parametrize("name", [pytest.param(n, marks=[] if n in quick else FULL) for n in names])


ALL = list(flow.list_designs())
MEMORY = [name for name in ALL if name not in STREAMS]


def icarus(**options):
    return Options(simulator="icarus", **options)


def resets(accelerator, shares):
    """For each share, a job that is cut off that far in, and then a whole one with other data."""
    cut, whole = small_job(accelerator, 1), small_job(accelerator, 2)
    cycles = accelerator.predict(cut)
    moments = sorted({max(int(share * cycles), 1) for share in shares})
    # A filter's history outlives a packet, and every job is compared with a run from reset.
    clear = [Aborted(cut, 1)] * (not accelerator.design.uses_memory)
    return [job for moment in moments for job in (*clear, Aborted(cut, moment), whole)]


@designs(ALL, "gemm", "farrow")
def test_a_clean_job_follows_one_cycle_of_reset(name):
    accelerator = native(name)
    jobs = resets(accelerator, [0.3, 0.95])
    assert_passed(simulate_jobs(accelerator, jobs, icarus(stall=0.1)))


@FULL
@pytest.mark.parametrize("name", ALL)
def test_reset_at_any_moment_from_any_power_up_state(name):
    accelerator = native(name)
    jobs = resets(accelerator, np.linspace(0, 1.2, 40))
    for seed, stall in enumerate([0, 0.3, 0, 0.6]):
        assert_passed(simulate_jobs(accelerator, jobs, Options(seed=seed, stall=stall)))


@designs(MEMORY, "gemm")
def test_starts_and_register_writes_leave_a_running_job_alone(name):
    accelerator = native(name)
    jobs = [small_job(accelerator, seed) for seed in range(2)]
    assert_passed(simulate_jobs(accelerator, jobs, icarus(meddle=True, write_ahead=True, lazy_ready=True)))


@FULL
@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_design_behind_dma_is_as_robust(name):
    accelerator = native(name, dma=True)
    jobs = resets(accelerator, [0.5, 0.95])
    assert_passed(simulate_jobs(accelerator, jobs, icarus(meddle=True, lazy_ready=True)))
    for error in (BusError("read", 3, "DECERR"), BusError("write")):
        assert_passed(simulate_jobs(accelerator, jobs[1:2] * 2, icarus(bus_error=error)))


def test_registers_written_in_mid_frame_wait_for_the_next():
    accelerator = native("color_detect")
    changed = [{}, {"low1": 0, "high1": 90}, {"low2": 0, "high2": 255}]
    jobs = [small_job(accelerator, **settings) for settings in changed]
    results = simulate_jobs(accelerator, jobs, icarus(write_ahead=True, stall=0.2))
    assert_passed(results)
    assert len({result.outputs["y"].tobytes() for result in results}) == 3


@pytest.mark.parametrize(
    ("name", "simulator"),
    [("gemm", "icarus"), *(pytest.param(name, "verilator", marks=FULL) for name in MEMORY)],
)
@pytest.mark.parametrize("channel", ["read", "write"])
def test_a_bus_error_ends_the_job_with_its_status(name, simulator, channel):
    accelerator = native(name)
    job, cases = small_job(accelerator), [(1, "DECERR" if channel == "read" else "SLVERR")]
    if simulator == "verilator":
        last = simulate(accelerator, job).bytes_read * 8 // accelerator.design.read.word_bits - 1
        places = (0, last // 2, last) if channel == "read" else (0,)
        cases = [(index, response) for index in places for response in ("SLVERR", "DECERR")]
    for index, response in cases:
        options = Options(simulator=simulator, stall=0.2, bus_error=BusError(channel, index, response))
        results = simulate_jobs(accelerator, [job, job], options)
        assert_passed(results)
        assert results[1].status == StatusBits[f"{channel.upper()}_ERROR"]


@FULL
@pytest.mark.parametrize("name", MEMORY)
def test_any_latency_and_a_slave_that_waits_for_write_data(name):
    accelerator = native(name)
    for seed, latency in enumerate([0, 1, 2, 7, 64, 200]):
        options = Options(seed=seed, mem_latency=latency, lazy_ready=seed % 2 == 0, stall=seed % 3 / 4)
        assert_passed([simulate(accelerator, small_job(accelerator, seed), options)])


@designs([name for name in STREAMS if name != "fft"], "dft")
def test_junk_in_dead_lanes_changes_nothing(name):
    accelerator = native(name, **RAGGED.get(name, {}))
    job, port = small_job(accelerator), accelerator.design.inputs[0]
    assert port.beats(job.inputs[port.name]).count[-1] < port.lanes
    # History runs on from one packet to the next, so the second would show the junk that ends the first.
    twice = accelerator.job({name: np.stack([array, array]) for name, array in job.inputs.items()}, {})
    assert_passed([simulate(accelerator, twice, icarus(stall=0.3, lazy_ready=True))])


@designs(STREAMS, "dft")
def test_an_early_or_missing_tlast_is_passed_on_and_the_data_is_right(name):
    accelerator = native(name)
    job = small_job(accelerator, tokens=28)
    jobs = []
    for beats in ([7, 23] if name == "fft" else [3, 9], []):
        jobs += [Aborted(job, 1), Misframed(job, {"x": beats, "y": beats})]
    jobs += [Aborted(job, 1)] * (name in ("farrow", "fir"))
    assert_passed(simulate_jobs(accelerator, [*jobs, job], icarus(stall=0.3)))


@pytest.mark.parametrize("arch", ["folded", pytest.param("mac_array", marks=FULL)])
def test_a_tlast_within_a_transform_ends_it_and_the_next_packet_is_right(arch):
    accelerator = native("dft", arch=arch)
    x = small_job(accelerator, tokens=3).inputs["x"] >> 3
    x[2, 2:] = x[2, :2] if arch == "folded" else 0
    cut = Misframed(accelerator.job({"x": x}, {}), {"x": [4]}, {"x": 5})
    assert_passed(simulate_jobs(accelerator, [cut, small_job(accelerator)], icarus(stall=0.3)))


def test_the_bench_finds_a_register_that_only_power_up_clears():
    accelerator = Accelerator(adder_design())
    once = "reg fresh = 1; always @(posedge aclk) if (aresetn) fresh <= 0;"
    verilog, count = re.subn(
        r"assign (\w+) = ~ ?aresetn;", rf"{once} assign \1 = ~aresetn & fresh;", accelerator.verilog
    )
    job = accelerator.job({}, {})
    assert count == 1 and simulate(accelerator, job, icarus(), verilog=verilog).passed
    results = simulate_jobs(accelerator, [Aborted(job, 3), job], icarus(), verilog=verilog)
    assert not all(result.passed for result in results)


def test_the_bench_finds_a_start_that_is_taken_while_busy(monkeypatch):
    plant(monkeypatch, JobControl, "elaborate", "wdata[0] & ~busy", "wdata[0]")
    accelerator = Accelerator(copy_design())
    job = accelerator.job({}, {})
    assert simulate(accelerator, job, icarus()).passed
    assert not simulate(accelerator, job, icarus(meddle=True)).passed


def test_disturbances_that_make_no_sense_are_refused():
    accelerator = Accelerator(adder_design())
    job = accelerator.job({}, {})
    with pytest.raises(InputError, match="1 cycle or more, not 0"):
        simulate(accelerator, Aborted(job, 0))
    with pytest.raises(InputError, match=r"no stream 'z'\. It has: x, y"):
        simulate(accelerator, Misframed(job, {"z": []}))
