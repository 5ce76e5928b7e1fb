"""WAV files, through libsndfile."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from tilewright.errors import InputError
from tilewright.formats import samples
from tilewright.formats.choices import DataFile
from tilewright.formats.extras import optional
from tilewright.formats.files import reading, replacing
from tilewright.formats.layout import Array, Layout
from tilewright.formats.notes import note

CHOICES = ("channel", "scale")
RATES, USUAL_RATE = range(1, 1 << 31), 48_000
_PCM_BITS = {"PCM_U8": 8, "PCM_S8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32}


def check(path: Path, layout: Layout) -> None:
    samples.check_stream(path, layout, 0 if layout.floats else 32)
    optional("soundfile", "audio", "WAV files")


def read(source: DataFile, layout: Layout) -> Array:
    """Two channels are the parts of a complex port. Samples of every kind stand for -1 to 1."""
    path, soundfile = source.path, optional("soundfile", "audio", "WAV files")
    samples.check_stream(path, layout, 0)
    try:
        with reading(path), path.open("rb") as file, soundfile.SoundFile(file) as sound:
            # Companded and compressed samples decode to 16 bits.
            bits = None if sound.subtype in ("FLOAT", "DOUBLE") else _PCM_BITS.get(sound.subtype, 16)
            frames = sound.read(dtype="int32" if bits else "float64", always_2d=True)
            short = [
                line
                for line in sound.extra_info.splitlines()
                if line.startswith("data") and "should be" in line
            ]
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"{path} is not a readable WAV file: {error.error_string} Save it as one."
        ) from error
    if short:
        note(f"{path} is shorter than its header says. Its {len(frames):,} whole samples were read.")
    count, parts = frames.shape[1], 1 + layout.complex
    kept = source.picked("channel", count, ["left", "right"] if count == 2 else ())
    fitting = (parts, parts * layout.channels, math.prod(layout.token))
    if kept is None and count not in fitting and count > parts:
        raise InputError(
            f"{path} has {count} channels. Choose, counted from 0, as in "
            f"{source.spelled(channel='0,1' if layout.complex else 0)}; or take a sample of each in turn with "
            ":channel=all"
        )
    if len(kept or range(count)) % parts:
        raise InputError(
            f"This port is complex, and needs two channels of {path}: I, then Q. It has {count}."
        )
    frames = frames[:, kept or slice(None)].ravel()
    if bits:
        return samples.tokens(path, samples.full_scale(source, frames >> 32 - bits, bits, layout), layout)
    if (
        not (layout.floats or layout.frac or "scale" in source.choices)
        and layout.signed
        and layout.bits <= 32
    ):
        # The same sound then gives an integer port the same words, whether it was saved as integers or as floats.
        source = replace(source, choices=source.choices | {"scale": str(1 << layout.bits - 1)})
        values = samples.within_range(source, samples.scaled(source, frames), layout, can_scale=True)
        return samples.tokens(path, np.rint(values), layout)
    return samples.tokens(path, samples.scaled(source, frames), layout)


def write(path: Path, array: Array, layout: Layout) -> list[Path]:
    """Raw words in the narrowest of 16, 24 and 32 bits, or floats. A complex port makes two channels."""
    soundfile, needed = optional("soundfile", "audio", "WAV files"), layout.bits + (not layout.signed)
    if layout.rate is None:
        note(
            f"{path} is marked as {USUAL_RATE:,} samples a second. For another rate, give {path.name}:rate=44100"
        )
    channels = (1 + layout.complex) * (
        layout.token[0] if len(layout.token) == 1 + layout.complex and layout.token[0] <= 8 else 1
    )
    frames: Array
    if layout.floats:
        subtype, frames = "DOUBLE" if array.itemsize > 4 else "FLOAT", array.astype(np.float64)
    else:
        bits = max(needed + -needed % 8, 16)
        subtype, frames = f"PCM_{bits}", array.astype(np.int32) << 32 - bits
    with replacing(path) as scratch:
        soundfile.write(
            scratch, frames.reshape(-1, channels), layout.rate or USUAL_RATE, subtype, format="WAV"
        )
    return [path]
