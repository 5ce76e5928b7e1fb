"""The 8-lane FFT on the ECP5. With a cold cache this takes about half an hour."""

from collections.abc import Iterator

from benchmarks.fft import PARAMETERS
from benchmarks.figure import Figure
from tilewright import flow
from tilewright.synth import choose_device, route


def figures() -> Iterator[Figure]:
    built = flow.build("fft", PARAMETERS | {"ssr": 8, "multipliers": "mixed"}, target="ecp5", clock=150)
    fmax = route(built, choose_device("ecp5")).fmax_mhz
    yield Figure("Asked for 150 MHz", fmax, unit=" MHz")
    yield Figure("Throughput", fmax * built.design.rate().per_cycle, least=1000, unit=" Msps")
