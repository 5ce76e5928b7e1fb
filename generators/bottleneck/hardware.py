"""Three convolution stages in a row, and the skip path round them. `x` is read once, and forks."""

from tilewright.generators.bottleneck.last_sum import last_sum
from tilewright.generators.bottleneck.parameters import Parameters, plan
from tilewright.generators.bottleneck.reference import bottleneck
from tilewright.generators.bottleneck.software import software
from tilewright.generators.conv.rounding import shift_register
from tilewright.generators.conv.stage import BYTE, ArrayShape, Context, ConvLayer, stage
from tilewright.hls import (
    Axis,
    Design,
    Platform,
    Register,
    Slide,
    Stream,
    buffer,
    every_other,
    load,
    memory_design,
    patches,
    store,
    tensor,
)
from tilewright.hls.graph import nest_of
from tilewright.hls.values.expr import Expr, as_expr

ONE, THREE = as_expr(1), as_expr(3)


def build(p: Parameters, platform: Platform) -> Design:
    sizes = [
        Register("height", 1, p.max_height, doc="Rows of x"),
        Register("width", 1, p.max_width, doc="Columns of x"),
        Register("channels", 1, p.channels, p.channels, "Channels of x"),
        Register("mid_channels", 1, p.mid_channels, p.mid_channels, "Channels into and out of the 3 x 3"),
        *[Register("out_channels", 1, p.outputs, p.outputs, "Channels of y")] * p.projects,
    ]
    tflite = p.rounding == "tflite"
    shifts = [None if tflite else shift_register(f"shift{n}", 10, f"layer {n}") for n in (1, 2, 3)]
    skip_shift = None if tflite else shift_register("shift_skip", 10, "the projection")
    zeros = [
        Register(f"{side}_zero", -128, top, doc=f"The zero point of the {side} path") if tflite else 0
        for side, top in (("main", 127), ("skip", 127 if p.projects else 255))
    ]
    signed = Register("x_signed", 0, 1, 1, "1 if x is int8, and 0 if it is uint8")
    keep = Register(
        "keep_weights",
        0,
        1,
        doc="1 to use the weights, biases and scales of the job before, and not read them",
    )

    row, column, c = (Axis(name, size) for name, size in zip("yxc", sizes, strict=False))
    a = Axis("a", sizes[3])
    b = a if p.depthwise else Axis("b", sizes[3])
    out = Axis("o", sizes[4]) if p.projects else c
    shape, context, word = plan(p), Context(platform, p.bus, p.pack, keep), p.bus // 8

    def pointwise(
        source: Stream,
        to: Axis,
        lanes: ArrayShape,
        name: str,
        shift: Register | None,
        signed: Expr | int,
        relu: int,
        zero: Expr | int = 0,
    ) -> Stream:
        """A 1 x 1 layer. Each pixel waits in a PLM, and is read once for each group of output channels."""
        *pixel, channels = nest_of(source.order, "pointwise").loops
        read = [to.by(lanes.outputs), channels.axis.by(lanes.inputs)]
        terms = buffer(source, per=pixel, read=read, lanes=[channels.axis], name=f"pixels{name}")
        # Every layer's weights are wide and shallow. These go to LUTs, and leave the block RAM to the 3 x 3.
        layer = ConvLayer(
            name, (to.size, channels.axis.size, ONE, ONE), shift, signed, relu, zero, prefer_luts=True
        )
        return stage(terms, to, layer, lanes, context)

    x = tensor(
        "x", BYTE, (row.size, column.size, c.size), platform, dense=True, signed=signed, doc="Activations"
    )
    pixel = [row.by(1), column.by(1)]
    loaded = load(x, (row, column, c), per=pixel, lanes=word)
    image = buffer(loaded, per=pixel, read=[c.by(shape.lanes)], lanes=[c], slots=4, name="plm_x")

    first, second, third, *projection = shape.arrays
    narrow = pointwise(image, a, first, "1", shifts[0], signed, relu=1)
    down, across = (Slide.of(3, p.stride, 1, 1, together=taps > 1) for taps in second.taps)
    lanes, again = (second.outputs, []) if p.depthwise else (second.inputs, [b.by(second.outputs)])
    terms = patches(narrow, down, across, lanes=lanes, again=again, depthwise=p.depthwise, name="lines2")
    depth = ONE if p.depthwise else a.size
    layer = ConvLayer("2", (b.size, depth, THREE, THREE), shifts[1], 0, 1, depthwise=p.depthwise)
    mixed = stage(terms, b, layer, second, context)
    wide = pointwise(mixed, out, third, "3", shifts[2], 0, relu=0, zero=zeros[0])

    out_pixel = nest_of(wide.order, "bottleneck").loops[:2]
    out_row, out_column = (loop.axis for loop in out_pixel)
    skip = every_other(image, {row: out_row, column: out_column}) if p.stride > 1 else image
    if p.projects:
        skip = pointwise(skip, out, projection[0], "_skip", skip_shift, signed, relu=0, zero=zeros[1])
    results, scaling = last_sum(wide, skip, 1 if p.projects else signed, zeros, p.rounding)

    y = tensor("y", BYTE, (out_row.size, out_column.size, out.size), platform, dense=True, doc="Results")
    words = buffer(results, per=out_pixel, read=[out.by(word)], lanes=[out], name="plm_y")
    per_output = a.size * (depth * 9 + out.size) + c.size * out.size * int(p.projects)
    return memory_design(
        "bottleneck",
        store(y, (out_row, out_column, out), words),
        platform,
        bus=p.bus,
        example={"height": min(32, p.max_height), "width": min(32, p.max_width)},
        registers=[*sizes[:4], *(each for each in shifts if each is not None), *scaling, signed, keep],
        reference=lambda job: {"y": bottleneck(job.inputs, job.settings, p.stride)},
        software=software(p),
        macs=sum(each.macs for each in shape.arrays),
        work=row.size * column.size * c.size * a.size + out_row.size * out_column.size * per_output,
    )
