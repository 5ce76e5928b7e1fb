"""The user's cache: folders named by their content, which parallel runs can share."""

import hashlib
import math
import os
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tilewright.errors import InputError, ToolError
from tilewright.formats.cache_folder import CACHE_VARIABLE, cache_folder

LIMIT_VARIABLE, LIMIT_GB = "TILEWRIGHT_CACHE_LIMIT", 5.0
_COMPLETE = ".complete"
"""Marks a folder as filled. Its time is that of the last use."""
_TRIMMED = ".trimmed"
_ENTRY = re.compile(r"(runtime-)?[0-9a-f]{24}")
_IN_USE_SECONDS, _TRIM_SECONDS = 3600, 600


def digest(*parts: str) -> str:
    """A short name that changes when any of `parts` does."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(hashlib.sha256(part.encode()).digest())
    return hashed.hexdigest()[:24]


def is_complete(folder: Path) -> bool:
    return (folder / _COMPLETE).exists()


def cached(folder: Path, fill: Callable[[Path], None]) -> Path:
    """`folder`, filled by `fill` unless an earlier call finished doing so.

    One process fills it while others wait. What an interrupted or failed call left is thrown away.
    """
    from filelock import FileLock

    if is_complete(folder):
        with suppress(OSError):
            os.utime(folder / _COMPLETE)
        return folder
    limit = limit_bytes()
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not is_complete(folder):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                (folder / _COMPLETE).touch()
    except OSError as error:
        raise ToolError(
            f"Cannot write to the cache in {folder.parent}: {error.strerror}. "
            f"Set {CACHE_VARIABLE} to a writable folder with free space."
        ) from error
    stamp = cache_folder() / _TRIMMED
    with suppress(OSError):
        if not stamp.exists() or time.time() - stamp.stat().st_mtime > _TRIM_SECONDS:
            stamp.touch()
            trim(limit, spare_seconds=_IN_USE_SECONDS)
    return folder


def limit_bytes() -> int:
    text = os.environ.get(LIMIT_VARIABLE) or str(LIMIT_GB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return int(float(text) * 1e9)
    raise InputError(f"{LIMIT_VARIABLE} must be a number of gigabytes, such as 5 or 0.5, not {text!r}.")


def entries() -> dict[Path, tuple[float, int]]:
    """Every result, with the time of its last use and its bytes. Installed programs are not results."""
    found = {}
    for folder in cache_folder().glob("*/*"):
        with suppress(OSError):
            if _ENTRY.fullmatch(folder.name) and Path(f"{folder}.lock").exists():
                used = (folder / _COMPLETE if is_complete(folder) else folder).stat().st_mtime
                files = (os.path.join(place, name) for place, _, names in os.walk(folder) for name in names)
                found[folder] = used, sum(os.lstat(file).st_size for file in files)
    return found


def trim(most_bytes: int, *, spare_seconds: float = 0) -> int:
    """Remove the results that were used longest ago, until the rest have `most_bytes`. Returns the bytes freed.

    One that is being filled stays, and so does one that was used in the last `spare_seconds`.
    """
    from filelock import FileLock

    found, freed = entries(), 0
    total = sum(size for _, size in found.values())
    for folder, (used, size) in sorted(found.items(), key=lambda entry: entry[1]):
        if total - freed < most_bytes or time.time() - used < spare_seconds:
            break
        with suppress(OSError), FileLock(f"{folder}.lock", timeout=0):
            (folder / _COMPLETE).unlink(missing_ok=True)
            shutil.rmtree(folder)
            freed += size
    return freed
