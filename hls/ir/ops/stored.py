"""Ports and history. Their values come from elsewhere, so `model` and `lower` supply them."""

from __future__ import annotations

from collections.abc import Sequence

from tilewright.hls.ir.graph import Node, Numbers, Operation, Timing, ranged
from tilewright.hls.targets import Target
from tilewright.hls.values.source import Line

LOOP_LEVELS = 64
"""A sum adds state last, to keep its loop short, and the state of a later loop after that of an earlier one."""


class Stored(Operation):
    """A value that leaves or enters a register, and takes no logic."""

    def timing(self, node: Node, mask: int, target: Target, budget: float) -> Timing:
        return Timing(0)

    def luts(self, node: Node, mask: int) -> int:
        return 0


class Port(Stored):
    name: str
    word: int = 0
    lane: int = 0


class Input(Port):
    """A word of a token."""


class StaticInput(Port):
    """A word that holds still while tokens are in flight."""

    kind = "register"


class Delay(Stored):
    tokens: int
    history, bitwise, levels = True, True, 0

    def fold(self, args: Sequence[Node], line: Line | None) -> Node:
        return delay(args[0], self.tokens, line)


class Count(Stored):
    """`(first + beats * step) // divisor % period`."""

    period: int
    first: int = 0
    step: int = 1
    divisor: int = 1
    label, history, luts = "position", True, Operation.luts


class State(Stored):
    """The value that an `Update` stored for this channel `tokens` firings ago."""

    index: int
    initial: int
    lane: int = 0
    tokens: int = 1
    history, levels = True, property(lambda self: LOOP_LEVELS * (self.index + 1))


class Update(Stored):
    """Stores its argument in `state`, for later firings to read."""

    state: State
    root = True

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return args[0]


class Hold(Operation):
    """Its argument is 1 if the inputs stay for another firing."""

    root = True


def delay(a: Node, tokens: int, line: Line | None) -> Node:
    if not tokens:
        return a
    low, high = min(a.low, 0), max(a.high, 0)
    if isinstance(a.op, Delay):
        tokens, a = tokens + a.op.tokens, a.args[0]
    return ranged(Delay(tokens), (a,), low, high, line)


def count(period: int, line: Line | None) -> Node:
    return ranged(Count(period), (), 0, period - 1, line)
