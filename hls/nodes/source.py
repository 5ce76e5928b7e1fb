"""An input port."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from amaranth.hdl import Const, Module, Signal

from tilewright.errors import CompileError
from tilewright.hdl.streams import Stage, fired, link, new_stream
from tilewright.hls.graph import Framing, Node, Places, Ports, Run, Site, Stream
from tilewright.hls.graph.process import check_count
from tilewright.hls.graph.regroup import ends_within_group
from tilewright.hls.graph.routes import wanted
from tilewright.hls.graph.wiring import RAGGED_PACKETS
from tilewright.hls.values.expr import Expr, Register
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.types import Type, Words

MOST_LANES = 256
MOST_PIXELS = 16384


@dataclass(frozen=True)
class Video:
    """Frames of pixels of `type`. The limits hold only for designs with a `window`, whose lines they size."""

    type: Type
    max_width: int = 1920
    max_height: int = MOST_PIXELS

    def __post_init__(self) -> None:
        if not (1 <= self.max_width <= MOST_PIXELS and 1 <= self.max_height <= MOST_PIXELS):
            raise CompileError(
                f"Video can be 1 to {MOST_PIXELS} pixels each way, not {self.max_width} by {self.max_height}."
            )


class Source(Node):
    """Latency 1, a beat a clock. In a gated graph, a frame's first beat also waits for `site.go`."""

    latency = 1
    role = "load"
    needs_last, keeps_up, in_step = False, True, True
    port: StreamPort

    def __init__(self, port: StreamPort, framing: Framing) -> None:
        super().__init__(port.name, ())
        self.port, self.multiple = port, port.group_size
        self.finds_ragged = self.multiple > 1 and not port.video
        self.output(port.type, replace(framing, origin=self))

    def expressions(self) -> Iterable[Expr]:
        return self.framing.size if self.graph.needs_whole_frames and self.framing.size else ()

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        array = run.job.inputs[self.port.name]
        return [array.reshape(*self.port.counts(array), *self.port.type.shape)]

    def build(self, m: Module, site: Site) -> Ports:
        m.submodules.register = stage = Stage(self.port.layout)
        site.streams[self.port.name] = stage.i
        if self.finds_ragged:
            within = ends_within_group(m, stage.o, self.multiple, afresh=True)
            site.probes[RAGGED_PACKETS].append(fired(stage.o) & within)
        if not self.graph.is_gated:
            return [], [stage.o]
        o, held = new_stream(self.port.layout, "o"), stage.o
        if size := list(self.expressions()):
            m.submodules.aligner = aligner = site.aligner(self.port, *size)
            link(m, stage.o, aligner.i)
            held, starts = aligner.o, aligner.between
        else:
            ended = Signal(init=1)
            with m.If(fired(o)):
                m.d.sync += ended.eq(Const(0) if self.port.video else held.payload.last)
            # Only the next frame's first beat shows that a frame of video has ended.
            starts = ended | (held.valid & held.payload.first) if self.port.video else ended
        admitted, between = Signal(), Signal()
        m.d.sync += admitted.eq(o.valid & ~o.ready)
        m.d.comb += between.eq(starts & ~admitted)
        # A port whose tokens lead nowhere, as the registers stand, is held back and not waited for.
        leads_on = wanted(self.graph)[self]
        unwanted = Const(0) if leads_on.same(True) else ~site.value(leads_on)
        site.gates.append((between, held.valid | unwanted))
        link(m, held, o)
        with m.If(between & (~site.go | unwanted)):
            m.d.comb += [o.valid.eq(0), held.ready.eq(0)]
        return [], [o]


def source(
    name: str,
    type: Type | Video,
    *,
    lanes: int = 1,
    channels: int = 1,
    group: tuple[int, ...] = (),
    doc: str = "",
) -> Stream:
    """An input port of `lanes` items a beat, which hold `channels` interleaved signals.

    `group` shapes its data files: (tokens, *group, *item), as for the points of a transform. A packet that ends within
    such a token is faulty: the token is filled up, and the next packet starts a new one.
    """
    check_count("group", math.prod(check_count("group", size) for size in group))
    if not 1 <= lanes <= MOST_LANES or channels < 1:
        raise CompileError(
            f"Input {name} needs 1 to {MOST_LANES} lanes and at least 1 channel, not {lanes} and {channels}."
        )
    size = None
    if isinstance(type, Video):
        height = Register("height", 1, type.max_height, min(1080, type.max_height), "Lines in a frame")
        size = height, Register("width", 1, type.max_width, type.max_width, "Pixels in a line")
        type = type.type
    port = StreamPort(name, type, lanes, group, size is not None, doc)
    return Source(port, Framing(lanes, channels, port.video, size)).outputs[0]
