"""A small RISC-V system round an accelerator: its Verilog, its memory map and its firmware."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from tilewright.errors import InputError
from tilewright.hls.interface.design import Job
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.types import Words
from tilewright.soc.accelerator import Accelerator
from tilewright.soc.axi import AxiSocket
from tilewright.soc.layouts import constant_files, layouts
from tilewright.soc.litex import LitexSocket
from tilewright.soc.litex.socket import TEMPLATES as LITEX_TEMPLATES
from tilewright.soc.rendering import TEMPLATES, render

TOP = "tilewright__system"
RAM_BYTES = 64 << 20
LITEX_RAM_BASE = 0x4000_0000
PROGRAM_BYTES = 16 << 20
"""Code, variables and the stack lie below this, and the prepared job's data above."""
_ALIGNMENT = 4096
_BOARD = ("board.h", "board.c")


@dataclass(frozen=True)
class PlacedJob:
    """A job whose tensors lie in the system's RAM."""

    job: Job
    arrays: dict[str, int]
    """The address of each tensor's dense logical array: an input's values, or what the accelerator gave."""
    expected: dict[str, int]
    """For each output, the address of the right answer."""
    computed: dict[str, int]
    """For each output, where the CPU leaves its own."""


def ram_base(accelerator: Accelerator) -> int:
    return LITEX_RAM_BASE if isinstance(accelerator.wrapper, LitexSocket) else 0


def check_fits(accelerator: Accelerator) -> AxiSocket:
    design, socket = accelerator.design, accelerator.wrapper
    if not isinstance(socket, AxiSocket):
        raise InputError("The RISC-V system has an AXI bus. Leave --socket out, or use --socket litex.")
    if design.streams:
        raise InputError(f"{design.name} has stream ports, and needs DMA here. Build it with dma=true.")
    if 1 << design.platform.address_bits < (end := ram_base(accelerator) + RAM_BYTES):
        raise InputError(
            f"The system has {RAM_BYTES >> 20} MiB of RAM, so address_bits must be at least "
            f"{(end - 1).bit_length()}, not {design.platform.address_bits}."
        )
    return socket


def place_job(
    accelerator: Accelerator, inputs: Mapping[str, Words], settings: Settings, seed: int
) -> PlacedJob:
    tensors = layouts(accelerator.design)
    for layout in tensors:
        if layout.tensor.address.name in settings:
            raise InputError(f"The firmware places the tensors itself. Leave {layout.tensor.address} out.")
    job, free = accelerator.job(inputs, settings, seed=seed), PROGRAM_BYTES

    def take(size: int) -> int:
        nonlocal free
        start, free = free, free + size + -size % _ALIGNMENT
        return ram_base(accelerator) + start

    # An output in place has the address, and the dense array, of its input.
    spans = {t.tensor.address.name: t.span.value(job.settings) for t in tensors}
    addresses = {name: take(span) for name, span in spans.items()}
    sizes = {
        t.name: t.elements.value(job.settings) * t.tensor.element_bytes
        for t in tensors
        if not t.tensor.scratch
    }
    outputs = [t.name for t in tensors if not t.is_input]
    arrays, expected, computed = (
        {name: take(sizes[name]) for name in side} for side in (sizes, outputs, outputs)
    )
    if free > RAM_BYTES:
        raise InputError(
            f"This job needs {(free - PROGRAM_BYTES) / 2**20:.1f} MiB of the system's RAM, which has "
            f"{(RAM_BYTES - PROGRAM_BYTES) >> 20} MiB for data. Use smaller sizes."
        )
    return PlacedJob(replace(job, settings=job.settings | addresses), arrays, expected, computed)


def system_verilog(accelerator: Accelerator) -> str:
    """All but the CPU, the accelerator, and what LiteX writes."""
    folder = LITEX_TEMPLATES if isinstance(accelerator.wrapper, LitexSocket) else TEMPLATES
    return render("system.v", accelerator, None, folder, top=TOP, ram_bytes=RAM_BYTES)


def firmware_sources(
    accelerator: Accelerator, placed: PlacedJob, *, interrupt: bool
) -> dict[str, str | bytes]:
    """The board's files, the driver with its constants, and `board_main.c`, which runs the job both ways."""
    files = {name: (TEMPLATES / name).read_text() for name in _BOARD}
    files |= {
        name: render(name, accelerator, ram_base=ram_base(accelerator))
        for name in ("board.ld", "board_map.h")
    }
    files |= dict.fromkeys(["stdio.h", "stdlib.h", "string.h"], '#include "board.h"\n')
    driver = check_fits(accelerator).c_driver(accelerator)
    if taken := (files.keys() | {"board_main.c"}) & driver.keys():
        raise InputError(f"The system has a file {min(taken)} of its own. Use another name, such as my_core.")
    main = render("board_main.c", accelerator, placed.job, placed=placed, interrupt=interrupt)
    return {**files, **driver, **constant_files(accelerator.design, accelerator.stem), "board_main.c": main}
