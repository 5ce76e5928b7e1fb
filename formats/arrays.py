"""Picks the format of a data file."""

import glob
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats import audio, images, memories, npy, recordings, samples, text
from tilewright.formats.choices import Source
from tilewright.formats.files import MOST_DATA_BYTES, check_size
from tilewright.formats.layout import Array, Layout
from tilewright.formats.notes import note


@dataclass(frozen=True)
class _Format:
    read: Callable[[Source, Layout], Array]
    check: Callable[[Path, Layout], None]
    write: Callable[[Path, Array, Layout], list[Path]]
    choices: tuple[str, ...] = ()
    joins_packets: bool = False


_FORMATS = {
    ".npy": _Format(npy.read, npy.check, npy.write, ("columns",)),
    ".npz": _Format(npy.read_archive, npy.check, npy.write, ("array", "columns")),
    **dict.fromkeys(
        [".csv", ".tsv", ".txt", ".dat"], _Format(text.read, text.check, text.write, text.CHOICES)
    ),
    **dict.fromkeys(text.MEMORIES, _Format(text.read, text.check, memories.write, text.CHOICES, True)),
    **{
        suffix: _Format(
            samples.read_raw, samples.check_raw, samples.write_raw, ("scale",) * (kind.kind != "i"), True
        )
        for suffix, kind in samples.RAW.items()
    },
    ".wav": _Format(audio.read, audio.check, audio.write, audio.CHOICES, True),
    **dict.fromkeys(
        [".sigmf-meta", ".sigmf-data", ".sigmf"],
        _Format(samples.read_sigmf, samples.check_sigmf, samples.write_sigmf, recordings.CHOICES, True),
    ),
    **dict.fromkeys(
        [".png", ".jpg", ".jpeg", ".pgm"], _Format(images.read, images.check, images.write, ("channel",))
    ),
}


def read_array(paths: Sequence[str | Path], layout: Layout) -> Array:
    """The array in one file, or the frames or packets in several.

    A path may be a pattern, `*.png`, and may end in choices, `iq.csv:columns=2,3`.
    """
    sources = [replace(each, path=file) for each in map(Source.of, paths) for file in _expand(each.path)]
    files = [source.path for source in sources]
    for source in sources:
        source.allow(_format(source.path).choices)
    stored = [samples.data_file(file) for file in files]
    check_size(stored, MOST_DATA_BYTES, "Split the input into several jobs.")
    arrays = [_format(source.path).read(source, layout) for source in sources]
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
    path, layout = _with_choices(path, layout)
    _format(path).check(path, layout)
    if path.is_dir() or any(parent.is_file() for parent in path.parents):
        raise InputError(f"Cannot write {path}: it is a folder, or lies inside a file. Give a file name.")


def write_array(path: str | Path, array: Array, layout: Layout) -> list[Path]:
    """Write raw words. Returns the files, of which some formats make several."""
    check_writable(path, layout)
    path, layout = _with_choices(path, layout)
    several = layout.rank is None and array.ndim > 1 + len(layout.token) and len(array) > 1
    if several and _format(path).joins_packets:
        note(
            f"{path} cannot mark packets, so the {len(array):,} of them were joined. A .npy file keeps them apart."
        )
    return _format(path).write(path, array, layout)


def _with_choices(path: str | Path, layout: Layout) -> tuple[Path, Layout]:
    """The only choice for an output is a WAV file's `rate`."""
    if (source := Source.of(path)).path.suffix.lower() != ".wav":
        return Path(path).expanduser(), layout
    source.allow(["rate"])
    return source.path, replace(layout, rate=source.number("rate", audio.RATES))


def _format(path: Path) -> _Format:
    if path.suffix.lower() not in _FORMATS:
        hint = " A choice for an input follows its name as in iq.csv:columns=2,3" * (":" in path.name)
        raise InputError(f"{path} has no known extension. Use one of {', '.join(_FORMATS)}.{hint}")
    return _FORMATS[path.suffix.lower()]


def _expand(path: Path) -> list[Path]:
    """The files that match, with frame9 before frame10."""
    if not re.search(r"[*?]", str(path)) or path.exists():
        return [path]
    matches = glob.glob(str(path))
    if not matches:
        raise InputError(f"No file matches {path}.")
    matches.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    # A recording's two files are one input.
    return list({samples.data_file(Path(match)): Path(match) for match in matches}.values())
