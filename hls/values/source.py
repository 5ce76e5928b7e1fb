"""The user's source lines: finding them while tracing, and showing them in errors."""

from __future__ import annotations

import linecache
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NamedTuple, TypeVar

from tilewright.errors import CompileError, TilewrightError

T = TypeVar("T")
_COMPILER = ("tilewright.hls.", "numpy.", "contextlib.", "functools.")
_LIBRARY = ("tilewright.hls.library.", "tilewright.hls.networks.hardware.kernels.")
_ASSIGNED = re.compile(r"[*(\s]*([A-Za-z_]\w*)[\w\s,*()\[\]]*?(?::[^=]+)?(?:[-+*&|^]|<<|>>)?=(?!=)", re.ASCII)


class Line(NamedTuple):
    """A line of a user's program."""

    path: str
    number: int
    function: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.path)}:{self.number}" if self.path else "built in"

    @property
    def text(self) -> str:
        return linecache.getline(self.path, self.number).strip()


def _module(frame: FrameType) -> str:
    return f"{frame.f_globals.get('__name__')}."


def _line(frame: FrameType, number: int) -> Line:
    return Line(frame.f_code.co_filename, number, frame.f_code.co_name)


def is_users(frame: FrameType) -> bool:
    """Whether `frame` runs code that is neither the compiler's nor NumPy's."""
    return not _module(frame).startswith(_COMPILER)


def built_in(make: Callable[[], T]) -> T:
    """Runs `make`, whose result many designs may share. So `here` does not look at the lines that led to it."""
    return make()


def here(*, library: bool = True) -> Line:
    """The innermost line being run that is the user's or, with `library`, that of a library kernel."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and not (is_users(frame) or (library and _module(frame).startswith(_LIBRARY))):
        if frame.f_code is built_in.__code__:
            return Line("", 0, "t")
        frame = frame.f_back
    return _line(frame, frame.f_lineno)


def definition(function: Callable[..., object]) -> Line:
    """The `def` line of `function`."""
    code = function.__code__
    line = Line(code.co_filename, code.co_firstlineno, code.co_name)
    while line.text.startswith("@"):
        line = line._replace(number=line.number + 1)
    return line


def variable(line: Line) -> str:
    """The name that `line` assigns to, or else the name of its function."""
    if not (text := line.text).startswith("return") and (match := _ASSIGNED.match(text)):
        return match[1]
    return line.function if line.function.isidentifier() else "t"


def mistake(problem: str, fix: str, line: Line | None = None) -> CompileError:
    """An error that shows where, what and how to mend it. The place defaults to the line being run."""
    line = line or here(library=False)
    shown = f"    {line.text}\n" if line.text else ""
    return CompileError(f"{line}: {problem}\n{shown}{fix}")


@contextmanager
def blaming_users_line() -> Iterator[None]:
    """Turns what Python or NumPy raises while a user's function is traced into a `mistake` at their line."""
    try:
        yield
    except TilewrightError:
        raise
    except Exception as error:
        lines = [_line(*place) for place in traceback.walk_tb(error.__traceback__) if is_users(place[0])]
        raise mistake(
            f"{type(error).__name__}: {str(error).strip()}",
            "To index by a signal, use lookup(table, index). " * isinstance(error, IndexError)
            + "docs/language.md lists what works on signals.",
            lines[-1] if lines else None,
        ) from error
