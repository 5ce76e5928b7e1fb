"""Has LiteX build the SoC that `tilewright soc --socket litex` simulates."""

import os
import re
import sys
from importlib.metadata import version
from pathlib import Path

from tilewright.errors import InputError, ToolError
from tilewright.formats.extras import optional
from tilewright.soc import Accelerator
from tilewright.soc.litex import LitexSocket
from tilewright.soc.litex.socket import TEMPLATES
from tilewright.soc.rendering import render
from tilewright.soc.system import LITEX_RAM_BASE, RAM_BYTES, TOP
from tilewright.toolchain import cache_folder, cached, digest, run

_COMMENTS = re.compile(r"^//.*\n", re.MULTILINE)


def litex_soc(accelerator: Accelerator) -> tuple[str, dict[str, str]]:
    """The SoC's Verilog, and the C headers that LiteX gives its firmware, by path."""
    optional("litex", "litex", "LiteX systems")
    assert isinstance(accelerator.wrapper, LitexSocket)
    facts = {"top": TOP, "ram_base": LITEX_RAM_BASE, "ram_bytes": RAM_BYTES}
    scripts = accelerator.wrapper.module(accelerator)
    scripts["build_soc.py"] = render("soc.py", accelerator, None, TEMPLATES, **facts)

    def fill(folder: Path) -> None:
        for name, text in scripts.items():
            (folder / name).write_text(text, encoding="utf-8")
        try:
            run([sys.executable, "-B", "build_soc.py"], cwd=folder, env=os.environ, name="LiteX")
        except ToolError as error:
            if "This SoC already has" in str(error):
                name = accelerator.stem
                raise InputError(
                    f"A LiteX SoC has a {name} of its own. Use another name, such as my_{name}."
                ) from error
            raise

    key = digest(version("litex"), version("migen"), *scripts.values())
    folder = cached(cache_folder() / "litex" / key, fill)
    headers = {str(path.relative_to(folder)): path.read_text() for path in sorted(folder.rglob("*.h"))}
    # The comments hold the date, which would spoil the cache of simulator builds.
    return _COMMENTS.sub("", (folder / "soc.v").read_text()), headers
