"""The hardware between a dense array in memory and one stream port. Each engine runs once after reset."""

import math
from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.fifo import Fifo
from tilewright.hdl.memory_port import PortShape, read_port, write_port
from tilewright.hdl.streams import Skid, fired
from tilewright.hls.dataflow.derived import Derived
from tilewright.hls.expr import Expr, Register, as_expr
from tilewright.hls.stream_port import StreamPort
from tilewright.hls.tensor import Tensor

CHUNK_WORDS = 64
"""Bus words in one request. Each engine's FIFO holds two such chunks."""


@dataclass(frozen=True)
class Channel:
    """A stream port and the array that stands for it."""

    port: StreamPort
    tensor: Tensor
    sizes: tuple[Register, ...]
    """The tokens of a packet, or the height and width of a frame."""

    @property
    def item_bits(self) -> int:
        return self.tensor.type.width * self.port.type.words

    @property
    def line_items(self) -> Expr:
        """Items up to each `last`."""
        return self.sizes[-1] * math.prod(self.port.group)

    @property
    def lines(self) -> Expr:
        return self.sizes[0] if self.port.video else as_expr(1)

    @property
    def total_bytes(self) -> Expr:
        return self.line_items * (self.item_bits // 8) * self.lines


class Regroup(wiring.Component):
    """A queue of units of `bits` bits, which takes up to `most_in` a clock and shows the oldest `most_out`.

    `push` and `pop` count the units that move in a cycle. Push only with `room`, and pop at most `level`.
    """

    def __init__(self, bits: int, most_in: int, most_out: int) -> None:
        self._bits, self._most_in = bits, most_in
        self._room_below = most_out + min(most_in, most_out)
        self._capacity = self._room_below - 1 + most_in
        members = {"i": In(bits * most_in), "push": In(range(most_in + 1)), "room": Out(1)}
        members |= {"o": Out(bits * most_out), "pop": In(range(most_out + 1))}
        super().__init__(members | {"level": Out(range(self._capacity + 1))})

    def elaborate(self, platform: None) -> Module:
        m, bits = Module(), self._bits
        held = Signal(bits * self._capacity)
        live = Cat(Mux(self.push > n, self.i.word_select(n, bits), 0) for n in range(self._most_in))
        merged = Cat(live, Const(0, len(held) - len(live)))
        for place, bit in enumerate(self.level[: (self._room_below - 1).bit_length()]):
            merged = Mux(bit, merged.shift_left(bits << place)[: len(held)], merged)
        merged |= held
        for place, bit in enumerate(self.pop):
            merged = Mux(bit, merged.shift_right(bits << place), merged)
        m.d.comb += [self.room.eq(self.level < self._room_below), self.o.eq(held)]
        m.d.sync += [held.eq(merged), self.level.eq(self.level + self.push - self.pop)]
        return m


class _Engine(wiring.Component):
    def __init__(
        self, channel: Channel, shape: PortShape, derived: Derived, members: dict[str, wiring.Member]
    ) -> None:
        self._channel, self._shape = channel, shape
        self._address, self._bytes = derived(channel.tensor.address), derived(channel.total_bytes)
        self._line_items, self._lines = derived(channel.line_items), derived(channel.lines)
        self._unit = math.gcd(channel.item_bits, shape.word_bits)
        self._item_units, self._word_units = channel.item_bits // self._unit, shape.word_bits // self._unit
        super().__init__(members | {"finished": Out(1)})

    def _requests(self, m: Module, request: stream.Interface) -> Value:
        """Step `request` through the array by chunks. Returns whether any is left."""
        bits = exact_log2(self._shape.longest)
        chunk, over = Signal(max(len(self._bytes) - bits, 0) + 1), Signal()
        final = chunk == self._bytes[bits:]
        m.d.comb += [
            request.payload.address.eq(self._address + chunk.shift_left(bits)),
            request.payload.length.eq(Mux(final, self._bytes[:bits], self._shape.longest)),
        ]
        with m.If(fired(request)):
            m.d.sync += [chunk.eq(chunk + 1), over.eq(final)]
        return ~over & ~(final & (self._bytes[:bits] == 0))

    def _beats(self, m: Module, step: Value) -> tuple[Value, Value, Value, Value]:
        """Count beats. Returns this beat's items, whether it is a line's last or the very first, and the end."""
        lanes = self._channel.port.lanes
        left, line = Signal(len(self._line_items) + 1), Signal(len(self._lines))
        loaded, first, over, last = Signal(), Signal(init=1), Signal(), Signal()
        items = Signal(range(lanes + 1))
        m.d.comb += [last.eq(left <= lanes), items.eq(Mux(last, left, lanes) if lanes > 1 else 1)]
        with m.If(~loaded):
            m.d.sync += [loaded.eq(1), left.eq(self._line_items), line.eq(self._lines)]
        with m.Elif(step):
            m.d.sync += [first.eq(0), left.eq(Mux(last, self._line_items, left - lanes))]
            with m.If(last):
                m.d.sync += [line.eq(line - 1), over.eq(line == 1)]
        return items, last, first, over


class Reader(_Engine):
    """Reads an array and gives it as beats. It asks for a chunk only when its FIFO has room for it."""

    def __init__(self, channel: Channel, shape: PortShape, derived: Derived) -> None:
        members = {"port": Out(read_port(shape)), "o": Out(stream.Signature(channel.port.layout))}
        super().__init__(channel, shape, derived, members)

    def elaborate(self, platform: None) -> Module:
        m, port, request = Module(), self._channel.port, self.port.request
        m.submodules.words = words = Fifo(self._shape.word, 2 * CHUNK_WORDS + 1)
        m.submodules.regroup = regroup = Regroup(self._unit, self._word_units, self._item_units * port.lanes)
        m.submodules.beats = skid = Skid(port.layout)
        wiring.connect(m, wiring.flipped(self.port.data), words.i)
        wiring.connect(m, skid.o, wiring.flipped(self.o))

        ahead = Signal(range(3))
        m.d.sync += ahead.eq(ahead + fired(request) - (fired(words.o) & words.o.payload.last))
        m.d.comb += request.valid.eq(self._requests(m, request) & (ahead != 2))

        items, last, first, over = self._beats(m, fired(skid.i))
        units, beat, size = items * self._item_units, skid.i.payload, self._channel.tensor.type.width
        stored = [regroup.o.word_select(n, size) for n in range(port.lanes * port.type.words)]
        m.d.comb += [
            words.o.ready.eq(regroup.room),
            regroup.i.eq(words.o.payload.data),
            regroup.push.eq(Mux(fired(words.o), self._word_units, 0)),
            skid.i.valid.eq(~over & (regroup.level != 0) & (regroup.level >= units)),
            regroup.pop.eq(Mux(fired(skid.i), units, 0)),
            beat.data.eq(Cat(word[: port.type.width] for word in stored)),
            beat.last.eq(last),
            self.finished.eq(over),
        ]
        if port.lanes > 1:
            m.d.comb += beat.keep.eq(Cat(items > lane for lane in range(port.lanes)))
        if port.video:
            m.d.comb += beat.first.eq(first)
        return m


class Writer(_Engine):
    """Stores beats as an array, a whole chunk at a time. Beats past the array's end are dropped."""

    def __init__(self, channel: Channel, shape: PortShape, derived: Derived) -> None:
        members = {"port": Out(write_port(shape)), "i": In(stream.Signature(channel.port.layout))}
        super().__init__(channel, shape, derived, members)

    def elaborate(self, platform: None) -> Module:
        m, port, request = Module(), self._channel.port, self.port.request
        m.submodules.regroup = regroup = Regroup(self._unit, self._item_units * port.lanes, self._word_units)
        m.submodules.words = words = Fifo(self._shape.word, 2 * CHUNK_WORDS + 1)
        wiring.connect(m, words.o, wiring.flipped(self.port.data))

        taken = Signal()
        items, _, _, over = self._beats(m, taken)
        raw = data.View(data.ArrayLayout(port.type.width, port.lanes * port.type.words), self.i.payload.data)
        padding = self._channel.tensor.type.width - port.type.width
        place = Signal(range(CHUNK_WORDS))
        ends = over & (regroup.level <= self._word_units)
        m.d.comb += [
            self.i.ready.eq(regroup.room | over),
            taken.eq(fired(self.i) & ~over),
            regroup.i.eq(Cat(Cat(w, Cat([w[-1] if port.type.signed else 0] * padding)) for w in raw)),
            regroup.push.eq(Mux(taken, items * self._item_units, 0)),
            words.i.valid.eq((regroup.level >= self._word_units) | (over & (regroup.level != 0))),
            words.i.payload.data.eq(regroup.o),
            words.i.payload.last.eq(ends | (place == CHUNK_WORDS - 1)),
            regroup.pop.eq(Mux(fired(words.i), Mux(ends, regroup.level, self._word_units), 0)),
        ]
        with m.If(fired(words.i)):
            m.d.sync += place.eq(place + 1)

        whole = Signal(range(5))
        m.d.sync += whole.eq(whole + (fired(words.i) & words.i.payload.last) - fired(request))
        m.d.comb += [request.valid.eq(whole != 0), self.finished.eq(~self._requests(m, request))]
        return m
