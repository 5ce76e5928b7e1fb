"""What a kernel can know of its token's place in a packet. Each mark is one more input, which the node drives."""

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Node
from tilewright.hls.kernel.values import Flag
from tilewright.hls.values.source import here

LAST, FIRST, LIVE = MARKS = "mark_last", "mark_first", "mark_live"


def _mark(name: str) -> Flag:
    return Flag(Node(ops.Input(name), (), 0, 1, here()))


def is_last() -> Flag:
    """The token's `tlast`: whether it ends a packet, or a line of video."""
    return _mark(LAST)


def is_first() -> Flag:
    """Whether the token starts a packet; or for video its `tuser`, which starts a frame."""
    return _mark(FIRST)


def is_live() -> Flag:
    """In a kernel with a `lag`, whether this firing has a token, and not a filler."""
    return _mark(LIVE)
