"""Yosys's counts for designs that were built to a budget, and some of them routed on the ECP5."""

from collections.abc import Iterator

from benchmarks.budget import BUDGET, example
from benchmarks.figure import Case, Figure, case, cells, noted
from tilewright import flow

NAMES = ("gradient", "perceptron", "search", "sharpen", "cluster", "diffuse", "gravity", "waves")
"""The estimate was fitted with the first four in view, and not the others."""
ON_ECP5 = {"luts": 12_000, "dsps": 40, "brams": 100, "bus": 64}


def fitted(built: flow.Accelerator, *, row: str, budget: dict[str, int]) -> Iterator[Figure]:
    found, limits = noted(flow.synth(built)), {key: count for key, count in budget.items() if key != "bus"}
    yield from (each for each in cells(row, found, **limits) if each.most)
    yield Figure(
        row, abs(100 * built.design.estimate()["luts"] / found.luts - 100), "% from the estimated LUTs", 15
    )


def _routed(built: flow.Accelerator, *, row: str) -> Iterator[Figure]:
    found = noted(flow.synth(built, pnr=True))
    noted(found.routing)
    yield Figure(row, found.luts, "LUTs", ON_ECP5["luts"])
    yield Figure(row, found.fmax_mhz, "MHz", least=100)


def cases() -> Iterator[Case]:
    for name in NAMES:
        yield case(name, fitted, example(name), row=f"`{name}`", budget=BUDGET)
    for name in ("perceptron", "search", "waves"):
        yield case(f"{name} routed", _routed, example(name, ON_ECP5, "ecp5"), row=f"`{name}` on the ECP5")
