"""`C = A @ B`, tile by tile, with load, compute and store running at once."""

from tilewright.generators.gemm.hardware import build
from tilewright.generators.gemm.parameters import Parameters
from tilewright.hls.interface.design import Generator

GENERATOR = Generator("gemm", "Matrix product with ping-pong local memories and AXI DMA", Parameters, build)
