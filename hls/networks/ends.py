"""A network's inputs and outputs as users see them, whichever way it is built."""

from tilewright.formats.networks.layers import Activation
from tilewright.hls.values.types import Type


def shape_of(end: Activation) -> tuple[int, ...]:
    """Without the batch axis."""
    return (end.shape[1:] if len(end.shape) > 1 and end.shape[0] == 1 else end.shape) or (1,)


def type_of(end: Activation) -> Type:
    """Of one value."""
    return Type(8 * end.dtype.itemsize, 0, end.signed)


def steps_of(end: Activation) -> tuple[float, int] | None:
    """The scale and the zero point. Indices have none."""
    return None if end.index_bytes else (end.scale, end.zero)


def doc_of(end: Activation) -> str:
    if end.index_bytes:
        return "Indices"
    return f"Each byte stands for {end.scale:.9g} x (byte {'+' if end.zero < 0 else '-'} {abs(end.zero)})"
