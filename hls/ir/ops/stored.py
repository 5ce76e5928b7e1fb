"""Ports, history and calls. Their values come from elsewhere, so `model` and `lower` supply them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tilewright.hls.ir.graph import Node, Numbers, Operation, Timing, ordered, ranged
from tilewright.hls.targets import Target
from tilewright.hls.values.source import Line

if TYPE_CHECKING:
    from tilewright.hls.kernel.traced import Traced

LOOP_LEVELS = 64
"""State is added last, to keep its loop short; and a later loop's after what earlier ones give."""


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


class Register(Port):
    """A word that holds still while tokens are in flight."""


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
    """What the channel's firing of `tokens` firings ago left."""

    index: int
    initial: int
    lane: int = 0
    tokens: int = 1
    history, levels = True, property(lambda self: LOOP_LEVELS * (self.index + 1))


class Update(Stored):
    """Its argument is what this firing leaves in `state`."""

    state: State
    root = True

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return args[0]


class Hold(Operation):
    """Its argument is 1 if the inputs stay for another firing."""

    root = True


class Call(Operation):
    """A shared kernel, whose output words are read through `Result`."""

    body: Traced
    kind, label, levels = property(lambda self: self.body.name), property(lambda self: f"call {self.kind}"), 8

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        """On integers only. The model runs a body on arrays itself, to count its clips."""
        if self.body.model:
            return [int(self.body.model(args))]
        ports, values = dict(zip(self.body.words, args, strict=True)), dict[Node, Numbers]()
        for node in ordered(self.body.graph):
            op, operands = node.op, [values[arg] for arg in node.args]
            values[node] = ports[op] if isinstance(op, Input) else op.compute(operands)
        return [int(values[node]) for node in self.body.graph]


class Result(Operation):
    word: int
    levels = 0

    def compute(self, args: Sequence[Numbers]) -> Numbers:
        return args[0][self.word]


def delay(a: Node, tokens: int, line: Line | None) -> Node:
    if not tokens:
        return a
    low, high = min(a.low, 0), max(a.high, 0)
    if isinstance(a.op, Delay):
        tokens, a = tokens + a.op.tokens, a.args[0]
    return ranged(Delay(tokens), (a,), low, high, line)


def count(period: int, line: Line | None) -> Node:
    return ranged(Count(period), (), 0, period - 1, line)
