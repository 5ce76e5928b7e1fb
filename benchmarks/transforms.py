"""What the transforms gain."""

from collections.abc import Iterator

import numpy as np

from benchmarks import loop_programs as programs
from benchmarks.figure import ROOT, Case, Figure, case, cycles, noted, simulated
from tilewright import flow

DEFINITE = {"a": np.eye(24) + np.add.outer(np.arange(24), np.arange(24)) % 3 / 99}


def long_source(kind: str, count: int) -> str:
    """A loop with `count` dependent stores, or with a chain of so many branches."""
    lines = ["x[x[k]] += 1"] * count
    if kind == "elif":
        lines = [
            line
            for n in range(count)
            for line in (f"{'el' * bool(n)}if x[k] == {n}:", f"    x[k] = {n * 7 % 251}")
        ]
    head = (
        "from tilewright.hls import *\n@procedure\ndef own(x: Unsigned(8)[256]):\n    for k in range(256):\n"
    )
    return head + "".join(f"        {line}\n" for line in lines) + "    return x\n"


def _jacobi(plain: flow.Accelerator, unrolled: flow.Accelerator) -> Iterator[Figure]:
    row, fast = (
        "A Jacobi sweep of 128 x 128 float32, unrolled by 8 on a 512-bit bus",
        simulated(unrolled).cycles,
    )
    yield Figure(row, fast, "cycles")
    yield Figure(row, simulated(plain).cycles / fast, "times as fast as without", least=6)


def _rams(built: flow.Accelerator, *, row: str, most: int) -> Iterator[Figure]:
    yield Figure(row, noted(flow.synth(built)).brams, "block RAMs", most, in_manual=False)


def cases() -> Iterator[Case]:
    row = "A division along each row of 32 x 32 float64"
    yield case("recurrence", cycles, flow.build(programs.recurrence), row=row, most=6000)
    row = "Cholesky of 24 x 24 float64"
    yield case("cholesky", cycles, flow.build(programs.cholesky), row=row, inputs=DEFINITE, most=8 * 2324)
    yield case(
        "jacobi", _jacobi, *(flow.build(programs.jacobi, {"bus": 512, "unroll_j": by}) for by in (1, 8))
    )
    yield case(
        "stencil", _rams, flow.build(ROOT / "examples/procedures/stencil.py"), row="`stencil`", most=24
    )
    wide = flow.build(programs.product(256, 256, 256), {"unroll_j": 16})
    yield case("product", _rams, wide, row="A 256 x 256 float32 product, with `unroll_j=16`", most=220)
