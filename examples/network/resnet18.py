"""Makes an int8 ONNX model of a trained ResNet-18, and its input from a photograph.

    python examples/network/resnet18.py PHOTO FOLDER
    tilewright sim FOLDER/resnet18.onnx --in x=FOLDER/x.npy --out y=scores.npy

It downloads timm/resnet18.a1_in1k (47 MB) on first use, and needs `pip install ".[networks,weights,images,examples]"`.
With PyTorch at hand, `torch.onnx.export` does what `float_model` does here.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from PIL import Image, ImageOps

from tilewright.formats.weights import read_weights
from tilewright.generators.conv.checkpoint import find_layer

MEAN, DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def float_model(tensors):
    nodes, constants = [], []

    def node(kind, *inputs, arrays=(), **options):
        names = [f"c{len(constants) + n}" for n in range(len(arrays))]
        constants.extend(map(numpy_helper.from_array, map(np.float32, arrays), names))
        nodes.append(helper.make_node(kind, [*inputs, *names], [f"t{len(nodes)}"], **options))
        return nodes[-1].output[0]

    def conv(x, name, stride=1):
        layer = find_layer(tensors, name)
        pads = [layer.weights.shape[2] // 2] * 4
        return node("Conv", x, arrays=[layer.weights, layer.bias], strides=[stride] * 2, pads=pads)

    x = node("Relu", conv(node("Transpose", "x", perm=[0, 3, 1, 2]), "conv1", 2))
    x = node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{number}" for stage in (1, 2, 3, 4) for number in (0, 1)):
        stride = 2 if f"{block}.downsample.0.weight" in tensors else 1
        main = conv(node("Relu", conv(x, f"{block}.conv1", stride)), f"{block}.conv2")
        x = node("Relu", node("Add", main, conv(x, f"{block}.downsample.0", 2) if stride > 1 else x))
    x = node("Flatten", node("GlobalAveragePool", x))
    y = node("Gemm", x, arrays=[tensors["fc.weight"], tensors["fc.bias"]], transB=1)
    ends = [
        [helper.make_tensor_value_info(*end)]
        for end in (("x", TensorProto.FLOAT, [1, 224, 224, 3]), (y, TensorProto.FLOAT, [1, 1000]))
    ]
    graph = helper.make_graph(nodes, "resnet18", *ends, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


def write(photo, folder):
    """The photograph is also the only calibration input. For real use, calibrate on a few hundred."""
    pixels = np.asarray(ImageOps.fit(ImageOps.exif_transpose(photo).convert("RGB"), (224, 224))) / 255
    x = np.float32((pixels - MEAN) / DEVIATION)

    class Calibration(quantization.CalibrationDataReader):
        batches = iter([{"x": x[None]}])

        def get_next(self):
            return next(self.batches, None)

    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "x.npy", x)
    onnx.save(float_model(read_weights("timm/resnet18.a1_in1k")), folder / "float.onnx")
    quantization.quantize_static(
        folder / "float.onnx", folder / "resnet18.onnx", Calibration(), per_channel=True
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write(Image.open(sys.argv[1]), Path(sys.argv[2]))
