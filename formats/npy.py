"""NumPy's `.npy` and `.npz` files. Pickles are never loaded or written."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.choices import Source
from tilewright.formats.files import MOST_DATA_BYTES, reading, replacing
from tilewright.formats.layout import Array, Layout

_DAMAGED = (ValueError, EOFError, OverflowError, SyntaxError, TokenError)


def read(source: Source, layout: Layout) -> Array:
    path = source.path
    try:
        # Mapping checks the header against the file's length before any memory is claimed.
        with reading(path):
            stored = np.lib.format.open_memmap(path, mode="r")
    except _DAMAGED as error:
        raise InputError(
            f"{path} is not a whole .npy array of numbers ({error}). Save it with numpy.save."
        ) from error
    return _chosen(stored, source, layout)


def read_archive(source: Source, layout: Layout) -> Array:
    """The array that was chosen, or else the one with the port's name, or the only one."""
    path = source.path
    try:
        with reading(path), zipfile.ZipFile(path) as archive:
            members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
            natural = next(iter(members)) if len(members) == 1 else layout.name
            if (name := source.choices.get("array", natural)) not in members:
                raise InputError(
                    f"{path} has no array {name!r}. Choose one as in {source.spelled(array='NAME')}. "
                    f"It has: {', '.join(members) or 'none'}."
                )
            if (size := members[name].file_size) > MOST_DATA_BYTES:
                raise InputError(
                    f"{name} in {path} has {size:,} bytes, and at most {MOST_DATA_BYTES:,} are read. "
                    "Split the input into several jobs."
                )
            with archive.open(members[name]) as file:
                stored = np.lib.format.read_array(file, allow_pickle=False)
    except (*_DAMAGED, zipfile.BadZipFile, zlib.error, RuntimeError, MemoryError) as error:
        raise InputError(
            f"{path} is not a whole .npz archive of numbers ({error}). Save it with numpy.savez."
        ) from error
    return _chosen(stored, source, layout)


def _chosen(stored: Array, source: Source, layout: Layout) -> Array:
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


def write(path: Path, array: Array, layout: Layout) -> list[Path]:
    if array.dtype == object:
        array = array.astype(np.int64 if layout.signed else np.uint64)
    with replacing(path) as scratch, scratch.open("wb") as file:
        if path.suffix.lower() == ".npz":
            with (
                zipfile.ZipFile(file, "w") as archive,
                archive.open(f"{layout.name}.npy", "w", force_zip64=True) as member,
            ):
                np.save(member, array, allow_pickle=False)
        else:
            np.save(file, array, allow_pickle=False)
    return [path]
