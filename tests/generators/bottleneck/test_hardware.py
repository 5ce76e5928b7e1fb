import numpy as np
import pytest

from tilewright import flow
from tilewright.generators.bottleneck.parameters import Parameters, plan
from tilewright.sim import Options, simulate_jobs

SMALL = {"macs": 40, "bus": 32, "channels": 19, "mid_channels": 6, "max_width": 7}
SIZES = [(1, 1), (7, 5), (2, 7), (6, 1)]


def frame(accelerator, height, width, seed=0, **settings):
    """A job with random biases and scales, and shifts that leave most values of a small block unclamped."""
    shifts = {name: 10 for name in accelerator.design.job({}, {}).settings if name.startswith("shift")}
    settings = (
        shifts
        | {"height": height, "width": width, "shift4": 9, "main_scale": 700, "skip_scale": 333}
        | settings
    )
    inputs, rng = accelerator.design.job({}, settings, seed=seed).inputs, np.random.default_rng(0)
    for name, array in inputs.items():
        if name != "x":
            low, high = {"w": (-128, 128), "b": (-9000, 9000), "s": (1, 5)}[name[0]]
            inputs[name] = rng.integers(low, high, array.shape)
    return accelerator.design.job(inputs, settings)


def passed(accelerator, jobs, **options):
    results = simulate_jobs(accelerator, jobs, Options(**options))
    assert [(result.passed, result.problems) for result in results] == [(True, [])] * len(jobs)
    return results


def unclamped(y):
    return np.mean((y > 0) & (y < 255))


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        pytest.param(
            {"macs": 150, "stride": 2, "out_channels": 24, "channels": 12, "mid_channels": 4, "pack": True},
            marks=pytest.mark.full,
        ),
        pytest.param(
            {"macs": 16, "channels": 3, "mid_channels": 5, "projection": True}, marks=pytest.mark.full
        ),
        pytest.param({"macs": 100, "channels": 32, "mid_channels": 8, "bus": 512}, marks=pytest.mark.full),
        pytest.param({"macs": 16, "channels": 1, "mid_channels": 1, "stride": 2}, marks=pytest.mark.full),
        pytest.param({"macs": 300, "channels": 10, "mid_channels": 20, "bus": 64}, marks=pytest.mark.full),
    ],
    ids=str,
)
def test_awkward_maps_and_channels_under_stalls(parameters):
    block = flow.build("bottleneck", SMALL | parameters)
    jobs = [frame(block, *size, x_signed=n % 2) for n, size in enumerate(SIZES)]
    jobs += [frame(block, 9, 7, channels=1, mid_channels=1), frame(block, 30, 7)]
    lowest = {name: np.full(array.shape, -128) for name, array in jobs[-1].inputs.items() if name[0] in "xw"}
    jobs.insert(0, block.design.job(lowest, {"shift1": 12, "shift2": 13}))
    passed(block, jobs, stall=0.5)
    result = passed(block, jobs)[-1]
    assert unclamped(result.outputs["y"]) > 0.2
    assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.05)


def test_the_prediction_follows_the_plan_where_an_output_channel_takes_two_cycles():
    parameters = {"macs": 100, "channels": 32, "mid_channels": 8, "max_width": 7}
    block = flow.build("bottleneck", parameters)
    short, tall = (block.predict(block.job({}, {"height": height})) for height in (15, 30))
    assert (tall - short) / (15 * 7) == plan(Parameters(**parameters)).cycles == 16


def test_weights_can_stay_on_chip():
    block = flow.build("bottleneck", SMALL)
    first, second = passed(block, [frame(block, 3, 4), frame(block, 3, 4, seed=1, keep_weights=1)])
    assert not np.array_equal(first.outputs["y"], second.outputs["y"])
    assert second.bytes_read < 3 * 4 * 24 < 552 < first.bytes_read


def test_no_unknown_reaches_an_output():
    block = flow.build("bottleneck", SMALL)
    passed(block, [frame(block, 2, 3)], simulator="icarus")


def test_only_the_weights_of_the_3_x_3_take_block_ram():
    kinds = {each["name"]: each["kind"] for each in flow.build("bottleneck").design.report()["buffers"]}
    assert [kinds[f"plm_w{n}"] for n in (1, 2, 3)] == ["distributed RAM", "block RAM", "distributed RAM"]


def test_the_default_budget_balances_at_64_cycles_a_pixel():
    shape = plan(Parameters())
    assert ([array.macs for array in shape.arrays], shape.cycles) == ([256, 576, 256], 64)


@pytest.mark.parametrize("macs", [16, 17, 100, 500, 1088, 8192])
@pytest.mark.parametrize(
    ("channels", "mid", "out", "stride"),
    [(64, 64, 256, 1), (256, 128, 512, 2), (512, 128, 512, 1), (1024, 512, 2048, 2), (2048, 512, 2048, 1)],
)
def test_every_kind_of_resnet_50_block_has_a_plan_within_budget(macs, channels, mid, out, stride):
    shape = plan(Parameters(macs=macs, channels=channels, mid_channels=mid, out_channels=out, stride=stride))
    work = channels * mid * stride**2 + 9 * mid * mid + mid * out + channels * out * (channels != out)
    assert work / shape.cycles <= sum(array.macs for array in shape.arrays) <= macs
    assert work / shape.cycles > min(macs, 1088) / 2.5


@pytest.mark.full
def test_the_default_block():
    block = flow.build("bottleneck")
    short, full = passed(block, [block.design.job({}, {"height": height}) for height in (16, 32)])
    assert (full.macs, full.bytes_written) == (1088, 262_144)
    assert full.cycles <= 73_000
    assert full.bytes_read <= 336_000
    assert (full.cycles - short.cycles) / (16 * 32) <= 64.6
    assert unclamped(full.outputs["y"]) > 0.45


@pytest.mark.soak
def test_a_downsampling_block_of_resnet_50_runs_at_its_planned_pace():
    parameters = {"macs": 512, "mid_channels": 128, "out_channels": 512, "stride": 2, "max_width": 14}
    block = flow.build("bottleneck", parameters)
    short, tall = passed(
        block, [block.design.job({}, {"height": height, "shift2": 11}) for height in (6, 12)]
    )
    assert (tall.cycles - short.cycles) / (3 * 7) < 1.1 * plan(Parameters(**parameters)).cycles
