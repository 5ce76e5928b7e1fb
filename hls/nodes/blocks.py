"""A kernel on blocks of tokens, in packets of any length. `hdl/blocks.py` describes the hardware."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from amaranth.hdl import Cat, Module, Mux

from tilewright.errors import InputError
from tilewright.hdl.blocks import Blocker, Unblocker, split
from tilewright.hdl.streams import Stage, link
from tilewright.hls.graph import Counts, Framing, Node, Places, Ports, Run, Site, Steps, Stream, framing_of
from tilewright.hls.graph.graph import ancestors
from tilewright.hls.graph.pieces import Pieces, beats_given, beats_taken, places, rows_touched, shifted_steps
from tilewright.hls.graph.process import check_count, first_of
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.stream_port import keep_of
from tilewright.hls.values.types import Words


class Blocks(Node):
    """Makes each `count` tokens an array. A beat a clock in, and latency 1."""

    latency = 1
    needs_last = False
    keeps_up = property(lambda self: not (self.framing.ragged and self.graph.has_last))

    def __init__(self, source: Stream, count: int, afresh: bool) -> None:
        super().__init__("gather", [source])
        framing = self.framing
        size = check_count("gather", max(count, framing.lanes))
        self.count = count
        self.pieces = Pieces(size // count, 1, framing.video, None, framing.variable, self, size, afresh)
        self.output(source.type[count], self.pieces)

    def block(self, settings: Settings) -> int:
        return self.pieces.block

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        lanes, starts = self.framing.lanes, self.pieces.starts(counts)
        rows = rows_touched(starts, counts[-1], lanes)
        gives = (np.repeat(starts // lanes, rows) + places(rows) + 1) % (self.pieces.block // lanes) == 0
        gives[np.cumsum(rows) - 1] = True
        return Steps(len(gives), self.latency, beats_taken(rows, counts[-1], lanes), np.flatnonzero(gives))

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        """The blocks as one packet, with zeros after the last token of each run of them."""
        tokens, shape = run.tokens(self.inputs[0], places), self.inputs[0].type.shape
        lines = math.prod(tokens.shape[: 1 + self.framing.video])
        runs = tokens.reshape(lines if self.pieces.afresh else 1, -1, *shape)
        zeros = np.zeros((len(runs), -runs.shape[1] % self.pieces.block, *shape), runs.dtype)
        blocks = np.concatenate([runs, zeros], axis=1)
        return [blocks.reshape(*[1] * (1 + self.framing.video), -1, self.count, *shape)]

    def build(self, m: Module, site: Site) -> Ports:
        (i, o), framing, afresh = self.new_ports(), self.framing, self.pieces.afresh
        m.submodules.blocks = blocks = Blocker(
            self.inputs[0].type.bits,
            framing.lanes,
            self.pieces.block,
            afresh=afresh,
            shifts=framing.ragged and not afresh,
        )
        tokens, keep = split(i.payload.data, framing.lanes), keep_of(i.payload)
        if afresh:
            tokens = [Mux(live, token, 0) for live, token in zip(keep, tokens, strict=True)]
        link(m, i, blocks.i, data=Cat(tokens), keep=keep, first=first_of(i.payload).any())
        link(m, blocks.o, o)
        return [i], [o]


class Unblocks(Node):
    """Gives the elements of each block's result in turn. A beat a clock out, and latency 0 to 2."""

    def __init__(self, source: Stream, tokens: Framing, known: Sequence[int], lanes: int) -> None:
        super().__init__("scatter", [source])
        assert isinstance(source.order, Pieces)
        self.pieces, self.known, self.lanes, block = source.order, known, lanes, source.order.block
        share = math.gcd(block, known[-1])
        self.period = block // share
        """The tokens after which the pattern of results repeats."""
        if any(
            known[n + self.period] - known[n] != known[self.period] for n in range(block - self.period + 1)
        ):
            self.period = block
        step = math.gcd(tokens.multiple, block)
        self.multiple = math.gcd(*known[::step])
        self.shifts = not self.pieces.afresh and self.multiple % lanes > 0
        self.waits_turn = known[-1] > lanes
        self.latency = self.waits_turn + (self.waits_turn or self.shifts)
        self.needs_last, self.keeps_up = known[-1] % lanes > 0, not (self.waits_turn or self.shifts)
        size = tokens.size and (tokens.size[0], (tokens.size[1] * known[-1] + (block - 1)) // block)
        element = replace(source.type, dims=source.type.dims[1:])
        self.output(element, replace(tokens, lanes=lanes, size=size, origin=self))

    @property
    def ends_in_fifo(self) -> bool:
        return not self.shifts and self.inputs[0].node.ends_in_fifo

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        length, kind = counts[-1], "line" if self.framing.video else "packet"
        if not self.pieces.afresh and math.prod(counts[:-1]) > 1 and length % self.period:
            raise InputError(
                f"The rate changes on {self.period} tokens at a time, and a {kind} reaches it with {length}, so the "
                f"output's {kind}s would differ in length and fit no array. Give it {length + -length % self.period}, "
                f"or one {kind}."
            )
        return (*counts[:-1], self.pieces.given(self.known, length))

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        starts, block, known = self.pieces.starts(counts), self.pieces.block, np.array(self.known)
        length, pieces = self.counts_out(counts, settings)[-1], rows_touched(starts, counts[-1], block)
        offsets = np.repeat(starts, pieces) - places(pieces) * block
        begin, end = known[np.maximum(offsets, 0)], known[np.minimum(offsets + counts[-1], block)]
        clocks, lasts = np.maximum(-(-end // self.lanes) - begin // self.lanes, 1), np.cumsum(pieces) - 1
        clocks[lasts] += shifted_steps(known[starts], length, self.lanes)
        clocks[lasts] -= rows_touched(known[starts], length, self.lanes)
        ends = np.cumsum(clocks)
        gives = beats_given(np.diff(ends[lasts], prepend=0), length, self.lanes)
        return Steps(int(ends[-1]), self.latency, ends - clocks if self.waits_turn else ends - 1, gives)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        front = next(node for node in reversed(ancestors(self)) if isinstance(node, Blocks))
        counts = run.tokens(front.inputs[0], places).shape[: 2 + self.framing.video]
        counts, shape = self.counts_out(counts, run.settings), self.outputs[0].type.shape
        runs = math.prod(counts[:-1]) if self.pieces.afresh else 1
        results = run.tokens(self.inputs[0], places).reshape(runs, -1, *shape)
        return [results[:, : math.prod(counts) // runs].reshape(*counts, *shape)]

    def build(self, m: Module, site: Site) -> Ports:
        i, o = self.new_ports()
        m.submodules.beats = beats = Unblocker(
            self.outputs[0].type.bits, self.lanes, self.known, afresh=self.pieces.afresh, shifts=self.shifts
        )
        held, given = i, beats.o
        if self.waits_turn:
            m.submodules.held = before = Stage(self.inputs[0].layout)
            link(m, i, before.i)
            held = before.o
        link(m, held, beats.i, first=first_of(held.payload).any())
        if self.latency:
            m.submodules.beat = after = Stage(self.outputs[0].layout)
            link(m, given, after.i)
            given = after.o
        link(m, given, o)
        return [i], [o]


def blockwise(
    source: Stream,
    kernel: Callable[[Stream], Stream],
    count: int,
    needs: Sequence[int],
    lanes: int,
    *,
    afresh: bool = False,
) -> Stream:
    """`scatter(kernel(gather(source, count)), lanes=lanes)`, for packets that may end within a group.

    Element `n` of the kernel's result may depend on its block up to token `needs[n]`, and leaves in that token's
    packet. `needs` starts at 0 and never falls. `count` divides the lanes of `source`, or is a multiple of them. With
    `afresh` each packet starts a block, and zeros fill the beat that ends it.
    """
    blocks = Blocks(source, count, afresh)
    size = blocks.pieces.block
    firsts = np.add.outer(np.arange(0, size, count), needs).ravel()
    known = np.searchsorted(firsts, np.arange(size + 1)).tolist()
    return Unblocks(kernel(blocks.outputs[0]), framing_of(source.order, "gather"), known, lanes).outputs[0]
