"""A RAM that is written and read in words of different widths."""

from amaranth.hdl import Cat, Const, Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.ram import ram
from tilewright.hdl.streams import delayer, pick
from tilewright.hdl.words import lanes_of


class WideRam(wiring.Component):
    """`size` items of `bits`. Each clock it writes `written` of them and reads `read`. All three are powers of two.

    Addresses count items, and their bits within a word are ignored. `word` is a register, `LATENCY` cycles after
    `address`.
    """

    LATENCY = 2

    def __init__(self, bits: int, size: int, *, written: int, read: int) -> None:
        self.bits, self.size, self.written, self.read = bits, size, written, read
        writing = {"writes": In(1), "to": In(exact_log2(size)), "data": In(bits * written)}
        super().__init__(writing | {"address": In(exact_log2(size)), "word": Out(bits * read)})

    def elaborate(self, platform: None) -> Module:
        m, row, banks = Module(), max(self.written, self.read), []
        later, low = delayer(m, Const(1)), exact_log2(row)
        for bank in range(row // self.written):
            m.submodules[f"bank{bank}"] = memory = ram(len(self.data), self.size // row)
            write, read = memory.write_port(), memory.read_port()
            m.d.comb += [
                write.en.eq(self.writes & (self.to[exact_log2(self.written) : low] == bank)),
                write.addr.eq(self.to[low:]),
                write.data.eq(self.data),
                read.addr.eq(self.address[low:]),
            ]
            banks.append(read.data)
        part = later(self.address[exact_log2(self.read) : low], "part")
        m.d.comb += self.word.eq(later(pick(lanes_of(Cat(banks), len(self.word)), part), "read"))
        return m
