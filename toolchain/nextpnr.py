"""Finds nextpnr: a native build on PATH, or else the WebAssembly build of the `pnr` extra."""

import os
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from tilewright.errors import ToolError
from tilewright.toolchain.process import run

OLDEST = "0.7"
"""The oldest version that is taken from PATH."""


@dataclass(frozen=True)
class Router:
    """A nextpnr, or a bitstream packer, that is ready to run."""

    version: str
    path: Path
    command: tuple[str, ...]
    name: str = "nextpnr"

    def run(self, *arguments: str, cwd: Path, on_line: Callable[[str], None] | None = None) -> str:
        """File names must be relative to `cwd`, which also takes any scratch files."""
        env = {key: value for key, value in os.environ.items() if key != "YOWASP_MOUNT"}
        env["TMPDIR"] = str(cwd)
        return run([*self.command, *arguments], cwd=cwd, env=env, on_line=on_line, name=self.name)


def find_router(architecture: str) -> Router | None:
    if native := shutil.which(f"nextpnr-{architecture}"):
        try:
            found = re.search(r"Version \D*((\d+)\.(\d+)[\w.+-]*)", run([native, "--version"]))
        except ToolError:
            found = None
        if found and (int(found[2]), int(found[3])) >= tuple(map(int, OLDEST.split("."))):
            path = Path(native).absolute()
            return Router(found[1], path, (str(path),))
    return _packaged(architecture, f"nextpnr_{architecture}", "nextpnr")


def _packaged(architecture: str, program: str, name: str) -> Router | None:
    module = f"yowasp_nextpnr_{architecture}"
    try:
        package = metadata.distribution(module)
    except metadata.PackageNotFoundError:
        return None
    start = f"import sys, {module} as m; sys.exit(m.run_{program}(sys.argv[1:]))"
    return Router(
        package.version, Path(str(package.locate_file(module))), (sys.executable, "-P", "-c", start), name
    )


def require_packer(architecture: str, program: str) -> Router:
    """The packer that goes with `require_router`'s nextpnr, since the two share a database of the devices."""
    router = require_router(architecture)
    if len(router.command) == 1 and (native := shutil.which(program)):
        return Router(router.version, Path(native).absolute(), (os.path.abspath(native),), program)
    if packaged := _packaged(architecture, program, program):
        return packaged
    raise ToolError(f"A bitstream needs {program} beside nextpnr-{architecture}. Put it on PATH.")


def require_router(architecture: str) -> Router:
    if router := find_router(architecture):
        return router
    raise ToolError(
        f"Place and route needs the pnr extra, or nextpnr-{architecture} {OLDEST} or newer on PATH. "
        'In the Tilewright folder, run: pip install ".[pnr]"'
    )
