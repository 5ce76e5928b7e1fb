"""The user's source lines: finding them while tracing, and showing them in errors."""

from __future__ import annotations

import linecache
import os
import re
import sys
from collections.abc import Callable
from functools import cache
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from tilewright.errors import CompileError

COMPILER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = tuple(os.path.dirname(file) + os.sep for file in (__file__, np.__file__))
_ASSIGNED = re.compile(r"[*(\s]*([A-Za-z_]\w*)[\w\s,*()\[\]]*?(?::[^=]+)?(?:[-+*&|^]|<<|>>)?=(?!=)", re.ASCII)


class Line(NamedTuple):
    """A line of a user's program."""

    path: str
    number: int
    function: str

    def __str__(self) -> str:
        return f"{os.path.basename(self.path)}:{self.number}"

    @property
    def text(self) -> str:
        return linecache.getline(self.path, self.number).strip()


def here(*skipped: str) -> Line:
    """The innermost line being run that is neither the compiler's nor NumPy's, nor in a folder of `skipped`."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename.startswith(_LIBRARIES + skipped):
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def definition(function: Callable[..., Any]) -> Line:
    """The `def` line of `function`."""
    code = function.__code__
    line = Line(code.co_filename, code.co_firstlineno, code.co_name)
    while line.text.startswith("@"):
        line = line._replace(number=line.number + 1)
    return line


@cache
def variable(line: Line) -> str:
    """The name that `line` assigns to, or else the name of its function."""
    if not line.text.startswith("return") and (match := _ASSIGNED.match(line.text)):
        return match[1]
    return line.function if line.function.isidentifier() else "t"


def mistake(problem: str, fix: str, line: Line | None = None) -> CompileError:
    """An error that shows where, what and how to mend it. The place defaults to the line being run."""
    line = line or here()
    shown = f"    {line.text}\n" if line.text else ""
    return CompileError(f"{line}: {problem}\n{shown}{fix}")
