from pathlib import Path

import numpy as np
import pytest

from benchmarks.examples import RATIOS, example, read_share, resampled_tone
from tilewright import flow

FILES = sorted((Path(__file__).parent.parent / "examples").glob("*.py"))
NAMES = [file.stem for file in FILES]
full = pytest.mark.full


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=full)])
def test_passes_under_stalls(name, simulator):
    settings = {"m": 5, "n": 19, "k": 11} if name == "matmul" else {}
    result = flow.sim(example(name), None, settings, simulator=simulator, stall=0.3)
    assert (result.passed, result.problems, result.checked_against) == (True, [], "reference")


@full
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.soak] * n.startswith("float")) for n in NAMES]
)
def test_synthesizes(name):
    assert flow.synth(example(name)).luts > 0


def test_each_is_short():
    assert [file.name for file in FILES if len(file.read_text().splitlines()) >= 80] == []


def test_sharing_changes_the_multipliers_and_not_the_output():
    x, outputs = np.random.default_rng(0).integers(-(2**15), 2**15, 60), []
    for ii in (1, 4, 32):
        fir = example("programmable_fir", ii=ii)
        assert fir.design.report()["kernels"][0]["operators"]["multiply"] == 32 // ii
        result = flow.sim(fir, {"x": x}, simulator="icarus")
        assert result.passed
        assert 59 * ii < result.cycles <= result.predicted_cycles
        outputs.append(result.outputs["y"].tolist())
    assert outputs[0] == outputs[1] == outputs[2]


@full
@pytest.mark.parametrize("ii", [1, 4, 32])
def test_yosys_finds_the_same_multipliers(ii):
    assert flow.synth(example("programmable_fir", ii=ii)).dsps == 32 // ii


def test_channels_hide_the_biquads_feedback():
    result = flow.sim(example("biquad", channels=4), simulator="icarus")
    assert (result.passed, result.warnings) == (True, ())
    assert result.cycles < 1024 + 20


@pytest.mark.parametrize("ratio", [*RATIOS.values(), 0.25, 3.7])
def test_the_resampler_keeps_a_tone_clean_and_its_count_right(ratio):
    decibels, surplus = resampled_tone(ratio)
    assert decibels < -50
    assert surplus == 0


def test_the_loop_nest_product_keeps_up_with_the_shipped_one():
    own, shipped = (flow.model(design).predicted_cycles for design in (example("matmul"), "gemm"))
    assert own <= 1.05 * shipped


@full
def test_matvec_keeps_the_read_channel_busy():
    assert read_share() >= 0.9
