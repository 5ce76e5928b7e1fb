"""MATLAB's `.mat` files, up to version 7, through SciPy."""

import io
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import numpy as np

from tilewright.errors import InputError
from tilewright.formats import npy
from tilewright.formats.choices import DataFile
from tilewright.formats.extras import optional
from tilewright.formats.files import check_not_input, holds_data, reading, replacing
from tilewright.formats.layout import Array, Layout

_CLASSES = {"double": "float64", "single": "float32", "logical": "uint8", "sparse": "float64"}
_CLASSES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
_HEADER_BYTES = 128
_PLAIN_HEADER_ENDS = (bytes(8) + b"\0\1IM", b" " * 8 + b"\0\1IM")
"""A little-endian file of version 5 to 7, with no objects whose data lies at a fixed place in it."""


def _scipy() -> ModuleType:
    return optional("scipy.io", "matlab", "MATLAB files")


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    damaged = (_scipy().matlab.MatReadError, ValueError, TypeError, IndexError, OSError, zlib.error)
    try:
        yield
    except NotImplementedError as error:
        raise InputError(
            f"{path} is of version 7.3. Save it again, with save('{path.name}', '-v7')."
        ) from error
    except damaged as error:
        raise InputError(
            f"{path} is not a whole MATLAB file ({error}). Save it with save('{path.name}', '-v7')."
        ) from error


def read(source: DataFile, layout: Layout) -> Array:
    """The variable that was chosen, or else the one with the port's name, or the only one."""
    path, scipy = source.path, _scipy()
    with reading(path), path.open("rb") as file, _parsing(path):
        variables = {name: (shape, kind) for name, shape, kind in scipy.whosmat(file) if name[:2] != "__"}
        name = npy.pick_array(source, layout, {name: 8 * math.prod(v[0]) for name, v in variables.items()})
        if (kind := variables[name][1]) not in _CLASSES:
            raise InputError(f"{name} in {path} is a {kind}. Save the numbers as a variable of their own.")
        stored = scipy.loadmat(file, variable_names=[name])[name]
    stored = stored if isinstance(stored, np.ndarray) else stored.toarray()
    # MATLAB stores whole doubles as small integers, so only the class tells real values from raw words.
    dtype, paired = np.dtype(_CLASSES[kind]), stored.dtype.kind == "c"
    array = _shaped(npy.chosen_columns(stored, source, layout), layout)
    if not paired:
        return array.astype(dtype)
    if dtype.kind == "f" or not layout.complex:
        return array.astype(np.complex64 if dtype == np.float32 else np.complex128)
    return np.stack([array.real, array.imag], axis=-1).astype(dtype)


def _shaped(array: Array, layout: Layout) -> Array:
    """MATLAB gives a vector two axes, and leaves out any last axes of length 1 past those."""
    vector = array.ndim <= 2 and array.size in array.shape
    if layout.rank is not None:
        rank = layout.rank - layout.batched
        if vector and (rank == 1 or (rank == 0 and array.size == 1)):
            return array.reshape((-1,) * rank)
        missing = layout.shape[array.ndim :]
        return array.reshape(*array.shape, *(1,) * len(missing)) if set(missing) == {1} else array
    if layout.video or not vector or layout.complex != (array.dtype.kind == "c"):
        return array
    token = layout.token[: len(layout.token) - layout.complex]
    return array if array.size % math.prod(token) else array.reshape(-1, *token)


def check(path: Path, layout: Layout) -> None:
    npy.check(path, layout)
    check_not_input(path, layout.name)
    _other_variables(path, layout.name)


def write(path: Path, array: Array, layout: Layout) -> list[Path]:
    """Raw words, as the variable with the port's name. A file's other variables are kept, byte for byte."""
    array, content = npy.storable(array, layout), io.BytesIO()
    array = array.astype(np.float32) if array.dtype == np.float16 else array
    _scipy().savemat(content, {layout.name: array}, oned_as="column")
    others = _other_variables(path, layout.name)
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue() + others)
    return [path]


def _other_variables(path: Path, name: str) -> bytes:
    scipy = _scipy()
    if not holds_data(path):
        return b""
    with reading(path), path.open("rb") as file:
        if not file.read(_HEADER_BYTES).endswith(_PLAIN_HEADER_ENDS):
            raise InputError(
                f"No variable can be added to {path} without losing what it holds. Give a new file."
            )
        with _parsing(path):
            variables = scipy.matlab.varmats_from_mat(file)
    return b"".join(each.getvalue()[_HEADER_BYTES:] for other, each in variables if other != name)
