"""An int8 convolution engine for dense or depthwise, undilated layers within its limits."""

from tilewright.generators.conv.hardware import Parameters, build
from tilewright.generators.conv.quantise import import_layer
from tilewright.hls import Generator

GENERATOR = Generator(
    "conv",
    "Int8 convolution engine with fused bias, scale and ReLU, and AXI DMA",
    Parameters,
    build,
    import_layer,
)
