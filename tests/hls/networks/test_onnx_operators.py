"""Each ONNX operator between a DequantizeLinear and a QuantizeLinear, against onnxruntime."""

import numpy as np
import pytest
from onnx_models import Floats, every_tensor, layer_errors, layer_norm

from tilewright import flow
from tilewright.errors import InputError

MAP = (4, 5, 6)


def rounded(m, x, scale=1 / 32, zero=3):
    steps = m.floats(scale), m.constant(np.int8(zero))
    return m("DequantizeLinear", m("QuantizeLinear", x, *steps), *steps)


def words(m, *shape, axis=None):
    """A constant of int8, with one scale or one for each place along `axis`."""
    scales = m.rng.uniform(0.002, 0.004, () if axis is None else shape[axis])
    own = m.constant(m.rng.integers(-127, 128, shape, np.int8))
    return m("DequantizeLinear", own, m.floats(scales), axis=axis)


def ints(m, *lists):
    return map(m.constant, lists)


def resize(*scales, **options):
    return lambda m, a, b: m("Resize", a, "", m.floats(1, 1, *scales), **options)


def row(m, x):
    """Of the shape (6,)."""
    return m("ReduceMax", x, m.constant([0, 1, 2]), keepdims=0)


def decomposed_norm(m, a, b):
    centred = m("Sub", a, m("ReduceMean", a, m.constant([1])))
    variance = m("ReduceMean", m("Mul", centred, centred), m.constant([1]))
    normal = m("Div", centred, m("Sqrt", m("Add", variance, m.floats(0.01))))
    return m("Add", m("Mul", normal, m.weights(4, 1, 1)), m.weights(4, 1, 1))


COORDINATES = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_symmetric")
CASES = {
    **{
        kind: lambda m, a, b, kind=kind: m(kind, row(m, b), a) for kind in ("Add", "Sub", "Mul", "Max", "Min")
    },
    **{
        f"{kind} of floats": lambda m, a, b, kind=kind: m(kind, a, m.weights(4, 1, 6))
        for kind in ("Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu")
    },
    **{
        kind: lambda m, a, b, kind=kind: m(kind, a)
        for kind in (
            "Sigmoid",
            "Tanh",
            "HardSwish",
            "HardSigmoid",
            "Gelu",
            "Erf",
            "Exp",
            "Elu",
            "Softplus",
            "Mish",
        )
    },
    "floats less it": lambda m, a, b: m("Sub", m.weights(5, 1), a),
    "bytes less it": lambda m, a, b: m("Sub", words(m, 5, 1), a),
    "root": lambda m, a, b: m("Sqrt", m("Add", m("Pow", a, m.floats(2)), m.floats(1))),
    "hard swish in parts": lambda m, a, b: m(
        "Div", m("Mul", a, m("Clip", m("Add", a, m.floats(3)), m.floats(0), m.floats(6))), m.floats(6)
    ),
    "gate in floats": lambda m, a, b: m("Mul", m("Sigmoid", row(m, b)), a),
    "sums in floats": lambda m, a, b: m(
        "Sub", m("Div", m("Sub", m("Tanh", row(m, b)), m("Add", a, b)), m.floats(-3)), m.weights(5, 1)
    ),
    "slice": lambda m, a, b: m("Slice", m("Tanh", a), *ints(m, [-1, 1], [-99, 99], [3, 1], [-2, 2])),
    "split": lambda m, a, b: m("Split", a, axis=2, num_outputs=2, outputs=2)[1],
    "gather": lambda m, a, b: m("Gather", a, m.constant([[0, -1], [3, 3]]), axis=-2),
    "expand": lambda m, a, b: m("Mul", a, m("Expand", row(m, b), m.constant([1, 4, 5, 1]))),
    "depth to space": lambda m, a, b: m("DepthToSpace", m("Concat", a, b, axis=1), blocksize=2),
    "pixel shuffle": lambda m, a, b: m("DepthToSpace", m("Concat", a, b, axis=1), blocksize=2, mode="CRD"),
    **{
        f"{mode}, {each}": resize(1.7, 0.6, mode=mode, coordinate_transformation_mode=each)
        for mode in ("nearest", "linear")
        for each in COORDINATES
    },
    **{each: resize(2, 1.5, nearest_mode=each) for each in ("floor", "ceil", "round_prefer_ceil")},
    "sizes": lambda m, a, b: m("Resize", a, "", "", m.constant([12]), axes=[3], mode="linear"),
    "transposed conv": lambda m, a, b: m(
        "ConvTranspose",
        a,
        words(m, 4, 3, 3, 2, axis=1),
        m.weights(6),
        group=2,
        strides=[2, 3],
        pads=[1, 0, 0, 1],
        dilations=[1, 2],
        output_padding=[1, 0],
    ),
    "matrices": lambda m, a, b: m("Div", m("MatMul", a, m("Transpose", b, perm=[0, 1, 3, 2])), m.floats(2.5)),
    "matrix on the left": lambda m, a, b: m("MatMul", words(m, 3, 5), a),
    "linear": lambda m, a, b: m("Add", m.weights(3), m("MatMul", a, m("Transpose", words(m, 3, 6, axis=0)))),
    "conv and norm": lambda m, a, b: m("Relu", m.norm(m("Conv", a, words(m, 7, 4, 1, 1, axis=0)), 7)),
    "batch norm": lambda m, a, b: m.norm(a, 4),
    **{
        kind: lambda m, a, b, kind=kind: m(kind, a, m.constant([1, 3])) for kind in ("ReduceSum", "ReduceMin")
    },
    "layer norm": lambda m, a, b: m("LayerNormalization", a, m.weights(5, 6), axis=2),
    "layer norm in parts": decomposed_norm,
}


def saved(case, folder, *, last=rounded):
    m = Floats(MAP, opset=20)
    a = rounded(m, "x", 1 / 50, -9)
    b = rounded(m, m("Slice", a, *ints(m, [-1], [-99], [2], [-1])), 1 / 29, 20)
    m.outputs = [last(m, case(m, a, b))]
    return m.save(folder / "m.onnx"), m.example()


def compiled_alike(path, feed):
    design = flow.build(path, {"macs": 32}).design
    job = design.job({"x": feed["x"][0]}, {})
    np.testing.assert_equal(design.model(job).outputs, design.reference(job))


@pytest.mark.parametrize("name", CASES)
def test_it_is_within_a_step(name, tmp_path):
    assert max(steps for _, steps in layer_errors(*saved(CASES[name], tmp_path))) <= 1


@pytest.mark.parametrize(
    "name",
    [
        name
        if name in ("linear, asymmetric", "sums in floats")
        else pytest.param(name, marks=pytest.mark.full)
        for name in CASES
    ],
)
def test_the_engine_runs_it(name, tmp_path):
    compiled_alike(*saved(CASES[name], tmp_path))


@pytest.mark.parametrize("kind", ["ArgMax", "ArgMin", "HardSigmoid"])
def test_an_output_that_the_file_does_not_quantise(kind, tmp_path):
    options = {"axis": 2} if "Arg" in kind else {}
    path, feed = saved(lambda m, a, b: m(kind, a, **options), tmp_path, last=lambda m, y: y)
    assert layer_errors(path, feed)[-1][1] <= 0.51


def test_a_row_whose_quantised_variance_is_0_saturates(tmp_path):
    x = np.float32([[np.eye(1, 100)[0], np.arange(100) % 2 * 255 - 128]])
    m = Floats(x.shape[1:])
    centred = m("Sub", whole := rounded(m, "x", 1, 0), m("ReduceMean", whole, axes=[-1]))
    variance = rounded(m, m("ReduceMean", m("Pow", centred, m.floats(2)), axes=[-1]), 64, -128)
    rounded(m, m("Div", centred, m("Sqrt", variance)), 0.08)
    assert max(steps for _, steps in layer_errors(m.save(tmp_path / "m.onnx"), {"x": x})) <= 1


def awkward_rows(length):
    """In steps: of every spread about every mean, and those that are flat but for one value."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, length)) * np.geomspace(0.1, 200, 200)[:, None] + rng.uniform(
        -120, 120, (200, 1)
    )
    spikes = np.eye(1, length) * np.array([0, 1, -1, 2, 7, 100, 127, 128, 255])[:, None] - 127
    return np.concatenate([rows, spikes, [np.arange(length) % 2 * 255 - 128]])[None].astype(np.float32)


@pytest.mark.parametrize(("length", "scale"), [(3, 1), (24, 1e-3), (192, 0.05), (192, 1e-4), (2048, 0.3)])
def test_a_layer_norm_of_any_row(length, scale, tmp_path):
    x = awkward_rows(length) * np.float32(scale)
    m = Floats(x.shape[1:])
    tensors = {"n.weight": m.normal(length), "n.bias": m.normal(length)}
    rounded(m, layer_norm(m, rounded(m, "x", scale, 0), tensors, "n"), 1 / 64)
    assert layer_errors(m.save(tmp_path / "m.onnx"), {"x": x})[0] in [("layer norm", 0), ("layer norm", 1)]


@pytest.mark.parametrize(
    ("length", "scale"), [(2, 1 / 300), (10, 1 / 255), (197, 1 / 1000), (1000, 1 / 8000)]
)
def test_a_softmax_has_the_files_steps(length, scale, tmp_path):
    x = awkward_rows(length) / 16
    m = Floats(x.shape[1:])
    rounded(m, m("Softmax", rounded(m, "x", 1 / 16, 0)), scale, -128)
    assert max(steps for _, steps in layer_errors(m.save(tmp_path / "m.onnx"), {"x": x})) <= 1
    assert every_tensor(tmp_path / "m.onnx", {"x": x})[0][0].std() > scale


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (lambda m, a, b: m("Div", a, b), "only divide by a constant"),
        (lambda m, a, b: m("Pow", a, b), "must be one number"),
        (lambda m, a, b: m("Tanh", m("Add", a, b)), "Tanh.* is not quantised"),
        (lambda m, a, b: m("Conv", m("Tanh", a), words(m, 2, 4, 1, 1)), "Conv.* is not quantised"),
        (lambda m, a, b: m("MatMul", m("Softmax", a), words(m, 6, 2)), "Softmax.* is not quantised"),
        (lambda m, a, b: m("Mul", m("Exp", m("Exp", a)), b), "16 bits cannot hold it"),
        (lambda m, a, b: m("Add", m("Exp", m("Exp", a)), b), "16 bits cannot hold it"),
        (lambda m, a, b: m("ArgMax", a, select_last_index=1), "select_last_index must be 0"),
        (lambda m, a, b: m("Cast", a, to=6), "can only cast"),
        (resize(2, 2, mode="cubic"), "its mode is cubic"),
        (resize(2, 2, mode="linear", antialias=1), "antialias"),
        (resize(2, 2, coordinate_transformation_mode="tf_crop_and_resize"), "is tf_crop_and_resize"),
        (
            lambda m, a, b: m("ConvTranspose", a, words(m, 4, 1, 2, 2), output_shape=[6, 7]),
            "output_shape is not known",
        ),
    ],
)
def test_what_cannot_be_met_is_refused(case, message, tmp_path):
    with pytest.raises(InputError, match=message):
        flow.build(saved(case, tmp_path)[0])
