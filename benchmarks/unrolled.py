"""A 16-64-32-32-5 perceptron with seeded weights, as one kernel."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.figure import (
    Case,
    Figure,
    area,
    case,
    simulated,
)
from tests.tflite_models import RELU, Model, micro
from tilewright import flow

CLOCK_MHZ = 200


def perceptron() -> Model:
    model = Model((1, 16))
    x = model.x
    for channels in (64, 32, 32):
        x = model.dense(x, channels, fused=RELU)
    model.dense(x, 5)
    return model


def _inferences(built: flow.Accelerator, *, model: Model) -> Iterator[Figure]:
    x = np.stack([model.example() for _ in range(257)])
    one, many = (simulated(built, {"x": x[:count]}) for count in (1, len(x)))
    if not np.array_equal(many.outputs["y"], [micro(model.content(), each) for each in x]):
        raise SystemExit("The Verilog's outputs are not TFLite Micro's.")
    yield Figure(row := "One inference, ports included", one.cycles, "cycles", 16)
    yield Figure(row, (many.cycles - one.cycles) / (len(x) - 1), "for each further one", 1)


def cases() -> Iterator[Case]:
    with tempfile.TemporaryDirectory() as folder:
        path = (model := perceptron()).save(Path(folder, "perceptron.tflite"))
        built = flow.build(path, {"arch": "unrolled"}, clock=CLOCK_MHZ)
        yield case("cycles", _inferences, built, model=model)
        yield case("area", area, built, row="Its area", luts=63_000)
