"""A serial port: 8 data bits, no parity and 1 stop bit, at `divisor` clocks a bit."""

from amaranth.hdl import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out


class Receiver(wiring.Component):
    """`o` offers each byte from the middle of its stop bit. One that is not taken before the next arrives is lost."""

    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__({"pin": In(1), "o": Out(stream.Signature(8))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        # Two registers bring the pin into the clock's domain, and the third shows its edge.
        early, level, before = Signal(init=1), Signal(init=1), Signal(init=1)
        timer, left, bits = Signal(range(self._divisor)), Signal(range(11)), Signal(8, reset_less=True)
        m.d.sync += [early.eq(self.pin), level.eq(early), before.eq(level), timer.eq(timer - 1)]
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(left == 0):
            m.d.sync += timer.eq(self._divisor // 2 - 1)
            with m.If(before & ~level):
                m.d.sync += left.eq(10)
        with m.Elif(timer == 0):
            m.d.sync += [timer.eq(self._divisor - 1), left.eq(left - 1), bits.eq(Cat(bits[1:], level))]
            with m.If((left == 10) & level):
                m.d.sync += left.eq(0)
            with m.If((left == 1) & level):
                m.d.sync += [self.o.valid.eq(1), self.o.payload.eq(bits)]
        return m


class Transmitter(wiring.Component):
    def __init__(self, divisor: int) -> None:
        self._divisor = divisor
        super().__init__({"i": In(stream.Signature(8)), "pin": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        timer, left, bits = Signal(range(self._divisor)), Signal(range(11)), Signal(9, init=1)
        m.d.comb += [self.pin.eq(bits[0]), self.i.ready.eq(left == 0)]
        m.d.sync += timer.eq(timer - 1)
        with m.If(left == 0):
            m.d.sync += timer.eq(self._divisor - 1)
            with m.If(self.i.valid):
                m.d.sync += [bits.eq(Cat(0, self.i.payload)), left.eq(10)]
        with m.Elif(timer == 0):
            m.d.sync += [timer.eq(self._divisor - 1), left.eq(left - 1), bits.eq(Cat(bits[1:], 1))]
        return m
