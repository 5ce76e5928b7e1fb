"""Amaranth components as plain Verilog-2005.

`reading` turns Amaranth's elaborated design into a `netlist` of whole words, and `text` writes that. Amaranth's own
back end works bit by bit and ends in Yosys, which takes several times as long and names few of its wires.
"""

from tilewright.hdl.verilog.file import Shared, definition_of, netlist_of, to_verilog
from tilewright.hdl.verilog.names import OWN, identifier
from tilewright.hdl.verilog.parts import Foreign, Writer, is_known
from tilewright.hdl.verilog.text import literal

__all__ = [
    "OWN",
    "Foreign",
    "Shared",
    "Writer",
    "definition_of",
    "identifier",
    "is_known",
    "literal",
    "netlist_of",
    "to_verilog",
]
