"""The graph as the scheduler sees it: operations that take time, and the bits that pass between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tilewright.hls.analysis.live_bits import reads, stored
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import ALL, Constant, Graph, Node, Operation, Timing, ordered
from tilewright.hls.kernel.calls import CallResult, KernelCall
from tilewright.hls.targets import Target

MAX_LOGIC_STATE = 32
"""The state of more channels than this is read through a register, so that it can be block RAM."""


class Body(NamedTuple):
    """A compiled shared kernel: its latency, and how many cycles late it takes each input word."""

    latency: int
    offsets: list[int]


class CellEdge(NamedTuple):
    """`reader` needs the bits in `mask` of `value`, `offset` cycles after its own stage."""

    value: Node
    mask: int
    source: Cell
    reader: Cell
    offset: int


@dataclass(eq=False)
class Cell:
    """A node that is not mere wiring, or with no node, the kernel's outputs."""

    node: Node | None
    timing: Timing
    steady: bool = False
    """Whether it depends on run-time registers alone, so that one register can serve every later stage."""
    inputs: list[CellEdge] = field(default_factory=list)
    outputs: list[CellEdge] = field(default_factory=list)

    @property
    def op(self) -> Operation | None:
        return self.node.op if self.node else None

    @property
    def through(self) -> bool:
        """Whether a path runs from its inputs to its outputs within one cycle."""
        return not self.timing.latency and not isinstance(self.op, ops.Delay)


def find_cells(
    graph: Graph,
    live: dict[Node, int],
    target: Target,
    budget: float,
    body: Callable[[KernelCall], Body],
    early: set[Node],
) -> list[Cell]:
    """The cells, each after those it reads. The last one stands for the outputs.

    The nodes in `early` need their first argument a cycle before their own stage.
    """
    cells: dict[Node, Cell] = {}

    def connect(reader: Cell, value: Node, mask: int, offset: int) -> None:
        while value.op.is_wiring:
            ((value, mask),) = reads(value, mask)
        if mask and not isinstance(value.op, Constant | ops.StaticInput):
            source = cells[value.args[0] if isinstance(value.op, CallResult) else value]
            edge = CellEdge(value, mask, source, reader, offset)
            reader.inputs.append(edge)
            source.outputs.append(edge)

    for node in ordered(graph):
        is_free = node.op.is_wiring or isinstance(node.op, Constant | ops.StaticInput | CallResult)
        if not live[node] or is_free:
            continue
        if isinstance(node.op, KernelCall):
            latency, offsets = body(node.op)
            cell = Cell(node, Timing(budget, latency))
        else:
            cell, offsets = Cell(node, node.op.timing(node, live[node], target, budget)), [0] * len(node.args)
        offsets = [-1, *offsets[1:]] if node in early else offsets
        for (arg, mask), offset in zip(reads(node, live[node]), offsets, strict=True):
            connect(cell, arg, mask, offset)
        varies = node.op.history or isinstance(node.op, ops.Input)
        cell.steady = not varies and all(edge.source.steady for edge in cell.inputs)
        cells[node] = cell
    end = Cell(None, Timing(budget))
    for node in graph:
        if not node.op.root:
            connect(end, node, stored(node, ALL), 0)
    return [*cells.values(), end]


def state_timing(distance: int, target: Target, budget: float) -> Timing:
    """Reading a state that is kept for `distance` beats."""
    if distance > MAX_LOGIC_STATE:
        return Timing(0, 1, min(target.ram + target.lut, budget))
    return Timing(min(2 * target.lut, budget) if distance > 1 else 0)
