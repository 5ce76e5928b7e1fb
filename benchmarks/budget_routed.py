"""Designs that were built to a budget for the ECP5, routed on the 85k."""

from collections.abc import Iterator

from benchmarks.budget import example
from benchmarks.figure import Figure
from tilewright import flow

BUDGET = {"luts": 12_000, "dsps": 40, "brams": 100, "bus": 64}
NAMES = ("perceptron", "search", "waves")


def figures() -> Iterator[Figure]:
    for name in NAMES:
        found = flow.synth(example(name, BUDGET, "ecp5"), pnr=True)
        yield Figure(f"`{name}` on the ECP5: LUTs", found.luts, BUDGET["luts"])
        yield Figure(f"`{name}` on the ECP5, asked for 100 MHz", found.fmax_mhz, least=100, unit=" MHz")
