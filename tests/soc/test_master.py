import random

import pytest
from tiny_designs import copy_design

from tilewright.sim import BusError, Options, simulate, simulate_jobs
from tilewright.soc import Accelerator, AxiOptions, StatusBits

ICARUS = Options(simulator="icarus")
BYTES = Accelerator(copy_design())
WORDS = Accelerator(copy_design(granule=8))


def run(accelerator, settings, options=ICARUS):
    results = simulate_jobs(accelerator, [accelerator.design.job({}, s) for s in settings], options)
    assert [result.problems for result in results] == [[]] * len(settings)
    return results


def ragged(count, granule, word):
    """Jobs at every alignment, whose rows lie across a 4 KB boundary."""
    rng = random.Random(granule * word)
    for _ in range(count):
        columns = rng.choice(
            [1, 2, rng.randint(1, 3 * word // granule), rng.randint(1, 20 * word // granule)]
        )
        job = {"rows": rng.randint(1, 4), "columns": columns}
        for name, page in [("src", 0x1000), ("dst", 0x40000)]:
            job[name] = page - granule * rng.randint(0, 3 * word // granule)
            job[f"{name}_stride"] = granule * (columns + rng.randint(0, 9))
        yield job


@pytest.mark.parametrize("lut_ram", [False, pytest.param(True, marks=pytest.mark.full)])
@pytest.mark.parametrize(
    ("bus", "granule", "max_burst"), [(32, 1, 1), (32, 4, 2), (64, 4, 16), (128, 2, 4), (512, 8, 256)]
)
def test_any_alignment_length_and_burst_limit(bus, granule, max_burst, lut_ram):
    options = AxiOptions(max_burst=max_burst, id_bits=4)
    accelerator = Accelerator(copy_design(bus=bus, granule=granule, lut_ram=lut_ram), options=options)
    run(accelerator, list(ragged(12, granule, bus // 8)), Options(simulator="icarus", stall=0.3))


@pytest.mark.parametrize(
    "options",
    [
        Options(),
        Options(stall=0.5, seed=1),
        Options(lazy_ready=True, mem_latency=0),
        Options(mem_latency=200),
    ],
    ids=["plain", "stalls", "slave waits for data", "slow memory"],
)
def test_byte_alignment_on_any_slave(options):
    run(BYTES, [*ragged(40, 1, 8), {"rows": 2, "columns": 6000, "src": 0x0FF8}], options)


def test_tensors_at_both_ends_of_a_wide_address_space():
    accelerator = Accelerator(copy_design(address_bits=64))
    jobs = [{"src": 0, "dst": 2**64 - 64}, {"src": 2**64 - 64, "dst": 2**32 - 21}]
    assert [result.bytes_written for result in run(accelerator, jobs)] == [64, 64]


@pytest.mark.parametrize("accelerator", [BYTES, WORDS], ids=["realigning", "whole words"])
def test_latency_is_as_stated_and_short_requests_leave_no_gap(accelerator):
    per_word = 8 // accelerator.design.read.granule
    jobs = [
        {"rows": 40, "columns": words * per_word, "src_stride": 64, "dst_stride": 64} for words in range(3, 9)
    ]
    for result in run(accelerator, jobs, Options(simulator="icarus", mem_latency=18)):
        assert result.cycles == result.predicted_cycles


@pytest.mark.parametrize(
    ("offset", "columns", "beats"), [(0, 16, 2), (3, 12, 2), (5, 8, 2), (5, 24, 4), (1, 61, 8)]
)
def test_each_further_request_costs_exactly_its_beats(offset, columns, beats):
    job = {"columns": columns, "src": offset, "dst": 0x8000 + offset, "src_stride": 64, "dst_stride": 64}
    few, many = run(BYTES, [job | {"rows": 20}, job | {"rows": 120}], Options(mem_latency=10))
    assert many.cycles - few.cycles == 100 * beats


def test_eight_bursts_are_in_flight():
    job = {"columns": 2, "src_stride": 64, "dst_stride": 64}
    few, many = run(
        WORDS, [job | {"rows": 8}, job | {"rows": 24}], Options(simulator="icarus", mem_latency=100)
    )
    assert many.cycles - few.cycles == 2 * (100 + 2)


@pytest.mark.parametrize("response", ["SLVERR", "DECERR"])
@pytest.mark.parametrize(
    ("channel", "status", "most"),
    [("read", StatusBits.READ_ERROR, 8), ("write", StatusBits.WRITE_ERROR, 200)],
)
def test_a_bus_error_ends_the_job_and_stops_writing(channel, status, most, response):
    job = BYTES.design.job({}, {"rows": 30, "columns": 64})
    result = simulate(BYTES, job, Options(bus_error=BusError(channel, 1, response)))
    assert (result.problems, result.status) == ([], status)
    assert result.bytes_written <= most
