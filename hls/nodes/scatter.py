"""`scatter` and `repeat`: several tokens for one."""

import math
from dataclasses import replace

import numpy as np
from amaranth.hdl import Cat, Const, Module

from tilewright.errors import CompileError
from tilewright.hdl.gearbox import Unpack
from tilewright.hdl.streams import Stage, link, pick
from tilewright.hls.graph import Counts, Ports, RateChange, Site, Steps, Stream, framing_of
from tilewright.hls.graph.process import check_count, first_of
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.stream_port import keep_of
from tilewright.hls.values.types import Type, Words


class Scatter(RateChange):
    """Gives the elements of each token in turn; or, as `repeat`, the token itself so many times.

    A beat a clock out. Latency 2, or 0 where one beat holds them all.
    """

    def __init__(self, name: str, source: Stream, count: int, element: Type, lanes: int | None) -> None:
        super().__init__(name, source, produce=count)
        self.copies = count if element == source.type else 1
        items = self.framing.lanes * count
        self.framed = replace(self.framing, lanes=self.framing.lanes if lanes is None else lanes)
        if self.framed.lanes < 1 or items % self.framed.lanes:
            raise CompileError(
                f"`{name}` has {items} tokens in each beat, so `lanes` must divide {items}; {lanes} does not."
            )
        self.pieces = items // self.framed.lanes
        self.latency = 2 * (self.pieces > 1)
        self.needs_last, self.keeps_up, self.in_step = False, self.pieces == 1, self.pieces == 1
        self.ratio = None if self.framing.ragged else (1, self.pieces)
        self.resized(element, lanes=self.framed.lanes)

    @property
    def ends_in_fifo(self) -> bool:
        return len(self.graph.leaving(feeder := self.inputs[0].node)) == 1 and feeder.ends_in_fifo

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        lines, given = math.prod(counts[:-1]), self.framed.beats((counts[-1] * self.produce,))
        takes = np.arange(lines)[:, None] * given + np.arange(0, given, self.pieces)
        return Steps(lines * given, self.latency, takes=takes.ravel())

    def apply(self, tokens: Words, counts: Counts, settings: Settings) -> Words:
        return np.repeat(tokens, self.copies, axis=len(counts) - 1) if self.copies > 1 else tokens

    def build(self, m: Module, site: Site) -> Ports:
        i, o = self.new_ports()
        held = i
        if self.pieces > 1:
            m.submodules.held = stage = Stage(self.inputs[0].layout)
            link(m, i, stage.i)
            held = stage.o
        beat, bits, lanes = held.payload, self.type.bits, self.framed.lanes
        first, live = first_of(beat), keep_of(beat)
        if self.copies > 1 and self.framing.lanes == 1:
            # Every piece is the same, however many there are.
            words, keeps, ends = [beat.data.replicate(lanes)], [Const(-1, lanes)], [Const(0)]
        else:
            word = Cat(beat.data[n * bits : (n + 1) * bits].replicate(self.copies) for n in range(len(live)))
            keep = Cat(bit.replicate(self.produce) for bit in live)
            size = len(word) // self.pieces
            words = [word[n * size : (n + 1) * size] for n in range(self.pieces)]
            keeps = [keep[n * lanes : (n + 1) * lanes] for n in range(self.pieces)]
            ends = [~following[0] for following in keeps[1:]] + [Const(1)]
        if self.pieces == 1:
            link(m, i, o, data=words[0], keep=keeps[0])
            return [i], [o]

        m.submodules.turns = turns = Unpack(0, self.pieces)
        m.submodules.piece = piece = Stage(self.outputs[0].layout)
        link(m, held, turns.i, data=0)
        m.d.comb += turns.cut.eq(pick(ends, turns.place))
        word, keep = pick(words, turns.place), pick(keeps, turns.place)
        link(
            m,
            turns.o,
            piece.i,
            data=word,
            keep=keep,
            last=beat.last & turns.final,
            first=first & (turns.place == 0),
        )
        link(m, piece.o, o)
        return [i], [o]


def scatter(source: Stream, *, lanes: int | None = None) -> Stream:
    """`frontends.rates.scatter`, for one channel."""
    framing_of(source.order, "scatter")
    if not source.type.dims:
        raise CompileError(
            f"`scatter` needs tokens that are arrays, not {source.type}. Did you mean `repeat`?"
        )
    count, *rest = source.type.dims
    return Scatter("scatter", source, count, replace(source.type, dims=tuple(rest)), lanes).outputs[0]


def repeat(source: Stream, count: int, *, lanes: int | None = None) -> Stream:
    """`frontends.rates.repeat`, for one channel."""
    return Scatter("repeat", source, check_count("repeat", count), source.type, lanes).outputs[0]
