"""Reductions over an axis of a loop nest."""

from amaranth.hdl import Module

from tilewright.errors import CompileError
from tilewright.hdl.accumulator import Accumulator
from tilewright.hls.dataflow.derived import Derived
from tilewright.hls.dataflow.folding import Folding
from tilewright.hls.dataflow.graph import Node, Ports, Stream
from tilewright.hls.memory.loops import Axis, Nest, nest_of
from tilewright.hls.types import Type

MOST_TOTALS = 1 << 20


class Reduction(Node):
    """Folds away one loop. Running totals for the loops inside it stay on chip."""

    def __init__(self, source: Stream, level: int, op: str, into: Type | None) -> None:
        self.nest, self.level = nest_of(source.order, "reduce"), level
        self.loop = self.nest.loops[level]
        self.totals = self.nest.most(range(level + 1, len(self.nest.loops)))
        super().__init__(f"{op}_{self.loop.axis}" + ("_tiles" if self.totals > 1 else ""), [source])
        if self.totals > MOST_TOTALS:
            raise CompileError(
                f"Reducing {self.loop} in {self.nest} would keep {self.totals:,} totals on chip; the limit is "
                f"{MOST_TOTALS:,}. Tile the loops inside it."
            )
        most, outermost = self.nest.most(range(level, level + 1)), not self.nest.span(self.loop.axis, level)
        self.folding = Folding.of(op, source.type, most, into, final=outermost)
        self.latency = Accumulator.latency(self.totals)
        self.output(self.folding.total, Nest(self.nest.loops[:level] + self.nest.loops[level + 1 :]))

    def build(self, m: Module, lower: Derived) -> Ports:
        reduced = range(self.level, self.level + 1)
        m.submodules.fold = block = self.folding.hardware(
            loops=len(self.nest.loops), reduced=reduced, totals=self.totals
        )
        return [block.i], [block.o]


def reduce_axis(source: Stream, axis: Axis, op: str, into: Type | None) -> Stream:
    """Fold away every loop over `axis`, the innermost first."""
    nest = nest_of(source.order, "reduce")
    if axis not in nest.axes:
        raise CompileError(f"`reduce` found no loop over {axis} in {nest}. Name one of {list(nest.axes)}.")
    for level in reversed(range(len(nest.loops))):
        if nest.loops[level].axis is axis:
            source = Reduction(source, level, op, into).outputs[0]
    return source
