"""`gather`: several tokens as one array."""

import math

import numpy as np
from amaranth.hdl import Cat, Const, Module, Mux

from tilewright.errors import CompileError
from tilewright.hdl.blocks import last_lane, split
from tilewright.hdl.gearbox import Pack
from tilewright.hdl.streams import link, pick
from tilewright.hls.graph import Counts, Ports, RateChange, Site, Steps, Stream
from tilewright.hls.graph.process import check_count, first_in_group
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.stream_port import keep_of
from tilewright.hls.values.types import Words


class Gather(RateChange):
    """A beat a clock in. Latency 1, or 0 where a beat holds whole groups."""

    is_implied = False
    """Whether the compiler added it, after a node that gives arrays in pieces. A `scatter` then takes it away."""

    def __init__(self, source: Stream, count: int, partial: bool, fill: int | None) -> None:
        super().__init__("gather", source, consume=count, whole=1 if partial else count)
        lanes = self.framing.lanes
        if count % lanes and lanes % count:
            raise CompileError(
                f"`gather` cannot make groups of {count} from beats of {lanes}: one must divide the other. "
                f"Use {math.gcd(count, lanes)} lanes."
            )
        self.pieces = max(count // lanes, 1)
        self.partial, self.fill, size = partial, fill, self.framing.size
        self.latency = int(self.pieces > 1)
        self.needs_last, self.keeps_up, self.in_step = partial, True, self.pieces == 1
        self.ratio = None if partial or self.framing.video else (self.pieces, 1)
        width = (size[1] + (count - 1)) // count if size and partial else None
        self.resized(source.type[count], lanes=max(lanes // count, 1), width=width)

    @property
    def is_undone_by_scatter(self) -> bool:
        """Whether scattering its output, a token a beat, gives its input again."""
        return not (self.partial or self.framing.video) and self.framing.lanes == 1

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        spare = -counts[-1] % self.consume * self.partial
        return super().counts_out((*counts[:-1], counts[-1] + spare), settings)

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        lines, beats = math.prod(counts[:-1]), self.framing.beats(counts[-1:])
        ends = np.minimum(np.arange(0, beats, self.pieces) + self.pieces, beats) - 1
        return Steps(lines * beats, self.latency, gives=(np.arange(lines)[:, None] * beats + ends).ravel())

    def apply(self, tokens: Words, counts: Counts, settings: Settings) -> Words:
        if not (spare := -counts[-1] % self.consume):
            return tokens
        rest = tokens.take([-1] * spare, axis := len(counts) - 1)
        return np.concatenate([tokens, rest if self.fill is None else np.full_like(rest, self.fill)], axis)

    def build(self, m: Module, site: Site) -> Ports:
        (i, o), lanes = self.new_ports(), self.framing.lanes
        tokens, keep = split(i.payload.data, lanes), keep_of(i.payload)
        filler = pick(tokens, last_lane(keep))
        if self.fill is not None:
            filler = Const(self.fill, self.type.width).replicate(self.type.words)
        fills = self.partial and self.framing.multiple % self.consume > 0
        if fills and self.framing.ragged:
            tokens[1:] = [Mux(live, token, filler) for live, token in zip(keep[1:], tokens[1:], strict=True)]
        if self.pieces == 1:
            link(m, i, o, data=Cat(tokens), keep=keep[:: self.consume])
            return [i], [o]
        filled = fills and (lanes > 1 or self.fill is not None)
        m.submodules.pack = pack = Pack(
            len(i.payload.data), self.pieces, side=int(self.framing.video), filled=filled
        )
        m.d.comb += [pack.filler.eq(filler.replicate(lanes))] if filled else []
        link(m, i, pack.i, data=Cat(tokens), side=first_in_group(m, i, pack.completes))
        link(m, pack.o, o, first=pack.o.payload.side)
        return [i], [o]


def gather(source: Stream, count: int, *, partial: bool = False, fill: int | None = None) -> Stream:
    """`frontends.rates.gather`, for one channel. With `fill`, that word fills a partial group."""
    return Gather(source, check_count("gather", count), partial, fill).outputs[0]
