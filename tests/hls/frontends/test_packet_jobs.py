"""Jobs of many packets, and rings of buffers."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from packet_bench import words
from small_jobs import assert_passed

from tilewright import flow
from tilewright.errors import InputError
from tilewright.hls import Signed, delay, design, is_last, kernel, reduce
from tilewright.sim import Options, simulate_jobs
from tilewright.sim.simulators import build

STALLED = Options(simulator="icarus", stall=0.3, mem_latency=5)


@design
def two(x: Signed(12)):
    return {"y": kernel(lambda x: 2 * delay(x) + is_last())(x), "sums": reduce(x, 4)}


@design(reference=lambda x: x)
def through(x: Signed(16)):
    return x


@pytest.mark.full
@pytest.mark.parametrize("socket", ["axi", "esp"])
def test_each_packet_of_a_job_ends_with_tlast_and_history_runs_on(socket):
    accelerator, x = flow.build(two, {"dma": True, "max_packets": 9, "lanes": 1}, socket=socket), words(3, 7)
    results = simulate_jobs(accelerator, [accelerator.job({"x": each}, {}) for each in (x, x[0])], STALLED)
    assert_passed(results)
    assert (
        results[0].outputs["y"].tolist()
        == (2 * np.append(0, x)[:-1].reshape(3, 7) + (np.arange(7) == 6)).tolist()
    )
    assert results[0].outputs["sums"].tolist() == np.add.reduceat(x, [0, 4], axis=1).tolist()
    assert results[1].outputs["y"].shape == (1, 7)


@pytest.mark.parametrize(
    ("tokens", "packets", "laps"), [(4, 3, 20), pytest.param(300, 2, 3, marks=pytest.mark.full)]
)
def test_a_ring_holds_the_last_lap(tokens, packets, laps):
    accelerator, x = flow.build(through, {"ring": True}), words(packets * laps, tokens)
    results = simulate_jobs(accelerator, [accelerator.job({"x": x}, {"packets": packets})] * 2, STALLED)
    assert_passed(results)
    assert (results[1].outputs["y"].tolist(), results[1].counters["filled"]) == (
        x[-packets:].tolist(),
        len(x),
    )


@pytest.mark.full
def test_the_driver_captures_a_sample_every_clock_stops_and_notices_an_overrun(tmp_path):
    flow.generate(flow.build(through, {"ring": True}), tmp_path)
    subprocess.run(
        ["cc", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", tmp_path / "through.c"],
        check=True,
    )
    simulation = build("icarus", {"through.v": (tmp_path / "through.v").read_text()}, "through")
    simulation.run(Path(__file__).parents[2] / "ring_bench.py", tmp_path)
    assert 'name="a_capture_is_unbroken"' in (tmp_path / "results.xml").read_text()


@pytest.mark.full
def test_the_default_job_of_a_shipped_design():
    accelerator = flow.build("fft", {"n": 8, "ring": True})
    assert flow.sim(accelerator, None, {"tokens": 4, "packets": 2, "laps": 3}, simulator="icarus").passed


@pytest.mark.parametrize(
    ("design", "parameters", "shape", "settings", "text"),
    [
        (through, {"dma": True}, (3, 4), {}, "or build the design with -p max_packets=3"),
        (through, {"max_packets": 4}, (4,), {}, "max_packets means nothing"),
        (through, {"ring": True}, (5, 4), {"packets": 2}, "packets x laps must be 5, not 4"),
        (through, {"ring": True}, (2, 3), {}, "Make each packet whole words of the bus"),
        (two, {"ring": True}, (4,), {}, "A ring captures a design's only output"),
        ("color_detect", {"ring": True}, (4,), {}, "one frame of video"),
        ("gemm", {"ring": True}, (4,), {}, "is no stream design"),
    ],
)
def test_mistakes(design, parameters, shape, settings, text):
    with pytest.raises(InputError, match=text):
        flow.build(design, parameters).job({"x": words(*shape)}, settings)
