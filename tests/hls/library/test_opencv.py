"""The vision blocks against OpenCV: their models on many cases, and their Verilog on some."""

import cv2
import numpy as np
import pytest
from packet_bench import built, check

from tilewright import flow
from tilewright.errors import CompileError
from tilewright.hls import Signed, Video, bincount, register, stretch
from tilewright.hls.library.vision import (
    BYTE,
    convert_colour,
    demosaic,
    dilate,
    erode,
    filter2d,
    histogram,
    median,
    neighbours,
    resize,
)
from tilewright.hls.library.vision.colour import CONVERSIONS, PATTERNS

full = pytest.mark.full
BORDERS = {
    name: getattr(cv2, f"BORDER_{name.upper()}")
    for name in ("constant", "replicate", "reflect", "reflect_101")
}
BINOMIAL = np.outer([1, 4, 6, 4, 1], [1, 2, 1]) / 64
UNEVEN = np.array([[1, -3, 0, 2], [5, 1, 1, -2]]) / 4
CROSS = np.uint8([[0, 1, 0], [1, 1, 1], [0, 1, 1]])


def picture(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def block(function, x, **port):
    return built(function, Video(BYTE[x.shape[2:]], 64), **port)


def modelled(function, x):
    result = flow.model(block(function, x), {"x": x})
    assert {clip.overflow for clip in result.clips} <= {"saturate"}
    return result.outputs["y"].astype(int)


def two_frames(function, expect, x, **port):
    frames = np.stack([x, x[::-1]])
    return check(
        block(function, x, **port), frames, [expect(np.ascontiguousarray(frame)) for frame in frames]
    )


@pytest.mark.parametrize("border", BORDERS)
def test_borders_even_of_frames_smaller_than_the_window(border):
    value = 77 * (border == "constant")
    accelerator = block(lambda x: neighbours(x, (5, 4), border, value), picture(1, 1))
    for shape in [(1, 1), (2, 3), (3, 2), (6, 7)]:
        padded = cv2.copyMakeBorder(x := picture(*shape), 2, 2, 2, 1, BORDERS[border], value=value)
        expected = np.lib.stride_tricks.sliding_window_view(padded, (5, 4))
        assert flow.model(accelerator, {"x": x}).outputs["y"].tolist() == expected.tolist()


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("taps", [BINOMIAL, UNEVEN], ids=["separable", "whole"])
def test_filter2d_equals_opencv_where_the_taps_are_exact(taps, border):
    x = picture(9, 11)
    expected = cv2.filter2D(x, -1, taps, borderType=BORDERS[border])
    assert modelled(lambda x: filter2d(x, taps, border=border), x).tolist() == expected.tolist()


def test_filter2d_takes_its_taps_from_registers():
    x, taps = picture(5, 7), np.array([[1, -3, 2], [0, 9, 5], [4, -1, -2]])
    design = block(lambda x: filter2d(x, register("taps", Signed(6, 4)[3, 3])), x)
    settings = {f"taps_{row}_{column}": int(word) for (row, column), word in np.ndenumerate(taps)}
    check(design, x, cv2.filter2D(x, -1, taps / 16), settings)


def test_other_taps_are_within_one_and_are_separated_too():
    x, bell = picture(30, 30, 3), cv2.getGaussianKernel(7, 1.3)
    assert (
        np.abs(modelled(lambda x: filter2d(x, bell * bell.T), x) - cv2.filter2D(x, -1, bell * bell.T)).max()
        <= 1
    )
    kernels = block(lambda x: filter2d(x, bell * bell.T), x[..., 0]).design.report()["kernels"]
    assert "down" in [each["name"] for each in kernels]


def test_a_signed_gradient_with_a_constant_border():
    x, taps = picture(5, 6), np.outer([1, 2, 1], [-1, 0, 1])
    expected = cv2.filter2D(np.pad(x, 1, constant_values=200), cv2.CV_16S, taps)[1:-1, 1:-1]
    assert (
        modelled(lambda x: filter2d(x, taps, border="constant", value=200, into=Signed(16)), x).tolist()
        == expected.tolist()
    )


@pytest.mark.parametrize("size", [3, 5, pytest.param(7, marks=full)])
def test_median(size):
    x = picture(20, 20)
    assert modelled(lambda x: median(x, size), x).tolist() == cv2.medianBlur(x, size).tolist()


@pytest.mark.parametrize(
    ("element", "border"), [((2, 5), "constant"), (CROSS, "constant"), (CROSS, "reflect_101")]
)
def test_erode_and_dilate(element, border):
    x, flags = picture(7, 8, 3), element if element is CROSS else np.ones(element, np.uint8)
    for ours, theirs in ((erode, cv2.erode), (dilate, cv2.dilate)):
        found = modelled(lambda x: ours(x, element, border=border), x)  # noqa: B023
        assert found.tolist() == theirs(x, flags, borderType=BORDERS[border]).tolist()


@pytest.mark.parametrize("step", [15, pytest.param(1, marks=full)])
@pytest.mark.parametrize("conversion", CONVERSIONS)
def test_colour_conversions(conversion, step):
    levels = np.arange(0, 256, step, np.uint8)
    x = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(len(levels) * 2, -1, 3)
    x = np.ascontiguousarray(x[:, ::3, 2]) if conversion == "gray2rgb" else x
    expected = cv2.cvtColor(x, getattr(cv2, "COLOR_" + conversion.upper().replace("YCRCB", "YCrCb")))
    accelerator = built(lambda x: convert_colour(x, conversion), BYTE[x.shape[2:]])
    assert np.array_equal(flow.model(accelerator, {"x": x}).outputs["y"], expected)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_demosaic_equals_opencv_inside_the_outermost_pixels(pattern):
    x, code = picture(9, 12), getattr(cv2, f"COLOR_Bayer{pattern.upper()}2RGB")
    y = modelled(lambda x: demosaic(x, pattern), x)
    assert y[1:-1, 1:-1].tolist() == cv2.cvtColor(x, code)[1:-1, 1:-1].tolist()
    assert y.tolist() == cv2.cvtColor(np.pad(x, 2, "reflect"), code)[2:-2, 2:-2].tolist()


@pytest.mark.parametrize("scale", [(1 / 2, 1 / 2), (2 / 3, 2 / 3), (1 / 3, 3), (9 / 4, 5 / 6), (1, 2)])
def test_resize(scale):
    x = picture(12, 18, 3)
    linear, nearest = (
        cv2.resize(x, None, fy=scale[0], fx=scale[1], interpolation=how)
        for how in (cv2.INTER_LINEAR, cv2.INTER_NEAREST)
    )
    assert np.abs(modelled(lambda x: resize(x, scale), x) - linear).max() <= 1
    assert modelled(lambda x: resize(x, scale, interpolation="nearest"), x).tolist() == nearest.tolist()


@pytest.mark.full
@pytest.mark.parametrize("lanes", [2, 1])
def test_filters_in_hardware(lanes):
    def expect(x):
        return cv2.erode(cv2.medianBlur(cv2.filter2D(x, -1, BINOMIAL), 3), CROSS)

    two_frames(lambda x: erode(median(filter2d(x, BINOMIAL)), CROSS), expect, picture(5, 7), lanes=lanes)


@pytest.mark.full
@pytest.mark.parametrize(
    ("rows", "columns", "shape"),
    [
        ([0, 3, 1], [2, 0, 0, 1], (5, 7)),
        ([2], [3], (3, 1)),
        ([1, 0], [1, 0], (4, 64)),
        ([1, 2], [1], (3, 64)),
    ],
)
def test_stretch_in_hardware(rows, columns, shape):
    def expect(x):
        return x.repeat(np.resize(rows, shape[0]), 0).repeat(np.resize(columns, shape[1]), 1)

    two_frames(lambda x: stretch(x, rows=rows, columns=columns), expect, picture(*shape))


@pytest.mark.parametrize("lanes", [3, pytest.param(1, marks=full)])
def test_histogram_in_hardware(lanes):
    x = np.sort(picture(6, 11)) | 0x80
    two_frames(
        lambda x: histogram(x, 16),
        lambda x: [cv2.calcHist([x], [0], None, [16], [0, 256]).ravel()],
        x,
        lanes=lanes,
    )


@pytest.mark.full
def test_bincount_of_packets_at_a_token_a_clock():
    x = picture(3, 50) >> 6
    result = check(
        built(bincount, BYTE.holding(0, 3)), x, [np.bincount(each, minlength=4) for each in x], stall=0
    )
    assert result.cycles <= result.predicted_cycles < 3 * (50 + 8) + 20


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda x: median(x, 4), "needs an odd size"),
        (lambda x: filter2d(x, [[1, 1]], border="wrap"), "needs the end of a frame at its start"),
        (lambda x: filter2d(x, [1, 2, 1]), "Give its rows"),
        (lambda x: resize(x, 0.6667), "such as 2 / 3"),
        (lambda x: demosaic(x, "rgb"), "Use one of rggb, grbg"),
        (lambda x: convert_colour(x, "rgb2gray"), r"takes pixels of Unsigned\(8\)\[3\]"),
        (lambda x: histogram(x, 100), "Give a power of two, such as 64"),
    ],
)
def test_mistakes(make, text):
    with pytest.raises(CompileError, match=text):
        block(make, picture(1, 1))
