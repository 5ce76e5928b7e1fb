"""A network as one kernel, against TFLite Micro and the NumPy reference."""

import numpy as np
import pytest
from PIL import Image

pytest.importorskip("tflite_micro")
from random_networks import random_model
from tflite_models import RELU, RELU6, Model, micro

from benchmarks.unrolled import CLOCK_MHZ, perceptron
from tilewright import flow
from tilewright.errors import InputError
from tilewright.formats.networks import read_network
from tilewright.formats.networks.layers import Activation, Network, Quantize, Window
from tilewright.hls import Signed, Unsigned, array, kernel
from tilewright.hls.networks import reference
from tilewright.hls.networks.operators.pools import Pool
from tilewright.hls.networks.operators.products import Dense
from tilewright.hls.networks.operators.softmax import Softmax
from tilewright.hls.networks.scaling import Scale
from tilewright.hls.networks.unrolled.layers import unroll_network
from tilewright.hls.networks.unrolled.staircase import climb, scaling

UNROLLED = {"arch": "unrolled"}


def examples(model, count):
    return np.stack([model.example() for _ in range(count)])


def small():
    model = Model((1, 6), seed=3)
    model.dense(model.dense(model.x, 8, fused=RELU, per_channel=True), 3)
    return model


def every_layer():
    model = Model((1, 2, 3, 3), dtype="uint8")
    x = model.transpose(model.unary(model.x, "QUANTIZE"), [0, 2, 3, 1])
    x = model.conv(model.pad(x, [[0, 0], [1, 0], [0, 1], [0, 0]]), 2, (2, 2), same=False, fused=RELU6)
    x = model.add(x, model.conv(x, 2, (2, 2), groups="depthwise"))
    x = model.concatenate([model.pool(x, kind, (2, 2), (2, 2), same=True) for kind in ("MAX", "AVERAGE")], 3)
    x = model.mean(model.unary(x, "LEAKY_RELU"), [1, 2])
    model.softmax(model.dense(model.reshape(x, [1, 4]), 3), 4.0)
    return model


@pytest.fixture
def path(tmp_path):
    return small().save(tmp_path / "m.tflite")


def check_against_reference(network, count=64):
    """On random bytes, and on those at the ends of their range."""
    type, rng = (Signed(8) if network.inputs["x"].signed else Unsigned(8)), np.random.default_rng(0)
    x = rng.integers(type.low, type.high + 1, (count, network.inputs["x"].size))
    x[: count // 4] = rng.choice([type.low, type.high], x[: count // 4].shape)

    @kernel
    def infer(x):
        return array(list(unroll_network(network, [np.array(list(x), object)])[0].flat))

    outputs, _ = infer.trace({"x": type[network.inputs["x"].size]}).evaluate({"x": x}, {})
    assert np.array_equal(outputs["y"], reference.infer_each(network, {"x": x})["y"].reshape(count, -1))


@pytest.mark.parametrize(
    "seed", [*range(20), *(pytest.param(seed, marks=pytest.mark.soak) for seed in range(20, 600))]
)
def test_random_models(seed, tmp_path):
    check_against_reference(read_network(random_model(seed, 4, 4).save(tmp_path / "m.tflite")))


def test_what_only_onnx_and_odd_files_hold():
    x, y = Activation("x", (1, 3, 3, 1), 0.05, 9), Activation("y", (1, 3, 3, 1), 0.03, -20)
    ends, window = {"inputs": (x,), "output": y}, Window((3, 3), before=(1, 1), after=(1, 1))
    weights, wraps = np.full((9, 9), 127, np.int8), np.full(9, (1 << 31) - 5, np.int32)
    for layer in (
        Pool(**ends, window=window, largest=False, rescales=True),
        Pool(**ends, window=window, largest=False, rescales=True, counts_padding=True),
        Quantize(**ends, slope=0.25, in_floats=True),
        Dense(**ends, weights=weights, scales=np.array([1e-8]), bias=wraps),
        Dense(**ends, weights=weights // 100, scales=np.array([1e9]), bias=0 * wraps),
    ):
        check_against_reference(Network({"x": x}, {"y": y}, (layer,)))


@pytest.mark.parametrize(("classes", "scale"), [(1, 0.1), (2, 0.01), (9, 0.003), (9, 0.3)])
def test_softmax(classes, scale):
    x, y = Activation("x", (1, classes), scale, 0), Activation("y", (1, classes), 1 / 256, -128)
    check_against_reference(Network({"x": x}, {"y": y}, (Softmax(inputs=(x,), output=y),)), 1000)


@pytest.mark.parametrize("ratio", [0, 2**-9, 0.00173, 0.0411, 0.25, 0.5, 0.77, 1, 3.3, 300])
@pytest.mark.parametrize(("zero", "low"), [(-3, -128), (-3, -3), (-128, -128), (127, -128)])
def test_a_short_multiplier_is_right_on_every_sum(ratio, zero, low):
    @kernel
    def requantise(x: Signed(18)):
        return climb(scaling(Scale.of(ratio), zero, low, 127), x)

    sums = np.arange(-(1 << 17), 1 << 17)
    outputs, _ = requantise.trace().evaluate({"x": sums}, {})
    assert np.array_equal(outputs["y"], np.clip(reference.rescaled(sums, ratio) + zero, low, 127))


@pytest.mark.parametrize(
    ("make", "parameters", "stall"),
    [
        (small, {}, 0.3),
        (small, {"ii": 3, "multipliers": "dsp"}, 0),
        pytest.param(small, {"multipliers": "logic", "dma": True, "bus": 32}, 0.3, marks=pytest.mark.full),
        pytest.param(every_layer, {"ii": 2}, 0.3, marks=pytest.mark.full),
    ],
)
def test_the_verilog_equals_tflite_micro(make, parameters, stall, tmp_path):
    x = examples(model := make(), 24)
    built = flow.build(model.save(tmp_path / "m.tflite"), UNROLLED | parameters)
    result = flow.sim(built, {"x": x}, stall=stall, simulator="icarus")
    assert result.passed and result.checked_against == "reference"
    assert np.array_equal(result.outputs["y"], [micro(model.content(), each) for each in x])
    assert stall or result.cycles >= parameters["ii"] * len(x)


def test_one_inference_has_no_axis_in_front(path):
    result = flow.sim(flow.build(path, UNROLLED), {"x": (x := small().example())}, simulator="icarus")
    assert result.passed and result.outputs["y"].tolist() == micro(path.read_bytes(), x).tolist()


@pytest.mark.full
def test_the_perceptron_takes_16_cycles(tmp_path):
    built = flow.build(perceptron().save(tmp_path / "m.tflite"), UNROLLED, clock=CLOCK_MHZ)
    x = examples(perceptron(), 10)
    assert [flow.model(built, {"x": x[:count]}).predicted_cycles for count in (1, 10)] == [16, 25]


def test_data_is_read_as_by_the_engine(tmp_path):
    model = Model((1, 2, 2, 3), scale=1 / 255)
    model.tensors[model.x].quantization.zeroPoint = [-128]
    model.dense(model.x, 2)
    path, pixels = model.save(tmp_path / "m.tflite"), model.example().view(np.uint8)
    Image.fromarray(pixels).save(picture := tmp_path / "x.png")
    np.save(floats := tmp_path / "x.npy", pixels / 100)
    engine, unrolled, dma = (flow.build(path, p) for p in ({}, UNROLLED, UNROLLED | {"dma": True}))
    for files in (picture, [picture] * 2, floats, [floats] * 2):
        wanted, *found = (flow.model(b, flow.read_inputs(b, {"x": files})) for b in (engine, unrolled, dma))
        for each in found:
            assert each.outputs["y"].tolist() == wanted.outputs["y"].tolist()
            assert each.warnings == wanted.warnings != ()
    for side, name in (("inputs", "x"), ("outputs", "y")):
        ports = [built.manifest[side][name] for built in (engine, unrolled, dma)]
        assert len({(port["scale"], port["zero_point"]) for port in ports}) == 1
    with pytest.raises(InputError, match=r"must have shape \(2, 2, 3\).*It has \(12,\)"):
        flow.model(unrolled, {"x": model.example().ravel()})


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        (UNROLLED | {"macs": 128}, "macs means nothing with arch=unrolled.*-p arch=engine"),
        (UNROLLED | {"weight_bytes": 4096}, "weight_bytes means nothing"),
        (UNROLLED | {"bus": 64}, "bus means nothing.*dma=true"),
        ({"ii": 1}, "ii means nothing with arch=engine.*-p arch=unrolled"),
        ({"multipliers": "dsp"}, "multipliers means nothing"),
    ],
)
def test_a_parameter_of_the_other_arch_is_refused(parameters, message, path):
    with pytest.raises(InputError, match=message):
        flow.build(path, parameters)


@pytest.mark.parametrize("parameters", [{}, UNROLLED, UNROLLED | {"dma": True, "bus": 128}])
def test_a_manifest_builds_its_design_again(parameters, path):
    manifest = flow.build(path, parameters).manifest
    assert manifest["parameters"].items() >= parameters.items()
    assert flow.build(path, manifest["parameters"]).manifest == manifest


def test_a_large_network_is_refused(tmp_path):
    (model := Model((1, 200))).dense(model.x, 200)
    with pytest.raises(InputError, match=r"too large to unroll: it has 40,800 .* -p arch=engine"):
        flow.build(model.save(tmp_path / "m.tflite"), UNROLLED)
