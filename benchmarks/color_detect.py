import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from benchmarks.figure import Figure, area, simulated
from tilewright import flow


def _simulate(*inputs: Path) -> tuple[float, float]:
    """The seconds and the peak megabytes of one `tilewright sim` command."""
    command = [
        Path(sys.executable).with_name("tilewright"),
        "sim",
        "color_detect",
        *(f"--in=x={path}" for path in inputs),
    ]
    start = time.perf_counter()
    _, status, usage = os.wait4(
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).pid, 0
    )
    if status:
        raise SystemExit("The simulation failed.")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def figures() -> Iterator[Figure]:
    for pixels in (1, 4):
        design = flow.build("color_detect", {"pixels": pixels})
        cycles = [
            simulated(design, {"x": np.zeros((frames, 30, 64, 4), np.uint8)}).cycles for frames in (1, 3)
        ]
        yield Figure(
            f"{pixels} a clock: pixels a cycle across frames",
            2 * 30 * 64 / (cycles[1] - cycles[0]),
            least=pixels,
        )
        yield from area(f"{pixels} a clock", design)
    with tempfile.TemporaryDirectory() as folder:
        photograph = Path(folder) / "photograph.png"
        Image.fromarray(data.coffee()).resize((1920, 1080)).save(photograph)
        one, _ = _simulate(photograph)
        ten, megabytes = _simulate(*[photograph] * 10)
    yield Figure("Simulating a 1920 x 1080 photograph, once built", one, 15, unit=" s")
    yield Figure("Ten frames, against one", ten / one, 11, unit=" x")
    yield Figure("Ten frames: largest process", megabytes, 2048, unit=" MB")
