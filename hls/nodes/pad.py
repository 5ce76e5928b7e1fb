"""Zeros after each packet, on which a kernel flushes its history."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux, Signal

from tilewright.hdl.streams import Stage, fired, link
from tilewright.hls.graph import Counts, Node, Places, Ports, Run, Site, Steps, Stream
from tilewright.hls.graph.process import check_count, first_of, in_firings
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.stream_port import keep_of
from tilewright.hls.values.types import Words


class PadNode(Node):
    """Lengthens each packet or line by `count` zeros in each channel. Latency 1, a beat a clock out."""

    latency = 1
    shifts_length = by_packet = True

    def __init__(self, source: Stream, count: int) -> None:
        super().__init__("flush", [source])
        self.zeros, size = check_count("flush", count * self.framing.channels), self.framing.size
        self.output(
            source.type, replace(self.framing, size=size and (size[0], size[1] + self.zeros), origin=self)
        )

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        return (*counts[:-1], counts[-1] + self.zeros)

    def cycles(self, counts: Counts) -> int:
        return self.framing.beats(self.counts_out(counts, {}))

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        lines = math.prod(counts[:-1])
        taken = self.framing.beats(counts[-1:])
        given = self.cycles(counts[-1:])
        return Steps(lines * given, self.latency, takes=in_firings(lines, given, 0, taken))

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        tokens, axis = run.tokens(self.inputs[0], places), 1 + self.framing.video
        shape = (*tokens.shape[:axis], self.zeros, *tokens.shape[axis + 1 :])
        return [np.concatenate([tokens, np.zeros(shape, tokens.dtype)], axis)]

    def build(self, m: Module, site: Site) -> Ports:
        i, o = self.new_ports()
        m.submodules.register = stage = Stage(self.outputs[0].layout)
        lanes, bits, live = self.framing.lanes, self.inputs[0].type.bits, keep_of(i.payload)
        whole, rest = divmod(self.zeros, lanes)
        # The zeros first fill the dead lanes of the packet's last beat, which stays on offer until all have left.
        longer = Cat(Const(1).replicate(rest), live, Const(0, lanes - rest))
        spills = longer[lanes]
        given, padding = Signal(range(whole + 2)), Signal()
        final = given == whole + spills
        ends = i.payload.last & final
        data = Cat(
            Mux(live[n] & ~padding, i.payload.data.word_select(n, bits), 0)[:bits] for n in range(lanes)
        )
        keep = Mux(ends, Mux(spills, longer[lanes:], longer[:lanes]), -1)
        link(m, i, stage.i, data=data, last=ends, keep=keep, first=first_of(i.payload) & ~padding)
        with m.If(i.payload.last & ~final):
            m.d.comb += i.ready.eq(0)
        with m.If(fired(stage.i) & i.payload.last):
            m.d.sync += [given.eq(Mux(final, 0, given + 1)), padding.eq(~final)]
        link(m, stage.o, o)
        return [i], [o]
