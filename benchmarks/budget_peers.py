"""Three kernels of PolyBench at its medium sizes, in float32, and a histogram."""

from collections.abc import Iterator

import numpy as np

from benchmarks import array_programs as programs
from benchmarks.budget_area import fitted
from benchmarks.figure import Figure, simulated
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


def figures() -> Iterator[Figure]:
    rng = np.random.default_rng(0)
    for name, (function, shapes, most) in KERNELS.items():
        example = {argument: rng.standard_normal(shape, np.float32) for argument, shape in shapes.items()}
        built = flow.build(function, BUDGET, example=example)
        yield Figure(f"{name}: cycles", simulated(built).cycles, most)
        yield from fitted(name, built, BUDGET)
    example = {"data": rng.integers(0, 256, 65_536, np.uint8)}
    for how, function in (("by `np.bincount`", programs.counts), ("by a loop", programs.counts_by_loop)):
        cycles = simulated(flow.build(function, BUDGET, example=example)).cycles
        yield Figure(f"A histogram of 65,536 bytes {how}: cycles", cycles, 10_000)
