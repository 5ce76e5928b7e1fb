"""The fewest cycles that any hardware with a design's ports and multipliers could take."""

from dataclasses import dataclass

from tilewright.hls.interface.design import Design, Job
from tilewright.sim import Result


@dataclass(frozen=True)
class Limit:
    cycles: int
    cause: str


def limit_of(design: Design, job: Job, result: Result) -> Limit:
    """The tightest of the bounds. Those of the bus count the bytes that the simulation moved."""
    bounds = [Limit(0, "none known")]
    if result.work and result.macs:
        bounds.append(Limit(-(-result.work // result.macs), "every MAC always busy"))
    for moved, way in ((result.bytes_read, "read"), (result.bytes_written, "write")):
        if moved:
            bounds.append(Limit(-(-8 * moved // design.bus_bits), f"a bus {way} in every cycle"))
    for port in design.streams:
        if (array := (job.inputs if port in design.inputs else result.outputs).get(port.name)) is not None:
            bounds.append(Limit(len(port.beats(array).count), f"a beat of {port.name} in every cycle"))
    return max(bounds, key=lambda bound: bound.cycles)
