"""ResNet-50 and MobileNetV2, with seeded weights, on one engine of 2,048 MACs."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure, area
from benchmarks.networks import exact
from tests.tflite_models import mobilenet_v2, resnet50
from tilewright import flow

ENGINE = {"macs": 2048, "bus": 512, "activation_bytes": 1 << 19, "weight_bytes": 1 << 19}
MODELS = {"ResNet-50": (resnet50, 2_600_000), "MobileNetV2": (mobilenet_v2, 450_000)}


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        for name, (make, most) in MODELS.items():
            result = exact(path := make().save(Path(folder, "model.tflite")), ENGINE)
            yield Figure(f"{name}, 224 x 224: cycles", result.cycles, most)
            yield Figure("Its utilization", 100 * result.utilization, unit="%")
        yield from area("The engine", flow.build(path, ENGINE, name="npu"), luts=70_000, dsps=1150, brams=400)
