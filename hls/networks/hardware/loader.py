"""Runs the commands: asks for their bytes, and hands each word to its RAM or queue."""

from collections.abc import Iterable, Sequence

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.utils import exact_log2

from tilewright.hdl.dma import ROWS_IN_FLIGHT, tagged_port
from tilewright.hdl.fifo import Fifo
from tilewright.hdl.gearbox import Pack, Unpack
from tilewright.hdl.memory_port import PortShape
from tilewright.hdl.streams import Stage, fired, link, new_stream
from tilewright.hdl.words import lanes_of
from tilewright.hls.graph import Site
from tilewright.hls.graph.node import MemoryUse
from tilewright.hls.networks import engine as e
from tilewright.hls.networks.engine import COMMAND, WORD, CommandKind
from tilewright.hls.networks.hardware.fetcher import NOTE, CommandFetcher
from tilewright.hls.networks.hardware.part import Blueprint, EnginePart, Port, delayed, give
from tilewright.hls.values.expr import Expr, Register
from tilewright.hls.values.tensor import Tensor


class CommandLoader(EnginePart):
    """Its outputs are the weights, the activations, the scales and tables, the records, and the stores to make.

    Activations wait while results have their RAM's port. After a bus error, or a command for another engine, it asks
    for nothing more and drops what arrives. `tensors` are in the order of a command's `base`.
    """

    role = "load"

    def __init__(
        self,
        blueprint: Blueprint,
        memory: MemoryUse,
        tensors: Sequence[Tensor],
        batch: Register,
        resume: Expr,
    ) -> None:
        address, word = {"address": COMMAND["address"]}, blueprint.activation_word
        super().__init__(
            "loader",
            blueprint,
            [],
            address | {"data": 9 * blueprint.weight_word},
            {"address": blueprint.engine.address_bits, "data": 8 * word, "last": exact_log2(word)},
            address | {"data": 8 * WORD, "kind": COMMAND["kind"]},
            {"data": 8 * WORD, "last": 1},
            address | {"to": tensors[0].address.type.width, "last_byte": COMMAND["last_byte"], "counts": 1},
        )
        self.memory, self.tensors, self.batch, self.resume = memory, tensors, batch, resume

    def expressions(self) -> Iterable[Expr]:
        strides = (each.strides[0] for each in self.tensors[e.FIRST_DATA :])
        return [self.batch, *(each.address for each in self.tensors), *strides, self.resume]

    def wire(self, m: Module, site: Site, inputs: list[Port], outputs: list[Port]) -> None:
        assert self.graph.memory_ports
        shape, (*loaded, stores) = self.graph.memory_ports[0], outputs
        port = tagged_port(shape, 0).create(path=("port",))
        site.readers.append((0, port))
        bases = [site.value(each.address) for each in self.tensors]
        strides = [site.value(each.strides[0]) for each in self.tensors[e.FIRST_DATA :]]
        m.submodules.fetcher = fetcher = CommandFetcher(
            self.engine, site.value(self.batch), site.value(self.resume), bases, strides
        )
        m.submodules.notes = notes = Fifo(NOTE, ROWS_IN_FLIGHT)
        request = port.request

        issued, stops = fetcher.o.payload, site.failed | fetcher.foreign
        m.d.comb += [
            fetcher.abort.eq(site.failed),
            fetcher.ended.eq(site.feedback("ended", 1)),
            fetcher.stored.eq(site.feedback("stored", 1)),
            fetcher.o.ready.eq(Mux(issued.stores, stores.ready, notes.i.ready & request.ready)),
            notes.i.valid.eq(fired(request)),
            notes.i.payload.eq(issued.note),
            request.valid.eq(fetcher.o.valid & ~issued.stores & notes.i.ready),
            request.payload.address.eq(issued.to),
            request.payload.length.eq(issued.note.last_byte + 1),
        ]
        fields = {"address": issued.note.address, "last_byte": issued.note.last_byte}
        give(m, stores, fetcher.o.valid & issued.stores, to=issued.to, counts=issued.counts, **fields)

        finishes = self._deliver(m, self._words(m, shape, port.data), notes.o, stops, fetcher, loaded)
        waiting = Signal(range(ROWS_IN_FLIGHT + 2))
        m.d.sync += waiting.eq(waiting + notes.i.valid - finishes)
        quiet = delayed(
            m, (waiting == 0) & fetcher.halted & site.feedback("stores_idle", 1), 1, "quiet", reset=True
        )
        site.finished.append(quiet & ~fetcher.foreign)
        site.refuses.append(quiet & fetcher.foreign)

    def _words(self, m: Module, shape: PortShape, given: Port) -> Port:
        """The bus's words, with those of a narrow bus in pairs."""
        words = new_stream(max(shape.word_bits, 8 * WORD), "words")
        if shape.word_bits < 8 * WORD:
            m.submodules.pack = pack = Pack(shape.word_bits, 8 * WORD // shape.word_bits)
            link(m, given, pack.i, side=0)
            given = pack.o
        link(m, given, words, data=given.payload.data)
        return words

    def _deliver(
        self, m: Module, words: Port, notes: Port, stops: Value, fetcher: CommandFetcher, outputs: list[Port]
    ) -> Value:
        """Cuts the words into pieces for each RAM. Gives the signal of a command's last piece."""
        weights, activations, constants, records = outputs
        sizes = {
            "weights": self.blueprint.weight_word,
            "activations": self.blueprint.activation_word,
            "rest": WORD,
        }
        note, final = Signal(NOTE, reset_less=True), Signal(reset_less=True)
        left = Signal(COMMAND["last_byte"] - exact_log2(WORD), reset_less=True)
        ways, pieces = Signal(data.StructLayout(dict.fromkeys(sizes, 1))), {}
        m.submodules.loaded = loaded = Stage(activations.payload.shape())
        link(m, loaded.o, activations)
        moves = words.valid & (ways.weights | ways.rest | (ways.activations & loaded.i.ready))
        m.d.comb += notes.ready.eq(~ways.as_value().any() | (moves & final))
        with m.If(moves):
            m.d.sync += [left.eq(left - 1), final.eq(left == 1)]
        for name, size in sizes.items():
            m.submodules[f"{name}_pieces"] = unpack = Unpack(8 * size, len(words.payload) // (8 * size))
            m.d.comb += [unpack.i.valid.eq(moves & ways[name]), unpack.i.payload.eq(words.payload)]
            m.d.comb += [unpack.cut.eq(final), unpack.o.ready.eq(1)]
            pieces[name] = unpack.o
            with m.If(moves & ways[name]):
                m.d.comb += words.ready.eq(unpack.final)
                m.d.sync += note.address.eq(note.address + size)
        with m.If(notes.ready):
            m.d.sync += note.eq(notes.payload)
            chosen = [notes.payload.kind == kind for kind in (CommandKind.WEIGHTS, CommandKind.ACTIVATIONS)]
            for (name, size), applies in zip(sizes.items(), [*chosen, ~Cat(chosen).any()], strict=True):
                more = notes.payload.last_byte[exact_log2(size) :]
                m.d.sync += ways[name].eq(notes.valid & applies)
                with m.If(applies):
                    m.d.sync += [left.eq(more), final.eq(more == 0)]

        m.d.comb += [
            loaded.i.valid.eq(words.valid & ways.activations),
            loaded.i.payload.address.eq(note.address),
            loaded.i.payload.data.eq(pieces["activations"].payload),
            loaded.i.payload.last.eq(note.last_byte | ~final.replicate(len(note.last_byte))),
        ]
        last, word = delayed(m, note, 1, "note"), delayed(m, pieces["rest"].payload, 1, "word")
        raw = delayed(m, pieces["weights"].payload, 1, "raw")
        centred = Cat((byte.as_signed() - last.zero.as_signed())[:9] for byte in lanes_of(raw, 8))
        give(
            m,
            weights,
            delayed(m, pieces["weights"].valid, 2, "weighs", reset=True),
            address=delayed(m, last.address, 1, "weights_at"),
            data=delayed(m, centred, 1, "centred"),
        )
        arrives = delayed(m, pieces["rest"].valid & ~stops, 1, "arrives", reset=True)
        give(m, constants, arrives, address=last.address, data=word, kind=last.kind)
        give(
            m,
            records,
            arrives & (last.kind == CommandKind.RECORD),
            data=word,
            last=delayed(m, final, 1, "final"),
        )
        m.d.comb += [
            fetcher.i.valid.eq(arrives & (last.kind == CommandKind.COMMANDS)),
            fetcher.i.payload.eq(word),
        ]
        return moves & final
