"""Where each outside program comes from: PATH if it is new enough there, else a pinned build in the cache."""

import functools
import os
import re
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tilewright.errors import ToolError
from tilewright.formats.cache_folder import CACHE_VARIABLE, cache_folder
from tilewright.toolchain.cache import cached, is_complete
from tilewright.toolchain.process import run

REFUSE_VARIABLE = "TILEWRIGHT_NO_INSTALL"


@dataclass(frozen=True)
class PinnedTool:
    """What is known about a program before it is found."""

    program: str
    version_flag: str
    oldest: str
    """The oldest version that is taken from PATH."""
    version: str
    """The conda-forge version that is installed otherwise."""
    purpose: str
    helpers: tuple[str, ...] = ()
    """Other programs that a copy on PATH is of no use without."""


PINS = {
    "verilator": PinnedTool("verilator", "--version", "5.036", "5.052", "simulation", ("make", "c++")),
    "icarus": PinnedTool("iverilog", "-V", "12.0", "13_0", "four-state simulation", ("vvp",)),
    "yosys": PinnedTool("yosys", "-V", "0.50", "0.69", "synthesis"),
}


@dataclass(frozen=True)
class Tool:
    """An outside program that is ready to run."""

    name: str
    version: str
    path: Path
    managed: bool
    """Whether it is the pinned build in the cache, not one from PATH."""

    @property
    def env(self) -> dict[str, str]:
        """The environment to run it in, with its own compiler and helpers first on PATH."""
        hidden = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", *(("VERILATOR_ROOT",) if self.managed else ()))
        env = {key: value for key, value in os.environ.items() if key not in hidden}
        return env | {"PATH": os.pathsep.join([str(self.path.parent), env.get("PATH", os.defpath)])}

    def run(
        self,
        *arguments: str | Path,
        program: str | None = None,
        cwd: Path | None = None,
        on_line: Callable[[str], None] | None = None,
    ) -> str:
        """Run it, or the helper `program` that goes with it, and return what was printed."""
        return run([program or self.path, *arguments], cwd=cwd, env=self.env, on_line=on_line)


def find(name: str) -> Tool | None:
    """The program `name` of `PINS`, if there is a usable one. Installs nothing."""
    pin = PINS[name]
    found = shutil.which(pin.program)
    if found and all(map(shutil.which, pin.helpers)):
        version = _version(found, pin.version_flag)
        if version and _numbers(version) >= _numbers(pin.oldest):
            return Tool(name, version, Path(found).absolute(), managed=False)
    if is_complete(_prefix(pin)):
        return Tool(name, pin.version.replace("_", "."), _prefix(pin) / "bin" / pin.program, managed=True)
    return None


def require(name: str) -> Tool:
    """The program `name` of `PINS`, installed first if need be. Raises `ToolError` if that is refused."""
    if tool := find(name):
        return tool
    pin = PINS[name]
    remedy = f"Put {pin.program} {pin.oldest} or newer on PATH"
    if os.environ.get(REFUSE_VARIABLE, "0") not in ("", "0"):
        raise ToolError(
            f"{pin.program} is needed for {pin.purpose}, and {REFUSE_VARIABLE} forbids installing it. "
            f"{remedy}, or unset {REFUSE_VARIABLE}."
        )

    if re.search(r"[^\w/.+@-]", str(cache_folder())):
        raise ToolError(
            f"{pin.program} cannot run from {cache_folder()}, because it passes its path to a shell. "
            f"Set {CACHE_VARIABLE} to a folder with no spaces or punctuation in its path."
        )

    def install(prefix: Path) -> None:
        print(
            f"Installing {pin.program} {pin.version} from conda-forge into {prefix}\n"
            f"  (once only; set {REFUSE_VARIABLE}=1 to refuse)",
            file=sys.stderr,
        )
        installer = [sys.executable, "-P", "-m", "tilewright.toolchain.conda"]
        try:
            run([*installer, f"{pin.program}=={pin.version}", prefix, prefix.parent], show_stderr=True)
            run([prefix / "bin" / pin.program, pin.version_flag], env=_managed_env(name, prefix))
        except ToolError as error:
            raise ToolError(
                f"Could not install {pin.program} from conda-forge: {error}\n{remedy}, or check the network."
            ) from error

    cached(_prefix(pin), install)
    return require(name)


def _managed_env(name: str, prefix: Path) -> dict[str, str]:
    return Tool(name, "", prefix / "bin" / PINS[name].program, managed=True).env


def _prefix(pin: PinnedTool) -> Path:
    return cache_folder() / "tools" / f"{pin.program}-{pin.version}"


@functools.cache
def _version(path: str, flag: str) -> str | None:
    try:
        match = re.search(r"\d+\.\d+", run([path, flag]))
    except ToolError:
        return None
    return match[0] if match else None


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))
