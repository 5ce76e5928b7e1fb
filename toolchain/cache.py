"""The user's cache: folders named by their content, which parallel runs can share."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from tilewright.errors import ToolError

CACHE_VARIABLE = "TILEWRIGHT_CACHE"
_COMPLETE = ".complete"


def cache_folder() -> Path:
    """Where installed programs, simulator builds and synthesis results are kept."""
    return Path(os.environ.get(CACHE_VARIABLE) or user_cache_path("tilewright")).absolute()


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
    if is_complete(folder):
        return folder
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
    return folder
