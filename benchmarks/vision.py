"""Colour detection, the camera pipeline, and the depth of a FIFO on video."""

from collections.abc import Iterator

import cv2
import numpy as np

from benchmarks.examples import example
from benchmarks.fifo_fill import deepest_fills
from benchmarks.figure import Case, Figure, area, case, noted, simulated
from tilewright import flow


def camera(height: int, width: int, run=simulated) -> tuple[object, int]:
    """A run on one frame, and its largest difference from OpenCV, whose mosaic is given the same border."""
    x = np.random.default_rng(0).integers(0, 256, (height, width), np.uint8)
    rgb = cv2.cvtColor(np.pad(x, 2, "reflect"), cv2.COLOR_BayerRGGB2RGB)[2:-2, 2:-2]
    expected = cv2.resize(cv2.cvtColor(cv2.medianBlur(rgb, 3), cv2.COLOR_RGB2YCrCb), None, fx=2 / 3, fy=2 / 3)
    result = run(example("dsp/camera"), {"x": x})
    return result, int(np.abs(result.outputs["y"].astype(int) - expected).max())


def _colours(design: flow.Accelerator, *, pixels: int) -> Iterator[Figure]:
    one, three = (simulated(design, {"x": np.zeros((n, 30, 64, 4), np.uint8)}).cycles for n in (1, 3))
    row = f"`color_detect`, `pixels={pixels}`"
    yield Figure(row, 2 * 30 * 64 / (three - one), "a cycle across frames", least=pixels)
    yield from area(design, row=row)


def _camera(design: flow.Accelerator) -> Iterator[Figure]:
    result, difference = camera(1080, 1920)
    yield Figure(row := "`camera`, on 1920 x 1080 pixels", result.cycles, "cycles", int(1.01 * 1080 * 1920))
    yield Figure(row, difference, "step from OpenCV at most", 1)
    yield from area(design, row=row)


def _skip(glow: flow.Accelerator) -> Iterator[Figure]:
    runs = [deepest_fills(glow, glow.design.job({}, {"width": 1920, "height": height})) for height in (8, 12)]
    (short, _), (tall, (fill,)) = runs
    yield Figure(
        row := "`glow`, 1920 wide", 4 * 1920 / (noted(tall).cycles - short.cycles), "pixel a cycle", least=1
    )
    yield Figure(row, glow.design.report()["fifos"][0]["depth"], "beats in its FIFO", int(1.1 * fill))
    yield Figure(row, fill, "of them ever used")


def cases() -> Iterator[Case]:
    for pixels in (1, 4):
        yield case(
            f"colours {pixels}", _colours, flow.build("color_detect", {"pixels": pixels}), pixels=pixels
        )
    yield case("camera", _camera, example("dsp/camera"))
    yield case("glow", _skip, example("glow"))
