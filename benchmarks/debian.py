"""Files from Debian's packages, for the tests and benchmarks of standard cells. It needs apt, and no root."""

import shutil
import subprocess
from pathlib import Path

from tilewright.toolchain import cache_folder, cached, digest


def unpacked(package: str, path: str) -> Path | None:
    """The package's file `path`: the installed one, or else one unpacked into the cache. None if there is no apt."""
    if Path("/", path).exists():
        return Path("/", path)
    if not shutil.which("apt-get"):
        return None

    def fill(folder: Path) -> None:
        (folder / "lists" / "partial").mkdir(parents=True)
        apt = [
            "apt-get",
            "-qq",
            "-o",
            f"Dir::State::Lists={folder / 'lists'}",
            "-o",
            f"Dir::Cache={folder / 'lists'}",
        ]
        apt += ["-o", "APT::Sandbox::User=root"]
        for step in (["update"], ["download", package]):
            subprocess.run([*apt, *step], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "-x", *folder.glob("*.deb"), folder], check=True)
        shutil.rmtree(folder / "lists")

    return cached(cache_folder() / "debian" / digest(package), fill) / path


def osu018() -> Path | None:
    """Oklahoma State University's standard cells for a 0.18 um process."""
    return unpacked("qflow-tech-osu018", "usr/share/qflow/tech/osu018/osu018_stdcells.lib")
