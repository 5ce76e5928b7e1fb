"""Runs the commands: asks for their bytes, and hands each word to its RAM or queue."""

from collections.abc import Mapping

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.fifo import Fifo
from tilewright.hdl.gearbox import Pack, Unpack
from tilewright.hdl.memory_port import PortShape, read_port
from tilewright.hdl.streams import fired, link, new_stream, pick
from tilewright.hls.networks import engine as e
from tilewright.hls.networks.engine import COMMAND, WORD, AddressBase, Destination, Engine

_BITS = 8 * WORD
BEAT = data.StructLayout(
    {"stores": len(Destination), "address": COMMAND["address"], "data": _BITS, "last": 3, "code": 7}
)
"""A word, with a bit set for where it goes. `last` is its last byte, and `code` the shift that goes with a scale."""
_NOTE = data.StructLayout({name: COMMAND[name] for name in ("store", "address", "last_byte")})


class CommandLoader(wiring.Component):
    """Begins with the image's first command after reset, and runs a command in 5 cycles at best. `beat` is a register.

    `ended` counts the records that have. While `yields`, activations wait, since results have their RAM's port.
    `foreign` rises on a command for another engine. Then, or with `abort`, it asks for nothing more and drops what
    arrives. `idle` is high while nothing that it asked for is on its way.
    """

    def __init__(self, engine: Engine, shape: PortShape, bases: Mapping[AddressBase, Value]) -> None:
        self.engine, self.shape, self.bases = engine, shape, bases
        inputs = {"ended": In(e.AFTER_BITS), "yields": In(1), "abort": In(1)}
        outputs = {"beat": Out(BEAT), "foreign": Out(1), "idle": Out(1)}
        super().__init__({"port": Out(read_port(shape)), **inputs, **outputs})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        m.submodules.notes = notes = Fifo(_NOTE, 17)
        stops = self.abort | self.foreign
        self._ask(m, notes.i, stops)
        finishes = self._deliver(m, notes.o, stops)
        waiting = Signal(range(notes.depth + 2))
        m.d.sync += waiting.eq(waiting + fired(notes.i) - finishes)
        m.d.comb += self.idle.eq((waiting == 0) & ~notes.i.valid)
        return m

    def _ask(self, m: Module, notes: stream.Interface, stops: Value) -> None:
        m.submodules.commands = queue = Fifo(_BITS, 2 * e.COMMANDS_AT_ONCE * e.COMMAND_BYTES // WORD + 1)
        m.d.comb += [
            queue.i.valid.eq(self.beat.stores[Destination.COMMANDS]),
            queue.i.payload.eq(self.beat.data),
        ]
        layout, request = data.StructLayout(COMMAND), self.port.request
        first = layout.const(
            {"tag": self.engine.tag, "store": Destination.COMMANDS, "last_byte": e.COMMAND_BYTES - 1}
        )
        words, due = Signal(2 * _BITS, init=first.as_bits()), Signal()
        command = layout(words[: layout.size])
        base = Signal(self.shape.address_bits, reset_less=True)
        m.d.sync += [
            due.eq(self.ended >= command.after),
            base.eq(pick([self.bases[n] for n in AddressBase], command.origin)),
        ]
        m.d.comb += [notes.payload[name].eq(command[name]) for name, _ in _NOTE]
        with m.If(request.ready):
            m.d.sync += request.valid.eq(0)
        with m.If(fired(queue.o)):
            m.d.sync += words.eq(Cat(words[_BITS:], queue.o.payload))
        with m.FSM(init="check"):
            for state, following in (("low word", "high word"), ("high word", "check")):
                with m.State(state):
                    m.d.comb += queue.o.ready.eq(1)
                    with m.If(queue.o.valid):
                        m.next = following
            with m.State("check"):
                m.d.sync += self.foreign.eq(command.tag != self.engine.tag)
                m.next = "ask"
            with m.State("ask"), m.If(due & ~request.valid & notes.ready & ~stops):
                m.d.comb += notes.valid.eq(1)
                m.d.sync += [request.valid.eq(1), request.payload.address.eq(base + command.offset)]
                m.d.sync += request.payload.length.eq(command.last_byte + 1)
                m.next = "low word"

    def _deliver(self, m: Module, notes: stream.Interface, stops: Value) -> Value:
        """Gives the signal of a command's last word."""
        beat, note, active, final = (
            self.beat,
            Signal(_NOTE, reset_less=True),
            Signal(),
            Signal(reset_less=True),
        )
        words, left = self._words(m, final), note.last_byte[3:]
        to_activations, to_scales = Signal(reset_less=True), Signal(reset_less=True)
        # Of every nine words of scales, the first holds the shifts of the other eight.
        codes, wants_codes = Signal(_BITS, reset_less=True), Signal(reset_less=True)
        moves = fired(words)
        m.d.comb += [
            words.ready.eq(active & ~(to_activations & self.yields)),
            notes.ready.eq(~active | (moves & final)),
        ]
        m.d.sync += [
            beat.stores.eq(
                Cat(moves & ~stops & ~wants_codes & (note.store == store) for store in Destination)
            ),
            beat.address.eq(note.address),
            beat.data.eq(words.payload),
            beat.last.eq(Mux(final, note.last_byte[:3], WORD - 1)),
            beat.code.eq(codes),
        ]
        with m.If(moves):
            m.d.sync += [
                left.eq(left - 1),
                final.eq(left == 1),
                codes.eq(Mux(wants_codes, words.payload, codes >> 8)),
            ]
            m.d.sync += note.address.eq(note.address + Mux(to_activations, WORD, ~wants_codes))
            m.d.sync += wants_codes.eq(to_scales & ~wants_codes & note.address[:3].all())
        with m.If(notes.ready):
            scales = notes.payload.store == Destination.SCALES
            m.d.sync += [
                active.eq(notes.valid),
                note.eq(notes.payload),
                final.eq(notes.payload.last_byte[3:] == 0),
            ]
            m.d.sync += [
                to_activations.eq(notes.payload.store == Destination.ACTIVATIONS),
                to_scales.eq(scales),
            ]
            m.d.sync += wants_codes.eq(scales)
        return moves & final

    def _words(self, m: Module, final: Value) -> stream.Interface:
        """The bus's words as the engine's."""
        bus, given, words = self.shape.word_bits, self.port.data, new_stream(_BITS, "words")
        if bus < _BITS:
            m.submodules.pack = pack = Pack(bus, _BITS // bus)
            link(m, given, pack.i, side=0)
            given = pack.o
        m.submodules.unpack = unpack = Unpack(_BITS, max(bus // _BITS, 1))
        link(m, given, unpack.i, data=given.payload.data)
        link(m, unpack.o, words)
        m.d.comb += unpack.cut.eq(final)
        return words
