"""An operator that several operations take in turn."""

from __future__ import annotations

from collections.abc import Sequence

from amaranth.hdl import Shape, Value

from tilewright.hdl.streams import pick
from tilewright.hls.kernel.operators import fit


def operands(turns: dict[int, Sequence[Value]], phase: Value) -> list[Value]:
    """The operands of whichever operation has the operator in this `phase`."""
    columns = []
    for place in range(len(next(iter(turns.values())))):
        values = {turn: each[place] for turn, each in turns.items()}
        signed = any(value.shape().signed for value in values.values())
        shape = Shape(max(len(v) + (signed and not v.shape().signed) for v in values.values()), signed)
        choices = {turn: fit(value, shape.width, signed) for turn, value in values.items()}
        # An idle turn takes its neighbour's operands, which costs no multiplexer.
        nearest = [min(choices, key=lambda turn: turn ^ wanted) for wanted in range(1 << len(phase))]
        columns.append(pick([choices[turn] for turn in nearest], phase))
    return columns
