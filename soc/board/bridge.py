"""Turns the host's requests into accesses of one byte each. `docs/boards.md` has the protocol."""

from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

START, ESCAPE, FLIP = 0xC0, 0xDB, 0x20
"""`START` begins a request. Within one, it and `ESCAPE` are sent as `ESCAPE` and then the byte with `FLIP` inverted."""
ADDRESS_BITS = 24
_CRC_POLYNOMIAL = 0xEDB88320

ACCESS = wiring.Signature(
    {
        "asks": Out(1),
        "writes": Out(1),
        "address": Out(ADDRESS_BITS),
        "data": Out(8),
        "answers": In(1),
        "answer": In(8),
    }
)
"""`asks` pulses, and the rest holds still until `answers` pulses, with `answer` if the access reads."""


class Bridge(wiring.Component):
    """`space` says whom `access` is for. Every reply ends with the CRC-32 of the request and of the data read.

    `START` drops whatever was going on, so the request after a broken one is understood.
    """

    def __init__(self) -> None:
        link = {"received": In(stream.Signature(8)), "sent": Out(stream.Signature(8))}
        super().__init__(link | {"space": Out(7), "access": Out(ACCESS)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        access, received, sent = self.access, self.received, self.sent
        header, byte = Signal(48, reset_less=True), Signal(8, reset_less=True)
        address, left = header[8:32], header[32:]
        crc, unsummed = Signal(32, reset_less=True), Signal(8, reset_less=True)
        escaped, position, last = Signal(), Signal(3, reset_less=True), Signal(reset_less=True)
        bit = Signal(3, reset_less=True)
        starts = received.valid & (received.payload == START)
        m.d.comb += [Cat(self.space, access.writes).eq(header), access.address.eq(address)]
        m.d.comb += [access.data.eq(byte), sent.payload.eq(byte)]
        m.d.sync += [access.asks.eq(0), last.eq(left == 0), bit.eq(0)]

        def take(then: str) -> None:
            m.d.comb += received.ready.eq(1)
            with m.If(received.valid):
                plain = received.payload ^ Mux(escaped, FLIP, 0)
                m.d.sync += [escaped.eq(received.payload == ESCAPE), byte.eq(plain), unsummed.eq(plain)]
                with m.If(received.payload != ESCAPE):
                    m.next = then

        def add_to_crc() -> None:
            m.d.sync += crc.eq(crc[1:] ^ Mux(crc[0] ^ unsummed[0], _CRC_POLYNOMIAL, 0))
            m.d.sync += [unsummed.eq(unsummed[1:]), bit.eq(bit + 1)]

        def unless_started() -> None:
            with m.If(starts):
                m.d.comb += received.ready.eq(1)
                m.next = "begin"

        with m.FSM():
            with m.State("idle"):
                m.d.comb += received.ready.eq(1)
                unless_started()
            with m.State("begin"):
                m.d.sync += [crc.eq(-1), position.eq(0), escaped.eq(0)]
                m.next = "header"
            with m.State("header"):
                take("sum_header")
                unless_started()
            with m.State("sum_header"):
                add_to_crc()
                with m.If(bit == 7):
                    m.d.sync += [header.eq(Cat(header[8:], byte)), position.eq(position + 1)]
                    m.next = "header"
                    with m.If(position == 5):
                        m.d.sync += position.eq(0)
                        m.next = "next"
            with m.State("next"):
                m.next = "ask"
                with m.If(access.writes):
                    m.next = "data"
            with m.State("data"):
                take("ask")
                unless_started()
            with m.State("ask"):
                m.d.sync += access.asks.eq(1)
                m.next = "wait"
            with m.State("wait"):
                with m.If(access.answers):
                    m.next = "sum_data"
                    with m.If(~access.writes):
                        m.d.sync += [byte.eq(access.answer), unsummed.eq(access.answer)]
                        m.next = "send"
                unless_started()
            with m.State("send"):
                m.d.comb += sent.valid.eq(1)
                with m.If(sent.ready):
                    m.next = "sum_data"
                unless_started()
            with m.State("sum_data"):
                add_to_crc()
                with m.If(bit == 7):
                    m.d.sync += [address.eq(address + 1), left.eq(left - 1)]
                    m.next = "next"
                    with m.If(last):
                        m.next = "take_crc"
            with m.State("take_crc"):
                m.d.sync += [byte.eq(~crc.word_select(position[:2], 8)), position.eq(position + 1)]
                m.next = "send_crc"
            with m.State("send_crc"):
                m.d.comb += sent.valid.eq(1)
                with m.If(sent.ready):
                    m.next = "take_crc"
                    with m.If(position == 4):
                        m.next = "idle"
                unless_started()
        return m
