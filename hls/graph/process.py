"""The base of nodes that change the rate of packets or video, and the pieces that they share."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from amaranth.hdl import Cat, Module, Signal, Value
from amaranth.lib import data, stream
from numpy.typing import NDArray

from tilewright.errors import CompileError
from tilewright.hdl.streams import fired, link, new_stream
from tilewright.hls.graph.framing import Counts
from tilewright.hls.graph.model import Places, Run
from tilewright.hls.graph.node import Node
from tilewright.hls.graph.regroup import check_whole, in_groups
from tilewright.hls.graph.stream import Stream
from tilewright.hls.values.expr import Expr, Settings
from tilewright.hls.values.types import Type, Words

MOST_BLOCK = 1 << 20
"""The most tokens that one firing of a node may take or give."""


class RateChange(Node):
    """Has one input and one output, and gives `produce` tokens for each `consume` of a packet or line.

    A packet that ends within a group of `whole` tokens, by default `consume`, runs on into the next.
    """

    def __init__(
        self, name: str, source: Stream, *, consume: int = 1, produce: int = 1, whole: int | None = None
    ) -> None:
        super().__init__(name, [in_groups(source, whole or consume, name)])
        self.type, self.consume, self.produce = source.type, consume, produce
        if (channels := self.framing.channels) > 1:
            raise CompileError(
                f"{name} would mix the tokens of {channels} interleaved channels. Use channels=1, and "
                f"make each token an array of all channels: {source.type[channels]}. To mix them, use "
                "as_channels(x, 1)."
            )

    def block(self, settings: Settings) -> int:
        return self.consume

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        check_whole(self, counts, self.consume)
        return (*counts[:-1], counts[-1] // self.consume * self.produce)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        tokens = run.tokens(self.inputs[0], places)
        counts = tokens.shape[: 2 + self.framing.video]
        shape = (*self.counts_out(counts, run.settings), *self.outputs[0].type.shape)
        return [self.apply(tokens, counts, run.settings).reshape(shape)]

    def apply(self, tokens: Words, counts: Counts, settings: Settings) -> Words:
        """The output's words in order, from `tokens` of shape (*counts, *token shape)."""
        return tokens

    def resized(self, type: Type, *, lanes: int = 1, width: Expr | None = None) -> Stream:
        """Adds the output, with its frame size scaled by the node's rates unless `width` says otherwise."""
        size, (groups, rest) = self.framing.size, divmod(self.framing.multiple, self.consume)
        self.multiple = self.produce * (1 if rest or self.rate_expressions() else groups)
        if size and (width is not None or self.consume != self.produce):
            size = size[0], size[1] // self.consume * self.produce if width is None else width
        return self.output(type, replace(self.framing, lanes=lanes, size=size, origin=self))

    def one_lane(self) -> None:
        if (lanes := self.framing.lanes) > 1:
            raise CompileError(
                f"{self.name} takes one token a beat, not {lanes}. Make each beat one token with gather(x, {lanes})."
            )


def in_firings(firings: int, interval: int, first: int, beats: int) -> NDArray[np.intp]:
    """Steps `first` to `first + beats - 1` of each firing, where firings start `interval` steps apart."""
    return (np.arange(firings)[:, None] * interval + np.arange(first, first + beats)).ravel()


def check_count(user: str, count: int) -> int:
    if not isinstance(count, int | np.integer) or not 1 <= count <= MOST_BLOCK:
        raise CompileError(
            f"`{user}` needs a whole number of tokens from 1 to {MOST_BLOCK:,}, not {count!r}."
        )
    return int(count)


def first_of(beat: data.View) -> Value:
    """The mark of a frame's first beat: one bit for video, and none otherwise."""
    return beat.first if "first" in beat.shape().members else Cat()


def first_in_group(m: Module, port: stream.Interface, group_ends: Value) -> Value:
    """`first_of`, held from the beat that carries it to the end of that beat's group."""
    mark = first_of(port.payload)
    seen = Signal(len(mark), name="first_seen")
    with m.If(fired(port)):
        m.d.sync += seen.eq((seen | mark) & ~group_ends)
    return seen | mark


def whole_groups(m: Module, port: stream.Interface, group_ends: Value) -> stream.Interface:
    """`port`, with a `last` beat that comes within a group repeated to the end of it."""
    link(m, port, filled := new_stream(port.payload.shape(), "filled"))
    with m.If(port.payload.last & ~group_ends):
        m.d.comb += port.ready.eq(0)
    return filled
