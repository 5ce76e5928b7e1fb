"""`place` and `line`: where each token stands in its packet, and in its frame."""

from collections.abc import Sequence

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal

from tilewright.errors import CompileError
from tilewright.hdl.streams import fired, link
from tilewright.hls.graph import Node, Places, Ports, Run, Site, Stream
from tilewright.hls.graph.process import check_count
from tilewright.hls.values.types import Type, Words


class _Numbering(Node):
    """Latency 0, a beat a clock."""

    keeps_up = in_step = True

    def __init__(self, name: str, source: Stream, count: int) -> None:
        super().__init__(name, [source])
        self.count = check_count(name, count)
        self.output(Type.holding(0, max(count - 1, 1)), self.framing)

    def counts(self, run: Run, places: Places) -> tuple[int, ...]:
        return run.tokens(self.inputs[0], places).shape[: 2 + self.framing.video]


class PlaceNode(_Numbering):
    def model(self, run: Run, places: Places) -> Sequence[Words]:
        counts = self.counts(run, places)
        return [np.broadcast_to(np.arange(counts[-1]) // self.framing.channels % self.count, counts)]

    def build(self, m: Module, site: Site) -> Ports:
        i, o = self.new_ports()
        lanes, channels, numbers = self.framing.lanes, self.framing.channels, []
        whole, part = divmod(lanes, channels)
        for lane in range(lanes):
            start = lane // channels % self.count, lane % channels
            number = Signal(self.outputs[0].type.width, init=start[0], name=f"place{lane}")
            channel = Signal(range(channels), init=start[1], name=f"channel{lane}")
            carries = channel >= channels - part
            step = whole % self.count + carries if part else whole % self.count
            with m.If(fired(i) & i.payload.last):
                m.d.sync += [number.eq(start[0]), channel.eq(start[1])]
            with m.Elif(fired(i)):
                m.d.sync += number.eq(
                    Mux(number >= self.count - step, number + step - self.count, number + step)
                )
                m.d.sync += channel.eq(channel + Mux(carries, part - channels, part))
            numbers.append(number)
        link(m, i, o, data=Cat(numbers))
        return [i], [o]


class LineNode(_Numbering):
    def model(self, run: Run, places: Places) -> Sequence[Words]:
        counts = self.counts(run, places)
        return [np.broadcast_to(np.arange(counts[1])[:, None] % self.count, counts)]

    def build(self, m: Module, site: Site) -> Ports:
        i, o = self.new_ports()
        counted = Signal(self.outputs[0].type.width)
        number = Mux(i.payload.first, 0, counted)
        with m.If(fired(i)):
            m.d.sync += counted.eq(
                Mux(i.payload.last & (number == self.count - 1), 0, number + i.payload.last)
            )
        link(m, i, o, data=number.replicate(self.framing.lanes))
        return [i], [o]


def place(source: Stream, count: int) -> Stream:
    """For each token, how many of its channel came before it in its packet or line, modulo `count`."""
    return PlaceNode("place", source, count).outputs[0]


def line(source: Stream, count: int) -> Stream:
    """For each pixel, how many lines came before its own in the frame, modulo `count`."""
    node = LineNode("line", source, count)
    if not node.framing.video:
        raise CompileError("`line` needs video. Declare the port as Video(type).")
    return node.outputs[0]
