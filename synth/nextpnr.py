"""Runs Yosys and nextpnr on a design in its harness, with the results cached by content."""

import gzip
import re
import shutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from tilewright.errors import InputError, ToolError
from tilewright.hls.targets import FABRICS
from tilewright.soc.accelerator import ModulePort
from tilewright.soc.names import check_name
from tilewright.synth.blocks import mark_registers
from tilewright.synth.devices import Device
from tilewright.synth.harness import harness
from tilewright.toolchain import cache_folder, cached, digest, require
from tilewright.toolchain.nextpnr import Router, require_router
from tilewright.toolchain.progress import Progress, told

SEED = 1
_USE = re.compile(r"Info:\s+(\w+):\s+(\d+)/\s*(\d+)\s")
_STEPS = {"Info: Packing": "packing", "Info: Creating initial": "placing", "Info: Routing": "routing"}


class DoesNotFit(InputError):
    """The device has too little of some resource."""

    @property
    def lacks_dsps(self) -> bool:
        return "DSP multipliers" in str(self)


def place_and_route(
    verilog: str,
    top: str,
    ports: Sequence[ModulePort],
    device: Device,
    clock_mhz: float,
    progress: Progress | None = None,
    seed: int = SEED,
) -> tuple[Path, dict[str, str]]:
    """The tools' versions, after a folder with `report.json`, `netlist.json.gz` and `delays.sdf.gz`."""
    check_name(top, "module")
    router, yosys = require_router(device.target), require("yosys")
    source = mark_registers(verilog) + harness(top, ports)
    script = (
        f"read_verilog -sv design.v; {device.synthesis} -top {top}_harness; "
        "setattr -unset keep_hierarchy; flatten -noscopeinfo; hierarchy -purge_lib; write_json netlist.json"
    )
    arguments = [
        *device.arguments,
        *("--seed", str(seed), "--freq", f"{clock_mhz:g}", "--timing-allow-fail"),
        *("--json", "netlist.json", "--report", "report.json", "--sdf", "delays.sdf"),
    ]

    def tell(step: str) -> None:
        told(progress)(f"Placing and routing for {device}: {step}", None)

    def fill(folder: Path) -> None:
        tell("synthesizing")
        (folder / "design.v").write_text(source, encoding="utf-8")
        yosys.run("-q", "-p", script, cwd=folder)
        run_router(router, device.target, arguments, folder, tell, partial(_advice, top, device))
        for name in ("netlist.json", "delays.sdf"):
            with (folder / name).open("rb") as plain, gzip.open(folder / f"{name}.gz", "wb", 3) as packed:
                shutil.copyfileobj(plain, packed)
        for name in ("design.v", "netlist.json", "delays.sdf"):
            (folder / name).unlink()

    key = digest(yosys.version, router.version, script, *arguments, source)
    tools = {"yosys": yosys.version, "nextpnr": router.version}
    return cached(cache_folder() / "pnr" / key, fill), tools


def run_router(
    router: Router,
    target: str,
    arguments: Sequence[str],
    folder: Path,
    tell: Callable[[str], None],
    advice: Callable[[list[str]], str],
) -> None:
    """`tell` hears of each step. Raises `DoesNotFit`, with the `advice` for what the device is short of."""
    resources, short = FABRICS[target].resources, list[str]()

    def on_line(line: str) -> None:
        if use := _USE.match(line):
            if int(use[2]) > int(use[3]):
                kind = resources.get(use[1], "RAMs" if "RAM" in use[1] else "cells")
                short.append(f"{int(use[2]):,} {kind} ({use[1]}), and there are {int(use[3]):,}")
        elif short:
            raise DoesNotFit(advice(short))
        for start, step in _STEPS.items():
            if line.startswith(start):
                tell(step)

    try:
        router.run(*arguments, cwd=folder, on_line=on_line)
    except ToolError as error:
        # A device with none at all of a resource does not list it.
        if lacking := re.search(r"(?:no BELs remaining|of type|cell type)[^'\n]*'(\w+)'", str(error)):
            short.append(f"more {resources.get(lacking[1], 'cells')} ({lacking[1]}) than can be placed")
            raise DoesNotFit(advice(short)) from error
        raise


def _advice(top: str, device: Device, short: Sequence[str]) -> str:
    lacks_dsps = any("DSP" in line for line in short)
    other = ", or with -p multipliers=logic if it has that" if lacks_dsps else ", or for a slower --clock"
    return (
        f"{top} does not fit the {device.target} {device.name}: with its harness it needs {'; '.join(short)}. "
        f"Choose a larger --device, or build a smaller design{other}."
    )
