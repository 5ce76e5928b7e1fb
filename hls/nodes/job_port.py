"""A stream port beside a memory port, which carries one packet or frame for each job."""

from collections.abc import Iterable, Sequence

from amaranth.hdl import Module, Signal

from tilewright.hdl.streams import fired, link, new_stream
from tilewright.hls.graph import Framing, Node, Places, Ports, Run, Site, Stream
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.ieee import from_bits
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.types import Words


class JobSource(Node):
    """Takes the next `height` lines of `width` tokens; of video, from a `tuser` on. Latency 0, a beat a clock."""

    role = "load"
    port: StreamPort

    def __init__(self, port: StreamPort, height: Expr, width: Expr) -> None:
        super().__init__(port.name, ())
        self.port, self.size = port, (height, width)
        self.output(port.type, Framing(port.lanes, video=port.video))

    def expressions(self) -> Iterable[Expr]:
        return self.size

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        return [run.job.inputs[self.port.name]]

    def build(self, m: Module, site: Site) -> Ports:
        m.submodules.aligner = aligner = site.aligner(self.port, *self.size, locked=True)
        i = site.streams[self.port.name] = new_stream(self.port.layout, "i")
        o, running, begun = new_stream(self.port.layout, "o"), Signal(), Signal()
        link(m, i, aligner.i, first=i.payload.first if self.port.video else aligner.between)
        link(m, aligner.o, o)
        if not self.port.video and not self.size[0].same(1):
            # Until a source of many packets shows `tlast`, it is taken not to drive it, as an ADC does not.
            driven = Signal()
            m.d.sync += driven.eq(driven | (fired(i) & i.payload.last))
            m.d.comb += aligner.i.payload.last.eq(i.payload.last | (~driven & aligner.o.payload.last))
        m.d.sync += [running.eq(1), begun.eq(begun | fired(o))]
        site.finished.append(over := begun & aligner.between)
        with m.If(over | ~running):
            m.d.comb += [aligner.i.valid.eq(0), i.ready.eq(0)]
        return [], [o]


class JobSink(Node):
    """Holds the job open until `height` lines, or one packet, have left. Latency 0, a beat a clock."""

    role = "store"
    port: StreamPort

    def __init__(self, port: StreamPort, height: Expr, source: Stream) -> None:
        super().__init__(port.name, [source])
        self.port, self.height = port, height

    def expressions(self) -> Iterable[Expr]:
        return [self.height]

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        run.outputs[self.port.name] = from_bits(run.tokens(self.inputs[0], places), self.inputs[0].type)
        return []

    def build(self, m: Module, site: Site) -> Ports:
        o = site.streams[self.port.name] = new_stream(self.port.layout, "o")
        lines = Signal(range(self.height.high + 1))
        m.d.sync += lines.eq(lines + (fired(o) & o.payload.last))
        site.finished.append(lines == site.value(self.height))
        return [o], []
