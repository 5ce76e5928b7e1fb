"""The pipeline. Using `x` twice forks it, and the compiler sizes the FIFO that bypasses the mask's path."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from tilewright.generators.color_detect.reference import detect
from tilewright.generators.color_detect.software import software
from tilewright.hls import Design, Job, Picture, Platform, Register, Video, sink, source, stream_design
from tilewright.hls.interface.design import Arrays
from tilewright.hls.library.vision import RGBA, bitwise_and, bitwise_or, gray2rgba, in_range, rgba2hue

RANGES = [
    Register("low1", 0, 255, 31, "Lowest hue of the first range; above high1, the range wraps through red"),
    Register("high1", 0, 255, 40, "Highest hue of the first range"),
    Register("low2", 0, 255, 91, "Lowest hue of the second range"),
    Register("high2", 0, 255, 160, "Highest hue of the second range"),
]


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    pixels: Literal[1, 2, 4, 8] = Field(1, description="Pixels a clock")
    hue: Literal["opencv", "aie"] = Field(
        "opencv", description="Whose hue arithmetic to equal: OpenCV's or mlir-aie's"
    )


def build(p: Parameters, platform: Platform) -> Design:
    low1, high1, low2, high2 = RANGES
    x = source("x", Video(RGBA), lanes=p.pixels, doc="R, G, B, A")
    hue = rgba2hue(x, p.hue)
    mask = bitwise_or(in_range(hue, low1, high1), in_range(hue, low2, high2))
    y = bitwise_and(gray2rgba(mask), x)
    return stream_design(
        "color_detect",
        sink("y", y, doc="The pixel if its hue is in a range, else (0, 0, 0, A)"),
        platform,
        registers=RANGES,
        plots=_before_and_after,
        software=software(p.hue),
        reference=lambda job: {"y": detect(job.inputs["x"], p.hue, **job.settings)},
    )


def _before_and_after(job: Job, outputs: Arrays) -> list[Picture]:
    x, y = (array.reshape(-1, *array.shape[-3:])[0, ..., :3] for array in (job.inputs["x"], outputs["y"]))
    return [Picture("Before", x, "The first frame."), Picture("After", y, "What the Verilog gave.")]
