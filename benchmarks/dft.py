"""The DFT of 16 points."""

from collections.abc import Iterator

from benchmarks.figure import Case, Figure, area, case, tokens_a_cycle
from tilewright import flow

AREAS = {
    (16, "logic"): {"luts": 5_000, "dsps": 0},
    (16, "dsp"): {"luts": 5_000, "dsps": 24},
    (8, "auto"): {"dsps": 12},
    (8, "dsp"): {"dsps": 12},
}


def _rate(design: flow.Accelerator, *, row: str) -> Iterator[Figure]:
    yield Figure(row, 1 / tokens_a_cycle(design), "cycles a transform", 2)


def cases() -> Iterator[Case]:
    for arch in ("folded", "mac_array"):
        yield case(arch, _rate, flow.build("dft", {"arch": arch}), row=f"`{arch}`, `ssr=8`")
    for (ssr, multipliers), most in AREAS.items():
        design = flow.build("dft", {"arch": "folded", "ssr": ssr, "multipliers": multipliers})
        row = f"`folded`, `ssr={ssr}`" + f", `multipliers={multipliers}`" * (multipliers != "auto")
        yield case(f"{ssr} {multipliers}", area, design, row=row, **most)
