"""The library's FFT between its ports."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tilewright.generators.fft import reference
from tilewright.generators.fft.parameters import Parameters
from tilewright.generators.fft.plots import spectrum_plots
from tilewright.generators.fft.software import software
from tilewright.hls import (
    Complex,
    Design,
    Job,
    Platform,
    Plot,
    Register,
    Signed,
    sink,
    source,
    status,
    stream_design,
)
from tilewright.hls.library.dsp import fft
from tilewright.hls.values.types import Words

SAMPLE = Complex[Signed(16)]


def build(p: Parameters, platform: Platform) -> Design:
    stages, group = p.n.bit_length() - 1, () if p.min_n else (p.n,)
    x = source("x", SAMPLE, lanes=p.ssr, group=group, doc="Samples, in natural order")
    options: dict[str, Any] = p.model_dump(include={"out_bits", "guard_bits", "scaling"})
    options["shift"] = 0 if p.scaling else p.shift
    log2_n = Register(
        "log2_n", (p.min_n or 2).bit_length() - 1, stages, stages, "A transform has 2**log2_n points"
    )
    inverse = Register("inverse", 0, 1, int(p.inverse), "Flips the sign of the exponent")
    sizes = {"log2_n": log2_n if p.min_n else None, "inverse": inverse if p.reversible else p.inverse}
    y = fft(x, p.n, order=p.order, **sizes, **options)  # type: ignore[arg-type]
    y, flags = y if p.scaling else (y, None)
    outputs: list[Any] = [sink("y", y, group=group, doc=f"Bins, in {p.order.replace('_', '-')} order")]
    if flags is not None:
        outputs.append(status(flags, "sum", name="overflows", doc="Bins that an overflow has reached"))

    def transforms(job: Job, words: Words) -> Words:
        return words.reshape(-1, 1 << job.settings.get("log2_n", stages), 2)

    def expected(job: Job) -> dict[str, np.ndarray]:
        backwards, samples = bool(job.settings.get("inverse", p.inverse)), transforms(job, job.inputs["x"])
        bins, overflowed = reference.fft(
            samples, inverse=backwards, natural=p.order == "natural", most=p.n, **options
        )
        return {"y": bins, "overflows": overflowed.sum()}

    def plots(job: Job, outputs: Mapping[str, Words]) -> Iterable[Plot]:
        samples, bins = transforms(job, job.inputs["x"]), transforms(job, outputs["y"])
        now = {"n": samples.shape[1], "inverse": bool(job.settings.get("inverse", p.inverse))}
        return spectrum_plots(p.model_copy(update=now), samples, bins)

    def implied(arrays: Mapping[str, Words]) -> dict[str, int]:
        """An array of several packets, each of a legal size, has a transform in each."""
        points = arrays["x"].shape[1] if p.min_n and arrays["x"].ndim == 3 else 0
        return {"log2_n": points.bit_length() - 1} if points.bit_count() == 1 and points <= p.n else {}

    return stream_design(
        "fft",
        outputs,
        platform,
        registers=[log2_n] * bool(p.min_n) + [inverse] * p.reversible,
        reference=expected,
        plots=plots,
        implied=implied,
        stimulus={"x": partial(_loud_and_quiet, p)},
        multipliers=p.multipliers,
        software=None if p.min_n or p.reversible else software(p),
    )


def _loud_and_quiet(p: Parameters, rng: np.random.Generator, shape: tuple[int, ...]) -> Words:
    """Noise at a level of its own in each transform, from full range down to where a bin seldom saturates."""
    spare = min(max(18 + p.n.bit_length() // 2 - p.total_shift - p.out_bits, 0), 12)
    outer = shape[: -1 if p.min_n else -2]
    quieter = np.linspace(0, spare, int(np.prod(outer))).round().astype(int)
    quieter = quieter.reshape(*outer, *[1] * (len(shape) - len(outer)))
    return rng.integers(SAMPLE.low, SAMPLE.high, shape, endpoint=True) >> quieter
