"""Models that onnxruntime has quantised, against onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization

from tilewright import flow
from tilewright.errors import InputError
from tilewright.formats.networks.onnx_file import read_graph
from tilewright.hls.networks import reference

INT8, UINT8 = quantization.QuantType.QInt8, quantization.QuantType.QUInt8


class Floats:
    """A float model with seeded weights."""

    def __init__(self, shape):
        self.shape, self.nodes, self.constants, self.rng = shape, [], [], np.random.default_rng(0)

    def constant(self, array):
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weights(self, *shape):
        return self.constant(
            (self.rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]) or 1)).astype(np.float32)
        )

    def __call__(self, kind, *inputs, **options):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], f"{kind}_{name}", **options))
        return name

    def conv(self, x, *shape, **options):
        return self("Conv", x, self.weights(*shape), self.weights(shape[0]), **options)

    def save(self, path):
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", *self.shape])
        y = helper.make_empty_tensor_value_info(self.nodes[-1].output[0])
        graph = helper.make_graph(self.nodes, "model", [x], [y], self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        onnx.save(onnx.shape_inference.infer_shapes(model), path)
        return path

    def example(self):
        return self.rng.normal(size=(1, *self.shape)).astype(np.float32)

    def quantised(self, folder, **options):
        class Calibration(quantization.CalibrationDataReader):
            batches = iter([{"x": self.example()} for _ in range(8)])

            def get_next(self):
                return next(self.batches, None)

        options.setdefault("quant_format", quantization.QuantFormat.QDQ)
        quantization.quantize_static(
            self.save(folder / "float.onnx"), folder / "int8.onnx", Calibration(), **options
        )
        return folder / "int8.onnx"


def classifier():
    m = Floats((3, 17, 16))
    x = m("Relu", m.conv("x", 12, 3, 3, 3, pads=[1, 1, 1, 1]))
    x = m("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    six = m(
        "Clip", m.conv(x, 12, 1, 3, 3, group=12, auto_pad="SAME_UPPER"), *map(m.constant, np.float32([0, 6]))
    )
    x = m("Relu", m("Add", x, m.conv(six, 12, 12, 1, 1)))
    x = m(
        "Concat",
        x,
        m("LeakyRelu", m.conv(x, 4, 6, 3, 3, group=2, pads=[2] * 4, dilations=[2, 2]), alpha=0.1),
        axis=1,
    )
    x = m("AveragePool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = m.conv(m("Pad", x, m.constant([0, 0, 1, 0, 0, 0, 0, 1])), 8, 16, 2, 2, strides=[2, 1])
    m("Softmax", m("Gemm", m("Flatten", x), m.weights(10, 64), m.weights(10), transB=1))
    return m


def from_channels_last():
    m = Floats((9, 8, 3))
    x = m("GlobalAveragePool", m("Relu", m.conv(m("Transpose", "x", perm=[0, 3, 1, 2]), 20, 3, 3, 3)))
    batch = m("Gather", m("Shape", x), m.constant([0]))
    x = m("Reshape", x, m("Concat", batch, m.constant([-1]), axis=0))
    m("Add", m("MatMul", x, m.weights(20, 6)), m.weights(6))
    return m


def one_dimensional():
    m = Floats((2, 40))
    x = m(
        "AveragePool",
        m("Relu", m.conv("x", 9, 2, 5, strides=[2])),
        kernel_shape=[3],
        pads=[1, 1],
        count_include_pad=1,
    )
    m("Softmax", m.conv(x, 5, 9, 3), axis=1)
    return m


def every_tensor(path, x):
    """What onnxruntime gives after each QuantizeLinear, and the model's output."""
    model, options = onnx.load(path), onnxruntime.SessionOptions()
    names = [node.output[0] for node in model.graph.node if node.op_type == "QuantizeLinear"]
    model.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    y, *results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})
    return y, dict(zip(names, results, strict=True))


OPTIONS = [
    {"activation_type": INT8, "per_channel": True},
    {"activation_type": UINT8},
    {"activation_type": INT8, "extra_options": {"ActivationSymmetric": True, "AddQDQPairToWeight": True}},
]


@pytest.mark.parametrize("options", OPTIONS, ids=["int8", "uint8", "symmetric"])
@pytest.mark.parametrize("make", [classifier, from_channels_last, one_dimensional])
def test_each_layer_is_within_a_step(make, options, tmp_path):
    model = make()
    path, x = model.quantised(tmp_path, **options), model.example()
    (network, stored), (y, wanted) = read_graph(path, path.read_bytes()), every_tensor(path, x)
    theirs = {
        stored[name].activation: (words.astype(int) - 128 * stored[name].unsigned).transpose(
            np.argsort(stored[name].order)
        )
        for name, words in wanted.items()
        if name in stored
    }
    assert len(theirs) >= 5
    design = flow.build(path).design
    job = design.job({"x": x[0]}, {})
    known = {network.x: job.inputs["x"][None]}
    for layer in network.layers:
        ours = reference.run_layer(layer, *(known.get(each, each.constant) for each in layer.inputs))
        known[layer.output] = theirs.get(layer.output, ours)
        assert np.abs(known[layer.output] - ours.astype(int)).max() <= 1, layer.kind
    assert np.allclose(
        (known[network.y].astype(int) - network.y.zero) * network.y.scale, y, atol=1.01 * network.y.scale
    )
    assert np.array_equal(design.model(job).outputs["y"], design.reference(job)["y"])


@pytest.mark.full
def test_the_verilog_runs_it(tmp_path):
    model = classifier()
    path, x = model.quantised(tmp_path, activation_type=UINT8), model.example()
    built = flow.build(path, {"macs": 32, "activation_bytes": 4096, "weight_bytes": 16384}, name="npu")
    result = flow.sim(built, {"x": x}, stall=0.2)
    assert result.passed and result.outputs["y"].dtype == np.uint8
    assert (
        np.abs(result.outputs["y"] * built.manifest["outputs"]["y"]["scale"] - every_tensor(path, x)[0]).max()
        < 0.05
    )


def test_a_float_model_and_the_other_form_are_told_how_to_quantise(tmp_path):
    other = classifier().quantised(
        tmp_path, quant_format=quantization.QuantFormat.QOperator, activation_type=UINT8
    )
    for path in (tmp_path / "float.onnx", other):
        with pytest.raises(InputError, match=r"quantize_static, with quant_format=QuantFormat.QDQ"):
            flow.build(path)


def test_a_cut_off_file(tmp_path):
    path = classifier().quantised(tmp_path)
    content = path.read_bytes()
    for size in (0, 10, len(content) // 2, len(content) - 3):
        path.write_bytes(content[:size])
        with pytest.raises(InputError, match="is cut off"):
            flow.build(path)


def test_every_unsupported_layer_is_named(tmp_path):
    m = Floats((4, 6))
    x = m(
        "LSTM",
        m("Transpose", m.conv("x", 3, 4, 1), perm=[2, 0, 1]),
        m.weights(1, 8, 3),
        m.weights(1, 8, 2),
        hidden_size=2,
    )
    m("Tanh", m("Relu", x))
    with pytest.raises(
        InputError, match=r"(?s)2 cannot be run.*LSTM.*not supported.*Tanh.*Replace those layers"
    ):
        flow.build(m.quantised(tmp_path))
