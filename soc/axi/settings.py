"""The settings that software writes, and the copy of them that a job runs on."""

from collections.abc import Sequence
from functools import reduce
from operator import or_

from amaranth.hdl import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.utils import ceil_log2, exact_log2

from tilewright.hdl.ram import DISTRIBUTED_DEPTH, lut_ram
from tilewright.hls.values.expr import Register
from tilewright.soc.axi.lite import LitePort
from tilewright.soc.register_map import Slot

Settable = Sequence[tuple[Slot, Register]]
_LEAST_BITS = 64
"""Fewer bits of settings are cheaper in registers than in RAM."""


class Setting:
    """The register of `slot`. `store` each of its parts, then `finish` to have its `value` and whether it is `legal`.

    Only the bits of the register's type are stored. Of the bits above them, each part leaves a note of
    whether they were all zeros or all ones, so a value that is too large is illegal and does not wrap.
    """

    def __init__(self, m: Module, slot: Slot, register: Register) -> None:
        self._m, self.slot, self.register = m, slot, register
        width = register.type.width
        self.stored = Signal(width, name=register.name, init=register.default % (1 << width))
        self.value = Signal(Shape(width, register.type.signed), name=f"{register.name}_value")
        self.legal = Signal(name=f"{register.name}_legal")
        self._zeros: list[Value] = []
        self._ones: list[Value] = []

    def store(self, first: int, bits: Value, when: Value) -> None:
        """Take `bits` as the part from bit `first` on."""
        m, register, kept = self._m, self.register, self.stored[first : first + len(bits)]
        with m.If(when):
            m.d.sync += kept.eq(bits)
            if spare := len(bits) - len(kept):
                mask = (1 << spare) - 1
                default = register.default >> first + len(kept) & mask
                self._zeros.append(zeros := Signal(name=f"{register.name}_zeros{first}", init=default == 0))
                m.d.sync += zeros.eq(bits[len(kept) :] == 0)
                if register.type.signed:
                    self._ones.append(
                        ones := Signal(name=f"{register.name}_ones{first}", init=default == mask)
                    )
                    m.d.sync += ones.eq(bits[len(kept) :].all())

    def extended(self, bits: Value) -> Value:
        """What software reads of a word whose stored part is `bits`."""
        return Cat(bits, bits[-1].replicate(-len(bits) % 32 * self.register.type.signed))

    def finish(self) -> None:
        register, stored, signed = self.register, self.stored, self.register.type.signed
        zeros, spare = Cat(self._zeros).all(), exact_log2(register.multiple)
        fits = Mux(stored[-1], Cat(self._ones).all(), zeros) if signed else zeros
        # Flipping the sign bit orders signed values as unsigned ones.
        bias = 1 << len(stored) - 1 if signed else 0
        ordered = stored ^ bias if signed else stored
        within = _at_least(ordered, register.low + bias)
        within &= _at_least(~ordered, (1 << len(stored)) - 1 - register.high - bias)
        self._m.d.comb += [
            self.legal.eq(fits & within & (stored[:spare] == 0)),
            self.value.eq(Cat(Const(0, spare), stored[spare:])),
        ]


def in_registers(
    m: Module, port: LitePort, settable: Settable, *, take: Value, reset: bool
) -> tuple[list[Value], Value, Value]:
    """Settings that are copied out while `take` is high. Returns (the copies, all are legal, one is written)."""
    copies, checks, strobes = [], [], []
    for slot, register in settable:
        setting = Setting(m, slot, register)
        for word in range(slot.words):
            strobes.append(strobe := port.written(slot.offset + 4 * word))
            for byte, chosen in enumerate(port.bus.wstrb):
                setting.store(32 * word + 8 * byte, port.bus.wdata.word_select(byte, 8), strobe & chosen)
        setting.finish()
        port.show(slot.offset, setting.extended(setting.stored))
        init = register.default if register.low <= register.default <= register.high else 0
        copies.append(
            Signal(setting.value.shape(), name=f"{slot.name}_taken", init=init, reset_less=not reset)
        )
        with m.If(take):
            m.d.sync += copies[-1].eq(setting.value)
        checks.append(setting.legal)
    return copies, Cat(checks).all(), Cat(strobes).any()


def suit_ram(settable: Settable) -> bool:
    bits, words = (sum(getattr(slot, size) for slot, _ in settable) for size in ("width", "words"))
    return bits >= _LEAST_BITS and words <= DISTRIBUTED_DEPTH // 2


def in_ram(
    m: Module, port: LitePort, settable: Settable, *, take: Value, about_to_take: Value
) -> tuple[list[Value], Value]:
    """Settings that software writes to distributed RAM. Returns (their copies in registers, all are legal).

    While `take` is high, the words that have changed are copied out, one a cycle, and the port holds further writes
    back; so a word written between jobs costs no time. After a reset it holds every access back, a cycle for each
    word, while the RAM gets the defaults.
    """
    settings = [Setting(m, slot, register) for slot, register in settable]
    words = [(setting, word) for setting in settings for word in range(setting.slot.words)]
    offsets = [setting.slot.offset + 4 * word for setting, word in words]
    # Settings lie side by side, so a few bits of an offset tell them apart.
    low = 2 if len(words) > len(settings) else 3
    bits = max(ceil_log2(len(settings)) + 3 - low, 1)
    m.submodules.written = memory = lut_ram(32, 1 << bits)
    write, read = memory.write_port(granularity=8), memory.read_port(domain="comb")

    stale, blank = Signal(len(words), init=(1 << len(words)) - 1), Signal(init=1)
    chosen, copying = Signal(len(words)), Signal()
    strobes = Cat(map(port.written, offsets))

    def of_chosen(numbers: Sequence[int]) -> Value:
        return reduce(or_, (Mux(flag, number, 0) for flag, number in zip(chosen, numbers, strict=True)))

    place = of_chosen([offset >> low & (1 << bits) - 1 for offset in offsets])
    default = of_chosen([setting.register.default >> 32 * word & 0xFFFFFFFF for setting, word in words])
    m.d.comb += [
        chosen.eq(Cat(flag & ~stale[:number].any() for number, flag in enumerate(stale))),
        copying.eq(take & ~port.fetch),
        port.hold_writes.eq(stale.any() & (take | about_to_take)),
        port.hold_reads.eq(blank),
        write.addr.eq(Mux(blank, place, port.bus.awaddr[low:])),
        write.data.eq(Mux(blank, default, port.bus.wdata)),
        write.en.eq(Mux(blank, stale.any().replicate(4), Mux(strobes.any(), port.bus.wstrb, 0))),
        read.addr.eq(Mux(port.fetch, port.read_word[low - 2 :], place)),
    ]
    m.d.sync += [stale.eq(stale & ~Mux(copying, chosen, 0) | strobes), blank.eq(blank & stale[:-1].any())]
    for (setting, word), offset, flag in zip(words, offsets, chosen, strict=True):
        setting.store(32 * word, read.data, copying & flag & ~blank)
        port.show(offset, setting.extended(read.data[: setting.slot.width - 32 * word]))
    for setting in settings:
        setting.finish()
    return [setting.value for setting in settings], Cat(setting.legal for setting in settings).all()


def _at_least(value: Value, bound: int) -> Value:
    """`value >= bound` as gates, which shrink to a few LUTs where a comparator would take a carry chain."""
    result = Const(1)
    place = (bound & -bound).bit_length() - 1 if bound else len(value)
    while place < len(value):
        start, bit = place, bound >> place & 1
        while place < len(value) and bound >> place & 1 == bit:
            place += 1
        result = result & value[start:place].all() if bit else result | value[start:place].any()
    return result
