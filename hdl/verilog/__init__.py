"""Amaranth components as plain Verilog-2005.

`reading` turns Amaranth's elaborated design into a `netlist` of whole words, and `text` writes that. Amaranth's own
back end works bit by bit and ends in Yosys, which takes several times as long and names few of its wires.
"""

from tilewright.hdl.verilog.file import Shared, definition_of, netlist_of, to_verilog
from tilewright.hdl.verilog.names import OWN, identifier
from tilewright.hdl.verilog.values import is_known

__all__ = ["OWN", "Shared", "definition_of", "identifier", "is_known", "netlist_of", "to_verilog"]
