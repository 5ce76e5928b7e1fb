"""Measures the scheduler's delays on routed designs.

The router slows down whatever has slack, so only paths near each design's slowest are read. Each is cut into
the pieces that a file in `hls/targets/` prices. A piece includes the wire that leads to it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import numpy as np

from benchmarks.figure import TOOLS, Case, Figure
from benchmarks.timing import KERNELS
from tilewright import flow
from tilewright.hls.targets import TARGETS
from tilewright.synth import choose_device
from tilewright.synth.delays import Hop
from tilewright.synth.nextpnr import place_and_route
from tilewright.synth.timing import read_delays

NEAR = 0.85
"""A path counts if it takes this share of the slowest one's time."""
FEWEST = 20
"""The samples that a delay needs for a row."""
CLOCKS = {"ecp5": (100, 150), "ice40": (40,)}
DESIGNS = {"ecp5": list(KERNELS), "ice40": ["FIR", "rgba2hue", "Blur"]}
PIECES = ("register", "lut", "carry", "carry_bit", "multiplier", "ram")
_CARRY_IN, _CARRY_OUT = ("FCI", "CIN"), ("FCO", "COUT")


def pieces(hops: Sequence[Hop]) -> Iterator[tuple[str, float]]:
    """The pieces of one path, in nanoseconds."""
    first, *middle, last = hops
    from_ram = "RAM" in first.kind or "16KD" in first.kind
    after_block = from_ram or any(_kind(hop) == "multiplier" for hop in middle[-1:])
    if not after_block:
        yield "register", first.logic + last.wire + last.logic
    if from_ram:
        yield "ram", first.logic + hops[1].wire / 2
    for kind, group in groupby(enumerate(middle, 1), lambda pair: _kind(pair[1])):
        places, run = zip(*group, strict=True)
        if kind == "multiplier":
            # The long way out of a block is shared with whatever follows.
            yield kind, run[0].wire + run[0].logic + hops[places[-1] + 1].wire / 2
        elif kind == "lut":
            yield from ((kind, hop.wire + hop.logic) for hop in run if hop.wire)
        else:
            starts = [index for index, hop in enumerate(run) if hop.enters not in _CARRY_IN]
            for start, end in zip(starts, [*starts[1:], len(run)][: len(starts)], strict=True):
                ripple = [h for h in run[start:end] if h.enters in _CARRY_IN and h.leaves in _CARRY_OUT]
                total, along = (sum(h.wire + h.logic for h in part) for part in (run[start:end], ripple))
                yield "carry", total - along
                if len(ripple) >= 4:
                    yield "carry_bit", along / len(ripple)


def _kind(hop: Hop) -> str:
    if "MULT" in hop.kind or "DSP" in hop.kind:
        return "multiplier"
    return "carry" if hop.enters in _CARRY_IN or hop.leaves in _CARRY_OUT else "lut"


def _delays(*builds: flow.Accelerator, target: str) -> Iterator[Figure]:
    """Of every piece of every near-critical path in these designs."""
    found = defaultdict(list)
    for built in builds:
        clock = built.design.platform.clock_mhz
        folder, tools = place_and_route(built.verilog, built.top, built.ports, choose_device(target), clock)
        TOOLS.update(tools)
        ends = (delays := read_delays(folder)).ends()
        for end in (end for period, end in ends if period >= NEAR * ends[0][0]):
            for name, nanoseconds in pieces(delays.path(end)):
                found[name].append(1000 * nanoseconds)
    for name in (name for name in PIECES if len(found[name]) >= FEWEST):
        yield Figure(row := f"`{target}`, `{name}`", len(found[name]), "samples")
        yield Figure(row, round(np.median(found[name])), "ps at the median")
        yield Figure(row, round(np.percentile(found[name], 75)), "at the upper quartile")
        yield Figure(row, round(1000 * getattr(TARGETS[target], name)), "in the table")


def cases() -> Iterator[Case]:
    for target, names in DESIGNS.items():
        builds = [flow.build(*KERNELS[n], target=target, clock=mhz) for n in names for mhz in CLOCKS[target]]
        priced = str([getattr(TARGETS[target], name) for name in PIECES])
        yield Case(target, [*builds, priced], partial(_delays, *builds, target=target))
