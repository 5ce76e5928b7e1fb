"""Reading TFLite models, and what the commands make of them, without a simulator."""

import importlib.util
import json

import numpy as np
import pytest
from typer.testing import CliRunner

pytest.importorskip("tflite_micro")
from host_memory import HostMemory
from random_networks import random_model
from tflite_models import RELU, Model, micro

from tilewright import flow
from tilewright.cli.commands import app
from tilewright.errors import InputError


def small():
    model = Model((1, 10, 8, 2), scale=0.05)
    x = model.conv(model.pad(model.x, [[0, 0], [1, 1], [1, 1], [0, 0]]), 16, (3, 3), same=False, fused=RELU)
    model.softmax(model.dense(model.conv(x, 16, (3, 3), (2, 2), groups="depthwise"), 5))
    return model


@pytest.fixture
def path(tmp_path):
    return small().save(tmp_path / "2 spotter.TFLite")


@pytest.mark.parametrize("seed", range(400, 425))
def test_the_model_and_the_reference_equal_tflite_micro(seed, tmp_path):
    model = random_model(seed)
    design = flow.build(model.save(tmp_path / "m.tflite")).design
    job = design.job({"x": (x := model.example())}, {})
    wanted = micro(model.content(), x)
    assert np.array_equal(design.reference(job)["y"].ravel(), wanted)
    assert np.array_equal(design.model(job).outputs["y"].ravel(), wanted)


def test_list_shows_the_layers_and_a_pad_costs_nothing(path):
    listed = json.loads(CliRunner().invoke(app, ["list", str(path), "--json"]).stdout)
    assert listed["name"] == "net_2_spotter"
    rows = [(row["kind"], row["macs"], row["cycles"] > 0) for row in listed["layers"]]
    assert rows[:3] == [("pad", 0, False), ("conv", 80 * 16 * 18, True), ("depthwise", 20 * 16 * 9, True)]


def test_depthwise_layers_keep_their_lanes_busy_whatever_their_channels(tmp_path):
    for channels in (8, 16, 48):
        model = Model((1, 24, 24, channels))
        model.conv(model.conv(model.conv(model.x, channels), channels, (3, 3), groups="depthwise"), 1)
        assert flow.describe(model.save(tmp_path / "m.tflite")).layers[1]["utilization"] > 0.23


def test_floats_are_quantised_and_a_front_axis_is_a_batch(path):
    model = small()
    words = np.stack([model.example(), model.example()])
    real = (words.astype(float) - model.zero(model.x)) * 0.05
    result = flow.model(path, {"x": real})
    assert (
        np.array_equal(result.outputs["y"], [micro(model.content(), x) for x in words])
        and not result.warnings
    )
    assert flow.model(path, {"x": words[0]}).outputs["y"].shape == (5,)
    assert flow.model(path, {"x": words[:1]}).outputs["y"].shape == (1, 5)
    assert "were clamped" in flow.model(path, {"x": 100 * real}).warnings[0]


def test_float_ends_become_bytes(tmp_path):
    model = small()
    wanted = micro(model.content(), x := model.example())
    inner, model.x = model.x, model.tensor(model.shape(model.x), "float32")
    model.operator("QUANTIZE", [model.x], inner)
    model.operators.insert(0, model.operators.pop())
    model.operator("DEQUANTIZE", [model.outputs[-2]], model.tensor((1, 5), "float32"))
    assert np.array_equal(flow.model(model.save(tmp_path / "m.tflite"), {"x": x}).outputs["y"], wanted)


@pytest.mark.parametrize(
    ("inputs", "settings", "message"),
    [
        ({"x": np.zeros((8, 10, 2), int)}, {}, r"must have shape \(10, 8, 2\), or .* one more axis"),
        ({"x": np.full((10, 8, 2), 200)}, {}, "holds 200"),
        ({"x": np.full((10, 8, 2), np.nan)}, {}, "holds nan"),
        ({"x": np.zeros((2, 10, 8, 2), int)}, {"batch": 3}, "holds 2 inferences"),
        ({"image": [0]}, {}, "no input 'image'"),
    ],
)
def test_bad_jobs(path, inputs, settings, message):
    with pytest.raises(InputError, match=message):
        flow.model(path, inputs, settings)


def test_a_size_that_is_too_small_is_answered_with_one_that_works(path):
    with pytest.raises(InputError, match=r"Layer 3 \(dense\) .* weight_bytes=1024. Use -p weight_bytes=4096"):
        flow.build(path, {"weight_bytes": 1024})
    assert flow.build(path, {"weight_bytes": 4096}).parameters["weight_bytes"] == 4096
    with pytest.raises(InputError, match="a power of two, such as 32768"):
        flow.build(path, {"activation_bytes": 20_000})


def test_a_float_model_is_told_how_to_quantise(tmp_path):
    model = small()
    for tensor in model.tensors:
        tensor.type, tensor.quantization = 0 if tensor.quantization else tensor.type, None
    with pytest.raises(
        InputError, match=r"(?s)5 cannot be run.*CONV_2D, layer 1: t\d+ is float32.*representative_dataset"
    ):
        flow.build(model.save(tmp_path / "m.tflite"))


def test_every_unsupported_layer_is_named(tmp_path):
    model = small()
    x = model.unary(model.unary(model.unary(model.outputs[-1], "LOG_SOFTMAX"), "GELU"), "LOG_SOFTMAX")
    model.dense(x, 3)
    with pytest.raises(
        InputError, match=r"(?s)3 cannot.*LOG_SOFTMAX, layers 5, 7: .*GELU, layer 6: .*Replace those"
    ):
        flow.build(model.save(tmp_path / "m.tflite"))


def test_a_file_that_is_cut_off_anywhere_is_refused_or_still_whole(path):
    content, refused = path.read_bytes(), 0
    wanted = flow.model(path).outputs["y"]
    for size in range(0, len(content), 101):
        path.write_bytes(content[:size])
        try:
            assert np.array_equal(flow.model(path).outputs["y"], wanted)
        except InputError as error:
            assert "is cut off" in str(error)
            refused += 1
    assert refused >= len(content) // 101


def test_the_python_driver_infers(path, tmp_path):
    """The device here runs the image that it is pointed to, in the model."""
    built, model, memory = flow.build(path, {"macs": 32}, name="npu"), small(), HostMemory()
    flow.generate(built, tmp_path / "out")
    spec = importlib.util.spec_from_file_location("driver", tmp_path / "out/npu_driver.py")
    spec.loader.exec_module(driver := importlib.util.module_from_spec(spec))

    class Device(dict):
        def read(self, offset):
            return 4 * (offset == 0)

        def write(self, offset, value):
            self[offset] = value
            if offset == 0:
                x, y, image = (
                    memory[self[driver.OFFSETS[f"{name}_address"]]] for name in ("x", "y", "image")
                )
                job = built.job({"x": x.view(np.int8).reshape(self[driver.OFFSETS["batch"]], 10, 8, 2)}, {})
                job.inputs["image"] = np.asarray(image)
                y.view(np.int8)[:] = built.design.model(job).outputs["y"].ravel()

    device, x = driver.Driver(Device()), np.stack([model.example(), model.example()])
    wanted = [micro(model.content(), each) for each in x]
    assert np.array_equal(device.infer(x, memory.allocate), wanted)
    assert np.array_equal(device.infer(x[1], memory.allocate), wanted[1])
    with pytest.raises(ValueError, match="x must be int8"):
        device.infer(np.full((10, 8, 2), 20, np.uint8), memory.allocate)


def test_a_model_past_the_engines_reach_is_refused(tmp_path, monkeypatch):
    model = Model((1, 640))
    model.dense(model.x, 128)
    monkeypatch.setattr("tilewright.hls.networks.engine.OFFSET_BITS", 16)
    with pytest.raises(InputError, match="the engine reaches 65,536"):
        flow.build(model.save(tmp_path / "m.tflite"))


def test_the_schedule_names_the_engines_own_lines(tmp_path):
    model = Model((1, 8))
    model.dense(model.x, 4)
    kernels = flow.build(model.save(tmp_path / "m.tflite")).design.blueprint.kernels
    assert "kernels.py:" in str(kernels.requantise.report())
