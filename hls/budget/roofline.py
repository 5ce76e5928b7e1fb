"""A design's roofline: what its lanes and its bus allow, and what a job reaches."""

import math

import numpy as np

from tilewright.hls.budget.cost import LaneChoice
from tilewright.hls.budget.nests import ProgramOutline
from tilewright.hls.interface.insight import Plot


def roofline(outline: ProgramOutline, choice: LaneChoice, bus: int, cycles: int) -> Plot | None:
    """The operations and the bytes are those of the example job, with a guess where data decides a loop's trips."""
    total = peak = 0.0
    for nest, lanes in zip(outline.nests, choice.lanes, strict=True):
        operations = sum(n.operations * math.prod(m.trips for m in n.chain) for n in nest.levels)
        innermost = (level for level in nest.levels if not level.children)
        steps = sum(math.prod(m.trips / lanes[m.number] for m in n.chain) for n in innermost)
        total, peak = total + nest.visits * operations, max(peak, operations / max(steps, 1))
    ports = [*outline.program.inputs, *outline.program.outputs.values()]
    moved = sum(math.prod(outline.shape(each)) * each.type.dtype.itemsize for each in ports)
    if not total:
        return None
    own, ridge = total / moved, peak / (bus / 8)
    x = np.sort([min(own, ridge) / 8, own, own, ridge, max(own, ridge) * 8])
    roof, job = np.minimum(x * bus / 8, peak), np.full(len(x), np.nan)
    job[np.flatnonzero(x == own)[:2]] = min(roof[0], total / cycles / 2), total / cycles
    return Plot(
        "Roofline",
        "Operations for each byte of the inputs and outputs",
        "Operations a clock",
        x,
        {"the bus, then the widest pipeline": roof, "this job": job},
        f"About {total / cycles:,.0f} operations a clock, of {min(own * bus / 8, peak):,.0f}, by the compiler's count",
        log=True,
    )
