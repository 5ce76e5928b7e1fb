"""`split`: narrower tokens in a loop nest."""

from collections.abc import Sequence

import numpy as np
from amaranth.hdl import Cat, Module

from tilewright.errors import CompileError
from tilewright.hdl.fifo import LutFifo
from tilewright.hdl.gearbox import Unpack
from tilewright.hdl.streams import Stage, link
from tilewright.hls.graph import Loop, Nest, Node, Pace, Places, Ports, Run, Site, Stream, nest_of
from tilewright.hls.values.types import Words


class Split(Node):
    """A token a clock out."""

    latency = 2

    def __init__(self, source: Stream, loop: Loop) -> None:
        super().__init__(f"split_{loop.axis}", [source])
        self.before, self.loop = nest_of(source.order, "split"), loop
        self.lanes = source.type.words
        if self.before.span(loop.axis) != self.lanes or self.lanes % loop.step:
            raise CompileError(
                f"`split` needs tokens with one word for each lane of {loop.axis}, and a step that divides them. "
                f"It has {source.type} in {self.before}, and {loop}."
            )
        # An innermost loop on the same axis only counted whole tokens, and gives way.
        self.merges = self.before.loops[-1].axis is loop.axis
        self.nest = Nest((*self.before.loops[: -1 if self.merges else None], loop))
        self.output(source.type.scalar[loop.step], self.nest)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        axis = self.loop.axis
        lane = places[axis] % self.lanes
        # Pieces of one token share its place, so work each token out once.
        wide = places | {axis: places[axis] - lane}
        keys = np.ravel_multi_index(tuple(wide.values()), [place.max() + 1 for place in wide.values()])
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        tokens = run.tokens(self.inputs[0], {other: place[firsts] for other, place in wide.items()})
        return [tokens.reshape(len(firsts), -1, self.loop.step)[which, lane // self.loop.step]]

    def pace(self, pace: Pace) -> None:
        super().pace(pace)
        pace.levels = pace.levels + [len(pace.nest.loops)] * (not self.merges)
        pace.limit(lambda step: step.tokens(self.nest))

    def build(self, m: Module, site: Site) -> Ports:
        layout = self.inputs[0].layout
        m.submodules.held = held = LutFifo(layout, 2) if self.graph.platform.lut_ram else Stage(layout)
        m.submodules.unpack = unpack = Unpack(self.outputs[0].type.bits, self.lanes // self.loop.step)
        m.submodules.piece = piece = Stage(self.outputs[0].layout)
        flags, axis = list(held.o.payload.last), self.loop.axis
        last_piece = site.value(axis.last_in(self.lanes) // self.loop.step)
        marks = [*flags[:-1], flags[-1] & unpack.final] if self.merges else [*flags, unpack.final]
        m.d.comb += unpack.cut.eq(self.before.at_edge([axis], flags) & (unpack.place == last_piece))
        link(m, held.o, unpack.i, data=held.o.payload.data)
        link(m, unpack.o, piece.i, data=unpack.o.payload, last=Cat(marks))
        return [held.i], [piece.o]


def split(source: Stream, loop: Loop) -> Stream:
    """Give the lanes of each token `loop.step` at a time, so that what follows can be narrower."""
    return Split(source, loop).outputs[0]
