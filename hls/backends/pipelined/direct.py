"""The load and the store of an array on chip, with no FIFO between its RAM and the bus."""

from amaranth.hdl import Cat, Module

from tilewright.hdl.pattern import Walker
from tilewright.hdl.streams import Stage, fired, link, new_stream
from tilewright.hls.backends.pipelined.beats import BeatPlan
from tilewright.hls.graph import Axis, JobTiming, Nest, Ports, Site, SlotPlan, Stream, Transfer
from tilewright.hls.graph.port_timing import BURSTS
from tilewright.hls.nodes.stream_dma import CHUNK_WORDS, StreamLoad, StreamStore
from tilewright.hls.values.expr import as_expr
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Type


def _requests(tensor: Tensor, beats: BeatPlan) -> tuple[Transfer, SlotPlan]:
    """Each line starts a new request, so the socket lines it up with the beats."""
    bits, items = tensor.type.width, beats.chunk_beats * beats.lanes
    axes = (*[Axis("line", beats.lines)] * (beats.lines > 1), item := Axis("item", beats.items))
    nest = Nest((*(axis.by(1) for axis in axes[:-1]), item.by(items), item.by(beats.lanes)))
    strides = (as_expr(beats.items * beats.element_bytes),) * (beats.lines > 1)
    whole = Tensor(tensor.name, Type(bits), tuple(axis.size for axis in axes), tensor.address, strides)
    slots = min(2 * CHUNK_WORDS * beats.bus // (min(items, beats.items) * bits), BURSTS)
    return Transfer(whole, axes, [nest], len(axes)), SlotPlan(
        slots, CHUNK_WORDS * beats.bus, len(axes), nest, nest
    )


class DirectLoad(StreamLoad):
    """Gives a beat a clock, a cycle after its word. Its reader must always be ready."""

    def __init__(self, port: StreamPort, tensor: Tensor, beats: BeatPlan) -> None:
        super().__init__(port, tensor, beats.bus, (beats.lines, beats.items))
        (self.transfer, self.plan), self.bits = _requests(tensor, beats), beats.bits

    def play(self, timing: JobTiming) -> None:
        timing.read(self.transfer, self, self.bits // 8)

    def build(self, m: Module, site: Site) -> Ports:
        loader, state = site.load(m, self.transfer, self, self.bits), site.slot_state[self]
        self.finished = loader.finished
        m.submodules.beat = beat = Stage(loader.o.payload.shape())
        o, token = new_stream(self.stream.layout, "o"), beat.o.payload
        link(m, loader.o, beat.i)
        resized = self.resized(token.data, self.tensor.type.width, self.stream.type.width)
        link(m, beat.o, o, data=resized, last=token.last[-2:].all(), keep=-1)
        m.d.comb += [state.emptied.eq(fired(o) & token.last[-1]), state.starved.eq(~o.valid)]
        return [], [o]


class DirectStore(StreamStore):
    """Takes a beat a clock. Its writer must start a chunk only when it has all of it."""

    def __init__(self, port: StreamPort, tensor: Tensor, source: Stream, beats: BeatPlan) -> None:
        super().__init__(port, tensor, beats.bus, source, (beats.lines, beats.items))
        (self.transfer, self.plan), self.bits = _requests(tensor, beats), beats.bits

    def play(self, timing: JobTiming) -> None:
        timing.write(self.transfer, self, self.bits // 8)

    def build(self, m: Module, site: Site) -> Ports:
        storer, i = site.store(m, self.transfer, self, self.bits), new_stream(self.stream.layout, "i")
        m.submodules.place = place = Walker(self.transfer.counts(site.value))
        resized = self.resized(i.payload.data, self.stream.type.width, self.tensor.type.width)
        link(m, i, storer.i, data=resized, last=Cat(place.flags))
        m.d.comb += [place.step.eq(fired(i)), site.slot_state[self].blocked.eq(i.valid & ~i.ready)]
        return [i], []
