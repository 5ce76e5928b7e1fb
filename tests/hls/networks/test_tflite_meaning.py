"""Each field of a TFLite file means what it means to TFLite Micro, or is refused with the cause."""

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("tflite_micro")
from tflite_models import Model, micro, packed, schema

from tilewright import flow
from tilewright.errors import InputError

EVERY_BYTE = np.arange(-128, 128, dtype=np.int8)


def outputs(content, x, folder):
    """What the compiled image gives, which the NumPy reference must agree with."""
    (folder / "m.tflite").write_bytes(content)
    design = flow.build(folder / "m.tflite").design
    y = design.model(job := design.job({"x": x}, {})).outputs["y"]
    assert np.array_equal(y, design.reference(job)["y"])
    return y.ravel().tolist()


def layered():
    """Operators 0 to 4 are a convolution, a depthwise one, a pad, a pool and a dense layer."""
    model = Model((1, 4, 4, 2))
    x = model.conv(model.conv(model.x, 2, (2, 2)), 4, (2, 2), groups="depthwise")
    model.dense(model.pool(model.pad(x, [[0, 0], [1, 1], [0, 0], [0, 0]], 5), "MAX", (2, 2), (2, 2)), 3)
    return model


@pytest.mark.parametrize("left_out", ["deprecatedBuiltinCode", "builtinCode"])
def test_an_operators_code_may_be_in_either_field(left_out, tmp_path):
    model = layered()
    file, x = model.file(), model.example()
    for code in file.operatorCodes:
        setattr(code, left_out, 0)
    assert outputs(packed(file), x, tmp_path) == micro(model.content(), x).tolist()


def test_an_unsupported_operator_in_the_new_field_is_no_addition(tmp_path):
    model = Model((1, 8))
    model.operator("DIV", [model.x, model.x], model.like(model.x, (1, 8)))
    file = model.file()
    file.operatorCodes[0].deprecatedBuiltinCode = 0
    with pytest.raises(InputError, match="DIV, layer 0: this operator is not supported"):
        outputs(packed(file), model.example(), tmp_path)


@pytest.mark.parametrize(
    ("alpha", "scale_in", "scale_out"),
    [(2.5, 0.01, 0.03), (2.5, 0.01, 0.12), (7, 0.1, 0.28), (None, 0.25, 0.2)],
)
def test_activations_round_their_ties_as_tflite_micro_does(alpha, scale_in, scale_out, tmp_path):
    model = Model((1, 256), scale=scale_in)
    model.tensors[model.x].quantization.zeroPoint = [0]
    y = model.activation((1, 256), scale_out, 0)
    if alpha is None:
        model.operator("RELU", [model.x], y)
    else:
        model.operator("LEAKY_RELU", [model.x], y, "LeakyRelu", alpha=alpha)
    assert outputs(model.content(), EVERY_BYTE, tmp_path) == micro(model.content(), EVERY_BYTE).tolist()


def test_a_dense_layer_with_one_scale_rounds_its_ties_as_tflite_micro_does(tmp_path):
    model = Model((1, 256), scale=0.29)
    model.tensors[model.x].quantization.zeroPoint = [0]
    weights, y = model.tensor((2, 1), "int8", [0.01], [0], [[5], [25]]), model.activation((256, 2), 0.16, 0)
    model.operator("FULLY_CONNECTED", [model.x, weights], y, "FullyConnected")
    assert outputs(model.content(), EVERY_BYTE, tmp_path) == micro(model.content(), EVERY_BYTE).tolist()


def part(file, kind, number, place=None):
    """An operator or its options, or the tensor at one of its inputs, or its output, or that tensor's steps."""
    operator = file.subgraphs[0].operators[number]
    tensor = file.subgraphs[0].tensors[operator.outputs[0] if place is None else operator.inputs[place]]
    return {"operator": operator, "options": operator.builtinOptions, "tensor": tensor}.get(
        kind, tensor.quantization
    )


@pytest.mark.parametrize(
    ("where", "fields", "message"),
    [
        (("options", 0), {"padding": 2}, "its padding, 2, is not known"),
        (("options", 0), {"quantizedBiasType": schema.TensorType.INT16}, "its sums are int16"),
        (("options", 1), {"depthMultiplier": 1}, "its depth multiplier, 1, does not suit"),
        (("operator", 0), {"builtinOptionsType": schema.BuiltinOptions.Pool2DOptions}, "not Conv2DOptions"),
        (("operator", 3), {"inputs": [0, 0]}, "cannot have 2 inputs"),
        (("steps", 0, 1), {"quantizedDimension": 3}, "scales run along axis 3"),
        (("steps", 2, 2), {"zeroPoint": [127]}, "its constant and its output must share one scale"),
        (("steps", 3), {"scale": [0.5]}, "MAX_POOL_2D, layer 3: its input and output must share one scale"),
        (
            ("steps", 4, 1),
            {"detailsType": 1, "details": schema.CustomQuantizationT()},
            "block or custom quantisation",
        ),
        (("tensor", 4, 1), {"externalBuffer": 1}, "has a field that is not known"),
        (("options", 4), {"quantSpec": [1]}, "FullyConnectedOptions has a field that is not known"),
    ],
)
def test_what_would_be_misread_is_refused(where, fields, message, tmp_path):
    model = layered()
    file = model.file()
    vars(part(file, *where)).update(fields)
    with pytest.raises(InputError, match=message):
        outputs(packed(file), model.example(), tmp_path)


def camera(scale=1 / 255, zero=-128, dtype="int8"):
    model = Model((1, 4, 6, 3), dtype=dtype, scale=scale)
    model.tensors[model.x].quantization.zeroPoint = [zero]
    model.conv(model.unary(model.x, "QUANTIZE") if dtype == "uint8" else model.x, 4, (2, 2))
    return model


@pytest.mark.parametrize("brightest", [100, 255])
@pytest.mark.parametrize(("scale", "zero"), [(1 / 255, -128), (1, -128), (1 / 127.5, -1)])
def test_a_photograph_is_read_as_pixels_however_dark_it_is(scale, zero, brightest, tmp_path):
    model = camera(scale, zero)
    photograph = model.rng.integers(0, brightest, (4, 6, 3), np.uint8, endpoint=True)
    result = flow.model(model.save(tmp_path / "m.tflite"), {"x": photograph})
    wanted = micro(model.content(), (photograph.astype(int) - 128).astype(np.int8))
    assert np.array_equal(result.outputs["y"].ravel(), wanted) and "read as pixels" in result.warnings[0]


def test_a_photograph_may_be_a_picture_file(tmp_path):
    model = camera()
    built = flow.build(model.save(tmp_path / "m.tflite"))
    photographs = model.rng.integers(0, 256, (2, 4, 6, 3), np.uint8)
    for number, photograph in enumerate(photographs):
        Image.fromarray(photograph).save(tmp_path / f"{number}.png")
    wanted = [micro(model.content(), (each.astype(int) - 128).astype(np.int8)) for each in photographs]
    for name, count in (("0.png", 1), ("*.png", 2)):
        y = flow.model(built, flow.read_inputs(built, {"x": tmp_path / name})).outputs["y"]
        assert np.array_equal(y.reshape(count, -1), wanted[:count])


@pytest.mark.parametrize(
    ("model", "value", "message"),
    [
        (camera(0.0186, -14), np.uint8(20), r"is uint8.*Give real values \(-2.1204 to 2.6226, scaled as in"),
        (camera(), np.uint16(20), "is uint16.*Give pixels from 0 to 255 as uint8"),
        (camera(), np.int64(184), "holds 184.*Give pixels from 0 to 255 as uint8"),
        (camera(zero=0, dtype="uint8"), np.int8(20), "is int8, and the model's bytes are uint8"),
    ],
)
def test_other_integers_get_advice_that_keeps_their_meaning(model, value, message, tmp_path):
    with pytest.raises(InputError, match=message):
        flow.model(model.save(tmp_path / "m.tflite"), {"x": np.full((4, 6, 3), value)})
