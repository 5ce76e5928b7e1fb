"""What a file's reader must know of the port that the data is for."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Array = np.ndarray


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

    @property
    def words(self) -> int:
        """Of one token."""
        return math.prod(self.token)
