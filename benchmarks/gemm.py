"""The GEMM, and the README's picture of its report."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator

from benchmarks.figure import ROOT, Case, Figure, area, case, cells, cycles, error_of, noted, simulated
from tilewright import flow

SHAPES = [
    (64, 64, 64),
    (100, 70, 65),
    (300, 200, 2),
    (2, 300, 200),
    (600, 1, 130),
    (1, 1, 4096),
    (130, 130, 130),
]
PICTURE = ROOT / "docs/report.png"


def _sizes(m: int, n: int, k: int, transposed: int = 0) -> dict[str, int]:
    return {"m": m, "n": n, "k": k, "b_transposed": transposed}


def _reported(design: flow.Accelerator) -> Iterator[Figure]:
    """The figures and the picture come of one run."""
    if not (browser := shutil.which("chromium")):
        raise SystemExit("The README's picture needs chromium on PATH.")
    with tempfile.TemporaryDirectory() as folder:
        if not (report := flow.run(design, folder)).sim.passed:
            raise SystemExit(f"The simulation failed: {report.sim.problems[0]}")
        flags = "--headless --disable-gpu --disable-background-networking --hide-scrollbars --window-size=1120,900"
        flags += " --no-sandbox" * (os.geteuid() == 0)
        paths = f"--user-data-dir={folder}/profile", f"--screenshot={PICTURE}", f"file://{folder}/report.html"
        subprocess.run([browser, *flags.split(), *paths], check=True, capture_output=True)
    yield Figure(row := "64 x 64 x 64 of int32, on 16 MACs", noted(report.sim).cycles, "cycles", 16_720)
    yield from cells(row, noted(report.synth), luts=2_900, ffs=3_371, dsps=48)
    yield Figure(
        "The same with B transposed", simulated(design, None, _sizes(64, 64, 64, 1)).cycles, "cycles", 16_720
    )


def _naive(design: flow.Accelerator) -> Iterator[Figure]:
    yield from cycles(design, row=(row := "The same with `naive=true`"))
    yield from area(design, row=row)


def _large(default: flow.Accelerator, wide: flow.Accelerator) -> Iterator[Figure]:
    for name, design, least in (
        ("int32, on 16 MACs", default, 99),
        ("int8, on 256 MACs and a 128-bit bus", wide, 95),
    ):
        result = simulated(design, None, _sizes(256, 256, 256))
        yield Figure(f"256 x 256 x 256 of {name}", 100 * result.utilization, "% busy", least=least)
    results = [
        simulated(d, None, _sizes(*shape, t)) for d in (default, wide) for shape in SHAPES for t in (0, 1)
    ]
    errors = [error_of(result) for result in results if result.cycles > 5_000]
    yield Figure(f"The worst prediction of {len(errors)} jobs above 5,000 cycles", max(errors), "% off", 3)


def cases() -> Iterator[Case]:
    default = flow.build("gemm")
    yield Case("default", [default], lambda: _reported(default), files=[PICTURE])
    yield case("naive", _naive, flow.build("gemm", {"naive": True}))
    yield case("large", _large, default, flow.build("gemm", {"dtype": "int8", "macs": 256, "bus": 128}))
