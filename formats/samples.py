"""Radio recordings: raw interleaved samples, and SigMF."""

import math
import tarfile
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats import recordings
from tilewright.formats.choices import DataFile
from tilewright.formats.extras import optional
from tilewright.formats.files import check_not_input, holds_data, reading, replacing
from tilewright.formats.layout import Array, Layout
from tilewright.formats.notes import note

RAW: dict[str, np.dtype] = {
    ".cs16": np.dtype("<i2"),
    ".cs8": np.dtype("i1"),
    ".cu8": np.dtype("u1"),
    ".cf32": np.dtype("<f4"),
}
"""Files with no header: pairs of these, the real part first."""


def check_raw(path: Path, layout: Layout) -> None:
    kind = RAW[path.suffix.lower()]
    _check_complex(path, layout)
    if layout.floats and kind.kind != "f":
        raise InputError(f"{path} holds integers, and this port has floats. Use a .cf32 or .npy file.")
    check_stream(path, layout, 0 if kind.kind == "f" else 8 * kind.itemsize)


def read_raw(source: DataFile, layout: Layout) -> Array:
    """Signed integers are raw words, unsigned ones `full_scale` about 128, and floats real values."""
    path, kind = source.path, RAW[source.path.suffix.lower()]
    _check_complex(path, layout)
    with reading(path):
        raw = path.read_bytes()
    if len(raw) % (size := 2 * kind.itemsize):
        raise InputError(f"{path} has {len(raw)} bytes, which is not a whole number of {size}-byte samples.")
    words = np.frombuffer(raw, kind)
    if kind.kind == "u":
        words = full_scale(source, words.astype(np.int16) - 128, 8, layout)
    return tokens(path, scaled(source, words) if kind.kind == "f" else words, layout)


def write_raw(path: Path, array: Array, layout: Layout) -> list[Path]:
    kind = RAW[path.suffix.lower()]
    if kind.kind == "f":
        values = _singles(path, array, layout)
    else:
        values = (array.astype(np.int32) + 128 * (kind.kind == "u")).astype(kind)
    with replacing(path) as scratch:
        scratch.write_bytes(values.tobytes())
    return [path]


def _singles(path: Path, array: Array, layout: Layout) -> Array:
    """The real values as float32."""
    try:
        with np.errstate(over="raise"):
            values = np.ldexp(array.astype(np.float64), -layout.frac).astype("<f4")
    except (OverflowError, FloatingPointError) as error:
        raise InputError(
            f"{path} holds float32, and a value is too large for that. Use a .csv file."
        ) from error
    # Python compares a float with a long integer exactly, where NumPy would round the integer first.
    exact = np.ldexp(values.astype(np.float64), layout.frac) == array.astype(
        object if layout.bits > 53 else float
    )
    if not (exact | np.isnan(values)).all():
        note(f"{path} holds 24 bits of each value, so some were rounded. A .npy file keeps them whole.")
    return values


def full_scale(source: DataFile, words: Array, bits: int, layout: Layout) -> Array:
    """Signed `words` of `bits` that stand for -1 to 1.

    They are those real values for a port with the fraction bits to hold them, and otherwise raw words.
    """
    if layout.floats or layout.frac >= bits - 1 or "scale" in source.choices:
        return scaled(source, words / 2.0 ** (bits - 1))
    if (spare := bits - layout.bits) > 0:
        if (words % (1 << spare)).any():
            note(
                f"{source.path} has {bits} bits a sample, and this port {layout.bits}, so the low bits were left out."
            )
        return words >> spare
    return words


def scaled(source: DataFile, values: Array) -> Array:
    """Real values, times the choice `scale`."""
    if (text := source.choices.get("scale")) is None:
        return values
    try:
        factor = float(text)
    except ValueError:
        factor = math.nan
    if not math.isfinite(factor):
        raise InputError(f"For {source.path}, scale must be a number such as 32767 or 0.5, not {text!r}.")
    return values.astype(np.float64) * factor


def within_range(source: DataFile, values: Array, layout: Layout, *, can_scale: bool) -> Array:
    """Real values for a fixed-point port. One at full scale, such as 1.0 for Q15, becomes the largest word."""
    if (
        values.dtype.kind not in "fc"
        or layout.floats
        or layout.quantised
        or max(layout.bits, abs(layout.frac)) > 64
    ):
        return values
    end, step = 2.0 ** (layout.bits - layout.signed - layout.frac), 2.0**-layout.frac
    if end != 1 and not can_scale:
        return values
    wide = np.array(values, np.result_type(values, np.float64), order="C", ndmin=1)
    parts = wide.view(wide.real.dtype)
    if (peak := np.abs(parts).max(initial=0)) > end:
        if not can_scale or peak == math.inf:
            return values
        factor = float(source.choices.get("scale", 1)) * end / peak
        raise InputError(
            f"{source.path} peaks at {peak:.6g}, and this port's full scale is {end:g}. "
            f"Give {source.spelled(scale=f'{0.999 * factor:.4g}')}"
        )
    largest = min(end - step, np.nextafter(end, 0))
    if count := np.count_nonzero(full := (parts >= end - step / 2) & (parts <= end)):
        note(f"{source.path} has {count:,} values at full scale, which were read as the port's largest word.")
        parts[full] = largest
    return wide.reshape(values.shape)


def _check_complex(path: Path, layout: Layout) -> None:
    if not layout.complex:
        check_stream(path, layout, 0)
        raise InputError(f"{path} is for complex samples, and this port is real. Use a .npy or .csv file.")


def check_sigmf(path: Path, layout: Layout) -> None:
    check_stream(path, layout, 0 if layout.floats else 32)
    optional("sigmf", "sigmf", "SigMF files")
    if path.suffix.lower() != ".sigmf":
        for file in recordings.pair(path):
            check_not_input(file)
    elif holds_data(path) and (count := _count_recordings(path)) > 1:
        raise InputError(f"{path} holds {count} recordings, which would be lost. Give a new file.")


def _count_recordings(path: Path) -> int:
    try:
        with tarfile.open(path) as archive:
            return sum(name.endswith(".sigmf-meta") for name in archive.getnames())
    except (tarfile.TarError, OSError):
        return 0


def read_sigmf(source: DataFile, layout: Layout) -> Array:
    """Signed integers are raw words, unless they are scaled: then they stand for -1 to 1."""
    values = recordings.read(source, layout).ravel()
    if values.dtype.kind == "i" and "scale" in source.choices:
        values = values / 2.0 ** (8 * values.itemsize - 1)
    return tokens(source.path, scaled(source, values), layout)


def write_sigmf(path: Path, array: Array, layout: Layout) -> list[Path]:
    """Raw words, as signed integers of 16 bits if they fit, and else 32; or floats."""
    sigmf = optional("sigmf", "sigmf", "SigMF files")
    if layout.floats:
        kind, bits = "f", max(8 * array.itemsize, 32)
    else:
        kind, bits = "i", 16 if layout.bits + (not layout.signed) <= 16 else 32
    info = {
        "core:datatype": f"{'c' if layout.complex else 'r'}{kind}{bits}_le",
        "core:recorder": "tilewright",
    }
    archive = path.suffix.lower() == ".sigmf"
    meta, data = recordings.pair(path)
    with replacing(path if archive else meta) as scratch:
        samples = scratch.with_suffix(".sigmf-data")
        samples.write_bytes(array.astype(f"<{kind}{bits // 8}").tobytes())
        recording = sigmf.SigMFFile(data_file=samples, global_info=info)
        recording.add_capture(0)
        if archive:
            Path(recording.archive(scratch.with_suffix(".sigmf"))).replace(scratch)
            return [path]
        scratch.write_text(recording.dumps() + "\n", encoding="utf-8")
        with replacing(data) as target:
            samples.replace(target)
    return [meta, data]


def check_stream(path: Path, layout: Layout, most_bits: int) -> None:
    """Refuses a port that is no stream or vector of samples, or unless `most_bits` is 0, has wider words."""
    if layout.video or layout.rank not in (None, 1):
        raise InputError(f"{path} is for a stream of samples, and this port is not one. Use a .npy file.")
    if most_bits and layout.bits + (not layout.signed) > most_bits:
        raise InputError(f"{path} holds signed words of {most_bits} bits, too few here. Use a .npy file.")


def tokens(path: Path, words: Array, layout: Layout) -> Array:
    check_stream(path, layout, 0)
    size, parts = layout.words, 1 + layout.complex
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
