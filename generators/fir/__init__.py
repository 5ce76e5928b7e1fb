"""A FIR filter with constant or loadable taps, which may interpolate and decimate."""

from tilewright.generators.fir.hardware import build
from tilewright.generators.fir.parameters import Parameters
from tilewright.hls.interface.design import Generator

GENERATOR = Generator(
    "fir", "FIR filter on AXI4-Stream, with interpolation and decimation", Parameters, build
)
