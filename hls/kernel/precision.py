"""Tracing with casts and constants left all but exact, to measure the error that each adds."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

from tilewright.hls.values.source import Line, here
from tilewright.hls.values.symbolic import symbolics
from tilewright.hls.values.types import Type

MORE_FRACTION, MORE_WHOLE = 24, 8


@dataclass
class Widening:
    exact: Callable[[Line], bool]
    """Whether the casts, constants and states of a line get more bits."""
    lines: dict[Line, None] = field(default_factory=dict)
    """Every line of the user's that has one."""
    word_reads: list[tuple[Line, int]] = field(default_factory=list)
    """Where a value's word was read, with its fraction bits. More of those would change what the word means."""


_current = ContextVar[Widening | None]("widening", default=None)


@contextmanager
def widening(exact: Callable[[Line], bool]) -> Iterator[Widening]:
    """Designs that are built meanwhile have a model, and no hardware."""
    token = _current.set(record := Widening(exact))
    try:
        yield record
    finally:
        _current.reset(token)


def is_widened() -> bool:
    return _current.get() is not None


def wider(type: Type) -> Type:
    width = type.width + MORE_FRACTION + MORE_WHOLE + (not type.signed)
    return replace(type, width=width, frac=type.frac + MORE_FRACTION, signed=True)


def for_line(type: Type) -> Type:
    """The type that a cast, a constant or a state on the line being run takes."""
    if (record := _current.get()) is None or type.is_float or (line := here()) != here(library=False):
        return type
    record.lines[line] = None
    return wider(type) if record.exact(line) else type


def declared(type: Type | None, value: object) -> Type | None:
    """An annotation, which a widened value need not keep to."""
    return None if is_widened() and next(symbolics(value), None) is not None else type


def note_word_read(frac: int) -> None:
    if record := _current.get():
        record.word_reads.append((here(), frac))
