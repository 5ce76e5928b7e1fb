"""All that is known of a target, as plain data."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

LEAST_SHARE = 0.75
"""Of its price alone, what a LUT or an adder costs in the longest chain."""


@dataclass(frozen=True)
class Area:
    luts: int = 0
    """Logic, and the LUTs that shift registers and distributed RAM occupy."""
    ffs: int = 0
    dsps: int = 0
    brams: float = 0
    """In the target's full-size blocks: on Xilinx, an 18 Kb block is half of one."""

    def __add__(self, other: Area) -> Area:
        return Area(
            self.luts + other.luts, self.ffs + other.ffs, self.dsps + other.dsps, self.brams + other.brams
        )

    def __mul__(self, count: int) -> Area:
        return Area(self.luts * count, self.ffs * count, self.dsps * count, self.brams * count)

    def __floordiv__(self, count: int) -> Area:
        return Area(self.luts // count, self.ffs // count, self.dsps // count, self.brams / count)


@dataclass(frozen=True)
class RamCell:
    """One kind of RAM with a write port and a read port. Its words may be any of `shapes`: so many, of so many bits."""

    area: Area
    shapes: tuple[tuple[int, int], ...]
    price: int
    """What Yosys weighs it at."""


def block_ram(brams: float, bits: int, widest: int, price: int) -> RamCell:
    """Words of 9 bits or more have a parity bit for each byte, beyond `bits`."""
    shapes = ((bits >> n, (9 << n) // 8) for n in range(widest.bit_length()))
    return RamCell(Area(brams=brams), tuple(shapes), price)


@dataclass(frozen=True)
class Part:
    """One device of a family."""

    arguments: tuple[str, ...]
    """What tells nextpnr about it."""
    speeds: tuple[int, ...] = ()
    """Its speed grades, if it has any. The highest is the default."""
    synthesis: str | None = None
    """The Yosys command, if it is not the target's."""


@dataclass(frozen=True, kw_only=True)
class Fabric:
    """What it takes to place and route with `nextpnr-TARGET`, and to read the result. Patterns match cell names."""

    parts: Mapping[str, Part]
    default_part: str
    resources: Mapping[str, str]
    """The kinds of site that nextpnr counts, each with its name in reports."""
    made_up: str
    """Matches what Yosys appends to a signal's name to name a cell or a wire of its own."""
    packed: str
    """Matches what nextpnr appends to the name of a cell that it packs."""
    flop_types: tuple[str, ...] = ()
    merged_names: tuple[str, ...] = ()
    """A flip-flop whose type starts with one of `flop_types` takes the name of its LUT, with one of these endings."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Target:
    """Delays are in nanoseconds, each with the routing that leads to it."""

    name: str
    clock_mhz: float
    """The default clock."""
    synthesis: str
    """The Yosys command."""
    costs: Mapping[str, Area]
    """By a pattern that matches the whole cell type. Carry chains and wide multiplexers are free."""
    memory_cells: str
    """A pattern that is found in the type of every RAM cell."""
    rams: tuple[RamCell, ...] = ()
    lut_excess: float = 1.0
    """The LUTs that Yosys takes for each one that `analysis/area.py` packs logic into."""
    fabric: Fabric | None = None
    """None if no open tool routes it."""
    timing_models: str | None = None
    """The file in which Yosys has the delays of this family's cells, if no open tool routes it."""
    vivado_part: str | None = None
    """The part that the Vivado script takes by default."""
    standard_cells: bool = False
    """Whether it is an ASIC: nothing has an initial value, RAMs are macros, and synthesis builds multipliers."""

    register: float
    """Clock to output, setup and skew: what every stage pays."""
    lut: float
    lut_inputs: int
    carry: float
    """Getting onto a carry chain and off it again."""
    carry_bit: float
    multiplier: float
    """A whole DSP block with none of its registers."""
    multiplier_stage: float | None
    """The slower half of a DSP block with its inner register, if tools move one in."""
    multiplier_shape: tuple[int, int]
    """The signed widths of a DSP block's operands, the wider first."""
    packed_spacing: int | None = None
    """Bits between two 8-bit factors that share one operand of a DSP block, if it is wide enough."""
    adders_in_dsp: bool = False
    """Whether a DSP block has an adder on each side of its multiplier, which the Verilog writer must guard."""
    post_adder: bool = False
    """Whether Yosys uses the second."""
    prefers_dsp: bool
    """Whether `multipliers="auto"` may count on the device having DSP blocks."""
    ram: float
    """Clock to output of a block RAM."""
    counters: bool
    """Whether the LUT before each cell of a carry chain has inputs to spare, which can count bits."""
    shift_register: int
    """The longest history that is cheaper in shift registers than in RAM."""
    delay_lines: range = range(0)
    """The delays between two stages that are cheaper in distributed RAM, where synthesis has no shift registers."""
    shares_reset: bool = False
    """Whether a whole tile's flip-flops have one reset pin, which makes it costly to place those that use it."""
    copies_drivers: bool = False
    """Whether its usual tools copy a driver that has many loads, so that a control signal may reach further."""
    chains_below_mhz: float = 0
    """Below this clock a stage chains so many LUTs and adders that slow and quick wires even out. 0 if unknown."""

    def for_chains(self, clock_mhz: float) -> Target:
        """With LUTs and adders priced for a stage of `clock_mhz`, in a kernel that is placed tightly."""
        if clock_mhz >= self.chains_below_mhz:
            return self
        share = max(clock_mhz / self.chains_below_mhz, LEAST_SHARE)
        return replace(self, lut=self.lut * share, carry=self.carry * share, carry_bit=self.carry_bit * share)

    def adder(self, bits: int) -> float:
        return self.lut if bits <= 2 else self.carry + self.carry_bit * bits

    def gate(self, inputs: int) -> float:
        """A tree of LUTs that reduces `inputs` bits to one."""
        return self.lut * max(1, math.ceil(math.log(max(inputs, 1), self.lut_inputs) - 1e-9))

    def choice(self, ways: int) -> float:
        """A multiplexer among so many words."""
        return self.lut * math.ceil(math.log(max(ways, 1), 4 if self.lut_inputs > 4 else 2) - 1e-9)

    def area(self, cells: Mapping[str, int]) -> Area:
        """What so many cells of each type cost."""
        counted = [
            (cost, count)
            for kind, count in cells.items()
            for pattern, cost in self.costs.items()
            if re.fullmatch(pattern, kind)
        ]
        brams = sum(cost.brams * count for cost, count in counted)
        return Area(
            luts=sum(cost.luts * count for cost, count in counted),
            ffs=sum(cost.ffs * count for cost, count in counted),
            dsps=sum(cost.dsps * count for cost, count in counted),
            brams=int(brams) if brams == int(brams) else brams,
        )
