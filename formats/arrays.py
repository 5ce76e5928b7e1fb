"""Picks the format of a data file."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats import audio, images, matlab, memories, npy, recordings, samples, text
from tilewright.formats.choices import DataFile
from tilewright.formats.files import MOST_DATA_BYTES, check_not_input, check_size
from tilewright.formats.layout import Array, Layout
from tilewright.formats.notes import note


@dataclass(frozen=True)
class _Format:
    read: Callable[[DataFile, Layout], Array]
    check: Callable[[Path, Layout], None]
    write: Callable[[Path, Array, Layout], list[Path]]
    choices: tuple[str, ...] = ()
    joins_packets: bool = False
    holds_several: bool = False
    """Whether an output joins the arrays that the file has, and does not replace the file."""


_OF_ARCHIVES = ("array", "columns")
_FORMATS = {
    ".npy": _Format(npy.read, npy.check, npy.write, ("columns",)),
    ".npz": _Format(npy.read_archive, npy.check_archive, npy.write_archive, _OF_ARCHIVES, holds_several=True),
    ".mat": _Format(matlab.read, matlab.check, matlab.write, _OF_ARCHIVES, holds_several=True),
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
        _Format(
            samples.read_sigmf, samples.check_sigmf, samples.write_sigmf, (*recordings.CHOICES, "scale"), True
        ),
    ),
    **dict.fromkeys(
        [".png", ".jpg", ".jpeg", ".pgm"], _Format(images.read, images.check, images.write, images.CHOICES)
    ),
}


def read_array(paths: Sequence[str | Path], layout: Layout) -> Array:
    """The array in one file, or the frames or packets in several.

    A path may be a pattern, `*.png`, and may end in choices, `iq.csv:columns=2,3`.
    """
    sources = [each for path in paths for each in expanded(DataFile.of(path))]
    files = [source.path for source in sources]
    for source in sources:
        source.allow(_format(source.path).choices)
    stored = [samples.data_file(file) for file in files]
    check_size(stored, MOST_DATA_BYTES, "Split the input into several jobs.")
    arrays = [_read(source, layout) for source in sources]
    if len(arrays) == 1:
        return arrays[0]
    if layout.rank is not None and not layout.batched:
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
        if layout.quantised and array.dtype.kind != arrays[0].dtype.kind:
            raise InputError(f"Of {files[0]} and {file}, one is signed and one unsigned. Use one kind.")
    rank = 1 + layout.video + len(layout.token) - (arrays[0].dtype.kind == "c")
    rank = len(layout.shape) if layout.batched else rank
    return np.concatenate(arrays) if arrays[0].ndim > rank else np.stack(arrays)


def read_table(path: str | Path, *, bits: int | None = None, complex: bool = False) -> Array:
    """The numbers of a CSV, whitespace, `.coe`, `$readmemh`, NumPy or MATLAB file, as (rows, columns).

    Those of text are integers if every one is written as such, and else floats. Hexadecimal and binary words are two's
    complement of `bits`, if that is given. Comments, and titles or headers above the data, are passed over, with an
    `InputWarning` for each that could be data. With `complex`, a complex number is a row of its real and imaginary
    parts. Anything else that is not a real number raises `InputError`.
    """
    source = DataFile.of(path)
    if source.path.suffix.lower() not in (".npy", ".npz", ".mat"):
        return text.read_matrix(source, bits, complex)
    array = read_array([path], Layout(rank=2, name="taps"))
    if array.dtype.kind == "c" and complex and array.size in array.shape:
        return np.stack([array.real.ravel(), array.imag.ravel()], axis=1)
    if array.dtype.kind == "c" or array.ndim > 2:
        wanted = "a vector of complex numbers" if complex else "a matrix of real numbers"
        raise InputError(f"{source.path} holds {array.dtype} of shape {array.shape}. Give {wanted}.")
    table = array if array.ndim == 2 else array.reshape(-1, 1)
    return table.astype(
        np.float64 if table.dtype.kind == "f" else object if table.dtype == "u8" else np.int64
    )


def _read(source: DataFile, layout: Layout) -> Array:
    """NumPy's files hold exactly what the Python API would be given."""
    array, kind = _format(source.path).read(source, layout), _format(source.path)
    if source.path.suffix.lower() in (".npy", ".npz"):
        return array
    return samples.within_range(source, array, layout, can_scale="scale" in kind.choices)


def destination(path: str | Path, layout: Layout) -> tuple[Path, str | None]:
    """What writing to `path` replaces, however that is spelled: a file, or an array in it."""
    path, layout = _with_choices(path, layout)
    file = recordings.pair(path)[0] if path.suffix.lower().startswith(".sigmf-") else path
    return Path(os.path.realpath(file)), layout.name if _format(path).holds_several else None


def check_writable(path: str | Path, layout: Layout) -> None:
    """Raise now what `write_array` would raise about the file's kind and place, before any long work."""
    path, layout = _with_choices(path, layout)
    _format(path).check(path, layout)
    if path.is_dir() or any(parent.is_file() for parent in path.parents):
        raise InputError(f"Cannot write {path}: it is a folder, or lies inside a file. Give a file name.")
    if not _format(path).holds_several:
        check_not_input(path)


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
    """The choices for an output are a WAV file's `rate`, and `real`, which its caller has obeyed."""
    if (source := DataFile.of(path)).path.suffix.lower() not in _FORMATS:
        return Path(path).expanduser(), layout
    source.allow(["rate"] * (source.path.suffix.lower() == ".wav") + ["real"] * layout.quantised)
    return source.path, replace(layout, rate=source.number("rate", audio.RATES))


def _format(path: Path) -> _Format:
    if path.suffix.lower() not in _FORMATS:
        hint = " A choice for an input follows its name as in iq.csv:columns=2,3" * (":" in path.name)
        raise InputError(f"{path} has no known extension. Use one of {', '.join(_FORMATS)}.{hint}")
    return _FORMATS[path.suffix.lower()]


def expanded(source: DataFile) -> list[DataFile]:
    """Each file that a pattern matches, with the pattern's choices."""
    return [replace(source, path=file) for file in _expand(source.path)]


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
