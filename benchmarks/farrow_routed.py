"""The Farrow filter's routed rate on the ECP5. With a cold cache this takes about 30 minutes."""

from collections.abc import Iterator

from benchmarks.figure import Figure
from tilewright import flow
from tilewright.synth import choose_device, route

# Lanes, the clock asked for, and the least throughput.
BUILDS = [(8, 160, 1280), (10, 150, 2000)]


def figures() -> Iterator[Figure]:
    for lanes, clock, least in BUILDS:
        built = flow.build("farrow", {"lanes": lanes}, target="ecp5", clock=clock)
        routing, name = route(built, choose_device("ecp5")), f"{lanes} lanes, asked for {clock} MHz"
        yield Figure(name, routing.fmax_mhz, unit=" MHz")
        throughput = routing.fmax_mhz * built.design.rate().per_cycle
        yield Figure(f"{name}: throughput", throughput, least=least, unit=" Msps")
        for resource in ("LUTs", "DSP multipliers"):
            yield Figure(f"{name}: {resource}", routing.resources[resource]["used"])
