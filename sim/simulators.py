"""Builds Verilog for a simulator, cached by content, and runs a cocotb test on it."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

from tilewright.errors import ToolError
from tilewright.toolchain import Tool, cache_folder, cached, digest, require, run

_VERILATE = (
    *("--cc", "--vpi", "--prefix", "Vtop", "-Mdir", "obj", "--timescale", "1ns/1ps"),
    *("--x-assign", "unique", "--x-initial", "unique", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
    *("--output-split", "20000", "--output-split-cfuncs", "1000", "--output-groups", "0"),
)
_HEADERS = ("verilated.h", "verilated_timing.h", "verilated_vpi.h", "verilated_dpi.h", "verilated_syms.h")
_RUNTIME = ("verilated", "verilated_vpi", "verilated_dpi", "verilated_timing", "verilated_threads")
_MAIN = Path(__file__).parent / "templates" / "main.cpp"
_UNIT_BYTES = 1_500_000
"""How much generated C++ goes to one run of the compiler."""

# The compiler and libraries are those that Verilator was configured with. Links in the build folder keep
# every path in here relative, since make cannot hold one with spaces.
_MAKEFILE = """\
{configuration}
FLAGS = -std=gnu++20 $(CFG_CXXFLAGS_COROUTINES) -w -faligned-new -I. -Iinclude -Iinclude/vltstd -Iobj \\
    -DVM_COVERAGE=0 -DVM_SC=0 -DVM_TIMING=1 -DVM_VPI=1 -DVM_TRACE={trace} -DVM_TRACE_VCD={trace}
%.h.gch: %.h
\t$(CXX) $(FLAGS) -O1 -x c++-header $< -o $@
verilated%o: include/verilated%cpp
\t$(CXX) $(FLAGS) -O1 -c $< -o $@
fast%.o: fast%.cpp
\t$(CXX) $(FLAGS) -O1 -include runtime/headers.h -c $< -o $@
slow%.o: slow%.cpp
\t$(CXX) $(FLAGS) -O0 -c $< -o $@
simulator: $(OBJECTS)
\t$(LINK) $^ runtime/*.o -Lcocotb -lcocotbvpi_verilator -Wl,-rpath,"$$COCOTB_LIBS" \\
    $(CFG_LDLIBS_THREADS) -s -o $@
"""


@dataclass(frozen=True)
class Build:
    """A compiled simulation."""

    tool: Tool
    folder: Path
    top: str
    waves: bool

    def run(
        self, test: Path, folder: Path, *, seed: int = 0, on_line: Callable[[str], None] | None = None
    ) -> None:
        """Run the cocotb tests of the file `test` in `folder`. Raises `ToolError` unless they all pass."""
        import find_libpython
        from cocotb_tools import config

        if self.tool.name == "verilator":
            command = [str(self.folder / "simulator"), *power_up(seed), *["--trace"] * self.waves]
        else:
            command = [
                "vvp",
                "-n",
                "-m",
                str(config.lib_name_path("vpi", "icarus")),
                str(self.folder / "simulator"),
            ]
            command += ["+waves"] * self.waves
        library = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
        if not library:
            raise ToolError(
                "cocotb needs Python's shared library, and this Python has none. "
                "Install it (libpython3 on Debian), or name it in LIBPYTHON_LOC."
            )
        env = {key: value for key, value in self.tool.env.items() if not key.startswith("COCOTB_")} | {
            # cocotb 2.0 loads Python by the first of these two, and later releases by the second.
            "LIBPYTHON_LOC": library,
            "GPI_USERS": f"{library};{_cocotb_extension()},initialize",
            "PYGPI_PYTHON_BIN": sys.executable,
            "PYTHONPATH": os.pathsep.join([str(test.parent), *filter(None, sys.path)]),
            "COCOTB_TOPLEVEL": self.top,
            "COCOTB_TEST_MODULES": test.stem,
            "COCOTB_RANDOM_SEED": str(seed),
            "COCOTB_REWRITE_ASSERTION_FILES": "",
            "COCOTB_TRUST_INERTIAL_WRITES": str(int(self.tool.name == "verilator")),
            "TOPLEVEL_LANG": "verilog",
        }
        printed = run(command, cwd=folder, env=env, on_line=on_line)
        # A simulator exits with status 0 whatever cocotb found.
        results = folder / "results.xml"
        cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
        if not cases or any(case.find(bad) is not None for case in cases for bad in ("failure", "error")):
            ending = "\n".join(printed.splitlines()[-40:])
            raise ToolError(f"The cocotb test did not finish under {self.tool.name}.\n{ending}")


def power_up(seed: int) -> list[str]:
    """Makes registers and RAMs start at random. Verilator takes a seed of 0 to mean the time of day."""
    return ["+verilator+rand+reset+2", f"+verilator+seed+{seed % 0x7FFFFFFE + 1}"]


def _cocotb_extension() -> str | None:
    """The file of `cocotb.simulator`. Importing cocotb to ask would import pytest too."""
    from cocotb_tools import config

    found = PathFinder.find_spec("simulator", [str(config.libs_dir.parent)])
    return found.origin if found else None


def build(
    simulator: str,
    sources: Mapping[str, str],
    top: str,
    *,
    waves: bool = False,
    harness: bool = False,
    main: Path | None = None,
) -> Build:
    """Compile `sources`, given as texts by file name, unless the cache has the result.

    A `harness` extends `top.v.j2`, and gets its clock from `main.cpp` under Verilator. `main` is another
    program to drive the model with.
    """
    from cocotb_tools import config

    main = _MAIN if harness else main
    tool = require(simulator)
    trace = waves and simulator == "verilator"
    setup = (str(tool.path), tool.version, str(config.libs_dir), version("cocotb"), _MAKEFILE, str(trace))

    def fill(folder: Path) -> None:
        for name, text in sources.items():
            (folder / name).write_text(text, encoding="utf-8")
        if simulator == "verilator":
            _verilate(tool, folder, list(sources), top, trace, main)
        else:
            (folder / "options").write_text("+timescale+1ns/1ps\n")
            tool.run("-g2012", "-f", "options", "-s", top, "-o", "simulator", *sources, cwd=folder)
        for name in sources:
            (folder / name).unlink()

    key = digest(*setup, *_VERILATE, main.read_text() if main else "", top, *sources, *sources.values())
    return Build(tool, cached(cache_folder() / "sim" / key, fill), top, waves)


def _verilate(tool: Tool, folder: Path, files: list[str], top: str, trace: bool, main: Path | None) -> None:
    from cocotb_tools import config

    include = Path(tool.run("--getenv", "VERILATOR_ROOT").strip()) / "include"
    settings = re.findall(
        r"^(?:CXX|LINK|CFG_CXXFLAGS_COROUTINES|CFG_LDLIBS_THREADS) *=.*$",
        (include / "verilated.mk").read_text(),
        re.MULTILINE,
    )
    makefile = _MAKEFILE.format(configuration="\n".join(settings), trace=int(trace))

    def make(place: Path, *goals: str) -> None:
        (place / "Makefile").write_text(makefile)
        (place / "include").symlink_to(include)
        jobs = min(os.cpu_count() or 1, 4)
        run(
            ["make", "-s", f"-j{jobs}", *goals],
            cwd=place,
            env=tool.env | {"COCOTB_LIBS": str(config.libs_dir)},
        )

    def fill_runtime(place: Path) -> None:
        (place / "headers.h").write_text("".join(f'#include "{name}"\n' for name in _HEADERS))
        make(place, *(f"{name}.o" for name in (*_RUNTIME, *["verilated_vcd_c"] * trace)), "headers.h.gch")

    key = digest(str(tool.path), tool.version, makefile, *_HEADERS, *_RUNTIME)
    (folder / "runtime").symlink_to(cached(cache_folder() / "sim" / f"runtime-{key}", fill_runtime))
    (folder / "cocotb").symlink_to(config.libs_dir)
    clocking = "-DTILEWRIGHT_MAIN" if main else "--timing"
    tool.run(*_VERILATE, clocking, *["--trace"] * trace, "--top-module", top, *files, cwd=folder)
    main = main or config.share_dir / "lib" / "verilator" / "verilator.cpp"
    shutil.copyfile(main, folder / "obj" / "main.cpp")
    objects = _write_units(folder)
    make(folder, "simulator", f"OBJECTS={' '.join(objects)}")
    shutil.rmtree(folder / "obj")
    for name in objects:
        (folder / name).unlink()


def _write_units(folder: Path) -> list[str]:
    """Gather the generated C++ into few units, since each pays for the headers. Returns their objects."""
    sizes = {path: path.stat().st_size for path in sorted((folder / "obj").glob("*.cpp"))}
    # Code that runs once is not worth optimising, if there is enough of it to pay for a unit of its own.
    slow = [path for path in sizes if path.stem.endswith("Slow")]
    if sum(sizes[path] for path in slow) < _UNIT_BYTES // 10:
        slow = []
    objects = []
    for kind, paths in [("fast", [path for path in sizes if path not in slow]), ("slow", slow)]:
        units: dict[int, list[Path]] = {}
        total = 0
        for path in paths:
            units.setdefault(total // _UNIT_BYTES, []).append(path)
            total += sizes[path]
        for number, unit in units.items():
            (folder / f"{kind}{number}.cpp").write_text("".join(f'#include "obj/{p.name}"\n' for p in unit))
            objects.append(f"{kind}{number}.o")
    return objects
