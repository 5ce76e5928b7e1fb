"""The start of each packet, or all but that."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from amaranth.hdl import Const, Module, Mux, Signal

from tilewright.errors import InputError
from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.streams import fired, link
from tilewright.hls.graph import Counts, Node, Places, Ports, Run, Site, Steps, Stream
from tilewright.hls.graph.process import first_in_group, in_firings
from tilewright.hls.values.expr import Settings, choose
from tilewright.hls.values.stream_port import keep_of
from tilewright.hls.values.types import Words


class Cut(Node):
    """As `take`, keeps the first `count` tokens of each packet or line. As `skip`, drops them: whole beats only.

    Latency 0, a beat a clock.
    """

    shifts_length = by_packet = keeps_up = True

    def __init__(self, name: str, source: Stream, count: int) -> None:
        super().__init__(name, [source])
        self.count, self.keeps, self.beats = count, name == "take", ceil_div(count, self.framing.lanes)
        self.least_tokens = count + 1
        if size := self.framing.size:
            kept = (
                choose(size[1] < count, size[1], count).at_most(count)
                if self.keeps
                else (size[1] - count).at_least(1)
            )
            size = size[0], kept
        self.output(source.type, replace(self.framing, size=size, origin=self))

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        if not self.keeps and counts[-1] <= self.count:
            raise InputError(
                f"{self.name} drops {self.count} tokens, and a {'line' if self.framing.video else 'packet'} reaches it "
                f"with {counts[-1]}, so nothing would be left. Give it {self.count + 1} or more."
            )
        return (*counts[:-1], min(counts[-1], self.count) if self.keeps else counts[-1] - self.count)

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        lines, length = math.prod(counts[:-1]), self.framing.beats(counts[-1:])
        first, end = (0, min(self.beats, length)) if self.keeps else (self.beats, length)
        return Steps(lines * length, self.latency, gives=in_firings(lines, length, first, end - first))

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        tokens, axis = run.tokens(self.inputs[0], places), 1 + self.framing.video
        self.counts_out(tokens.shape[: axis + 1], run.settings)
        return [np.split(tokens, [self.count], axis)[not self.keeps]]

    def build(self, m: Module, site: Site) -> Ports:
        i, o = self.new_ports()
        seen, past = Signal(range(self.beats)), Signal()
        final, passes = seen == self.beats - 1, ~past if self.keeps else past
        with m.If(fired(i)):
            m.d.sync += [
                seen.eq(Mux(i.payload.last | final | past, 0, seen + 1)),
                past.eq((past | final) & ~i.payload.last),
            ]
        if self.keeps:
            live = Const(-1, (self.count - 1) % self.framing.lanes + 1).as_unsigned()
            link(
                m,
                i,
                o,
                last=i.payload.last | final,
                keep=Mux(final, keep_of(i.payload) & live, keep_of(i.payload)),
            )
        else:
            link(m, i, o, first=first_in_group(m, i, passes))
        m.d.comb += [o.valid.eq(i.valid & passes), i.ready.eq(o.ready | ~passes)]
        return [i], [o]
