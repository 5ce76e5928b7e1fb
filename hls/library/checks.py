"""Checks of the arguments that users give to the library's blocks."""

import numbers
from collections.abc import Collection

from tilewright.hls import Stream
from tilewright.hls.graph import Framing, framing_of
from tilewright.hls.source import mistake


def need_stream(block: str, x: object) -> Framing:
    """The lanes and channels of the stream `x`."""
    if not isinstance(x, Stream):
        raise mistake(f"{block}() takes a stream.", "Call it in a @design function, and not in a kernel.")
    return framing_of(x.order, block)


def whole(block: str, name: str, given: object, least: int, most: int) -> int:
    if isinstance(given, bool) or not isinstance(given, numbers.Integral) or not least <= int(given) <= most:
        raise mistake(
            f"{block}() cannot have {name}={given!r}.", f"Give a whole number from {least} to {most:,}."
        )
    return int(given)


def one_of(what: str, given: object, known: Collection[str]) -> None:
    if not isinstance(given, str) or given not in known:
        raise mistake(f"There is no {what} {given!r}.", f"Use one of {', '.join(known)}.")
