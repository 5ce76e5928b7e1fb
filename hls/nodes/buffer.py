"""`buffer`: a ping-pong PLM between two loop orders."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from amaranth.hdl import Module

from tilewright.errors import CompileError
from tilewright.formats.documents import Json
from tilewright.hdl.plm import AccessOrder, Geometry, Plm
from tilewright.hdl.ram import check_depth
from tilewright.hls.graph import Axis, Loop, Nest, Places, Ports, Run, Site, SlotPlan, Storage, Stream
from tilewright.hls.targets import TARGETS
from tilewright.hls.values.types import Words


class BufferNode(Storage):
    """Has the latency and the rate of `hdl.plm.Plm`."""

    def __init__(
        self,
        source: Stream,
        name: str,
        per: Sequence[Loop],
        read: Sequence[Loop],
        lanes: Sequence[Axis],
        slots: int,
        early: bool,
        prefer_luts: bool,
    ) -> None:
        super().__init__(name, source)
        self.nest, self.outer, self.lanes = Nest((*per, *read)), len(per), tuple(lanes)
        self.data_axes = self.axes
        if slots not in (1, 2, 4, 8):
            raise CompileError(f"Buffer {name} can have 1, 2, 4 or 8 slots, not {slots}.")
        if tuple(per) != self.outer_loops(self.outer):
            raise CompileError(
                f"Buffer {name} has a slot for each iteration of {list(per)}, so those must be the outer loops of "
                f"its input (all of a load's `per`), which has {self.writes[0]}."
            )
        for axis in self.axes:
            if (step := self.nest.span(axis)) is None or (step > 1 and axis not in lanes):
                raise CompileError(
                    f"Buffer {name} would skip part of {axis}. End its loops over it with {axis.by(1)}, "
                    "or name it in `lanes`."
                )

        if self.nest.turns and any(loop.axis in self.axes for loop in read[:-1]):
            raise CompileError(
                f"Buffer {name} can be read in turns only if every sum gets the same data, "
                f"so {list(read[:-1])} must not run over {list(self.axes)}."
            )

        writes = tuple(
            self._order(nest, [axis for axis in nest.axes if axis in self.axes]) for nest in self.writes
        )
        if writes[0].words != source.type.words:
            raise CompileError(
                f"Buffer {name} takes tokens of {writes[0].words} words for the loops {self.writes[0]}, "
                f"not {source.type}."
            )
        self.row_axis = self._row_axis() if early else None
        self.geometry = Geometry(
            source.type.width,
            {axis.name: self.nest.extent(axis, self.outer) for axis in self.axes},
            tuple(loop.axis.name for loop in per),
            writes,
            self._order(self.nest, lanes),
            slots,
            self.row_axis.name if self.row_axis else None,
            prefer_luts,
            self.writes[0].loops[self.outer].step if self.row_axis and self.nest.turns else 1,
        )
        check_depth(f"Buffer {name}", self.geometry.depth, "Use smaller tiles.")
        self._check_banks()
        self.output(source.type.scalar[tuple(self.geometry.read.lanes.values())], self.nest)

    def _order(self, nest: Nest, lanes: Sequence[Axis]) -> AccessOrder:
        loops = tuple((loop.axis.name, loop.step) for loop in nest.loops[self.outer :])
        return AccessOrder(loops, {axis.name: nest.span(axis) or 1 for axis in lanes})

    def _row_axis(self) -> Axis | None:
        """The axis along which the reader can follow the writer through a slot: both take it a step at a time."""
        if len(self.writes) > 1:
            return None
        if turns := self.nest.turns:
            term = self.nest.loops[-1]
            runs = term.axis.by(term.step * turns.run)
            return term.axis if self.loaded and self.writes[0].loops[self.outer] == runs else None
        for loop in self.writes[0].loops[self.outer :]:
            inner = [
                [n for n in nest.loops[self.outer :] if n.axis is loop.axis]
                for nest in (self.writes[0], self.nest)
            ]
            whole_rows = loop.axis is not self.nest.loops[-1].axis
            if inner == [[loop.axis.by(1)]] * 2 and whole_rows and loop.axis in self.axes:
                return loop.axis
        return None

    def _check_banks(self) -> None:
        for order in (*self.geometry.writes, self.geometry.read):
            for axis, banks in self.geometry.banks.items():
                for level in order.levels(axis)[:-1]:
                    if (step := order.loops[level][1]) % banks:
                        raise CompileError(
                            f"Buffer {self.name} has {banks} banks along {axis}, so a loop round its lanes needs a "
                            f"step such as {math.lcm(step, banks)}, not {step}."
                        )

    @cached_property
    def plan(self) -> SlotPlan:  # type: ignore[override]
        platform, geometry = self.graph.platform, self.geometry
        # A block RAM may leave too little of its cycle to pick each lane's bank, or to zero lanes past an edge.
        target, choices = TARGETS[platform.target], math.prod(geometry.banks.values()) // geometry.read.words
        path = target.register + target.ram + target.gate(choices + choices.bit_length())
        path += platform.margin(self.name)
        block = geometry.in_block_ram
        staged = (choices > 1 or geometry.read.words > 1) and block and path > 1000 / platform.clock_mhz
        # A store puts each word straight into a queue.
        stored = all(edge.consumer.transfer for edge in self.graph.leaving(self))
        quick = platform.lut_ram and not staged and (stored or not block)
        bits, nests = geometry.width * geometry.depth // geometry.slots, (self.writes[0], self.nest)
        return SlotPlan(geometry.slots, bits, self.outer, *nests, self.row_axis, staged, quick)

    def report(self) -> dict[str, list[Json]]:
        geometry = self.geometry
        width = 1 if geometry.prefer_luts else geometry.width
        return self.entry(dict(geometry.extents), math.prod(geometry.banks.values()), geometry.depth, width)

    def contents(self, run: Run) -> Words:
        return run.contents(self.inputs[0], self.axes)

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        lanes = [self.nest.span(axis) or 1 for axis in self.axes]

        def by_block() -> list[Words]:
            array = self.contents(run)
            array = np.pad(array, [(0, -size % n) for size, n in zip(array.shape, lanes, strict=True)])
            grid = [size // n for size, n in zip(array.shape, lanes, strict=True)]
            order = [*self.lanes, *(axis for axis in self.axes if axis not in self.lanes)]
            split = array.reshape([n for pair in zip(grid, lanes, strict=True) for n in pair])
            inner = [2 * self.axes.index(axis) + 1 for axis in order if axis in self.axes]
            blocks = split.transpose([*range(0, split.ndim, 2), *inner])
            return [np.ascontiguousarray(blocks).reshape(*grid, *self.outputs[0].type.shape)]

        return [
            run.kept(self, by_block)[0][
                tuple(places[axis] // n for axis, n in zip(self.axes, lanes, strict=True))
            ]
        ]

    def build(self, m: Module, site: Site) -> Ports:
        counts = self.nest.counts(range(self.outer, len(self.nest.loops)), site.value)
        lanes, loaded = self.geometry.read.lanes, self.loaded
        last_lane = {a.name: site.value(a.last_in(lanes[a.name])) for a in self.lanes if lanes[a.name] > 1}
        swapped, kept = (site.value(loaded.swapped), site.value(loaded.unless)) if loaded else (0, 0)
        m.submodules.plm = plm = Plm(
            self.geometry,
            counts,
            last_lane,
            swapped=swapped,
            kept=kept,
            staged=self.plan.staged,
            quick=self.plan.quick,
            turns=self.nest.turn_order(site.value),
        )
        self.show_slots(m, site, plm)
        return [plm.i], [plm.o]


def buffer(
    source: Stream,
    *,
    per: Sequence[Loop],
    read: Sequence[Loop],
    lanes: Sequence[Axis] = (),
    slots: int = 2,
    early: bool = True,
    prefer_luts: bool = False,
    name: str = "buffer",
) -> Stream:
    """Keep the tokens of each iteration of the outer loops `per` in a slot, and give them in the order `read`.

    A loop in `read` over an axis that the data lacks repeats it. An output token is an array with one dimension
    for each axis in `lanes`, as long as the innermost step on that axis; lanes past an axis's end hold zero.
    With two `slots`, one fills while the other is read. With `early`, the reader follows the writer row by row
    where their orders allow it, and does not wait for a whole slot. With `prefer_luts`, a PLM of up to 64 words
    is distributed RAM however wide it is.
    """
    return BufferNode(source, name, per, read, lanes, slots, early, prefer_luts).outputs[0]
