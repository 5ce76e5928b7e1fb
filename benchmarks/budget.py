"""The functions in examples/numpy, each within one budget."""

import runpy
from collections.abc import Iterator

import numpy as np

from benchmarks.figure import (
    ROOT,
    Case,
    Figure,
    Summary,
    case,
    error_of,
    simulated,
)
from benchmarks.procedures import OFF, OVER_FLOOR, overall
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


def _run(built: flow.Accelerator, *, name: str) -> Iterator[Figure]:
    result, _ = simulated(built), simulated(built, stall=0.3)
    yield Figure(f"`{name}`", result.cycles, "cycles")
    yield Figure(f"`{name}`", result.cycles / FLOORS[name], OVER_FLOOR, 5)
    yield Figure(f"`{name}`", error_of(result), OFF, 5, in_manual=False)


def cases() -> Iterator[Case | Summary]:
    for name in FLOORS:
        yield case(name, _run, example(name), name=name)
    yield Summary(overall)
