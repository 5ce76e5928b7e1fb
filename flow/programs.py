"""The state of the outside programs."""

from dataclasses import dataclass

from tilewright.toolchain import PINS, find, require


@dataclass(frozen=True)
class ToolStatus:
    name: str
    purpose: str
    oldest: str
    """The oldest version that is taken from PATH."""
    version: str | None
    """None, like `path`, if there is no usable copy yet."""
    path: str | None


def tools(*, install: bool = False) -> list[ToolStatus]:
    """Where each outside program is. With `install`, those that are missing are installed first."""
    statuses = []
    for name, pin in PINS.items():
        tool = require(name) if install else find(name)
        version, path = (tool.version, str(tool.path)) if tool else (None, None)
        statuses.append(ToolStatus(name, pin.purpose, pin.oldest, version, path))
    return statuses
