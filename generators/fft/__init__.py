"""A streaming FFT of a power of two, with the ports of `dft`."""

from tilewright.generators.fft.hardware import build
from tilewright.generators.fft.parameters import Parameters
from tilewright.hls.interface.design import Generator

GENERATOR = Generator("fft", "Streaming FFT of 8 to 65,536 points on AXI4-Stream", Parameters, build)
