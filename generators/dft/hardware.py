"""Either architecture between the ports, and the choice between them."""

import numpy as np

from tilewright.generators.dft.datapath import SAMPLE, folded, mac_grid, scale
from tilewright.generators.dft.parameters import Parameters
from tilewright.generators.dft.plots import error_plots
from tilewright.generators.dft.reference import dft
from tilewright.generators.dft.software import software
from tilewright.hls import Design, Platform, gather, place, reduce, scatter, sink, source, stream_design
from tilewright.hls.kernel.sums import LUTS_PER_DSP
from tilewright.hls.values.types import Words


def build(p: Parameters, platform: Platform) -> Design:
    if p.arch != "auto":
        return _build(p, platform, p.arch)
    return min((_build(p, platform, arch) for arch in ("folded", "mac_array")), key=_area)


def _build(p: Parameters, platform: Platform, arch: str) -> Design:
    assert p.ssr
    x = source("x", SAMPLE, lanes=p.ssr, group=(p.n,), doc="Samples, in natural order")
    if arch == "folded":
        y = folded(gather(x, p.n), p.inverse, p.shift, p.out_bits)
    else:
        width = min(p.ssr, p.n)
        beats = gather(x, width)
        # Counted from each `tlast`, as `reduce` counts, so a short packet cannot put the two out of step.
        sums = mac_grid(p.n, width, p.inverse)(beats, place(beats, p.n // width) if width < p.n else 0)
        if width < p.n:
            sums = reduce(sums, p.n // width, into=sums.type.scalar)
        y = scale(sums, p.shift, p.out_bits)
    return stream_design(
        "dft",
        sink("y", scatter(y, lanes=p.ssr), group=(p.n,), doc="Bins, in natural order"),
        platform,
        reference=lambda job: {
            "y": dft(job.inputs["x"], inverse=p.inverse, shift=p.shift, out_bits=p.out_bits)
        },
        plots=lambda job, outputs: error_plots(p, job.inputs["x"], outputs["y"]),
        stimulus={"x": _loud_and_quiet},
        macs=p.n * p.ssr if arch == "mac_array" else None,
        work=(lambda job: job.inputs["x"].size // 2 * p.n) if arch == "mac_array" else None,
        multipliers=p.multipliers,
        ii=max(p.n // p.ssr, 1) if arch == "folded" else 1,
        software=software(p.n, p.inverse, p.shift, p.out_bits),
    )


def _loud_and_quiet(rng: np.random.Generator, shape: tuple[int, ...]) -> Words:
    """Noise at a level of its own in each transform, from full range down to where no bin saturates."""
    quieter = rng.integers(0, shape[-2].bit_length(), (*shape[:-2], 1, 1), endpoint=True)
    return rng.integers(SAMPLE.low, SAMPLE.high, shape, endpoint=True) >> quieter


def _area(design: Design) -> int:
    estimates = [kernel["estimate"] for kernel in design.report()["kernels"]]
    return sum(estimate["luts"] + LUTS_PER_DSP * estimate["dsps"] for estimate in estimates)
