"""State, and kernels that choose when to give and to take a token.

Feedback does not make the graph cyclic. A `State` leaf is what the last firing left, and an `Update` root, which
follows the outputs, is what this one leaves.
"""

import itertools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Node, ordered, rewrite
from tilewright.hls.kernel import precision
from tilewright.hls.kernel.arrays import objects
from tilewright.hls.kernel.functions import const, require_count
from tilewright.hls.kernel.values import ComplexValue, Token, real_scalar
from tilewright.hls.kernel.words import assemble, parts_of, words_of
from tilewright.hls.values.source import Line, here, mistake
from tilewright.hls.values.symbolic import SignalLike
from tilewright.hls.values.types import Type

MOST_FIRINGS = 1 << 16
EMITTED, HELD = "emitted", "held"
"""The outputs that a kernel gains from `emit`."""

_serials = itertools.count()


@dataclass(eq=False)
class _Word:
    """One word of state, while its kernel is traced."""

    type: Type
    initial: int
    line: Line
    tokens: int
    serial: int = field(default_factory=_serials.__next__)
    next: Node | None = None


class _Open(ops.State):
    """A state that `close_loops` has not yet numbered."""

    word: _Word = field(kw_only=True)


def state(type: Type, initial: ArrayLike = 0, *, tokens: int = 1) -> Any:
    """A value that the kernel keeps from one firing to the next, in each channel. Say what it becomes with `update`.

    With `tokens`, an update is seen that many firings later, so its logic may take that many times as long.
    """
    require_count(tokens, 1, "state")
    if not isinstance(type, Type):
        raise mistake(f"state() needs a type, not {type!r}.", "Write state(Signed(24)).")
    type.check_token()
    line, starts = here(), const(np.broadcast_to(initial, type.dims), type)
    type = precision.for_line(type)
    words = (_Word(type.scalar, part.node.low, line, int(tokens)) for part in parts_of(starts, type.complex))
    return assemble(type, (Node(_Open(0, 0, word=word), (), type.low, type.high, line) for word in words))


def update(kept: Token, value: SignalLike) -> None:
    """Make `value` what the `state` called `kept` holds in the next firing. It must fit the state's type."""
    is_complex = any(isinstance(item, ComplexValue) for item in objects(kept).flat)
    leaves = [part.node.op for part in parts_of(kept, is_complex)]
    words = [leaf.word for leaf in leaves if isinstance(leaf, _Open)]
    if len(words) < len(leaves):
        raise mistake(
            "update() needs what state() gave as its first argument.", "Write update(total, total + x)."
        )
    if any(word.next for word in words):
        raise mistake("This state is updated twice.", "Update it once, and choose the value with select().")
    type = replace(words[0].type, complex=is_complex, dims=objects(kept).shape)
    for word, following in zip(words, words_of(value, type, "The new state", here()), strict=True):
        word.next = following


@dataclass(frozen=True)
class Emission:
    value: object
    when: Node | None
    hold: Node | None
    most: int
    line: Line


def emit(
    value: object, *, when: SignalLike | None = None, hold: SignalLike | None = None, most: int | None = None
) -> Emission:
    """What a kernel returns to give `value` only `when` a flag is set, or to `hold` its inputs for another firing.

    `most` is the largest number of firings that one input can take. `delay` moves on with the input, and state
    with every firing.
    """
    line = here()
    if (hold is None) != (most is None) or not 1 <= (most or 1) <= MOST_FIRINGS:
        raise mistake(
            f"`hold` goes with `most`, the most firings for one input, from 1 to {MOST_FIRINGS:,}.",
            "Write emit(y, hold=flag, most=4).",
        )
    gives, holds = (None if flag is None else (real_scalar(flag) != 0).node for flag in (when, hold))
    if holds and any(isinstance(node.op, ops.Delay | ops.Count) for node in ordered([holds])):
        raise mistake(
            "`hold` decides when history moves on, so it cannot depend on it.", "Keep the value in a state()."
        )
    return Emission(value, gives, holds, most or 1, line)


def _words(graph: Graph) -> list[_Word]:
    return [node.op.word for node in ordered(graph) if isinstance(node.op, _Open)]


def close_loops(outputs: Graph, emission: Emission | None) -> Graph:
    """The outputs, then an `Update` for each word of state that they depend on, then any `Hold`."""
    found: dict[_Word, None] = {}
    pending = outputs
    while words := [word for word in _words(pending) if word not in found]:
        for word in words:
            if word.next is None:
                raise mistake(
                    "This state is never updated.",
                    "Say what it becomes with update(state, value).",
                    word.line,
                )
        found |= dict.fromkeys(words)
        pending = [word.next for word in words if word.next]
    keys = {
        w: ops.State(index, w.initial, tokens=w.tokens)
        for index, w in enumerate(sorted(found, key=lambda w: w.serial))
    }
    roots = [
        Node(ops.Update(key), [w.next or ops.const(0)], w.type.low, w.type.high, w.line)
        for w, key in keys.items()
    ]
    if emission and emission.hold:
        roots.append(Node(ops.Hold(), [emission.hold], 0, 1, emission.line))
    if not keys:
        return outputs + roots
    return rewrite(
        outputs + roots, lambda n, args: n.on(args, keys[n.op.word] if isinstance(n.op, _Open) else None)
    )
