from dataclasses import replace

import pytest
from tiny_designs import copy_design

from tilewright.hls import Platform
from tilewright.sim import Illegal, Options, simulate, simulate_jobs
from tilewright.soc import Accelerator, StatusBits

ACCELERATOR = Accelerator(copy_design(granule=4, address_bits=40))
JOB = ACCELERATOR.design.job({}, {})
ILLEGAL = [
    {"rows": 0},
    {"rows": 5001},
    {"rows": 4 + (1 << 13)},
    {"rows": 4 + (1 << 31)},
    {"src": 0x10002},
    {"dst": 1 << 40},
    {"dst": 1 << 63},
    {"src_stride": (1 << 20) + 4},
    {"trim": 51},
    {"trim": -101},
    {"trim": 0xFF},
    {"trim": -256},
]


@pytest.mark.parametrize("simulator", ["icarus", "verilator"])
def test_an_illegal_register_ends_the_job_unstarted_and_the_next_is_clean(simulator):
    limits = [ACCELERATOR.design.job({}, {"trim": trim}) for trim in (-100, 50)]
    jobs = [*(Illegal(JOB, raw) for raw in ILLEGAL), *limits]
    results = simulate_jobs(ACCELERATOR, jobs, Options(simulator=simulator))
    assert [result.problems for result in results] == [[]] * len(jobs)
    assert {(r.status, r.cycles, r.bytes_read) for r in results[:-2]} == {(StatusBits.ILLEGAL_SETTING, 1, 0)}


def test_the_core_can_refuse_a_job():
    result = simulate(ACCELERATOR, Illegal(JOB, {"dst_stride": 4}))
    assert (result.passed, result.status, result.bytes_written) == (True, StatusBits.REFUSED, 0)


def test_counters_start_again_with_each_job():
    results = simulate_jobs(ACCELERATOR, [JOB, JOB], Options(stall=0.4))
    assert [result.counters["moving_cycles"] for result in results] == [32, 32]


@pytest.mark.parametrize("target", ["xcup", "ice40"], ids=["in RAM", "in registers"])
def test_settings_written_during_a_job_count_for_the_next(target):
    accelerator = Accelerator(replace(ACCELERATOR.design, platform=Platform(target, 40, 40)))
    jobs = [ACCELERATOR.design.job({}, {"rows": rows, "dst": rows << 20}) for rows in (30, 1, 20)]
    results = simulate_jobs(accelerator, jobs, Options(write_ahead=True))
    assert [(r.problems, r.bytes_written) for r in results] == [([], 64 * rows) for rows in (30, 1, 20)]
