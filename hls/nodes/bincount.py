"""`bincount`: how often each value comes in a packet or a frame."""

from collections.abc import Iterable, Sequence

import numpy as np
from amaranth.hdl import Module, Mux, Signal

from tilewright.errors import CompileError
from tilewright.hdl.histogram import Histogram
from tilewright.hdl.streams import fired, link
from tilewright.hls.graph import Counts, Framing, Node, Places, Ports, Run, Site, Steps, Stream
from tilewright.hls.graph.process import in_firings
from tilewright.hls.values.expr import Expr, Settings, as_expr
from tilewright.hls.values.stream_port import keep_of
from tilewright.hls.values.types import Unsigned, Words

MOST_BITS, PACKET_COUNT_BITS = 16, 32


class Bincount(Node):
    """Has the latency and the rate of `hdl.histogram.Histogram`."""

    shifts_length = by_packet = True

    def __init__(self, source: Stream) -> None:
        super().__init__("bincount", [source])
        type, size = source.type, self.framing.size
        if type.shape or type.signed or type.is_float or type.width > MOST_BITS or self.framing.channels > 1:
            raise CompileError(
                f"`bincount` needs one channel of unsigned words of up to {MOST_BITS} bits, not "
                f"{self.framing.channels} "
                f"of {type}. Make the number of each token's bin in a kernel."
            )
        self.bins, self.latency = 1 << type.width, Histogram.latency(self.framing.lanes)
        self.reach = (1, 1, 1) if size else (0, 0, 1)
        bits = (size[0].high * size[1].high).bit_length() if size else PACKET_COUNT_BITS
        order = Framing(video=self.framing.video, size=size and (as_expr(1), as_expr(self.bins)), origin=self)
        self.output(Unsigned(bits), order)

    def expressions(self) -> Iterable[Expr]:
        return [self.framing.size[0] - 1] if self.framing.size else []

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        return (counts[0], *[1] * self.framing.video, self.bins)

    def cycles(self, counts: Counts) -> int:
        return self.framing.beats(counts) + (counts[0] + 1) * (self.bins + 2 * Histogram.GAP)

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        beats, sweep = self.framing.beats(counts[1:]), self.bins + 2 * Histogram.GAP
        takes = in_firings(counts[0], sweep + beats, sweep, beats)
        gives = in_firings(counts[0], sweep + beats, sweep + beats + Histogram.GAP, self.bins)
        return Steps(int(gives[-1]) + 1, self.latency, takes, gives)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        tokens = run.tokens(self.inputs[0], places)
        counts = [np.bincount(each.ravel(), minlength=self.bins) for each in tokens]
        return [
            np.array(counts, self.outputs[0].type.dtype).reshape(self.counts_out(tokens.shape, run.settings))
        ]

    def build(self, m: Module, site: Site) -> Ports:
        (i, o), widths = self.new_ports(), (self.inputs[0].type.width, self.outputs[0].type.width)
        m.submodules.counts = counts = Histogram(*widths, self.framing.lanes)
        ends = i.payload.last
        for last_row in self.expressions():
            row = Signal(range(last_row.high + 1))
            ends = ends & (row == site.value(last_row))
            with m.If(fired(i) & i.payload.last):
                m.d.sync += row.eq(Mux(ends, 0, row + 1))
        link(m, i, counts.i, keep=keep_of(i.payload), last=ends)
        link(m, counts.o, o)
        site.busy.append(counts.giving)
        return [i], [o]


def bincount(source: Stream) -> Stream:
    """For each packet or frame, a count for every value that a token can have: one packet, or a frame of one line."""
    return Bincount(source).outputs[0]
