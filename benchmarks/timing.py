"""Routed clock rates on the ECP5."""

from collections.abc import Iterator

from benchmarks.figure import (
    ROOT,
    Case,
    Figure,
    Summary,
    case,
    routed,
)
from tilewright import flow

KERNELS = {
    "FIR": (ROOT / "benchmarks/fir.py", {}),
    "Farrow lane": ("farrow", {}),
    "8-point DFT": ("dft", {"n": 8}),
    "rgba2hue": (ROOT / "examples/hue.py", {}),
    "Blur": (ROOT / "examples/glow.py", {}),
}
"""The designs that the delay table is fitted to. `held_out.py` has others."""
CLOCKS, SHARE = (60, 100, 150), "% of its clock"
BOTTLENECK = {"macs": 34, "channels": 32, "mid_channels": 8, "max_width": 16, "bus": 64}

# A name, the design, its parameters, the clock asked for, and the least MHz or else throughput.
DESIGNS = [
    ("Colour detect, 4 pixels", "color_detect", {"pixels": 4}, 150, 150, None),
    ("GEMM, int8, 64 MACs", "gemm", {"dtype": "int8", "macs": 64}, 125, 125, None),
    ("DFT, mac_array, SSR 2", "dft", {"arch": "mac_array", "ssr": 2}, 125, 125, None),
    ("Conv, 16 MACs", "conv", {"macs": 16, "max_row": 2048, "max_filter": 2048}, 100, 100, None),
    ("Bottleneck, 32 channels", "bottleneck", BOTTLENECK, 100, 100, None),
    ("DFT, folded, SSR 16", "dft", {"arch": "folded", "ssr": 16}, 160, None, 2400),
    ("DFT, folded, SSR 64", "dft", {"arch": "folded", "ssr": 64}, 160, None, None),
]


def _kernel(*builds: flow.Accelerator, row: str) -> Iterator[Figure]:
    for built, clock in zip(builds, CLOCKS, strict=True):
        (reached,) = routed(built, row=row)
        yield Figure(row, reached.value, f"MHz for {clock}")
        yield Figure(row, 100 * reached.value / clock, SHARE, in_manual=False)


def _met(values) -> Iterator[Figure]:
    share = 100 * sum(each >= 100 for each in values(SHARE)) / len(values(SHARE))
    yield Figure("Of those, meeting their clock", share, "%", least=90, in_manual=False)


def cases() -> Iterator[Case | Summary]:
    for name, (design, parameters) in KERNELS.items():
        builds = (flow.build(design, parameters, target="ecp5", clock=clock) for clock in CLOCKS)
        yield case(name, _kernel, *builds, row=name)
    yield Summary(_met)
    for name, design, parameters, clock, least_mhz, least_rate in DESIGNS:
        built, row = (
            flow.build(design, parameters, target="ecp5", clock=clock),
            f"{name}, asked for {clock} MHz",
        )
        yield case(name, routed, built, row=row, least=least_mhz, rate=least_rate or 0)
