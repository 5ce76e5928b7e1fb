"""Models that onnxruntime has quantised, against onnxruntime."""

import json

import numpy as np
import onnx
import pytest
from onnx_models import INT8, UINT8, Floats, every_tensor, layer_errors, transformer_block
from onnxruntime import quantization
from typer.testing import CliRunner

from tilewright import flow
from tilewright.cli.commands import app
from tilewright.errors import InputError, InputWarning
from tilewright.flow.exploring.tasks import Task, plan
from tilewright.hls.networks.calibration import quantise
from tilewright.sim import Options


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


def u_net():
    m = Floats((3, 12, 10))
    top = m("PRelu", m.norm(m.conv("x", 6, 3, 3, 3, pads=[1] * 4), 6), m.weights(6, 1, 1))
    middle = m(
        "HardSwish", m.conv(m("MaxPool", top, kernel_shape=[2, 2], strides=[2, 2]), 8, 6, 3, 3, pads=[1] * 4)
    )
    low = m("Tanh", m.conv(m("SpaceToDepth", top, blocksize=2), 8, 24, 1, 1))
    ups = [
        m("ConvTranspose", middle, m.weights(8, 4, 2, 2), m.weights(4), strides=[2, 2]),
        m("Resize", m("Add", low, middle), "", m.floats(1, 1, 2, 2), mode="linear"),
        m("DepthToSpace", m("Max", low, middle), blocksize=2, mode="CRD"),
    ]
    scores = m.conv(m("Concat", top, *ups, axis=1), 3, 20, 1, 1)
    m.outputs = [m("Sigmoid", scores), m("ArgMax", scores, axis=1, keepdims=0)]
    return m


def yolo_head():
    m = Floats((8, 4, 4), (4, 8, 8))

    def silu(x):
        return m("Mul", x, m("Sigmoid", x))

    coarse = silu(m.conv("x0", 8, 8, 1, 1))
    gate = m("HardSigmoid", m.conv(m("ReduceMean", coarse, axes=[2, 3]), 8, 8, 1, 1), alpha=1 / 6)
    up = m("Resize", m("Mul", coarse, gate), "", m.floats(1, 1, 2, 2), **NEAREST)
    x = m(
        "Reshape", m.conv(m("Concat", up, "x1", axis=1), 19, 12, 3, 3, pads=[1] * 4), m.constant([1, 19, -1])
    )
    boxes, classes = m("Split", x, m.constant([16, 3]), axis=1, outputs=2)
    bins = m(
        "Softmax", m("Transpose", m("Reshape", boxes, m.constant([1, 4, 4, 64])), perm=[0, 2, 1, 3]), axis=1
    )
    reach = m("Reshape", m.conv(bins, 1, 4, 1, 1), m.constant([1, 4, 64]))
    near, far = (m("Slice", reach, *map(m.constant, ([n], [n + 2], [1]))) for n in (0, 2))
    near, far = m("Sub", m.weights(1, 2, 64), near), m("Add", m.weights(1, 2, 64), far)
    centres = m("Div", m("Add", near, far), m.constant(np.float32(2)))
    m.outputs = [
        m("Mul", m("Concat", centres, m("Sub", far, near), axis=1), m.weights(1, 64)),
        m("Sigmoid", classes),
    ]
    return m


def transformer(decomposed=False):
    m = Floats((9, 24))
    shapes = {"attn.qkv": (72, 24), "attn.proj": (24, 24), "mlp.fc1": (40, 24), "mlp.fc2": (24, 40)}
    tensors = {}
    for name, shape in (shapes | {"norm1": (24,), "norm2": (24,)}).items():
        tensors |= {f"{name}.weight": m.normal(*shape), f"{name}.bias": m.normal(shape[0])}
    x = m("Add", "x", m.weights(9, 24))
    m("Gather", transformer_block(m, x, tensors, "", 3, decomposed=decomposed), m.constant(0), axis=1)
    return m


def older_transformer():
    return transformer(decomposed=True)


def check(model, path):
    feed = model.example()
    errors = layer_errors(path, feed)
    assert len(errors) >= 5 and [each for each in errors if each[1] > 1] == []
    design = flow.build(path).design
    job = design.job({name: x[0] for name, x in feed.items()}, {})
    np.testing.assert_equal(design.model(job).outputs, design.reference(job))


NEAREST = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
OPTIONS = [
    {"activation_type": INT8, "per_channel": True},
    {"activation_type": UINT8},
    {"activation_type": INT8, "extra_options": {"ActivationSymmetric": True, "AddQDQPairToWeight": True}},
]


@pytest.mark.parametrize("options", OPTIONS, ids=["int8", "uint8", "symmetric"])
@pytest.mark.parametrize("make", [classifier, from_channels_last, one_dimensional])
def test_each_layer_is_within_a_step(make, options, tmp_path):
    model = make()
    check(model, model.quantised(tmp_path, **options))


@pytest.mark.parametrize(
    "options", [OPTIONS[0], *(pytest.param(each, marks=pytest.mark.full) for each in OPTIONS[1:])]
)
@pytest.mark.parametrize("make", [u_net, yolo_head, transformer, older_transformer])
def test_the_shapes_of_other_networks(make, options, tmp_path):
    model = make()
    check(model, model.quantised(tmp_path, **options))


@pytest.mark.parametrize(
    "make",
    [
        classifier,
        yolo_head,
        *(pytest.param(each, marks=pytest.mark.full) for each in (one_dimensional, transformer)),
    ],
)
def test_operators_with_their_quantisation_built_in(make, tmp_path):
    model = make()
    check(
        model,
        model.quantised(tmp_path, quant_format=quantization.QuantFormat.QOperator, activation_type=UINT8),
    )


@pytest.mark.full
def test_the_verilog_runs_a_transformer(tmp_path):
    model = transformer()
    built = flow.build(model.quantised(tmp_path), {"macs": 32}, name="npu")
    assert flow.sim(built, {"x": model.example()["x"][0]}, stall=0.2).passed


@pytest.mark.full
def test_the_verilog_runs_it(tmp_path):
    model = classifier()
    path, x = model.quantised(tmp_path, activation_type=UINT8), model.example()
    built = flow.build(path, {"macs": 32, "activation_bytes": 4096, "weight_bytes": 16384}, name="npu")
    result = flow.sim(built, x, stall=0.2)
    assert result.passed and result.outputs["y"].dtype == np.uint8
    assert (
        np.abs(
            result.outputs["y"] * built.manifest["outputs"]["y"]["scale"] - every_tensor(path, x)[0][0]
        ).max()
        < 0.05
    )


def test_other_kinds_of_quantisation_are_told_what_to_do(tmp_path):
    model = classifier()
    with pytest.raises(InputError, match=r"is a float model.*--calibration FILE"):
        flow.build(path := model.save(tmp_path / "float.onnx"))
    quantization.quantize_dynamic(path, tmp_path / "dynamic.onnx")
    with pytest.raises(InputError, match="Use static quantisation"):
        flow.build(tmp_path / "dynamic.onnx")
    model.nodes[1].op_type, model.nodes[1].domain = "Quant", "qonnx.custom_op.general"
    onnx.save(model.proto(), path)
    with pytest.raises(InputError, match=r"is a QONNX model\. Export it as QCDQ"):
        flow.build(path)


@pytest.mark.parametrize(
    "make", [yolo_head, *(pytest.param(each, marks=pytest.mark.full) for each in (u_net, classifier))]
)
def test_a_float_model_is_quantised_alike_each_time_and_its_error_is_reported(make, tmp_path):
    model, file = make(), tmp_path / "typical.npz"
    path, feeds = model.save(tmp_path / "float.onnx"), [model.example() for _ in range(3)]
    np.savez(file, **{name: np.concatenate([feed[name] for feed in feeds]) for name in model.shapes})
    with pytest.warns(InputWarning, match="with the 3 inputs of typical.npz.*differs from the float model's"):
        built, again = (flow.build(path, calibration=file) for _ in range(2))
    assert built.design.program.image == again.design.program.image
    name, y = next(iter(built.manifest["outputs"].items()))
    words = flow.model(built, dict(np.load(file))).outputs[name].astype(int)
    floats = np.concatenate([every_tensor(path, feed)[0][0] for feed in feeds])
    largest = np.abs((words - y["zero_point"]) * y["scale"] - floats).max()
    assert built.manifest["quantisation"]["errors"][name]["largest"] == pytest.approx(largest, rel=0.01)
    assert largest < 0.2 * np.abs(floats).max()


def test_the_commands_take_calibration(tmp_path):
    model, file = one_dimensional(), tmp_path / "typical.npy"
    np.save(file, model.normal(4, 2, 40))
    for command in ("list", "model"):
        given = [command, str(model.save(tmp_path / "m.onnx")), "--calibration", str(file), "--json"]
        (note,) = json.loads(CliRunner().invoke(app, given).stdout)["warnings"]
        assert "differs from the float model's" in note


def test_a_point_of_a_sweep_carries_the_model_and_its_calibration(tmp_path):
    model, file = one_dimensional(), tmp_path / "typical.npy"
    np.save(file, model.normal(4, 2, 40))
    task = Task(
        str(model.save(tmp_path / "m.onnx")), {}, {}, {}, {}, Options(), None, {}, calibration=str(file)
    )
    portable = plan(task).portable
    assert portable.files.keys() == {portable.design, portable.calibration}


def test_calibration_keeps_a_decomposed_layer_norm_whole(tmp_path):
    model, file = older_transformer(), tmp_path / "typical.npy"
    np.save(file, model.normal(4, 9, 24))
    with pytest.warns(InputWarning):
        network, _ = quantise(model.save(tmp_path / "float.onnx"), file)
    assert [each.kind for each in network.layers if each.kind in ("layer norm", "variance")] == [
        "layer norm"
    ] * 2


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x0": np.ones((2, 8, 4, 4))}, "has no array x1"),
        ({"x0": np.ones((2, 4, 4, 8))}, r"Give inputs of shape \(8, 4, 4\)"),
        ({"x0": np.ones((2, 8, 4, 4), np.uint8)}, "must be finite floats"),
        ({"x0": np.full((2, 8, 4, 4), np.nan)}, "must be finite floats"),
        ({"x0": np.ones((2, 8, 4, 4)), "x1": np.ones((3, 4, 8, 8))}, "differ in length"),
        ({"x0": np.array([None])}, "is not a whole .npy or .npz file"),
    ],
)
def test_calibration_data_that_do_not_suit(arrays, message, tmp_path):
    np.savez(tmp_path / "typical.npz", **arrays)
    with pytest.raises(InputError, match=message):
        flow.build(yolo_head().save(tmp_path / "float.onnx"), calibration=tmp_path / "typical.npz")


def test_a_model_that_is_too_new_for_onnxruntime_is_told_what_to_export(tmp_path):
    model = onnx.load(path := one_dimensional().save(tmp_path / "float.onnx"))
    model.opset_import[0].version = 99
    onnx.save(model, path)
    shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim[1:]]
    np.save(tmp_path / "typical.npy", np.ones((2, *shape), np.float32))
    with pytest.raises(InputError, match=r"has operator set 99 .* Export it with operator set 17"):
        flow.build(path, calibration=tmp_path / "typical.npy")


def test_only_a_float_onnx_model_is_calibrated(tmp_path):
    path = one_dimensional().quantised(tmp_path)
    for design, message in ((path, "is quantised already"), ("gemm", "is for a float .onnx model")):
        with pytest.raises(InputError, match=message):
            flow.build(design, calibration=path)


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
    m("Hardmax", m("Relu", x))
    with pytest.raises(
        InputError, match=r"(?s)2 cannot be run.*LSTM.*not supported.*Hardmax.*Replace those layers"
    ):
        flow.build(m.quantised(tmp_path))
