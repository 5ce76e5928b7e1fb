"""`as_channels`: the same tokens, counted as so many interleaved signals."""

from dataclasses import replace

from amaranth.hdl import Module

from tilewright.hdl.streams import new_stream
from tilewright.hls.graph import Node, Ports, Site, Stream
from tilewright.hls.graph.process import check_count


class Channels(Node):
    """Only wires."""

    role = ""
    needs_last, keeps_up, in_step = False, True, True

    def __init__(self, source: Stream, channels: int) -> None:
        super().__init__("as_channels", [source])
        self.output(source.type, replace(self.framing, channels=channels))

    @property
    def ends_in_fifo(self) -> bool:
        return len(self.graph.leaving(feeder := self.inputs[0].node)) == 1 and feeder.ends_in_fifo

    def build(self, m: Module, site: Site) -> Ports:
        through = new_stream(self.inputs[0].layout, "through")
        return [through], [through]


def as_channels(source: Stream, channels: int) -> Stream:
    """From here on, token `t` belongs to channel `t % channels`, as the bins of a transform do."""
    return Channels(source, check_count("as_channels", channels)).outputs[0]
