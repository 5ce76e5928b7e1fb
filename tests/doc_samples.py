"""The files that the manual's examples call the reader's own."""

import shutil

import numpy as np
import pytest
from PIL import Image
from shipped import small_network

from benchmarks.debian import osu018


def write(page, folder):
    random = np.random.default_rng(0)

    def arrays(**shapes):
        for name, shape in shapes.items():
            np.save(folder / f"{name}.npy", random.integers(0, 100, shape))

    def table(name, *shape):
        np.savetxt(folder / name, random.integers(-99, 99, shape), "%d")

    def pictures(*names):
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            Image.fromarray(random.integers(0, 256, (24, 32, 3), np.uint8)).save(folder / name)

    match page:
        case "gemm":
            arrays(a=(9, 7), b=(7, 5))
        case "dft":
            arrays(frames=(3, 12, 2))
        case "fft":
            random.integers(-9999, 9999, (512, 2)).astype("<i2").tofile(folder / "capture.cs16")
        case "conv":
            arrays(x=(8, 8, 4), w=(8, 4, 3, 3))
            np.save(folder / "maps.npy", random.random((4, 4, 256), "f4"))
        case "fir":
            arrays(samples=200)
            table("lowpass.csv", 16)
        case "farrow":
            random.integers(-9999, 9999, (50, 2)).astype("<i2").tofile(folder / "samples.cs16")
            table("u.csv", 50)
        case "color-detect" | "networks" | "soc":
            pictures("photo.jpg", "photo.png", "frames/1.png", "frames/2.png")
        case "commands":
            table("two_antennas.txt", 32, 4)
            table("plio.txt", 16)
            random.integers(-9999, 9999, (32, 2, 2)).astype("<i2").tofile(folder / "capture.sigmf-data")
            facts = '"core:datatype": "ci16_le", "core:num_channels": 2, "core:version": "1.0.0"'
            meta = f'{{"global": {{{facts}}}, "captures": [{{"core:sample_start": 0}}], "annotations": []}}'
            (folder / "capture.sigmf-meta").write_text(meta)
        case "unrolled":
            models = pytest.importorskip("tflite_models")
            model = models.Model((1, 8))
            model.dense(model.dense(model.x, 8, fused=models.RELU), 3)
            model.save(folder / "perceptron.tflite")
            np.save(folder / "x.npy", model.example())
        case "README":
            small_network(folder).rename(folder / "model.tflite")
    if page in ("README", "asic"):
        shutil.copy(osu018() or pytest.skip("The cells come from Debian"), folder)
