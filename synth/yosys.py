"""Runs Yosys, with its results cached by content."""

import json
import re
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tilewright.hls.targets import Area, find_target
from tilewright.soc.names import check_name
from tilewright.synth import blocks as sharing
from tilewright.synth.closure import Closure
from tilewright.synth.standard_cells import CellArea
from tilewright.synth.timing import Routing
from tilewright.toolchain import cache_folder, cached, digest, require
from tilewright.toolchain.progress import Progress, told

_LATEST = re.compile(r"Latest arrival time in \S+ is (\d+)")


@dataclass(frozen=True)
class Synthesis(Area):
    """The area of a whole top module, and how it was found."""

    target: str = ""
    command: str = ""
    blocks: dict[str, Area] = field(default_factory=dict)
    cells: dict[str, int] = field(default_factory=dict)
    tools: dict[str, str] = field(default_factory=dict)
    fmax_mhz: float | None = None
    """Known only after place and route."""
    clock_mhz: float | None = None
    """The clock that the design was scheduled for. Without routing, that it is met is an estimate."""
    throughput: float | None = None
    """At `fmax_mhz`, or else an estimate at `clock_mhz`."""
    throughput_unit: str | None = None
    routing: Routing | None = None
    closure: Closure | None = None
    logic_delay_ns: float | None = None
    """The slowest path by Yosys's timing models, where it has them. It leaves wires out."""
    area_um2: float | None = None
    """On standard cells, in the library's unit of area. RAMs count only if they are mapped to macros."""
    delay_ns: float | None = None
    """On standard cells, the shortest period, with an ideal clock and no wires."""
    standard_cells: CellArea | None = None
    over_budget: str | None = None
    """If the design was built to a budget and has turned out larger: by how much, and what to ask for instead."""

    @property
    def missed_clock(self) -> bool:
        if self.delay_ns and self.clock_mhz:
            return self.delay_ns > 1000 / self.clock_mhz
        return self.routing is not None and not self.routing.met

    def to_json(self) -> dict[str, object]:
        return asdict(self) | {"closure": self.closure and self.closure.model_dump()}


def synthesize(verilog: str, top: str, target: str, *, progress: Progress | None = None) -> Synthesis:
    """The area of module `top` of `verilog` on `target`."""
    check_name(top, "module")
    family, yosys = find_target(target), require("yosys")
    script = f"read_verilog -sv design.v; {family.synthesis} -top {top}; hierarchy -purge_lib; write_json netlist.json"
    if family.timing_models:
        # Synthesis leaves the carry cells without their delays, so the models are read again.
        script += f"; read_verilog -lib -specify -overwrite {family.timing_models}; tee -q -o timing.txt sta"

    def on_line(line: str) -> None:
        if step := re.match(r"\d+\.\d+\. Executing (\w+)", line):
            told(progress)(f"Synthesizing for {target}: {step[1].lower()}", None)

    def fill(folder: Path) -> None:
        told(progress)(f"Synthesizing for {target}", None)
        (folder / "design.v").write_text(sharing.mark_registers(verilog), encoding="utf-8")
        yosys.run("-p", script, cwd=folder, on_line=on_line)
        netlist = json.loads((folder / "netlist.json").read_bytes())
        cells = sharing.cells_by_block(netlist["modules"][top], family.memory_cells)
        (folder / "cells.json").write_text(json.dumps(cells))
        for name in ("design.v", "netlist.json"):
            (folder / name).unlink()

    key = digest(yosys.version, script, verilog, Path(sharing.__file__).read_text())
    folder = cached(cache_folder() / "synth" / key, fill)
    by_block = json.loads((folder / "cells.json").read_text())
    latest = family.timing_models and _LATEST.search((folder / "timing.txt").read_text())
    cells: Counter[str] = sum(map(Counter, by_block.values()), Counter())
    return Synthesis(
        **asdict(family.area(cells)),
        target=target,
        command=family.synthesis,
        blocks={name: family.area(counts) for name, counts in by_block.items()},
        cells=dict(sorted(cells.items())),
        tools={"yosys": yosys.version},
        logic_delay_ns=int(latest[1]) / 1000 if latest else None,
    )
