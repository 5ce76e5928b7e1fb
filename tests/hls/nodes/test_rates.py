"""Rate changes, with lanes and channels."""

import numpy as np
import pytest
from packet_bench import WORD, built, check, words

from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.hdl.streams import Stage
from tilewright.hls import (
    Video,
    custom,
    downsample,
    gather,
    kernel,
    line,
    pingpong,
    place,
    reduce,
    repeat,
    scatter,
    skip,
    take,
    upsample,
    window,
)

full = pytest.mark.full
reverse = kernel(lambda tokens: tokens[::-1])


def stuffed(x):
    return np.stack([x, 0 * x, 0 * x], 2).reshape(len(x), -1, x.shape[-1])


def grouped(x, count):
    return x.reshape(len(x), -1, count, x.shape[-1])


# Each with what it does to an array of (packets, tokens, channels).
CHANGES = {
    "skip": (lambda x: skip(x, 5), lambda x: x[:, 5:]),
    "take": (lambda x: take(x, 5), lambda x: x[:, :5]),
    "downsample": (lambda x: downsample(x, 4, 1), lambda x: x[:, 1::4]),
    "downsample by 3": (lambda x: downsample(x, 3), lambda x: x[:, ::3]),
    "upsample": (lambda x: upsample(x, 3), stuffed),
    "repeat": (lambda x: repeat(x, 2), lambda x: x.repeat(2, 1)),
    "regroup": (lambda x: scatter(reverse(gather(x, 4))), lambda x: grouped(x, 4)[:, :, ::-1]),
    "sum": (lambda x: reduce(x, 4), lambda x: grouped(x, 4).sum(2)),
    "max": (lambda x: reduce(x, 4, op="max"), lambda x: grouped(x, 4).max(2)),
    "place": (lambda x: place(x, 5), lambda x: 0 * x + np.arange(24)[:, None] % 5),
}
QUICK = [
    ("skip", 2, 1),
    ("take", 2, 3),
    ("downsample", 1, 3),
    ("upsample", 1, 3),
    ("regroup", 2, 4),
    ("sum", 1, 3),
]
CASES = [
    pytest.param(name, lanes, channels, marks=[] if (name, lanes, channels) in QUICK else full)
    for name in CHANGES
    for lanes, channels in [(1, 1), (2, 1), (1, 3), (2, 3), (2, 4), (4, 2)]
]


@pytest.mark.parametrize(("name", "lanes", "channels"), CASES)
def test_each_channel_changes_by_itself(name, lanes, channels):
    (change, expect), x = CHANGES[name], words(2, 24, channels)
    check(built(change, lanes=lanes, channels=channels), x.reshape(2, -1), expect(x).reshape(2, -1))


@full
@pytest.mark.parametrize("name", CHANGES)
def test_the_prediction_is_exact(name):
    change, expect = CHANGES[name]
    x = words(2, 24, 3)
    result = check(built(change, channels=3), x.reshape(2, -1), expect(x).reshape(2, -1), stall=0)
    assert result.cycles == result.predicted_cycles


@pytest.mark.full
def test_downsampling_keeps_tlast_of_a_ragged_packet():
    x = words(3, 10)
    check(built(lambda x: downsample(x, 4)), x, x[:, ::4])


@pytest.mark.full
def test_cuts_crop_video_for_a_window():
    x = words(2, 3, 12)
    cropped = x[..., 2:9:2]
    left = kernel(lambda patch: patch[0, 0])
    accelerator = built(lambda x: left(window(downsample(take(skip(x, 2), 7), 2), (1, 3))), Video(WORD, 16))
    check(accelerator, x, np.pad(cropped, ((0, 0), (0, 0), (1, 0)))[..., :-1])


@pytest.mark.full
def test_lines_are_numbered_from_each_frame():
    x = words(2, 5, 3)
    check(built(lambda x: line(x, 3), Video(WORD), lanes=2), x, 0 * x + np.arange(5)[:, None] % 3)


def test_the_default_input_suits_what_follows_a_skip():
    accelerator = built(lambda x: gather(skip(gather(x, 2), 3), 8))
    assert len(accelerator.job({}, {}).inputs["x"]) % 16 == 6
    with pytest.raises(InputError, match=r"nothing would be left\. Give it 4 or more"):
        flow.model(accelerator, {"x": words(6)})


@pytest.mark.parametrize(
    ("shape", "axes", "times", "lanes"),
    [
        ((2,) * 5, (4, 3, 2, 1, 0), 1, 4),
        ((6, 3), (1, 0), 2, 3),
        *(
            pytest.param(*case, marks=full)
            for case in [
                ((2,) * 5, (4, 3, 2, 1, 0), 1, 1),
                ((2, 2, 2), (2, 1, 0), 1, 8),
                ((12, 6), (1, 0), 1, 6),
                ((3, 2, 4), (1, 0, 2), 3, 2),
                ((10, 2, 2), (1, 2, 0), 1, 2),
                ((4, 2), (1, 0), 1, 4),
            ]
        ),
    ],
)
def test_pingpong_takes_lanes_at_full_rate(shape, axes, times, lanes):
    x = words(2, 2, *shape)
    expected = x.transpose(0, 1, *(axis + 2 for axis in axes)).repeat(times, 1).reshape(2, -1)
    accelerator = built(lambda x: pingpong(x, shape, axes=axes, times=times), lanes=lanes)
    check(accelerator, x.reshape(2, -1), expected)
    result = check(accelerator, x.reshape(2, -1), expected, stall=0)
    assert result.cycles == result.predicted_cycles < (expected.size + x[0, 0].size) // lanes + 12


@pytest.mark.full
def test_custom_takes_lanes():
    x = words(2, 12)
    check(built(lambda x: custom(x, lambda: Stage(36), lambda tokens: tokens, interval=1), lanes=3), x, x)


@pytest.mark.parametrize(
    ("make", "lanes", "text"),
    [
        (lambda x: skip(x, 1) + x, 1, "Make the paths that meet equally long"),
        (lambda x: downsample(x, 2, 2), 1, "needs a phase from 0 to 1, not 2"),
        (lambda x: pingpong(x, (3, 4), axes=(1, 0)), 2, r"cannot move blocks of \(3, 4\)"),
        (lambda x: custom(x, Stage, abs, consume=3), 2, "`consume` must be a factor or a multiple of 2"),
    ],
)
def test_mistakes(make, lanes, text):
    with pytest.raises(CompileError, match=text):
        built(make, lanes=lanes)
