"""What a design is compiled for."""

from dataclasses import dataclass

DEFAULT_CLOCKS = {"xcup": 250.0, "xc7": 150.0, "ecp5": 100.0, "ice40": 40.0}
"""Each target, with its default clock in MHz."""


@dataclass(frozen=True)
class Platform:
    target: str = "xcup"
    clock_mhz: float = DEFAULT_CLOCKS["xcup"]
    address_bits: int = 32
    """Width of a memory address, and so of every address register."""
