"""timm's trained MobileNetV3 and ViT, quantised by onnxruntime, against onnxruntime in every layer."""

import functools
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageOps
from skimage import data

from benchmarks.figure import (
    TOOLS,
    Case,
    Figure,
)
from tests.onnx_models import Floats, every_tensor, layer_errors, layer_norm, transformer_block
from tilewright import flow
from tilewright.formats.networks.onnx_calibration import quantised
from tilewright.formats.weights import read_weights


def mobilenet_v3() -> Floats:
    m, tensors = Floats((3, 224, 224)), read_weights("timm/mobilenetv3_small_100.lamb_in1k")

    def conv(x: str, name: str, norm: str = "", stride: int = 1) -> str:
        weights, bias = tensors[f"{name}.weight"], tensors.get(f"{name}.bias")
        if norm:
            gain = tensors[f"{norm}.weight"] / np.sqrt(tensors[f"{norm}.running_var"] + 1e-5)
            weights = weights * gain[:, None, None, None]
            bias = tensors[f"{norm}.bias"] - tensors[f"{norm}.running_mean"] * gain
        options = {"pads": [weights.shape[2] // 2] * 4, "group": len(weights) if name.endswith("dw") else 1}
        return m("Conv", x, m.floats(weights), m.floats(bias), strides=[stride] * 2, **options)

    x = m("HardSwish", conv("x", "conv_stem", "bn1", 2))
    for stage, count in enumerate((1, 2, 3, 2, 3)):
        for number in range(count):
            block, kind = f"blocks.{stage}.{number}", "Relu" if stage < 2 else "HardSwish"
            h = m(kind, conv(x, f"{block}.conv_pw", f"{block}.bn1")) if stage else x
            stride, (second, last) = 1 if number or stage == 3 else 2, (2, "pwl") if stage else (1, "pw")
            h = m(kind, conv(h, f"{block}.conv_dw", f"{block}.bn{second}", stride))
            if f"{block}.se.conv_reduce.weight" in tensors:
                gate = m("Relu", conv(m("ReduceMean", h, axes=[2, 3]), f"{block}.se.conv_reduce"))
                h = m("Mul", h, m("HardSigmoid", conv(gate, f"{block}.se.conv_expand"), alpha=1 / 6))
            h = conv(h, f"{block}.conv_{last}", f"{block}.bn{second + 1}")
            x = m("Add", h, x) if number else h
    x = m("GlobalAveragePool", m("HardSwish", conv(x, "blocks.5.0.conv", "blocks.5.0.bn1")))
    x = m("Flatten", m("HardSwish", conv(x, "conv_head")))
    m("Gemm", x, m.floats(tensors["classifier.weight"]), m.floats(tensors["classifier.bias"]), transB=1)
    return m


def vit(*, decomposed: bool = False) -> Floats:
    m = Floats((3, 224, 224), opset=14 if decomposed else 17)
    tensors = read_weights("timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k")

    def given(name: str) -> list[str]:
        return [m.floats(tensors[f"{name}.{part}"]) for part in ("weight", "bias")]

    x = m("Conv", "x", *given("patch_embed.proj"), strides=[16, 16])
    outer = m("Slice", m("Shape", x), m.constant([0]), m.constant([2]))
    x = m("Transpose", m("Reshape", x, m("Concat", outer, m.constant([-1]), axis=0)), perm=[0, 2, 1])
    batch = m("Unsqueeze", m("Gather", m("Shape", x), m.constant(0)), m.constant([0]))
    token = m("Expand", m.floats(tensors["cls_token"]), m("Concat", batch, m.constant([1, 1]), axis=0))
    x = m("Add", m("Concat", token, x, axis=1), m.floats(tensors["pos_embed"]))
    for number in range(12):
        x = transformer_block(m, x, tensors, f"blocks.{number}.", 3, decomposed=decomposed)
    x = m("Gather", layer_norm(m, x, tensors, "norm", decomposed=decomposed), m.constant(0), axis=1)
    m("Gemm", x, *given("head"), transB=1)
    return m


_DECOMPOSED = "ViT-Tiny with decomposed layer norms, as `--calibration` quantises it"
MODELS = {
    "MobileNetV3-Small": (mobilenet_v3, [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    "ViT-Tiny": (vit, 0.5, 0.5),
    _DECOMPOSED: (lambda: vit(decomposed=True), 0.5, 0.5),
}


def _compared(built: flow.Accelerator, *, row: str, path: Path, feeds: list[dict]) -> Iterator[Figure]:
    TOOLS["onnxruntime"] = version("onnxruntime")
    errors = [steps for feed in feeds for _, steps in layer_errors(path, feed)]
    yield Figure(row, len(errors) // len(feeds), "layers")
    yield Figure(row, max(errors), "step from onnxruntime at most", 1)
    job = (design := built.design).job({"x": feeds[0]["x"][0]}, {})
    y = design.model(job).outputs["y"]
    yield Figure(row, (y != design.reference(job)["y"]).sum(), "outputs unlike NumPy's", 0, in_manual=False)
    yield Figure(row, design.predict(job), "predicted cycles")
    floats = every_tensor(path.with_name("float.onnx"), feeds[0])[0][0].ravel()
    for whose, best in (("its", y.argmax()), ("onnxruntime's", every_tensor(path, feeds[0])[0][0].argmax())):
        yield Figure(
            row,
            (floats >= floats[best]).sum(),
            f"is the float model's rank of {whose} best class",
            in_manual=False,
        )


def cases() -> Iterator[Case]:
    photos = [data.chelsea(), data.coffee(), data.astronaut(), data.rocket()]
    pixels = np.stack([ImageOps.fit(Image.fromarray(each), (224, 224)) for each in photos]) / 255
    for name, (make, mean, deviation) in MODELS.items():
        feeds = [{"x": np.float32((each - mean) / deviation).transpose(2, 0, 1)[None]} for each in pixels]
        with tempfile.TemporaryDirectory() as folder:
            path = make().quantised(Path(folder), feeds, per_channel=True)
            if name == _DECOMPOSED:
                path.write_bytes(quantised(onnx.load(Path(folder, "float.onnx")), feeds))
            built = flow.build(path)
            # The image is left out: the last bits of the scales that onnxruntime finds depend on the CPU.
            measure = functools.partial(_compared, built, row=name, path=path, feeds=feeds)
            yield Case(name, [built.verilog, str(built.predict(built.job({}, {})))], measure)
