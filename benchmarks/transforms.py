"""What the transforms gain, and how the time to build and to model grows."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import loop_programs as programs
from benchmarks.figure import ROOT, Figure, command_seconds, simulated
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


def figures() -> Iterator[Figure]:
    yield Figure(
        "A division along each row of 32 x 32 float64: cycles", simulated(programs.recurrence).cycles, 6000
    )
    yield Figure(
        "Cholesky of 24 x 24 float64: cycles", simulated(programs.cholesky, DEFINITE).cycles, 8 * 2324
    )
    plain, unrolled = (
        simulated(flow.build(programs.jacobi, {"bus": 512, "unroll_j": by})).cycles for by in (1, 8)
    )
    yield Figure("A Jacobi sweep of 128 x 128 float32, unrolled by 8 on a 512-bit bus: cycles", unrolled)
    yield Figure("The same, against no unrolling", plain / unrolled, least=6, unit=" x")
    yield Figure("`stencil`: block RAMs", flow.synth(ROOT / "examples/procedures/stencil.py").brams, 24)
    wide = flow.build(programs.product(256, 256, 256), {"unroll_j": 16})
    yield Figure(
        "A 256 x 256 float32 product with `j` unrolled by 16: block RAMs", flow.synth(wide).brams, 220
    )
    with tempfile.TemporaryDirectory() as folder:
        for kind, count, name in (
            ("stores", 40, "40 lines of `x[x[k]] += 1`"),
            ("elif", 256, "a chain of 256 `elif`"),
        ):
            (source := Path(folder, f"{kind}.py")).write_text(long_source(kind, count))
            yield Figure(
                f"Generating {name}",
                command_seconds("generate", source, "-o", Path(folder, kind)),
                10,
                unit=" s",
            )
    seconds = command_seconds("model", f"{programs.__file__}:long_product")
    yield Figure("Modelling a 200 x 220 x 240 float32 product", seconds, 10, unit=" s")
