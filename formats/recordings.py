"""The samples of a SigMF recording, by channel and by capture."""

import hashlib
import json
import tarfile
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.choices import DataFile
from tilewright.formats.extras import optional
from tilewright.formats.files import MOST_DATA_BYTES, check_size, read_text, reading
from tilewright.formats.layout import Array, Layout
from tilewright.formats.notes import note

CHOICES = ("channel", "capture", "recording")

Metadata = dict[str, Any]


def read(source: DataFile, layout: Layout) -> Array:
    """Shape (samples, channels, parts). Signed integers are raw words, and all else real values.

    The library's own reader would round every sample to float32, and take later captures' headers for samples.
    """
    path, sigmf = source.path, optional("sigmf", "sigmf", "SigMF files")
    try:
        with reading(path):
            metadata, data = _from_archive(source) if path.suffix.lower() == ".sigmf" else _from_pair(source)
        info, channels = metadata["global"], _channels(metadata)
        kind = sigmf.sigmffile.dtype_info(info["core:datatype"])
        if (digest := info.get("core:sha512")) and digest.lower() != hashlib.sha512(data).hexdigest():
            raise ValueError("its data does not match core:sha512.")
        captures = _captures(metadata, data, channels * kind["sample_size"])
    except tarfile.TarError as error:
        raise InputError(f"{path} is not a readable SigMF archive, which is a tar file.") from error
    except (sigmf.error.SigMFError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a readable SigMF recording: {error}") from error
    if kind["is_complex"] != layout.complex:
        wanted = "complex, such as ci16_le" if layout.complex else "real, such as ri16_le"
        raise InputError(
            f"{path} holds {info['core:datatype']}, and this port needs samples that are {wanted}."
        )

    taken, kept = source.picked("capture", len(captures)), source.picked("channel", channels)
    if kept is None and channels not in (1, layout.channels):
        raise InputError(
            f"{path} has {channels} channels. Choose one, counted from 0, as in {source.spelled(channel=0)}; "
            "or take a sample of each in turn with :channel=all"
        )
    if taken is None and len(captures) > 1:
        note(
            f"{path} has {len(captures)} captures, which were joined end to end. "
            f"For one, give {source.spelled(capture=0)}; or say :capture=all"
        )
    words = np.frombuffer(
        b"".join(captures[n] for n in taken or range(len(captures))), kind["component_dtype"]
    )
    words = words.reshape(-1, channels, 1 + layout.complex)[:, kept or slice(None)]
    if kind["is_unsigned"]:
        return words / 2 ** (8 * words.itemsize - 1) - 1
    return words.astype(words.dtype.newbyteorder("="))


def pair(path: Path) -> tuple[Path, Path]:
    """The metadata and data files of a recording, of which `path` is one."""
    meta, data = (
        path
        if suffix == path.suffix.lower()
        else path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)
        for suffix in (".sigmf-meta", ".sigmf-data")
    )
    return meta, data


def _from_pair(source: DataFile) -> tuple[Metadata, bytes]:
    source.allow([*CHOICES[:2], "scale"])
    meta, data = pair(source.path)
    metadata = json.loads(read_text(meta))
    _channels(metadata)
    data = meta.with_name(metadata["global"].get("core:dataset", data.name))
    check_size([data], MOST_DATA_BYTES, "Split the input into several jobs.")
    with reading(data):
        return metadata, data.read_bytes()


def _from_archive(source: DataFile) -> tuple[Metadata, bytes]:
    with tarfile.open(source.path) as archive:
        files = {PurePosixPath(member.name): member for member in archive if member.isfile()}

        def content(name: PurePosixPath) -> bytes:
            if name not in files or not (file := archive.extractfile(files[name])):
                raise ValueError(f"it lacks {name}.")
            if files[name].size > MOST_DATA_BYTES:
                raise ValueError(f"{name} has over {MOST_DATA_BYTES:,} bytes. Split it into several jobs.")
            return file.read()

        metas = sorted(
            name for name in files if name.suffix == ".sigmf-meta" and not name.name.startswith("._")
        )
        if not metas:
            raise ValueError("it holds no .sigmf-meta file.")
        names = [name.stem for name in metas]
        chosen = source.picked("recording", len(metas), names) or range(len(metas))
        if len(chosen) > 1:
            raise InputError(
                f"{source.path} holds the recordings {', '.join(names)}. "
                f"Choose one, as in {source.spelled(recording=names[0])}"
            )
        meta = metas[chosen[0]]
        metadata, data = json.loads(content(meta)), meta.with_suffix(".sigmf-data")
        other = meta.with_name(metadata["global"].get("core:dataset", data.name))
        return metadata, content(data if data in files else other)


def _count(fields: Metadata, key: str, least: int = 0) -> int:
    if not isinstance(value := fields.get(key, least), int) or value < least:
        raise ValueError(f"{key} must be an integer such as {least}, not {value!r}.")
    return value


def _channels(metadata: Metadata) -> int:
    return _count(metadata["global"], "core:num_channels", 1)


def _captures(metadata: Metadata, data: bytes, size: int) -> list[bytes]:
    """Each capture's samples, of `size` bytes each, without headers. Those before the first capture go with it."""
    info, captures = metadata["global"], metadata.get("captures") or [{}]
    starts = [_count(capture, "core:sample_start") for capture in captures]
    headers = [_count(capture, "core:header_bytes") for capture in captures]
    if starts[0] >= (offset := _count(info, "core:offset")):
        starts = [start - offset for start in starts]
    trailer = _count(info, "core:trailing_bytes")
    count, rest = divmod(len(data) - sum(headers) - trailer, size)
    if rest:
        raise ValueError(
            f"without headers and trailer, its data is not a whole number of {size}-byte samples."
        )
    if (bounds := [0, *starts, count]) != sorted(bounds):
        raise ValueError(
            f"its captures must start in order, within its {count} samples, and start at {starts}."
        )
    pieces, end = [], 0
    for header, (start, stop) in zip([0, *headers], pairwise(bounds), strict=True):
        first, end = end + header, end + header + (stop - start) * size
        pieces.append(data[first:end])
    return [pieces[0] + pieces[1], *pieces[2:]]
