"""The buffer behind subscripts that overlap, or that hold several indices."""

import math
from collections.abc import Sequence

import numpy as np
from amaranth.hdl import Module

from tilewright.formats.documents import Json
from tilewright.hdl.halo import Gathering, HaloPlm
from tilewright.hdl.plm import AccessOrder, Geometry
from tilewright.hdl.ram import check_depth
from tilewright.hls.graph import Axis, Loop, Nest, Places, Ports, Run, Site, SlotPlan, Storage, Stream
from tilewright.hls.values.types import Words


class HaloBuffer(Storage):
    """Keeps blocks whose axes are `Halo`s. Has the latency and the rate of `hdl.halo.HaloPlm`.

    A token is an array with a row for each of `taps`, and then a dimension for each axis in `lanes`. A tap is an offset
    along each halo, from the element that the loop indices give.
    """

    def __init__(
        self,
        source: Stream,
        name: str,
        read: Sequence[Loop],
        lanes: Sequence[Axis],
        taps: Sequence[Sequence[int]],
    ) -> None:
        super().__init__(name, source)
        per = self.outer_loops(0)
        self.nest, self.taps = Nest((*per, *read)), taps
        self.lanes = {axis: self.nest.span(axis) or 1 for axis in lanes}
        extents = {halo.name: self.writes[0].extent(halo, len(per)) for halo in self.axes}
        *rows, length = extents.values()
        words = source.type.words
        sizes = [*rows, length + -length % words]
        pitches = [math.prod(sizes[n + 1 :]) for n in range(len(sizes))]
        self.gathering = Gathering(
            math.prod(sizes),
            words,
            [*pitches[:-1], words],
            [
                loop.step * self._flat([h.factors.get(loop.axis, 0) for h in self.axes], pitches)
                for loop in read
            ],
            [self._flat(place, pitches) for place in self._words()],
        )
        written = AccessOrder(tuple((halo.name, 1) for halo in self.axes), {self.axes[-1].name: words})
        order = AccessOrder(
            tuple((loop.axis.name, loop.step) for loop in read), {a.name: n for a, n in self.lanes.items()}
        )
        self.geometry = Geometry(
            source.type.width, extents, tuple(loop.axis.name for loop in per), (written,), order
        )
        check_depth(f"Buffer {name}", 2 * self.gathering.size, "Use smaller tiles.")
        bits = len(self.gathering.copies) * self.gathering.size * source.type.width
        self.plan = SlotPlan(2, bits, len(per), self.writes[0], self.nest, staged=True)
        self.output(source.type.scalar[(len(taps), *self.lanes.values())], self.nest)

    @staticmethod
    def _flat(place: Sequence[int], pitches: Sequence[int]) -> int:
        return sum(index * pitch for index, pitch in zip(place, pitches, strict=True))

    def _words(self) -> list[list[int]]:
        """Where each word of the first token lies along each halo."""
        return [
            [
                offset + sum(halo.factors.get(axis, 0) * n for axis, n in zip(self.lanes, lane, strict=True))
                for halo, offset in zip(self.axes, tap, strict=True)
            ]
            for tap in self.taps
            for lane in np.ndindex(*self.lanes.values())
        ]

    def report(self) -> dict[str, list[Json]]:
        copies = self.gathering.copies.values()
        return self.entry(dict(self.geometry.extents), sum(copies), 2 * self.gathering.size // min(copies))

    def model(self, run: Run, places: Places) -> Sequence[Words]:
        array = run.kept(self, lambda: [run.contents(self.inputs[0], self.axes)])[0]
        count = len(next(iter(places.values())))
        indices = [
            sum((places[axis] * factor for axis, factor in halo.factors.items()), np.zeros(count, int))[
                :, None
            ]
            + offsets
            for halo, offsets in zip(self.axes, np.transpose(self._words()), strict=True)
        ]
        tokens = array.take(np.ravel_multi_index(indices, array.shape, mode="clip")).reshape(
            count, *self.outputs[0].type.shape
        )
        for number, (axis, lanes) in enumerate(self.lanes.items()):
            past = places[axis][:, None] + np.arange(lanes) >= axis.size.value(run.settings)
            np.moveaxis(tokens, number + 2, 1)[past] = 0
        return [tokens]

    def build(self, m: Module, site: Site) -> Ports:
        counts = self.nest.counts(range(self.plan.outer, len(self.nest.loops)), site.value)
        last_lane = {
            axis.name: site.value(axis.last_in(lanes)) for axis, lanes in self.lanes.items() if lanes > 1
        }
        m.submodules.plm = plm = HaloPlm(self.geometry, self.gathering, counts, last_lane)
        self.show_slots(m, site, plm)
        return [plm.i], [plm.o]
