"""Seeded small models over the operators of detectors, wake words, LSTMs and transformers, and their options.

Each function adds one or a few operators after the map `x`, and gives the result.
"""

import math

import numpy as np
from tflite_models import Model, schema


class Dice:
    def __init__(self, model):
        self.rng = model.rng

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, share=0.5):
        return bool(self.rng.random() < share)


def operand(m, d, shape):
    """A constant or a further input."""
    if d.chance(0.6) or len(m.more_inputs) > 1:
        return m.activation(shape, d.rng.uniform(0.005, 0.08), data=d.rng.integers(-128, 128, shape))
    m.more_inputs.append(m.activation(shape, d.rng.uniform(0.005, 0.08)))
    return m.more_inputs[-1]


def binary(m, d, x):
    shape, name = m.shape(x), d.one_of("ADD", "SUB", "MUL", "MUL", "SQUARED_DIFFERENCE", "MAXIMUM", "MINIMUM")
    spread = [size if d.chance(0.6) else 1 if size > 1 else d.number(1, 3) for size in shape][
        d.number(0, 4) :
    ]
    other = d.one_of(
        lambda: operand(m, d, spread),
        lambda: operand(m, d, shape[-1:]),
        lambda: m.mean(x, d.one_of([3], [1, 2]), keep=True),
        lambda: m.conv(x, shape[3]),
        lambda: function(m, d, x),
    )()
    inputs, (a, b) = d.one_of([x, other], [other, x]), (m.scale(x), m.scale(other))
    scale = {"MUL": 60 * a * b, "SQUARED_DIFFERENCE": 100 * (a + b) ** 2}.get(name, a + b) * d.rng.uniform(
        0.5, 1
    )
    y = m.activation(np.broadcast_shapes(shape, m.shape(other)), min(scale, 1))
    if name in ("ADD", "SUB", "MUL"):
        return m.operator(name, inputs, y, name.title(), fusedActivationFunction=d.number(0, 3))
    return m.operator(name, inputs, y)


def function(m, d, x, name=None):
    name, shape, scale = name or d.one_of(*FUNCTIONS), m.shape(x), m.scale(x) * d.rng.uniform(0.4, 1.5)
    if name == "RSQRT":
        x = m.operator("RELU", [x], m.activation(shape, scale, -128))
        return m.operator(name, [x], m.activation(shape, d.rng.uniform(0.002, 0.02) / math.sqrt(scale)))
    steps = {"LOGISTIC": (1 / 256, -128), "TANH": (1 / 128, 0)}.get(name, (scale,))
    return m.operator(name, [x], m.activation(shape, *steps))


FUNCTIONS = ("LOGISTIC", "TANH", "HARD_SWISH", "RSQRT", "ELU", "ABS")


def on_floats(m, d, x):
    """The converter leaves these in floats, between a `DEQUANTIZE` and a `QUANTIZE`."""
    shape = m.shape(x)
    real = y = m.operator("DEQUANTIZE", [x], m.tensor(shape, "float32"))
    for name in d.one_of(
        ["SIN"],
        ["NEG", "COS"],
        ["SQUARE", "SQRT"],
        ["FLOOR"],
        ["CEIL"],
        ["ROUND"],
        ["TANH", "EXP", "LOG"],
        ["LOGISTIC", "RSQRT"],
    ):
        y = m.operator(name, [y], m.tensor(shape, "float32"))
    if d.chance():
        other = d.one_of(real, m.tensor([1], "float32", data=[0.37]))
        y = m.operator("MUL", [y, other], m.tensor(shape, "float32"), "Mul")
    return m.operator("QUANTIZE", [y], m.activation(shape, d.rng.uniform(0.01, 0.05)))


def prelu(m, d, x):
    shape = d.one_of((1, 1, m.shape(x)[3]), m.shape(x)[1:])
    slopes = m.activation(shape, d.rng.uniform(0.001, 0.008), data=d.rng.integers(-128, 128, shape))
    return m.operator("PRELU", [x, slopes], m.activation(m.shape(x), m.scale(x) * d.rng.uniform(0.5, 1.5)))


def slices(m, d, x):
    shape = m.shape(x)
    starts = [d.number(0, size - 1) for size in shape]
    if d.chance(0.3):
        sizes = [d.one_of(-1, d.number(1, size - start)) for size, start in zip(shape, starts, strict=True)]
        result = [n if n > 0 else size - start for n, size, start in zip(sizes, shape, starts, strict=True)]
        return m.operator("SLICE", [x, m.integers(starts), m.integers(sizes)], m.like(x, result))
    steps = [d.one_of(1, 1, 2, 3, -1, -2) for _ in shape]
    ends = [
        d.number(start + 1, size + 1) if step > 0 else d.number(-1, start - 1) - size
        for size, start, step in zip(shape, starts, steps, strict=True)
    ]
    starts = [start - size * d.chance(0.3) for size, start in zip(shape, starts, strict=True)]
    masks = {"beginMask": d.number(0, 15), "endMask": d.number(0, 15), "shrinkAxisMask": 0}
    key = [
        slice(
            None if masks["beginMask"] >> n & 1 else starts[n],
            None if masks["endMask"] >> n & 1 else ends[n],
            steps[n],
        )
        for n in range(4)
    ]
    if steps[axis := d.number(0, 3)] > 0 and not masks["beginMask"] >> axis & 1 and d.chance():
        masks["shrinkAxisMask"], key[axis] = 1 << axis, starts[axis]
    y = m.like(x, np.empty(shape)[tuple(key)].shape)
    return m.operator(
        "STRIDED_SLICE", [x, *map(m.integers, (starts, ends, steps))], y, "StridedSlice", **masks
    )


def splits(m, d, x):
    shape, axis = m.shape(x), d.number(-4, 3)
    length = shape[axis]

    def parts(sizes):
        return [m.like(x, [size if n == axis % 4 else own for n, own in enumerate(shape)]) for size in sizes]

    if length <= 6 and d.chance():
        ys = [m.like(x, np.delete(shape, axis)) for _ in range(length)]
        m.operator("UNPACK", [x], ys, "Unpack", num=length, axis=axis)
        ys, axis = [ys[n] for n in d.rng.permutation(length)], d.number(-4, 3)
        y = m.like(x, np.stack([np.empty(m.shape(ys[0]))] * length, axis).shape)
        return m.operator("PACK", ys, y, "Pack", valuesCount=length, axis=axis)
    if length > 1 and d.chance():
        first = d.number(1, length - 1)
        sizes = m.integers([first, length - first])
        ys = m.operator(
            "SPLIT_V", [x, sizes, m.integers(axis)], parts([first, length - first]), "SplitV", numSplits=2
        )
    else:
        count = d.one_of(*(n for n in (1, 2, 3) if length % n == 0))
        ys = m.operator(
            "SPLIT", [m.integers(axis), x], parts([length // count] * count), "Split", numSplits=count
        )
    m.more_outputs += ys[:1] * (len(ys) > 1 and d.chance(0.3))
    return m.concatenate(ys[::-1], axis % 4)


def gather(m, d, x):
    axis = d.number(-3, 3)
    places = d.rng.integers(0, m.shape(x)[axis], d.one_of((), (1,), (5,), (2, 3)))
    y = m.like(x, np.take(np.empty(m.shape(x)), places, axis).shape)
    return m.operator("GATHER", [x, m.integers(places)], y, "Gather", axis=axis)


def spread(m, d, x):
    shape = m.shape(x)
    if d.chance():
        axes = d.one_of([1], [3], [1, 2])
        return m.operator("REVERSE_V2", [x, m.integers(axes)], m.like(x, shape))
    x = m.operator("SQUEEZE", [x], m.like(x, [size for size in shape if size > 1]), "Squeeze")
    x = m.operator("EXPAND_DIMS", [x, m.integers([0])], m.like(x, (1, *m.shape(x))))
    shape = (d.number(1, 3), *m.shape(x)[1:])
    return m.operator("BROADCAST_TO", [x, m.integers(shape)], m.like(x, shape))


def mirror(m, d, x):
    mode = d.number(0, 1)
    widths = [[d.number(0, min(size - 1 + mode, 2)) for _ in range(2)] for size in m.shape(x)]
    y = m.like(x, np.sum(widths, axis=1) + m.shape(x))
    return m.operator("MIRROR_PAD", [x, m.integers(widths)], y, "MirrorPad", mode=mode)


def resize(m, d, x):
    count, *old, channels = m.shape(x)
    size = [d.one_of(2 * n, 2 * n, 2 * n - 1, 4 * n if n < 5 else n, d.number(1, 14)) for n in old]
    name, kind = d.one_of(
        ("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")
    )
    corners, centres = d.one_of((False, False), (True, False), (False, True), (False, True))
    y = m.like(x, (count, *size, channels))
    return m.operator(name, [x, m.integers(size)], y, kind, alignCorners=corners, halfPixelCenters=centres)


def depth(m, d, x):
    block = d.number(2, 3)
    if d.chance():
        x = m.pad(x, [[0, 0], *([0, -size % block] for size in m.shape(x)[1:3]), [0, 0]])
        name, kind, factor = "SPACE_TO_DEPTH", "SpaceToDepth", 1 / block
    else:
        x, name, kind, factor = m.conv(x, block**2 * d.number(1, 5)), "DEPTH_TO_SPACE", "DepthToSpace", block
    shape = np.rint(np.multiply(m.shape(x), [1, factor, factor, factor**-2]))
    return m.operator(name, [x], m.like(x, shape), kind, blockSize=block)


def dilated(m, d, x):
    """A dilated convolution as TensorFlow writes it, but padded first, since TFLite Micro would pad with junk."""
    (count, *size, channels), blocks = m.shape(x), [d.number(1, 3), d.number(1, 3)]
    widths = [
        [before := d.number(0, 2), -(n + before) % block] for n, block in zip(size, blocks, strict=True)
    ]
    places = [(n + sum(pair)) // block for n, pair, block in zip(size, widths, blocks, strict=True)]
    y = m.like(x, (count * math.prod(blocks), *places, channels))
    y = m.operator(
        "SPACE_TO_BATCH_ND",
        [m.pad(x, [[0, 0], *widths, [0, 0]]), m.integers(blocks), m.integers([[0, 0]] * 2)],
        y,
    )
    y = d.one_of(
        lambda: m.conv(y, channels, (3, 3), groups=d.one_of(1, "depthwise")),
        lambda: m.pool(y, d.one_of("MAX", "AVERAGE"), (2, 2), (1, 1), same=True),
    )()
    return m.operator("BATCH_TO_SPACE_ND", [y, m.integers(blocks), m.integers(widths)], m.like(y, m.shape(x)))


def flatten(m, d, x):
    """As Keras writes it, with a shape that is worked out."""
    shape = m.operator("SHAPE", [x], m.tensor([4], "int32"), "Shape", outType=schema.TensorType.INT32)
    ends = [m.integers([n]) for n in (0, 1, 1)]
    first = m.operator(
        "STRIDED_SLICE", [shape, *ends], m.tensor([], "int32"), "StridedSlice", shrinkAxisMask=1
    )
    first, rest = m.operator("CAST", [first], m.tensor([], "int32")), math.prod(m.shape(x)[1:])
    shape = m.operator("PACK", [first, m.integers(rest)], m.tensor([2], "int32"), "Pack", valuesCount=2)
    return m.dense(m.operator("RESHAPE", [x, shape], m.like(x, (m.shape(x)[0], rest))), d.number(1, 9), rest)


def transposed_conv(m, d, x):
    kernel, stride, same = [d.number(1, 4) for _ in range(2)], [d.number(1, 3) for _ in range(2)], d.chance()
    (count, *size, depth), channels = m.shape(x), d.number(1, 12)
    size = [
        n * s - d.number(0, s - 1) if same else (n - 1) * s + k
        for n, s, k in zip(size, stride, kernel, strict=True)
    ]
    (_, weights, bias), scale = m.weighted(x, (channels, *kernel, depth), 0, d.chance(), d.chance(0.7), False)
    inputs = [m.integers([count, *size, channels]), weights, x, *[bias] * (bias >= 0)]
    options = {
        "padding": int(not same),
        "strideH": stride[0],
        "strideW": stride[1],
        "fusedActivationFunction": d.number(0, 3),
    }
    return m.operator(
        "TRANSPOSE_CONV", inputs, m.activation((count, *size, channels), scale), "TransposeConv", **options
    )


def matmul(m, d, x):
    shape, swaps_x, swaps_y = m.shape(x), d.chance(0.3), d.chance()
    rows, length = shape[:1:-1] if swaps_x else shape[2:]
    if d.chance(0.4):
        other, swaps_y = m.conv(x, shape[3]), not swaps_x
    else:
        outer = d.one_of(shape[:2], (1, shape[1]), (1, 1), ())
        other = operand(m, d, (*outer, *(length, d.number(1, 20))[:: -1 if swaps_y else 1]))
    columns = m.shape(other)[-2 if swaps_y else -1]
    y = m.activation((*shape[:2], rows, columns), min(m.scale(x) * m.scale(other) * 100 * length**0.8, 2))
    return m.operator("BATCH_MATMUL", [x, other], y, "BatchMatMul", adjX=swaps_x, adjY=swaps_y)


def reduction(m, d, x):
    name, keep = d.one_of("SUM", "REDUCE_MAX", "REDUCE_MIN", "MEAN"), d.chance()
    axes = d.one_of([1], [2], [-1], [1, 2], [1, 3], [0, 2], [1, 2, 3])
    shape = np.zeros(m.shape(x)).sum(tuple(axes), keepdims=keep).shape
    count = math.prod(m.shape(x)) // math.prod(shape) if name == "SUM" else 1
    y = m.like(x, shape) if "REDUCE" in name else m.activation(shape, m.scale(x) * count**0.8)
    return m.operator(name, [x, m.integers(axes)], y, "Reducer", keepDims=keep)


def places(m, d, x):
    """Only an output can hold indices."""
    if d.chance(0.3):
        x = m.reshape(x, (1, 1, 1, math.prod(m.shape(x))))
    axis, name = d.number(0, 3) if m.shape(x)[1] > 1 else 3, d.one_of("Max", "Min")
    y = m.tensor(np.delete(m.shape(x), axis), "int32")
    m.operator(
        f"ARG_{name.upper()}", [x, m.integers([axis])], y, f"Arg{name}", outputType=schema.TensorType.INT32
    )
    m.more_outputs.append(y)
    return m.unary(x, "QUANTIZE")


def lstm(m, d, x):
    time_major, units, (*_, length) = d.chance(), d.number(1, 20), m.shape(x)
    rows = math.prod(m.shape(x)) // length
    batch = d.one_of(*(n for n in (1, 1, 2, 3) if rows % n == 0))
    outer = (rows // batch, batch) if time_major else (batch, rows // batch)
    x, steps = m.reshape(x, (*outer, length)), (d.rng.uniform(0.004, 0.01), d.number(-20, 20))

    def weights(columns, of):
        scale = d.rng.uniform(0.5, 3) / (74 * 50 * of * math.sqrt(columns))
        return m.tensor((units, columns), "int8", [scale], [0], d.rng.integers(-127, 128, (units, columns)))

    given = [weights(*each) for each in ((length, m.scale(x)), (units, steps[0])) for _ in range(4)]
    scales = [m.scale(x) * m.scale(each) for each in given[:4]]
    biases = [m.tensor([units], "int32", [each], [0], d.rng.normal(0, 1 / each, units)) for each in scales]
    state = [
        m.activation((batch, units), *steps),
        m.tensor((batch, units), "int16", [2.0 ** d.number(-14, -9)], [0]),
    ]
    for each in state:
        m.tensors[each].isVariable = True
    inputs = [x, *given, -1, -1, -1, *biases, -1, -1, *state, -1, -1, -1, -1]
    options = {"timeMajor": time_major, "cellClip": d.one_of(0.0, 10.0, 0.8), "fusedActivationFunction": 4}
    y = m.activation((*outer, units), *steps)
    m.operator("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, y, "UnidirectionalSequenceLSTM", **options)
    return y


def streaming(m, d, x):
    """Keeps the last rows of its input in a variable, as a wake word does."""
    (count, rows, *rest), kept = m.shape(x), d.number(1, 5)
    shape, name = (count, kept, *rest), f"ring{len(m.tensors)}"

    def handle():
        return m.operator(
            "VAR_HANDLE", [], m.tensor([], "resource"), "VarHandle", sharedName=name, container=""
        )

    first = m.activation(shape, m.scale(x), m.zero(x), data=d.rng.integers(-128, 128, shape))
    m.operator("ASSIGN_VARIABLE", [handle(), first], [])
    if not m.setting_up:
        m.operator("CALL_ONCE", [], [], "CallOnce", initSubgraphIndex=1)
        m.operators.insert(0, m.operators.pop())
        m.outputs.insert(0, m.outputs.pop())
    m.setting_up += m.operators[-2:]
    del m.operators[-2:], m.outputs[-2:]
    variable = handle()
    y = m.concatenate([m.operator("READ_VARIABLE", [variable], m.like(x, shape)), x], 1)
    ends = [m.integers(each) for each in ([0, rows, 0, 0], [0] * 4, [1] * 4)]
    last = m.operator("STRIDED_SLICE", [y, *ends], m.like(x, shape), "StridedSlice", endMask=15)
    m.operator("ASSIGN_VARIABLE", [variable, last], [])
    return m.conv(y, rest[1], (kept + 1, 1), groups="depthwise", same=False)


KINDS = (
    *(
        binary,
        binary,
        binary,
        function,
        on_floats,
        prelu,
        slices,
        splits,
        gather,
        spread,
        mirror,
        resize,
        resize,
        depth,
    ),
    *(dilated, flatten, transposed_conv, matmul, matmul, reduction, places, lstm, streaming),
)


def random_operators(seed, side=7):
    """The seed picks the first kind, so that a run of seeds has each."""
    model = Model((1,), seed)
    d = Dice(model)
    shape = (1, d.number(1, side), d.number(1, side), d.one_of(1, 3, 4, 8, 16, d.number(1, 40)))
    x = model.x = model.activation(shape, d.rng.uniform(0.01, 0.1))
    for kind in (KINDS[seed % len(KINDS)], d.one_of(*KINDS), d.one_of(*KINDS)):
        if math.prod(shape := model.shape(x)) < 3000 and (kind is not lstm or math.prod(shape[:-1]) < 30):
            x = kind(model, d, model.reshape(x, (1, 1, 1, 1, *shape)[-4:]) if len(shape) < 4 else x)
        if len(shape := model.shape(x)) > 4:
            x = model.reshape(x, (math.prod(shape[:-3]), *shape[-3:]))
    return model


def cuts(model):
    """The counts of first operators after which the model has a quantised result that follows from its first input."""
    reached = {model.x}
    for count, operator in enumerate(model.operators, 1):
        if reached.intersection(operator.inputs):
            reached.update(
                each for each in operator.outputs if model.tensors[each].type != schema.TensorType.INT32
            )
            if operator.outputs and model.tensors[operator.outputs[-1]].type == schema.TensorType.INT8:
                yield count
