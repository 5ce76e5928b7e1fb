"""What the user chooses, and how the MACs are shared among the stages."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from tilewright.generators.conv.rounding import ROUNDING, Rounding
from tilewright.generators.conv.stage import ArrayShape
from tilewright.hdl.sizes import ceil_div

MOST_CHANNELS = 4096
USUAL_INPUTS = 16
"""Input channels at once that keep both the accumulators few and the buffers narrow."""


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    macs: int = Field(
        1088, ge=16, le=8192, description="Budget of multiply-accumulate units, for all the stages"
    )
    bus: Literal[32, 64, 128, 256, 512] = Field(128, description="Bits of memory data bus")
    pack: bool = Field(False, description="Two products in each DSP block, on xcup and xc7")
    channels: int = Field(256, ge=1, le=MOST_CHANNELS, description="Most channels of x")
    mid_channels: int = Field(
        64, ge=1, le=MOST_CHANNELS, description="Most channels into and out of the 3 x 3"
    )
    out_channels: int = Field(0, ge=0, le=MOST_CHANNELS, description="Most channels of y; 0 for as many as x")
    stride: Literal[1, 2] = Field(1, description="Of the 3 x 3 and of the skip path")
    projection: bool = Field(
        False, description="A 1 x 1 on the skip path; implied by a stride or a change of channels"
    )
    max_width: int = Field(56, ge=1, le=1024, description="Largest width")
    max_height: int = Field(4095, ge=1, le=16383, description="Largest height")
    depthwise: bool = Field(False, description="A depthwise 3 x 3, as in MobileNetV2")
    rounding: Rounding = Field("half_up", description=ROUNDING)

    @property
    def outputs(self) -> int:
        return self.out_channels or self.channels

    @property
    def projects(self) -> bool:
        return self.projection or self.stride > 1 or self.outputs != self.channels


@dataclass(frozen=True)
class BottleneckPlan:
    arrays: list[ArrayShape]
    """For the three layers, and the projection if there is one."""
    cycles: int
    """For each output pixel."""
    lanes: int
    """Channels of x a clock, where it forks."""


def plan(p: Parameters) -> BottleneckPlan:
    """The fewest cycles a pixel that the budget and the bus allow, and the fewest MACs that reach them."""
    layers = [(p.channels, p.mid_channels, 1, p.stride**2), (p.mid_channels, p.mid_channels, 3, 1)]
    layers += [(p.mid_channels, p.outputs, 1, 1)] + [(p.channels, p.outputs, 1, 1)] * p.projects
    options = [_arrays(*layer, pack=p.pack) for layer in layers]
    if p.depthwise:
        # Its lanes are those of the line buffer too, which takes in every pixel of the first layer.
        options[1] = {
            array: max(cycles, ceil_div(p.mid_channels, array.outputs) * p.stride**2)
            for array, cycles in _arrays(1, p.mid_channels, 3, 1, pack=False).items()
        }
    word = p.bus // 8
    fastest = max(ceil_div(p.channels, word) * p.stride**2, ceil_div(p.outputs, word), 4)

    def smallest(cycles: int) -> list[ArrayShape] | None:
        fitting = [[array for array, needed in layer.items() if needed <= cycles] for layer in options]
        if not all(fitting):
            return None
        arrays = [min(layer, key=_cost) for layer in fitting]
        return arrays if sum(array.macs for array in arrays) <= p.macs else None

    paces = sorted({max(needed, fastest) for layer in options for needed in layer.values()})
    cycles, arrays = next((cycles, arrays) for cycles in paces if (arrays := smallest(cycles)))

    def keeping_up(channels: int, pixels: int = 1) -> int:
        return next(n for n in _powers(channels) if ceil_div(channels, n) * pixels <= cycles)

    # Both sides of the last sum come the same number of channels a clock; a skip with no projection is x itself.
    last = keeping_up(p.outputs)
    finishers = [keeping_up(p.mid_channels, p.stride**2), keeping_up(p.mid_channels), last, last]
    arrays = [replace(array, finishers=n) for array, n in zip(arrays, finishers, strict=False)]
    return BottleneckPlan(arrays, cycles, keeping_up(p.channels, p.stride**2))


def _powers(count: int) -> list[int]:
    """Powers of two, up to the first that reaches `count`."""
    return [1 << bits for bits in range((count - 1).bit_length() + 1)]


def _arrays(inputs: int, outputs: int, kernel: int, pixels: int, *, pack: bool) -> dict[ArrayShape, int]:
    """Each shape that a layer's array could have, with its cycles for `pixels`."""
    taps = [(1, 1)] + [(1, kernel), (kernel, kernel)] * (kernel > 1)
    engines = _powers(max(outputs, 2))[1:] if pack else _powers(outputs)
    return {
        ArrayShape(o, i, t): pixels
        * ceil_div(outputs, o)
        * ceil_div(inputs, i)
        * (kernel**2 // (t[0] * t[1]))
        for o, i, t in product(engines, _powers(inputs), taps)
    }


def _cost(array: ArrayShape) -> tuple[int, int, int]:
    return (
        array.macs,
        array.taps[0] * array.taps[1],
        abs(array.inputs.bit_length() - USUAL_INPUTS.bit_length()),
    )
