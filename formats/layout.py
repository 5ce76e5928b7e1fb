"""What a file's reader must know of the port that the data is for."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tilewright.errors import InputError

Array = np.ndarray


@dataclass(frozen=True)
class PixelScaling:
    """A pixel from 0 to 255 stands for (pixel - mean) / std. Each has one number, or one for each channel."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def real(self, pixels: Array, *, planar: bool = False) -> Array:
        """The channels are the last axis, or if `planar` the third from last."""
        channels = pixels.shape[-3 if planar else -1]
        if not {len(self.mean), len(self.std)} <= {1, channels}:
            raise InputError(
                f"The model's metadata has {self}, which does not suit {channels} channels. State the scaling yourself."
            )
        mean, std = (np.reshape(each, (-1, 1, 1) if planar else -1) for each in (self.mean, self.std))
        return np.asarray((pixels - mean) / std, np.float32)

    def __str__(self) -> str:
        return ":".join(f"{key}={','.join(f'{n:g}' for n in numbers)}" for key, numbers in vars(self).items())


def channels_first(shape: tuple[int | None, ...]) -> bool:
    """Whether a tensor of this shape is a picture in planes."""
    return len(shape) == 3 and shape[2] not in (1, 3, 4)


@dataclass(frozen=True)
class Layout:
    """Only NumPy's and MATLAB's files carry a shape, so the others take theirs from here."""

    token: tuple[int, ...] = ()
    """The shape of one token of a stream, or of one pixel. A complex one ends in 2."""
    rank: int | None = None
    """The axes of a tensor in memory; None for a stream."""
    complex: bool = False
    video: bool = False
    bits: int = 16
    """The width of one word."""
    signed: bool = True
    channels: int = 1
    """The signals that take turns in a stream."""
    name: str = "x"
    """The port's, by which an archive is searched."""
    frac: int = 0
    floats: bool = False
    rate: int | None = None
    """Samples a second, for a file that states them."""
    to_bits: Callable[[Array], Array] = np.asarray
    from_bits: Callable[[Array], Array] = np.asarray
    """Between a port's values and the bits that a memory holds of them, which differ only for floats."""
    shape: tuple[int | None, ...] = ()
    """A tensor's sizes, without any batch axis. None is a size that the data decides."""
    batched: bool = False
    """Whether a tensor's first axis counts separate inputs, and may be left out."""
    quantised: bool = False
    """Whether the design has a scale of its own, and so takes pixels and real values as they are."""
    pixels: PixelScaling | None = None
    """How a picture becomes real values for such a design, unless the user says otherwise."""

    @property
    def words(self) -> int:
        """Of one token."""
        return math.prod(self.token)
