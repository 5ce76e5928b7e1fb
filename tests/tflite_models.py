"""Writes small TFLite models, and runs them in TFLite Micro."""

import math

import flatbuffers
import numpy as np
from tflite_micro.python.tflite_micro import runtime
from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema

NONE, RELU, RELU_N1_TO_1, RELU6 = range(4)


class Model:
    """Each method adds a layer with seeded weights, and returns the number of its output."""

    def __init__(self, shape, seed=0, dtype="int8", scale=None):
        self.rng = np.random.default_rng(seed)
        self.tensors, self.buffers, self.operators, self.codes = [], [schema.BufferT()], [], []
        self.outputs, self.more_inputs, self.more_outputs, self.setting_up = [], [], [], []
        self.x = self.activation(shape, scale or self.rng.uniform(0.01, 0.1), dtype=dtype)

    def tensor(self, shape, dtype, scales=(), zeros=(), data=None, axis=0):
        tensor = schema.TensorT()
        tensor.shape, tensor.name = [int(size) for size in shape], f"t{len(self.tensors)}"
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if len(scales):
            tensor.quantization = steps = schema.QuantizationParametersT()
            steps.scale, steps.zeroPoint = [float(np.float32(s)) for s in scales], [int(z) for z in zeros]
            steps.quantizedDimension = axis
        if data is not None:
            tensor.buffer = len(self.buffers)
            self.buffers.append(schema.BufferT())
            self.buffers[-1].data = np.frombuffer(np.asarray(data, dtype).tobytes(), np.uint8)
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def activation(self, shape, scale, zero=None, dtype="int8", data=None):
        zero = self.rng.integers(-128, 40) + 128 * (dtype == "uint8") if zero is None else zero
        return self.tensor(shape, dtype, [scale], [zero], data)

    def like(self, x, shape):
        return self.activation(shape, self.scale(x), self.zero(x), self.dtype(x))

    def integers(self, values):
        return self.tensor(np.shape(values), "int32", data=values)

    def shape(self, x):
        return tuple(self.tensors[x].shape)

    def scale(self, x):
        return self.tensors[x].quantization.scale[0]

    def zero(self, x):
        return self.tensors[x].quantization.zeroPoint[0]

    def dtype(self, x):
        return "uint8" if self.tensors[x].type == schema.TensorType.UINT8 else "int8"

    def operator(self, name, inputs, y, kind=None, **options):
        code, operator = getattr(schema.BuiltinOperator, name), schema.OperatorT()
        self.codes += [code] * (code not in self.codes)
        operator.opcodeIndex, operator.inputs = self.codes.index(code), list(inputs)
        operator.outputs = y if isinstance(y, list) else [y]
        if kind:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{kind}Options")
            operator.builtinOptions = getattr(schema, f"{kind}OptionsT")()
            vars(operator.builtinOptions).update(options)
        self.operators.append(operator)
        self.outputs.append(operator.outputs[-1] if operator.outputs else None)
        return y

    def weighted(self, x, shape, axis, per_channel, bias, extreme):
        """The inputs of a layer, and a scale at which its results fill their range without all being clamped."""
        count, rng = shape[axis], self.rng
        scales = rng.uniform(0.5, 1.5, count if per_channel else 1) / (
            74 * math.sqrt(math.prod(shape) / count)
        )
        biases = rng.normal(0, 15 / scales.mean(), count).astype(np.int32)
        if extreme and per_channel:
            # As in trained models: channels that are nearly dead, with huge biases, and tiny or no multipliers.
            dead = rng.random(count) < 0.4
            scales[dead] = 2.0 ** rng.integers(-36, -22, dead.sum())
            biases[dead] = rng.integers(-(2**30), 2**30, dead.sum())
        weights = self.tensor(shape, "int8", scales, 0 * scales, rng.integers(-127, 128, shape), axis)
        biases = self.tensor([count], "int32", scales * self.scale(x), 0 * scales, biases)
        return [x, weights, biases if bias else -1], min(self.scale(x) * rng.uniform(0.8, 1.6), 0.08)

    def slid(self, x, kernel, stride, same, dilation=(1, 1)):
        sizes = zip(self.shape(x)[1:3], kernel, stride, dilation, strict=True)
        places = [-(-(n if same else n - (k - 1) * d) // s) for n, k, s, d in sizes]
        return places, {"padding": int(not same), "strideH": stride[0], "strideW": stride[1]}

    def conv(
        self, x, channels, kernel=(1, 1), stride=(1, 1), *, same=True, dilation=(1, 1), groups=1, **more
    ):
        """With `groups="depthwise"`, `channels` is a multiple of the input's."""
        more = {"fused": NONE, "per_channel": True, "bias": True, "extreme": False} | more
        places, options = self.slid(x, kernel, stride, same, dilation)
        options |= {"dilationHFactor": dilation[0], "dilationWFactor": dilation[1]}
        options["fusedActivationFunction"], depth = more.pop("fused"), self.shape(x)[3]
        if groups == "depthwise":
            inputs, scale = self.weighted(x, (1, *kernel, channels), 3, **more)
            name, kind, options["depthMultiplier"] = "DEPTHWISE_CONV_2D", "DepthwiseConv2D", channels // depth
        else:
            inputs, scale = self.weighted(x, (channels, *kernel, depth // groups), 0, **more)
            name, kind = "CONV_2D", "Conv2D"
        inputs = [each for each in inputs if each >= 0]
        return self.operator(
            name, inputs, self.activation((self.shape(x)[0], *places, channels), scale), kind, **options
        )

    def dense(self, x, channels, length=None, *, fused=NONE, per_channel=False, bias=True):
        size = math.prod(self.shape(x))
        inputs, scale = self.weighted(x, (channels, length or size), 0, per_channel, bias, False)
        y = self.activation((size // (length or size), channels), scale)
        return self.operator("FULLY_CONNECTED", inputs, y, "FullyConnected", fusedActivationFunction=fused)

    def pool(self, x, kind, kernel, stride, *, same=False, fused=NONE):
        places, options = self.slid(x, kernel, stride, same)
        options |= {"filterHeight": kernel[0], "filterWidth": kernel[1], "fusedActivationFunction": fused}
        return self.operator(
            f"{kind}_POOL_2D",
            [x],
            self.like(x, (self.shape(x)[0], *places, self.shape(x)[3])),
            "Pool2D",
            **options,
        )

    def add(self, a, b, fused=NONE):
        y = self.activation(self.shape(a), (self.scale(a) + self.scale(b)) * self.rng.uniform(0.5, 1))
        return self.operator("ADD", [a, b], y, "Add", fusedActivationFunction=fused)

    def mean(self, x, axes, keep=False):
        shape = [1 if n in axes else size for n, size in enumerate(self.shape(x)) if keep or n not in axes]
        same = self.rng.random() < 0.3
        y = (
            self.like(x, shape)
            if same
            else self.activation(shape, self.scale(x) * self.rng.uniform(0.3, 1.2))
        )
        return self.operator("MEAN", [x, self.integers(axes)], y, "Reducer", keepDims=keep)

    def softmax(self, x, beta=1.0):
        return self.operator(
            "SOFTMAX", [x], self.activation(self.shape(x), 1 / 256, -128), "Softmax", beta=beta
        )

    def pad(self, x, widths, fill=None):
        y = self.like(x, np.sum(widths, axis=1) + self.shape(x))
        if fill is None:
            return self.operator("PAD", [x, self.integers(widths)], y)
        value = self.activation([1], self.scale(x), self.zero(x), data=[fill])
        return self.operator("PADV2", [x, self.integers(widths), value], y)

    def unary(self, x, name, dtype="int8"):
        shape, scale = self.shape(x), self.scale(x) * self.rng.uniform(0.4, 2)
        y = self.like(x, shape) if name == "RELU6" else self.activation(shape, scale, dtype=dtype)
        if name == "LEAKY_RELU":
            return self.operator(name, [x], y, "LeakyRelu", alpha=self.rng.uniform(0.01, 0.5))
        return self.operator(name, [x], y)

    def reshape(self, x, shape):
        return self.operator("RESHAPE", [x, self.integers(shape)], self.like(x, shape))

    def transpose(self, x, order):
        return self.operator(
            "TRANSPOSE", [x, self.integers(order)], self.like(x, [self.shape(x)[n] for n in order])
        )

    def concatenate(self, inputs, axis):
        shape = list(self.shape(inputs[0]))
        shape[axis] = sum(self.shape(x)[axis] for x in inputs)
        return self.operator("CONCATENATION", inputs, self.like(inputs[0], shape), "Concatenation", axis=axis)

    def content(self, layers=None):
        return packed(self.file(layers))

    def file(self, layers=None):
        """The tables of the file, with only its first `layers`."""
        model, graph = schema.ModelT(), schema.SubGraphT()
        graph.tensors, graph.operators = self.tensors, self.operators[:layers]
        whole = layers in (None, len(self.operators))
        graph.outputs = self.outputs[:layers][-1:] + self.more_outputs * whole
        read = {index for operator in graph.operators for index in operator.inputs}
        graph.inputs = [self.x, *(each for each in self.more_inputs if each in read)]
        model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], self.buffers, []
        if self.setting_up:
            model.subgraphs.append(first := schema.SubGraphT())
            first.tensors, first.operators, first.inputs, first.outputs = (
                self.tensors,
                self.setting_up,
                [],
                [],
            )
        for number in self.codes:
            model.operatorCodes.append(code := schema.OperatorCodeT())
            code.builtinCode, code.deprecatedBuiltinCode = number, min(number, 127)
        return model

    def save(self, path, layers=None):
        path.write_bytes(self.content(layers))
        return path

    def example(self):
        """An input, without the batch axis."""
        limits = np.iinfo(self.dtype(self.x))
        return self.rng.integers(limits.min, limits.max, self.shape(self.x)[1:], limits.dtype, endpoint=True)


def packed(file):
    builder = flatbuffers.Builder()
    builder.Finish(file.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def micro(content, x, arena=1 << 22):
    """What TFLite Micro gives, flattened."""
    interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena)
    interpreter.set_input(x[None], 0)
    interpreter.invoke()
    return interpreter.get_output(0).ravel()


def micro_each(content, inputs, outputs, arena=1 << 22):
    """Its first `outputs` for several inferences in turn, each with a row for an inference."""
    interpreter, results = runtime.Interpreter.from_bytes(content, arena_size=arena), []
    for each in zip(*inputs, strict=True):
        for number, x in enumerate(each):
            interpreter.set_input(x.reshape(interpreter.get_input_details(number)["shape"]), number)
        interpreter.invoke()
        results.append([interpreter.get_output(number).ravel() for number in range(outputs)])
    return [np.stack(rows) for rows in zip(*results, strict=True)]


def mobilenet_v2(size=224):
    """MobileNetV2's layers, with seeded weights."""
    model = Model((1, size, size, 3), scale=1 / 128)
    x = model.conv(model.x, 32, (3, 3), (2, 2), fused=RELU6)
    stages = [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]
    for expansion, channels, blocks, stride in stages:
        for step in [stride] + [1] * (blocks - 1):
            wide = model.shape(x)[3] * expansion
            y = model.conv(x, wide, fused=RELU6) if expansion > 1 else x
            y = model.conv(
                model.conv(y, wide, (3, 3), (step, step), groups="depthwise", fused=RELU6), channels
            )
            x = model.add(x, y) if model.shape(x) == model.shape(y) else y
    model.dense(model.mean(model.conv(x, 1280, fused=RELU6), [1, 2]), 1000)
    return model


def resnet50(size=224):
    """ResNet-50's layers, with each stride in the 3 x 3 as torchvision has it, and seeded weights."""
    model = Model((1, size, size, 3), scale=1 / 128)
    x = model.pool(model.conv(model.x, 64, (7, 7), (2, 2), fused=RELU), "MAX", (3, 3), (2, 2), same=True)
    for channels, blocks, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block, step in enumerate([stride] + [1] * (blocks - 1)):
            y = model.conv(model.conv(x, channels, fused=RELU), channels, (3, 3), (step, step), fused=RELU)
            y = model.conv(y, 4 * channels)
            x = model.add(y, x if block else model.conv(x, 4 * channels, stride=(step, step)), RELU)
    model.dense(model.mean(x, [1, 2]), 1000)
    return model
