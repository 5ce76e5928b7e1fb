"""On-chip memory that the design's AXI master and the bridge share."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In
from amaranth.utils import exact_log2

from tilewright.hdl.streams import Skid, delayer
from tilewright.soc.board.bridge import ACCESS

_DECODE_ERROR = 3


class MemorySpace(wiring.Component):
    """`size` bytes from address 0, a power of two, in a RAM of one port with the `ram_style` `style`.

    It moves one beat a clock: the bridge's first, then a write, then a read. A burst past the end gets DECERR. All
    stops while read data waits, which is safe since a design asks only for what it has room for.
    """

    def __init__(self, bus: wiring.Signature, size: int, style: str) -> None:
        self._size, self._style = size, style
        super().__init__({"access": In(ACCESS), "bus": In(bus)})

    def elaborate(self, platform: None) -> Module:
        m, access, bus = Module(), self.access, self.bus
        word = len(bus.wstrb)
        low, high = exact_log2(word), exact_log2(self._size)
        style = {"ram_style": self._style}
        m.submodules.ram = ram = Memory(shape=8 * word, depth=self._size // word, init=[], attrs=style)
        m.submodules.beats = beats = Skid(data.StructLayout({"data": 8 * word, "last": 1, "outside": 1}))
        advance, later = beats.i.ready, delayer(m, beats.i.ready)

        hosting, writing, reading = Signal(), Signal(), Signal()
        write_at, read_at = (
            Signal(high - low, name=name, reset_less=True) for name in ("write_at", "read_at")
        )
        write_outside, read_outside = Signal(reset_less=True), Signal(reset_less=True)
        left = Signal(8, reset_less=True)
        writes, reads = bus.wvalid & bus.wready, Signal()
        m.d.comb += [
            bus.awready.eq(~writing & ~bus.bvalid),
            bus.wready.eq(advance & writing & ~hosting),
            bus.bresp.eq(Mux(write_outside, _DECODE_ERROR, 0)),
            bus.arready.eq(~reading),
            reads.eq(advance & reading & ~hosting & ~writes),
        ]
        m.d.sync += [hosting.eq(access.asks | hosting & ~advance), bus.bvalid.eq(bus.bvalid & ~bus.bready)]
        with m.If(bus.awvalid & bus.awready):
            m.d.sync += [
                writing.eq(1),
                write_at.eq(bus.awaddr[low:]),
                write_outside.eq(bus.awaddr[high:].any()),
            ]
        with m.If(writes):
            m.d.sync += [write_at.eq(write_at + 1), writing.eq(~bus.wlast), bus.bvalid.eq(bus.wlast)]
        with m.If(bus.arvalid & bus.arready):
            m.d.sync += [
                reading.eq(1),
                read_at.eq(bus.araddr[low:]),
                read_outside.eq(bus.araddr[high:].any()),
            ]
            m.d.sync += left.eq(bus.arlen)
        with m.If(reads):
            m.d.sync += [read_at.eq(read_at + 1), left.eq(left - 1), reading.eq(left != 0)]

        own_byte = Cat(access.writes & (access.address[:low] == byte) for byte in range(word))
        enables, asked, served = Signal(word), Signal(2), Signal(2)
        with m.If(advance):
            m.d.sync += enables.eq(Mux(hosting, own_byte, Mux(writes & ~write_outside, bus.wstrb, 0)))
            m.d.sync += [asked.eq(Cat(reads, hosting)), served.eq(asked)]
        address = later(Mux(hosting, access.address[low:high], Mux(writes, write_at, read_at)), "address")
        write, read = ram.write_port(granularity=8), ram.read_port()
        m.d.comb += [
            write.addr.eq(address),
            write.data.eq(later(Mux(hosting, access.data.replicate(word), bus.wdata), "written")),
            write.en.eq(Mux(advance, enables, 0)),
            read.addr.eq(address),
            read.en.eq(advance & ~enables.any()),
            beats.i.valid.eq(served[0]),
            beats.i.payload.eq(
                Cat(read.data, later(later(Cat(left == 0, read_outside), "asking"), "reading"))
            ),
            beats.o.ready.eq(bus.rready),
            bus.rvalid.eq(beats.o.valid),
            bus.rdata.eq(beats.o.payload.data),
            bus.rlast.eq(beats.o.payload.last),
            bus.rresp.eq(Mux(beats.o.payload.outside, _DECODE_ERROR, 0)),
        ]
        m.d.sync += [
            access.answers.eq(served[1] & advance),
            access.answer.eq(read.data.word_select(access.address[:low], 8)),
        ]
        return m
