"""Kernels on pixels, and blocks on video streams, that follow OpenCV. See docs/vision.md."""

from tilewright.hls.library.vision.borders import neighbours
from tilewright.hls.library.vision.colour import convert_colour, demosaic
from tilewright.hls.library.vision.filters import dilate, erode, filter2d, median
from tilewright.hls.library.vision.geometry import resize
from tilewright.hls.library.vision.pixels import (
    BYTE,
    RGBA,
    bitwise_and,
    bitwise_or,
    gray2rgba,
    in_range,
    rgba2hue,
    threshold,
)
from tilewright.hls.library.vision.statistics import histogram

__all__ = [
    "BYTE",
    "RGBA",
    "bitwise_and",
    "bitwise_or",
    "convert_colour",
    "demosaic",
    "dilate",
    "erode",
    "filter2d",
    "gray2rgba",
    "histogram",
    "in_range",
    "median",
    "neighbours",
    "resize",
    "rgba2hue",
    "threshold",
]
