import re
import runpy

import numpy as np
import pytest
from scipy.signal import correlate

from tilewright import flow
from tilewright.errors import InputError
from tilewright.generators.conv.reference import conv_layer
from tilewright.sim import Illegal, Options, simulate_jobs

SMALL = {
    "macs": 8,
    "bus": 32,
    "max_kernel": 3,
    "max_size": 9,
    "max_channels": 7,
    "max_row": 72,
    "max_filter": 72,
}


@pytest.fixture(scope="module")
def engine():
    return flow.build("conv")


def layer(accelerator, shape, outputs, kernel, seed=0, **settings):
    """A job with random biases and scales, and a shift that leaves most results unclamped."""
    rng, terms = np.random.default_rng(seed), shape[2] * kernel[0] * kernel[1]
    spread = int(74 * 100 * terms**0.5)
    inputs = {
        "x": rng.integers(-128, 128, shape) if settings.get("x_signed", 1) else rng.integers(0, 256, shape),
        "w": rng.integers(-128, 128, (outputs, shape[2], *kernel)),
        "bias": rng.integers(-spread, spread, outputs),
        "scale": rng.integers(20_000, 65_536, outputs),
    }
    return accelerator.design.job(inputs, {"shift": spread.bit_length() + 10} | settings)


def passed(accelerator, jobs, **options):
    results = simulate_jobs(accelerator, jobs, Options(**options))
    assert [(result.passed, result.problems) for result in results] == [(True, [])] * len(jobs)
    return results


def test_the_reference_equals_scipy():
    rng = np.random.default_rng(0)
    x, w = rng.integers(-128, 128, (7, 5, 3)), rng.integers(-128, 128, (2, 3, 3, 2))
    padded = np.pad(x, ((1, 0), (2, 1), (0, 0)), constant_values=9)
    sums = np.stack([correlate(padded, k.transpose(1, 2, 0), "valid", "direct")[::2, ::2, 0] for k in w], -1)
    bias, scale = np.array([500, -70]), np.array([3, 5])
    expected = np.clip(np.floor((sums + bias) * scale / 1024 + 0.5) + 4, -128, 127)
    options = {"shift": 10, "relu": 0, "stride": 2, "padding": (1, 0, 2, 1), "pad_value": 9, "y_zero": 4}
    assert np.array_equal(conv_layer(x, w, bias, scale, **options), expected)


def test_cycles_on_small_and_large_maps(engine):
    small, large = passed(engine, [layer(engine, (n, n, 64), 64, (3, 3)) for n in (8, 32)])
    assert small.cycles <= 19_000
    assert large.utilization >= 0.97
    for result in (small, large):
        assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.01)
        assert np.mean(result.outputs["y"] == 255) < 0.02 < 0.3 < np.mean(result.outputs["y"] > 0)


def takes_turns(accelerator, job):
    turns = next(node for node in accelerator.design.graph.nodes if node.name == "plm_x").nest.turns
    return turns.last_sum.value(job.settings) + 1 if turns and turns.wanted.value(job.settings) else 0


def test_the_first_pixels_take_turns(engine):
    unpadded = {"pad_top": 0, "pad_bottom": 0}
    jobs = [
        layer(engine, (3, 7, 29), 19, (3, 3), w_address=0x40FFB),  # Two rows, and a ragged run.
        layer(engine, (2, 17, 88), 8, (1, 3), relu=0),  # Part of a row, and a last run of one token.
        layer(engine, (9, 18, 3), 17, (7, 7), stride=2, **unpadded),  # Two rows would not fit the ring.
        layer(engine, (8, 9, 8), 16, (7, 5), **unpadded),  # They fill it.
        layer(engine, (1, 8, 64), 33, (2, 2), pad_left=0, pad_top=0),  # The whole map, in whole runs.
        layer(engine, (3, 8, 256), 16, (1, 1)),  # Loading x takes as long as the sums.
    ]
    assert [takes_turns(engine, job) for job in jobs] == [14, 16, 9, 16, 8, 0]
    passed(engine, jobs, stall=0.5)
    for result in passed(engine, jobs):
        assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.02)


def test_turns_with_tokens_narrower_than_the_bus():
    small = flow.build("conv", SMALL | {"max_channels": 9, "max_row": 90, "max_filter": 90})
    job = layer(small, (2, 2, 9), 5, (3, 3))
    assert takes_turns(small, job) == 4
    passed(small, [job], simulator="icarus", stall=0.3)


@pytest.mark.parametrize("choices", [{"socket": "esp"}, {"target": "ice40"}])
def test_no_turns_where_runs_or_totals_are_dear(choices):
    built = flow.build("conv", {"macs": 16}, **choices)
    assert not takes_turns(built, built.design.job({}, {}))


@pytest.mark.full
def test_awkward_layers_back_to_back_under_stalls(engine):
    wide_pads = {"pad_top": 7, "pad_bottom": 3, "pad_left": 0, "pad_right": 5}
    jobs = [
        layer(engine, (1, 1, 1), 1, (1, 1), relu=0),
        layer(engine, (1, 1, 64), 20, (7, 7), pad_value=-128),
        layer(engine, (7, 5, 3), 17, (7, 7), stride=2, x_signed=0, pad_value=200, relu=0),
        layer(engine, (7, 5, 19), 35, (3, 3), stride=2, y_zero=100, x_address=0x0FFB, y_address=0x20FFD),
        layer(engine, (20, 6, 9), 33, (1, 1), stride=2, relu=0, y_zero=-30),
        layer(engine, (4, 9, 8), 16, (2, 5), pad_value=77, **wide_pads),
        layer(engine, (30, 3, 5), 40, (6, 3), stride=2, **dict.fromkeys(wide_pads, 0)),
    ]
    passed(engine, jobs, stall=0.5)
    for result in passed(engine, jobs):
        assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.03, abs=25)


@pytest.mark.parametrize("stall", [0, 0.5])
def test_a_job_ends_only_after_the_row_that_its_stride_skips_has_come(engine, stall):
    unpadded = {"stride": 2, "pad_bottom": 0, "pad_right": 0}
    jobs = [
        layer(engine, (2, 60, 64), 1, (1, 1), **unpadded),
        layer(engine, (4, 2, 900), 3, (3, 1), **unpadded),
    ]
    for result in passed(engine, jobs * 2, stall=stall):
        assert stall or result.predicted_cycles == pytest.approx(result.cycles, rel=0.03)


@pytest.mark.full
def test_the_largest_sums_and_rows(engine):
    def extreme(x, shape, kernel, bias, **settings):
        inputs = {"x": np.full(shape, x), "w": np.full((2, shape[2], *kernel), -128)}
        inputs |= {"bias": np.array([0, bias]), "scale": np.array([1, 65_535])}
        return engine.design.job(inputs, {"relu": 0, "pad_top": 0, "pad_bottom": 0} | settings)

    jobs = [
        extreme(-128, (2, 8, 2048), (2, 2), 2**31 - 1, shift=41),
        extreme(-128, (2, 8, 2048), (2, 2), 0, shift=21),
        extreme(255, (2, 8, 2048), (2, 2), -(2**31), shift=41),
    ]
    middles = [result.outputs["y"][0, 4].tolist() for result in passed(engine, jobs)]
    assert middles == [[0, 68], [64, 127], [0, -72]]


def test_registers_that_disagree_are_refused_by_the_hardware(engine):
    good = layer(engine, (2, 3, 4), 5, (3, 3))
    wrong = [{"kernel_height": 5}, {"width": 4000}, {"in_channels": 1000}, {"pad_value": 128}, {"stride": 3}]
    passed(engine, [*(Illegal(good, raw) for raw in wrong), good])


@pytest.mark.parametrize(("target", "pack"), [("xcup", True), ("xc7", True), ("ice40", False)])
def test_a_small_engine_under_icarus(target, pack):
    small = flow.build("conv", SMALL | {"pack": pack}, target=target)
    lowest = {"x": np.full((9, 9, 7), 255), "w": np.full((7, 7, 3, 3), -128)}
    jobs = [layer(small, (5, 3, 3), 5, (3, 2), stride=2), small.design.job(lowest, {"relu": 0, "shift": 15})]
    passed(small, jobs[: 1 + pack], simulator="icarus", stall=0.3)


@pytest.mark.parametrize(
    ("relu", "y_zero", "expected"),
    [
        (1, 100, [100, 100, 100, 106, 255]),
        (1, -3, [-3, -3, -3, 3, 127]),
        (1, -128, [-128, -128, -128, -122, 126]),
        (0, 100, [-128, 94, 100, 106, 127]),
    ],
)
def test_a_relu_clamps_at_the_zero_point(relu, y_zero, expected):
    small = flow.build("conv", SMALL)
    inputs = {"x": np.array([-128, -3, 0, 3, 127]).reshape(1, 5, 1), "w": np.full((1, 1, 1, 1), 2)}
    result = flow.sim(small, inputs, {"shift": 0, "relu": relu, "y_zero": y_zero}, simulator="icarus")
    assert result.passed and result.outputs["y"].ravel().tolist() == expected


def test_the_driver_reads_the_relu_of_an_int8_network_as_signed(tmp_path):
    flow.generate(flow.build("conv", SMALL), tmp_path)
    driver = runpy.run_path(str(tmp_path / "conv_driver.py"))
    sizes = dict.fromkeys(
        ["height", "width", "in_channels", "out_channels", "kernel_height", "kernel_width"], 1
    )
    read = [
        driver["unpack"]("y", b"\x85", driver["make_job"](**sizes, y_zero=zero)).item() for zero in (-128, 0)
    ]
    assert read == [-123, 133]


def test_sizes_padding_and_signedness_follow_from_the_arrays(engine):
    job = engine.design.job(
        {"x": np.zeros((9, 6, 3), np.uint8), "w": np.zeros((4, 3, 5, 2), int)}, {"pad_left": 0}
    )
    names = ("out_channels", "pad_top", "pad_bottom", "pad_left", "pad_right", "x_signed")
    assert [job.settings[name] for name in names] == [4, 2, 2, 0, 1, 0]
    assert (job.inputs["bias"].tolist(), job.inputs["scale"].tolist()) == ([0] * 4, [1] * 4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"height": 2, "pad_top": 0, "pad_bottom": 0}, "The kernel's height is 3, and can be at most 2."),
        ({"width": 300}, "is 19200, and can be at most 16384. Raise max_row."),
        ({"in_channels": 1024}, "is 9216, and can be at most 8192. Raise max_filter."),
    ],
)
def test_jobs_past_the_limits(engine, settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        engine.design.job({}, settings)


def test_packing_needs_a_wide_multiplier():
    with pytest.raises(InputError, match="use --target xcup or xc7"):
        flow.build("conv", {"pack": True}, target="ecp5")
