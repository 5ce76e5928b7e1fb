from collections.abc import Iterator

from benchmarks.debian import osu018
from benchmarks.figure import Figure
from tilewright import flow


def figures() -> Iterator[Figure]:
    if (cells := osu018()) is None:
        raise SystemExit(
            "The OSU cells come from Debian's package qflow-tech-osu018, and there is no apt here."
        )
    for design in ("farrow", "gemm"):
        found = flow.synth(design, liberty=cells)
        yield Figure(f"`{design}`: area", found.area_um2, unit=" um2")
        yield Figure(f"`{design}`: delay", found.delay_ns, 1000 / found.clock_mhz, unit=" ns")
        if bits := sum(ram.count * ram.words * ram.width for ram in found.standard_cells.rams):
            yield Figure(f"`{design}`: RAM in black boxes", bits, unit=" bits")
