"""The fewest cycles that any hardware with a design's ports and multipliers could take."""

from dataclasses import dataclass

from tilewright.hls.design import Design, Job
from tilewright.hls.stream_port import StreamPort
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
    for shape, moved, way in (
        (design.read, result.bytes_read, "read"),
        (design.write, result.bytes_written, "write"),
    ):
        if shape and moved:
            bounds.append(Limit(-(-8 * moved // shape.word_bits), f"a bus {way} in every cycle"))
    for ports, arrays in ((design.inputs, job.inputs), (design.outputs, result.outputs)):
        for port in ports:
            if isinstance(port, StreamPort) and port.name in arrays:
                beats = len(port.beats(arrays[port.name]).count)
                bounds.append(Limit(beats, f"a beat of {port.name} in every cycle"))
    return max(bounds, key=lambda bound: bound.cycles)
