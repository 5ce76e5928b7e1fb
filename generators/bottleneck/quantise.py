"""From a trained ResNet block to the bottleneck's parameters, settings and tensors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tilewright.errors import InputError
from tilewright.generators.bottleneck.last_sum import HEADROOM
from tilewright.generators.bottleneck.reference import bottleneck
from tilewright.generators.conv.checkpoint import Checkpoint, FloatLayer, dotted, listed
from tilewright.generators.conv.quantise import as_bytes, as_tflite, images_of, quantise, shift_for, step_of
from tilewright.generators.conv.reference import Array
from tilewright.generators.conv.rounding import Rounding
from tilewright.hls.interface.trained import Quantised, Trained, error_between

NAMINGS = (
    (".conv1", ".conv2", ".conv3", ".downsample.0", ".shortcut.0", ".shortcut"),
    (".layer.0.convolution", ".layer.1.convolution", ".layer.2.convolution", ".shortcut.convolution"),
    (".conv1.conv", ".conv2.conv", ".conv3.conv", ".downsample.conv"),
    (".conv1_1x1.conv", ".conv2_kxk.conv", ".conv3_1x1.conv", ".shortcut.conv"),
    ("_1_conv", "_2_conv", "_3_conv", "_0_conv"),
)
"""What follows a block's prefix in the names of its three layers, and then of its projection."""
_STRIDE_PLACE = (
    "The stride is taken in the 3 x 3. Keras's own ResNets take it in the first 1 x 1, and so differ."
)


@dataclass(frozen=True)
class FloatBlock:
    layers: tuple[FloatLayer, FloatLayer, FloatLayer]
    projection: FloatLayer | None

    @classmethod
    def find(
        cls,
        tensors: Mapping[str, Array],
        prefix: str,
        epsilon: float | None = None,
        *,
        depthwise: bool = False,
    ) -> "FloatBlock":
        """The block that has all the tensors under `prefix`. Those that it has no place for are refused."""
        checkpoint, prefix = Checkpoint(tensors, epsilon), dotted(prefix)
        namings = [[(prefix + end).lstrip(".") for end in naming] for naming in NAMINGS]
        names = next((n for n in namings if n[0] in checkpoint.kernels), namings[0])
        if absent := [name for name in names[:3] if name not in checkpoint.kernels]:
            raise checkpoint.missing(f"{absent[0]}.weight", [naming[2].lstrip(".") for naming in NAMINGS])
        convs = names[:3] + [name for name in names[3:] if name in checkpoint.kernels][:1]

        def refuse(unused: list[str]) -> None:
            if unused:
                raise InputError(
                    f"The bottleneck has no place for {listed(unused)}. It runs three convolutions and a plain "
                    "projection, each with a batch norm. Import single layers with `tilewright import conv`."
                )

        # Whole modules come first, since one that is unknown would make the shapes of the others seem wrong.
        held = checkpoint.under(names[0][: len(prefix) + bool(prefix)])
        known = {*convs, *map(checkpoint.norm_of, convs)}
        refuse([name for name in held if dotted(name).rpartition(".")[0] not in known])
        first = checkpoint.layer(convs[0], (None, None, 1, 1))
        (mid, channels), projects = first.weights.shape[:2], len(convs) > 3
        if not depthwise and mid > 1 and tensors[checkpoint.kernels[convs[1]]].shape == (mid, 1, 3, 3):
            raise InputError(f"Layer {convs[1]} is depthwise, so give -p depthwise=true.")
        second = checkpoint.layer(convs[1], (mid, 1 if depthwise else mid, 3, 3))
        third = checkpoint.layer(convs[2], (None if projects else channels, mid, 1, 1))
        skip = checkpoint.layer(convs[3], (len(third.weights), channels, 1, 1)) if projects else None
        block = cls((first, second, third), skip)
        refuse([name for name in held if name not in block.tensors])
        return block

    @property
    def tensors(self) -> tuple[str, ...]:
        return tuple(name for layer in (*self.layers, self.projection) if layer for name in layer.tensors)

    def maps(self, x: Array, stride: int) -> list[Array]:
        """What each layer gives, then the skip path, then the block."""
        a = np.maximum(self.layers[0](x), 0)
        b = np.maximum(self.layers[1](a, stride, (1, 1, 1, 1)), 0)
        c, skip = self.layers[2](b), self.projection(x, stride) if self.projection else x
        return [a, b, c, skip, np.maximum(c + skip, 0)]


def _last_sum(ratios: Mapping[str, float], rounding: Rounding) -> dict[str, int]:
    """The settings that take each path's steps to those of y."""
    largest = max(ratios.values())
    shift = shift_for(largest)
    if rounding == "half_up":
        return {"shift4": shift} | {
            f"{side}_scale": round(ratio * 2**shift) for side, ratio in ratios.items()
        }
    factors = {side: ratio / 2 / largest for side, ratio in ratios.items()} | {
        "sum": 2 * largest / 2**HEADROOM
    }
    settings = {"y_zero": 0}
    for name, factor in factors.items():
        settings[f"{name}_multiplier"], settings[f"{name}_exponent"] = map(
            int, as_tflite(max(factor, 2.0**-32))
        )
    return settings


def import_block(given: Trained) -> Quantised:
    if given.norm is not None:
        raise InputError(
            "--norm is for one layer of conv. A block's batch norms are found by name: leave it out."
        )
    block = FloatBlock.find(given.tensors, given.prefix, given.epsilon, depthwise=given.parameters.depthwise)
    stride, rounding = given.parameters.stride, given.parameters.rounding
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
    settings = {"x_signed": int(signed)} | _last_sum(
        {"main": step_c / step_y, "skip": step_skip / step_y}, rounding
    )
    steps = {
        "1": (step_x, step_a),
        "2": (step_a, step_b),
        "3": (step_b, step_c),
        "_skip": (step_x, step_skip),
    }
    for suffix, layer in zip(steps, (*block.layers, block.projection), strict=True):
        if layer:
            found, shift = quantise(layer, *steps[suffix], rounding, suffix)
            tensors, settings = tensors | found, settings | shift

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
        (warning,) * bool(unsure) + (_STRIDE_PLACE,) * (stride > 1 and "kernel" in block.tensors[0]),
        tensors=block.tensors,
    )
