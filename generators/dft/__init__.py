"""A DFT of any size as a vector-matrix product, exact until its one rounding."""

from tilewright.generators.dft.hardware import build
from tilewright.generators.dft.parameters import Parameters
from tilewright.hls.interface.design import Generator

GENERATOR = Generator("dft", "DFT of any size on AXI4-Stream, folded or as a MAC array", Parameters, build)
