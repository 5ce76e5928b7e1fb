"""The engine: one stage, which passes over the image once for each group of output channels."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from tilewright.generators.conv.reference import conv_layer, scaling_of
from tilewright.generators.conv.rounding import ROUNDING, Rounding, shift_register
from tilewright.generators.conv.software import software
from tilewright.generators.conv.stage import BYTE, ArrayShape, Context, ConvLayer, stage
from tilewright.hls import (
    Axis,
    Check,
    Design,
    Job,
    Platform,
    Register,
    Share,
    Slide,
    buffer,
    load,
    memory_design,
    patches,
    store,
    tensor,
)
from tilewright.hls.interface.design import Arrays
from tilewright.hls.nodes.patches import Patches
from tilewright.hls.values.expr import Expr, as_expr, choose

SIDES = ("top", "bottom", "left", "right")
RUN = 16
"""The fewest tokens of one filter that are worth a burst."""
MOST_SHARED = 32
"""The most pixels that share the first weights: the depth of the smallest distributed RAM."""


class Parameters(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    macs: int = Field(
        128, ge=1, le=4096, description="Multiply-accumulate units; rounded down to a power of two"
    )
    bus: Literal[32, 64, 128, 256, 512] = Field(64, description="Bits of memory data bus")
    pack: bool = Field(False, description="Two products in each DSP block, on xcup and xc7")
    max_kernel: int = Field(7, ge=1, le=15, description="Largest kernel, each way")
    max_size: int = Field(4095, ge=1, le=16383, description="Largest height and width")
    max_channels: int = Field(
        4095, ge=1, le=16383, description="Most input channels, and most output channels"
    )
    max_row: int = Field(16384, ge=64, le=1 << 18, description="Most bytes in a row of x: width x channels")
    max_filter: int = Field(8192, ge=64, le=1 << 16, description="Most weights of one output channel")
    depthwise: bool = Field(False, description="Depthwise layers, in place of dense ones")
    rounding: Rounding = Field("half_up", description=ROUNDING)

    @model_validator(mode="after")
    def _pairs_to_pack(self) -> Self:
        if self.pack and self.macs < 2:
            raise ValueError("pack needs at least 2 MACs")
        if self.pack and self.depthwise:
            raise ValueError("the products of a depthwise layer share no value, so leave pack out")
        return self

    @property
    def lanes(self) -> int:
        """Channels of x at once."""
        return self.array.outputs if self.depthwise else self.array.inputs

    @property
    def array(self) -> ArrayShape:
        """About square, but with no more input channels than a bus word has, so that 1 x 1 layers can be fed."""
        bits = self.macs.bit_length() - 1
        if self.depthwise:
            # A 3 x 3 gives a result for every 9 products, so more channels than this would wait for the bus.
            lanes = min(1 << bits, self.bus)
            return ArrayShape(lanes, 1, finishers=max(lanes // 8, 1))
        inputs = min(1 << bits // 2, self.bus // 8)
        return ArrayShape(
            (1 << bits) // inputs, inputs, finishers=max(min((1 << bits) // 64, self.bus // 8), 1)
        )


def build(p: Parameters, platform: Platform) -> Design:
    array, word = p.array, p.bus // 8
    sizes = [
        Register("height", 1, p.max_size, doc="Rows of x"),
        Register("width", 1, p.max_size, doc="Columns of x"),
        Register("in_channels", 1, p.max_channels, doc="Channels of x"),
        Register("out_channels", 1, p.max_channels, doc="Channels of y"),
        Register("kernel_height", 1, p.max_kernel, doc="Rows of the kernel"),
        Register("kernel_width", 1, p.max_kernel, doc="Columns of the kernel"),
    ]
    height, width, in_channels, out_channels, kernel_height, kernel_width = sizes
    if p.depthwise:
        out_channels = in_channels
        del sizes[3]
    stride = Register("stride", 1, 2, 1, "Pixels between one patch and the next, each way")
    top, bottom, left, right = pads = [
        Register(f"pad_{side}", 0, p.max_kernel, doc=f"Padding at the {side}") for side in SIDES
    ]
    shift = None if p.rounding == "tflite" else shift_register("shift", 10, "each scaled sum")
    y_min = Register("y_min", -128, 255, -128, "A further clamp of y: y_zero for TFLite's ReLU")
    y_max = Register("y_max", -128, 255, 255, "A further clamp of y: what stands for 6, for TFLite's ReLU6")
    relu = Register(
        "relu", 0, 1, 1, "1 clamps y to at least y_zero, as uint8 unless that is negative; 0 to int8"
    )
    signed = Register("x_signed", 0, 1, 1, "1 if x is int8, and 0 if it is uint8")
    pad_value = Register("pad_value", -128, 255, doc="What padding holds: the zero point of x")
    y_zero = Register(
        "y_zero", -128, 255, doc="The zero point of y: added to each result before it is clamped"
    )

    row, column, channel = Axis("y", height), Axis("x", width), Axis("i", in_channels)
    out = channel if p.depthwise else Axis("o", out_channels)
    groups = [] if p.depthwise else [out.by(array.outputs)]
    x = tensor(
        "x", BYTE, (height, width, in_channels), platform, dense=True, signed=signed, doc="Activations"
    )
    image = load(x, (row, column, channel), per=[*groups, row.by(1)], lanes=min(p.lanes, word))
    down, across = Slide.of(kernel_height, stride, top, bottom), Slide.of(kernel_width, stride, left, right)
    terms = patches(
        image,
        down,
        across,
        lanes=p.lanes,
        fill=pad_value,
        most_row=p.max_row,
        most_terms=p.max_filter,
        depthwise=p.depthwise,
        name="plm_x",
        share=None if p.depthwise else _share(array, out_channels, platform),
    )
    ring = terms.node
    assert isinstance(ring, Patches)

    depth = as_expr(1) if p.depthwise else in_channels
    shape = (out_channels, depth, kernel_height, kernel_width)
    layer = ConvLayer("", shape, shift, signed, relu, y_zero, depthwise=p.depthwise, limits=(y_min, y_max))
    results = stage(terms, out, layer, array, Context(platform, p.bus, p.pack), per=groups)

    axes = (*ring.pixels, out)
    y_signed = (1 - relu) | (y_zero < 0)
    y = tensor("y", BYTE, [axis.size for axis in axes], platform, dense=True, signed=y_signed, doc="Results")
    pixel = [*groups, *(axis.by(1) for axis in ring.pixels)]
    words = buffer(
        results, per=pixel, read=[out.by(min(word, array.outputs))], lanes=[out], slots=4, name="plm_y"
    )

    padded = f"with channels padded to a multiple of {p.lanes}"
    return memory_design(
        "conv",
        store(y, axes, words),
        platform,
        bus=p.bus,
        example=_example(p)
        | {
            pad.name: size // 2
            for pad, size in zip(pads, (*[kernel_height] * 2, *[kernel_width] * 2), strict=True)
        },
        checks=[
            Check(kernel_height, height + top + bottom, "The kernel's height", "Add padding, or rows."),
            Check(kernel_width, width + left + right, "The kernel's width", "Add padding, or columns."),
            Check(ring.row_size, as_expr(p.max_row), f"A row of x, {padded},", "Raise max_row."),
            Check(ring.term_count, as_expr(p.max_filter), f"A filter, {padded},", "Raise max_filter."),
            *[Check(y_min, y_max, "y_min", "Raise y_max.")] * (shift is None),
            Check(pad_value, choose(signed, 127, 255), "pad_value", "For uint8 data, set x_signed to 0."),
            Check(
                0 - pad_value, choose(signed, 128, 0), "Minus pad_value", "For int8 data, set x_signed to 1."
            ),
        ],
        registers=[
            *sizes,
            stride,
            *pads,
            *([y_min, y_max] if shift is None else [shift]),
            relu,
            signed,
            pad_value,
            y_zero,
        ],
        reference=_reference,
        software=software(p.depthwise, p.rounding),
        macs=array.macs,
        work=ring.pixels[0].size * ring.pixels[1].size * out_channels * depth * kernel_height * kernel_width,
    )


def _share(array: ArrayShape, filters: Expr, platform: Platform) -> Share | None:
    """A token of weights takes a cycle for each filter to load, so as many pixels keep the MACs busy meanwhile.

    In the last round a sum ends with each turn, so a run must last as long as the scaling of its results.
    Without distributed RAM the totals would be registers, and a memory that serves in turn is too slow for runs.
    """
    if array.outputs < 2 or not platform.lut_ram or platform.in_turn:
        return None
    pixels = min(array.outputs, MOST_SHARED)
    return Share(pixels, max(RUN, array.outputs // array.finishers), when=filters >= pixels // 2)


def _example(p: Parameters) -> dict[str, int]:
    """3 x 3, from 64 to 64 channels, on 8 x 8 pixels; or as near as the limits allow."""
    size, kernel, lanes = min(8, p.max_size), min(3, p.max_kernel), p.lanes
    channels = max(min(64, p.max_row // size, p.max_filter // kernel**2) // lanes * lanes, 1)
    counts = dict.fromkeys(("in_channels", "out_channels")[: 2 - p.depthwise], min(channels, p.max_channels))
    return (
        counts
        | dict.fromkeys(("height", "width"), size)
        | dict.fromkeys(("kernel_height", "kernel_width"), kernel)
    )


def _reference(job: Job) -> Arrays:
    s = job.settings
    padding = tuple(s[f"pad_{side}"] for side in SIDES)
    names = s.keys() & {"relu", "stride", "pad_value", "y_zero", "y_min", "y_max"}
    options: dict[str, Any] = scaling_of(job.inputs, s) | {name: s[name] for name in names}
    return {"y": conv_layer(job.inputs["x"], job.inputs["w"], job.inputs["bias"], padding=padding, **options)}
