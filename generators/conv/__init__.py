"""An int8 convolution engine that runs any layer within its limits."""

from tilewright.generators.conv.hardware import Parameters, build
from tilewright.hls import Generator

GENERATOR = Generator(
    "conv", "Int8 convolution engine with fused bias, scale and ReLU, and AXI DMA", Parameters, build
)
