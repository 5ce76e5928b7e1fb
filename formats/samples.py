"""Radio recordings: raw interleaved `.cs16`, and SigMF."""

import json
import math
import tarfile
import warnings
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.extras import optional
from tilewright.formats.files import read_text, reading, replacing
from tilewright.formats.layout import Array, Layout

_EXACT_IN_FLOAT32 = 1 << 24


def check_cs16(path: Path, layout: Layout) -> None:
    _check_stream(path, layout, 16)
    if not layout.complex:
        raise InputError(f"{path} is for complex samples, and this port is real. Use a .npy or .csv file.")


def read_cs16(path: Path, layout: Layout) -> Array:
    """Little-endian int16 pairs, real part first, as raw words."""
    if not layout.complex:
        check_cs16(path, layout)
    with reading(path):
        raw = path.read_bytes()
    if len(raw) % 4:
        raise InputError(f"{path} has {len(raw)} bytes, which is not a whole number of 4-byte samples.")
    return _tokens(path, np.frombuffer(raw, "<i2"), layout)


def write_cs16(path: Path, array: Array, layout: Layout) -> list[Path]:
    with replacing(path) as scratch:
        scratch.write_bytes(array.astype("<i2").tobytes())
    return [path]


def check_sigmf(path: Path, layout: Layout) -> None:
    _check_stream(path, layout, 32)
    optional("sigmf", "sigmf", "SigMF files")


def read_sigmf(path: Path, layout: Layout) -> Array:
    """Signed integers are raw words. Floats, and unsigned integers about their midpoint, are real values."""
    sigmf = optional("sigmf", "sigmf", "SigMF files")
    try:
        with reading(path), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)
            if path.suffix.lower() == ".sigmf":
                path.stat()
                recording = sigmf.SigMFArchiveReader(path).sigmffile
            else:
                meta, data = _pair(path)
                metadata = json.loads(read_text(meta))
                channels = metadata["global"].get("core:num_channels", 1)
                if not isinstance(channels, int) or channels < 1:
                    raise ValueError(f"core:num_channels must be an integer such as 1, not {channels!r}.")
                data = meta.with_name(metadata["global"].get("core:dataset", data.name))
                data.stat()
                recording = sigmf.SigMFFile(metadata=metadata, data_file=data)
            datatype = recording.get_global_field("core:datatype")
            recording.autoscale = datatype[1] == "u"
            samples = recording.read_samples()
    except tarfile.TarError as error:
        raise InputError(f"{path} is not a readable SigMF archive, which is a tar file.") from error
    except (sigmf.error.SigMFError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a readable SigMF recording: {error}") from error
    if np.iscomplexobj(samples) != layout.complex:
        wanted = "complex, such as ci16_le" if layout.complex else "real, such as ri16_le"
        raise InputError(f"{path} holds {datatype}, and this port needs samples that are {wanted}.")
    words = np.ascontiguousarray(samples).view(np.float32).ravel()
    if datatype[1] == "i":
        if np.abs(words).max(initial=0) >= _EXACT_IN_FLOAT32:
            raise InputError(f"{path} has integers of over 24 bits, which would be rounded. Use a .npy file.")
        words = words.astype(np.int32)
    return _tokens(path, words, layout)


def write_sigmf(path: Path, array: Array, layout: Layout) -> list[Path]:
    """Raw words, as signed integers of 16 bits if they fit, and else 32."""
    sigmf = optional("sigmf", "sigmf", "SigMF files")
    bits = 16 if layout.bits + (not layout.signed) <= 16 else 32
    info = {"core:datatype": f"{'c' if layout.complex else 'r'}i{bits}_le", "core:recorder": "tilewright"}
    archive = path.suffix.lower() == ".sigmf"
    meta, data = _pair(path)
    with replacing(path if archive else meta) as scratch:
        samples = scratch.with_suffix(".sigmf-data")
        samples.write_bytes(array.astype(f"<i{bits // 8}").tobytes())
        recording = sigmf.SigMFFile(data_file=samples, global_info=info)
        recording.add_capture(0)
        if archive:
            Path(recording.archive(scratch.with_suffix(".sigmf"))).replace(scratch)
            return [path]
        scratch.write_text(recording.dumps() + "\n", encoding="utf-8")
        with replacing(data) as target:
            samples.replace(target)
    return [meta, data]


def _pair(path: Path) -> tuple[Path, Path]:
    """The metadata and data files of a recording, of which `path` is one."""
    meta, data = (
        path
        if suffix == path.suffix.lower()
        else path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)
        for suffix in (".sigmf-meta", ".sigmf-data")
    )
    return meta, data


def _check_stream(path: Path, layout: Layout, most_bits: int) -> None:
    if layout.video or layout.rank is not None:
        raise InputError(f"{path} is for a stream of samples, and this port is not one. Use a .npy file.")
    if layout.bits + (not layout.signed) > most_bits:
        raise InputError(f"{path} holds signed words of {most_bits} bits, too few here. Use a .npy file.")


def _tokens(path: Path, words: Array, layout: Layout) -> Array:
    if layout.video or layout.rank is not None:
        _check_stream(path, layout, 0)
    size, parts = math.prod(layout.token), 1 + layout.complex
    if not words.size or words.size % size:
        raise InputError(
            f"{path} has {words.size // parts} samples, "
            f"and this port needs a positive multiple of {size // parts}."
        )
    return words.reshape(-1, *layout.token)


def data_file(path: Path) -> Path:
    """The file that holds the samples of `path`, which for SigMF's metadata is the one beside it."""
    beside = path.with_suffix(".sigmf-data")
    return beside if path.suffix.lower() == ".sigmf-meta" and beside.exists() else path
