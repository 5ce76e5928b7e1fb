"""The streaming FFT."""

from collections.abc import Iterator

import numpy as np

from benchmarks.figure import Case, Figure, area, case, routed, simulated
from tilewright import flow

PARAMETERS = {"n": 1024, "shift": 5, "out_bits": 22}
LARGE = {"n": 4096, "shift": 6, "out_bits": 23}


def _one_lane(design: flow.Accelerator) -> Iterator[Figure]:
    x = np.random.default_rng(0).integers(-(2**15), 2**15, (12, 1, 1024, 2))
    short, long = (simulated(design, {"x": x[:frames]}) for frames in (4, 12))
    yield Figure(row := "1,024 points", (long.cycles - short.cycles) / 8, "cycles a transform", 1024)
    yield Figure(row, long.cycles - 12 * 1024, "cycles from the last sample to the last bin")
    exact = np.fft.fft(x @ [1, 1j]) / 32
    error = long.outputs["y"] @ [1, 1j] - exact
    yield Figure(row, 20 * np.log10(np.linalg.norm(exact) / np.linalg.norm(error)), "dB", least=85)
    yield from area(design, row="Its area", luts=3_400, ffs=3_600, dsps=20)


def _any_size(fixed: flow.Accelerator, variable: flow.Accelerator) -> Iterator[Figure]:
    yield from (found := list(area(fixed, row="4,096 points")))
    yield from area(variable, row="64 to 4,096 points, both ways", luts=int(1.25 * found[0].value))


def cases() -> Iterator[Case]:
    yield case("1024", _one_lane, flow.build("fft", PARAMETERS))
    yield case(
        "4096",
        _any_size,
        *(flow.build("fft", LARGE | more) for more in ({}, {"min_n": 64, "reversible": True})),
    )
    wide = flow.build("fft", PARAMETERS | {"ssr": 8, "multipliers": "mixed"}, target="ecp5", clock=150)
    row = "1,024 points with `ssr=8` and `multipliers=mixed`, on the ECP5, asked for 150 MHz"
    yield case("routed", routed, wide, row=row, rate=1000)
