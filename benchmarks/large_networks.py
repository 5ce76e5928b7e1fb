"""ResNet-50 and MobileNetV2 with seeded weights, and a trained ResNet-18, on one engine of 2,048 MACs."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image
from skimage import data

from benchmarks.figure import Case, Figure, area, case, simulated
from benchmarks.networks import exact
from examples.network import resnet18
from tests.tflite_models import mobilenet_v2, resnet50
from tilewright import flow

ENGINE = {"macs": 2048, "bus": 512, "activation_bytes": 1 << 19, "weight_bytes": 1 << 19}
MODELS = {"ResNet-50": (resnet50, 2_600_000), "MobileNetV2": (mobilenet_v2, 450_000)}


def _seeded(built: flow.Accelerator, *, row: str, path: Path, most: int) -> Iterator[Figure]:
    result = exact(built, path)
    yield Figure(row, result.cycles, "cycles", most)
    yield Figure(row, 100 * result.utilization, "% busy")


def _trained(built: flow.Accelerator, *, folder: Path) -> Iterator[Figure]:
    result = simulated(built, {"x": (x := np.load(folder / "x.npy"))})
    (floats,) = onnxruntime.InferenceSession(folder / "float.onnx").run(None, {"x": x[None]})
    yield Figure(row := "A trained ResNet-18, from ONNX", result.cycles, "cycles")
    yield Figure(row, 100 * result.utilization, "% busy")
    rank = int((floats >= floats[0, result.outputs["y"].argmax()]).sum())
    yield Figure(row, rank, "is the float model's rank of its best class", 1, in_manual=False)


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for row, (make, most) in MODELS.items():
            built = flow.build(path := make().save(folder / "model.tflite"), ENGINE, name="npu")
            yield case(row, _seeded, built, row=row, path=path, most=most)
        resnet18.write(Image.fromarray(data.chelsea()), folder)
        trained = flow.build(folder / "resnet18.onnx", ENGINE, name="npu")
        # Its image has scales that onnxruntime finds, whose last bits depend on the CPU.
        facts = [trained.verilog, str(trained.predict(trained.job({}, {})))]
        yield Case("ResNet-18", facts, lambda: _trained(trained, folder=folder))
        yield Case(
            "area", [built.verilog], lambda: area(built, row="The engine", luts=70_000, dsps=1150, brams=400)
        )
