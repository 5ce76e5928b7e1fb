"""The RAMs of a design for an ASIC, which are modules of their own."""

import re

from tilewright.hdl.verilog.memory_modules import RamShape


def ram_modules(verilog: str, top: str) -> dict[str, RamShape]:
    """The modules of `verilog` that are named as RAMs of `top` are."""
    names = re.findall(r"^\s*module\s+(\w+)", verilog, re.MULTILINE)
    return {name: shape for name in names if (shape := RamShape.named(name, top))}
