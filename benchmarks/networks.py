"""The layers of MLPerf Tiny's four models, with seeded weights; or the models of a folder."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.figure import Figure, area, simulated
from tests.tflite_models import RELU, Model, micro_each
from tilewright import flow
from tilewright.synth import choose_device, route

ONE_BUILD = {"activation_bytes": 65536, "weight_bytes": 65536}
LEAST_UTILIZATION = {"bert_tiny": 60}


def _classifier(model: Model, x: int, classes: int) -> Model:
    _, *size, channels = model.shape(x)
    model.softmax(model.dense(model.reshape(model.pool(x, "AVERAGE", size, size), [1, channels]), classes))
    return model


def _separable(model: Model, x: int, channels: int, stride: int = 1) -> int:
    x = model.conv(x, model.shape(x)[3], (3, 3), (stride, stride), groups="depthwise", fused=RELU)
    return model.conv(x, channels, fused=RELU)


def keywords() -> Model:
    model = Model((1, 49, 10, 1))
    x = model.conv(model.x, 64, (10, 4), (2, 2), fused=RELU)
    for _ in range(4):
        x = _separable(model, x, 64)
    return _classifier(model, x, 12)


def wake_words() -> Model:
    model = Model((1, 96, 96, 3))
    x = model.conv(model.x, 8, (3, 3), (2, 2), fused=RELU)
    for step in [(16, 1), (32, 2), (32, 1), (64, 2), (64, 1), (128, 2), *[(128, 1)] * 5, (256, 2), (256, 1)]:
        x = _separable(model, x, *step)
    return _classifier(model, x, 2)


def resnet8() -> Model:
    model = Model((1, 32, 32, 3))
    x = model.conv(model.x, 16, (3, 3), fused=RELU)
    for channels, stride in [(16, (1, 1)), (32, (2, 2)), (64, (2, 2))]:
        main = model.conv(model.conv(x, channels, (3, 3), stride, fused=RELU), channels, (3, 3))
        x = model.add(x if channels == 16 else model.conv(x, channels, (1, 1), stride), main, RELU)
    return _classifier(model, x, 10)


def anomalies() -> Model:
    model = Model((1, 640))
    x = model.x
    for channels in [*[128] * 4, 8, *[128] * 4]:
        x = model.dense(x, channels, fused=RELU)
    model.dense(x, 640)
    return model


TINY = {
    "kws_ref_model": (keywords, 30_000),
    "vww_96_int8": (wake_words, 96_396),
    "pretrainedResnet_quant": (resnet8, 110_111),
    "ad01_int8": (anomalies, 35_633),
}


def exact(path: Path, parameters: dict[str, int]) -> flow.Result:
    built = flow.build(path, parameters, name="npu")
    network, seeded = built.design.network, built.job({}, {}).inputs
    result = simulated(built, inputs := {name: seeded[name] for name in network.inputs})
    wanted = micro_each(path.read_bytes(), [[x] for x in inputs.values()], len(network.outputs), 1 << 25)
    if not all(
        np.array_equal(result.outputs[y].ravel(), own[0])
        for y, own in zip(network.outputs, wanted, strict=True)
    ):
        raise SystemExit(f"The Verilog's outputs for {path.name} are not TFLite Micro's.")
    return result


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder, errors = Path(name), []
        for stem, (make, _) in TINY.items():
            make().save(folder / f"{stem}.tflite")
        if not (paths := sorted(Path(os.environ.get("MODELS", folder)).glob("*.tflite"))):
            raise SystemExit(
                f"MODELS must be a folder of .tflite files, and {os.environ['MODELS']} has none."
            )
        for path in paths:
            _, most = TINY.get(path.stem, (None, None))
            result = exact(path, ONE_BUILD if most else {})
            errors.append(abs(result.predicted_cycles / result.cycles - 1))
            yield Figure(f"`{path.stem}`: cycles", result.cycles, most)
            if path.stem in LEAST_UTILIZATION:
                yield Figure(
                    "Its utilization", 100 * result.utilization, least=LEAST_UTILIZATION[path.stem], unit="%"
                )
        path = folder / "ad01_int8.tflite"
        yield Figure("Worst error of their predicted cycles", 100 * max(errors), 3, unit="%")
        batch = simulated(flow.build(path, ONE_BUILD, name="npu"), {}, {"batch": 100})
        yield Figure("`ad01_int8` in a batch of 100: cycles an inference", batch.cycles / 100, 5000)
        yield from area("The build that runs all four", flow.build(path, ONE_BUILD, name="npu"), luts=16_000)
        placed = flow.build(path, ONE_BUILD, name="npu", target="ecp5")
        routed = route(placed, choose_device("ecp5")).fmax_mhz
        yield Figure("The same, routed on the ECP5 85k", routed, least=80, unit=" MHz")
