"""`fifo`: a FIFO whose depth the user sets."""

from amaranth.hdl import Module

from tilewright.hdl.streams import new_stream
from tilewright.hls.graph import Node, Ports, Site, Stream, framing_of
from tilewright.hls.graph.process import check_count


class FifoNode(Node):
    """Only wires. The edge into it has the FIFO."""

    needs_last, in_step = False, True

    def __init__(self, source: Stream, depth: int) -> None:
        super().__init__("fifo", [source])
        self.fifo_depth = depth
        self.output(source.type, framing_of(source.order, "fifo"))

    def build(self, m: Module, site: Site) -> Ports:
        through = new_stream(self.inputs[0].layout, "through")
        return [through], [through]


def fifo(source: Stream, depth: int) -> Stream:
    """Put a FIFO of exactly `depth` beats here. A depth too low for full rate is refused."""
    return FifoNode(source, check_count("fifo", depth)).outputs[0]
