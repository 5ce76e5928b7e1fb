"""Reading text, and writing files so that none is ever left half written."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from tilewright.errors import InputError

MOST_TEXT_BYTES = 128 << 20
MOST_DATA_BYTES = 2 << 30
"""For all the files of one input together."""
_INPUTS: ContextVar[set[tuple[int, int, str | None]] | None] = ContextVar("inputs", default=None)
"""The device and inode of each file that a command has read, with the name of an archive's array."""


@contextmanager
def guarding_inputs() -> Iterator[None]:
    """Within the block, `check_not_input` refuses whatever has been read."""
    token = _INPUTS.set(set())
    try:
        yield
    finally:
        _INPUTS.reset(token)


def remember_input(path: Path, array: str | None = None) -> None:
    if (inputs := _INPUTS.get()) is not None:
        with suppress(OSError):
            inputs.add(((found := path.stat()).st_dev, found.st_ino, array))


def check_not_input(path: Path, array: str | None = None) -> None:
    with suppress(OSError):
        if ((found := path.stat()).st_dev, found.st_ino, array) in (_INPUTS.get() or ()):
            what = f"The array {array} in {path}" if array else path
            raise InputError(f"{what} is an input of this command, and would be lost. Write to another file.")


def holds_data(path: Path) -> bool:
    """Whether replacing `path` would lose something."""
    return os.path.isfile(path) and os.path.getsize(path) > 0


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the system's errors about `path` into `InputError`."""
    remember_input(path)
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {error.filename or path}: {error.strerror or error}.") from error


def check_size(paths: Sequence[Path], most: int, remedy: str) -> None:
    """Raise `InputError`, without reading them, if the files hold more than `most` bytes in all."""
    with reading(paths[0]):
        size = sum(path.stat().st_size for path in paths if path.exists())
    if size > most:
        files = f"{paths[0]} has" if len(paths) == 1 else f"{paths[0]} and the files with it have"
        raise InputError(f"{files} {size:,} bytes, and at most {most:,} are read. {remedy}")


def read_text(path: Path) -> str:
    """The text of a UTF-8 file, with any byte-order mark dropped and any line ending as a newline."""
    check_size([path], MOST_TEXT_BYTES, "Split it, or save data as .npy.")
    try:
        with reading(path):
            return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A scratch path, whose file takes the place of `path` only if the block ends well. Permissions are kept."""
    target = Path(os.path.realpath(path))
    try:
        if target.exists() and not target.is_file():
            raise InputError(f"Cannot write {path}: it is not a regular file. Give a file name.")
        if target.exists() and not os.access(target, os.W_OK):
            raise InputError(f"Cannot write {path}: it is read-only. Give another file, or make it writable.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".tilewright-", dir=target.parent) as folder:
            yield Path(folder) / path.name
            if target.exists():
                shutil.copymode(target, Path(folder) / path.name)
            os.replace(Path(folder) / path.name, target)
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror or error
        raise InputError(f"Cannot write {path}: {cause}.") from error


def check_folder(folder: Path) -> None:
    """Raise `InputError` now if files could not be written into `folder` later. Nothing is made."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {folder}: {nearest} is not a writable folder. Choose another.")
