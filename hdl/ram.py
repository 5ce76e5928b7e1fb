"""RAM with one write port and one clocked read port."""

from amaranth.hdl import ShapeLike
from amaranth.lib.memory import Memory

from tilewright.errors import CompileError

DISTRIBUTED_DEPTH = 64
"""The deepest RAM that is left to LUTs. Anything deeper asks for block RAM."""
MOST_DEPTH = 1 << 26


def check_depth(what: str, depth: int, fix: str) -> None:
    if depth > MOST_DEPTH:
        raise CompileError(f"{what} needs a RAM of {depth:,} words, and one may have {MOST_DEPTH:,}. {fix}")


def ram_kind(depth: int) -> str:
    return "block RAM" if depth > DISTRIBUTED_DEPTH else "distributed RAM"


def ram(shape: ShapeLike, depth: int) -> Memory:
    """A RAM whose user never needs a word in the cycle that writes it, so synthesis adds no bypass.

    Small ones carry no style, because some targets have no distributed RAM.
    """
    style = {"ram_style": "block"} if depth > DISTRIBUTED_DEPTH else {}
    return Memory(shape=shape, depth=max(depth, 2), init=[], attrs={"no_rw_check": 1, **style})
