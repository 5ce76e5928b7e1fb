"""Public models from the folder `MODELS`, and the layers of MLPerf Tiny's four with seeded weights."""

import functools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.figure import (
    Case,
    Figure,
    Summary,
    area,
    case,
    error_of,
    routed,
    simulated,
)
from benchmarks.procedures import OFF
from benchmarks.store import fingerprint
from tests.tflite_models import RELU, Model, micro_each
from tilewright import flow

ONE_BUILD = {"activation_bytes": 65536, "weight_bytes": 65536}
OTHERS = (
    *("bert_tiny", "dtln", "mbnet96", "micro_speech_quantized", "mobilenetv2_160"),
    *("okay_nabu", "person_detect", "presence", "ssd_slim", "str_ww_ref_model"),
)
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


def exact(built: flow.Accelerator, path: Path) -> flow.Result:
    network, seeded = built.design.network, built.job({}, {}).inputs
    result = simulated(built, inputs := {name: seeded[name] for name in network.inputs})
    wanted = micro_each(path.read_bytes(), [[x] for x in inputs.values()], len(network.outputs), 1 << 25)
    if not all(
        np.array_equal(result.outputs[y].ravel(), own[0])
        for y, own in zip(network.outputs, wanted, strict=True)
    ):
        raise SystemExit(f"The Verilog's outputs for {path.name} are not TFLite Micro's.")
    return result


def _inference(built: flow.Accelerator, path: Path) -> Iterator[Figure]:
    result, row = exact(built, path), f"`{path.stem}`"
    yield Figure(row, result.cycles, "cycles", TINY.get(path.stem, (None, None))[1])
    yield Figure(row, 100 * result.utilization, "% busy", least=LEAST_UTILIZATION.get(path.stem))
    yield Figure(row, error_of(result), OFF, 3, in_manual=False)


def _batch(built: flow.Accelerator) -> Iterator[Figure]:
    cycles = simulated(built, {}, {"batch": 100}).cycles / 100
    yield Figure("The layers of `ad01_int8`, in a batch of 100", cycles, "cycles an inference", 5000)


def cases() -> Iterator[Case | Summary]:
    """Without the folder `MODELS`, the public models' figures are held to the Verilog and images of the seeded ones."""
    with tempfile.TemporaryDirectory() as name:
        paths = {stem: make().save(Path(name, f"{stem}.tflite")) for stem, (make, _) in TINY.items()}
        seeded = {stem: flow.build(path, ONE_BUILD, name="npu") for stem, path in paths.items()}
        stand_in = [fingerprint(list(seeded.values()))]
        for stem in (*TINY, *OTHERS):
            if not (folder := os.environ.get("MODELS")):
                yield Case(stem, stand_in, None, None)
                continue
            built = flow.build(
                path := Path(folder, f"{stem}.tflite"), ONE_BUILD if stem in TINY else {}, name="npu"
            )
            yield Case(stem, stand_in, functools.partial(_inference, built, path), [built])
        yield Summary(
            lambda values: [Figure("The worst prediction of their cycles", max(values(OFF)), "% off")]
        )
        yield case("batch", _batch, engine := seeded["ad01_int8"])
        row = "The one build for MLPerf Tiny"
        yield Case("area", [engine.verilog], lambda: area(engine, row=row, luts=16_000))
        placed = flow.build(paths["ad01_int8"], ONE_BUILD, name="npu", target="ecp5")
        row = "The same on the ECP5, asked for 100 MHz"
        yield Case("routed", [placed.verilog], lambda: routed(placed, row=row, least=80))
