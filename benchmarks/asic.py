"""Two designs on the OSU 0.18 um standard cells."""

from collections.abc import Iterator

from benchmarks.debian import osu018
from benchmarks.figure import Case, Figure, case, noted
from tilewright import flow


def _on_cells(design: flow.Accelerator) -> Iterator[Figure]:
    if (cells := osu018()) is None:
        raise SystemExit(
            "The OSU cells come from Debian's package qflow-tech-osu018, and there is no apt here."
        )
    found, row = noted(flow.synth(design, liberty=cells)), f"`{design.stem}`"
    yield Figure(row, found.area_um2, "um2")
    yield Figure(row, found.delay_ns, "ns", 1000 / found.clock_mhz)
    if bits := sum(ram.count * ram.words * ram.width for ram in found.standard_cells.rams):
        yield Figure(row, bits, "bits of RAM in black boxes")


def cases() -> Iterator[Case]:
    for name in ("farrow", "gemm"):
        yield case(name, _on_cells, flow.build(name, target="asic"))
