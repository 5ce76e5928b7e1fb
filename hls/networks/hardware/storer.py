"""Copies runs of the activations' RAM to memory."""

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import data
from amaranth.utils import exact_log2

from tilewright.hdl.fifo import Fifo
from tilewright.hdl.gearbox import Pack, Unpack
from tilewright.hdl.memory_port import write_port
from tilewright.hdl.streams import Stage, fired, link
from tilewright.hls.graph import Site, Stream
from tilewright.hls.networks.engine import MOST_STORES
from tilewright.hls.networks.hardware.part import Blueprint, EnginePart, Port

QUEUE = 32
"""Reads that may be on their way to the bus."""


class ActivationStorer(EnginePart):
    """Makes the stores in turn, and takes one only when it has room. A store has finished when it can be read back."""

    role = "store"

    def __init__(self, blueprint: Blueprint, words: Stream, stores: Stream) -> None:
        super().__init__("storer", blueprint, [words, stores])

    def wire(self, m: Module, site: Site, inputs: list[Port], outputs: list[Port]) -> None:
        assert self.graph.memory_ports
        (words, stores), shape, lanes = inputs, self.graph.memory_ports[1], self.engine.lanes
        port, low = write_port(shape).create(path=("port",)), exact_log2(lanes)
        site.writers.append(port)
        m.submodules.stores = queue = Fifo(stores.payload.shape(), MOST_STORES + 1)
        m.submodules.request = request = Stage(shape.request)
        m.submodules.words = read = Fifo(words.payload.shape(), QUEUE + 1)
        m.submodules.ends = ends = Fifo(data.StructLayout({"last": 1, "last_byte": low}), QUEUE + 1)
        link(m, stores, queue.i)
        link(m, words, read.i)
        link(m, request.o, port.request)

        # After a store that counts, the next waits until the bus has answered, since only then is `written` high.
        store, wanted, granted = (
            queue.o.payload,
            site.feedback("store_read", self.blueprint.request),
            site.feedback("store_reads", 1),
        )
        last_byte, reading, counts = Signal.like(store.last_byte, reset_less=True), Signal(), Signal()
        address, final = Signal.like(wanted.address, reset_less=True), Signal(reset_less=True)
        m.d.comb += [
            queue.o.ready.eq(~reading & ~counts & ~request.o.valid),
            request.i.valid.eq(fired(queue.o)),
            request.i.payload.address.eq(store.to),
            request.i.payload.length.eq(store.last_byte + 1),
            wanted.valid.eq(reading & ends.i.ready),
            wanted.address.eq(address),
            ends.i.valid.eq(granted),
            ends.i.payload.eq(Cat(final, last_byte[:low])),
        ]
        with m.If(fired(queue.o)):
            m.d.sync += [reading.eq(1), counts.eq(store.counts), address.eq(store.address)]
            m.d.sync += [last_byte.eq(store.last_byte), final.eq(store.last_byte[low:] == 0)]
        with m.If(granted):
            m.d.sync += [reading.eq(~final), address.eq(address + lanes)]
            m.d.sync += [last_byte[low:].eq(last_byte[low:] - 1), final.eq(last_byte[low:] == 1)]
        answered = ~request.o.valid & ~reading & site.written
        finishes = counts & answered
        with m.If(finishes):
            m.d.sync += counts.eq(0)
        m.d.sync += site.feedback("stored", 1).eq(finishes)
        # A store is in sight, on the queue's output, 2 cycles after it was given.
        lately = Signal(2)
        m.d.sync += lately.eq(Cat(stores.valid, lately))
        m.d.comb += site.feedback("stores_idle", 1).eq(answered & ~queue.o.valid & ~lately.any())
        self._to_bus(m, read.o, ends.o, port.data, shape.word_bits)

    def _to_bus(self, m: Module, words: Port, ends: Port, bus: Port, bits: int) -> None:
        end, own = ends.payload, len(words.payload.data)
        m.d.comb += ends.ready.eq(fired(words))
        if own < bits:
            m.submodules.pack = pack = Pack(own, bits // own)
            link(m, words, pack.i, last=end.last, side=0)
            link(m, pack.o, bus)
            return
        m.submodules.unpack = unpack = Unpack(bits, own // bits)
        link(m, words, unpack.i, data=words.payload.data)
        m.d.comb += unpack.cut.eq(end.last & (unpack.place == end.last_byte[exact_log2(bits // 8) :]))
        link(m, unpack.o, bus, data=unpack.o.payload, last=unpack.cut)
