"""The cycles for which a work keeps the engine busy, once its data is on chip."""

import math
from typing import NamedTuple

from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks.engine import Engine, Rates, VectorOperation
from tilewright.hls.networks.hardware.softmax import ROW_CYCLES
from tilewright.hls.networks.work import Work


class Effort(NamedTuple):
    cycles: int
    reads: int
    """Of the activations' RAM."""
    writes: int


def effort(work: Work, engine: Engine, rates: Rates, channels: int = 0) -> Effort:
    """Of all its channels, or of so many. The pipeline's latency is not counted."""
    channels, width, turns = (
        channels or work.channels,
        work.width(engine),
        1 if work.lanewise else engine.pixels,
    )
    steps, blocks = math.prod(work.tap_trips(engine)), ceil_div(work.pixels, turns)
    groups, rest = ceil_div(channels, width), (channels - 1) % width + 1
    wide, seconds = work.operation == VectorOperation.WIDE, work.operation > VectorOperation.SOFTMAX

    def a_pass(count: int) -> int:
        beats = ceil_div(count if work.lanewise else width, rates.finishers)
        reads, lanes = (
            steps + seconds * ceil_div(count, rates.finishers),
            (1 + work.lanewise if wide else rates.vector_lanes),
        )
        return turns * max(reads, beats, seconds * ceil_div(count, lanes))

    cold = work.pixels // work.loops[-1].trips * work.slide.warm * groups * steps if work.slide else 0
    writes = blocks * turns * ((groups - 1) * width // rates.finishers + ceil_div(rest, rates.finishers))
    reads = blocks * turns * (1 if holds(work, engine, groups) else groups * steps) + seconds * writes
    if work.operation == VectorOperation.SOFTMAX:
        row = max(channels + 6, ROW_CYCLES)
        return Effort((blocks - 1) * row + 3 * channels + ROW_CYCLES, reads, blocks * channels)
    return Effort(cold + blocks * ((groups - 1) * a_pass(width) + a_pass(rest)), cold + reads, writes)


def holds(work: Work, engine: Engine, groups: int) -> bool:
    """Whether only the first of several groups need read."""
    return not work.lanewise and groups > 1 and work.tap_trips(engine) == (1, 1, 1)
