"""Reductions over an axis of a loop nest."""

from collections.abc import Sequence

import numpy as np
from amaranth.hdl import Module

from tilewright.errors import CompileError
from tilewright.hdl.streams import Skid, link
from tilewright.hls.graph import (
    Axis,
    Folding,
    Iteration,
    Nest,
    Node,
    Pace,
    Places,
    Ports,
    Run,
    Site,
    Stream,
    nest_of,
)
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.types import Type, Words

MOST_TOTALS = 1 << 20


class Reduction(Node):
    """Folds away one loop. Running totals for the loops inside it stay on chip. A token a clock in."""

    def __init__(self, source: Stream, level: int, op: str, into: Type | None) -> None:
        innermost = isinstance(source.order, Nest) and level == len(source.order.loops) - 1
        self.nest, self.level = nest_of(source.order, "reduce", turns=innermost), level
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
        if self.nest.turns and not isinstance(self.folding, Folding):
            raise CompileError(f"Sums of {source.type} cannot take turns. Give `patches` no `share`.")
        self.output(self.folding.total, Nest(self.nest.loops[:level] + self.nest.loops[level + 1 :]))

    @property
    def direct(self) -> bool:
        """Whether one cycle is enough to read a total from block RAM and add to it."""
        target, total = TARGETS[self.graph.platform.target], self.folding.total
        path = target.register + target.ram + 2 * target.lut + target.adder(total.width)
        return path + self.graph.platform.margin(self.name) <= 1000 / self.graph.platform.clock_mhz

    @property
    def skids(self) -> bool:
        """Whether a stall would be too slow if it ran back through this and the next reduction, into the PLMs."""
        target, platform = TARGETS[self.graph.platform.target], self.graph.platform
        chained = any(isinstance(edge.consumer, Reduction) for edge in self.graph.leaving(self))
        return (
            chained
            and target.register + 5 * target.lut + platform.margin(self.name) > 1000 / platform.clock_mhz
        )

    @property
    def latency(self) -> int:  # type: ignore[override]
        return self.folding.latency(self.graph.platform, totals=self.totals, direct=self.direct) + self.skids

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        axis, folding = self.loop.axis, self.folding
        size, count = axis.size.value(run.settings), len(next(iter(places.values())))
        starts = places.get(axis, np.zeros(count, np.intp))
        totals = np.full((count, *folding.total.shape), folding.identity, folding.total.dtype)
        # Floats with one total go through a tree, so all their terms are needed at once.
        by_tree, terms = folding.total.is_float and self.totals == 1, []
        for offset in range(
            0, min(self.nest.span(axis, self.level) or size, size - starts.min()), self.loop.step
        ):
            inside = starts + offset < size
            batch = {other: place[inside] for other, place in (places | {axis: starts + offset}).items()}
            tokens = run.tokens(self.inputs[0], batch)
            if by_tree:
                terms.append(totals.copy())
                terms[-1][inside] = tokens
            else:
                totals[inside] = folding.combine(totals[inside], tokens)
        return [folding.groups(np.stack(terms), len(terms))[0] if by_tree else totals]

    def pace(self, pace: Pace) -> None:
        super().pace(pace)
        nest, depth = pace.nest, pace.levels[self.level] + 1

        def passes(step: Iteration) -> int:
            """Totals in RAM need a few cycles between one pass over them and the next."""
            within = step.tokens(nest) // step.tokens(nest, depth) if depth >= len(step.last) else 0
            return within * self.folding.shortest_pass(self.graph.platform)

        if self.totals > 1:
            pace.limit(passes)
        pace.levels = pace.levels[: self.level] + pace.levels[self.level + 1 :]

    def build(self, m: Module, site: Site) -> Ports:
        reduced = range(self.level, self.level + 1)
        turns = {"turns": self.nest.turns.most} if self.nest.turns else {}
        m.submodules.fold = block = self.folding.hardware(
            self.graph.platform,
            loops=len(self.nest.loops),
            reduced=reduced,
            totals=self.totals,
            direct=self.direct,
            **turns,
        )
        if not self.skids:
            return [block.i], [block.o]
        m.submodules.skid = skid = Skid(self.outputs[0].layout)
        link(m, block.o, skid.i)
        return [block.i], [skid.o]


def reduce_axis(source: Stream, axis: Axis, op: str, into: Type | None) -> Stream:
    """Fold away every loop over `axis`, the innermost first."""
    nest = nest_of(source.order, "reduce", turns=True)
    if axis not in nest.axes:
        raise CompileError(f"`reduce` found no loop over {axis} in {nest}. Name one of {list(nest.axes)}.")
    for level in reversed(range(len(nest.loops))):
        if nest.loops[level].axis is axis:
            source = Reduction(source, level, op, into).outputs[0]
    return source
