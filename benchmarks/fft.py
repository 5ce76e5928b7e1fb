from collections.abc import Iterator

import numpy as np

from benchmarks.figure import Figure, area, simulated
from tilewright import flow

PARAMETERS = {"n": 1024, "shift": 5, "out_bits": 22}


def figures() -> Iterator[Figure]:
    design = flow.build("fft", PARAMETERS)
    x = np.random.default_rng(0).integers(-(2**15), 2**15, (12, 1, 1024, 2))
    short, long = (simulated(design, {"x": x[:frames]}) for frames in (4, 12))
    yield Figure("Cycles a transform, each with its `tlast`", (long.cycles - short.cycles) / 8, 1024)
    yield Figure("Cycles from the last sample to the last bin", long.cycles - 12 * 1024)
    exact = np.fft.fft(x @ [1, 1j]) / 32
    error = long.outputs["y"] @ [1, 1j] - exact
    yield Figure("SNR", 20 * np.log10(np.linalg.norm(exact) / np.linalg.norm(error)), least=85, unit=" dB")
    yield from area("1 lane", design, luts=3_400, ffs=3_600, dsps=20)
