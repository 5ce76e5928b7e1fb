"""NumPy's `.npy` and `.npz` files. Pickles are never loaded or written."""

import shutil
import zipfile
import zlib
from collections.abc import Mapping
from copy import copy
from pathlib import Path
from tokenize import TokenError

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.choices import DataFile
from tilewright.formats.files import (
    MOST_DATA_BYTES,
    check_not_input,
    holds_data,
    reading,
    remember_input,
    replacing,
)
from tilewright.formats.layout import Array, Layout

_DAMAGED = (ValueError, EOFError, OverflowError, SyntaxError, TokenError)
_DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, RuntimeError)


def read(source: DataFile, layout: Layout) -> Array:
    path = source.path
    try:
        # Mapping checks the header against the file's length before any memory is claimed.
        with reading(path):
            stored = np.lib.format.open_memmap(path, mode="r")
    except _DAMAGED as error:
        raise InputError(
            f"{path} is not a whole .npy array of numbers ({error}). Save it with numpy.save."
        ) from error
    return chosen_columns(stored, source, layout)


def read_archive(source: DataFile, layout: Layout) -> Array:
    path = source.path
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
            name = pick_array(source, layout, {name: each.file_size for name, each in members.items()})
            with archive.open(members[name]) as file:
                stored = np.lib.format.read_array(file, allow_pickle=False)
    except (*_DAMAGED, *_DAMAGED_ARCHIVE, MemoryError) as error:
        raise InputError(
            f"{path} is not a whole .npz archive of numbers ({error}). Save it with numpy.savez."
        ) from error
    return chosen_columns(stored, source, layout)


def pick_array(source: DataFile, layout: Layout, sizes: Mapping[str, int]) -> str:
    """Of an archive's arrays, the one that was chosen, or else the one with the port's name, or the only one."""
    path, natural = source.path, next(iter(sizes)) if len(sizes) == 1 else layout.name
    if (name := source.choices.get("array", natural)) not in sizes:
        raise InputError(
            f"{path} has no array {name!r}. Choose one as in {source.spelled(array='NAME')}. "
            f"It has: {', '.join(sizes) or 'none'}."
        )
    if sizes[name] > MOST_DATA_BYTES:
        raise InputError(
            f"{name} in {path} has {sizes[name]:,} bytes, and at most {MOST_DATA_BYTES:,} are read. "
            "Split the input into several jobs."
        )
    remember_input(path, name)
    return name


def chosen_columns(stored: Array, source: DataFile, layout: Layout) -> Array:
    """Columns are chosen along the second axis, which a single one leaves out of a stream."""
    path = source.path
    if stored.dtype.kind not in "biufc":
        raise InputError(f"{path} must hold numbers, not {stored.dtype}. Save it with a dtype such as int16.")
    if "columns" in source.choices and stored.ndim < 2:
        raise InputError(f"{path} has shape {stored.shape}, with no columns to choose from.")
    array: Array = stored
    if columns := source.picked("columns", stored.shape[1] if stored.ndim > 1 else 0):
        array = stored[:, columns[0] if len(columns) == 1 and layout.rank != stored.ndim else columns]
    return np.array(array, stored.dtype.newbyteorder("="), order="C")


def check(path: Path, layout: Layout) -> None:
    if layout.bits > 64:
        raise InputError(f"{path} can hold words of 64 bits, not {layout.bits}. Write a .csv file.")


def check_archive(path: Path, layout: Layout) -> None:
    check(path, layout)
    check_not_input(path, layout.name)
    if holds_data(path) and not zipfile.is_zipfile(path):
        raise _cannot_add(path)


def storable(array: Array, layout: Layout) -> Array:
    return array.astype(np.int64 if layout.signed else np.uint64) if array.dtype == object else array


def write(path: Path, array: Array, layout: Layout) -> list[Path]:
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.save(file, storable(array, layout), allow_pickle=False)
    return [path]


def write_archive(path: Path, array: Array, layout: Layout) -> list[Path]:
    """As the array with the port's name. All else that the archive holds is kept."""
    with replacing(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        if holds_data(path):
            _copy_others(path, archive, layout.name)
        with archive.open(f"{layout.name}.npy", "w", force_zip64=True) as member:
            np.save(member, storable(array, layout), allow_pickle=False)
    return [path]


def _copy_others(path: Path, archive: zipfile.ZipFile, name: str) -> None:
    try:
        with zipfile.ZipFile(path) as old:
            archive.comment = old.comment
            for member in old.infolist():
                if member.filename.removesuffix(".npy") != name:
                    with old.open(member) as kept, archive.open(copy(member), "w", force_zip64=True) as new:
                        shutil.copyfileobj(kept, new)
    except (*_DAMAGED_ARCHIVE, EOFError) as error:
        raise _cannot_add(path) from error


def _cannot_add(path: Path) -> InputError:
    return InputError(f"{path} is not a whole .npz archive, so no array can be added to it. Give a new file.")
