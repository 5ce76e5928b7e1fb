"""A core's read and write ports on ESP's DMA channels, which serve one transaction at a time."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.memory_port import PortShape, read_port, write_port
from tilewright.hdl.streams import Skid, fired
from tilewright.hdl.words import funnel


def dma_signature(bits: int) -> wiring.Signature:
    """ESP's four DMA channels, as the accelerator sees them."""
    members: dict[str, wiring.Member] = {}
    for side, flow in (("read", In), ("write", Out)):
        members |= {f"{side}_ctrl_valid": Out(1), f"{side}_ctrl_ready": In(1)}
        fields = {"index": 32, "length": 32, "size": 3, "user": 6}
        members |= {f"{side}_ctrl_data_{field}": Out(width) for field, width in fields.items()}
        members |= {f"{side}_chnl_valid": flow(1), f"{side}_chnl_ready": flow.flip()(1)}
        members |= {f"{side}_chnl_data": flow(bits)}
    return wiring.Signature(members)


class EspDma(wiring.Component):
    """Makes one burst of each request, and lets a read go first: the core asks for only as much as it has room for.

    `read` and `write` face the core, and `dma` faces ESP. `idle` is high between requests, and `writing` if the last
    was a write. A request that is taken in cycle t is on `dma` in t + 2 if it reads, and in t + 3 if it writes whole
    beats. Data then moves at a word a cycle. A write's word leaves 1 cycle after it is taken, and a read's 1 cycle
    after the beat that follows it.

    ESP has no byte strobes. So before a write that begins or ends inside a beat, that beat is read, and its
    other bytes are written back as they were.

    `read_size` and `write_size` give the size code of the elements at `address`, within the cycle. By that code ESP
    orders the bytes of a big-endian CPU, so the beats that a write reads back carry the write's.
    """

    def __init__(self, read: PortShape, write: PortShape) -> None:
        self._read, self._write = read, write
        members = {"read": In(read_port(read)), "write": In(write_port(write))}
        members |= {
            "address": Out(read.address_bits),
            "read_size": In(2),
            "write_size": In(2),
            "writing": Out(1),
        }
        super().__init__(members | {"dma": Out(dma_signature(read.word_bits)), "idle": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m, dma, bits = Module(), self.dma, self._read.word_bits
        low = exact_log2(bits // 8)
        read_low, write_low = exact_log2(self._read.granule), exact_log2(self._write.granule)
        granule_bits, granules = 8 << write_low, 1 << (low - write_low)
        m.submodules.words = words = Skid(self._read.word)
        m.submodules.beats = beats = Skid(bits)
        wiring.connect(m, words.o, wiring.flipped(self.read.data))

        # `end` is the request's last byte, counted from the start of its first beat.
        address = Signal(self._read.address_bits, reset_less=True)
        end = Signal(range(max(self._read.longest, self._write.longest) + bits // 4), reset_less=True)
        index, length = (
            Signal.like(address[low:], reset_less=True),
            Signal(len(end) - low + 1, reset_less=True),
        )
        head, tail, left = address[:low], end[:low], end[low:]
        spills, final = tail < head, left == 0
        held, before, after = (
            Signal(bits, name=name, reset_less=True) for name in ("held", "before", "after")
        )
        writing, begins = self.writing, Signal(reset_less=True)
        code = Signal(2, reset_less=True)
        m.d.comb += self.address.eq(address)

        for side in ("read", "write"):
            fields = {"index": index, "length": length, "size": code, "user": 0}
            m.d.comb += [getattr(dma, f"{side}_ctrl_data_{f}").eq(value) for f, value in fields.items()]
            with m.If(getattr(dma, f"{side}_ctrl_ready")):
                m.d.sync += getattr(dma, f"{side}_ctrl_valid").eq(0)

        incoming = self.write.data
        shifted = funnel(
            Cat(held[granule_bits:], incoming.payload.data),
            ~head[write_low:],
            granule_bits,
            self._write.word_bits,
        )
        merged = Cat(
            Mux(
                begins & (head[write_low:] > n),
                before.word_select(n, granule_bits),
                Mux(
                    final & (tail[write_low:] < n),
                    after.word_select(n, granule_bits),
                    shifted.word_select(n, granule_bits),
                ),
            )
            for n in range(granules)
        )
        m.d.comb += [
            words.i.payload.data.eq(
                funnel(
                    Cat(held, dma.read_chnl_data),
                    head[read_low:],
                    8 * self._read.granule,
                    self._read.word_bits,
                )
            ),
            beats.i.payload.eq(merged if granules > 1 else shifted),
            dma.write_chnl_valid.eq(beats.o.valid),
            dma.write_chnl_data.eq(beats.o.payload),
            beats.o.ready.eq(dma.write_chnl_ready),
        ]

        with m.FSM():
            with m.State("idle"):
                write = self.write.request.valid & ~self.read.request.valid
                start, size = (
                    Mux(write, self.write.request.payload[field], self.read.request.payload[field])
                    for field in ("address", "length")
                )
                m.d.comb += [self.write.request.ready.eq(write), self.read.request.ready.eq(~write)]
                m.d.comb += self.idle.eq(1)
                m.d.sync += [address.eq(start), end.eq(start[:low] + size - 1), begins.eq(1)]
                with m.If(write | self.read.request.valid):
                    m.d.sync += writing.eq(write)
                    m.next = "ask"
            with m.State("ask"):
                m.d.sync += [index.eq(address[low:]), length.eq(Mux(writing, 1, left + 1))]
                m.d.sync += code.eq(Mux(writing, self.write_size, self.read_size))
                with m.If(~writing):
                    m.d.sync += dma.read_ctrl_valid.eq(1)
                    m.next = "read"
                with m.Elif((head != 0) | (final & ~tail.all())):
                    m.d.sync += dma.read_ctrl_valid.eq(1)
                    m.next = "read_head"
                with m.Else():
                    m.next = "ask_tail"

            # Each beat waits in `held` for the next, which has the rest of its word.
            with m.State("read"):
                m.d.comb += [
                    dma.read_chnl_ready.eq(words.i.ready),
                    words.i.valid.eq(dma.read_chnl_valid & ~begins),
                    words.i.payload.last.eq(final & spills),
                ]
                with m.If(dma.read_chnl_valid & words.i.ready):
                    m.d.sync += [held.eq(dma.read_chnl_data), begins.eq(0), left.eq(left - 1)]
                    with m.If(final & spills):
                        m.next = "idle"
                    with m.Elif(final):
                        m.next = "last_word"
            with m.State("last_word"):
                m.d.comb += [words.i.valid.eq(1), words.i.payload.last.eq(1)]
                with m.If(words.i.ready):
                    m.next = "idle"

            with m.State("read_head"):
                m.d.comb += dma.read_chnl_ready.eq(1)
                m.d.sync += [before.eq(dma.read_chnl_data), after.eq(dma.read_chnl_data)]
                with m.If(dma.read_chnl_valid):
                    m.next = "ask_tail"
            with m.State("ask_tail"):
                with m.If(final | tail.all()):
                    m.d.sync += [length.eq(left + 1), dma.write_ctrl_valid.eq(1)]
                    m.next = "write"
                with m.Else():
                    m.d.sync += [index.eq(index + left), dma.read_ctrl_valid.eq(1)]
                    m.next = "read_tail"
            with m.State("read_tail"):
                m.d.comb += dma.read_chnl_ready.eq(1)
                m.d.sync += after.eq(dma.read_chnl_data)
                with m.If(dma.read_chnl_valid):
                    m.d.sync += [index.eq(address[low:]), length.eq(left + 1), dma.write_ctrl_valid.eq(1)]
                    m.next = "write"
            with m.State("write"):
                spilling = final & spills
                m.d.comb += [
                    beats.i.valid.eq(incoming.valid | spilling),
                    incoming.ready.eq(beats.i.ready & ~spilling),
                ]
                with m.If(fired(beats.i)):
                    m.d.sync += [held.eq(incoming.payload.data), begins.eq(0), left.eq(left - 1)]
                    with m.If(final):
                        m.next = "drain"
            with m.State("drain"), m.If(~beats.o.valid):
                m.next = "idle"
        return m
