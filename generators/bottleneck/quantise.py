"""From a trained ResNet block to the bottleneck's parameters, settings and tensors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tilewright.errors import InputError
from tilewright.generators.bottleneck.reference import bottleneck
from tilewright.generators.conv.checkpoint import FloatLayer, find_layer, join
from tilewright.generators.conv.quantise import as_bytes, images_of, quantise, shift_for, step_of
from tilewright.generators.conv.reference import Array
from tilewright.hls.trained import Quantised, Trained, error_between

NAMINGS = (
    ("conv1", "conv2", "conv3", "downsample.0"),
    ("layer.0.convolution", "layer.1.convolution", "layer.2.convolution", "shortcut.convolution"),
)
"""The three layers and the projection, in torchvision and timm, and in transformers."""


@dataclass(frozen=True)
class FloatBlock:
    layers: tuple[FloatLayer, FloatLayer, FloatLayer]
    projection: FloatLayer | None

    @classmethod
    def find(cls, tensors: Mapping[str, Array], prefix: str) -> "FloatBlock":
        names = next((n for n in NAMINGS if join(prefix, f"{n[0]}.weight") in tensors), NAMINGS[0])
        endings = [f"{naming[2]}.weight" for naming in NAMINGS]

        def layer(number: int, *shape: int | None) -> FloatLayer:
            return find_layer(tensors, join(prefix, names[number]), shape, endings=endings)

        first = layer(0, None, None, 1, 1)
        mid, channels = first.weights.shape[:2]
        projects = join(prefix, f"{names[3]}.weight") in tensors
        second, third = layer(1, mid, mid, 3, 3), layer(2, None if projects else channels, mid, 1, 1)
        return cls((first, second, third), layer(3, len(third.weights), channels, 1, 1) if projects else None)

    def maps(self, x: Array, stride: int) -> list[Array]:
        """What each layer gives, then the skip path, then the block."""
        a = np.maximum(self.layers[0](x), 0)
        b = np.maximum(self.layers[1](a, stride, (1, 1, 1, 1)), 0)
        c, skip = self.layers[2](b), self.projection(x, stride) if self.projection else x
        return [a, b, c, skip, np.maximum(c + skip, 0)]


def import_block(given: Trained) -> Quantised:
    block, stride = FloatBlock.find(given.tensors, given.prefix), given.parameters.stride
    if stride > 1 and not block.projection:
        raise InputError(f"Block {given.prefix} has no projection on its skip path, so its stride must be 1.")
    mid, channels = block.layers[0].weights.shape[:2]
    outputs = len(block.layers[2].weights)
    images = images_of(given.calibration, channels)
    a, b, c, skip, y = zip(*(block.maps(x, stride) for x in images), strict=True)

    inputs, step_x, signed = as_bytes(images)
    step_a, step_b, step_y = (step_of(maps, signed=False) for maps in (a, b, y))
    step_c, step_skip = step_of(c, signed=True), step_of(skip, signed=True) if block.projection else step_x
    tensors: dict[str, Array] = {}
    settings = {"x_signed": int(signed), "shift4": shift_for(max(step_c, step_skip) / step_y)}
    for side, step in (("main", step_c), ("skip", step_skip)):
        settings[f"{side}_scale"] = round(step / step_y * 2 ** settings["shift4"])
    steps = {
        "1": (step_x, step_a),
        "2": (step_a, step_b),
        "3": (step_b, step_c),
        "_skip": (step_x, step_skip),
    }
    for suffix, layer in zip(steps, (*block.layers, block.projection), strict=True):
        if layer:
            found, settings[f"shift{suffix}"] = quantise(layer, *steps[suffix], suffix)
            tensors |= found

    parameters = {"channels": channels, "mid_channels": mid, "out_channels": outputs, "stride": stride}
    parameters |= {"projection": bool(block.projection), "max_width": max(x.shape[1] for x in images)}
    results = [bottleneck(tensors | {"x": x}, settings, stride) * step_y for x in inputs]
    unsure = block.projection and "stride" not in given.parameters.model_fields_set
    warning = "A checkpoint does not hold strides, and 1 was taken. For a block that halves its map, give -p stride=2."
    error = error_between(list(y), results)
    return Quantised(
        parameters,
        settings,
        {"x": inputs[0]} | tensors,
        {"x": step_x, "y": step_y},
        error,
        (warning,) * bool(unsure),
    )
