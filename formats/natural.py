"""A file's array with the shape and the dtype that the file has, for data that no port describes yet."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats import samples, text
from tilewright.formats.arrays import expanded, read_array
from tilewright.formats.choices import DataFile
from tilewright.formats.layout import Array, Layout

_DTYPES = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
_DTYPES += ["float16", "float32", "float64", "complex64", "complex128"]
_TABLES = (".mat", ".csv", ".tsv", ".txt", ".dat", *text.MEMORIES)


def read_natural(paths: Sequence[str | Path], name: str) -> Array:
    """The array in one file, or those of several along a new first axis. The choice `dtype` converts it."""
    sources = [each for path in paths for each in expanded(DataFile.of(path))]
    arrays = [_read(source, name) for source in sources]
    for source, array in zip(sources, arrays, strict=True):
        if (array.shape, array.dtype) != (arrays[0].shape, arrays[0].dtype):
            raise InputError(
                f"{source.path} holds {array.dtype} of shape {array.shape}, and {sources[0].path} "
                f"{arrays[0].dtype} of shape {arrays[0].shape}. Make them equal."
            )
    return arrays[0] if len(arrays) == 1 else np.stack(arrays)


def _read(source: DataFile, name: str) -> Array:
    choices, suffix = dict(source.choices), source.path.suffix.lower()
    if (wanted := choices.pop("dtype", None)) not in (None, *_DTYPES):
        raise InputError(f"For {source.path}, dtype must be one of {', '.join(_DTYPES)}, not {wanted!r}.")
    path = source.path.parent / replace(source, choices=choices).spelled()
    dtype = np.dtype(wanted) if wanted else None
    layout = Layout(name=name, bits=32, floats=True)
    pairs = replace(layout, token=(2,), complex=True)
    if suffix in _TABLES:
        array = read_array([path], _table(source, name, dtype))
        if dtype and dtype.kind == "c" and suffix != ".mat":
            array = _paired(source, array)
        array = array.ravel() if array.ndim == 2 and 1 in array.shape else array
    elif suffix in (".png", ".jpg", ".jpeg", ".pgm"):
        layout = _picture(source, name)
        array = read_array([path], layout).astype(f"u{layout.bits // 8}")
    elif suffix in samples.RAW:
        array = read_array([path], pairs if suffix == ".cf32" else replace(pairs, floats=False))
        array = _paired(source, array).ravel() if array.dtype.kind == "f" else array
    elif suffix == ".wav":
        array = read_array([path], layout).astype(np.float32)
    elif suffix.startswith(".sigmf"):
        try:
            array = read_array([path], layout)
        except InputError:
            array = read_array([path], pairs)
            array = _paired(source, array).ravel() if array.dtype.kind == "f" else array
    else:
        array = read_array([path], layout)
    return array if dtype is None else _converted(source, array, dtype)


def _table(source: DataFile, name: str, dtype: np.dtype | None) -> Layout:
    """Hexadecimal words are the bits of a float only if a float is asked for."""
    if dtype is None:
        words = source.path.suffix.lower() in text.MEMORIES or source.choices.keys() & {
            "radix",
            "bits",
            "packed",
        }
        return Layout(rank=2, name=name, bits=64, floats=not words)
    is_complex = dtype.kind == "c"
    size = dtype.itemsize // (1 + is_complex)
    layout = Layout(rank=2, name=name, bits=8 * size, signed=dtype.kind == "i", complex=is_complex)
    if dtype.kind not in "fc":
        return layout
    return replace(layout, floats=True, from_bits=lambda words: words.astype(f"u{size}").view(f"f{size}"))


def _picture(source: DataFile, name: str) -> Layout:
    """The picture's own channels and depth. Its reader says what is wrong with one that cannot be opened."""
    from PIL import Image

    channels, bits = 1, 8
    with (
        suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError),
        Image.open(source.path) as picture,
    ):
        grey = picture.mode in ("1", "L") or picture.mode.startswith("I")
        channels = 4 if picture.has_transparency_data else 1 if grey else 3
        bits = 16 if picture.mode.startswith("I") or ";16" in str(picture.tile[0][3]) else 8
    channels = len(source.picked("channel", 4, ["r", "g", "b", "a"]) or range(channels))
    return Layout(token=(channels,) * (channels > 1), video=True, bits=bits, signed=False, name=name)


def _paired(source: DataFile, parts: Array) -> Array:
    if parts.shape[-1] % 2:
        raise InputError(f"{source.path} has {parts.shape[-1]} columns. Give two for each complex number.")
    dtype = np.result_type(parts, np.complex64)
    return np.ascontiguousarray(parts, np.finfo(dtype).dtype).view(dtype)


def _converted(source: DataFile, array: Array, dtype: np.dtype) -> Array:
    """A float may be rounded to another float. Nothing else may change a value."""
    if array.dtype.kind == "c" and dtype.kind != "c":
        raise InputError(f"{source.path} holds complex numbers. Give dtype=complex64 or complex128.")
    array = array.astype(np.float64) if array.dtype == object and dtype.kind in "fc" else array
    try:
        with np.errstate(all="ignore"):
            result = array.astype(dtype)
    except OverflowError:
        raise InputError(
            f"{source.path} holds an integer that {dtype} cannot hold. Give another dtype."
        ) from None
    if (lost := np.isfinite(array) & ~np.isfinite(result) if dtype.kind in "fc" else result != array).any():
        raise InputError(
            f"{source.path} holds {array[lost][0]}, which {dtype} cannot hold. Give another dtype."
        )
    return result
