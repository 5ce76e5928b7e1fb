import inspect

import numpy as np
import pytest
from kernel_bench import full_range

from tilewright import flow
from tilewright.generators.farrow import datapath
from tilewright.generators.farrow.reference import fractional_delay
from tilewright.generators.farrow.taps import DEFAULT_TAPS
from tilewright.hls.kernel import compile_kernel, delay, kernel
from tilewright.hls.values.platform import Platform


def data(samples):
    return {"x": full_range(datapath.SAMPLE, samples, 1), "delay": full_range(datapath.Q2_14, samples, 2)}


def check(parameters, inputs, **options):
    result = flow.sim(flow.build("farrow", parameters), inputs, **{"simulator": "icarus", **options})
    assert result.passed, (result.examples, result.faults)
    assert result.checked_against == "reference"
    return result


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"guard_bits": 0, "channels": 5},
        {"lanes": 4, "channels": 3},
        {"lanes": 8, "guard_bits": 0},
        {"lanes": 2, "length": 5, "order": 2, "multipliers": "logic"},
        {"taps": [[8192, -32768, 77]], "multipliers": "dsp"},
    ],
    ids=str,
)
def test_exact_on_full_range_data_under_stalls(parameters):
    check(parameters, data(107), stall=0.4)


@pytest.mark.full
@pytest.mark.parametrize("guard_bits", [pytest.param(0, marks=pytest.mark.soak), 2])
@pytest.mark.parametrize(
    ("lanes", "channels"),
    [(1, 1), (1, 200), (4, 1), (4, 6), (8, 1), (8, 8), pytest.param(16, 1, marks=pytest.mark.soak)],
)
def test_exact_on_verilator(lanes, channels, guard_bits):
    parameters = {"lanes": lanes, "channels": channels, "guard_bits": guard_bits}
    check(parameters, data(5003), stall=0.4, simulator="verilator")


def test_each_lane_takes_a_sample_a_clock():
    result = check({"lanes": 2}, data(2 * 100))
    assert result.cycles == result.predicted_cycles < 100 + 20


@pytest.mark.parametrize("length", [12, 11])
def test_history_crosses_tlast(length):
    whole = data(2 * length)
    inputs = {name: array.reshape(2, length, *array.shape[1:]) for name, array in whole.items()}
    y = check({"lanes": 2}, inputs, stall=0.3).outputs["y"]
    assert np.array_equal(y.reshape(-1, 2), fractional_delay(whole["x"], whole["delay"], DEFAULT_TAPS))


def test_guard_bits_stop_a_loud_tone_from_clipping_inside():
    n, u = np.arange(400), np.linspace(-0.5, 0.5, 400)
    inputs = {"x": 29000 / 2**14 * np.exp(0.5j * np.pi * n), "delay": u}
    ideal = 29000 * np.exp(0.5j * np.pi * (n - 3.5 - u))
    for guard_bits, (least, most) in {0: (-20, -10), 2: (-55, -45)}.items():
        modelled = flow.model(flow.build("farrow", {"guard_bits": guard_bits}), inputs)
        error = np.abs(modelled.outputs["y"] @ [1, 1j] - ideal)[8:].max() / 29000
        assert least < 20 * np.log10(error) < most
        assert bool(modelled.clips) == (guard_bits == 0)


def test_delays_beyond_half_a_sample_are_warned_of():
    x = np.zeros((3, 2), int)
    assert flow.model("farrow", {"x": x, "delay": np.array([-8192, 0, 8192])}).warnings == ()
    (warning,) = flow.model("farrow", {"x": x, "delay": np.array([-32768, 0, 8193])}).warnings
    assert warning.startswith("2 of 3 delays lie outside -0.5 to 0.5")


def test_the_branches_share_their_adders():
    branches = kernel(lambda x: DEFAULT_TAPS @ [delay(x, k) for k in range(8)])
    operators = compile_kernel(branches.trace({"x": datapath.Q2_14}), Platform("ecp5", 100)).report()[
        "operators"
    ]
    assert operators.keys() == {"add", "delay"}
    assert operators["add"] <= 42


def test_the_datapath_is_short():
    assert len(inspect.getsource(datapath).splitlines()) < 30


@pytest.mark.full
def test_area_of_one_lane():
    area = flow.synth("farrow")
    assert area.luts <= 3000
    assert area.dsps == 6
