"""A 16-64-32-32-5 perceptron with seeded weights, as one kernel."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.figure import Figure, area, command_seconds, simulated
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


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path = (model := perceptron()).save(Path(folder, "perceptron.tflite"))
        built = flow.build(path, {"arch": "unrolled"}, clock=CLOCK_MHZ)
        x = np.stack([model.example() for _ in range(257)])
        one, many = (simulated(built, {"x": x[:count]}) for count in (1, len(x)))
        if not np.array_equal(many.outputs["y"], [micro(model.content(), each) for each in x]):
            raise SystemExit("The Verilog's outputs are not TFLite Micro's.")
        yield Figure("Cycles of one inference, ports included", one.cycles, 16)
        yield Figure("Cycles for each further one", (many.cycles - one.cycles) / (len(x) - 1), 1)
        options = "-p", "arch=unrolled", "--clock", CLOCK_MHZ, "-o", Path(folder, "out")
        yield Figure("Generating", command_seconds("generate", path, *options), 60, unit=" s")
        yield from area("Area", built, luts=63_000)
