"""The filter between its ports."""

from collections.abc import Iterator

import numpy as np

from tilewright.generators.farrow.datapath import Q2_14, SAMPLE, farrow
from tilewright.generators.farrow.parameters import Parameters
from tilewright.generators.farrow.plots import response_plots
from tilewright.generators.farrow.reference import fractional_delay
from tilewright.generators.farrow.software import software
from tilewright.hls import Design, Job, Platform, sink, source, stream_design

HALF = 1 << 13
"""A delay of half a sample, as a word."""


def build(p: Parameters, platform: Platform) -> Design:
    taps = p.table()
    centre = (taps.shape[1] - 1) / 2
    x = source("x", SAMPLE, lanes=p.lanes, channels=p.channels, doc="Samples")
    u = source("delay", Q2_14, lanes=p.lanes, channels=p.channels, doc=f"Delay less {centre:g}: -0.5 to 0.5")

    def reference(job: Job) -> dict[str, np.ndarray]:
        samples, delays = job.inputs["x"], job.inputs["delay"]
        return {"y": fractional_delay(samples, delays, taps, guard_bits=p.guard_bits, channels=p.channels)}

    return stream_design(
        "farrow",
        sink("y", farrow(x, u, taps, p.guard_bits), doc="Delayed samples"),
        platform,
        inputs=[x, u],
        reference=reference,
        stimulus={"delay": lambda rng, shape: rng.integers(-HALF, HALF, shape, endpoint=True)},
        plots=lambda job, outputs: response_plots(taps),
        warn=_delays_out_of_range,
        multipliers=p.multipliers,
        software=software(taps, p.guard_bits, p.channels),
    )


def _delays_out_of_range(job: Job) -> Iterator[str]:
    delays = job.inputs["delay"]
    if outside := np.count_nonzero((delays < -HALF) | (delays > HALF)):
        yield (
            f"{outside} of {delays.size} delays lie outside -0.5 to 0.5 (words {-HALF} to {HALF}), where the "
            "filter is not accurate. For a fractional interval mu from 0 to 1, give 0.5 - mu."
        )
