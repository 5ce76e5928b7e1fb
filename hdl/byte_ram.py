"""A RAM that reads and writes runs of bytes at any address."""

from amaranth.hdl import Cat, Const, Module, Mux, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.ram import ram
from tilewright.hdl.streams import delayer
from tilewright.hdl.words import rotated


def write_layout(size: int, word: int) -> data.StructLayout:
    """`last` is the number of the last byte of `data` that is written."""
    return data.StructLayout({"address": exact_log2(size), "data": 8 * word, "last": exact_log2(word)})


class ByteRam(wiring.Component):
    """`size` bytes in `banks` of one byte's width. Each clock it reads `banks` bytes, and writes up to `word`.

    `bytes` has the run that begins at `address`, `LATENCY` cycles later and from registers. It is not rotated: the byte
    at address `a` is number `a % banks`. A write can be read 2 cycles after `writes`. Addresses wrap.
    """

    LATENCY = 3

    def __init__(self, size: int, banks: int, word: int) -> None:
        self.size, self.banks, self.word = size, banks, word
        reading = {"address": In(exact_log2(size)), "bytes": Out(8 * banks)}
        super().__init__(reading | {"writes": In(1), "write": In(write_layout(size, word))})

    def elaborate(self, platform: None) -> Module:
        m, banks, word, write = Module(), self.banks, self.word, self.write
        later, low = delayer(m, Const(1)), exact_log2(banks)

        def rows(address: Value, name: str, wrapping: int) -> list[Value]:
            """Each bank's row, a cycle later. Only the first `wrapping` banks can lie in the next one."""
            row = later(address[low:], f"{name}_row")
            following = later((address[low:] + 1)[:-1], f"{name}_next")
            wraps = later(Cat(address[:low] > bank for bank in range(wrapping)), f"{name}_wraps")
            return [Mux(wrap, following, row) for wrap in wraps] + [row] * (banks - wrapping)

        offset, within = write.address[:low], write.address[: exact_log2(word)]
        turned = later(rotated(write.data, within, -8), "turned")
        spans = Cat(write.last >= byte for byte in range(word))
        enables = Cat(Mux(self.writes, spans, 0), Const(0, banks - word))
        for bit, moves in enumerate(offset):
            enables = Mux(moves, enables.rotate_left(1 << bit), enables)
        enables, outputs = later(enables, "enables"), []
        addresses = zip(
            rows(self.address, "read", banks - 1), rows(write.address, "write", word - 1), strict=True
        )
        for bank, (read_row, write_row) in enumerate(addresses):
            m.submodules[f"bank{bank}"] = memory = ram(8, self.size // banks)
            writer, reader = memory.write_port(), memory.read_port()
            m.d.comb += [
                writer.addr.eq(write_row),
                writer.data.eq(turned.word_select(bank % word, 8)),
                writer.en.eq(enables[bank]),
                reader.addr.eq(read_row),
            ]
            outputs.append(reader.data)
        m.d.comb += self.bytes.eq(later(Cat(outputs), "read"))
        return m
