"""The part of the vector unit that makes a softmax of each row, but for the last product."""

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.formats.networks.layers import MOST_SOFTMAX
from tilewright.hdl.fifo import Fifo
from tilewright.hdl.streams import fired
from tilewright.hdl.wide_ram import WideRam
from tilewright.hls.networks.engine import EXPONENTIAL_TABLES, TABLE, TOP_EXPONENT
from tilewright.hls.networks.fixed_point import FIRST_GUESS
from tilewright.hls.networks.hardware.part import Port, delayed

_PRODUCTS, _STEPS = 7, 8
ROW_CYCLES = _PRODUCTS * (_STEPS + 3) + 12
"""About how long a row's reciprocal takes. Normalising its sum adds or saves a few."""
_BYTE = data.StructLayout({"byte": 8, "last": 1, "ends": 1})
_POWER = data.StructLayout({"value": 31, "multiplier": 31, "shift": 7, "ends": 1})


class SoftmaxUnit(wiring.Component):
    """Takes rows a byte in a clock, and gives each byte's exponential with the scale that divides it by the row's sum.

    A row passes three times, through two queues: to find its largest byte, to sum, and to leave. The three overlap
    those of other rows. `last` ends a row, and with `ends` the record. `o` must always be ready.
    """

    def __init__(self) -> None:
        loading = {"loads": In(1), "to": In(exact_log2(EXPONENTIAL_TABLES * TABLE)), "entry": In(31)}
        streams = {"i": In(stream.Signature(_BYTE)), "o": Out(stream.Signature(_POWER))}
        super().__init__(streams | loading | {"table": In(exact_log2(EXPONENTIAL_TABLES))})

    def elaborate(self, platform: None) -> Module:
        m, given = Module(), self.i.payload
        m.submodules.bytes = first = Fifo(9, MOST_SOFTMAX + 2)
        m.submodules.indices = second = Fifo(9, MOST_SOFTMAX + 2)
        m.submodules.largest = tops = Fifo(9, 2)
        m.submodules.reciprocal = reciprocal = _Reciprocal()

        largest = Signal(signed(8), init=-128)
        following = Mux(given.byte.as_signed() > largest, given.byte, largest[:8])
        m.d.comb += [
            self.i.ready.eq(first.i.ready & tops.i.ready),
            first.i.valid.eq(fired(self.i)),
            first.i.payload.eq(Cat(given.byte, given.last)),
            tops.i.valid.eq(fired(self.i) & given.last),
            tops.i.payload.eq(Cat(following, given.ends)),
        ]
        with m.If(fired(self.i)):
            m.d.sync += largest.eq(Mux(given.last, -128, following))

        # A row's sum stays until its reciprocal begins, and the next row waits for that.
        total, waits, ends, last = Signal(32), Signal(), Signal(reset_less=True), first.o.payload[8]
        below = (tops.o.payload[:8] - first.o.payload[:8])[:8]
        m.d.comb += [
            first.o.ready.eq(tops.o.valid & second.i.ready & ~waits),
            tops.o.ready.eq(fired(first.o) & last),
            second.i.valid.eq(fired(first.o)),
            second.i.payload.eq(Cat(below, last)),
            reciprocal.i.payload.eq(Cat(total, ends)),
        ]
        entry = self._exponential(m, "to_sum", delayed(m, below, 1, "below"))
        adds, summed = delayed(m, Cat(fired(first.o), fired(tops.o)), 1 + WideRam.LATENCY, "adds", reset=True)
        with m.If(fired(tops.o)):
            m.d.sync += [waits.eq(1), ends.eq(tops.o.payload[8])]
        with m.If(adds):
            m.d.sync += [total.eq(total + entry[12:] + entry[11]), reciprocal.i.valid.eq(summed)]
        with m.If(fired(reciprocal.i)):
            m.d.sync += [total.eq(0), waits.eq(0), reciprocal.i.valid.eq(0)]

        self._leave(m, second.o, reciprocal.o)
        return m

    def _leave(self, m: Module, indices: Port, scales: Port) -> None:
        """The scale is copied, so that the next one can be worked out while the row leaves."""
        leaves, scale, last = Signal(), Signal.like(scales.payload, reset_less=True), indices.payload[8]
        flight = Signal(WideRam.LATENCY)
        m.d.sync += flight.eq(Cat(fired(indices), flight))
        m.d.comb += [indices.ready.eq(leaves), scales.ready.eq(~leaves & ~flight.any())]
        with m.If(fired(scales)):
            m.d.sync += [leaves.eq(1), scale.eq(scales.payload)]
        with m.If(fired(indices) & last):
            m.d.sync += leaves.eq(0)
        value, ends = (
            self._exponential(m, "to_leave", indices.payload[:8]),
            delayed(m, last, len(flight), "last"),
        )
        m.d.comb += [self.o.valid.eq(flight[-1]), self.o.payload.eq(Cat(value, scale[:-1], scale[-1] & ends))]

    def _exponential(self, m: Module, name: str, index: Value) -> Value:
        m.submodules[name] = table = WideRam(31, EXPONENTIAL_TABLES * TABLE, written=1, read=1)
        m.d.comb += [table.writes.eq(self.loads), table.to.eq(self.to), table.data.eq(self.entry)]
        m.d.comb += table.address.eq(Cat(index, self.table))
        return table.word


class _Reciprocal(wiring.Component):
    """Turns a sum into a multiplier and a shift, by gemmlowp's three steps of Newton's method. A last bit
    passes through.

    Each product is worked out four bits in a clock, as two digits of Booth's recoding.
    """

    def __init__(self) -> None:
        super().__init__({"i": In(stream.Signature(33)), "o": Out(stream.Signature(39))})

    def elaborate(self, platform: None) -> Module:
        m = Module()
        total, guess, bits = (Signal(n, reset_less=True) for n in (32, 31, 4 * _STEPS + 1))
        factor, product = Signal(signed(32), reset_less=True), Signal(signed(37), reset_less=True)
        addend, negated = Signal(signed(37), reset_less=True), Signal(reset_less=True)
        drop, number, left, passed = (Signal(n, reset_less=True) for n in (6, 3, 5, 1))
        m.d.comb += self.o.payload.eq(Cat(Mux(guess[30], -1, guess << 1)[:31], drop, Const(1), passed))

        # Product 0 gives the first guess. Each odd one gives the guess's error, and the next corrects the guess.
        corrects = ~number[0] & number.any()
        rows = []
        for low in (0, 2):
            below, odd, sign = bits[low : low + 3]
            size = Mux(below != odd, factor, Mux(odd != sign, factor << 1, 0)) << 1 + low
            rows.append(Mux(sign, ~size, size))
        m.d.sync += [addend.eq(rows[0] + rows[1] + bits[2]), negated.eq(bits[4])]
        with m.FSM():
            with m.State("idle"):
                m.d.comb += self.i.ready.eq(1)
                m.d.sync += [Cat(total, passed).eq(self.i.payload), drop.eq(TOP_EXPONENT + 35), number.eq(0)]
                m.d.sync += [factor.eq(FIRST_GUESS[1]), guess.eq(FIRST_GUESS[0])]
                with m.If(self.i.valid):
                    m.next = "normalise"
            with m.State("normalise"):
                with m.If(total[31] | (drop == 0)):
                    m.next = "begin"
                with m.Else():
                    m.d.sync += [total.eq(total << 1), drop.eq(drop - 1)]
            with m.State("begin"):
                m.d.sync += [bits.eq(Mux(corrects, guess, total[1:]) << 1), left.eq(_STEPS - 1)]
                with m.If(number[0]):
                    m.d.sync += factor.eq(guess)
                m.next = "first digit"
            with m.State("first digit"):
                # The product is doubled, since its steps drop 32 bits and not 31.
                m.d.sync += [product.eq(1 << 31), bits.eq(bits >> 4)]
                m.next = "multiply"
            with m.State("multiply"):
                m.d.sync += [
                    product.eq(product + addend + negated >> 4),
                    bits.eq(bits >> 4),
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
                    m.next = "give"
                with m.Else():
                    m.next = "begin"
            with m.State("give"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready):
                    m.next = "idle"
        return m
