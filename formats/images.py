"""PNG and JPEG pictures, as the frames of a video port."""

import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.errors import InputError
from tilewright.formats.extras import optional
from tilewright.formats.files import reading, replacing
from tilewright.formats.layout import Array, Layout

_MODES = {(): "L", (1,): "L", (3,): "RGB", (4,): "RGBA"}
_JPEG_QUALITY = 95


def check(path: Path, layout: Layout) -> None:
    deep_grey = layout.bits == 16 and _MODES.get(layout.token) == "L" and path.suffix.lower() == ".png"
    if not layout.video or layout.token not in _MODES or layout.signed or not (layout.bits == 8 or deep_grey):
        raise InputError(
            f"{path} is a picture, which suits only a video port of 1, 3 or 4 unsigned 8-bit channels, "
            "or as PNG one of 16 bits. Use a .npy file."
        )
    optional("PIL.Image", "images", "PNG and JPEG files")


def read(path: Path, layout: Layout) -> Array:
    """The picture as it is shown, in the port's channels; or all the frames of an animated PNG."""
    check(path, layout)
    from PIL import Image, ImageOps, ImageSequence

    with reading(path), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        try:
            picture = Image.open(file, formats=["PNG", "JPEG"])
            # The further pictures that a camera puts in a JPEG are previews, not frames.
            stills = ImageSequence.Iterator(picture) if picture.format == "PNG" else [picture]
            frames = [_pixels(ImageOps.exif_transpose(still), layout) for still in stills]
        except Image.UnidentifiedImageError as error:
            raise InputError(f"{path} is not a PNG or JPEG picture. Save it as one.") from error
        except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
            raise InputError(f"{path} cannot be decoded: {error}") from error
    return frames[0] if len(frames) == 1 else np.stack(frames)


def write(path: Path, array: Array, layout: Layout) -> list[Path]:
    """One file for one frame. Several go to NAME-0001.png and so on. JPEG is lossy, and has no alpha."""
    from PIL import Image

    single = array.ndim == 2 + len(layout.token)
    frames = array[None] if single else array
    paths = [path] if single else [path.with_stem(f"{path.stem}-{n + 1:04}") for n in range(len(frames))]
    with ExitStack() as stack:
        for frame, target in zip(frames, paths, strict=True):
            pixels = frame.astype(f"<u{layout.bits // 8}")
            picture = Image.fromarray(pixels[..., 0] if layout.token == (1,) else pixels)
            scratch = stack.enter_context(replacing(target))
            if path.suffix.lower() == ".png":
                picture.save(scratch, "PNG")
            else:
                opaque = picture.convert("RGB") if picture.mode == "RGBA" else picture
                opaque.save(scratch, "JPEG", quality=_JPEG_QUALITY, subsampling=0)
    return paths


def _pixels(picture: Any, layout: Layout) -> Array:
    from PIL import Image

    if picture.mode.startswith("I"):
        deep = np.asarray(picture).astype(np.uint16)
        if layout.bits == 16:
            return deep.reshape(*deep.shape, *layout.token)
        # Pillow's own conversion would clip 16-bit grey, not scale it.
        picture = Image.fromarray((deep >> 8).astype(np.uint8))
    if picture.mode == "P":
        picture = picture.convert("RGBA")
    pixels = np.asarray(picture.convert(_MODES[layout.token]))
    pixels = pixels.reshape(*pixels.shape[:2], *layout.token)
    return pixels.astype(np.uint16) * 257 if layout.bits == 16 else pixels
