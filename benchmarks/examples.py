from collections.abc import Iterator

import numpy as np

from benchmarks.figure import ROOT, Figure, simulated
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


def figures() -> Iterator[Figure]:
    own, shipped = example("matmul"), flow.build("gemm")
    yield Figure(
        "`matmul`, 64 x 64 x 64: cycles, against `gemm`",
        100 * simulated(own).cycles / simulated(shipped).cycles,
        105,
        unit="%",
    )
    yield Figure(
        "`matmul`: LUTs, against `gemm`", 100 * flow.synth(own).luts / flow.synth(shipped).luts, 125, unit="%"
    )
    yield Figure("`matvec`, 512 x 512: read channel busy", 100 * read_share(), least=90, unit="%")
    for ii in (1, 4, 32):
        area = flow.synth(example("programmable_fir", ii=ii))
        yield Figure(f"`programmable_fir`, `ii={ii}`: DSPs", area.dsps, 32 // ii, 32 // ii)
        yield Figure(f"`programmable_fir`, `ii={ii}`: LUTs", area.luts)
    for name, ratio in RATIOS.items():
        decibels, surplus = resampled_tone(ratio)
        yield Figure(f"`resampler`, {name}: worst error", decibels, -50, unit=" dB")
        yield Figure(f"`resampler`, {name}: samples too many or too few", abs(surplus), 0)
