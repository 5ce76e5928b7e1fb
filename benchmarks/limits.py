"""How soon a command refuses what is past a limit, and how time grows below the limits."""

import contextlib
import tempfile
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.figure import (
    Case,
    Figure,
    command_seconds,
)
from benchmarks.past_limits import CASES
from tilewright import flow

# Each design's input that grows, and the shapes of all that are given.
JOBS = {
    "gemm": ("a", {"a": (400, 64), "b": (64, 64)}),
    "farrow": ("x", {"x": (500_000, 2)}),
    "dft": ("x", {"x": (30_000, 16, 2)}),
    "color_detect": ("x", {"x": (1000, 640, 4)}),
    "conv": ("x", {"x": (16, 32, 16), "w": (16, 16, 3, 3)}),
    "bottleneck": ("x", {"x": (5, 56, 256)}),
}


def _growth(name: str, work: Callable[[int], Callable[[], object]]) -> Figure:
    small, large = (min(timeit.repeat(work(n), timer=time.process_time, number=1, repeat=3)) for n in (1, 10))
    return Figure(name, large / small, "times as long with ten times the data", 12)


def _modelling(design: str, times: int) -> Callable[[], object]:
    grows, shapes = JOBS[design]
    shapes = shapes | {grows: (times * shapes[grows][0], *shapes[grows][1:])}
    return partial(
        flow.model, flow.build(design), {n: np.ones(shape, np.int8) for n, shape in shapes.items()}
    )


def _reading(path: Path, times: int) -> Callable[[], object]:
    path.write_text("1234,-567\n" * 30_000 * times)
    return partial(flow.read_inputs, flow.build("farrow"), {"x": path})


def _refusals() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        seconds = [command_seconds(*each.prepare(Path(name)), runs=2, status=2) for each in CASES.values()]
    yield Figure(row := f"{len(seconds)} refusals", np.median(seconds), "s at the median")
    yield Figure(row, max(seconds), "s at most", 2)


def _growths() -> Iterator[Figure]:
    for design, (grows, shapes) in JOBS.items():
        size = " x ".join(f"{n:,}" for n in shapes[grows])
        yield _growth(f"`model {design}`, from {size}", partial(_modelling, design))
    with tempfile.TemporaryDirectory() as name:
        yield _growth("Reading a `.csv` file, from 30,000 samples", partial(_reading, Path(name, "x.csv")))


def cases() -> Iterator[Case]:
    shipped = [flow.build(design) for design in JOBS]
    yield Case("refusals", [*CASES, *shipped], _refusals)
    yield Case("growth", shipped, _growths)
