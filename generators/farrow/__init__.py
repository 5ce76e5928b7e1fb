"""A Farrow fractional-delay filter for complex samples, whose delay may change on every sample."""

from tilewright.generators.farrow.hardware import build
from tilewright.generators.farrow.parameters import Parameters
from tilewright.generators.farrow.taps import design_taps
from tilewright.hls.interface.design import Generator

__all__ = ["GENERATOR", "design_taps"]

GENERATOR = Generator("farrow", "Farrow fractional-delay filter on AXI4-Stream", Parameters, build)
