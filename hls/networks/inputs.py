"""From a user's array, of bytes, pixels or real values, to the bytes of a network's input."""

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.layout import PixelScaling, channels_first
from tilewright.formats.networks.layers import Activation, Network
from tilewright.hls.networks.ends import shape_of
from tilewright.hls.values.types import Words

_PIXEL_RANGES = ((0, 1), (-1, 1), (0, 255), (-128, 127))
"""The real values that black and white are usually given in training."""
_SLACK_STEPS = 1.5


def input_bytes(array: Words, network: Network, name: str) -> tuple[Words, tuple[str, ...]]:
    """The bytes, and any warnings. The array's type decides how it is read, and its values never do."""
    x = network.inputs[name]
    if array.dtype.kind == "f":
        return _quantised(array, network, name)
    if array.dtype.kind not in "iu" or not array.size:
        return array, ()
    own, low = "int8" if x.signed else "uint8", -128 * x.signed
    takes_pixels, shape = x.signed and (name in network.pixels or _spans_pixel_range(x)), shape_of(x)
    if takes_pixels and array.dtype == np.uint8 and (scaling := pixel_scaling(network, name)):
        if array.shape[-len(shape) :] != shape:
            return array, ()  # The design refuses it, and names the shape.
        words, warnings = _quantised(scaling.real(array, planar=channels_first(shape)), network, name)
        warning = (
            f"Input {name} is uint8, and was read as pixels, with the {scaling} of the model's metadata. "
            "Save raw bytes as int8."
        )
        return words, (warning, *warnings)
    if takes_pixels and array.dtype == np.uint8:
        warning = (
            f"Input {name} is uint8, and was read as pixels: 0 to 255 stand for the model's range, {_reach(x)}. "
            "Save raw bytes as int8."
        )
        return array.astype(np.int16) - 128, (warning,)
    pixels = "pixels from 0 to 255 as uint8, " * takes_pixels
    advice = (
        f"Give {pixels}real values ({_reach(x)}, scaled as in training) as floats, or raw bytes as {own}."
    )
    if array.dtype == np.uint8 and x.signed:
        advice += (
            " For a picture file, say how its pixels were scaled in training, as in FILE.png:range=-1,1 or "
            "FILE.png:mean=127.5:std=127.5"
        )
    if array.dtype.kind == "u" if x.signed else array.dtype == np.int8:
        raise InputError(f"Input {name} is {array.dtype}, and the model's bytes are {own}. {advice}")
    if (outside := (array < low) | (array > low + 255)).any():
        raise InputError(f"Input {name} holds {array[outside][0]}, and the model's bytes are {own}. {advice}")
    if takes_pixels and array.dtype != np.int8 and array.min() >= 0:
        return array, (
            f"Input {name} is {array.dtype} with no value below 0, and was read as raw bytes. {advice}",
        )
    return array, ()


def pixel_scaling(network: Network, name: str) -> PixelScaling | None:
    """What the file states for an input, unless that only puts black and white at its lowest and highest byte."""
    if (stated := network.pixels.get(name)) is None:
        return None
    ends = [((0 - mean) / std, (255 - mean) / std) for mean in stated.mean for std in stated.std]
    return None if all(_spans(network.inputs[name], each) for each in ends) else stated


def _spans(x: Activation, ends: tuple[float, float]) -> bool:
    return np.allclose(_ends(x), ends, rtol=0, atol=_SLACK_STEPS * x.scale)


def _ends(x: Activation) -> tuple[float, float]:
    """The real values of the lowest and the highest byte."""
    lowest = -128 * x.signed - x.zero
    return lowest * x.scale, (lowest + 255) * x.scale


def _reach(x: Activation) -> str:
    return "{:.6g} to {:.6g}".format(*_ends(x))


def _spans_pixel_range(x: Activation) -> bool:
    return any(_spans(x, ends) for ends in _PIXEL_RANGES)


def _quantised(array: Words, network: Network, name: str) -> tuple[Words, tuple[str, ...]]:
    """Values past the model's range are clamped, as by the model itself, with a warning."""
    x = network.inputs[name]
    if np.isnan(array).any():
        raise InputError(f"Input {name} holds nan. Give a number in its place.")
    steps = np.clip(array.astype(np.float64) / x.scale, -512, 512).astype(np.float32)
    away = np.trunc(steps + np.copysign(0.5, steps, dtype=np.float64))
    words = (np.rint(steps) if network.ties_to_even else away).astype(np.int16) + x.zero
    low = -128 * x.signed
    kept = np.clip(words, low, low + 255)
    count = np.count_nonzero(kept != words)
    warning = (
        f"{count:,} of the {array.size:,} values of {name} lie outside the model's range, {_reach(x)}, and were "
        "clamped. Floats are real values: save raw bytes as integers, and scale pixels as in training."
    )
    return kept, (warning,) * bool(count)
