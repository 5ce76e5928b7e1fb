"""A network as the works of each layer, with element-wise layers fused into the layer before them."""

import copy
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from tilewright.formats.networks import layers
from tilewright.formats.networks.layers import Activation, Layer, Network
from tilewright.hdl.sizes import ceil_div
from tilewright.hls.networks import scaling
from tilewright.hls.networks.engine import Engine, Rates
from tilewright.hls.networks.folding import fold
from tilewright.hls.networks.lowering import keeps_bytes, lower, vector_step
from tilewright.hls.networks.mapping import mapped
from tilewright.hls.networks.work import Location, Work, merged

_LEAST_BAND = 8
"""Rows. A window that slides starts afresh in each band."""


class Lowered:
    """For engines of so many MACs, and `members` inferences at once. `works` has those of each layer."""

    def __init__(self, network: Network, macs: int, rates: Rates, members: int = 1) -> None:
        self.network, self.shape, self.rates, self.members = network, Engine(macs, 0, 0), rates, members
        self._same: dict[Activation, Activation] = {}
        folded = fold(network)
        for layer in folded.values():
            if keeps_bytes(layer) and (layer.output, self.owner(layer.x)) != (network.y, network.x):
                self._same[layer.output] = self.owner(layer.x)
        kept = [layer for layer in folded.values() if layer.output not in self._same]
        readers = Counter(map(self.owner, [network.y, *(each for layer in kept for each in layer.inputs)]))
        works: dict[Activation, list[Work]] = {}
        made, last = None, list[Work]()
        for layer in kept:
            ours = [
                each for each in layer.inputs if self.owner(each) is made and readers[self.owner(each)] == 1
            ]
            if made and ours and (fused := _fused(last, made, layer, ours[0])):
                last[:] = fused
            else:
                last = works[layer.output] = list(lower(layer))
            made = layer.output
        self._plain = [
            [replace(work, layer=number) for work in works.get(layer.output, [])]
            for number, layer in enumerate(network.layers)
        ]
        self._readers, self.works = readers, [self._mapped(each) for each in self._plain]

    def _mapped(self, works: Sequence[Work]) -> list[Work]:
        return [way for work in works for way in mapped(work, self.shape, self.rates, self.members)]

    def in_bands(self, spilled: Collection[Activation], engine: Engine) -> "Lowered":
        """Where only a pointwise layer reads a map that is `spilled`, the two take turns, a band of rows each."""
        banded, busy = copy.copy(self), [number for number, works in enumerate(self._plain) if works]
        works = banded.works = [*self.works]
        for first, second in pairwise(busy):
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

    def weight_bytes(self) -> tuple[int, int]:
        """The most that one pass needs, and the sum of all."""
        works = [work for each in self.works for work in each]
        return max(work.group_bytes(self.shape) for work in works), sum(
            work.weight_bytes(self.shape) for work in works
        )


def _fused(works: Sequence[Work], made: Activation, layer: Layer, read: Activation) -> list[Work] | None:
    """`works`, with those that write `made` also doing `layer`, which reads it as `read`. None if they cannot."""
    results = [_finished(work, layer, read) if work.target.activation is made else work for work in works]
    return [each for each in results if each] if all(results) else None


def _finished(work: Work, layer: Layer, read: Activation) -> Work | None:
    y, offset = layer.output, work.target.offset
    if work.vector or read.size != y.size:
        return None
    work = replace(work, target=Location(y, offset))
    if isinstance(layer, layers.Quantize):
        table = scaling.quantize_table(layer)
        return replace(work, table=[table[each + 128] for each in work.table] if work.table else table)
    if not isinstance(layer, layers.Add):
        return None
    (other,) = (each for each in layer.inputs if each is not read)
    work = replace(work, vector=vector_step(layer, read, other))
    if other.size == y.size:
        loops = tuple(loop._replace(second=loop.target) for loop in work.loops)
        return replace(work, second=Location(other, offset), loops=loops)
    if other.size == 1:
        return replace(work, second=Location(other), splat=True)
    by_channel = other.size == other.shape[-1] == work.channels
    aligned = not any(step % work.channels for step in (offset, *(loop.target for loop in work.loops)))
    return replace(work, second=Location(other)) if by_channel and aligned else None


def _bands(maker: Work, reader: Work, room: int) -> Iterator[Work]:
    """Their works in turn, with `room` bytes between. None if `reader` is not pointwise, or a band would be thin."""
    pixels, width = merged(reader.loops), maker.channels
    if len(maker.loops) != 2 or len(pixels) != 1 or reader.rows > 1:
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
