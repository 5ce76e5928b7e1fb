"""`gather`: several tokens as one array."""

import math

import numpy as np
from amaranth.hdl import Module

from tilewright.errors import CompileError
from tilewright.hdl.gearbox import Pack
from tilewright.hdl.streams import link
from tilewright.hls.expr import Settings
from tilewright.hls.graph import (
    Counts,
    Ports,
    RateChange,
    Site,
    Steps,
    Stream,
)
from tilewright.hls.graph.process import (
    check_count,
    first_in_group,
    keep_of,
)
from tilewright.hls.types import Words


class Gather(RateChange):
    """A beat a clock in. Latency 1, or 0 where a beat holds whole groups."""

    def __init__(self, source: Stream, count: int, partial: bool) -> None:
        super().__init__("gather", source, consume=count)
        lanes = self.framing.lanes
        if count % lanes and lanes % count:
            raise CompileError(
                f"`gather` cannot make groups of {count} from beats of {lanes}: one must divide the other. "
                f"Use {math.gcd(count, lanes)} lanes."
            )
        self.pieces = max(count // lanes, 1)
        self.partial = partial and lanes == 1 and not self.framing.video
        self.latency = int(self.pieces > 1)
        self.resized(source.type[count], lanes=max(lanes // count, 1))

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        filled = self.partial and counts[0] == 1
        return super().counts_out((1, counts[1] + -counts[1] % self.consume) if filled else counts, settings)

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        beats = self.framing.beats(counts)
        return Steps(
            beats, self.latency, gives=np.minimum(np.arange(0, beats, self.pieces) + self.pieces, beats) - 1
        )

    def apply(self, tokens: Words, counts: Counts, settings: Settings) -> Words:
        spare = -counts[-1] % self.consume
        return np.concatenate([tokens, tokens[:, -1:].repeat(spare, axis=1)], axis=1) if spare else tokens

    def build(self, m: Module, site: Site) -> Ports:
        i, o = self.new_ports()
        if self.pieces == 1:
            link(m, i, o, keep=keep_of(i.payload)[:: self.consume])
            return [i], [o]
        m.submodules.pack = pack = Pack(len(i.payload.data), self.pieces, side=int(self.framing.video))
        link(m, i, pack.i, side=first_in_group(m, i, pack.completes))
        link(m, pack.o, o, first=pack.o.payload.side)
        return [i], [o]


def gather(source: Stream, count: int, *, partial: bool = False) -> Stream:
    """`frontends.rates.gather`, for one channel."""
    return Gather(source, check_count("gather", count), partial).outputs[0]
