"""Wraps a compiled design in a socket, and describes the result."""

from tilewright.soc.accelerator import Accelerator
from tilewright.soc.axi import AxiOptions
from tilewright.soc.esp import EspOptions
from tilewright.soc.register_map import RegisterMap, StatusBits

__all__ = ["Accelerator", "AxiOptions", "EspOptions", "RegisterMap", "StatusBits"]
