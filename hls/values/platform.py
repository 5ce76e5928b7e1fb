"""What a design is compiled for."""

from dataclasses import dataclass
from typing import Literal

from tilewright.hls.targets import TARGETS


@dataclass(frozen=True)
class Platform:
    target: str = "xcup"
    clock_mhz: float = TARGETS["xcup"].clock_mhz
    address_bits: int = 32
    """Width of a memory address, and so of every address register."""
    margins_ns: tuple[tuple[str, float], ...] = ()
    """From timing closure: nodes, each with how much shorter than the clock's period its stages must be."""
    in_logic: tuple[str, ...] = ()
    """From timing closure: the kernels that build their products in logic, unless the design asks for DSP blocks."""
    in_turn: bool = False
    """Whether the socket's memory serves one request at a time, so that each request costs a whole latency."""
    settings: Literal["between", "commit", "ports"] = "between"
    """When a stream design takes up new register values: between packets, on a commit, or as its ports change."""
    ready: bool = True
    last: bool = True
    """Whether the socket's output streams have a `ready`, and whether all have a `last`, needed or not."""

    def margin(self, node: str) -> float:
        return dict(self.margins_ns).get(node, 0.0)

    @property
    def lut_ram(self) -> bool:
        """Whether distributed RAM may stand in for registers: it is dense, and the clock leaves time to read it."""
        target = TARGETS[self.target]
        return target.area({"RAM32M": 1}).luts > 0 and self.clock_mhz <= target.clock_mhz
