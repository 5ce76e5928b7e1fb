"""The functions in examples/numpy, each within one budget."""

import runpy
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.figure import ROOT, Figure, simulated
from tilewright import flow

BUDGET = {"luts": 60_000, "dsps": 256, "brams": 200, "bus": 512}
FLOORS = {
    "attention": 78_900,
    "beams": 58_500,
    "cluster": 14_180,
    "covariance": 82_125,
    "decoder": 135_360,
    "diffuse": 44_289,
    "eliminate": 61_000,
    "gradient": 39_531,
    "gravity": 33_750,
    "options": 14_062,
    "perceptron": 19_312,
    "products": 89_062,
    "search": 12_375,
    "sharpen": 50_400,
    "solve": 31_453,
    "update": 41_812,
    "waves": 19_835,
}
"""The larger of each function's operations over 64, or 256 for integers, and its inputs' and outputs' bus beats."""


def example(name: str, budget: dict[str, int] = BUDGET, target: str = "xcup") -> flow.Accelerator:
    module = runpy.run_path(str(ROOT / f"examples/numpy/{name}.py"))
    return flow.build(
        module[name], budget, example=module["example"](np.random.default_rng(0)), target=target
    )


def figures() -> Iterator[Figure]:
    ratios, errors, seconds = [], [], []
    for name, floor in FLOORS.items():
        start, built = time.perf_counter(), example(name)
        seconds.append(time.perf_counter() - start)
        result = simulated(built)
        simulated(built, stall=0.3)
        ratios.append(result.cycles / floor)
        errors.append(abs(100 * result.predicted_cycles / result.cycles - 100))
        yield Figure(f"`{name}`: {result.cycles:,} cycles, over its floor", ratios[-1], 5, unit=" x")
    yield Figure("Geometric mean of cycles over floor", float(np.exp(np.mean(np.log(ratios)))), 2, unit=" x")
    yield Figure("The largest error of a prediction", max(errors), 5, unit="%")
    yield Figure("The longest search", max(seconds), 60, unit=" s")
