import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.signal import correlate

from tilewright import flow
from tilewright.errors import InputError

RNG = np.random.default_rng(0)
X = np.maximum(RNG.normal(size=(2, 6, 5, 12)), 0)


def conv_bn(conv, norm, *shape):
    parts = {"weight": RNG.normal(size=shape[0]), "bias": RNG.normal(size=shape[0]) / 2}
    parts |= {"running_mean": RNG.normal(size=shape[0]), "running_var": RNG.uniform(0.5, 4, shape[0])}
    tensors = {f"{conv}.weight": RNG.normal(size=shape) / 3} | {
        f"{norm}.{key}": v for key, v in parts.items()
    }
    return {name: array.astype(np.float32) for name, array in tensors.items()}


def block(prefix, outputs):
    shapes = [(4, 12, 1, 1), (4, 4, 3, 3), (outputs, 4, 1, 1)]
    return {
        k: v
        for n, s in enumerate(shapes, 1)
        for k, v in conv_bn(f"{prefix}.conv{n}", f"{prefix}.bn{n}", *s).items()
    }


NETWORK = (
    block("layer1.1", 12)
    | block("layer2.0", 20)
    | conv_bn("layer2.0.downsample.0", "layer2.0.downsample.1", 20, 12, 1, 1)
)
# A nearly dead channel, whose bias would not fit at its weights' own scale.
NETWORK["layer1.1.bn3.weight"][0], NETWORK["layer1.1.bn3.bias"][0] = 1e-13, 2


def float_layer(x, conv, norm, stride=1):
    w = NETWORK[f"{conv}.weight"]
    padded = np.pad(x, [(w.shape[2] // 2,) * 2] * 2 + [(0, 0)])
    y = np.stack([correlate(padded, k.transpose(1, 2, 0), "valid")[::stride, ::stride, 0] for k in w], -1)
    gain, offset, mean, variance = (
        NETWORK[f"{norm}.{n}"] for n in ("weight", "bias", "running_mean", "running_var")
    )
    return (y - mean) / np.sqrt(variance + 1e-5) * gain + offset


def float_block(x, prefix, stride):
    a = np.maximum(float_layer(x, f"{prefix}.conv1", f"{prefix}.bn1"), 0)
    b = np.maximum(float_layer(a, f"{prefix}.conv2", f"{prefix}.bn2", stride), 0)
    skip = float_layer(x, f"{prefix}.downsample.0", f"{prefix}.downsample.1", stride) if stride > 1 else x
    return np.maximum(float_layer(b, f"{prefix}.conv3", f"{prefix}.bn3") + skip, 0)


def modelled(design, job):
    return (
        flow.model(flow.build(design, job.parameters), job.inputs, job.settings).outputs["y"]
        * job.scales["y"]
    )


@pytest.mark.parametrize(("prefix", "stride"), [("layer1.1", 1), ("layer2.0", 2)])
def test_a_block_stays_close_to_the_float_one(tmp_path, prefix, stride):
    job = flow.import_weights("bottleneck", tmp_path, NETWORK, prefix, X[:1], {"macs": 32, "stride": stride})
    exact = float_block(X[0], prefix, stride)
    error = modelled("bottleneck", job) - exact
    assert np.abs(error).max() == pytest.approx(job.error["largest_error"], rel=1e-3)
    assert np.abs(error).max() < 0.04 * exact.max()
    assert job.error["cosine_similarity"] > 0.999


def test_a_layer_with_signed_input_and_channels_first(tmp_path):
    x = RNG.normal(size=(1, 4, 7, 9))
    job = flow.import_weights(
        "conv", tmp_path, NETWORK, "layer1.1.conv2", x, {"macs": 4}, {"relu": 0, "stride": 2}
    )
    exact = float_layer(x[0].transpose(1, 2, 0), "layer1.1.conv2", "layer1.1.bn2", 2)
    assert np.abs(modelled("conv", job) - exact).max() < 0.02 * np.abs(exact).max()


@pytest.mark.parametrize(("design", "prefix"), [("conv", "layer1.1.conv2"), ("bottleneck", "layer1.1")])
def test_depthwise_weights_with_tflites_rounding(tmp_path, monkeypatch, design, prefix):
    diagonal = NETWORK["layer1.1.conv2.weight"] * np.eye(4, dtype=np.float32)[:, :, None, None]
    weights = NETWORK | {"layer1.1.conv2.weight": diagonal.sum(axis=1, keepdims=True)}
    monkeypatch.setitem(NETWORK, "layer1.1.conv2.weight", diagonal)
    x = X[0, ..., :4] if design == "conv" else X[0]
    exact = (
        np.maximum(float_layer(x, prefix, "layer1.1.bn2"), 0)
        if design == "conv"
        else float_block(x, prefix, 1)
    )
    options = {"macs": 16, "depthwise": True, "rounding": "tflite"}
    job = flow.import_weights(design, tmp_path, weights, prefix, x, options)
    assert np.abs(modelled(design, job) - exact).max() < 0.04 * exact.max()
    with pytest.raises(InputError, match="give -p depthwise=true"):
        flow.import_weights(design, tmp_path, weights, prefix, x)


@pytest.mark.parametrize("name", ["weights.safetensors", "weights.NPZ"])
def test_the_command_writes_all_that_a_run_needs(tmp_path, name):
    def tilewright(*arguments):
        command = [Path(sys.executable).with_name("tilewright"), *arguments, "--json"]
        return json.loads(subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout)

    with (tmp_path / name).open("wb") as file:
        np.savez(file, **NETWORK) if name.endswith("NPZ") else save_file(NETWORK, tmp_path / name)
    np.save(tmp_path / "x.npy", X)
    options = ["--weights", name, "--prefix", "layer1.1", "--calibration", "x.npy", "-p", "macs=32"]
    report = tilewright("import", "bottleneck", "-o", "job", *options)
    tilewright("model", "bottleneck", "--config", "job/config.toml", "--out", "y=y.npy")
    exact = float_block(X[0], "layer1.1", 1)
    assert (
        np.abs(np.load(tmp_path / "y.npy") * report["scales"]["y"] - exact).max()
        <= report["largest_error"] * 1.001
    )
    in_c = re.search(
        r"data_bias2\[\] = \{(.*?),\s*\}", (tmp_path / "job/bottleneck_data.h").read_text(), re.DOTALL
    )
    assert list(map(int, in_c[1].split(","))) == np.load(tmp_path / "job/bias2.npy").tolist()


def without(name):
    return {key: value for key, value in NETWORK.items() if key != name}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prefix": "layer9"}, "no tensor layer9.conv1.weight. Prefixes that it has: layer1.1, layer2.0."),
        ({"weights": without("layer1.1.bn2.running_var")}, "no tensor layer1.1.bn2.running_var."),
        (
            {"weights": NETWORK | {"layer1.1.conv2.weight": np.ones((4, 2, 3, 3))}},
            "(4, 2, 3, 3), and must have (4, 4, 3, 3)",
        ),
        ({"calibration": X[..., :7]}, "must have shape (H, W, 12)"),
        ({"calibration": X * np.nan}, "finite real numbers"),
        ({"weights": "model.pt"}, "Pickled checkpoints are never loaded."),
        ({"weights": "absent.npz"}, "Cannot read absent.npz"),
        ({"parameters": {"stride": 2}}, "its stride must be 1"),
        ({"parameters": {"max_width": 3}}, "width must be from 1 to 3"),
        ({"settings": {"shift1": 3}}, "Quantising sets shift1"),
        ({"parameters": {"projection": True, "macs": 32}}, "needs w_skip, which the block does not have"),
        ({"design": "gemm"}, "These designs do: bottleneck, conv."),
    ],
)
def test_mistakes_are_named_and_nothing_is_written(tmp_path, change, message):
    arguments = {"design": "bottleneck", "weights": NETWORK, "prefix": "layer1.1", "calibration": X} | change
    with pytest.raises(InputError, match=re.escape(message)):
        flow.import_weights(folder=tmp_path / "job", **arguments)
    assert not (tmp_path / "job").exists()


def renamed(conv, norm, others=()):
    """Layer layer1.1.conv2 and its norm under other names, beside `others`: 1 x 1 layers with norms of their own."""
    tensors = {k: v for pair in others for k, v in conv_bn(*pair, 4, 4, 1, 1).items()}
    for old, new in (("layer1.1.conv2.", conv), ("layer1.1.bn2.", norm)):
        tensors |= {f"{new}.{k.removeprefix(old)}": v for k, v in NETWORK.items() if k.startswith(old)}
    return tensors | {f"{norm}.num_batches_tracked": np.array(7)}


def as_keras(tensors):
    parts = {
        "weight": "gamma",
        "bias": "beta",
        "running_mean": "moving_mean",
        "running_var": "moving_variance",
    }
    return {
        f"{module}/{'kernel' if t.ndim == 4 else parts[part]}:0": t.transpose(2, 3, 1, 0)
        if t.ndim == 4
        else t
        for name, t in tensors.items()
        for module, _, part in [name.rpartition(".")]
        if t.ndim
    }


def layer_error(job, zero=0):
    exact = np.maximum(float_layer(X[0, ..., :4], "layer1.1.conv2", "layer1.1.bn2"), 0)
    return np.abs(modelled("conv", job) - zero * job.scales["y"] - exact).max() / exact.max()


def import_layer(folder, tensors, prefix, settings=None, **options):
    return flow.import_weights(
        "conv", folder, tensors, prefix, X[:1, ..., :4], {"macs": 4}, settings, **options
    )


@pytest.mark.parametrize(
    ("conv", "norm", "others"),
    [
        ("features.0", "features.1", [("features.3", "features.4")]),
        ("features.2.conv.9", "features.2.conv.10", []),
        ("conv_stem", "bn1", [("conv_head", "bn2")]),
        ("conv_head", "bn2", [("conv_stem", "bn1")]),
        ("b.conv_dw", "b.bn2", [("b.conv_pw", "b.bn1"), ("b.conv_pwl", "b.bn3")]),
        ("b.conv_pw", "b.bn2", [("b.conv_dw", "b.bn1")]),
        ("b.conv_pwl", "b.bn2", [("b.conv_exp", "b.bn1")]),
        ("features.conv0", "features.norm0", []),
        ("res2.conv1", "res2.conv1.norm", []),
        ("conv1", "conv1_bn", []),
    ],
)
def test_a_batch_norm_is_found_under_each_naming(tmp_path, conv, norm, others):
    job = import_layer(tmp_path, renamed(conv, norm, others), conv)
    assert layer_error(job) < 0.02
    assert set(job.to_json()["tensors"]) == set(renamed(conv, norm))


@pytest.mark.parametrize(
    ("conv", "norm"),
    [("conv1_conv", "conv1_bn"), ("conv2d", "batch_normalization"), ("conv1/conv1", "bn_conv1/bn_conv1")],
)
def test_keras_layers(tmp_path, conv, norm):
    tensors = as_keras(renamed(conv, norm))
    assert layer_error(job := import_layer(tmp_path, tensors, conv)) < 0.02
    assert "epsilon was taken as 0.001" in job.warnings[0]
    assert import_layer(tmp_path, tensors, conv, epsilon=1e-5).warnings == ()


@pytest.mark.parametrize(
    ("tensors", "prefix", "named"),
    [
        (renamed("stem", "after"), "stem", "after.running_var"),
        (renamed("features.0", "features.2"), "features.0", "features.2.running_mean"),
        (renamed("conv1.6", "bn1"), "conv1.6", "bn1.weight"),
        (renamed("conv", "bn") | {"prelu.weight": np.ones(1)}, "conv", "prelu.weight"),
        (renamed("conv", "bn") | {"gamma": np.ones(4)}, "conv", "gamma"),
        (renamed("conv", "bn") | {"conv.gain": np.ones((4, 1, 1, 1))}, "conv", "conv.gain"),
        (renamed("conv", "bn") | {"bn.v": np.ones(4)}, "conv", "bn.v"),
        ({"conv.weight": np.ones((4, 4, 1, 1)), "gn.weight": np.ones(4)}, "conv", "gn.weight"),
        ({"0.weight": np.ones((4, 4, 1, 1)), "1.weight": np.ones(4)}, "0", "1.weight"),
        (
            renamed("d.conv1", "d.norm1")
            | conv_bn("d.conv2", "d.norm2", 4, 4, 1, 1)
            | {"d.conv2.weight": np.ones((2, 4, 3, 3))},
            "d.conv1",
            "d.norm1.running_var.* seem to come before",
        ),
    ],
)
def test_a_tensor_that_may_belong_to_the_layer_is_named(tmp_path, tensors, prefix, named):
    with pytest.raises(InputError, match=named):
        import_layer(tmp_path, tensors, prefix)


def test_the_user_can_name_the_batch_norm(tmp_path):
    assert layer_error(import_layer(tmp_path, renamed("stem", "after"), "stem", norm="after")) < 0.02
    alone = import_layer(tmp_path, renamed("stem", "after"), "stem", norm="none")
    assert alone.tensors == ("stem.weight",) and "after.weight" in alone.warnings[0]


@pytest.mark.parametrize("zero", [100, -127, -128])
def test_the_quantiser_allows_for_zero_points(tmp_path, zero):
    job = import_layer(tmp_path, NETWORK, "layer1.1.conv2", {"y_zero": zero})
    assert layer_error(job, zero) < 0.02 and job.error["cosine_similarity"] > 0.999
    with pytest.raises(InputError, match="Quantising sets pad_value to 0"):
        import_layer(tmp_path, NETWORK, "layer1.1.conv2", {"pad_value": 5})


@pytest.mark.parametrize(
    "rename",
    [
        lambda tensors: {re.sub(r"bn(\d)", r"conv\1.norm", k): v for k, v in tensors.items()},
        lambda tensors: {re.sub(r"(conv|bn)(\d)", r"conv\2.\1", k): v for k, v in tensors.items()},
        lambda tensors: as_keras({re.sub(r"\.(conv|bn)(\d)", r"_\2_\1", k): v for k, v in tensors.items()}),
    ],
)
def test_a_block_under_other_namings(tmp_path, rename):
    job = flow.import_weights("bottleneck", tmp_path, rename(NETWORK), "layer1.1", X[:1], {"macs": 32})
    exact = float_block(X[0], "layer1.1", 1)
    assert len(job.tensors) == 15 and np.abs(modelled("bottleneck", job) - exact).max() < 0.04 * exact.max()


@pytest.mark.parametrize(
    "extra", ["se.fc1.weight", "se.fc2.bias", "gamma", "conv2.gain", "downsample.1.weight", "act1.weight"]
)
def test_a_tensor_that_the_block_has_no_place_for_is_named(tmp_path, extra):
    with pytest.raises(InputError, match=f"no place for layer1.1.{extra}"):
        flow.import_weights(
            "bottleneck", tmp_path, NETWORK | {f"layer1.1.{extra}": np.ones(4)}, "layer1.1", X
        )


def test_a_square_calibration_input_is_said_to_have_its_channels_last(tmp_path):
    job = flow.import_weights("conv", tmp_path, NETWORK, "layer1.1.conv2", X[0, :4, :, :4], {"macs": 4})
    assert "read with its channels last" in job.warnings[0]


@pytest.mark.soak
def test_resnet_50_on_a_photograph(tmp_path):
    from PIL import Image
    from skimage import data

    from examples.resnet.run import run

    result, similarity = run(Image.fromarray(data.chelsea()), tmp_path)
    assert (result.passed, result.outputs["y"].shape) == (True, (56, 56, 256))
    assert similarity >= 0.99
