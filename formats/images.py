"""PNG, JPEG and PGM pictures, as the frames of a video port, or as a tensor."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.choices import DataFile
from tilewright.formats.extras import optional
from tilewright.formats.files import check_not_input, reading, replacing
from tilewright.formats.layout import Array, Layout, channels_first
from tilewright.formats.notes import note
from tilewright.formats.pixels import SCALING_CHOICES, chosen_scaling

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

CHOICES = ("channel", "resize", *SCALING_CHOICES)
_MODES = {(): "L", (1,): "L", (3,): "RGB", (4,): "RGBA"}
_JPEG_QUALITY = 95
_PURPOSE = "PNG files of 16-bit colour"
_LUMA = np.array([19595, 38470, 7471])
"""The weights of ITU-R BT.601, in 65,536ths."""


def _as_video(layout: Layout) -> tuple[Layout, bool]:
    """A tensor that is shaped like a picture as a video port, and whether its channels come first."""
    shape = layout.shape
    planar = channels_first(shape)
    token = shape[:1] if planar else shape[2:]
    if len(shape) not in (2, 3) or token not in _MODES:
        return layout, False
    channels = tuple(size or 0 for size in token)
    return replace(layout, rank=None, shape=(), video=True, token=channels), planar


def check(path: Path, layout: Layout) -> None:
    layout = _as_video(layout)[0]
    if path.suffix.lower() == ".pgm":
        if (
            not layout.video
            or _MODES.get(layout.token) != "L"
            or layout.signed
            or layout.floats
            or layout.bits > 16
        ):
            raise InputError(
                f"{path} is a grey picture, which suits only a video port of one unsigned word of up to 16 bits. "
                "Use a .png or .npy file."
            )
        return
    depths = (8, 16) if path.suffix.lower() == ".png" else (8,)
    if (
        not layout.video
        or layout.token not in _MODES
        or layout.signed
        or layout.floats
        or layout.bits not in depths
    ):
        raise InputError(
            f"{path} is a picture, which suits only a video port, or a tensor, of 1, 3 or 4 unsigned 8-bit channels, "
            "or as PNG of 16-bit ones. Use a .npy file."
        )


def read(source: DataFile, layout: Layout) -> Array:
    """The picture as it is shown, in the port's channels; or all the frames of an animated PNG."""
    video, planar = _as_video(replace(layout, signed=layout.signed and not layout.quantised))
    size = layout.shape[planar : planar + 2]
    if not layout.quantised:
        source.allow(["channel", *["resize"] * bool(size and all(size))])
    elif not video.video:
        raise InputError(
            f"{source.path} is a picture, and {layout.name} has shape {layout.shape}, which is not one of 1, 3 or 4 "
            "channels. Give real values as floats in a .npy file."
        )
    pixels = _read(source, video)
    pixels = pixels if video.token else pixels[..., None]
    if layout.quantised or "resize" in source.choices:
        pixels = _sized(source, pixels, *(each or 0 for each in size))
    if layout.quantised:
        scaling = chosen_scaling(source, pixels.shape[-1])
        if layout.pixels and not scaling:
            note(f"Pixels for {layout.name} were scaled as the model's metadata says, with {layout.pixels}")
            scaling = layout.pixels
        # To a network, only uint8 means pixels.
        pixels = scaling.real(pixels) if scaling else pixels.astype(np.uint8)
    return np.moveaxis(pixels, -1, -3) if planar else pixels if video.token else pixels[..., 0]


def _sized(source: DataFile, pixels: Array, height: int, width: int) -> Array:
    """The last three axes are a picture's. Each channel is resized alone, so alpha does not weigh on the others."""
    from PIL import Image, ImageOps

    (rows, columns), how = pixels.shape[-3:-1], source.choices.get("resize")
    if how not in (None, "", "stretch", "crop"):
        raise InputError(f"For {source.path}, resize must stand alone, or be stretch or crop; not {how!r}.")
    if (rows, columns) == (height, width):
        return pixels
    sizes = f"{source.path} is {columns} pixels wide and {rows} high, and the input {width} and {height}"
    if how is None:
        raise InputError(
            f"{sizes}. Give {source.spelled(resize='')} to stretch it, or :resize=crop to keep its proportions."
        )
    if rows * width != columns * height:
        cut = (
            "its top and bottom were cut off" if rows * width > columns * height else "its sides were cut off"
        )
        note(f"{sizes}, so {cut if how == 'crop' else 'its proportions were changed'}.")
    planes = np.moveaxis(pixels, -1, -3)
    resize = ImageOps.fit if how == "crop" else Image.Image.resize
    resized = [
        np.asarray(resize(Image.fromarray(plane), (width, height), Image.Resampling.BILINEAR))
        for plane in planes.reshape(-1, rows, columns)
    ]
    return np.moveaxis(np.reshape(resized, (*planes.shape[:-2], height, width)), -3, -1)


def _read(source: DataFile, layout: Layout) -> Array:
    path, is_pgm = source.path, source.path.suffix.lower() == ".pgm"
    # A port of colour takes a grey picture, as it takes a grey PNG.
    check(
        path.with_suffix(".png") if is_pgm and layout.token in ((3,), (4,)) and layout.bits == 8 else path,
        layout,
    )
    from PIL import Image

    with reading(path), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            picture = Image.open(file, formats=["PPM"] if is_pgm else ["PNG", "JPEG"])
            if is_pgm and _MODES[layout.token] == "L":
                source.allow(CHOICES[1:])
                return _grey_levels(path, picture, layout)
            frames = [_fitted(source, pixels, layout) for pixels in _frames(path, picture)]
        except Image.UnidentifiedImageError as error:
            raise InputError(
                f"{path} is not a {'PGM' if is_pgm else 'PNG or JPEG'} picture. Save it as one."
            ) from error
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"{path} cannot be decoded: {error}") from error
    return frames[0] if len(frames) == 1 else np.stack(frames)


def write(path: Path, array: Array, layout: Layout) -> list[Path]:
    """One file for one frame. Several go to NAME-0001.png and so on. JPEG is lossy, and has no alpha."""
    from PIL import Image

    layout, planar = _as_video(layout)
    array = np.moveaxis(array, -3, -1) if planar else array
    single = array.ndim == 2 + len(layout.token)
    frames, mode = array[None] if single else array, _MODES[layout.token]
    paths = [path] if single else [path.with_stem(f"{path.stem}-{n + 1:04}") for n in range(len(frames))]
    for target in paths:
        check_not_input(target)
    with ExitStack() as stack:
        for frame, target in zip(frames, paths, strict=True):
            pixels = frame.astype("<u2" if layout.bits > 8 else "u1")
            scratch = stack.enter_context(replacing(target))
            if path.suffix.lower() == ".pgm":
                # Pillow writes no largest level but 255 and 65,535.
                header = f"P5\n{frame.shape[1]} {len(frame)}\n{(1 << layout.bits) - 1}\n"
                scratch.write_bytes(header.encode() + pixels.astype(pixels.dtype.newbyteorder(">")).tobytes())
                continue
            if layout.bits == 16 and mode != "L":
                rows = pixels.reshape(len(pixels), -1).tolist()
                optional("png", "images", _PURPOSE).from_array(rows, f"{mode};16").save(scratch)
                continue
            picture = Image.fromarray(pixels[..., 0] if layout.token == (1,) else pixels)
            if path.suffix.lower() == ".png":
                picture.save(scratch, "PNG")
                continue
            if mode == "RGBA" and pixels[..., 3].min() < 255:
                note(
                    f"{path} is a JPEG, which has no alpha, so the fourth channel was left out. A PNG keeps it."
                )
            opaque = picture.convert("RGB") if mode == "RGBA" else picture
            opaque.save(scratch, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return paths


def _grey_levels(path: Path, picture: "ImageFile", layout: Layout) -> Array:
    """A PGM's own levels, as raw words. Pillow stretches them to 8 or 16 bits, which is undone."""
    if picture.mode not in ("L", "I"):
        raise InputError(
            f"{path} is in colour, or black and white, and a PGM holds grey levels. Save it as a PNG."
        )
    decoder, _, start, arguments = picture.tile[0]
    stretched = 255 if picture.mode == "L" else 65535
    top = int(arguments[-1]) if decoder != "raw" and isinstance(arguments, tuple) else stretched
    levels = np.rint(np.asarray(picture) * (top / stretched)).astype(np.uint16)
    if decoder != "ppm_plain" and path.stat().st_size > start + levels.size * (1 + (top > 255)) + 2:
        note(f"{path} goes on after its first picture. Only that one was read.")
    if (spare := top.bit_length() - layout.bits) > 0 and levels.max() >> layout.bits:
        note(
            f"{path} has {top.bit_length()} bits a pixel, and this port {layout.bits}, so the low bits were left out."
        )
        levels >>= spare
    elif spare:
        note(
            f"{path} has levels up to {top}, and this port {layout.bits} bits. They were read as they are, not scaled."
        )
    return levels.reshape(*levels.shape, *layout.token)


def _frames(path: Path, picture: "ImageFile") -> Iterator[Array]:
    """Each frame upright, as RGBA of the file's own depth."""
    from PIL import ImageOps, ImageSequence

    count = getattr(picture, "n_frames", 1)
    if picture.format == "PNG" and picture.mode in ("RGB", "RGBA") and ";16" in str(picture.tile[0][3]):
        if count > 1:
            raise InputError(
                f"{path} is an animation of 16-bit colour. Save each frame as a file of its own."
            )
        yield _deep_colour(path, picture)
        return
    if picture.format != "PNG" and count > 1:
        note(f"{path} holds {count} pictures, such as previews or a stereo pair. Only the first was read.")
    if cover := bool(picture.info.get("default_image")):
        note(f"{path} has a still picture that is no part of its animation, and was left out.")
    for still in islice(ImageSequence.Iterator(picture), cover, count if picture.format == "PNG" else 1):
        upright = ImageOps.exif_transpose(still)
        if upright.mode.startswith("I"):
            yield _deep_rgba(
                np.asarray(upright).astype(np.uint16)[..., None], upright.info.get("transparency")
            )
        else:
            yield np.asarray(upright.convert("RGBA"))


def _deep_colour(path: Path, picture: "ImageFile") -> Array:
    """Pillow keeps only the high bytes of 16-bit colour, so it turns just the pixels' numbers upright."""
    from PIL import Image, ImageOps

    png = optional("png", "images", _PURPOSE)
    picture.load()
    try:
        _, _, rows, info = png.Reader(bytes=path.read_bytes()).read()
        pixels = np.array(list(rows), np.uint16).reshape(-1, info["planes"])
    except png.Error as error:
        raise ValueError(error) from error
    numbers = Image.fromarray(np.arange(len(pixels), dtype=np.int32).reshape(picture.height, -1))
    numbers.info = picture.info
    return _deep_rgba(pixels[np.asarray(ImageOps.exif_transpose(numbers))], info.get("transparent"))


def _deep_rgba(pixels: Array, transparent: int | tuple[int, ...] | None) -> Array:
    """16-bit pixels of one to four channels, as four."""
    has_alpha, rgba = pixels.shape[-1] % 2 == 0, np.full((*pixels.shape[:2], 4), 0xFFFF, np.uint16)
    rgba[..., :3] = pixels[..., :-1] if has_alpha else pixels
    if has_alpha:
        rgba[..., 3] = pixels[..., -1]
    elif transparent is not None:
        rgba[(pixels == transparent).all(axis=-1), 3] = 0
    return rgba


def _fitted(source: DataFile, rgba: Array, layout: Layout) -> Array:
    """RGBA pixels in the port's channels and depth, with a note of all that this loses."""
    path, mode, pixels = source.path, _MODES[layout.token], rgba
    if kept := source.picked("channel", 4, ["r", "g", "b", "a"]):
        if len(kept) != len(mode):
            raise InputError(f"This port takes {len(mode)} of the channels of {path}, not {len(kept)}.")
        pixels = rgba[..., kept]
    elif mode != "RGBA":
        if rgba[..., 3].min() < np.iinfo(rgba.dtype).max:
            note(f"{path} is partly transparent, and this port has no alpha, so that channel was left out.")
        pixels = rgba[..., : len(mode)]
        if mode == "L" and (rgba[..., 1:3] != pixels).any():
            note(
                f"{path} is in colour, and was mixed to grey. For one channel, give {source.spelled(channel='g')}"
            )
            pixels = (rgba[..., :3] @ _LUMA + (1 << 15) >> 16).astype(rgba.dtype)
    if pixels.itemsize * 8 > layout.bits:
        if (pixels >> 8 != pixels & 255).any():
            note(f"{path} has 16 bits a channel, and this port 8, so the low bytes were left out.")
        pixels = (pixels >> 8).astype(np.uint8)
    elif pixels.itemsize * 8 < layout.bits:
        note(f"{path} has 8 bits a channel, and this port 16, so each value was multiplied by 257.")
        pixels = pixels.astype(np.uint16) * 257
    return pixels.reshape(*pixels.shape[:2], *layout.token)
