"""Compiles C for the RISC-V system, and reads the result."""

import os
import sys
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from tilewright.errors import InputError, ToolError
from tilewright.formats.extras import optional
from tilewright.toolchain import cache_folder, cached, digest, run

_FLAGS = ("-target", "riscv32-freestanding", "-mcpu=generic_rv32+m+zicsr", "-O2", "-g0")


def cpu_verilog() -> str:
    """VexRiscv's "full" variant: RV32IM, with 4 KB caches and a cycle counter."""
    package = optional("pythondata_cpu_vexriscv", "soc", "RISC-V simulations")
    return Path(package.data_location, "VexRiscv_Full.v").read_text()


def compile_firmware(folder: Path, sources: Mapping[str, str | bytes], own: Path | None = None) -> bytes:
    """Build `sources` in `folder`, with the user's `own` program if there is one. Returns RAM from its start."""
    optional("ziglang", "soc", "RISC-V simulations")
    for name, content in sources.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    files = [f"./{name}" for name in sources if name.endswith(".c") and not (own and name == "board_main.c")]
    files += ["-x", "c", str(own.absolute())] if own else []
    # Zig keeps its build of the compiler's library in the first, and this program's objects in the second.
    shared = cached(cache_folder() / "zig" / digest(version("ziglang")), lambda folder: None)
    caches = {"ZIG_GLOBAL_CACHE_DIR": str(shared), "ZIG_LOCAL_CACHE_DIR": str(folder / "zig")}
    command = [sys.executable, "-m", "ziglang", "cc", *_FLAGS, "-I.", "-Wl,-T,board.ld", "-o", "firmware.elf"]
    try:
        run([*command, *files], cwd=folder, env=os.environ | caches)
    except ToolError as error:
        messages = str(error).partition("\n")[2]
        if "error" not in messages:
            raise
        raise InputError(f"{own or 'The software of the design'} does not compile.\n{messages}") from error
    return _image(folder / "firmware.elf")


def _image(path: Path) -> bytes:
    with path.open("rb") as file:
        elf = optional("elftools.elf.elffile", "soc", "RISC-V simulations").ELFFile(file)
        loaded = [
            (each["p_paddr"], each.data().ljust(each["p_memsz"], b"\0"))
            for each in elf.iter_segments("PT_LOAD")
        ]
    base = min(address for address, _ in loaded)
    image = bytearray(max(address + len(data) for address, data in loaded) - base)
    for address, data in loaded:
        image[address - base : address - base + len(data)] = data
    return bytes(image)
