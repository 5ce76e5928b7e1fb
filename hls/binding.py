"""Registers that existing software expects, in place of a design's own."""

from collections.abc import Mapping
from dataclasses import dataclass

from tilewright.hls.values.expr import Expr, Register


@dataclass(frozen=True)
class Binding:
    """What a socket shows of a design's registers."""

    registers: Mapping[str, Register]
    """The design's registers that software sets, in order, by the names that it knows them by."""
    derived: Mapping[str, Expr]
    """Every other register of the design, by name, in terms of those."""
    name: str | None = None
    device_id: int | None = None
    """The name and the number by which that software knows the device."""
