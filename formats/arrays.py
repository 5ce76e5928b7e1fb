"""Picks the format of a data file."""

import glob
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats import images, npy, samples, text
from tilewright.formats.files import MOST_DATA_BYTES, check_size
from tilewright.formats.layout import Array, Layout


@dataclass(frozen=True)
class _Format:
    read: Callable[[Path, Layout], Array]
    check: Callable[[Path, Layout], None]
    write: Callable[[Path, Array, Layout], list[Path]]


_FORMATS = {
    ".npy": _Format(npy.read, npy.check, npy.write),
    **dict.fromkeys([".csv", ".tsv", ".txt", ".dat"], _Format(text.read, text.check, text.write)),
    ".cs16": _Format(samples.read_cs16, samples.check_cs16, samples.write_cs16),
    **dict.fromkeys(
        [".sigmf-meta", ".sigmf-data", ".sigmf"],
        _Format(samples.read_sigmf, samples.check_sigmf, samples.write_sigmf),
    ),
    **dict.fromkeys([".png", ".jpg", ".jpeg"], _Format(images.read, images.check, images.write)),
}


def read_array(paths: Sequence[str | Path], layout: Layout) -> Array:
    """The array in one file, or the frames or packets in several. A path may be a pattern: `*.png`."""
    files = [file for path in paths for file in _expand(Path(path).expanduser())]
    kinds = [_format(file) for file in files]
    stored = [samples.data_file(file) for file in files]
    check_size(stored, MOST_DATA_BYTES, "Split the input into several jobs.")
    arrays = [kind.read(file, layout) for kind, file in zip(kinds, files, strict=True)]
    if len(arrays) == 1:
        return arrays[0]
    if layout.rank is not None:
        raise InputError(f"A tensor takes one file, not {len(files)}. Give only {files[0]}.")
    for file, array in zip(files, arrays, strict=True):
        if array.shape != arrays[0].shape:
            raise InputError(
                f"{file} has shape {array.shape}, and {files[0]} has {arrays[0].shape}. Make them equal."
            )
        if (array.dtype.kind in "fc") != (arrays[0].dtype.kind in "fc"):
            raise InputError(
                f"Of {files[0]} and {file}, one holds raw integers and one real values. Use one kind."
            )
    rank = 1 + layout.video + len(layout.token) - (arrays[0].dtype.kind == "c")
    return np.concatenate(arrays) if arrays[0].ndim > rank else np.stack(arrays)


def check_writable(path: str | Path, layout: Layout) -> None:
    """Raise now what `write_array` would raise about the file's kind and place, before any long work."""
    path = Path(path).expanduser()
    _format(path).check(path, layout)
    if path.is_dir() or any(parent.is_file() for parent in path.parents):
        raise InputError(f"Cannot write {path}: it is a folder, or lies inside a file. Give a file name.")


def write_array(path: str | Path, array: Array, layout: Layout) -> list[Path]:
    """Write raw words. Returns the files, of which some formats make several."""
    check_writable(path, layout)
    path = Path(path).expanduser()
    return _format(path).write(path, array, layout)


def _format(path: Path) -> _Format:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"{path} has no known extension. Use one of {', '.join(_FORMATS)}.")
    return _FORMATS[path.suffix.lower()]


def _expand(path: Path) -> list[Path]:
    """The files that match, with frame9 before frame10."""
    if not re.search(r"[*?]", str(path)) or path.exists():
        return [path]
    matches = glob.glob(str(path))
    if not matches:
        raise InputError(f"No file matches {path}.")
    matches.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return [Path(match) for match in matches]
