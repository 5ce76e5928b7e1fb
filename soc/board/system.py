"""All that goes on a board with a design, and the files that describe it."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from amaranth.hdl import ClockSignal, Instance, Module, ResetInserter, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from tilewright.errors import InputError
from tilewright.hdl.streams import pick
from tilewright.hdl.verilog import to_verilog
from tilewright.hls.values.ieee import native_dtype
from tilewright.soc.accelerator import Accelerator
from tilewright.soc.board import bridge
from tilewright.soc.board.boards import Board
from tilewright.soc.board.memory import MemorySpace
from tilewright.soc.board.pll import Pll
from tilewright.soc.board.spaces import RegisterSpace, StreamSpace, add_status, record_bytes
from tilewright.soc.board.uart import Receiver, Transmitter
from tilewright.soc.deliverables import small_job
from tilewright.soc.layouts import constant_files, constants
from tilewright.soc.rendering import render

STATUS, REGISTERS, MEMORY, FIRST_STREAM = range(4)
"""The spaces that a request can name."""
BAUD = 1_000_000
_TEMPLATES = Path(__file__).parent / "templates"
_LEAST_DIVISOR, _BAUD_ERROR = 8, 0.025
_LEAST_PATIENCE = 1 << 16
_QUEUE_BYTES = {"ecp5": 2048, "ice40": 512}
"""One block RAM."""
_RAM_STYLES = {"ecp5": "block", "ice40": "huge"}
_MEMORY_KIB = [1 << n for n in range(2, 9)]


@dataclass(frozen=True, eq=False)
class BoardSystem:
    """An accelerator on a board, with a PLL, a serial bridge and, if it has a memory port, on-chip memory."""

    accelerator: Accelerator
    board: Board
    pll: Pll
    baud: int = BAUD
    memory_kib: int | None = None
    """If it is not the board's default."""

    def __post_init__(self) -> None:
        design, clock = self.accelerator.design, self.pll.mhz * 1e6
        if any(axis.packing != "bytes" for axis in self.accelerator.streams):
            raise InputError(
                "A board's streams go over the serial port in whole bytes. Leave video_packing out."
            )
        if not 300 <= self.baud <= clock / _LEAST_DIVISOR:
            raise InputError(
                f"At {self.pll.mhz:g} MHz the baud rate must be from 300 to {int(clock / _LEAST_DIVISOR)}, "
                f"not {self.baud}."
            )
        if abs(clock / self.divisor / self.baud - 1) > _BAUD_ERROR:
            raise InputError(
                f"{self.pll.mhz:g} MHz does not divide to within {_BAUD_ERROR:.1%} of {self.baud} baud. "
                "Use --baud 115200."
            )
        if self.memory_kib is not None and not design.uses_memory:
            raise InputError(f"{design.name} has no memory port. Leave --memory out, or add -p dma=true.")
        if self.memory_kib not in (None, *_MEMORY_KIB):
            raise InputError(
                f"The memory must have {', '.join(map(str, _MEMORY_KIB))} KiB, not {self.memory_kib}."
            )
        if self.memory_bytes > 1 << design.platform.address_bits:
            least = self.memory_bytes.bit_length() - 1
            raise InputError(
                f"To reach {self.memory_bytes >> 10} KiB, address_bits must be at least {least}."
            )
        if constants(design):
            settings = small_job(self.accelerator).settings
            self.check_room(sum(tensor.span(settings)[1] + self.alignment for tensor in design.tensors))

    def check_room(self, needed: int) -> None:
        if needed > self.memory_bytes:
            larger = [size for size in _MEMORY_KIB if size << 10 >= needed]
            remedy = (
                f"Use --memory {larger[0]}"
                if larger
                else f"The most is {_MEMORY_KIB[-1]} KiB. Use smaller sizes"
            )
            raise InputError(
                f"The tensors of {self.accelerator.stem} need {needed / 1024:,.1f} KiB, and the board's memory has "
                f"{self.memory_bytes >> 10}. {remedy}."
            )

    @property
    def top(self) -> str:
        return f"{self.accelerator.stem}_board"

    @property
    def divisor(self) -> int:
        return round(self.pll.mhz * 1e6 / self.baud)

    @property
    def alignment(self) -> int:
        """The driver starts each tensor on a multiple of this."""
        return max(self.accelerator.design.bus_bits // 8, 8)

    @property
    def memory_bytes(self) -> int:
        chosen = self.memory_kib or self.board.memory_kib[self.board.device]
        return chosen << 10 if self.accelerator.design.uses_memory else 0

    @property
    def queue_bytes(self) -> int:
        return _QUEUE_BYTES[self.board.target]

    @cached_property
    def identity(self) -> int:
        """By which the driver knows its own bitstream."""
        return zlib.crc32(f"{self.accelerator.verilog}{self.memory_bytes}".encode())

    @cached_property
    def patience(self) -> int:
        """After so many cycles in which no stream has moved, none will: more than two whole default jobs take."""
        if not self.accelerator.streams:
            return 1
        cycles = self.accelerator.predict(small_job(self.accelerator))
        return max(_LEAST_PATIENCE, 2 << cycles.bit_length())

    @cached_property
    def verilog(self) -> str:
        """The text of `NAME_board.v`, which instantiates the module in `NAME.v`."""
        return self._render("top.v") + "\n" + to_verilog(_Link(self), f"{self.top}_link")

    @property
    def constraints(self) -> tuple[str, str]:
        """The name and the text of the file that assigns the pins."""
        kind = {"ecp5": "lpf", "ice40": "pcf"}[self.board.target]
        return f"{self.top}.{kind}", self._render(f"pins.{kind}")

    def drivers(self) -> dict[str, str | bytes]:
        """`NAME_board.py` and what it reads, by file name."""
        accelerator = self.accelerator
        files: dict[str, str | bytes] = {f"{self.top}.py": self._render("host.py")}
        job = small_job(accelerator)
        files |= constant_files(accelerator.design, accelerator.stem)
        own = accelerator.wrapper.deliverables(accelerator, job)
        return files | {name: text for name, text in own.items() if name.endswith(".py")}

    def files(self) -> dict[str, str | bytes]:
        """All but the bitstream, by file name."""
        sources = dict([(f"{self.top}.v", self.verilog), self.constraints])
        return {**self.accelerator.files(), **sources, **self.drivers()}

    def _render(self, template: str) -> str:
        facts = {"system": self, "board": self.board, "bridge": bridge, "record_bytes": record_bytes}
        facts |= {"native_dtype": native_dtype}
        return render(template, self.accelerator, None, _TEMPLATES, **facts)


class _Link(wiring.Component):
    """The accelerator, and all between it and the serial pins."""

    def __init__(self, system: BoardSystem) -> None:
        self._system = system
        super().__init__({"rx": In(1), "tx": Out(1)})

    def elaborate(self, platform: None) -> Module:
        m, system, accelerator = Module(), self._system, self._system.accelerator
        m.submodules.receiver = receiver = Receiver(system.divisor)
        m.submodules.transmitter = transmitter = Transmitter(system.divisor)
        m.submodules.bridge = link = bridge.Bridge()
        m.d.comb += [receiver.pin.eq(self.rx), self.tx.eq(transmitter.pin)]
        wiring.connect(m, receiver.o, link.received)
        wiring.connect(m, link.sent, transmitter.i)

        members = accelerator.signature.members
        queues = {axis.prefix: StreamSpace(axis, system.queue_bytes) for axis in accelerator.streams}
        spaces = {FIRST_STREAM + number: pair for number, pair in enumerate(queues.items())}
        if "s_axil" in members:
            spaces[REGISTERS] = ("s_axil", RegisterSpace())
        if "m_axi" in members:
            style = _RAM_STYLES[system.board.target]
            spaces[MEMORY] = ("m_axi", MemorySpace(members["m_axi"].signature, system.memory_bytes, style))

        status, running = bridge.ACCESS.flip().create(path=("status",)), Signal()
        reset = add_status(m, status, system.identity, list(queues.values()), system.patience)
        m.d.sync += running.eq(~reset & ~ResetSignal())
        wires = {"aclk": ClockSignal(), "aresetn": running}
        for prefix, space in spaces.values():
            m.submodules[prefix] = ResetInserter(~running)(space)
            wires |= {f"{prefix}_{name}": getattr(space.bus, name) for name in space.bus.signature.members}
        ports = [
            (port.direction[0], port.name, wires[port.name])
            for port in accelerator.ports
            if port.name in wires
        ]
        m.submodules.accelerator = Instance(accelerator.top, *ports)

        accesses = {STATUS: status} | {number: space.access for number, (_, space) in spaces.items()}
        for number, access in accesses.items():
            m.d.sync += access.asks.eq(link.access.asks & (link.space == number))
            m.d.comb += [
                getattr(access, f).eq(getattr(link.access, f)) for f in ("writes", "address", "data")
            ]
        choices = [accesses.get(number, status) for number in range(max(accesses) + 1)]
        chosen = link.space[: max(accesses).bit_length()]
        m.d.sync += [
            getattr(link.access, field).eq(pick([getattr(access, field) for access in choices], chosen))
            for field in ("answers", "answer")
        ]
        return m
