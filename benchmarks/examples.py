from collections.abc import Iterator

import numpy as np

from benchmarks.figure import (
    ROOT,
    Case,
    Figure,
    area,
    case,
    noted,
    simulated,
)
from tilewright import flow

RATIOS = {"44.1 to 48 kHz": 44_100 / 48_000, "+200 ppm": 1 / (1 + 200e-6), "-200 ppm": 1 / (1 - 200e-6)}


def example(name: str, **parameters: object) -> flow.Accelerator:
    return flow.build(str(ROOT / "examples" / f"{name}.py"), parameters)


def resampled_tone(ratio: float, samples: int = 30_000) -> tuple[float, int]:
    """For a tone at a tenth of the input rate: the worst error in dB, and the samples too many or too few."""
    tone = np.sin(0.2 * np.pi * np.arange(samples))
    y = simulated(example("resampler"), {"x": tone}, {"step": round(ratio * 2**28)}).outputs["y"] / 2**14
    error = y - np.sin(0.2 * np.pi * (np.arange(len(y)) * ratio - 4))
    return 20 * np.log10(np.abs(error[int(12 / ratio) :]).max()), len(y) - int(np.ceil(samples / ratio))


def read_share(size: int = 512) -> float:
    """The bytes that a matrix-vector product needs, over those that its bus could have carried."""
    return 2 * (size * size + size) / (8 * simulated(example("matvec"), None, {"m": size, "k": size}).cycles)


def _matmul(own: flow.Accelerator, shipped: flow.Accelerator) -> Iterator[Figure]:
    row = "`matmul`, against `gemm`, on 64 x 64 x 64"
    yield Figure(row, 100 * simulated(own).cycles / simulated(shipped).cycles, "% of the cycles", 105)
    yield Figure(row, 100 * noted(flow.synth(own)).luts / flow.synth(shipped).luts, "% of the LUTs", 125)


def _matvec(_: flow.Accelerator) -> Iterator[Figure]:
    yield Figure("`matvec`, 512 x 512", 100 * read_share(), "% of the cycles reading", least=90)


def _resampler(_: flow.Accelerator) -> Iterator[Figure]:
    for name, ratio in RATIOS.items():
        decibels, surplus = resampled_tone(ratio)
        yield Figure(f"`resampler`, {name}", decibels, "dB of error at worst", -50)
        yield Figure(f"`resampler`, {name}", abs(surplus), "samples too many or too few", 0)


def cases() -> Iterator[Case]:
    yield case("matmul", _matmul, example("matmul"), flow.build("gemm"))
    yield case("matvec", _matvec, example("matvec"))
    for ii in (1, 4, 32):
        yield case(
            f"fir {ii}",
            area,
            example("programmable_fir", ii=ii),
            row=f"`programmable_fir`, `ii={ii}`",
            dsps=32 // ii,
        )
    yield case("resampler", _resampler, example("resampler"))
