"""A buffer in hardware: registers, or banks of RAM with one write port each, copied for each read port."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from amaranth.hdl import Array, Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib.memory import Memory
from amaranth.utils import ceil_log2

from tilewright.hdl.ram import ram
from tilewright.hdl.streams import pick
from tilewright.hdl.verilog import is_known
from tilewright.hdl.words import blend, lanes_of
from tilewright.hls.analysis.banking import Banking
from tilewright.hls.ir.form import Buffer, Place
from tilewright.hls.values.ieee import to_bits


def one_of(options: Sequence[tuple[Value, Value]]) -> Value:
    """The value whose flag is set: the last such, or if none is, the first."""
    chosen = options[0][1]
    for flag, value in options[1:]:
        chosen = Mux(flag, value, chosen)
    return chosen


@dataclass(eq=False)
class BankWriter:
    """Writes `values` to consecutive addresses, from one that is a multiple of their count."""

    chosen: Value
    """Whether it has the write port. Only `fires` waits for a stall."""
    fires: Value
    address: Value
    values: Sequence[Value]
    banks: frozenset[int]
    """Those that it may write."""
    alone: bool = True
    """Whether no other writer of the buffer fires in the same cycle."""
    mask: Value | None = None
    """A bit for each of the equal parts of a word, if not all are written. Their count is a power of two."""

    def enables(self, parts: int) -> Value:
        """`mask`, for so many parts."""
        if self.mask is None:
            return Const((1 << parts) - 1, parts)
        return Cat(bit.replicate(parts // len(self.mask)) for bit in self.mask)


@dataclass(eq=False)
class Fetcher:
    """Gives `lanes` elements a cycle after one of `users` fires, and then holds them. No two users fire together."""

    banks: frozenset[int]
    lanes: int
    data: Signal
    users: list[tuple[Value, Value, Value]] = field(default_factory=list)
    """Whether each has the fetcher, whether it fires, and its address."""
    newest: Signal | None = None
    """For the users that need it: `data`, or what was written there in the cycle of the read."""
    hurried: list[Value] = field(default_factory=list)
    """Whether each user that is not one of several threads has the fetcher."""
    misses: Signal = field(default_factory=lambda: Signal(name="misses"))
    """Of a cache: whether the user that has it must wait."""


class BufferStorage:
    def __init__(self, buffer: Buffer, name: str) -> None:
        self.buffer, self.name, self.banking = buffer, name, Banking.of(buffer)
        self.width, self.low = buffer.type.width, (self.banking.count - 1).bit_length()
        self.every_bank = frozenset(range(self.banking.count))
        self.writers: list[BankWriter] = []
        """Of two that want one bank, the later one has it."""
        self.ports: dict[int, dict[tuple[frozenset[int], int, int], Fetcher]] = {}
        """For each copy of the RAM, its fetchers. Those that fire together never want one bank."""
        self.contents = None if buffer.contents is None else to_bits(buffer.contents, buffer.type).tolist()
        self.loaded = Signal(self.banking.address_type.width + 1, name=f"{name}_loaded")
        self.is_loaded = Signal(name=f"{name}_is_loaded")
        """Of an input: the address below which all elements have come, and whether all have."""
        self.refuses = Signal(name=f"{name}_refuses")
        """Of a buffer in memory: whether a write must wait."""
        if buffer.place is Place.REGISTERS:
            shape = Shape(self.width, buffer.type.signed)
            signals = (Signal(shape, name=f"{name}_{n}") for n in range(buffer.size))
            self.registers: list[Value] = (
                [Const(n, shape) for n in self.contents] if self.contents else list(signals)
            )

    def element(self, address: Value) -> Value:
        """Of a buffer in registers."""
        spare = self.registers[-1:] * ((1 << len(address)) - self.buffer.size)
        return Value.cast(Array(self.registers + spare)[address])

    def fetcher(self, port: int, banks: frozenset[int], number: int = 0, lanes: int = 1) -> Fetcher:
        """Pipelines never run together, so each may ask for the same ones."""
        own = self.ports.setdefault(port, {})
        if (banks, number, lanes) not in own:
            data = Signal(self.width * lanes, name=f"{self.name}_read{port}_{len(own)}")
            own[banks, number, lanes] = Fetcher(banks, lanes, data)
        return own[banks, number, lanes]

    @property
    def _parts(self) -> int:
        """Of a word, each with a write enable of its own."""
        return max((len(writer.mask) for writer in self.writers if writer.mask is not None), default=1)

    def _wants(self, address: Value, lanes: int, bank: int) -> Value:
        skipped = (lanes - 1).bit_length()
        return address[skipped : self.low] == bank >> skipped if skipped < self.low else Const(1)

    def build(self, m: Module) -> None:
        if self.buffer.place is Place.REGISTERS:
            for writer in self.writers:
                for place, register in enumerate(self.registers):
                    if not isinstance(writer.address, Const) or writer.address.value == place:
                        with m.If(writer.fires & (writer.address == place)):
                            m.d.sync += register.eq(writer.values[0])
            return
        shared: dict[object, Signal] = {}
        writes = [self._write_port(m, bank, shared) for bank in range(self.banking.count)]
        for number, fetchers in self.ports.items():
            self._copy(m, f"{self.name}_{number}", list(fetchers.values()), writes)

    def _write_port(self, m: Module, bank: int, shared: dict[object, Signal]) -> tuple[Value, Value, Value]:
        """The enables, word and data of a bank. Banks that have the same writers share their multiplexers."""
        writers = [writer for writer in self.writers if bank in writer.banks] or [
            BankWriter(Const(0), Const(0), Const(0, self.low + 1), [Const(0)], frozenset())
        ]
        wanted = [
            self._wants(w.address, len(w.values), bank) if len(w.banks) > len(w.values) else 1
            for w in writers
        ]
        chosen = [w.chosen if w.alone else w.chosen & wants for w, wants in zip(writers, wanted, strict=True)]
        own = None if all(writer.alone for writer in writers) else bank

        def muxed(name: str, width: int, values: list[Value]) -> Signal:
            if (key := (name, own, *writers, *map(id, values * (name == "data")))) not in shared:
                shared[key] = Signal(width, name=f"{self.name}_{name}{bank}")
                m.d.comb += shared[key].eq(one_of(list(zip(chosen, values, strict=True))))
            return shared[key]

        enable = Signal(self._parts, name=f"{self.name}_writes{bank}")
        fires = Cat(w.fires & wants for w, wants in zip(writers, wanted, strict=True)).any()
        if all(writer.mask is None for writer in writers):
            m.d.comb += enable.eq(fires.replicate(len(enable)))
        else:
            m.d.comb += enable.eq(
                Mux(fires, muxed("mask", len(enable), [w.enables(len(enable)) for w in writers]), 0)
            )
        word = muxed("word", (self.banking.depth - 1).bit_length(), [w.address[self.low :] for w in writers])
        return enable, word, muxed("data", self.width, [w.values[bank % len(w.values)] for w in writers])

    def _copy(
        self, m: Module, name: str, fetchers: list[Fetcher], writes: list[tuple[Value, Value, Value]]
    ) -> None:
        asks: dict[Fetcher, tuple[Value, Value, Value]] = {}
        for number, fetcher in enumerate(fetchers):
            address = Signal(self.banking.address_type.width, name=f"{name}_address{number}")
            chosen, fires, addresses = zip(*fetcher.users, strict=True)
            m.d.comb += address.eq(one_of(list(zip(chosen, addresses, strict=True))))
            m.d.comb += (reads := Signal(name=f"{name}_reads{number}")).eq(Cat(fires).any())
            asks[fetcher] = Cat(chosen).any(), reads, address
        # Banks that are always read and written at one word are one wide RAM.
        rams: dict[object, list[int]] = {}
        for bank in sorted(frozenset().union(*(fetcher.banks for fetcher in fetchers))):
            own = tuple(fetcher for fetcher in fetchers if bank in fetcher.banks)
            in_turn = all(fetcher.banks == self.every_bank for fetcher in own) and len(
                {f.lanes for f in own}
            ) == len(own)
            rams.setdefault((own, id(writes[bank][1])) if len(own) == 1 or in_turn else bank, []).append(bank)
        words: dict[int, Value] = {}
        for banks in rams.values():
            users = [(f.lanes, *asks[f]) for f in fetchers if banks[0] in f.banks]
            wanted = [
                self._wants(at, lanes, banks[0]) if len(banks) == 1 < len(users) else 1
                for lanes, _, _, at in users
            ]
            word = one_of(
                [(has & wants, at[self.low :]) for (_, has, _, at), wants in zip(users, wanted, strict=True)]
            )
            reads = Cat(fires for _, _, fires, _ in users).any()
            data = self._ram(m, f"{name}_ram{banks[0]}", [writes[bank] for bank in banks], word, reads)
            words |= {bank: data.word_select(n, self.width) for n, bank in enumerate(banks)}
        for fetcher, (_, reads, address) in asks.items():
            self._give(m, fetcher, reads, address, words, writes)

    def _ram(
        self, m: Module, name: str, writes: list[tuple[Value, Value, Value]], word: Value, reads: Value
    ) -> Value:
        if self.contents:
            init = [n % (1 << self.width) for n in self.contents]
            memory = Memory(shape=self.width, depth=self.banking.depth, init=init)
        else:
            enables, words, data = zip(*writes, strict=True)
            whole = (
                all(len(writer.values) == self.banking.count for writer in self.writers) or len(writes) == 1
            )
            depth = self.banking.depth
            memory = ram(self.width * len(writes), 1 << ceil_log2(depth) if self.buffer.is_padded else depth)
            port = memory.write_port(
                granularity=None if whole and self._parts == 1 else self.width // self._parts
            )
            m.d.comb += [port.addr.eq(words[0]), port.data.eq(Cat(data)), port.en.eq(Cat(enables))]
        m.submodules[name], read = memory, memory.read_port()
        m.d.comb += [read.addr.eq(word), read.en.eq(reads)]
        return read.data

    def _give(
        self,
        m: Module,
        fetcher: Fetcher,
        reads: Value,
        address: Value,
        words: dict[int, Value],
        writes: list[tuple[Value, Value, Value]],
    ) -> None:
        """A fetcher's banks are all those that agree in some bits of the address, so the other bits choose."""
        banks, lanes, name = sorted(fetcher.banks), fetcher.lanes, fetcher.data.name
        free = [n for n in range((lanes - 1).bit_length(), self.low) if banks[0] ^ 1 << n in fetcher.banks]
        asked, held = Cat(address[n] for n in free), Signal(len(free), name=f"{name}_bank")
        groups = [Cat(words[bank] for bank in banks[n : n + lanes]) for n in range(0, len(banks), lanes)]
        m.d.comb += (picked := Signal.like(fetcher.data, name_suffix="_raw")).eq(pick(groups, held))
        m.d.comb += fetcher.data.eq(known(m, picked, self.width // self._parts))
        updates = [held.eq(asked)] * bool(free)
        if fetcher.newest is not None:
            hit, data = (
                Signal(self._parts, name=f"{name}_hit"),
                Signal(self.width, name=f"{name}_written", reset_less=True),
            )
            enable, word, value = (
                _picked(column, asked) for column in zip(*(writes[bank] for bank in banks), strict=True)
            )
            updates += [hit.eq(Mux(word == address[self.low :], enable, 0)), data.eq(value)]
            m.d.comb += fetcher.newest.eq(blend(hit, data, fetcher.data))
        with m.If(reads):
            m.d.sync += updates


def _picked(values: Sequence[Value], place: Value) -> Value:
    return values[0] if all(value is values[0] for value in values) else pick(values, place)


def known(m: Module, word: Value, bits: int) -> Value:
    """`word`, which synthesis sees through. In a simulator, each part of `bits` that was never written is 0 and not X.

    A step reads before it knows whether it should, and an X would spread from there to the interlocks.
    """
    return Cat(Mux(is_known(m, part), part, 0) for part in lanes_of(word, bits))
