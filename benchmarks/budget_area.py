"""Yosys's counts for designs that were built to a budget, beside the budget and the estimates."""

from collections.abc import Iterator

from benchmarks.budget import BUDGET, example
from benchmarks.figure import Figure, area
from tilewright import flow

NAMES = ("gradient", "perceptron", "search", "sharpen", "cluster", "diffuse", "gravity", "waves")
"""The estimate was fitted with the first four in view, and not the others."""


def fitted(name: str, built: flow.Accelerator, budget: dict[str, int]) -> Iterator[Figure]:
    limits = {key: count for key, count in budget.items() if key != "bus"}
    yield from (each for each in area(name, built, **limits) if each.most)
    error = abs(100 * built.design.estimate()["luts"] / flow.synth(built).luts - 100)
    yield Figure(f"{name}: the error of the estimate's LUTs", error, 15, unit="%")


def figures() -> Iterator[Figure]:
    for name in NAMES:
        yield from fitted(f"`{name}`", example(name), BUDGET)
