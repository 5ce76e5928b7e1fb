"""What a softmax keeps from one of its records to the next."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.hls.networks.engine import LEAST_SHIFT, Phase
from tilewright.hls.networks.model import FIRST_GUESS

_PRODUCTS, _BITS = 7, 31
CYCLES = _PRODUCTS * (_BITS + 2) + 10
"""About how long the reciprocal takes. Normalising the sum adds or saves a few."""


class SoftmaxUnit(wiring.Component):
    """Takes the largest `value` in phase LARGEST, and gives the `bias` that makes a table's index of any other.

    In phase SUM it adds up each `entry`. When that has `ended`, it is `busy` until `multiplier` and `code` are the
    sum's reciprocal, by gemmlowp's three steps of Newton's method, with a product worked out a bit in each clock.
    """

    def __init__(self) -> None:
        inputs = {"phase": In(2), "valid": In(1), "value": In(8), "entry": In(31), "ended": In(1)}
        super().__init__(inputs | {"bias": Out(9), "multiplier": Out(31), "code": Out(7), "busy": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        total, guess, bits = (Signal(n, reset_less=True) for n in (32, 31, _BITS))
        factor, product = Signal(signed(32), reset_less=True), Signal(signed(33), reset_less=True)
        shift, number, left = (Signal(n, reset_less=True) for n in (6, 3, 5))
        with m.If(self.valid & (self.phase == Phase.LARGEST)):
            m.d.sync += [self.bias.eq(255 - self.value.as_signed()), total.eq(0)]
        with m.If(self.valid & (self.phase == Phase.SUM)):
            m.d.sync += total.eq(total + self.entry[12:] + self.entry[11])
        m.d.comb += self.multiplier.eq(Mux(guess[30], -1, guess << 1))
        m.d.comb += self.code.eq(Cat(shift, Const(1)))

        # Product 0 gives the first guess. Each odd one gives the guess's error, and the next corrects the guess.
        corrects = ~number[0] & number.any()
        with m.FSM() as fsm:
            with m.State("idle"), m.If(self.ended & (self.phase == Phase.SUM)):
                m.d.sync += [shift.eq(66 - LEAST_SHIFT), number.eq(0)]
                m.d.sync += [factor.eq(FIRST_GUESS[1]), guess.eq(FIRST_GUESS[0])]
                m.next = "normalise"
            with m.State("normalise"):
                with m.If(total[31] | (shift == 0)):
                    m.next = "begin"
                with m.Else():
                    m.d.sync += [total.eq(total << 1), shift.eq(shift - 1)]
            with m.State("begin"):
                m.d.sync += [
                    bits.eq(Mux(corrects, guess, total[1:])),
                    product.eq(1 << 30),
                    left.eq(_BITS - 1),
                ]
                with m.If(number[0]):
                    m.d.sync += factor.eq(guess)
                m.next = "multiply"
            with m.State("multiply"):
                m.d.sync += [
                    product.eq(product + Mux(bits[0], factor, 0) >> 1),
                    bits.eq(bits >> 1),
                    left.eq(left - 1),
                ]
                with m.If(left == 0):
                    m.next = "use"
            with m.State("use"):
                with m.If(number[0]):
                    m.d.sync += factor.eq((1 << 29) - product)
                with m.Else():
                    m.d.sync += guess.eq(guess + Mux(corrects, product << 2, product))
                m.d.sync += number.eq(number + 1)
                with m.If(number == _PRODUCTS - 1):
                    m.next = "idle"
                with m.Else():
                    m.next = "begin"
        m.d.comb += self.busy.eq(~fsm.ongoing("idle"))
        return m
