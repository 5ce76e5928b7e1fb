"""Runs block layer1.1 of a trained ResNet-50 through generated Verilog, on the activations of a photograph.

    python examples/resnet/run.py PHOTO [FOLDER]

It downloads timm/resnet50.a1_in1k (100 MB) on first use, and needs `pip install ".[weights]"`.
"""

import sys

import numpy as np
from PIL import Image, ImageOps

from tilewright import flow
from tilewright.formats.weights import read_weights
from tilewright.generators.bottleneck.quantise import FloatBlock
from tilewright.generators.conv.checkpoint import find_layer

MODEL, BLOCK = "timm/resnet50.a1_in1k", "layer1.1"
MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def activations(tensors, photo):
    """What reaches the block in the float network: 56 x 56 x 256, after the stem and layer1.0."""
    pixels = np.asarray(ImageOps.fit(ImageOps.exif_transpose(photo).convert("RGB"), (224, 224))) / 255
    stem = np.maximum(find_layer(tensors, "conv1")((pixels - MEAN) / DEVIATION, 2, (3, 3, 3, 3)), 0)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(stem, ((1, 1), (1, 1), (0, 0))), (3, 3), (0, 1))
    return FloatBlock.find(tensors, "layer1.0").maps(windows[::2, ::2].max(axis=(3, 4)), 1)[-1]


def run(photo, folder):
    """The simulation's result, and the cosine similarity of what the Verilog gave to the float block."""
    tensors = read_weights(MODEL)
    x = activations(tensors, photo)
    job = flow.import_weights("bottleneck", folder, tensors, BLOCK, [x])
    result = flow.sim(flow.build("bottleneck", job.parameters), job.inputs, job.settings)
    exact, y = (
        FloatBlock.find(tensors, BLOCK).maps(x, 1)[-1].ravel(),
        result.outputs["y"].ravel().astype(float),
    )
    return result, exact @ y / np.linalg.norm(exact) / np.linalg.norm(y)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    folder = sys.argv[2] if len(sys.argv) > 2 else "build/layer1.1"
    result, similarity = run(Image.open(sys.argv[1]), folder)
    print(
        f"{'Bit-exact' if result.passed else 'FAILED'} against the integer model, in {result.cycles:,} cycles"
    )
    print(f"Cosine similarity to the float block: {similarity:.4f}")
    print(f"To run it again: tilewright sim bottleneck --config {folder}/config.toml")
    sys.exit(not result.passed)
