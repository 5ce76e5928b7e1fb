"""The processes that move the rows of a pattern to and from memory, on `tilewright.hdl.memory_port`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from amaranth.hdl import Cat, Module, Mux, Signal, Value, ValueLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.fifo import Fifo, LutFifo
from tilewright.hdl.gearbox import Pack, Unpack
from tilewright.hdl.memory_port import PortShape, read_port, write_port
from tilewright.hdl.pattern import AddressGenerator, Flags, LutAddressGenerator, TripCount, Walker, all_set
from tilewright.hdl.plm import token_layout
from tilewright.hdl.streams import Pipe, Stage, fired, link, pick

ROWS_IN_FLIGHT = 17
"""Rows that may be asked for and not yet moved."""


@dataclass(frozen=True)
class WholeRows:
    """For a load that cuts only its first block's rows into runs, with its first loop within a block."""

    cut: Value
    """Whether it cuts even those."""
    count: TripCount
    """Of the tokens in a whole row."""
    length: Value


@dataclass(frozen=True)
class Rows:
    """Where the rows of a pattern lie: one for each iteration of all its loops but the innermost."""

    base: ValueLike
    strides: Sequence[ValueLike]
    """Bytes, for each loop that encloses a row."""
    length: Callable[[Flags], Value]
    """A row's bytes, from the flags of those loops."""
    whole: WholeRows | None = None


def _request(
    m: Module,
    shape: PortShape,
    rows: Rows,
    flags: Flags,
    port: stream.Interface,
    early: tuple[Flags, Value] | None = None,
) -> None:
    """Drive `port` with the row that `flags` describe, and move on when it is taken."""
    low = shape.granule.bit_length() - 1
    base, *strides = (v >> low if isinstance(v, int) else v[low:] for v in (rows.base, *rows.strides))
    kind = LutAddressGenerator if shape.lut_ram else AddressGenerator
    m.submodules.address = generator = kind(shape.address_bits - low, base, strides, flags, early)
    m.d.comb += [
        generator.step.eq(fired(port)),
        port.payload.address.eq(generator.address << low),
        port.payload.length.eq(rows.length(flags)),
    ]


def _request_stage(shape: PortShape) -> Pipe:
    return LutFifo(shape.request, 2) if shape.lut_ram else Stage(shape.request)


def tagged_port(shape: PortShape, tag: int) -> wiring.Signature:
    """A read port on which each request's `tag` comes back beside its words."""
    request = data.StructLayout({**shape.request.members, "tag": tag})
    word = data.StructLayout({**shape.word.members, "tag": tag})
    members = {"request": Out(stream.Signature(request)), "data": In(stream.Signature(word))}
    return wiring.Signature(members | {"urgent": Out(1)})


class Loader(wiring.Component):
    """Reads a pattern once after reset, and gives it as tokens of `bits` bits, one a clock. Latency 0 from `port`.

    `counts` has every loop; the last steps along a row. Each iteration of the first `outer` loops fills one of
    the `slots` of a PLM, and is asked for only while one is free: `emptied` returns it. The port is `urgent`
    while fewer than `lead` slots lie before the one being asked for. `pause` holds requests back, and with
    `skip` there are none. With `staged`, a register lies between the counts and the addresses, and the first
    request comes a cycle later.
    """

    def __init__(
        self,
        shape: PortShape,
        rows: Rows,
        counts: Sequence[TripCount],
        *,
        bits: int,
        outer: int,
        slots: int,
        lead: Value | int = 1,
        staged: bool = False,
    ) -> None:
        self.shape, self.rows, self.counts, self.outer, self.slots = shape, rows, counts, outer, slots
        self.lead = lead
        self.staged = staged
        members = {"port": Out(tagged_port(shape, len(counts) - 1))}
        members |= {"o": Out(stream.Signature(token_layout(bits, len(counts))))}
        super().__init__(members | {"emptied": In(1), "pause": In(1), "skip": In(1), "finished": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        request, word = self.port.request, self.port.data
        counts, pattern = list(self.counts), self.rows
        if whole := pattern.whole:
            assert not self.staged, "Runs are cut only where there is distributed RAM, which needs no stage."
            asked, given = Signal(name="block_asked"), Signal(name="block_given")
            counts[self.outer] = TripCount.either(whole.cut & ~asked, counts[self.outer], TripCount.to(0))
            counts[-1] = TripCount.either(whole.cut & ~given, counts[-1], whole.count)
            pattern = replace(
                pattern, length=lambda flags: Mux(whole.cut & ~asked, self.rows.length(flags), whole.length)
            )
        m.submodules.rows = rows = Walker(counts[:-1])
        flags, valid, step, early = rows.flags, rows.valid, rows.step, None
        if self.staged:
            m.submodules.row = row = Stage(len(flags))
            m.d.comb += [row.i.valid.eq(rows.valid), row.i.payload.eq(Cat(flags)), rows.step.eq(fired(row.i))]
            flags, valid, step, early = list(row.o.payload), row.o.valid, row.o.ready, (flags, rows.step)
        _request(m, self.shape, pattern, flags, request, early)
        if whole:
            m.d.sync += [
                asked.eq(asked | (step & all_set(flags[self.outer :]))),
                given.eq(given | (fired(self.o) & self.o.payload.last[self.outer :].all())),
            ]
        ahead = Signal(range(self.slots + 1))
        asked_all = Signal()
        m.d.sync += ahead.eq(ahead + (step & all_set(flags[self.outer :])) - self.emptied)
        with m.If((step & all_set(flags)) | self.skip):
            m.d.sync += asked_all.eq(1)
        m.d.comb += [
            request.valid.eq(valid & ~asked_all & (ahead != self.slots) & ~self.pause),
            request.payload.tag.eq(Cat(flags)),
            step.eq(fired(request)),
            self.port.urgent.eq(ahead < self.lead),
        ]

        bits = len(self.o.payload.data)
        m.submodules.unpack = unpack = Unpack(bits, self.shape.word_bits // bits)
        row_ends = word.payload.last
        if unpack.ratio > 1:
            m.submodules.pieces = pieces = Walker(counts[-1:], outer=list(word.payload.tag))
            m.d.comb += pieces.step.eq(fired(self.o))
            row_ends = pieces.own[0]
        m.d.comb += unpack.cut.eq(row_ends)
        link(m, word, unpack.i, data=word.payload.data)
        link(m, unpack.o, self.o, data=unpack.o.payload, last=Cat(word.payload.tag, row_ends))
        with m.If((fired(self.o) & self.o.payload.last.all()) | self.skip):
            m.d.sync += self.finished.eq(1)
        return m


class Arbiter(wiring.Component):
    """Shares a read or a write `port` among `clients`, a row at a time. Latency 1 for requests, 0 for data.

    Urgent requests go first, and among equals the earlier client's. A client may withdraw a request, and gets its
    `tag` back beside the words that it reads. `idle` is high while no request waits here.
    """

    def __init__(self, shape: PortShape, clients: Sequence[wiring.PureInterface], *, reads: bool) -> None:
        super().__init__({"port": Out(read_port(shape) if reads else write_port(shape)), "idle": Out(1)})
        self.shape, self.clients, self.reads = shape, clients, reads

    def elaborate(self, platform: None) -> Module:
        m, clients, word = Module(), self.clients, self.port.data
        asking = Cat(client.request.valid for client in clients)
        urgent = asking & Cat(client.urgent for client in clients) if self.reads else asking
        candidates = Mux(urgent.any(), urgent, asking)
        chosen = Signal(range(len(clients)))
        for number in reversed(range(len(clients))):
            with m.If(candidates[number]):
                m.d.comb += chosen.eq(number)

        requests = [client.request.payload for client in clients]
        tags = [request.tag for request in requests] if self.reads else [Cat()]
        turn = data.StructLayout({"client": len(chosen), "tag": max(map(len, tags))})
        m.submodules.order = order = Fifo(turn, ROWS_IN_FLIGHT)
        m.submodules.request = stage = _request_stage(self.shape)
        link(m, stage.o, self.port.request)
        # Only one request waits here, so that an urgent one is soon served.
        has_room = stage.o.ready | ~stage.o.valid
        granted, served = asking.any() & order.i.ready & has_room, order.o.payload.client
        m.d.comb += [
            stage.i.valid.eq(granted),
            stage.i.payload.address.eq(pick([request.address for request in requests], chosen)),
            stage.i.payload.length.eq(pick([request.length for request in requests], chosen)),
            order.i.valid.eq(granted),
            order.i.payload.client.eq(chosen),
            order.i.payload.tag.eq(pick(tags, chosen)),
            order.o.ready.eq(fired(word) & word.payload.last),
            self.idle.eq(~stage.o.valid),
        ]
        for number, client in enumerate(clients):
            m.d.comb += client.request.ready.eq(granted & (chosen == number))
            if self.reads:
                link(m, word, client.data, tag=order.o.payload.tag)
                m.d.comb += client.data.valid.eq(word.valid & order.o.valid & (served == number))
            else:
                m.d.comb += client.data.ready.eq(word.ready & order.o.valid & (served == number))
        if self.reads:
            m.d.comb += word.ready.eq(order.o.valid & pick([client.data.ready for client in clients], served))
        else:
            m.d.comb += word.valid.eq(order.o.valid & pick([client.data.valid for client in clients], served))
            m.d.comb += word.payload.eq(pick([client.data.payload.as_value() for client in clients], served))
        return m


class Storer(wiring.Component):
    """Writes tokens of `bits` bits to the rows of a pattern, one a clock, and sets `finished` after the last.
    Latency 2 to `port`, or 1 with `lut_ram`, and 1 more where tokens are narrower than its words.

    A row is asked for when its first token arrives, so its source must hand over only whole rows.
    """

    def __init__(self, shape: PortShape, rows: Rows, *, bits: int) -> None:
        self.shape, self.rows = shape, rows
        tokens = stream.Signature(token_layout(bits, len(rows.strides) + 1))
        super().__init__({"i": In(tokens), "port": Out(write_port(shape)), "finished": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        token = self.i.payload
        *flags, row_ends = token.last
        m.submodules.request = request = _request_stage(self.shape)
        _request(m, self.shape, self.rows, flags, request.i)
        wiring.connect(m, request.o, wiring.flipped(self.port.request))
        # The queue lets the next row's request run ahead of this row's data.
        word = data.StructLayout({**self.shape.word.members, "side": 1})
        m.submodules.words = words = LutFifo(word, 16) if self.shape.lut_ram else Fifo(word, 17)
        sink = words.i
        if (ratio := self.shape.word_bits // len(token.data)) > 1:
            m.submodules.pack = pack = Pack(len(token.data), ratio, side=1)
            link(m, pack.o, words.i)
            sink = pack.i
        link(m, self.i, sink, last=row_ends, side=token.last.all())
        link(m, words.o, self.port.data)

        row_starts, all_words = Signal(init=1), Signal()
        with m.If(row_starts & ~request.i.ready):
            m.d.comb += [self.i.ready.eq(0), sink.valid.eq(0)]
        m.d.comb += request.i.valid.eq(fired(self.i) & row_starts)
        with m.If(fired(self.i)):
            m.d.sync += row_starts.eq(row_ends)
        with m.If(fired(words.o) & words.o.payload.side):
            m.d.sync += all_words.eq(1)
        m.d.sync += self.finished.eq(all_words & ~request.o.valid)
        return m
