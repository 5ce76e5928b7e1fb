"""A trained ResNet-18, from ONNX, on the engine of 2,048 MACs."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image
from skimage import data

from benchmarks.figure import Figure, simulated
from benchmarks.large_networks import ENGINE
from examples.network import resnet18
from tilewright import flow


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        resnet18.write(Image.fromarray(data.chelsea()), folder := Path(name))
        x = np.load(folder / "x.npy")
        result = simulated(flow.build(folder / "resnet18.onnx", ENGINE, name="npu"), {"x": x})
        (floats,) = onnxruntime.InferenceSession(folder / "float.onnx").run(None, {"x": x[None]})
    best = int(result.outputs["y"].argmax())
    yield Figure("Trained ResNet-18 from ONNX, 224 x 224: cycles", result.cycles)
    yield Figure("Its utilization", 100 * result.utilization, unit="%")
    yield Figure("The float model's rank of its best class", int((floats >= floats[0, best]).sum()), 1)
