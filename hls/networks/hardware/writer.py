"""Stores a record's results, on chip or in memory."""

from collections.abc import Mapping

from amaranth.hdl import Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.byte_ram import write_layout
from tilewright.hdl.fifo import Fifo
from tilewright.hdl.gearbox import Pack, Unpack
from tilewright.hdl.memory_port import PortShape, write_port
from tilewright.hdl.pattern import AddressGenerator, TripCount, Walker, all_set
from tilewright.hdl.streams import Skid, fired, link
from tilewright.hls.networks.engine import OFFSET_BITS, WORD, AddressBase, Engine

_BITS = 8 * WORD
_PIECE = data.StructLayout({"data": _BITS, "last": 1, "short": 1})
"""A word of a run. A `short` one has only its low half."""


class Writer(wiring.Component):
    """Takes `words` at any time; `room` is high while `in_flight` more would fit. A word leaves in each clock.

    `writes` and `write` are registers. `finished` is high, until `running` falls, once every result is on its way
    to the chip, or the socket has taken the last request.
    """

    def __init__(
        self,
        engine: Engine,
        shape: PortShape,
        record: data.View,
        bases: Mapping[AddressBase, Value],
        in_flight: int,
    ) -> None:
        self.shape, self.record, self.bases, self.half = shape, record, bases, 1 << in_flight.bit_length()
        on_chip = {"writes": Out(1), "write": Out(write_layout(engine.activation_bytes, WORD))}
        control = {"running": In(1), "room": Out(1), "finished": Out(1)}
        super().__init__(
            {"words": In(stream.Signature(_BITS)), **control, **on_chip, "port": Out(write_port(shape))}
        )

    def elaborate(self, platform: None) -> Module:
        m, record = Module(), self.record
        m.submodules.queue = queue = Fifo(_BITS, 2 * self.half + 1)
        link(m, self.words, queue.i)
        level = Signal(range(2 * self.half + 2))
        m.d.sync += [level.eq(level + self.words.valid - fired(queue.o)), self.room.eq(level < self.half)]

        last_word, last_byte = record.last_out_byte[3:], record.last_out_byte[:3]
        runs = Walker([TripCount.to(last) for last in (record.last_out_row, record.last_out_run, last_word)])
        steps = [record.out_row_step, record.out_run_step, WORD]
        place = AddressGenerator(OFFSET_BITS, record.out, steps, runs.flags)
        m.submodules.runs, m.submodules.place = (ResetInserter(~self.running)(each) for each in (runs, place))
        m.submodules.requests = requests = Skid(self.shape.request)
        m.submodules.pieces = pieces = Fifo(_PIECE, 17)
        wiring.connect(m, requests.o, wiring.flipped(self.port.request))
        begins, ends, to_memory, all_taken = Signal(init=1), runs.flags[-1], Signal(), Signal()
        base, length = (
            Signal(self.shape.address_bits, reset_less=True),
            Signal.like(requests.i.payload.length),
        )
        moves = fired(queue.o)
        m.d.comb += [
            queue.o.ready.eq(pieces.i.ready & requests.i.ready),
            runs.step.eq(moves),
            place.step.eq(moves),
            requests.i.valid.eq(moves & to_memory & begins),
            requests.i.payload.address.eq(base + place.address),
            requests.i.payload.length.eq(length),
            pieces.i.valid.eq(moves & to_memory),
            pieces.i.payload.data.eq(queue.o.payload),
            pieces.i.payload.last.eq(ends),
            pieces.i.payload.short.eq(ends & ~last_byte[2]),
        ]
        m.d.sync += [
            to_memory.eq(record.out_origin.any()),
            base.eq(
                Mux(
                    record.out_origin == AddressBase.Y,
                    self.bases[AddressBase.Y],
                    self.bases[AddressBase.SCRATCH],
                )
            ),
            length.eq(record.last_out_byte + 1),
            self.writes.eq(moves & ~to_memory),
            self.write.address.eq(place.address),
            self.write.data.eq(queue.o.payload),
            self.write.last.eq(Mux(ends, last_byte, WORD - 1)),
            all_taken.eq(self.running & (all_taken | (moves & all_set(runs.flags)))),
        ]
        with m.If(moves):
            m.d.sync += begins.eq(ends)
        self._to_bus(m, pieces.o)
        m.d.comb += self.finished.eq(all_taken & ~requests.o.valid)
        return m

    def _to_bus(self, m: Module, pieces: stream.Interface) -> None:
        bus, words = self.shape.word_bits, self.port.data
        if bus < _BITS:
            m.submodules.halves = halves = Unpack(bus, 2)
            link(m, pieces, halves.i, data=pieces.payload.data)
            link(m, halves.o, words, data=halves.o.payload, last=pieces.payload.last & halves.final)
            m.d.comb += halves.cut.eq(pieces.payload.short)
        elif bus > _BITS:
            m.submodules.pack = pack = Pack(_BITS, bus // _BITS)
            link(m, pieces, pack.i, side=0)
            link(m, pack.o, words)
        else:
            link(m, pieces, words)
