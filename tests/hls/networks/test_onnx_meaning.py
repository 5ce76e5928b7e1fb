"""Hand-made ONNX graphs. Each means what it means to onnxruntime, or is refused with the cause."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from tilewright import flow
from tilewright.errors import InputError

F = np.float32
CONSTANTS = {
    **{"eighth": F(0.125), "quarter": F(0.25), "fine": F(0.01), "wide": F(4), "point3": F(0.3), "one": F(1)},
    **{"lowest": F(-np.inf), "highest": F(np.inf), "nan": F(np.nan), "yes": np.True_},
    **{"i0": np.int8(0), "i7": np.int8(7), "im8": np.int8(-8), "i20": np.int8(20)},
    **{"u7": np.uint8(7), "u100": np.uint8(100), "u200": np.uint8(200)},
    **{"pads": np.int64([0, 0, 1, 0, 0, 2]), "tail": np.int8([[[3, -9]]])},
    **{"w": np.int8([[1, -2], [3, 4]]), "kernel": np.int8([[[2, -1]]])},
    **{"column": F([[1], [-2]]), "matrix": F([[1, 2], [-3, 0.5]]), "scales": F([0.25, 0.5])},
    "w4": helper.make_tensor("w4", TensorProto.INT4, [2, 2], [1, -2, 3, -8]),
    "w8": helper.make_tensor("w8", TensorProto.FLOAT8E4M3FN, [2, 2], [0.5, 1.5, -2.25, 3]),
}
RAMP = (np.arange(-128, 128, dtype=F) / 16).reshape(1, 1, -1)
SQUARE = F([[1, -2], [0.5, 3]])


def quantised(name, steps="eighth, i0", to="d"):
    """Text for a pair of QuantizeLinear and DequantizeLinear."""
    return f" {to}_q = QuantizeLinear({name}, {steps}) {to} = DequantizeLinear({to}_q, {steps}) "


START, END = quantised("x"), quantised("r", to="y")


def saved(folder, body, x, outputs="y"):
    """The model whose nodes are in the text `body`."""
    kind = "float" if x.dtype == F else x.dtype.name
    text = f"""<ir_version: 11, opset_import: ["": 23, "own": 1, "com.microsoft": 1]>
        model ({kind}{list(x.shape)} x) => (float{[*"ijk"[: x.ndim]]} y) {{ {body} }}"""
    model = onnx.parser.parse_model(text.replace("'", ""))
    used = {name for node in model.graph.node for name in node.input}
    for name in sorted(used & CONSTANTS.keys()):
        value = CONSTANTS[name]
        whole = isinstance(value, TensorProto)
        model.graph.initializer.append(value if whole else numpy_helper.from_array(np.asarray(value), name))
    model.graph.output.extend(
        helper.make_tensor_value_info(name, TensorProto.FLOAT, []) for name in outputs[1:]
    )
    onnx.save(model, folder / "m.onnx")
    return folder / "m.onnx"


def ours(path, x):
    """The real values from the compiled image, which the NumPy reference must agree with."""
    built = flow.build(path)
    job, y = built.job({"x": x}, {}), built.manifest["outputs"]["y"]
    words = built.design.model(job).outputs["y"]
    assert np.array_equal(words, built.design.reference(job)["y"])
    return ((words.astype(int) - y["zero_point"]).astype(F) * F(y["scale"])).ravel().tolist()


def theirs(path, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options).run(None, {"x": x})[0].ravel().tolist()


def test_a_clip_between_quantize_and_dequantize_acts_on_integers(tmp_path):
    body = "q = QuantizeLinear(x, eighth, i0) c = Clip(q, im8, i7) y = DequantizeLinear(c, eighth, i0)"
    x = F([[-5, 0.5, 2, 6]])
    assert ours(saved(tmp_path, body, x), x) == [-1, 0.5, 0.875, 0.875]


@pytest.mark.parametrize(
    ("zero", "nodes"),
    [
        ("i20", "c = Clip(q, im8, i7)"),
        ("u100", "c = Clip(q, u7, u200)"),
        ("i0", "c = Clip(q, i7, im8)"),
        ("i20", "c = Relu(q)"),
        ("u100", "c = Cast<to = 2>(q)"),
        ("i20", "c = Pad(q, pads)"),
        ("u100", "c = Pad(q, pads, u7)"),
        ("u100", "p = Pad(q, pads) c = MaxPool<kernel_shape = [2]>(p)"),
        ("i20", "c = Concat<axis = 2>(tail, q)"),
        (
            "i0",
            "e = DequantizeLinear(q, eighth) p = QuantizeLinear(e, quarter, i7) c = Concat<axis = 2>(q, p)",
        ),
    ],
)
def test_operators_on_integers(zero, nodes, tmp_path):
    body = f"q = QuantizeLinear(x, eighth, {zero}) {nodes} d = DequantizeLinear(c, eighth, {zero})"
    path = saved(tmp_path, f"{body} y = Identity(d)", RAMP)
    assert ours(path, RAMP) == theirs(path, RAMP)


@pytest.mark.parametrize(
    "body",
    [
        START + "y = Identity(d)",
        START + quantised("d", "quarter, u100", "y"),
        START + "r = LeakyRelu<alpha = 2.5>(d)" + END,
        START + "r = Clip(d, , point3)" + quantised("r", "fine, i0", "y"),
        START + "r = Pad(d, pads, point3)" + quantised("r", "fine, i0", "y"),
        START + "r = Pad(d, pads, lowest)" + quantised("r", "wide, i0", "y"),
        START + "r = Pad(d, pads, highest)" + END,
        START + "p = Pad(d, pads, lowest) r = MaxPool<kernel_shape = [3]>(p)" + END,
        START + "p = Pad(d, pads, lowest) y = MaxPool<kernel_shape = [3]>(p)",
        START + "r = ReduceMean<noop_with_empty_axes = 1>(d)" + END,
        "q = QuantizeLinear<output_dtype = 3>(x, eighth) d = DequantizeLinear(q, eighth) y = Relu(d)",
    ],
)
def test_real_values_are_rounded_and_saturate_where_the_file_quantises_them(body, tmp_path):
    path = saved(tmp_path, body, RAMP)
    assert ours(path, RAMP) == theirs(path, RAMP)


def test_an_input_of_bytes_may_be_clipped_and_have_no_zero_point(tmp_path):
    x = np.int8([[-100, -3, 5, 90]])
    path = saved(tmp_path, "c = Clip(x, im8, i7) y = DequantizeLinear(c, eighth)", x)
    assert ours(path, x) == [-1, -0.375, 0.625, 0.875]


@pytest.mark.parametrize(
    ("weights", "bias"),
    [("w, quarter", "column"), ("w, scales", "column"), ("w, scales", "matrix"), ("w4, one", "one")],
)
def test_a_gemm_with_any_bias_and_narrow_weights(weights, bias, tmp_path):
    body = (
        f"{START} v = DequantizeLinear({weights}) r = Gemm(d, v, {bias}) {quantised('r', 'eighth, i20', 'y')}"
    )
    path = saved(tmp_path, body, SQUARE)
    assert ours(path, SQUARE) == theirs(path, SQUARE)


CONV = "v = DequantizeLinear(kernel, one) r = Conv"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        *(
            (
                f"{START} p = Relu(d) q = QuantizeLinear<output_dtype = {kind}>(p, fine) "
                "y = DequantizeLinear(q, fine)",
                f"is quantised to {name}",
            )
            for kind, name in [(5, "int16"), (17, "float8e4m3fn"), (21, "uint4")]
        ),
        (
            "q = QuantizeLinear(x, one) d = DequantizeLinear<output_dtype = 16>(q, one) y = Relu(d)",
            "bfloat16",
        ),
        ("q = QuantizeLinear<precision = 16>(x, one) d = DequantizeLinear(q, one) y = Relu(d)", "bfloat16"),
        (START + "v = DequantizeLinear(w8, one) r = MatMul(d, v)" + END, "w8 is float8_e4m3fn, not int8"),
        (START + "v = DequantizeLinear<block_size = 2>(w, scales) r = MatMul(d, v)" + END, "each block"),
        (START + "r = own.Relu(d)" + END, "operators of own are not supported"),
        (
            START + "p = Relu(d) y = com.microsoft.QuantizeLinear<odd = 1>(p, one)",
            "attribute odd is not known",
        ),
        (START + "r = Add(d_q, d_q)" + END, "it takes integers"),
        (START + "r = Dropout(d, point3, yes)" + END, "training mode"),
        (
            START + "n = RandomNormal<shape = [1]>() r = Clip(d, n)" + END,
            "RandomNormal, layer .: .* not supported",
        ),
        (START + "r = Pad(d, pads, nan)" + END, "must be one number"),
        (
            START
            + 'p = Pad(d, pads) r = MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [1], strides = [5]>(p)'
            + END,
            "SAME_UPPER is ambiguous",
        ),
        (START + "r = Softmax<axis = 5>(d)" + END, "axis 5 is out of bounds"),
        (START + CONV + "<group = 2>(d, v)" + END, "1 channels in 2 groups"),
        (START + CONV + "<kernel_shape = [3]>(d, v)" + END, "kernel_shape is not that of its weights"),
        (START + CONV + '<auto_pad = "SAME">(d, v)' + END, "auto_pad is SAME"),
        (START + CONV + '<auto_pad = "VALID", pads = [1, 1]>(d, v)' + END, "both pads and auto_pad"),
        (START + CONV + "<strides = [2, 2]>(d, v)" + END, "the axes of its map"),
        (START + "p = Clip(d, point3)" + CONV + "(p, v)" + END, "Clip, layer .: its result is not quantised"),
        (
            START + "p = LeakyRelu(d)" + CONV + "(p, v)" + END,
            "LeakyRelu, layer .: its result is not quantised",
        ),
        (START + "p = Pad(d, pads, point3)" + CONV + "(p, v)" + END, "cannot hold its constant, 0.3"),
        (START + "p = Pad(d, pads, lowest)" + CONV + "(p, v)" + END, "cannot hold its constant, -inf"),
        (START + "y = LeakyRelu<alpha = 2.5>(d)", "its result is not quantised"),
    ],
)
def test_what_would_be_misread_is_refused(body, message, tmp_path):
    with pytest.raises(InputError, match=message):
        flow.build(saved(tmp_path, body, RAMP[..., :2]))


def test_no_output_is_dropped(tmp_path):
    with pytest.raises(InputError, match="the output m is not a layer's result"):
        flow.build(saved(tmp_path, START + "y, m = Dropout(d)", RAMP, outputs="ym"))
