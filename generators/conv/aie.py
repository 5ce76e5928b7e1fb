"""Conversions to and from the buffers of AMD's mlir-aie. Channel counts are multiples of 8."""

from tilewright.errors import InputError
from tilewright.generators.conv.reference import Array


def _groups(channels: int) -> int:
    if channels % 8:
        raise InputError(
            f"mlir-aie's layouts need channels in eights. Pad {channels} to {channels + -channels % 8}."
        )
    return channels // 8


def to_ycxc8(x: Array) -> Array:
    """The flat buffer of activations (H, W, C)."""
    height, width, channels = x.shape
    return x.reshape(height, width, _groups(channels), 8).swapaxes(1, 2).ravel()


def from_ycxc8(flat: Array, shape: tuple[int, int, int]) -> Array:
    height, width, channels = shape
    return flat.reshape(height, _groups(channels), width, 8).swapaxes(1, 2).reshape(shape)


def to_oiyxi8o8(w: Array) -> Array:
    """The flat buffer of weights (O, I, KH, KW)."""
    outputs, inputs, *kernel = w.shape
    return w.reshape(_groups(outputs), 8, _groups(inputs), 8, *kernel).transpose(0, 2, 4, 5, 3, 1).ravel()


def from_oiyxi8o8(flat: Array, shape: tuple[int, int, int, int]) -> Array:
    outputs, inputs, *kernel = shape
    return (
        flat.reshape(_groups(outputs), _groups(inputs), *kernel, 8, 8)
        .transpose(0, 5, 1, 4, 2, 3)
        .reshape(shape)
    )
