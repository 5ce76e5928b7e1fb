"""A two-slot buffer that reorders blocks of items, several a clock."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.pipeline import PipelineControl
from tilewright.hdl.ram import ram
from tilewright.hdl.streams import fired, link, pick

_MARKS = data.StructLayout({"last": 1, "first": 1})


@dataclass(frozen=True, eq=False)
class Digit:
    """One digit of an item's index in a block."""

    size: int


@dataclass(frozen=True)
class Side:
    """The order of a block on one port. Its digits count beats, or lanes, the fastest first."""

    beats: tuple[Digit, ...]
    lanes: tuple[Digit, ...]


def _size(digits: Sequence[Digit]) -> int:
    return math.prod(digit.size for digit in digits)


def _strides(digits: Sequence[Digit]) -> dict[Digit, int]:
    return {digit: _size(digits[:place]) for place, digit in enumerate(digits)}


def _split(number: int, digits: Sequence[Digit]) -> dict[Digit, int]:
    return {digit: number // stride % digit.size for digit, stride in _strides(digits).items()}


def _joined(values: dict[Digit, Value], strides: dict[Digit, int]) -> Value:
    """The sum of each value times its stride. With powers of two it is only wiring."""
    total: Value = Const(0)
    aligned = all(digit.size.bit_count() == 1 for digit in strides)
    for digit, value in values.items():
        if stride := strides.get(digit):
            total = total | value << stride.bit_length() - 1 if aligned else total + value * stride
    return total


class _BeatCounter:
    """Counts through the beats of one side, slot after slot, one for each `step`."""

    def __init__(
        self, m: Module, digits: Sequence[Digit], step: Value, name: str, skips: Mapping[Digit, Value]
    ) -> None:
        self.slot = Signal(name=f"{name}_slot")
        self.place = {digit: Signal(range(digit.size), name=f"{name}{n}") for n, digit in enumerate(digits)}
        self.starts = Cat(self.place.values()) == 0
        self.ends: Value = Const(1)
        for digit, value in self.place.items():
            wraps = (value == digit.size - 1) | skips[digit] if digit in skips else value == digit.size - 1
            with m.If(step & self.ends):
                m.d.sync += value.eq(Mux(wraps, 0, value + 1))
            self.ends = self.ends & wraps
        with m.If(step & self.ends):
            m.d.sync += self.slot.eq(~self.slot)


class Transposer(wiring.Component):
    """Takes blocks in the order `written`, and gives each in the order `read`, a beat a clock each way.

    A digit that only `read` has gives the block again. A block starts to leave `latency(written, read)` cycles after
    its last beat came. That beat, which `completes` marks, gives the `last` and `first` for the block's two ends.
    `skips` has a flag for each of the slowest digits that are written. While it is set, that digit's size is 1.

    Each lane has a bank of RAM. A beat is rotated on its way in, by the lane in which its items will leave, so that
    the items of a beat on either side lie in different banks. Lanes that both sides share stay where they are.
    """

    def __init__(self, bits: int, written: Side, read: Side, skips: Sequence[Value] = ()) -> None:
        self.bits, self.written, self.read = bits, written, read
        self.skips = dict(zip(reversed(written.beats), skips, strict=False))
        self.shared = [digit for digit in written.lanes if digit in read.lanes]
        self.entering, self.leaving = (
            [d for d in side.lanes if d not in self.shared] for side in (written, read)
        )
        self.turns, self.depth = _size(self.entering), _size(written.beats)
        self.levels = (self.turns - 1).bit_length()
        beat = stream.Signature(
            data.StructLayout({"data": bits * _size(written.lanes), "last": 1, "first": 1})
        )
        super().__init__({"i": In(beat), "o": Out(beat), "completes": Out(1)})

    @staticmethod
    def latency(written: Side, read: Side) -> int:
        return 2 * (_size([digit for digit in written.lanes if digit not in read.lanes]) - 1).bit_length() + 5

    def elaborate(self, platform: None) -> Module:
        m, levels = Module(), self.levels
        results = data.StructLayout({"data": len(self.i.payload.data)})
        m.submodules.control = control = PipelineControl(
            results, _MARKS, 2 * levels + 2, free_running=True, sliced=True
        )
        put = _BeatCounter(m, self.written.beats, fired(self.i), "put", self.skips)
        get = _BeatCounter(m, self.read.beats, control.start, "get", self.skips)
        self._hand_over(m, control, put, get)

        strides = _strides(self.written.beats)
        in_turn = _named(m, _joined(put.place, _strides(self.leaving)), levels, "in_turn")
        out_turn = _named(m, _joined(get.place, _strides(self.entering)), levels, "out_turn")
        stores = _after(m, fired(self.i), levels, "stores")
        write_address = self._address(m, put.slot, _joined(put.place, strides), "write")
        base, read_addresses = _joined(get.place, strides), []
        offsets = [sum(n * strides[d] for d, n in _split(k, self.leaving).items()) for k in range(self.turns)]
        for bank in range(self.turns):
            offset = pick([Const(offsets[(bank - k) % self.turns]) for k in range(self.turns)], out_turn)
            whole = base | offset if self.depth.bit_count() == 1 else base + offset
            read_addresses.append(self._address(m, get.slot, whole, f"read{bank}"))
        late_turn = _after(m, out_turn, levels + 2, "out_turn")

        outputs: dict[int, Value] = {}
        for group in range(_size(self.shared)):
            lanes = self._lanes(group, self.entering, self.written)
            items, loaded = [self.i.payload.data.word_select(lane, self.bits) for lane in lanes], []
            for bank, item in enumerate(_rotated(m, items, in_turn, 1, f"in{group}")):
                m.submodules[f"bank{group}_{bank}"] = memory = ram(self.bits, 2 * self.depth)
                write, read = memory.write_port(), memory.read_port()
                m.d.comb += [write.addr.eq(write_address), write.data.eq(item), write.en.eq(stores)]
                m.d.comb += read.addr.eq(read_addresses[bank])
                loaded.append(_after(m, read.data, 1, f"loaded{group}_{bank}"))
            lanes = self._lanes(group, self.leaving, self.read)
            outputs |= zip(lanes, _rotated(m, loaded, late_turn, -1, f"out{group}"), strict=True)
        m.d.comb += control.results.data.eq(Cat(outputs[lane] for lane in sorted(outputs)))
        return m

    def _hand_over(self, m: Module, control: PipelineControl, put: _BeatCounter, get: _BeatCounter) -> None:
        """Writes and reads reach the RAM equally late, so a slot changes hands in the cycle after its last access."""
        filled, room = Signal(range(3)), Signal(init=1)
        marks, flying = Signal(data.ArrayLayout(_MARKS, 2), reset_less=True), Signal(control.latency)
        more, fewer = fired(self.i) & put.ends, control.start & get.ends
        with m.If(more != fewer):
            m.d.sync += [filled.eq(Mux(more, filled + 1, filled - 1)), room.eq(fewer | (filled == 0))]
        for slot in range(2):
            with m.If(more & (put.slot == slot)):
                m.d.sync += marks[slot].eq(Cat(self.i.payload.last, self.i.payload.first))
        m.d.sync += flying.eq(Cat(control.start, flying))
        m.d.comb += [
            self.i.ready.eq(room),
            self.completes.eq(put.ends),
            control.i.valid.eq(filled != 0),
            control.i.payload.last.eq(Mux(get.slot, marks[1].last, marks[0].last) & get.ends),
            control.i.payload.first.eq(Mux(get.slot, marks[1].first, marks[0].first) & get.starts),
            control.finished.eq(flying[-1]),
        ]
        token = control.o.payload
        link(m, control.o, self.o, data=token.results.data, last=token.marks.last, first=token.marks.first)

    def _address(self, m: Module, slot: Value, offset: Value, name: str) -> Value:
        word = _named(m, Cat(slot, offset), (2 * self.depth - 1).bit_length(), f"{name}_address")
        return _after(m, word, self.levels, f"{name}_address")

    def _lanes(self, group: int, own: Sequence[Digit], side: Side) -> list[int]:
        """The lanes of `side` whose shared digits make the number `group`, in the order of its `own` digits."""
        strides = _strides(side.lanes)
        places = (_split(group, self.shared) | _split(k, own) for k in range(self.turns))
        return [sum(value * strides[digit] for digit, value in place.items()) for place in places]


def _named(m: Module, value: Value, bits: int, name: str) -> Signal:
    m.d.comb += (signal := Signal(bits, name=name)).eq(value)
    return signal


def _after(m: Module, value: Value, cycles: int, name: str) -> Value:
    for stage in range(cycles):
        m.d.sync += (register := Signal(len(value), name=f"{name}_s{stage + 1}", reset_less=True)).eq(value)
        value = register
    return value


def _rotated(m: Module, items: list[Value], amount: Value, sign: int, name: str) -> list[Value]:
    """Item k becomes item k + `sign` * `amount`, in a cycle for each bit of `amount`."""
    for level, bit in enumerate(amount):
        moves = _after(m, bit, level, f"{name}_moves{level}")
        moved = [Mux(moves, items[(k - (sign << level)) % len(items)], item) for k, item in enumerate(items)]
        items = [_after(m, item, 1, f"{name}_{k}_level{level}") for k, item in enumerate(moved)]
    return items
