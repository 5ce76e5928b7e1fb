"""An output port."""

from collections.abc import Sequence
from functools import cached_property

from amaranth.hdl import Module

from tilewright.hdl.streams import Skid, new_stream
from tilewright.hls.graph import Node, Places, Ports, Run, Site, Stream, framing_of
from tilewright.hls.values.ieee import from_bits
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.types import Words


class Sink(Node):
    """A beat a clock. Unless a FIFO comes just before it, it has a skid buffer of latency 1, where `ready` stops.

    With no `ready` from outside, any register just before it will do.
    """

    role = "store"
    needs_last, keeps_up, in_step = False, True, True
    port: StreamPort

    def __init__(self, name: str, source: Stream, group: tuple[int, ...] = (), doc: str = "") -> None:
        super().__init__(name, [source])
        framing = framing_of(source.order, f"output {name}")
        self.port = StreamPort(name, source.type, framing.lanes, group, framing.video, doc)

    @cached_property
    def latency(self) -> int:  # type: ignore[override]
        feeder = self.inputs[0].node
        if not self.graph.platform.ready:
            return int(not feeder.latency)
        return int(len(self.graph.leaving(feeder)) > 1 or not feeder.ends_in_fifo)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        run.outputs[self.port.name] = from_bits(run.tokens(self.inputs[0], places), self.inputs[0].type)
        return []

    def build(self, m: Module, site: Site) -> Ports:
        i = o = new_stream(self.port.layout, "o")
        if self.latency:
            m.submodules.register = skid = Skid(self.port.layout)
            i, o = skid.i, skid.o
        site.streams[self.port.name] = o
        return [i], []


def sink(name: str, source: Stream, *, group: tuple[int, ...] = (), doc: str = "") -> Sink:
    """An output port. `group` shapes its data files, as for `source`."""
    return Sink(name, source, group, doc)
