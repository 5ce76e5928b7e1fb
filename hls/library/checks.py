"""Checks of the arguments that users give to the library's blocks."""

import numbers
from collections.abc import Collection

from tilewright.hls import Stream
from tilewright.hls.graph import Framing, framing_of
from tilewright.hls.values.source import mistake
from tilewright.hls.values.types import Type


def need_stream(block: str, x: object, *, channels: bool = True, video: bool = False) -> Framing:
    """The lanes and channels of the stream `x`, for a block that may take several `channels`, or needs `video`."""
    if not isinstance(x, Stream):
        raise mistake(f"{block}() takes a stream.", "Call it in a @design function, and not in a kernel.")
    framing = framing_of(x.order, block)
    if framing.channels > 1 and not channels:
        raise mistake(
            f"{block}() takes one channel, not {framing.channels}.",
            "Use channels=1, or a block for each channel.",
        )
    if video and not framing.video:
        raise mistake(f"{block}() needs video.", "Declare the port as Video(type).")
    return framing


def need_fixed(block: str, x: Stream) -> Type:
    """The type of the words of `x`, whose tokens must be fixed-point numbers."""
    if x.type.is_float or x.type.dims:
        raise mistake(
            f"{block}() takes fixed-point numbers, not {x.type}.",
            "Convert them with cast(), or scatter() an array.",
        )
    return x.type.scalar


def need_pixels(block: str, x: Stream) -> Type:
    """The type of the words of the video `x`, whose pixels must be real fixed-point numbers or arrays of them."""
    need_stream(block, x, channels=False, video=True)
    if x.type.is_float or x.type.complex:
        raise mistake(f"{block}() takes real fixed-point pixels, not {x.type}.", "Convert them with cast().")
    return x.type.scalar


def power_of_two(block: str, name: str, given: object, least: int, most: int) -> int:
    if (number := whole(block, name, given, least, most)).bit_count() != 1:
        raise mistake(
            f"{block}() cannot have {name}={number}.",
            f"Give a power of two, such as {1 << number.bit_length() - 1}.",
        )
    return number


def whole(block: str, name: str, given: object, least: int, most: int) -> int:
    if isinstance(given, bool) or not isinstance(given, numbers.Integral) or not least <= int(given) <= most:
        raise mistake(
            f"{block}() cannot have {name}={given!r}.", f"Give a whole number from {least} to {most:,}."
        )
    return int(given)


def one_of(what: str, given: object, known: Collection[str]) -> None:
    if not isinstance(given, str) or given not in known:
        raise mistake(f"There is no {what} {given!r}.", f"Use one of {', '.join(known)}.")
