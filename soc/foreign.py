"""The Verilog files of the user's that a design needs beside its own."""

from collections.abc import Iterable, Mapping

from tilewright.errors import InputError
from tilewright.hdl.verilog import Foreign
from tilewright.hls.values.verilog_module import INCLUDE, code_of

FOLDER = "rtl"
"""Where `generate` copies them."""


def files_of(modules: Iterable[Foreign]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for module in modules:
        for name, content in module.files.items():
            if files.setdefault(name, content) != content:
                raise InputError(f"The design uses two different Verilog files called {name}. Rename one.")
    return files


def compiled(files: Mapping[str, bytes]) -> list[str]:
    """The names of those that a tool is given. The others are included."""
    included = {name for content in files.values() for name in INCLUDE.findall(code_of(content))}
    return [name for name in files if name not in included]


def joined(files: Mapping[str, bytes]) -> str:
    """All as one text, after which their compiler directives no longer hold."""

    def text(name: str, within: tuple[str, ...]) -> str:
        if name in within or name not in files:
            return ""
        return INCLUDE.sub(
            lambda line: text(line[1], (*within, name)), files[name].decode("utf-8-sig", "replace")
        )

    return "".join(f"\n{text(name, ())}\n`resetall\n" for name in compiled(files))
