"""Which tokens of a stream start and end its packets, in the model and on wires."""

import numpy as np
from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import data

from tilewright.hls.graph.framing import Counts, Framing
from tilewright.hls.kernel.marks import FIRST, LAST, LIVE
from tilewright.hls.values.stream_port import keep_of
from tilewright.hls.values.types import Words


def modelled(name: str, counts: Counts) -> Words:
    """The mark `name` of each token, with the shape `counts`."""
    marks = np.full(counts, name == LIVE, np.uint8)
    if name == LAST:
        marks[..., -1] = 1
    elif name == FIRST:
        marks.reshape(counts[0], -1)[:, 0] = 1
    return marks


def lasts(beat: data.View) -> Value:
    """For each lane, whether it holds the last token of a packet or line."""
    live = keep_of(beat)
    return live & ~(live >> 1) & beat.last.replicate(len(live))


def starts(m: Module, framing: Framing, beat: data.View, taken: Value) -> Value:
    """Whether `beat` starts a packet, or a frame of video. The next one follows `taken`."""
    if framing.video:
        return beat.first
    ended = Signal(init=1)
    with m.If(taken):
        m.d.sync += ended.eq(beat.last)
    return Cat(ended)
