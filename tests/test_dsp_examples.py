"""The examples of `examples/dsp`: their models against NumPy and OpenCV, and their Verilog against their models."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks import dsp, vision
from benchmarks.examples import example
from tilewright import flow

FILES = sorted((Path(__file__).parent.parent / "examples" / "dsp").glob("*.py"))


def test_each_is_under_40_lines():
    assert len(FILES) == 6
    assert [file.name for file in FILES if len(file.read_text().splitlines()) >= 40] == []


@pytest.mark.full
def test_the_spectrum_is_numpys():
    assert dsp.spectrum_error(flow.model) < -95


def test_the_down_converter_recovers_a_tone_from_a_cu8_file():
    gain, clean = dsp.recovered_tone(flow.model)
    assert abs(gain) < 0.2
    assert clean > 35


@pytest.mark.parametrize(
    ("ppm", "symbols"), [(400, 1500), *(pytest.param(n, 8000, marks=pytest.mark.full) for n in (100, -100))]
)
def test_the_receiver_makes_no_error_after_lock_as_the_clocks_slip(ppm, symbols):
    wrong, quality = dsp.symbol_errors(ppm, symbols, flow.model)
    assert wrong == 0
    assert quality > 19


@pytest.mark.full
def test_the_decoder_corrects_the_receivers_errors_in_the_verilog():
    before, after = dsp.decoded_errors(1500)
    assert before > 10
    assert after == 0


def test_the_decoder_equals_its_python():
    result = flow.sim(
        example("dsp/viterbi"),
        {"parts": np.random.default_rng(0).integers(0, 8, (70, 2))},
        simulator="icarus",
    )
    assert (result.passed, result.checked_against, result.outputs["y"].any()) == (True, "reference", True)


@pytest.mark.full
def test_the_camera_is_within_one_of_opencv():
    assert vision.camera(18, 30, flow.model)[1] <= 1


@pytest.mark.full
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(file.stem, marks=[pytest.mark.soak] * ("receiver" in file.stem))
        for file in FILES
        if file.stem != "viterbi"
    ],
)
def test_passes_under_stalls_and_has_a_picture(name):
    built = example(f"dsp/{name}")
    result = flow.sim(built, simulator="icarus", stall=0.3)
    assert (result.passed, result.problems) == (True, [])
    assert built.design.plots(built.job({}, {}), result.outputs)
