"""Keeps complex signals out of NumPy's plain arrays.

NumPy takes whatever an object array holds to be real: `.real` is the array itself, `.imag` is zero, and `np.correlate`
conjugates nothing. A plain array offers no way to mend that, so the user's line is refused. NumPy asks before it
converts a list or an array of signals. It does not ask for `plain[i] = z` or `plain * 1j`, which a `Watch` finds.
"""

import dis
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import Any

import numpy as np

from tilewright.errors import CompileError
from tilewright.hls.values.source import Line, mistake

_NOT_USERS = ("tilewright", "numpy", "contextlib", "functools")
_TAKE_AS_REAL = ("real", "imag", "correlate")


def _home(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _refusal(code: CodeType | None = None, number: int | None = None) -> CompileError:
    return mistake(
        "This puts a complex signal in a plain NumPy array, which would take it to be real.",
        "Make the array with array([...]) from tilewright.hls, as in M @ array([z0, z1]).",
        Line(code.co_filename, number, code.co_name) if code and number else None,
    )


def holds_complex(array: np.ndarray) -> bool:
    return array.dtype == object and any(getattr(item, "is_complex", False) is True for item in array.flat)


def _has_plain_complex(frame: FrameType) -> bool:
    return any(type(value) is np.ndarray and holds_complex(value) for value in frame.f_locals.values())


def _caller(frame: FrameType) -> str:
    """The package that is running `frame`, or that called NumPy to do so."""
    while frame.f_back and _home(frame) == "numpy":
        frame = frame.f_back
    return _home(frame)


def _is_users_numpy_call(frame: FrameType) -> bool:
    return _home(frame) == "numpy" and _caller(frame) != "tilewright"


def refuse_conversion() -> None:
    """For the hooks by which NumPy converts an object to an array. Only Tilewright's own code may ask for that."""
    if _caller(sys._getframe(2)) != "tilewright":
        raise _refusal()


class Watch:
    """Follows a user's function, which `caller` called, from its first complex signal on."""

    def __init__(self, caller: FrameType) -> None:
        self.caller, self.tracing = caller, False
        self.made: set[tuple[CodeType, int]] = set()
        self.parted: set[tuple[CodeType, int]] = set()
        """The user's instructions that made a complex signal, and those that took a part of one of our objects."""

    def frames(self) -> Iterator[FrameType]:
        frame: FrameType | None = sys._getframe(1)
        while frame and frame is not self.caller:
            yield frame
            frame = frame.f_back

    def note(self, places: set[tuple[CodeType, int]]) -> None:
        places |= {(frame.f_code, frame.f_lasti) for frame in self.frames() if _home(frame) not in _NOT_USERS}

    def begin(self) -> None:
        for frame in self.frames():
            if frame.f_code.co_name == "correlate" and _is_users_numpy_call(frame):
                raise _refusal()
        # A debugger that is already tracing is left alone.
        if sys.gettrace() is None:
            self.tracing = True
            sys.settrace(_on_call)
            for frame in self.frames():
                frame.f_trace = _on_call(frame)

    def check_parts(self) -> None:
        """Refuses `.real` or `.imag` of something that made complex signals, and was not one of our objects."""
        for code in {code for code, _ in self.made}:
            instructions = [
                each for each in dis.get_instructions(code) if each.positions and None not in each.positions
            ]
            spans = {each.offset: _span(each) for each in instructions}
            made = [spans[max(o for o in spans if o <= at)] for each, at in self.made if each is code]
            parted = {max(o for o in spans if o <= at) for each, at in self.parted if each is code}
            for each in instructions:
                takes_part = each.opname == "LOAD_ATTR" and each.argval in ("real", "imag")
                if takes_part and each.offset not in parted:
                    start, end = spans[each.offset]
                    if any(start <= first and last < end for first, last in made):
                        raise _refusal(code, end[0])


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    """Where its expression starts and ends in the source."""
    assert instruction.positions
    line, last_line, column, last_column = (n or 0 for n in instruction.positions)
    return (line, column), (last_line, last_column)


def _on_call(frame: FrameType, *_: object) -> Callable[..., Any] | None:
    """Looks at the user's variables after each line, and at what NumPy is given to take apart."""
    if frame.f_code.co_name in _TAKE_AS_REAL and _is_users_numpy_call(frame) and _has_plain_complex(frame):
        raise _refusal()
    if _home(frame) in _NOT_USERS:
        return None
    last = frame.f_lineno

    def on_line(frame: FrameType, event: str, _: object) -> Callable[..., Any]:
        nonlocal last
        if event != "exception" and _has_plain_complex(frame):
            raise _refusal(frame.f_code, last)
        last = frame.f_lineno
        return on_line

    return on_line


_current = ContextVar[Watch | None]("watch", default=None)


@contextmanager
def watching(function: Callable[..., object]) -> Iterator[None]:
    """Watches one call of a user's traced `function` for complex signals in plain arrays."""
    if _current.get() or str(function.__module__).startswith("tilewright."):
        yield
        return
    token = _current.set(watch := Watch(sys._getframe(2)))
    try:
        yield
    finally:
        _current.reset(token)
        if watch.tracing:
            sys.settrace(None)
    watch.check_parts()


def note_complex() -> None:
    """Tells the watch that a complex signal has been made or passed in."""
    if watch := _current.get():
        watch.note(watch.made)
        watch.begin()


def note_part() -> None:
    """Tells the watch that `.real` or `.imag` has been taken of a signal, or of an array of them."""
    if (watch := _current.get()) and watch.made:
        watch.note(watch.parted)
