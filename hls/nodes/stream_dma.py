"""The load and the store that stand for a stream port: a packet or a frame as a dense array in memory."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream

from tilewright.hdl.dma import Storer
from tilewright.hdl.fifo import Fifo
from tilewright.hdl.pattern import Walker, all_set
from tilewright.hdl.regroup import BeatsToWords, DenseArray, WordsToBeats
from tilewright.hdl.streams import fired, link, new_stream
from tilewright.hls.graph import (
    Axis,
    Framing,
    JobTiming,
    Nest,
    Node,
    Places,
    Ports,
    Run,
    Site,
    SlotPlan,
    Stream,
    Transfer,
)
from tilewright.hls.interface.design import Reading
from tilewright.hls.ir.wires import fit
from tilewright.hls.values.expr import Expr, as_expr
from tilewright.hls.values.ieee import from_bits
from tilewright.hls.values.stream_port import StreamPort
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Type, Words

CHUNK_WORDS = 64
"""Bus words in one request, unless a node is given its `chunk`. Each node's FIFO has a slot for two such chunks."""


class _StreamTransfer(Node):
    """With `packets`, the whole tensor is so many packets of so many items.

    Otherwise, an axis before a port's own counts its packets.
    """

    transfer: Transfer
    plan: SlotPlan

    def __init__(
        self,
        verb: str,
        inputs: Sequence[Stream],
        port: StreamPort,
        tensor: Tensor,
        bus: int,
        packets: tuple[int, int] | None,
        chunk: int,
    ) -> None:
        super().__init__(f"{verb}_{port.name}", inputs)
        self.role, self.stream, self.tensor, self.chunk = verb, port, tensor, chunk
        if packets:
            self.lines, self.line_items = map(as_expr, packets)
        else:
            lined = port.video or len(tensor.shape) > 1 + len(port.token_shape)
            self.lines = tensor.shape[0] if lined else as_expr(1)
            self.line_items = tensor.shape[lined] * port.group_size
        # To the DMA engine the array is one row of units: its elements, or bus words if those are narrower.
        unit, self.item_bits = min(tensor.type.width, bus), tensor.type.width * port.type.words
        axis = Axis("unit", self.line_items * (self.item_bits // unit) * self.lines)
        nest = Nest((axis.by(chunk * bus // unit), axis.by(bus // unit)))
        self.transfer = Transfer(
            Tensor(tensor.name, Type(unit), (axis.size,), tensor.address, ()), (axis,), [nest], 1
        )
        self.plan = SlotPlan(2, chunk * bus, 1, nest, nest)

    @property
    def end(self) -> Tensor:
        return self.tensor

    def array(self, site: Site) -> DenseArray:
        lines, items = site.value(self.lines), site.value(self.line_items)
        return DenseArray(self.graph.bus, self.item_bits, self.stream.lanes, lines, items)

    def resized(self, words: Value, before: int, after: int) -> Value:
        """`words` of `before` bits each, cut or extended to `after`."""
        parts = (words.word_select(n, before) for n in range(len(words) // before))
        return Cat(fit(part.as_signed() if self.stream.type.signed else part, after, False) for part in parts)


class StreamLoad(_StreamTransfer):
    """Gives a beat a clock, or as many as a bus word holds. A beat follows its last word by 4 cycles."""

    def __init__(
        self,
        port: StreamPort,
        tensor: Tensor,
        bus: int,
        packets: tuple[int, int] | None = None,
        chunk: int = CHUNK_WORDS,
    ) -> None:
        super().__init__("load", (), port, tensor, bus, packets, chunk)
        self.output(port.type, Framing(port.lanes, video=port.video))

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        return [run.job.inputs[self.tensor.name]]

    def play(self, timing: JobTiming) -> None:
        timing.read(self.transfer, self, self.graph.bus // 8)

    def build(self, m: Module, site: Site) -> Ports:
        loader, state = site.load(m, self.transfer, self, self.graph.bus), site.slot_state[self]
        self.finished = loader.finished
        m.submodules.words = words = Fifo(loader.shape.word, 2 * self.chunk + 1)
        m.submodules.beats = beats = WordsToBeats(self.array(site))
        o = new_stream(self.stream.layout, "o")
        link(m, loader.o, words.i, last=loader.o.payload.last[-1])
        link(m, words.o, beats.i)
        resized = self.resized(beats.o.payload.data, self.tensor.type.width, self.stream.type.width)
        link(m, beats.o, o, data=resized)
        m.d.comb += [
            state.emptied.eq(fired(words.o) & words.o.payload.last),
            state.starved.eq(o.ready & ~o.valid),
        ]
        return [], [o]

    def waiting_for(self, m: Module) -> list[Value]:
        return [~self.finished]


class StreamStore(_StreamTransfer):
    """Takes a beat a clock, or as many as a bus word holds. It writes a chunk once all of it is in."""

    def __init__(
        self,
        port: StreamPort,
        tensor: Tensor,
        bus: int,
        source: Stream,
        packets: tuple[int, int] | None = None,
        chunk: int = CHUNK_WORDS,
    ) -> None:
        super().__init__("store", [source], port, tensor, bus, packets, chunk)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        run.outputs[self.tensor.name] = from_bits(run.tokens(self.inputs[0], places), self.inputs[0].type)
        return []

    def play(self, timing: JobTiming) -> None:
        timing.write(self.transfer, self, self.graph.bus // 8)

    def build(self, m: Module, site: Site) -> Ports:
        storer, i = site.store(m, self.transfer, self, self.graph.bus), new_stream(self.stream.layout, "i")
        m.submodules.beats = beats = BeatsToWords(self.array(site))
        m.submodules.words = words = Fifo(self.graph.bus, 2 * self.chunk + 1)
        m.submodules.place = place = Walker(self.transfer.counts(site.value))
        fields = self.resized(i.payload.data, self.stream.type.width, self.tensor.type.width)
        link(m, i, beats.i, data=fields, keep=0, first=0)
        link(m, beats.o, words.i, data=beats.o.payload.data)
        link(m, words.o, storer.i, data=words.o.payload, last=Cat(place.flags))

        whole = Signal(range(2 * self.chunk + 4 if self.short_chunks else 5))
        m.d.sync += whole.eq(whole + self.chunk_ends(m, site, beats.o) - (place.step & place.flags[-1]))
        with m.If((whole == 0) | self.held(m, site, storer, place)):
            m.d.comb += [storer.i.valid.eq(0), words.o.ready.eq(0)]
        m.d.comb += [place.step.eq(fired(storer.i)), site.slot_state[self].blocked.eq(i.valid & ~i.ready)]
        return [i], []

    short_chunks = False
    """Whether any chunk but the last may be short, so that the FIFO can hold many."""

    def chunk_ends(self, m: Module, site: Site, words: stream.Interface) -> Value:
        """High as the last word of a chunk enters the FIFO."""
        filled = Signal(range(self.chunk))
        m.d.sync += filled.eq(filled + fired(words))
        return fired(words) & (words.payload.last | filled.all())

    def held(self, m: Module, site: Site, storer: Storer, place: Walker) -> Value:
        """High while no chunk may start."""
        return Const(0)


class RingStore(StreamStore):
    """Writes the packets of `tensor` `laps` times over. A packet must be whole bus words.

    After each packet it waits until the memory has answered every write, and counts the packet in `filled`. A write to
    that register, or a bus error, ends the job there.
    """

    short_chunks = True

    def __init__(
        self, port: StreamPort, tensor: Tensor, bus: int, source: Stream, laps: Expr, filled: Reading
    ) -> None:
        super().__init__(port, tensor, bus, source)
        self.reading, self.filled, unit = filled, filled, min(tensor.type.width, bus)
        axes = (
            Axis("lap", laps),
            Axis("packet", self.lines),
            Axis("unit", self.line_items * (self.item_bits // unit)),
        )
        nest = Nest(
            (axes[0].by(1), axes[1].by(1), axes[2].by(CHUNK_WORDS * bus // unit), axes[2].by(bus // unit))
        )
        sizes, strides = tuple(axis.size for axis in axes), (as_expr(0), tensor.strides[0])
        self.transfer = Transfer(
            Tensor(tensor.name, Type(unit), sizes, tensor.address, strides), axes, [nest], 3
        )
        self.plan, self.lines = SlotPlan(2, CHUNK_WORDS * bus, 3, nest, nest), self.lines * laps

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        super().model(run, places)
        packets = run.outputs[self.tensor.name]
        run.outputs[self.tensor.name] = packets[-self.tensor.shape[0].value(run.settings) :]
        run.readings[self.filled.name] = len(packets)
        return []

    def chunk_ends(self, m: Module, site: Site, words: stream.Interface) -> Value:
        m.submodules.entry = entry = Walker(self.transfer.counts(site.value))
        m.d.comb += entry.step.eq(fired(words))
        return entry.step & entry.flags[-1]

    def held(self, m: Module, site: Site, storer: Storer, place: Walker) -> Value:
        inside, waiting, calm = Signal(range(32)), Signal(), Signal(2)
        filled, stopping, stopped = Signal(self.filled.type.width, name="filled"), Signal(), Signal()
        m.d.sync += [
            inside.eq(inside + place.step - fired(storer.port.data)),
            calm.eq(Mux(waiting & (inside == 0) & ~storer.port.request.valid, Cat(1, calm), 0)),
            stopping.eq(stopping | site.restarts[self.filled.name] | site.failed),
        ]
        with m.If(place.step & all_set(place.flags[2:])):
            m.d.sync += waiting.eq(1)
        with m.If(waiting & calm.all() & site.written):
            m.d.sync += [waiting.eq(0), calm.eq(0), filled.eq(filled + ~site.failed), stopped.eq(stopping)]
        site.readings[self.filled.name] = filled
        site.finished.append(~waiting)
        site.stopped.append(stopped)
        return waiting | stopped
