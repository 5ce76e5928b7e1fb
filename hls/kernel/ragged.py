"""How the history of a kernel with several lanes runs on across a beat that is only partly live.

A short history of inputs is kept in a *window* of registers, which moves by as many tokens as the beat has. Any other
history moves by whole beats only, so the node round the kernel shifts the tokens into whole beats (`hdl/blocks.py`).
"""

import enum
import math
from collections.abc import Sequence
from dataclasses import replace

from amaranth.hdl import Module, Mux, Signal, Value

from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Node, ordered, rewrite
from tilewright.hls.kernel.traced import Traced


class Ragged(enum.Enum):
    """The unit that may be only partly live: a beat, or a block."""

    BEATS = enum.auto()
    BLOCKS = enum.auto()
    """Each token is an array of the original stream's tokens, so a window cannot hold its history."""


class Past(ops.Input):
    """A word of the token `lane` tokens before the beat's first."""


def suits_window(graph: Graph, traced: Traced, lanes: int, channels: int) -> bool:
    """Whether all the history of `graph` is of inputs, and a window takes fewer LUTs than shifting the beats does."""
    reach: dict[Node, int] = {}
    for node in (node for node in ordered(graph) if node.op.history):
        if not isinstance(node.op, ops.Delay) or not isinstance(node.args[0].op, ops.Input):
            return False
        reach[node.args[0]] = max(reach.get(node.args[0], 0), node.op.tokens * channels)
    window = sum(node.width * (tokens + lanes) for node, tokens in reach.items())
    ports = sum(type.bits for type in (*traced.inputs.values(), *traced.outputs.values()))
    return window <= ports * lanes * (math.log2(lanes) / 2 + 2)


class TokenHistory:
    """The tokens before a beat. On `step` it takes all the lanes, and then moves back by one for each that was dead.

    That takes a cycle each, in which it is `busy`, and keeps wide multiplexers away from the registers.
    """

    def __init__(self, m: Module, lanes: int, last_lane: Value, step: Value, enable: Value) -> None:
        self._m, self._step, self.busy = m, step & enable, Signal(name="window_busy")
        self._back, place = self.busy & enable, Signal(range(lanes), name="window_place", reset_less=True)
        with m.If(self._back):
            m.d.sync += [place.eq(place + 1), self.busy.eq(place != lanes - 2)]
        with m.Elif(self._step):
            m.d.sync += [place.eq(last_lane), self.busy.eq(last_lane != lanes - 1)]

    def past(self, tokens: Sequence[Value], reach: int, name: str) -> list[Signal]:
        """The `reach` words before the beat of `tokens`, the latest first."""
        kept = [
            Signal(len(tokens[0]), name=f"{name}_past{back + 1}", reset_less=back >= reach)
            for back in range(reach + len(tokens) - 1)
        ]
        with self._m.If(self._step | self._back):
            for register, new, older in zip(
                kept, [*reversed(tokens), *kept], [*kept[1:], None], strict=False
            ):
                self._m.d.sync += register.eq(new if older is None else Mux(self.busy, older, new))
        return kept[:reach]


def with_registers_as_inputs(traced: Traced, *, every: bool = False) -> Traced:
    """`traced`, in which each register that reaches its history, or `every` one, comes with every token.

    A token that ends a packet in mid-beat enters the history only with the next packet, whose registers may differ.
    """
    stored = [node for node in ordered(traced.graph) if node.op.history or isinstance(node.op, ops.Update)]
    names = {node.op.name for node in ordered(stored) if isinstance(node.op, ops.StaticInput)}
    names = set(traced.statics) if every else names

    def as_input(node: Node, args: list[Node]) -> Node:
        moved = isinstance(node.op, ops.StaticInput) and node.op.name in names
        return node.on(args, ops.Input(**vars(node.op)) if moved else None)

    return replace(
        traced,
        inputs=traced.inputs | {name: type for name, type in traced.statics.items() if name in names},
        statics={name: type for name, type in traced.statics.items() if name not in names},
        graph=rewrite(traced.graph, as_input),
    )
