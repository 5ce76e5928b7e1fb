"""A ring of image rows that gives the patch under a convolution's kernel, a few channels a clock."""

from collections.abc import Sequence
from dataclasses import dataclass

from amaranth.hdl import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tilewright.hdl.pattern import AddressGenerator, TripCount, Walker, all_set
from tilewright.hdl.plm import token_layout
from tilewright.hdl.ram import ram
from tilewright.hdl.streams import Stage, delayer, fired, pick
from tilewright.hdl.turns import MARKS, TurnOrder, TurnWalker


@dataclass(frozen=True)
class Sweep:
    """The kernel's way along one axis of the image. The values hold still while the block is out of reset."""

    size: Value
    start: Value
    """Where the first patch begins: zero or less."""
    stride: Value
    last_tap: Value
    """The kernel's size, less one."""
    together: int = 1
    """Taps in one token: 1, or all of them."""

    @property
    def bits(self) -> int:
        """Of a signed place."""
        return max(len(self.size), len(self.start), len(self.last_tap)) + 2

    @property
    def taps(self) -> TripCount:
        return TripCount.to(self.last_tap if self.together == 1 else 0)


@dataclass(frozen=True)
class Ring:
    """How rows lie in RAM. A word is `lanes` channels of one pixel."""

    element_bits: int
    lanes: int
    rows: int
    """A power of two, above the kernel's height."""
    row_words: int
    last_word: Value
    """A pixel's words, less one."""
    last_lane: Value
    """The last lane in use in a pixel's last word."""
    starts: Sequence[Value]
    """Where in a row the first patch begins, for each column that a token holds."""
    pixel_step: Value
    patch_step: Value


class _Gate(wiring.Component):
    """Walks the output pixels, and gives a permit for each once its patch is in the ring. One in three cycles."""

    def __init__(self, ring: Ring, down: Sweep, across: Sweep, counts: Sequence[TripCount]) -> None:
        self.ring, self.down, self.across, self.counts = ring, down, across, counts
        address = max(ring.row_words - 1, 1).bit_length()
        self.permit = data.StructLayout(
            {"last": len(counts), "top": down.bits, "left": across.bits, "slot": exact_log2(ring.rows)}
            | {
                "addresses": data.ArrayLayout(address, across.together),
                "release": len(down.last_tap) + len(down.stride),
            }
        )
        super().__init__(
            {"pixel_written": In(1), "row_written": In(1), "o": Out(stream.Signature(self.permit))}
        )

    def elaborate(self, platform: None) -> Module:
        m, down, across, permit = Module(), self.down, self.across, self.o.payload
        m.submodules.pixels = pixels = Walker(self.counts)
        *_, last_row, last_column = pixels.flags

        def follow(name: str, bits: int, start: Value, per_row: Value | int, per_pixel: Value | int) -> Value:
            strides = [0] * (len(self.counts) - 2) + [per_row, per_pixel]
            m.submodules[name] = generator = AddressGenerator(bits, start, strides, pixels.flags)
            m.d.comb += generator.step.eq(pixels.step)
            return generator.address

        top = follow("top", down.bits, down.start, down.stride, 0).as_signed()
        left = follow("left", across.bits, across.start, 0, across.stride).as_signed()
        for number, (start, address) in enumerate(zip(self.ring.starts, permit.addresses, strict=True)):
            m.d.comb += address.eq(follow(f"address{number}", len(address), start, 0, self.ring.patch_step))

        # The writer's place, in rows from the top of the image that the gate is on. It may be an image ahead.
        rows_in = Signal(signed(max(down.bits, exact_log2(self.ring.rows) + 3)))
        columns_in = Signal(len(across.size))
        first_slot, released = Signal.like(permit.slot), Signal(len(down.size))
        image_ends = pixels.step & last_row & last_column
        m.d.sync += rows_in.eq(rows_in + self.row_written - Mux(image_ends, down.size, 0))
        with m.If(self.pixel_written):
            m.d.sync += columns_in.eq(Mux(self.row_written, 0, columns_in + 1))

        bottom, next_top = (
            Signal(signed(down.bits), name=name, reset_less=True) for name in ("bottom", "next_top")
        )
        right = Signal(signed(across.bits), reset_less=True)
        arrived, done_with = Signal(reset_less=True), Signal(len(down.size), reset_less=True)
        age = Signal(2)
        m.d.sync += [
            bottom.eq(top + down.last_tap),
            right.eq(left + across.last_tap),
            next_top.eq(top + down.stride),
            arrived.eq(
                (rows_in >= down.size) | (rows_in > bottom) | ((rows_in == bottom) & (columns_in > right))
            ),
            done_with.eq(Mux(last_row | (next_top > down.size), down.size, Mux(next_top < 0, 0, next_top))),
            age.eq(Mux(pixels.step, 0, Cat(pixels.valid, age[0]))),
        ]
        with m.If(image_ends):
            m.d.sync += [first_slot.eq(first_slot + down.size), released.eq(0)]
        with m.Elif(pixels.step & last_column):
            m.d.sync += released.eq(done_with)
        m.d.comb += [
            self.o.valid.eq(age[1] & arrived),
            pixels.step.eq(fired(self.o)),
            permit.last.eq(Cat(pixels.flags)),
            permit.top.eq(top),
            permit.left.eq(left),
            permit.slot.eq(first_slot + top),
            permit.release.eq(Mux(last_column, done_with - released, 0)),
        ]
        return m


class PatchRing(wiring.Component):
    """Takes images a word a clock, in row order, and gives each output pixel's patch a token a clock.

    `pixels` counts the images and the output's rows and columns. `again` counts the loops that repeat each patch.
    The output has flags for those, and one for the patch's end. A patch runs down the kernel, across it, and
    through a pixel's words, with `fill` outside the image and in unused lanes. It can start as soon as its last
    pixel is in, and takes at least `SHORTEST` cycles. `emptied` pulses for each row that is free again.

    With `depthwise`, each word of a pixel has a patch of its own, and one more flag, for the words, before the last.
    With `turns`, the first patches after reset take turns. The ring must have room for all their rows at once.
    """

    LATENCY = 6
    SHORTEST = 3

    def __init__(
        self,
        ring: Ring,
        down: Sweep,
        across: Sweep,
        *,
        pixels: Sequence[TripCount],
        again: Sequence[TripCount],
        fill: Value,
        depthwise: bool = False,
        turns: TurnOrder | None = None,
    ) -> None:
        self.ring, self.down, self.across, self.turns = ring, down, across, turns
        self.pixels, self.again, self.fill, self.depthwise = pixels, again, fill, depthwise
        bits = ring.element_bits * ring.lanes
        word = data.StructLayout({"data": bits, "pixel_ends": 1, "row_ends": 1})
        flags = len(pixels) + len(again) + depthwise + 1 + MARKS * bool(turns)
        token = token_layout(bits * down.together * across.together, flags)
        streams = {"i": In(stream.Signature(word)), "o": Out(stream.Signature(token))}
        super().__init__(streams | {"emptied": Out(1), "starved": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m, ring, down, across = Module(), self.ring, self.down, self.across
        m.submodules.gate = gate = _Gate(ring, down, across, self.pixels)
        m.submodules.permit = current = Stage(gate.permit)
        wiring.connect(m, gate.o, current.i)
        permit = Signal(gate.permit) if self.turns else current.o.payload
        # Loops 0, 1 and 2 are the kernel's rows, its columns and a pixel's words. The `inner` last make a patch.
        order, inner = ((2, 0, 1), 2) if self.depthwise else ((0, 1, 2), 3)
        loops = [down.taps, across.taps, TripCount.to(ring.last_word)]
        counts = [*self.again, *(loops[n] for n in order)]
        turns = self.turns and TurnWalker(counts, self.turns, inner=inner, outer=list(permit.last))
        m.submodules.taps = taps = turns or Walker(counts, outer=list(permit.last))
        permitted, spent = current.o.valid, all_set(taps.own)
        if turns:
            m.d.comb += permit.eq(turns.of_sum(m, current.o.payload.as_value(), "pixel"))
            permitted, spent = permitted | turns.old_sum, turns.turn_ends & ~turns.old_sum
        advance = Signal()
        later = delayer(m, advance)
        m.d.comb += [
            advance.eq(self.o.ready | ~self.o.valid),
            taps.step.eq(advance & permitted),
            current.o.ready.eq(advance & spent),
            self.starved.eq(~permitted),
        ]

        def offset(name: str, bits: int, *strides: Value | int) -> Value:
            m.submodules[name] = generator = AddressGenerator(
                bits, 0, [strides[n] for n in order], taps.own[-3:]
            )
            m.d.comb += generator.step.eq(turns.term_step if turns else taps.step)
            return turns.of_term(m, generator.address, name) if turns else generator.address

        # Stage 1 holds the place of a token, stage 2 the words from RAM, and stage 3 the token.
        placed, fetched = Signal(), Signal()
        with m.If(advance):
            m.d.sync += [placed.eq(taps.step), fetched.eq(placed), self.o.valid.eq(fetched)]
        tap_row = offset("tap_row", len(down.last_tap), int(down.together == 1), 0, 0)
        tap_column = offset("tap_column", len(across.last_tap), 0, int(across.together == 1), 0)
        word = offset("word", len(permit.addresses[0]), 0, ring.pixel_step if across.together == 1 else 0, 1)
        slot = later((permit.slot + tap_row)[: len(permit.slot)], "slot")
        addresses = [
            later((start + word)[: len(start)], f"address{n}") for n, start in enumerate(permit.addresses)
        ]

        def inside(sweep: Sweep, place: Value, name: str) -> Value:
            """A bit for each of the token's taps along one axis. A place before the image wraps to one far past it."""
            places = [later((place + n)[: sweep.bits], f"{name}{n}") for n in range(sweep.together)]
            return later(Cat(place < sweep.size for place in places), f"{name}_inside")

        rows = inside(down, permit.top + tap_row, "row")
        columns = inside(across, permit.left + tap_column, "column")
        used = Cat(~taps.own[order.index(2) - 3] | (ring.last_lane >= lane) for lane in range(ring.lanes))
        used = later(later(used, "used1"), "used2")
        flags = Cat(*taps.flags[:-inner], all_set(taps.own[-inner:]), *(turns.marks if turns else ()))
        flags = later(later(flags, "last1"), "last2")
        release = later(Mux(all_set(taps.own), permit.release, 0), "release")

        words = self._store(m, gate, slot, addresses, advance, Mux(advance & placed, release, 0))
        bits = ring.element_bits
        elements = [
            Mux(rows[y] & columns[x] & used[lane], words[y][x].word_select(lane, bits), self.fill)[:bits]
            for y in range(down.together)
            for x in range(across.together)
            for lane in range(ring.lanes)
        ]
        m.d.comb += self.o.payload.eq(later(Cat(*elements, flags), "token"))
        return m

    def _store(
        self, m: Module, gate: _Gate, slot: Value, addresses: Sequence[Value], advance: Value, release: Value
    ) -> list[list[Value]]:
        """The RAMs and their write side. Gives the words at `slot` and `addresses`, by row and column of the token."""
        ring, word = self.ring, self.i.payload
        write_slot, write_address = Signal.like(slot, reset_less=False), Signal(len(addresses[0]))
        # A row may be released before it has come, if the stride skips it.
        held, owed = Signal(range(ring.rows + 1)), Signal(max(len(release), len(slot)) + 2)
        m.d.comb += [
            self.i.ready.eq(~held[-1]),
            gate.pixel_written.eq(fired(self.i) & word.pixel_ends),
            gate.row_written.eq(fired(self.i) & word.row_ends),
            self.emptied.eq(held.any() & owed.any()),
        ]
        m.d.sync += [held.eq(held + gate.row_written - self.emptied), owed.eq(owed + release - self.emptied)]
        with m.If(fired(self.i)):
            m.d.sync += write_address.eq(Mux(word.row_ends, 0, write_address + 1))
            m.d.sync += write_slot.eq(write_slot + word.row_ends)

        # Each column of a token reads a copy of its own. For several rows at once, each slot is a RAM.
        banks = ring.rows if self.down.together > 1 else 1
        copies: list[list[Value]] = []
        for copy, address in enumerate(addresses):
            copies.append([])
            for bank in range(banks):
                m.submodules[f"rows{copy}_{bank}"] = memory = ram(
                    len(word.data), ring.rows // banks * ring.row_words
                )
                write, read = memory.write_port(), memory.read_port()
                m.d.comb += [
                    write.addr.eq(write_address if banks > 1 else Cat(write_slot, write_address)),
                    write.data.eq(word.data),
                    write.en.eq(fired(self.i) & ((write_slot == bank) if banks > 1 else 1)),
                    read.addr.eq(address if banks > 1 else Cat(slot, address)),
                    read.en.eq(advance),
                ]
                copies[-1].append(read.data)
        first = delayer(m, advance)(slot, "first_slot")
        return [[pick(copy[y:] + copy[:y], first) for copy in copies] for y in range(self.down.together)]
