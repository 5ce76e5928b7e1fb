"""Whole bitstreams."""

import tempfile
from collections.abc import Iterator

from benchmarks.figure import Case, Figure, case, noted, simulated
from tilewright import flow


def _bitstream(system: object) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        built = noted(flow.board(system, folder))
    row = f"`{system.accelerator.stem}` on the {built.board}"
    yield Figure(row, built.fmax_mhz, "MHz", least=built.clock_mhz)
    for kind in ("logic cells", "LUTs", "block RAMs", "DSP multipliers"):
        if (use := built.resources.get(kind)) and use["used"]:
            yield Figure(row, use["used"], f"of {use['available']:,} {kind}")
    if cycles := simulated(system).cycles:
        yield Figure(row, cycles, "cycles for the default job")


def cases() -> Iterator[Case]:
    for design, board in [("fir", "icebreaker"), ("fir", "ulx3s"), ("gemm", "ulx3s")]:
        yield case(f"{design} {board}", _bitstream, flow.build_board(design, board))
