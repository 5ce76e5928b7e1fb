"""From a float layer to the engine's integers: symmetric, with a scale for each output channel."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.notes import note
from tilewright.generators.conv.checkpoint import FloatLayer, find_layer
from tilewright.generators.conv.hardware import SIDES
from tilewright.generators.conv.reference import Array, conv_layer, scaling_of
from tilewright.generators.conv.rounding import MOST_SHIFT, Rounding
from tilewright.hls.interface.trained import Quantised, Trained, error_between

MOST_SCALE = 65535
MOST_BIAS = 2**31 - 1


def images_of(calibration: Sequence[Array], channels: int) -> list[Array]:
    """Each calibration input as (H, W, C). One whose channels come first, as PyTorch has them, is turned."""
    images = []
    for array in calibration:
        if array.ndim not in (3, 4) or channels not in (array.shape[-1], array.shape[-3]) or not array.size:
            raise InputError(
                f"A calibration input must have shape (H, W, {channels}) or (N, H, W, {channels}), not {array.shape}."
            )
        if array.dtype.kind not in "fiu" or not np.isfinite(array).all():
            raise InputError(
                "A calibration input must hold finite real numbers: the block's activations in the float network."
            )
        if array.shape[-1] == array.shape[-3] == channels > 1:
            note(
                f"A calibration input of shape {array.shape} was read with its channels last. "
                "If they come first, as in PyTorch, move them with numpy.moveaxis(x, -3, -1)."
            )
        batch = array.reshape(-1, *array.shape[-3:]).astype(np.float64)
        images += list(batch if array.shape[-1] == channels else np.moveaxis(batch, 1, -1))
    return images


def step_of(maps: Sequence[Array], *, signed: bool, zero: int = 0) -> float:
    """The real value of one step of an 8-bit map that holds all of `maps`, with 0 stored as `zero`."""
    top, low, high = (
        127 if signed else 255,
        min(each.min() for each in maps),
        max(each.max() for each in maps),
    )
    return float(max(high / (top - zero), -low / (top + zero) if low < 0 else 0)) or 1 / top


def as_bytes(maps: Sequence[Array]) -> tuple[list[Array], float, bool]:
    """Inputs as uint8 if none is negative, else int8; with their step, and whether they are signed."""
    signed = bool(min(each.min() for each in maps) < 0)
    step = step_of(maps, signed=signed)
    return [np.rint(each / step).astype(np.int8 if signed else np.uint8) for each in maps], step, signed


def shift_for(largest: float) -> int:
    """The greatest shift at which a multiplier of `largest` still fits its 16 bits."""
    if largest > MOST_SCALE:
        raise InputError(
            "The calibration inputs leave a layer's outputs all but zero. Give real activations of the block."
        )
    return min(int(np.log2(MOST_SCALE / largest)), MOST_SHIFT) if largest else 0


def as_tflite(ratio: Array | float) -> tuple[Array, Array]:
    """TFLite's multiplier and exponent."""
    fraction, exponent = np.frexp(ratio)
    return (fraction * 2**31).astype(np.int32), exponent.astype(np.int8)


def quantise(
    layer: FloatLayer, step_in: float, step_out: float, rounding: Rounding = "half_up", suffix: str = ""
) -> tuple[dict[str, Array], dict[str, int]]:
    """The layer's tensors and settings."""
    # A nearly dead channel's weights alone would give it so fine a step that its bias overflowed.
    finest = np.maximum(
        np.abs(layer.weights).max(axis=(1, 2, 3)) / 127, np.abs(layer.bias) / step_in / MOST_BIAS
    )
    shift = shift_for(float(finest.max()) * step_in / step_out)
    # Choosing the integer scale first, and the weights' step from it, leaves no error in the scale.
    scale = np.clip(np.ceil(finest * step_in / step_out * 2.0**shift), 1, MOST_SCALE)
    step = scale * step_out / step_in / 2.0**shift
    tensors = {
        "w": np.rint(layer.weights / step[:, None, None, None]).astype(np.int8),
        "bias": np.clip(np.rint(layer.bias / step_in / step), -MOST_BIAS, MOST_BIAS).astype(np.int32),
    }
    if rounding == "tflite":
        tensors["multiplier"], tensors["exponent"] = as_tflite(scale / 2.0**shift)
    else:
        tensors["scale"] = scale.astype(np.uint16)
    settings = {} if rounding == "tflite" else {"shift" + suffix: shift}
    return {name + suffix: array for name, array in tensors.items()}, settings


def import_layer(given: Trained) -> Quantised:
    """One convolution. Stride, padding, ReLU and `y_zero` are not in a checkpoint, and come from the settings."""
    layer = find_layer(given.tensors, given.prefix, given.norm, given.epsilon)
    outputs, channels, *kernel = layer.weights.shape
    if given.parameters.depthwise:
        if channels > 1:
            raise InputError(
                f"A depthwise layer's weights have shape (C, 1, KH, KW), and these have {layer.weights.shape}. "
                "Leave depthwise out."
            )
        channels = outputs
    chosen = {"stride": 1, "relu": 1, "y_zero": 0} | {
        f"pad_{side}": kernel[n // 2] // 2 for n, side in enumerate(SIDES)
    }
    chosen = {name: given.settings.get(name, value) for name, value in chosen.items()}
    stride, relu, padding = chosen["stride"], chosen["relu"], tuple(chosen[f"pad_{side}"] for side in SIDES)
    zero, (low, high) = chosen["y_zero"], (-128, 254) if relu else (-126, 126)
    if not low <= zero <= high:
        raise InputError(
            f"With relu={relu}, y_zero must be from {low} to {high} to leave y a range, not {zero}."
        )
    if stride < 1 or min(padding) < 0:
        raise InputError(f"The stride must be 1 or 2 and padding 0 or more, not {stride} and {min(padding)}.")

    try:
        images = images_of(given.calibration, channels)
    except InputError as error:
        hint = " For a depthwise layer, give -p depthwise=true." * (channels == 1 < outputs)
        raise InputError(f"{error}{hint}") from error
    if any(
        size + sum(padding[2 * n : 2 * n + 2]) < kernel[n]
        for x in images
        for n, size in enumerate(x.shape[:2])
    ):
        raise InputError(
            f"A calibration input must be at least as large as the {kernel[0]} x {kernel[1]} kernel, padding included."
        )
    exact = [np.maximum(layer(x, stride, padding), 0 if relu else -np.inf) for x in images]
    (inputs, step_in, signed), step_out = (
        as_bytes(images),
        step_of(exact, signed=not relu or zero < 0, zero=zero),
    )
    tensors, shift = quantise(layer, step_in, step_out, given.parameters.rounding)
    run = partial(
        conv_layer, **scaling_of(tensors, shift), relu=relu, stride=stride, padding=padding, y_zero=zero
    )
    results = [(run(x=x, w=tensors["w"], bias=tensors["bias"]).astype(int) - zero) * step_out for x in inputs]
    settings = chosen | shift | {"x_signed": int(signed), "pad_value": 0}
    return Quantised(
        {},
        settings,
        {"x": inputs[0]} | tensors,
        {"x": step_in, "y": step_out},
        error_between(exact, results),
        tensors=layer.tensors,
    )
