"""Float ONNX models with the nodes that `torch.onnx.export` writes, and each layer's distance from onnxruntime."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

from tilewright.formats.networks.onnx_file import read_graph
from tilewright.hls.networks import operators, reference  # noqa: F401 (`operators` tells the reader of each)

INT8, UINT8 = quantization.QuantType.QInt8, quantization.QuantType.QUInt8


class Floats:
    """A float model with seeded weights. Its output is the last node's, unless `outputs` are set."""

    def __init__(self, *shapes, opset=17):
        self.shapes = {f"x{n if len(shapes) > 1 else ''}": shape for n, shape in enumerate(shapes)}
        self.nodes, self.constants, self.outputs, self.opset = [], [], [], opset
        self.rng = np.random.default_rng(0)

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def floats(self, *values):
        return self.constant(np.float32(values if len(values) > 1 else values[0]))

    def normal(self, *shape):
        return (self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]) or 1)).astype(np.float32)

    def weights(self, *shape):
        return self.constant(self.normal(*shape))

    def __call__(self, kind, *inputs, outputs=1, **options):
        names = [f"t{len(self.nodes)}{'_' * n}" for n in range(outputs)]
        self.nodes.append(helper.make_node(kind, inputs, names, f"{kind}_{names[0]}", **options))
        return names if outputs > 1 else names[0]

    def conv(self, x, *shape, **options):
        return self("Conv", x, self.weights(*shape), self.weights(shape[0]), **options)

    def norm(self, x, channels):
        variance = self.floats(self.rng.uniform(0.5, 2, channels))
        return self("BatchNormalization", x, *(self.weights(channels) for _ in range(3)), variance)

    def proto(self):
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])
            for name, shape in self.shapes.items()
        ]
        outputs = map(helper.make_empty_tensor_value_info, self.outputs or self.nodes[-1].output)
        graph = helper.make_graph(self.nodes, "model", inputs, list(outputs), self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=9)

    def save(self, path):
        model = onnx.shape_inference.infer_shapes(self.proto(), data_prop=True)
        for port in model.graph.output:
            port.type.tensor_type.shape.SetInParent()
        onnx.save(model, path)
        return path

    def example(self):
        return {
            name: self.rng.normal(size=(1, *shape)).astype(np.float32) for name, shape in self.shapes.items()
        }

    def quantised(self, folder, examples=None, **options):
        class Calibration(quantization.CalibrationDataReader):
            batches = iter(examples or [self.example() for _ in range(8)])

            def get_next(self):
                return next(self.batches, None)

        quantization.quantize_static(
            self.save(folder / "float.onnx"), folder / "int8.onnx", Calibration(), **options
        )
        return folder / "int8.onnx"


def layer_norm(m, x, tensors, name, *, decomposed=False):
    """Operator sets before 17 have it only `decomposed`."""
    gains, offsets = (m.floats(tensors[f"{name}.{part}"]) for part in ("weight", "bias"))
    if not decomposed:
        return m("LayerNormalization", x, gains, offsets, axis=-1, epsilon=1e-6)
    centred = m("Sub", x, m("ReduceMean", x, axes=[-1]))
    variance = m("ReduceMean", m("Pow", centred, m.floats(2)), axes=[-1])
    return m(
        "Add", m("Mul", m("Div", centred, m("Sqrt", m("Add", variance, m.floats(1e-6)))), gains), offsets
    )


def transformer_block(m, x, tensors, prefix, heads, *, decomposed=False):
    """timm's, with its names for the `tensors`."""

    def linear(x, name):
        weights, bias = (tensors[f"{prefix}{name}.{part}"] for part in ("weight", "bias"))
        return m("Add", m.floats(bias), m("MatMul", x, m.floats(weights.T)))

    def shaped(x, *sizes):
        outer = (m("Unsqueeze", m("Gather", m("Shape", x), m.constant(n)), m.constant([0])) for n in (0, 1))
        return m("Reshape", x, m("Concat", *outer, m.constant(sizes), axis=0))

    width = len(tensors[f"{prefix}norm1.bias"])
    all_three = linear(layer_norm(m, x, tensors, f"{prefix}norm1", decomposed=decomposed), "attn.qkv")
    all_three = m("Transpose", shaped(all_three, 3, heads, width // heads), perm=[2, 0, 3, 1, 4])
    q, k, v = (
        m("Squeeze", each, m.constant([0])) for each in m("Split", all_three, m.constant([1] * 3), outputs=3)
    )
    root = (width // heads) ** -0.25
    k = m("Mul", m("Transpose", k, perm=[0, 1, 3, 2]), m.floats(root))
    mixed = m("MatMul", m("Softmax", m("MatMul", m("Mul", q, m.floats(root)), k), axis=-1), v)
    x = m("Add", x, linear(shaped(m("Transpose", mixed, perm=[0, 2, 1, 3]), width), "attn.proj"))
    h = linear(layer_norm(m, x, tensors, f"{prefix}norm2", decomposed=decomposed), "mlp.fc1")
    h = m("Mul", m("Mul", h, m("Add", m("Erf", m("Div", h, m.floats(2**0.5))), m.floats(1))), m.floats(0.5))
    return m("Add", x, linear(h, "mlp.fc2"))


def every_tensor(path, feed, names=()):
    """What onnxruntime gives for the model's outputs, and for those of `names` that the file has."""
    model, options = onnx.load(path), onnxruntime.SessionOptions()
    count, own = len(model.graph.output), {each.name for each in model.graph.output}
    names = [name for node in model.graph.node for name in node.output if name in names and name not in own]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
    return results[:count], dict(zip(names, results[count:], strict=True))


def layer_errors(path, feed):
    """For each layer whose result the file has as bytes, and for each output: its kind, and the most steps by which
    it differs from onnxruntime, when it is given onnxruntime's inputs."""
    network, stored = read_graph(path, path.read_bytes())
    outputs, wanted = every_tensor(path, feed, {name for name, each in stored.items() if each.integers})
    theirs = {
        stored[name].activation: (words.astype(int) - 128 * stored[name].unsigned).transpose(
            np.argsort(stored[name].order)
        )
        for name, words in wanted.items()
    }
    known, errors = {}, []
    for x, real in zip(network.inputs.values(), feed.values(), strict=True):
        known[x] = np.clip(
            np.rint(real / np.float32(x.scale)) + x.zero, -128 * x.signed, 255 - 128 * x.signed
        )
    for layer in network.layers:
        ours = reference.run_layer(layer, *(known.get(each, each.constant) for each in layer.inputs))
        known[layer.output] = theirs.get(layer.output, ours)
        if layer.output in theirs:
            errors.append((layer.kind, int(np.abs(theirs[layer.output] - ours).max())))
    for y, real in zip(network.outputs.values(), outputs, strict=True):
        assert real.shape == y.shape
        steps = np.abs(known[y].astype(int) - y.zero - real / y.scale).max()
        errors.append(("output", 256 * bool(steps) if y.index_bytes else round(float(steps), 2)))
    return errors
