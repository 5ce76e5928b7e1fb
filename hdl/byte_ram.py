"""A RAM that reads and writes runs of bytes at any address."""

from collections.abc import Callable

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.ram import ram
from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.streams import delayer
from tilewright.hdl.words import blend, rotated

_DEEP = 4096
"""A bank of so many bytes takes no more block RAM as two halves."""
Later = Callable[[Value, str], Signal]


def write_layout(size: int, word: int) -> data.StructLayout:
    """`last` is the number of the last byte of `data` that is written."""
    return data.StructLayout({"address": exact_log2(size), "data": 8 * word, "last": exact_log2(word)})


def _stages(count: int) -> int:
    """Of a rotation of so many bytes. With a register after every two bits of it, each stage is one LUT a bit."""
    return max(ceil_div(exact_log2(count), 2), 1)


class ByteRam(wiring.Component):
    """`size` bytes in `banks` of one byte's width. Each clock it reads `banks` bytes, and writes up to `word`.

    `bytes` has the run that begins at `address`, `latency` cycles later and from registers. A write can be read
    `latency` - 2 cycles after `writes`. Addresses wrap.

    A run lies in two neighbouring rows. Each bank chooses between their addresses; or if it is deep, it keeps even and
    odd rows apart, so that all banks share those.
    """

    def __init__(self, size: int, banks: int, word: int) -> None:
        self.size, self.banks, self.word = size, banks, word
        self.halves = 2 if size // banks >= _DEEP else 1
        reading = {"address": In(exact_log2(size)), "bytes": Out(8 * banks)}
        super().__init__(reading | {"writes": In(1), "write": In(write_layout(size, word))})

    @staticmethod
    def latency(banks: int) -> int:
        return 3 + _stages(banks)

    def elaborate(self, platform: None) -> Module:
        m, banks, word = Module(), self.banks, self.word
        later, low = delayer(m, Const(1)), exact_log2(banks)
        turned = _rotation(later, "turned", self.write.data, self.write.address[: exact_log2(word)], -8)
        spans, to = (
            Mux(self.writes, Cat(self.write.last >= byte for byte in range(word)), 0),
            self.write.address,
        )
        for stage in range(_stages(word) - 1):
            spans, to = later(spans, f"spans{stage}"), later(to, f"to{stage}")
        enables = later(rotated(Cat(spans, Const(0, banks - word)), to[:low], -1), "enables")

        (write_rows, written_odd), (read_rows, read_odd) = (
            self._rows(later, to, "write", word),
            self._rows(later, self.address, "read", banks),
        )
        outputs = []
        for half, bank in ((half, bank) for half in range(self.halves) for bank in range(banks)):
            m.submodules[f"bank{half * banks + bank}"] = memory = ram(8, self.size // banks // self.halves)
            writer, reader, place = memory.write_port(), memory.read_port(), half if self.halves > 1 else bank
            m.d.comb += [
                writer.addr.eq(write_rows[place]),
                writer.data.eq(turned.word_select(bank % word, 8)),
                writer.en.eq(enables[bank] & (written_odd[bank] == half)),
                reader.addr.eq(read_rows[place]),
            ]
            outputs.append(reader.data)
        read = later(blend(later(read_odd, "odd"), Cat(outputs[-banks:]), Cat(outputs[:banks])), "read")
        offset = later(later(later(self.address[:low], "offset1"), "offset2"), "offset3")
        m.d.comb += self.bytes.eq(_rotation(later, "run", read, offset, 8))
        return m

    def _rows(self, later: Later, address: Value, name: str, length: int) -> tuple[list[Value], Value]:
        """A cycle later, for a run of up to `length` bytes: the row of each half or else of each bank, and for
        each bank whether its odd half is meant."""
        low = exact_log2(self.banks)
        row, following = later(address[low:], f"{name}_row"), later((address[low:] + 1)[:-1], f"{name}_next")
        wraps = Cat(address[:low] > bank if bank < length - 1 else Const(0) for bank in range(self.banks))
        if self.halves > 1:
            return [following[1:], row[1:]], later(wraps ^ address[low].replicate(self.banks), f"{name}_odd")
        return [Mux(wrap, following, row) for wrap in later(wraps, f"{name}_wraps")], Const(0, self.banks)


def _rotation(later: Later, name: str, word: Value, count: Value, step: int) -> Value:
    for stage in range(_stages(1 << len(count))):
        word, count = later(rotated(word, count[:2], step << 2 * stage), f"{name}{stage}"), count[2:]
        count = later(count, f"{name}_count{stage}") if len(count) else count
    return word
