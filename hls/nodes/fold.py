"""`reduce` by a count, on packets or video."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal

from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.streams import fired, link
from tilewright.hls.graph import Counts, Folding, Ports, RateChange, Site, Steps, Stream
from tilewright.hls.graph.graph import Graph
from tilewright.hls.graph.process import check_count, first_in_group, in_firings
from tilewright.hls.graph.rate_settings import count_in
from tilewright.hls.values.expr import Expr, Settings
from tilewright.hls.values.types import Type, Words


class Fold(RateChange):
    """Folds each `count` tokens into one. The end of a packet or line ends a group early. A token a clock."""

    def __init__(self, source: Stream, count: Expr, op: str, into: Type | None) -> None:
        super().__init__("reduce", source)
        self.one_lane()
        check_count("reduce", count.low)
        self.count, self.folding = count, Folding.of(op, source.type, check_count("reduce", count.high), into)
        size, self.needs_last = self.framing.size, False
        self.resized(self.folding.total, width=(size[1] + (count - 1)) // count if size else None)
        if count.low == count.high and not self.framing.multiple % count.low:
            self.multiple = self.framing.multiple // count.low

    def in_graph(self, graph: Graph, name: str, inputs: Sequence[Stream]) -> Self:
        node = super().in_graph(graph, name, inputs)
        node.latency = self.folding.latency(graph.platform)
        return node

    def rate_expressions(self) -> Sequence[Expr]:
        return [self.count]

    def block(self, settings: Settings) -> int:
        return count_in(self.count, settings)

    def counts_out(self, counts: Counts, settings: Settings) -> Counts:
        return (*counts[:-1], ceil_div(counts[-1], self.block(settings)))

    def steps(self, counts: Counts, settings: Settings) -> Steps:
        lines, length, count = math.prod(counts[:-1]), counts[-1], self.block(settings)
        ends = np.minimum(np.arange(0, length, count) + count, length) - 1
        return Steps(
            lines * length, self.latency, gives=(in_firings(lines, length, 0, 1)[:, None] + ends).ravel()
        )

    def apply(self, tokens: Words, counts: Counts, settings: Settings) -> Words:
        axis = len(counts) - 1
        return np.moveaxis(self.folding.groups(np.moveaxis(tokens, axis, 0), self.block(settings)), 0, axis)

    def build(self, m: Module, site: Site) -> Ports:
        i, o = self.new_ports()
        place = Signal(range(self.count.high))
        ends = i.payload.last | (place == site.value(self.count - 1))
        with m.If(fired(i)):
            m.d.sync += place.eq(Mux(ends, 0, place + 1))
        m.submodules.fold = fold = self.folding.hardware(self.graph.platform, loops=3, reduced=range(2, 3))
        # The marks ride along as the flags of two enclosing loops.
        link(m, i, fold.i, last=Cat(i.payload.last, first_in_group(m, i, ends).any(), ends))
        link(m, fold.o, o, last=fold.o.payload.last[0], first=fold.o.payload.last[1])
        return [i], [o]
