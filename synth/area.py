"""What a netlist's cells cost."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Area:
    luts: int = 0
    """Logic, and the LUTs that shift registers and distributed RAM occupy."""
    ffs: int = 0
    dsps: int = 0
    brams: float = 0
    """In the target's full-size blocks: on Xilinx, an 18 Kb block is half of one."""


@dataclass(frozen=True)
class Family:
    """How to synthesize for a target, and how to count the result."""

    command: str
    costs: Mapping[str, Area]
    """By a pattern that matches the whole cell type. Carry chains and wide multiplexers are free."""

    def area(self, cells: Mapping[str, int]) -> Area:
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


_XILINX = {
    "LUT[1-6]|INV|SRLC?(16|32)E?|RAM(16|32|64)X1S": Area(luts=1),
    "RAM(16|32|64)X1D|RAM128X1S": Area(luts=2),
    "RAM(32|64)M|RAM128X1D|RAM256X1S": Area(luts=4),
    "RAM32M16|RAM64M8|RAM256X1D|RAM512X1S|RAM32X16DR8|RAM64X8SW": Area(luts=8),
    "FD[RSCP]E(_1)?|LD[CP]E": Area(ffs=1),
    "DSP48E[12]": Area(dsps=1),
    "RAMB18E[12]": Area(brams=0.5),
    "RAMB36E[12]": Area(brams=1),
}
_ECP5 = {
    "LUT4": Area(luts=1),
    "CCU2C": Area(luts=2),
    "TRELLIS_DPR16X4": Area(luts=6),
    "TRELLIS_FF": Area(ffs=1),
    "MULT18X18D": Area(dsps=1),
    "DP16KD|PDPW16KD": Area(brams=1),
}
_ICE40 = {
    "SB_LUT4": Area(luts=1),
    "SB_DFF.*": Area(ffs=1),
    "SB_MAC16": Area(dsps=1),
    "SB_RAM40_4K.*": Area(brams=1),
}

FAMILIES = {
    "xcup": Family("synth_xilinx -family xcup -flatten -noiopad -noclkbuf", _XILINX),
    "xc7": Family("synth_xilinx -family xc7 -flatten -noiopad -noclkbuf", _XILINX),
    "ecp5": Family("synth_ecp5", _ECP5),
    "ice40": Family("synth_ice40 -dsp", _ICE40),
}
