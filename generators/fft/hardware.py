"""The library's FFT between its ports."""

from functools import partial
from typing import Any

import numpy as np

from tilewright.generators.fft import reference
from tilewright.generators.fft.parameters import Parameters
from tilewright.generators.fft.plots import spectrum_plots
from tilewright.generators.fft.software import software
from tilewright.hls import Complex, Design, Job, Platform, Signed, sink, source, status, stream_design
from tilewright.hls.library.dsp import fft
from tilewright.hls.values.types import Words

SAMPLE = Complex[Signed(16)]


def build(p: Parameters, platform: Platform) -> Design:
    x = source("x", SAMPLE, lanes=p.ssr, group=(p.n,), doc="Samples, in natural order")
    shift = 0 if p.scaling else p.shift
    options: dict[str, Any] = p.model_dump(include={"inverse", "out_bits", "guard_bits", "scaling"}) | {
        "shift": shift
    }
    y = fft(x, p.n, order=p.order, **options)
    y, flags = y if p.scaling else (y, None)
    outputs: list[Any] = [sink("y", y, group=(p.n,), doc=f"Bins, in {p.order.replace('_', '-')} order")]
    if flags is not None:
        outputs.append(status(flags, "sum", name="overflows", doc="Bins that an overflow has reached"))

    def expected(job: Job) -> dict[str, np.ndarray]:
        bins, overflowed = reference.fft(job.inputs["x"], natural=p.order == "natural", **options)
        return {"y": bins, "overflows": overflowed.sum()}

    return stream_design(
        "fft",
        outputs,
        platform,
        reference=expected,
        plots=lambda job, outputs: spectrum_plots(p, job.inputs["x"], outputs["y"]),
        stimulus={"x": partial(_loud_and_quiet, p)},
        multipliers=p.multipliers,
        software=software(p),
    )


def _loud_and_quiet(p: Parameters, rng: np.random.Generator, shape: tuple[int, ...]) -> Words:
    """Noise at a level of its own in each transform, from full range down to where a bin seldom saturates."""
    spare = min(max(18 + p.n.bit_length() // 2 - p.total_shift - p.out_bits, 0), 12)
    quieter = np.linspace(0, spare, int(np.prod(shape[:-2]))).round().astype(int).reshape(*shape[:-2], 1, 1)
    return rng.integers(SAMPLE.low, SAMPLE.high, shape, endpoint=True) >> quieter
