"""Routed clock rates on the ECP5. With a cold cache this takes about an hour."""

from collections.abc import Iterator

from benchmarks.figure import ROOT, Figure
from tilewright import flow
from tilewright.synth import choose_device, route

KERNELS = {
    "FIR": (ROOT / "benchmarks/fir.py", {}),
    "Farrow lane": ("farrow", {}),
    "8-point DFT": ("dft", {"n": 8}),
    "rgba2hue": (ROOT / "examples/hue.py", {}),
    "Blur": (ROOT / "examples/glow.py", {}),
}
"""The designs that the delay table is fitted to. `held_out.py` has others."""
CLOCKS = (60, 100, 150)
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


def figures() -> Iterator[Figure]:
    device, met = choose_device("ecp5"), []
    for name, (design, parameters) in KERNELS.items():
        for clock in CLOCKS:
            routing = route(flow.build(design, parameters, target="ecp5", clock=clock), device)
            met.append(routing.met)
            yield Figure(f"{name}, asked for {clock} MHz", routing.fmax_mhz, unit=" MHz")
    yield Figure(
        "Of those, which the table is fitted to, meeting their clock",
        100 * sum(met) / len(met),
        least=90,
        unit="%",
    )
    for name, design, parameters, clock, least_mhz, least_rate in DESIGNS:
        built = flow.build(design, parameters, target="ecp5", clock=clock)
        fmax, rate = route(built, device).fmax_mhz, built.design.rate()
        yield Figure(f"{name}, asked for {clock} MHz", fmax, least=least_mhz, unit=" MHz")
        if rate:
            yield Figure(f"{name}: throughput", fmax * rate.per_cycle, least=least_rate, unit=f" {rate.unit}")
