"""Three kernels of PolyBench at its medium sizes, in float32, and a histogram."""

from collections.abc import Iterator

import numpy as np

from benchmarks import array_programs as programs
from benchmarks.budget_area import fitted
from benchmarks.figure import (
    Case,
    Figure,
    case,
    cycles,
)
from tilewright import flow

BUDGET = {"luts": 30_000, "dsps": 175, "bus": 512}
KERNELS = {
    "gemm": (programs.scaled, {"a": (200, 240), "b": (240, 220), "c": (200, 220)}, 180_000),
    "3mm": (
        programs.three_products,
        {"a": (180, 200), "b": (200, 190), "c": (190, 220), "d": (220, 210)},
        400_000,
    ),
    "atax": (programs.normal, {"a": (390, 410), "x": (410,)}, 13_000),
}


def _kernel(built: flow.Accelerator, *, row: str, most: int) -> Iterator[Figure]:
    yield from cycles(built, row=row, most=most)
    yield from fitted(built, row=row, budget=BUDGET)


def cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for name, (function, shapes, most) in KERNELS.items():
        example = {argument: rng.standard_normal(shape, np.float32) for argument, shape in shapes.items()}
        yield case(name, _kernel, flow.build(function, BUDGET, example=example), row=name, most=most)
    example = {"data": rng.integers(0, 256, 65_536, np.uint8)}
    for how, function in (("`np.bincount`", programs.counts), ("a loop", programs.counts_by_loop)):
        built, row = flow.build(function, BUDGET, example=example), f"A histogram of 65,536 bytes, by {how}"
        yield case(function.__name__, cycles, built, row=row, most=10_000)
