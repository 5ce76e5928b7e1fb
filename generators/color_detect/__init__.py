"""Keeps the pixels whose hue lies in either of two ranges, and blacks out the rest."""

from tilewright.generators.color_detect.hardware import Parameters, build
from tilewright.hls import Generator

GENERATOR = Generator(
    "color_detect", "Keeps the pixels of two hue ranges in a video stream", Parameters, build
)
