"""The boards. Their pins and oscillators come from amaranth-boards."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from amaranth.build import Platform

from tilewright.errors import InputError
from tilewright.formats.extras import optional


@dataclass(frozen=True, kw_only=True)
class Board:
    name: str
    title: str
    definition: tuple[str, str]
    """The module and the class in amaranth-boards."""
    target: str
    memory_kib: Mapping[str, int]
    """The devices that it is sold with, each with the default size of the on-chip memory."""
    device: str
    package: str
    """As nextpnr names it."""
    speed: int | None = None
    clock_mhz: float
    """The default clock."""
    headroom: float
    """How much faster than the clock a design is scheduled, since the delay tables are for the fastest grade."""
    serial_header: tuple[str, str] | None = None
    """The header's pins that receive and send, if the board has no serial port of its own."""
    serial_pins: tuple[str, str] | None = None
    """The package pins that receive and send, on a revision of the board that amaranth-boards lacks."""
    held_high: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """Outputs that must not float, each with the path of its resource."""
    loader: str
    """The command that loads the bitstream `{}`."""

    @cached_property
    def _platform(self) -> Platform:
        module, name = self.definition
        return getattr(optional(f"amaranth_boards.{module}", "boards", "Boards"), name)()

    @property
    def oscillator_mhz(self) -> float:
        return self._platform.default_clk_frequency / 1e6

    @property
    def pins(self) -> dict[str, str]:
        """The package pin of each port of the top module."""
        if self.serial_header:
            header = self._platform.connectors["io", 0].mapping
            rx, tx = (header[pin] for pin in self.serial_header)
        else:
            rx, tx = self.serial_pins or (self._pin("uart", "rx"), self._pin("uart", "tx"))
        held = {port: self._pin(*path) for port, path in self.held_high.items()}
        return {"oscillator": self._pin(self._platform.default_clk), "rx": rx, "tx": tx} | held

    def _pin(self, resource: str, *path: str) -> str:
        found = self._platform.lookup(resource)
        for name in path:
            found = next(part for part in found.ios if part.name == name)
        return found.ios[0].names[0]


_ALL = [
    Board(
        name="ulx3s",
        title="ULX3S",
        definition=("ulx3s", "ULX3S_85F_Platform"),
        target="ecp5",
        memory_kib={"12k": 32, "25k": 64, "45k": 64, "85k": 128},
        device="85k",
        package="CABGA381",
        speed=6,
        clock_mhz=50,
        headroom=1.5,
        held_high={"esp32_gpio0": ("esp32", "gpio0")},
        loader="openFPGALoader -b ulx3s {}",
    ),
    Board(
        name="orangecrab",
        title="OrangeCrab r0.2",
        definition=("orangecrab_r0_2", "OrangeCrabR0_2_25FPlatform"),
        target="ecp5",
        memory_kib={"25k": 64, "85k": 128},
        device="25k",
        package="CSFBGA285",
        speed=8,
        clock_mhz=72,
        headroom=1.25,
        serial_header=("0", "1"),
        held_high={"program_n": ("program",)},
        # dfu-suffix changes its file, and refuses one that it has changed before.
        loader="cp {0} {0}.dfu && dfu-suffix -v 1209 -p 5af0 -a {0}.dfu && dfu-util -a 0 -D {0}.dfu",
    ),
    Board(
        name="colorlight",
        title="Colorlight 5A-75B v7.0",
        definition=("colorlight_5a75b_r7_0", "Colorlight_5A75B_R70Platform"),
        target="ecp5",
        memory_kib={"25k": 64},
        device="25k",
        package="CABGA256",
        speed=6,
        clock_mhz=50,
        headroom=1.5,
        loader="openFPGALoader -c ft232 {}",
    ),
    Board(
        name="icebreaker",
        title="iCEBreaker",
        definition=("icebreaker", "ICEBreakerPlatform"),
        target="ice40",
        memory_kib={"up5k": 64},
        device="up5k",
        package="sg48",
        clock_mhz=24,
        headroom=1.25,
        loader="iceprog {}",
    ),
]
BOARDS = {board.name: board for board in _ALL}
BOARDS["colorlight_v8"] = replace(
    BOARDS["colorlight"], name="colorlight_v8", title="Colorlight 5A-75B v8", serial_pins=("R7", "T6")
)


def find_board(name: str, device: str | None = None) -> Board:
    """The board `name`, in the variant that has `device`."""
    if name.lower() not in BOARDS:
        raise InputError(f"The board must be one of {', '.join(BOARDS)}, not {name!r}.")
    board = BOARDS[name.lower()]
    if device is not None and device.lower() not in board.memory_kib:
        raise InputError(
            f"The {board.title}'s device must be {' or '.join(board.memory_kib)}, not {device!r}."
        )
    return replace(board, device=(device or board.device).lower())
