"""Three convolution stages in a row, and the skip path round them. `x` is read once, and forks."""

from tilewright.generators.bottleneck.parameters import Parameters, plan
from tilewright.generators.bottleneck.reference import bottleneck
from tilewright.generators.bottleneck.software import software
from tilewright.generators.conv.stage import (
    BYTE,
    Array,
    Context,
    Layer,
    as_numbers,
    round_shift,
    shift_register,
    stage,
)
from tilewright.hls import (
    Axis,
    Design,
    Platform,
    Register,
    Slide,
    Stream,
    array,
    buffer,
    every_other,
    kernel,
    load,
    maximum,
    memory_design,
    minimum,
    patches,
    store,
    tensor,
)
from tilewright.hls.expr import Expr, as_expr
from tilewright.hls.graph import nest_of
from tilewright.hls.symbolic import Traceable

ONE, THREE = as_expr(1), as_expr(3)


@kernel
def add_skip(
    main: Traceable,
    skip: Traceable,
    skip_signed: Traceable,
    main_scale: Traceable,
    skip_scale: Traceable,
    shift: Traceable,
) -> Traceable:
    total = array(as_numbers(main, 1)) * main_scale + array(as_numbers(skip, skip_signed)) * skip_scale
    return [result.bits(0, 8) for result in minimum(maximum(round_shift(total, shift), 0), 255)]


def build(p: Parameters, platform: Platform) -> Design:
    sizes = [
        Register("height", 1, p.max_height, doc="Rows of x"),
        Register("width", 1, p.max_width, doc="Columns of x"),
        Register("channels", 1, p.channels, p.channels, "Channels of x"),
        Register("mid_channels", 1, p.mid_channels, p.mid_channels, "Channels into and out of the 3 x 3"),
        *[Register("out_channels", 1, p.outputs, p.outputs, "Channels of y")] * p.projects,
    ]
    shifts = [shift_register(f"shift{n}", 10, f"layer {n}") for n in (1, 2, 3)] + [
        shift_register("shift4", 0, "the last sum")
    ]
    scales = [
        Register(f"{side}_scale", 0, 65535, 1, f"Multiplies the {side} path in the last sum")
        for side in ("main", "skip")
    ]
    signed = Register("x_signed", 0, 1, 1, "1 if x is int8, and 0 if it is uint8")
    keep = Register(
        "keep_weights",
        0,
        1,
        doc="1 to use the weights, biases and scales of the job before, and not read them",
    )

    row, column, c = (Axis(name, size) for name, size in zip("yxc", sizes, strict=False))
    a, b = Axis("a", sizes[3]), Axis("b", sizes[3])
    out = Axis("o", sizes[4]) if p.projects else c
    shape, context, word = plan(p), Context(platform, p.bus, p.pack, keep), p.bus // 8

    def pointwise(
        source: Stream, to: Axis, lanes: Array, name: str, shift: Register, signed: Expr | int, relu: int
    ) -> Stream:
        """A 1 x 1 layer. Each pixel waits in a PLM, and is read once for each group of output channels."""
        *pixel, channels = nest_of(source.order, "pointwise").loops
        read = [to.by(lanes.outputs), channels.axis.by(lanes.inputs)]
        terms = buffer(source, per=pixel, read=read, lanes=[channels.axis], name=f"pixels{name}")
        # Every layer's weights are wide and shallow. These go to LUTs, and leave the block RAM to the 3 x 3.
        layer = Layer(name, (to.size, channels.axis.size, ONE, ONE), shift, signed, relu, prefer_luts=True)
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
    terms = patches(narrow, down, across, lanes=second.inputs, again=[b.by(second.outputs)], name="lines2")
    mixed = stage(terms, b, Layer("2", (b.size, a.size, THREE, THREE), shifts[1], 0, 1), second, context)
    wide = pointwise(mixed, out, third, "3", shifts[2], 0, relu=0)

    out_pixel = nest_of(wide.order, "bottleneck").loops[:2]
    out_row, out_column = (loop.axis for loop in out_pixel)
    skip = every_other(image, {row: out_row, column: out_column}) if p.stride > 1 else image
    if p.projects:
        skip = pointwise(
            skip,
            out,
            projection[0],
            "_skip",
            shift_register("shift_skip", 10, "the projection"),
            signed,
            relu=0,
        )
    results = add_skip(wide, skip, 1 if p.projects else signed, *scales, shifts[3])

    y = tensor("y", BYTE, (out_row.size, out_column.size, out.size), platform, dense=True, doc="Results")
    words = buffer(results, per=out_pixel, read=[out.by(word)], lanes=[out], name="plm_y")
    per_output = a.size * (b.size * 9 + out.size) + c.size * out.size * int(p.projects)
    return memory_design(
        "bottleneck",
        store(y, (out_row, out_column, out), words),
        platform,
        bus=p.bus,
        example={"height": min(32, p.max_height), "width": min(32, p.max_width)},
        registers=[*sizes[:4], *shifts, *scales, signed, keep],
        reference=lambda job: {"y": bottleneck(job.inputs, job.settings, p.stride)},
        software=software(p),
        macs=sum(each.macs for each in shape.arrays),
        work=row.size * column.size * c.size * a.size + out_row.size * out_column.size * per_output,
    )
