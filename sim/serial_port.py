"""A board's top level under Verilator, behind an object that acts as pyserial's port does."""

import struct
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Self

from tilewright.errors import ToolError
from tilewright.sim.simulators import build, power_up
from tilewright.soc.board import BoardSystem

_TEMPLATES = Path(__file__).parent / "templates"


class SimulatedPort:
    """The serial pins of `system`, in simulation. Give it to the generated driver in place of a port's name.

    Time passes only in `write` and `read`, and `cycles` is the count at the last read.
    `seed` decides the power-up state.
    """

    def __init__(self, system: BoardSystem, *, seed: int = 0) -> None:
        sources = {"design.v": system.accelerator.whole_verilog, "board.v": system.verilog}
        sources["plls.v"] = (_TEMPLATES / "plls.v").read_text()
        built = build("verilator", sources, system.top, main=_TEMPLATES / "serial.cpp")
        command = [str(built.folder / "simulator"), str(system.pll.mhz * 1e6 / system.baud), *power_up(seed)]
        self.tool, self.cycles = built.tool, 0
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def write(self, data: bytes) -> int:
        self._exchange(struct.pack("<cI", b"W", len(data)) + data, 0)
        return len(data)

    def read(self, size: int = 1) -> bytes:
        """Up to `size` bytes: fewer if the line falls silent."""
        self.cycles, count = struct.unpack("<QI", self._exchange(struct.pack("<cI", b"R", size), 12))
        return self._exchange(b"", count)

    def reset_input_buffer(self) -> None:
        self.read(1 << 20)

    def close(self) -> None:
        with suppress(BrokenPipeError), self._child:
            self._child.kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _exchange(self, request: bytes, size: int) -> bytes:
        assert self._child.stdin and self._child.stdout
        with suppress(BrokenPipeError):
            self._child.stdin.write(request)
            self._child.stdin.flush()
            if len(answer := self._child.stdout.read(size)) == size:
                return answer
        raise ToolError(f"The board's simulation ended with status {self._child.wait()}.")
