"""A ResNet bottleneck block, depth first: all its layers work at once on one stream of pixels."""

from tilewright.generators.bottleneck.hardware import build
from tilewright.generators.bottleneck.parameters import Parameters
from tilewright.generators.bottleneck.quantise import import_block
from tilewright.hls import Generator

GENERATOR = Generator(
    "bottleneck",
    "A fused int8 ResNet bottleneck whose inner maps stay on chip",
    Parameters,
    build,
    import_block,
)
