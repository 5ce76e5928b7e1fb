"""Area and delay on a library of standard cells."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from operator import attrgetter
from pathlib import Path

from tilewright.errors import InputError, ToolError
from tilewright.formats.documents import Json
from tilewright.formats.files import read_text
from tilewright.hls.targets import TARGETS
from tilewright.soc import Accelerator
from tilewright.soc.rams import ram_modules
from tilewright.synth import blocks, cell_timing, liberty
from tilewright.synth.liberty import Library, LibraryCell, read_library
from tilewright.synth.timing import TimedPath, located
from tilewright.toolchain import cache_folder, cached, digest, require
from tilewright.toolchain.progress import Progress, told

MAPPINGS = ("dch; amap -m", "&get -n; &dch; &nf; &put", "dch; map")
"""ABC's ways to choose cells, from the smallest result to the fastest."""
NEVER_USED = ("*__lpflow_*", "*__probe_*", "*__probec_*")
"""SKY130's cells for power gating and for probes, which its libraries do not all mark."""
_MADE_UP = re.compile(r"(^|\.)_\d+_$")


@dataclass(frozen=True)
class Cells:
    """The user's libraries, read and checked."""

    libraries: list[Library]
    macros: str = ""
    """Verilog modules that replace RAMs."""
    dont_use: Sequence[str] = ()
    """Patterns, as in a shell, of further cells that logic must not be mapped to."""

    @property
    def by_name(self) -> dict[str, LibraryCell]:
        return {name: cell for library in self.libraries for name, cell in library.cells.items()}

    @property
    def usable(self) -> dict[str, LibraryCell]:
        """The cells that logic may be mapped to."""
        return {
            name: cell
            for name, cell in self.by_name.items()
            if not cell.is_special
            and not any(fnmatchcase(name, each) for each in (*NEVER_USED, *self.dont_use))
        }

    @property
    def driver(self) -> str:
        """The smallest gate with one input, which is about as strong as a flip-flop."""
        gates = {name: cell for name, cell in self.usable.items() if cell.is_gate}
        timed = (name for name, cell in gates.items() if any(pin.arcs for pin in cell.pins.values()))
        return min(timed, key=lambda name: (len(gates[name].pins), gates[name].area))


@dataclass(frozen=True)
class Ram:
    """A kind of RAM in the design. Unless it is `mapped`, it is a black box with no area and no delay."""

    module: str
    words: int
    width: int
    enables: int
    read_first: bool
    count: int
    mapped: bool


@dataclass(frozen=True)
class CellArea:
    libraries: list[str]
    blocks_um2: dict[str, float]
    rams: list[Ram]
    path: TimedPath
    """The critical path."""


def read_cells(libraries: Sequence[Path], macros: Path | None, dont_use: Sequence[str] = ()) -> Cells:
    cells = Cells([read_library(path) for path in libraries], read_text(macros) if macros else "", dont_use)
    for pattern in dont_use:
        if not any(fnmatchcase(name, pattern) for name in cells.by_name):
            raise InputError(
                f"--dont-use {pattern!r} matches no cell. Give a whole name, such as {min(cells.by_name)}, "
                "in which * stands for any text."
            )
    for kind, found in [("flip-flop", attrgetter("is_flop")), ("gate", attrgetter("is_gate"))]:
        if not any(map(found, cells.by_name.values())):
            raise InputError(
                f"There is no {kind} in {' or '.join(map(str, libraries))}. "
                "Add the library that has them, with another --liberty."
            )
        if not any(map(found, cells.usable.values())):
            raise InputError(
                f"Every {kind} is excluded. Narrow --dont-use, or add a library with another --liberty."
            )
    return cells


def map_to_cells(
    accelerator: Accelerator, cells: Cells, mapping: str, progress: Progress | None = None
) -> Path:
    """A folder with the netlist as `gates.v`, and what was found in it as `found.json`."""
    top, yosys, target = accelerator.top, require("yosys"), TARGETS[accelerator.design.platform.target]
    rams, mapped = (set(ram_modules(text, top)) for text in (accelerator.verilog, cells.macros))
    if cells.macros and (not mapped or mapped - rams):
        raise InputError(
            f"The macros must be modules with the names of the design's RAMs, "
            f"not {min(mapped - rams, default='others')}. It has: {', '.join(sorted(rams)) or 'none'}."
        )
    files = {f"cells{number}.lib": library.text for number, library in enumerate(cells.libraries)}
    standard = [
        file for file, library in zip(files, cells.libraries, strict=True) if library.has_standard_cells
    ]
    # A character that means something in a script becomes one that matches it.
    excluded = (
        re.sub(r"\W", "?", name, flags=re.ASCII)
        for name in sorted(cells.by_name.keys() - cells.usable.keys())
    )
    flags = " ".join(
        [*(f"-liberty {file}" for file in standard), *(f"-dont_use {name}" for name in excluded)]
    )
    steps = [
        *(f"read_liberty -lib -overwrite -ignore_miss_func {file}" for file in files),
        f"read_verilog -sv {' '.join(f'-D{ram}_EXTERNAL' for ram in sorted(mapped))} design.v macros.v",
        *(f"blackbox {ram}" for ram in sorted(rams - mapped)),
        f"{target.synthesis} -top {top}",
        f"dfflibmap {flags}",
        f"abc {flags} -script mapping.abc -constr driver.txt",
        "opt_clean; hierarchy -purge_lib; write_json netlist.json",
        "opt_clean -purge; splitnets; write_verilog -noattr -noexpr -simple-lhs gates.v",
    ]
    files |= {
        "design.v": blocks.mark_registers(accelerator.whole_verilog),
        "macros.v": cells.macros,
        # ABC buffers a register's output only if it is told what drives it.
        "driver.txt": f"set_driving_cell {cells.driver}\nset_load 0\n",
        "mapping.abc": f"strash; {mapping}; topo; buffer -p -N 10; upsize; dnsize",
    }
    period = 1000 / accelerator.design.platform.clock_mhz

    def on_line(line: str) -> None:
        if step := re.match(r"[\d.]+ Executing (\w+)", line):
            told(progress)(f"Synthesizing for {cells.libraries[0].name}: {step[1].lower()}", None)

    def fill(folder: Path) -> None:
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        try:
            yosys.run("-p", "; ".join(steps), cwd=folder, on_line=on_line)
        except ToolError as error:
            if cause := re.search(
                r"macros\.v:.*|Module `\S+' referenced.*|.*does not have a port.*", str(error)
            ):
                raise InputError(
                    f"The macros do not fit. {cause[0]} Each macro needs its own --liberty."
                ) from error
            raise
        told(progress)("Timing the netlist", None)
        module = json.loads((folder / "netlist.json").read_bytes())["modules"][top]
        (folder / "found.json").write_text(
            json.dumps(_survey(module, cells.by_name, period, target.memory_cells))
        )
        for name in (*files, "netlist.json"):
            (folder / name).unlink()

    code = [Path(str(module.__file__)).read_text() for module in (blocks, cell_timing, liberty)]
    key = digest(yosys.version, str(period), *steps, *files.values(), *code, Path(__file__).read_text())
    return cached(cache_folder() / "synth" / key, fill)


def measure(
    accelerator: Accelerator, cells: Cells, progress: Progress | None = None
) -> tuple[Json, CellArea]:
    """The fields of `Synthesis`, and the details: for the first mapping that meets the clock, or else the fastest."""
    tried, library = {}, cells.by_name
    for mapping in MAPPINGS:
        tried[mapping] = json.loads(
            (map_to_cells(accelerator, cells, mapping, progress) / "found.json").read_text()
        )
        if tried[mapping]["delay_ns"] <= 1000 / accelerator.design.platform.clock_mhz:
            break
    mapping, found = min(tried.items(), key=lambda pair: pair[1]["delay_ns"])
    counts: Counter[str] = sum(map(Counter, found["blocks"].values()), Counter())
    shapes, mapped = (ram_modules(text, accelerator.top) for text in (accelerator.verilog, cells.macros))

    def area(counted: Mapping[str, int]) -> float:
        return round(sum(library[kind].area * count for kind, count in counted.items() if kind in library), 1)

    rams = [
        Ram(module, **asdict(shape), count=count, mapped=module in mapped)
        for module, count in sorted(found["rams"].items())
        if (shape := shapes.get(module))
    ]
    if strays := counts.keys() - library.keys() - found["rams"].keys():
        raise InputError(
            f"The libraries have no cell for {min(strays)}. Add one that has, with another --liberty."
        )
    steps = [located(accelerator.design, round(ns, 2), signal) for ns, signal in found["path"]]
    totals = {
        "area_um2": area(counts),
        "delay_ns": round(found["delay_ns"], 3),
        "ffs": sum(count for kind, count in counts.items() if kind in library and library[kind].is_flop),
        "cells": dict(sorted(counts.items())),
        "command": f"{TARGETS[accelerator.design.platform.target].synthesis}; dfflibmap; abc ({mapping})",
        "tools": {"yosys": require("yosys").version},
    }
    by_block = {name: area(counted) for name, counted in found["blocks"].items()}
    names = [library.name for library in cells.libraries]
    return totals, CellArea(names, by_block, rams, TimedPath(round(found["delay_ns"], 2), 0.0, steps))


def _survey(module: Json, library: Mapping[str, LibraryCell], period: float, memory_cells: str) -> Json:
    delay, path = cell_timing.slowest_path(module, library, period)
    signals: dict[int, list[tuple[bool, int, str]]] = defaultdict(list)
    for name, net in module["netnames"].items():
        if not net["hide_name"] and not _MADE_UP.search(name):
            for bit in net["bits"]:
                signals[bit].append((blocks.MARK not in net["attributes"], -name.count("."), name))
    steps = [(hop.ns, min(signals[hop.bit])[2]) for hop in path if hop.bit in signals]
    for cell in module["cells"].values():
        kind = library.get(cell["type"])
        if (kind is None or not kind.is_gate) and path[-1].bit in blocks.bits_of(cell, "input"):
            steps += [
                (delay, min(signals[bit])[2]) for bit in blocks.bits_of(cell, "output") if bit in signals
            ][:1]
            break
    # A RAM that a macro replaces is flattened, and leaves only a note of where it was.
    kinds = (cell["attributes"].get("module", cell["type"]) for cell in module["cells"].values())
    macros = "".join(
        f"|^{re.escape(name)}$" for name, cell in library.items() if not cell.is_gate and not cell.is_flop
    )
    return {
        "blocks": blocks.cells_by_block(module, memory_cells + macros),
        "rams": Counter(kind for kind in kinds if re.search(memory_cells, kind)),
        "delay_ns": delay,
        "path": steps,
    }
