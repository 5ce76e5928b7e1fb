"""A network as the works of each layer, with element-wise layers fused into the layer before them."""

import copy
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tilewright.formats.networks.layers import Activation, Layer, Network, Reshape
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks.engine import Engine, Rates
from tilewright.hls.networks.folding import fold
from tilewright.hls.networks.lowering import fuse, lower
from tilewright.hls.networks.mapping import mapped
from tilewright.hls.networks.work import Location, Work, merged

_LEAST_BAND = 8
"""Rows. A window that slides starts afresh in each band."""


class Lowered:
    """For engines of so many MACs, and `members` inferences at once. `works` has them layer by layer."""

    def __init__(self, network: Network, macs: int, rates: Rates, members: int = 1) -> None:
        self.network, self.shape, self.rates, self.members = network, Engine(macs, 0, 0), rates, members
        folded, results = fold(network), [*network.outputs.values(), *(each.after for each in network.state)]
        self._same, fixed = dict[Activation, Activation](), set(network.inputs.values())
        layer: Layer
        for layer in (layer for layer in folded if isinstance(layer, Reshape)):
            # An output has a place of its own, which one other activation can share.
            own = self.owner(layer.x)
            if layer.output not in results or not (
                own in fixed or own in results or own.constant is not None
            ):
                self._same[layer.output] = own
                fixed |= {own} if layer.output in results else set()
        kept = [layer for layer in folded if layer.output not in self._same]
        self._readers = Counter(
            map(self.owner, [*results, *(each for layer in kept for each in layer.inputs)])
        )
        self._plain: list[list[Work]] = []
        made = None
        for layer in kept:
            ours = [
                each
                for each in layer.inputs
                if self.owner(each) is made and self._readers[self.owner(each)] == 1
            ]
            if made and ours and (fused := _fused(self._plain[-1], made, layer, ours[0])):
                self._plain[-1] = fused
            else:
                self._plain.append([replace(work, layer=folded[layer]) for work in lower(layer)])
            made = layer.output
        self.works = [self._mapped(each) for each in self._plain]

    def _mapped(self, works: Sequence[Work]) -> list[Work]:
        """Weights that are activations go through memory, so all are sent before the first is needed."""
        ways = [way for work in works for way in mapped(work, self.shape, self.rates, self.members)]
        sent = {way.weights.activation for way in ways if isinstance(way.weights, Location)}
        return sorted(ways, key=lambda way: way.target.activation not in sent)

    def in_bands(self, spilled: Collection[Activation], engine: Engine) -> "Lowered":
        """Where only a pointwise layer reads a map that is `spilled`, the two take turns, a band of rows each."""
        banded = copy.copy(self)
        works = banded.works = [*self.works]
        for first, second in pairwise(range(len(works))):
            maker, reader, *more = *self._plain[first], *self._plain[second]
            made = self.owner(maker.target.activation)
            alone = self._readers[made] == self.members == 1 and self.owner(reader.source.activation) is made
            fits = 2 * (maker.weight_bytes(engine) + reader.weight_bytes(engine)) <= engine.weight_bytes
            if more or not (alone and fits and made in spilled and works[first] is self.works[first]):
                continue
            if turns := self._mapped(list(_bands(maker, reader, engine.activation_bytes // 4))):
                works[first], works[second] = [], turns
        return banded

    def owner(self, activation: Activation) -> Activation:
        """For one that was only reshaped, the one whose bytes it shares."""
        return self._same.get(activation, activation)

    def size(self, activation: Activation) -> int:
        return activation.size * (self.members if activation.constant is None else 1)

    @property
    def every_work(self) -> list[Work]:
        return [work for each in self.works for work in each]

    def weight_bytes(self) -> tuple[int, int]:
        """The most that one pass needs, and the sum of all."""
        works = self.every_work
        return max(work.group_bytes(self.shape) for work in works), sum(
            work.weight_bytes(self.shape) for work in works
        )


def _fused(works: Sequence[Work], made: Activation, layer: Layer, read: Activation) -> list[Work] | None:
    """`works`, with those that write `made` also doing `layer`, which reads it as `read`. None if they cannot."""

    def finished(work: Work) -> Work | None:
        if work.target.activation is not made:
            return work
        fits = not work.vector and read.size == layer.output.size
        return (
            fuse(layer, replace(work, target=Location(layer.output, work.target.offset)), read)
            if fits
            else None
        )

    results = [each for each in map(finished, works) if each]
    return results if len(results) == len(works) else None


def _bands(maker: Work, reader: Work, room: int) -> Iterator[Work]:
    """Their works in turn, with `room` bytes between. None if `reader` is not pointwise, or a band would be thin."""
    pixels, width = merged(reader.loops), maker.channels
    maker = replace(maker, loops=tuple(loop for loop in maker.loops if loop.trips > 1))
    if (
        len(maker.loops) != 2
        or len(pixels) != 1
        or reader.rows > 1
        or not isinstance(reader.weights, np.ndarray)
    ):
        return
    (rows, columns), reader = maker.loops, replace(reader, loops=pixels)
    dense = columns.target == width and rows.target == columns.trips * width and maker.pixels == reader.pixels
    if (
        not dense
        or {pixels[0].source, reader.run, reader.row_bytes} != {width}
        or room < _LEAST_BAND * rows.target
    ):
        return
    count = ceil_div(rows.trips, ceil_div(rows.trips, room // rows.target))
    band = Location(Activation("band", (count, rows.target), 1, 0))
    for first in range(0, rows.trips, count):
        trips = min(count, rows.trips - first)
        yield replace(maker.part(0, first, trips), target=band)
        yield replace(reader.part(0, first * columns.trips, trips * columns.trips), source=band)
