"""The banked ping-pong private local memory (PLM)."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value, ValueLike
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from tilewright.hdl.handover import Handover
from tilewright.hdl.pattern import AddressGenerator, Flags, TripCount, Walker, all_set
from tilewright.hdl.ram import is_block, ram
from tilewright.hdl.streams import delayer, fired, pick
from tilewright.hdl.turns import MARKS, TurnOrder, TurnWalker


def token_layout(bits: int, loops: int) -> data.StructLayout:
    """A token of a loop nest: its data, and in `last` the flags that `tilewright.hdl.pattern` describes."""
    return data.StructLayout({"data": bits, "last": loops})


@dataclass(frozen=True)
class AccessOrder:
    """The order in which tokens go into, or come out of, a slot."""

    loops: tuple[tuple[str, int], ...]
    """The axis and step of each loop, outermost first. An axis that the slot lacks repeats the data."""
    lanes: Mapping[str, int]
    """How many neighbours a token holds along each axis, the slowest axis first. Others have 1."""

    def levels(self, axis: str) -> list[int]:
        return [level for level, (name, _) in enumerate(self.loops) if name == axis]

    @property
    def words(self) -> int:
        return math.prod(self.lanes.values())


@dataclass(frozen=True)
class Geometry:
    """How a PLM is laid out. Every order moves one aligned block a cycle, so all banks share one address."""

    element_bits: int
    extents: Mapping[str, int]
    """The size of a slot along each axis."""
    outer: tuple[str, ...]
    """The axes of the enclosing loops: each of their iterations has a slot."""
    writes: tuple[AccessOrder, ...]
    """One order, or two to choose from at run time."""
    read: AccessOrder
    slots: int = 2
    row_axis: str | None = None
    """The axis along which a slot is handed over piece by piece, if any."""
    prefer_luts: bool = False
    """Whether only its depth can make it block RAM."""
    row_step: int = 1
    """How much of `row_axis` one piece covers."""

    @property
    def banks(self) -> dict[str, int]:
        orders = (*self.writes, self.read)
        return {axis: math.lcm(*(order.lanes.get(axis, 1) for order in orders)) for axis in self.extents}

    @property
    def sizes(self) -> dict[str, int]:
        """Addresses along each axis."""
        return {axis: -(-self.extents[axis] // banks) for axis, banks in self.banks.items()}

    @property
    def depth(self) -> int:
        return math.prod(self.sizes.values()) * self.slots

    @property
    def width(self) -> int:
        return math.prod(self.banks.values()) * self.element_bits

    @property
    def in_block_ram(self) -> bool:
        return is_block(self.depth, 1 if self.prefer_luts else self.width)


class _Cursor(wiring.Component):
    """Follows an order through a slot: the address, and for each axis which group of banks the lanes use."""

    def __init__(self, geometry: Geometry, order: AccessOrder, flags: Flags) -> None:
        super().__init__({"step": In(1), "address": Out(range(geometry.depth // geometry.slots))})
        self.geometry, self.order, self.flags = geometry, order, flags
        self.groups = {axis: banks // order.lanes.get(axis, 1) for axis, banks in geometry.banks.items()}
        self.group = {
            axis: Signal(range(n), name=f"group_{axis}") for axis, n in self.groups.items() if n > 1
        }

    def elaborate(self, platform: None) -> Module:
        m = Module()
        sizes, banks = self.geometry.sizes, self.geometry.banks
        strides: list[ValueLike] = [0] * len(self.order.loops)
        for place, axis in enumerate(sizes):
            pitch = math.prod(list(sizes.values())[place + 1 :])
            levels = self.order.levels(axis)
            for level in levels:
                strides[level] = self.order.loops[level][1] // banks[axis] * pitch
            if axis in self.group and levels:
                group, level = self.group[axis], levels[-1]
                wraps = group == self.groups[axis] - 1
                strides[level] = Mux(wraps, pitch, 0)
                with m.If(self.step & all_set(self.flags[level + 1 :])):
                    m.d.sync += group.eq(Mux(wraps | self.flags[level], 0, group + 1))
        if len(self.address):
            m.submodules.address = generator = AddressGenerator(len(self.address), 0, strides, self.flags)
            m.d.comb += [generator.step.eq(self.step), self.address.eq(generator.address)]
        return m


class Plm(wiring.Component):
    """Takes each slot's elements in one order and gives them, as often as asked, in another.

    One token a clock on each side, with no gap between slots. `o` comes from registers, `LATENCY` cycles after
    the last word of its slot, or row, went in. `emptied` pulses when a slot is free again.

    `counts` are those of the read order's loops. `last_lane` gives, for each axis with several read lanes,
    the last lane that is inside the data at the far edge; lanes past it read as zero. `swapped` chooses the
    second write order. With `kept`, a PLM of one slot leaves reset full, with what it held before. With
    `staged`, the RAM's word has a register of its own before the lanes are picked, which takes one more cycle.
    With `quick` it takes one less: distributed RAM is read with no clock, or `o` comes straight from block RAM.
    With `turns`, the first runs of the innermost loop take turns, and each round needs one more row.
    """

    LATENCY = 3
    taps = 1
    """Blocks of lanes in an output token."""

    def __init__(
        self,
        geometry: Geometry,
        counts: Sequence[TripCount],
        last_lane: Mapping[str, ValueLike],
        *,
        swapped: ValueLike = 0,
        kept: ValueLike = 0,
        staged: bool = False,
        quick: bool = False,
        turns: TurnOrder | None = None,
    ) -> None:
        self.geometry, self.counts, self.last_lane, self.swapped = geometry, counts, last_lane, swapped
        self.kept, self.staged, self.quick, self.turns = kept, staged, quick, turns
        self.clocked_read = not quick or geometry.in_block_ram

        def port(order: AccessOrder, copies: int = 1, marks: int = 0) -> stream.Signature:
            loops = len(geometry.outer) + len(order.loops) + marks
            return stream.Signature(token_layout(geometry.element_bits * order.words * copies, loops))

        status = {"emptied": Out(1), "holding": Out(1), "starved": Out(1)}
        given = port(geometry.read, self.taps, MARKS * bool(turns))
        super().__init__({"i": In(port(geometry.writes[0])), "o": Out(given)} | status)

    def elaborate(self, platform: None) -> Module:
        m = Module()
        geometry = self.geometry
        rows = -(-geometry.extents[geometry.row_axis] // geometry.row_step) if geometry.row_axis else 1
        m.submodules.handover = handover = Handover(geometry.slots, rows=rows)
        outer = [
            Signal(len(geometry.outer), name=f"outer{n}", reset_less=True) for n in range(geometry.slots)
        ]
        for slot, flags in enumerate(outer):
            with m.If(fired(self.i) & (handover.write_slot == slot)):
                m.d.sync += flags.eq(self.i.payload.last)
        self._hand_over(m, handover)
        self._read(m, handover, list(pick(outer, handover.read_slot)))
        m.d.comb += [
            self.emptied.eq(handover.emptied),
            self.holding.eq(handover.holding),
            self.starved.eq(~handover.may_read),
        ]
        return m

    def _banks(self) -> list[dict[str, int]]:
        """Each bank's place along each axis."""
        banks = self.geometry.banks
        return [
            dict(zip(banks, place, strict=True)) for place in itertools.product(*map(range, banks.values()))
        ]

    @property
    def write_flags(self) -> Flags:
        return list(self.i.payload.last)[len(self.geometry.outer) :]

    def _hand_over(self, m: Module, handover: Handover) -> None:
        geometry, flags, writing, starting = self.geometry, self.write_flags, fired(self.i), Signal(init=1)
        m.d.sync += starting.eq(0)
        m.d.comb += [
            self.i.ready.eq(handover.may_write),
            handover.filled.eq((writing & all_set(flags)) | (starting & self.kept)),
        ]
        if geometry.row_axis:
            along = geometry.writes[0].levels(geometry.row_axis)[0]
            across = [flag for level, flag in enumerate(flags) if level != along]
            m.d.comb += handover.row_written.eq(writing & all_set(across))

    def _write(self, m: Module, handover: Handover, port: wiring.PureInterface) -> None:
        geometry = self.geometry
        bits = self.geometry.element_bits
        flags = self.write_flags
        writing = fired(self.i)
        cursors = []
        for number, order in enumerate(geometry.writes):
            m.submodules[f"write{number}"] = cursor = _Cursor(geometry, order, flags)
            m.d.comb += cursor.step.eq(writing)
            cursors.append(cursor)

        shared: dict[object, Value] = {}

        def either(kind: str, keys: list[object], values: list[Value]) -> Value:
            """The chosen order's value. Banks that get the same one share its logic."""
            if (key := (kind, *keys)) not in shared:
                same = len(values) == 1 or (kind == "data" and keys[0] == keys[1])
                shared[key] = Signal(len(values[0]), name=f"{kind}{len(shared)}")
                m.d.comb += shared[key].eq(values[0] if same else Mux(self.swapped, values[1], values[0]))
            return shared[key]

        words, enables = [], []
        for bank in self._banks():
            lanes = [_lane(cursor.order, bank) for cursor in cursors]
            words.append(
                either("data", [*lanes], [self.i.payload.data[n * bits : (n + 1) * bits] for n in lanes])
            )
            groups = [tuple(bank[axis] // c.order.lanes.get(axis, 1) for axis in c.group) for c in cursors]
            hits = [
                writing
                & all_set([signal == n for signal, n in zip(cursor.group.values(), group, strict=True)])
                for cursor, group in zip(cursors, groups, strict=True)
            ]
            enables.append(either("enable", [*groups], hits))
        address = either("address", [], [cursor.address for cursor in cursors])
        m.d.comb += [
            port.addr.eq(Cat(handover.write_slot, address)),
            port.data.eq(Cat(words)),
            port.en.eq(Cat(enables)),
        ]

    def _read(self, m: Module, handover: Handover, outer: Flags) -> None:
        geometry, order = self.geometry, self.geometry.read
        turns = self.turns and TurnWalker(self.counts, self.turns, inner=1, outer=outer)
        m.submodules.walker = walker = turns or Walker(self.counts, outer=outer)
        advance = Signal()
        m.d.comb += [
            advance.eq(self.o.ready | ~self.o.valid),
            walker.step.eq(advance & handover.may_read),
            handover.emptied.eq(walker.step & all_set(walker.own)),
        ]
        if geometry.row_axis:
            (level,) = order.levels(geometry.row_axis)
            row_ends = turns.round_ends if turns else all_set(walker.own[level + 1 :])
            m.d.comb += [
                handover.row_read.eq(walker.step & row_ends),
                handover.rewind.eq(walker.own[level]),
            ]

        later = delayer(m, advance)
        valid = [
            walker.step,
            *(Signal(name=f"fetched{n}") for n in range(1 + self.staged - self.quick)),
            self.o.valid,
        ]
        with m.If(advance):
            m.d.sync += [following.eq(earlier) for earlier, following in itertools.pairwise(valid)]
        axes = [*geometry.outer, *(axis for axis, _ in order.loops)]
        outside = {}
        for axis, last_lane in self.last_lane.items():
            edge = all_set([flag for flag, name in zip(walker.flags, axes, strict=True) if name == axis])
            past = Cat(edge & (Value.cast(last_lane) < lane) for lane in range(1, order.lanes[axis]))
            outside[axis] = [Const(0), *self.beside_word(later, past, f"outside_{axis}")]
        places = list(itertools.product(*map(range, order.lanes.values()))) * self.taps
        words = []
        for word, place in zip(self.banks(m, handover, walker, advance), places, strict=True):
            dead = [outside[axis][n] for axis, n in zip(order.lanes, place, strict=True) if axis in outside]
            words.append(Mux(Cat(dead).any(), 0, word))
        flags = Cat(*walker.flags, *(turns.marks if turns else ()))
        token, last = Cat(words), self.beside_word(later, flags, "fetched_last")
        if not (self.quick and self.clocked_read):
            token, last = later(token, "token"), later(last, "last")
        m.d.comb += [self.o.payload.data.eq(token), self.o.payload.last.eq(last)]

    def beside_word(self, later: Callable[[Value, str], Value], value: Value, name: str) -> Value:
        """`value`, as late as the word that is fetched with it."""
        if not self.clocked_read:
            return value
        return later(later(value, f"{name}_early") if self.staged else value, name)

    def banks(self, m: Module, handover: Handover, walker: Walker, advance: Value) -> list[Value]:
        """Adds the RAM, writes `i` to it, and returns the words of the token that `walker` asked for."""
        geometry, order, bits = self.geometry, self.geometry.read, self.geometry.element_bits
        m.submodules.banks = memory = ram(
            data.ArrayLayout(bits, len(self._banks())), geometry.depth, by_size=not geometry.prefer_luts
        )
        self._write(m, handover, memory.write_port(granularity=1))
        m.submodules.read = cursor = _Cursor(geometry, order, walker.own)
        port, later = memory.read_port(domain="sync" if self.clocked_read else "comb"), delayer(m, advance)
        step, address, groups = walker.step, cursor.address, cursor.group
        if isinstance(walker, TurnWalker):
            step, address = walker.term_step, walker.of_term(m, address, "read_address")
            groups = {axis: walker.of_term(m, signal, f"group_{axis}") for axis, signal in groups.items()}
        m.d.comb += [cursor.step.eq(step), port.addr.eq(Cat(handover.read_slot, address))]
        if self.clocked_read:
            m.d.comb += port.en.eq(advance)
        word = later(port.data.as_value(), "word") if self.staged else port.data.as_value()
        group = Cat(self.beside_word(later, signal, f"fetched_{axis}") for axis, signal in groups.items())
        sources: list[dict[int, Value]] = [{} for _ in range(order.words)]
        for number, bank in enumerate(self._banks()):
            code = Cat(
                Const(bank[axis] // order.lanes.get(axis, 1), len(g)) for axis, g in cursor.group.items()
            )
            sources[_lane(order, bank)][Const.cast(code).value] = word.word_select(number, bits)
        return [pick([lane.get(code, lane[0]) for code in range(1 << len(group))], group) for lane in sources]


def _lane(order: AccessOrder, bank: Mapping[str, int]) -> int:
    """Which word of a token meets `bank`."""
    lane = 0
    for axis, lanes in order.lanes.items():
        lane = lane * lanes + bank[axis] % lanes
    return lane
