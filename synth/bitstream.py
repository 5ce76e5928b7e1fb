"""A board's bitstream: Yosys, nextpnr and the family's packer, with the results cached by content."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

from tilewright.hls.targets import FABRICS
from tilewright.soc.board import BoardSystem
from tilewright.synth.nextpnr import run_router
from tilewright.toolchain import cache_folder, cached, digest, require
from tilewright.toolchain.nextpnr import require_packer, require_router
from tilewright.toolchain.progress import Progress, told


@dataclass(frozen=True)
class _Family:
    synthesis: str
    pins_flag: str
    routed_flag: str
    packer: tuple[str, ...]
    suffix: str


_FAMILIES = {
    "ecp5": _Family("synth_ecp5", "--lpf", "--textcfg", ("ecppack", "--compress"), ".bit"),
    "ice40": _Family("synth_ice40 -dsp -spram", "--pcf", "--asc", ("icepack",), ".bin"),
}


@dataclass(frozen=True)
class Packed:
    """One run of the tools."""

    name: str
    bitstream: bytes
    seed: int
    clock_mhz: float
    """What nextpnr worked out from the oscillator and the PLL's dividers."""
    fmax_mhz: float
    resources: dict[str, dict[str, int]]
    tools: dict[str, str]

    @property
    def met(self) -> bool:
        return self.fmax_mhz >= self.clock_mhz


def pack(system: BoardSystem, seed: int, progress: Progress | None = None) -> Packed:
    """Raises `DoesNotFit`."""
    board, family = system.board, _FAMILIES[system.board.target]
    router, packer = require_router(board.target), require_packer(board.target, family.packer[0])
    yosys = require("yosys")
    sources = {
        "design.v": system.accelerator.whole_verilog,
        "board.v": system.verilog,
        "pins": system.constraints[1],
    }
    script = f"read_verilog -sv design.v board.v; {family.synthesis} -top {system.top} -json netlist.json"
    arguments = [
        *(
            f"--{board.device}",
            "--package",
            board.package,
            *(["--speed", str(board.speed)] if board.speed else []),
        ),
        *("--seed", str(seed), "--timing-allow-fail", "--json", "netlist.json", "--report", "report.json"),
        *(family.pins_flag, "pins", family.routed_flag, "routed"),
    ]

    def tell(step: str) -> None:
        told(progress)(f"Building for the {board.title}, seed {seed}: {step}", None)

    def advice(short: list[str]) -> str:
        memory = ", or with a smaller --memory" if system.memory_bytes and "RAM" in "".join(short) else ""
        return (
            f"{system.accelerator.top} does not fit the {board.title}'s {board.device}: with its bridge it needs "
            f"{'; '.join(short)}. Build a smaller design{memory}, or choose a larger board."
        )

    def fill(folder: Path) -> None:
        tell("synthesizing")
        for name, text in sources.items():
            (folder / name).write_text(text, encoding="utf-8")
        yosys.run("-q", "-p", script, cwd=folder)
        run_router(router, board.target, arguments, folder, tell, advice)
        tell("writing the bitstream")
        packer.run(*family.packer[1:], "routed", "bitstream", cwd=folder)
        for name in (*sources, "netlist.json", "routed"):
            (folder / name).unlink()

    key = digest(yosys.version, router.version, script, *arguments, *family.packer, *sources.values())
    folder = cached(cache_folder() / "pnr" / key, fill)
    report, kinds = json.loads((folder / "report.json").read_bytes()), FABRICS[board.target].resources
    clock = min(report["fmax"].values(), key=lambda figure: figure["achieved"] / figure["constraint"])
    return Packed(
        name=system.accelerator.stem + family.suffix,
        bitstream=(folder / "bitstream").read_bytes(),
        seed=seed,
        clock_mhz=round(clock["constraint"], 2),
        fmax_mhz=math.floor(clock["achieved"] * 100) / 100,
        resources={kinds[kind]: use for kind, use in report["utilization"].items() if kind in kinds},
        tools={"yosys": yosys.version, "nextpnr": router.version},
    )
