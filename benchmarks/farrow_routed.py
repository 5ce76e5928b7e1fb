"""The Farrow filter's routed rate on the ECP5. With a cold cache this takes about 15 minutes."""

from collections.abc import Iterator

from benchmarks.figure import Figure
from tilewright import flow
from tilewright.synth import choose_device, route


def figures() -> Iterator[Figure]:
    built = flow.build("farrow", {"lanes": 8, "multipliers": "logic"}, target="ecp5", clock=160)
    routing = route(built, choose_device("ecp5"))
    throughput = routing.fmax_mhz * built.design.rate().per_cycle
    yield Figure("8 lanes, asked for 160 MHz", routing.fmax_mhz, unit=" MHz")
    yield Figure("Throughput", throughput, least=1280, unit=" Msps")
    yield Figure("The same, as the best build that has been routed", throughput, least=2000, unit=" Msps")
    for resource in ("LUTs", "flip-flops", "DSP multipliers"):
        yield Figure(f"With the harness: {resource}", routing.resources[resource]["used"])
