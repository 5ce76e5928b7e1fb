"""What the bridge reaches beside memory: the registers, the streams' queues, and the system's own state."""

from collections.abc import Sequence

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.fifo import Fifo
from tilewright.hdl.streams import fired
from tilewright.soc.axi.signals import lite_signature
from tilewright.soc.board.bridge import ACCESS
from tilewright.soc.streams import AxiStreamPort


class RegisterSpace(wiring.Component):
    """A word is read with its first byte, and written with its last."""

    def __init__(self) -> None:
        super().__init__({"access": In(ACCESS), "bus": Out(lite_signature())})

    def elaborate(self, platform: None) -> Module:
        m, access, bus = Module(), self.access, self.bus
        word, place = Signal(32, reset_less=True), access.address[:2]
        on_bus = place == Mux(access.writes, 3, 0)
        m.d.comb += [field.eq(Cat(Const(0, 2), access.address[2:])) for field in (bus.awaddr, bus.araddr)]
        m.d.comb += [bus.wdata.eq(word), bus.wstrb.eq(-1), bus.bready.eq(1), bus.rready.eq(1)]
        m.d.comb += access.answer.eq(word[:8])
        m.d.sync += access.answers.eq(access.asks & ~on_bus | bus.bvalid | bus.rvalid)
        for channel, writes in [("aw", 1), ("w", 1), ("ar", 0)]:
            valid, ready = getattr(bus, f"{channel}valid"), getattr(bus, f"{channel}ready")
            m.d.sync += valid.eq(valid & ~ready | access.asks & on_bus & (access.writes == writes))
        with m.If(access.asks):
            m.d.sync += word.eq(Cat(word[8:], access.data))
        with m.If(bus.rvalid):
            m.d.sync += word.eq(bus.rdata)
        return m


def record_bytes(axis: AxiStreamPort) -> int:
    """A beat on the link is `tdata`, and then in whole bytes `tlast`, `tuser` and a bit for each live lane."""
    return axis.beat_bytes + -(-(2 + axis.port.lanes) // 8)


class StreamSpace(wiring.Component):
    """A queue of `depth` bytes between the bridge and one stream port. `level` counts them, and `moves` shows each.

    The host keeps to the level: a byte for a full queue is lost, and one from an empty queue is junk.
    """

    def __init__(self, axis: AxiStreamPort, depth: int) -> None:
        self._axis, self._depth = axis, depth
        bus = (Out if axis.is_input else In)(axis.signature)
        super().__init__({"access": In(ACCESS), "bus": bus, "level": Out(range(depth + 2)), "moves": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m, access, bus, axis = Module(), self.access, self.bus, self._axis
        m.submodules.queue = queue = Fifo(8, self._depth + 1)
        size, lanes = record_bytes(axis), axis.port.lanes
        record, count, held = Signal(8 * size, reset_less=True), Signal(range(size)), Signal()
        data, flags = record[: len(bus.tdata)], record[len(bus.tdata) :]
        push, pop = fired(queue.i), fired(queue.o)
        m.d.sync += [access.answers.eq(access.asks), self.moves.eq(push | pop)]
        with m.If(push != pop):
            m.d.sync += self.level.eq(self.level + Mux(pop, -1, 1))
        with m.If(pop if axis.is_input else push):
            m.d.sync += [record.eq(Cat(record[8:], queue.o.payload)), count.eq(count + 1)]
            with m.If(count == size - 1):
                m.d.sync += [count.eq(0), held.eq(~held)]
        if axis.is_input:
            m.d.comb += [
                queue.i.valid.eq(access.asks),
                queue.i.payload.eq(access.data),
                queue.o.ready.eq(~held),
            ]
            m.d.comb += [bus.tvalid.eq(held), bus.tdata.eq(data), bus.tlast.eq(flags[0])]
            m.d.comb += [bus.tuser.eq(flags[1])] if axis.port.video else []
            m.d.comb += [bus.tkeep.eq(Cat(flags[2 + lane] for lane in axis.byte_lanes))] if lanes > 1 else []
            with m.If(bus.tvalid & bus.tready):
                m.d.sync += held.eq(0)
            return m
        m.d.comb += [queue.i.valid.eq(held), queue.i.payload.eq(record), bus.tready.eq(~held)]
        m.d.comb += [queue.o.ready.eq(access.answers), access.answer.eq(queue.o.payload)]
        live = bus.tkeep[:: axis.item_bits // 8] if lanes > 1 else Const(1)
        user = bus.tuser if axis.port.video else Const(0, 1)
        with m.If(bus.tvalid & bus.tready):
            m.d.sync += [held.eq(1), record.eq(Cat(bus.tdata, bus.tlast, user, live))]
        return m


def add_status(
    m: Module, access: wiring.PureInterface, identity: int, queues: Sequence[StreamSpace], patience: int
) -> Value:
    """Answer `access` with the system's state, and return a pulse for each write.

    Bytes 0 to 3 are `identity`. Byte 4 says that no queue has moved for `patience` cycles, a power of two, and two
    bytes follow for each queue's level. They are of one moment, that of the read of byte 4.
    """
    rest, reset = Signal(patience.bit_length()), Signal()
    with m.If(Cat(queue.moves for queue in queues).any() | reset):
        m.d.sync += rest.eq(0)
    with m.Elif(~rest[-1]):
        m.d.sync += rest.eq(rest + 1)
    fields = [Const(identity, 32), Signal(8, name="quiet", reset_less=True)]
    fields += [Signal(16, name="level", reset_less=True) for _ in queues]
    place = access.address[: (len(Cat(fields)) // 8).bit_length()]
    with m.If(access.asks & (place == 4)):
        now = [rest[-1], *(queue.level for queue in queues)]
        m.d.sync += [field.eq(value) for field, value in zip(fields[1:], now, strict=True)]
    m.d.sync += [access.answers.eq(access.asks), reset.eq(access.asks & access.writes)]
    m.d.comb += access.answer.eq(Cat(fields).word_select(place, 8))
    return reset
