"""Installs one conda-forge package: `python -m tilewright.toolchain.conda SPEC PREFIX DOWNLOADS`.

It is a process of its own because the installer's native threads cannot be interrupted from Python.
Progress goes to standard error, and the cause of a failure to standard output.
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def _install(spec: str, prefix: Path, downloads: Path) -> None:
    records = await solve(
        ["conda-forge"],
        [spec],
        gateway=Gateway(cache_dir=downloads / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    print(f"  {len(records)} packages, at most {megabytes:.0f} MB to download", file=sys.stderr, flush=True)
    await install(
        records, prefix, cache_dir=downloads / "packages", execute_link_scripts=False, show_progress=True
    )


def main() -> None:
    spec, prefix, downloads = sys.argv[1:]
    status = 0
    try:
        asyncio.run(_install(spec, Path(prefix), Path(downloads)))
    except Exception as error:
        print(error, flush=True)
        status = 1
    # The native threads can crash an ordinary interpreter shutdown.
    os._exit(status)


if __name__ == "__main__":
    main()
