"""The state of the outside programs."""

from dataclasses import dataclass

from tilewright.hls.targets import FABRICS
from tilewright.toolchain import PINS, Tool, cache, cache_folder, find, nextpnr, require


@dataclass(frozen=True)
class ToolStatus:
    name: str
    purpose: str
    oldest: str
    """The oldest version that is taken from PATH."""
    version: str | None
    """None, like `path`, if there is no usable copy yet."""
    path: str | None


@dataclass(frozen=True)
class CacheStatus:
    """The results in the cache. Installed programs lie there too, and are not counted."""

    path: str
    used_bytes: int
    limit_bytes: int
    freed_bytes: int


def cache_status(*, clean: bool = False) -> CacheStatus:
    """With `clean`, every simulator build and every result of synthesis and routing is removed first."""
    limit, freed = cache.limit_bytes(), cache.trim(0) if clean else 0
    return CacheStatus(str(cache_folder()), sum(size for _, size in cache.entries().values()), limit, freed)


def tools(*, install: bool = False) -> list[ToolStatus]:
    """Where each outside program is. With `install`, those that are missing, but nextpnr, are installed first."""
    found: list[tuple[str, str, str, Tool | nextpnr.Router | None]] = []
    for name, pin in PINS.items():
        found.append((name, pin.purpose, pin.oldest, require(name) if install else find(name)))
    for target in FABRICS:
        found.append((f"nextpnr-{target}", "place and route", nextpnr.OLDEST, nextpnr.find_router(target)))
    return [
        ToolStatus(name, purpose, oldest, tool.version if tool else None, str(tool.path) if tool else None)
        for name, purpose, oldest, tool in found
    ]
