"""RAM with one write port and one clocked read port."""

from amaranth.hdl import ShapeLike
from amaranth.lib.memory import Memory

DISTRIBUTED_DEPTH = 64
"""The deepest RAM that is left to LUTs. Anything deeper asks for block RAM."""


def ram_kind(depth: int) -> str:
    return "block RAM" if depth > DISTRIBUTED_DEPTH else "distributed RAM"


def ram(shape: ShapeLike, depth: int) -> Memory:
    """A RAM whose user never needs a word in the cycle that writes it, so synthesis adds no bypass.

    Small ones carry no style, because some targets have no distributed RAM.
    """
    style = {"ram_style": "block"} if depth > DISTRIBUTED_DEPTH else {}
    return Memory(shape=shape, depth=max(depth, 2), init=[], attrs={"no_rw_check": 1, **style})
