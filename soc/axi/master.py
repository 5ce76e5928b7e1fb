"""The AXI4 master: a core's read and write ports on the bus."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.fifo import LutFifo
from tilewright.hdl.memory_port import PortShape, read_port, write_port
from tilewright.hdl.streams import Skid, Stage, fired
from tilewright.hdl.words import funnel
from tilewright.soc.axi.bursts import Splitter
from tilewright.soc.axi.signals import AxiOptions, master_signature

_INCREMENTING = 1


class Master(wiring.Component):
    """`read` and `write` face the core, and `axi` the bus. Every bus output is a register or a constant, or with
    `lut_ram` the word of a distributed RAM that a register points to.

    `read_error` and `write_error` pulse on an error response. While `suppress` is high, words go out with no
    strobes, so a job drains and changes nothing more. `idle` is high when every burst has been answered,
    and `written` when every write has.

    Timing, with no stalls. A request takes `beats` = ceil((address % word + length) / word) cycles of its data
    channel, at least 2 from one request to the next, and there is no gap between requests or bursts. So an
    unaligned request costs one cycle more than its words only if it spills into one more beat.

    Read: a request taken in cycle t has AR in t + 2. Word i is offered 1 cycle after beat i if the granule is a
    whole word, and otherwise 3 cycles after. Eight bursts of n beats take at least latency + n cycles.

    Write: a request taken in cycle t has AW in t + 2, and its first word can be taken in t + 3. A word is on W
    1 cycle after it is taken. The master is idle in the cycle after the last response.
    """

    def __init__(self, read: PortShape, write: PortShape, address_bits: int, options: AxiOptions) -> None:
        if read.word_bits != write.word_bits:
            raise ValueError(f"Ports must have one width, not {read.word_bits} and {write.word_bits} bits")
        self._read, self._write, self._options = read, write, options
        super().__init__(
            {
                "read": In(read_port(read)),
                "write": In(write_port(write)),
                "axi": Out(master_signature(address_bits, read.word_bits, options.id_bits)),
                "suppress": In(1),
                "read_error": Out(1),
                "write_error": Out(1),
                "idle": Out(1),
                "written": Out(1),
            }
        )

    def elaborate(self, platform: None) -> Module:
        m = Module()
        axi = self.axi
        reads = self._address_channel(m, "ar", self._read, self.read)
        writes = self._address_channel(m, "aw", self._write, self.write)
        self._read_data(m, reads)
        self._write_data(m, writes)
        m.d.comb += [
            axi.bready.eq(1),
            reads.retire.eq(axi.rvalid & axi.rready & axi.rlast),
            writes.retire.eq(axi.bvalid),
            self.read_error.eq(axi.rvalid & axi.rresp[1]),
            self.write_error.eq(axi.bvalid & axi.bresp[1]),
            self.idle.eq(reads.idle & writes.idle),
            self.written.eq(writes.idle),
        ]
        return m

    def _address_channel(
        self, m: Module, name: str, shape: PortShape, port: wiring.PureInterface
    ) -> Splitter:
        m.submodules[name] = splitter = Splitter(shape, self._options.max_burst)
        wiring.connect(m, wiring.flipped(port.request), splitter.request)
        burst = splitter.burst
        fields = {"addr": burst.payload.addr, "len": burst.payload.len, "valid": burst.valid}
        fields |= {"size": exact_log2(shape.word_bits // 8), "burst": _INCREMENTING}
        fields |= {"cache": self._options.axcache, "id": 0, "lock": 0, "prot": self._options.axprot}
        m.d.comb += [getattr(self.axi, name + field).eq(value) for field, value in fields.items()]
        m.d.comb += burst.ready.eq(getattr(self.axi, f"{name}ready"))
        return splitter

    def _read_data(self, m: Module, splitter: Splitter) -> None:
        axi, shape, words = self.axi, self._read, self.read.data
        m.submodules.r = skid = LutFifo(shape.word, 2) if shape.lut_ram else Skid(shape.word)
        beats, note = skid.o, splitter.notes.payload
        ends = beats.payload.last & note.final
        m.d.comb += [
            skid.i.valid.eq(axi.rvalid),
            skid.i.payload.data.eq(axi.rdata),
            skid.i.payload.last.eq(axi.rlast),
            axi.rready.eq(skid.i.ready),
            splitter.notes.ready.eq(fired(beats) & beats.payload.last),
        ]
        if not len(note.head):
            m.d.comb += [words.valid.eq(beats.valid), beats.ready.eq(words.ready)]
            m.d.comb += [words.payload.data.eq(beats.payload.data), words.payload.last.eq(ends)]
            return

        # Each beat waits in `held` for the next, which has the rest of its word. A request's last beat has
        # no next: it leaves alone, or is dropped if the request spilled and so is complete already.
        m.submodules.aligned = out = LutFifo(shape.word, 2) if shape.lut_ram else Stage(shape.word)
        wiring.connect(m, out.o, wiring.flipped(words))
        held = Signal(shape.word_bits, reset_less=True)
        head = Signal(len(note.head), reset_less=True)
        awaits_next, leaves_alone = Signal(), Signal()
        m.d.comb += [
            beats.ready.eq(out.i.ready),
            out.i.valid.eq(leaves_alone | (awaits_next & beats.valid)),
            out.i.payload.data.eq(
                funnel(Cat(held, beats.payload.data), head, 8 * shape.granule, shape.word_bits)
            ),
            out.i.payload.last.eq(leaves_alone | (ends & note.spills)),
        ]
        with m.If(fired(beats)):
            m.d.sync += [held.eq(beats.payload.data), head.eq(note.head)]
            m.d.sync += [awaits_next.eq(~ends), leaves_alone.eq(ends & ~note.spills)]
        with m.Elif(out.i.ready):
            m.d.sync += leaves_alone.eq(0)

    def _write_data(self, m: Module, splitter: Splitter) -> None:
        axi, shape, words = self.axi, self._write, self.write.data
        granule_bits = 8 * shape.granule
        granules = shape.word_bits // granule_bits
        beat = data.StructLayout({"data": shape.word_bits, "live": granules, "last": 1})
        m.submodules.w = skid = LutFifo(beat, 2) if shape.lut_ram else Skid(beat)
        beats, notes, note = skid.i, splitter.notes, splitter.notes.payload

        previous = Signal(shape.word_bits - granule_bits, reset_less=True)
        sent = Signal(len(note.len))
        begins, spilling, ends = Signal(init=1), Signal(), Signal()
        live = Cat(
            ~self.suppress & (~begins | (note.head <= index)) & (~ends | (note.tail >= index))
            for index in range(granules)
        )
        shifted = funnel(Cat(previous, words.payload.data), ~note.head, granule_bits, shape.word_bits)
        m.d.comb += [
            ends.eq(spilling | (words.payload.last & ~note.spills)),
            words.ready.eq(notes.valid & beats.ready & ~spilling),
            beats.valid.eq(notes.valid & (words.valid | spilling)),
            beats.payload.data.eq(shifted & _widen(live, granule_bits)),
            beats.payload.live.eq(live),
            beats.payload.last.eq(sent == note.len),
            notes.ready.eq(fired(beats) & beats.payload.last),
            axi.wvalid.eq(skid.o.valid),
            axi.wdata.eq(skid.o.payload.data),
            axi.wstrb.eq(_widen(skid.o.payload.live, shape.granule)),
            axi.wlast.eq(skid.o.payload.last),
            skid.o.ready.eq(axi.wready),
        ]
        with m.If(fired(beats)):
            m.d.sync += [
                previous.eq(words.payload.data[granule_bits:]),
                sent.eq(Mux(beats.payload.last, 0, sent + 1)),
                begins.eq(ends),
                spilling.eq(~spilling & words.payload.last & note.spills if granules > 1 else Const(0)),
            ]


def _widen(flags: Value, times: int) -> Value:
    return Cat(flag.replicate(times) for flag in flags)
