"""A PLM for blocks that are read at several places at once, as stencils and filters read them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from amaranth.hdl import Cat, Module, Value, ValueLike
from amaranth.utils import ceil_log2, exact_log2

from tilewright.hdl.handover import Handover
from tilewright.hdl.pattern import AddressGenerator, TripCount, Walker
from tilewright.hdl.plm import Geometry, Plm
from tilewright.hdl.ram import ram
from tilewright.hdl.sizes import ceil_div
from tilewright.hdl.streams import delayer, fired, pick

MOST_BANKS = 16
"""Words that lie further apart than this come from different copies of the block."""


@dataclass(frozen=True)
class Gathering:
    """A block as one row of `size` elements. Strides and offsets count elements."""

    size: int
    write_lanes: int
    write_strides: Sequence[int]
    read_strides: Sequence[int]
    offsets: Sequence[int]
    """Of each word of an output token, from the address that the strides give."""

    @property
    def copies(self) -> dict[int, int]:
        """The first offset that each copy of the block serves, and its banks."""
        copies: dict[int, int] = {}
        for offset in sorted(set(self.offsets)):
            first = next((start for start in copies if offset - start < MOST_BANKS), offset)
            copies[first] = max(1 << ceil_log2(offset - first + 1), self.write_lanes)
        return copies


class HaloPlm(Plm):
    """A staged `Plm`, with its ports, latency and rate, whose tokens hold elements at fixed offsets from an address.

    Neighbouring elements lie in different banks, each with an address of its own, so any run of them is one read.
    """

    def __init__(
        self,
        geometry: Geometry,
        gathering: Gathering,
        counts: Sequence[TripCount],
        last_lane: Mapping[str, ValueLike],
    ) -> None:
        self.gathering, self.taps = gathering, len(gathering.offsets) // geometry.read.words
        super().__init__(geometry, counts, last_lane, staged=True)

    def banks(self, m: Module, handover: Handover, walker: Walker, advance: Value) -> list[Value]:
        plan, bits, later = self.gathering, self.geometry.element_bits, delayer(m, advance)
        width, lane_bits = ceil_log2(max(plan.size, 2, *plan.copies.values())), exact_log2(plan.write_lanes)
        m.submodules.write = writer = AddressGenerator(width, 0, plan.write_strides, self.write_flags)
        m.submodules.read = reader = AddressGenerator(width, 0, plan.read_strides, walker.own)
        m.d.comb += [writer.step.eq(fired(self.i)), reader.step.eq(walker.step)]
        words: dict[int, Value] = {}
        for copy, (first, count) in enumerate(plan.copies.items()):
            low, fetched = exact_log2(count), []
            start = (reader.address + first)[:width]
            for bank in range(count):
                m.submodules[f"copy{copy}_bank{bank}"] = memory = ram(
                    bits, ceil_div(plan.size, count) * self.geometry.slots
                )
                write, read = memory.write_port(), memory.read_port()
                m.d.comb += [
                    write.addr.eq(Cat(handover.write_slot, writer.address[low:])),
                    write.data.eq(self.i.payload.data.word_select(bank % plan.write_lanes, bits)),
                    write.en.eq(fired(self.i) & (writer.address[lane_bits:low] == bank >> lane_bits)),
                    read.addr.eq(
                        Cat(handover.read_slot, (reader.address + (first + count - 1 - bank))[low:width])
                    ),
                    read.en.eq(advance),
                ]
                fetched.append(later(read.data, f"word{copy}_{bank}"))
            turn = self.beside_word(later, start[:low], f"turn{copy}")
            words |= {
                first + n: pick(fetched[n:] + fetched[:n], turn)
                for n in range(count)
                if first + n in plan.offsets
            }
        return [words[offset] for offset in plan.offsets]
