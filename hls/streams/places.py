"""`place`: where each token stands in its group, counted as `gather` and `reduce` count."""

import numpy as np
from amaranth.hdl import Module, Mux, Signal

from tilewright.hdl.streams import fired
from tilewright.hls.dataflow.derived import Derived
from tilewright.hls.dataflow.framing import Lead
from tilewright.hls.dataflow.graph import Ports, Stream
from tilewright.hls.expr import Settings
from tilewright.hls.streams.process import Process, check_count, first_of, offer
from tilewright.hls.types import Type, Words


class Place(Process):
    latency = 0

    def __init__(self, source: Stream, count: int) -> None:
        super().__init__("place", source)
        self.one_lane()
        self.count, self.type = count, Type.holding(0, max(count - 1, 1))
        self.output(self.type, source.order)

    def run(self, tokens: Words, lead: Lead, settings: Settings) -> Words:
        return np.broadcast_to(np.arange(lead[-1]) % self.count, lead).astype(self.type.dtype)

    def build(self, m: Module, lower: Derived) -> Ports:
        i, o = self.ports()
        place = Signal(self.type.width)
        with m.If(fired(i)):
            m.d.sync += place.eq(Mux(i.payload.last | (place == self.count - 1), 0, place + 1))
        offer(m, i, o, [place, i.payload.last, first_of(i.payload, self.framing)])
        return [i], [o]


def place(source: Stream, count: int) -> Stream:
    """For each token, how many came before it in its packet or line, modulo `count`."""
    return Place(source, check_count("place", count)).outputs[0]
