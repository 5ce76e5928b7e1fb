"""The loads, buffers, kernels and stores for the results of a formula that share their loops."""

import math
from collections.abc import Mapping, Sequence

from tilewright.errors import CompileError
from tilewright.hdl.memory_port import LINE_BYTES
from tilewright.hls.analysis.live_bits import demand
from tilewright.hls.frontends.formula import Access, Formula, Total, used_by
from tilewright.hls.frontends.unrolling import Operands, Unrolled
from tilewright.hls.graph import Axis, Loop, Nest, Node, Stream, nest_of
from tilewright.hls.graph.lanes import Indices
from tilewright.hls.graph.loops import Halo
from tilewright.hls.kernel import Value
from tilewright.hls.nodes.buffer import buffer
from tilewright.hls.nodes.halo import HaloBuffer
from tilewright.hls.nodes.load import load
from tilewright.hls.nodes.reduction import Reduction
from tilewright.hls.nodes.store import store
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Type

MOST_LANES = 1024
NEAR = 16
"""Subscripts that differ by up to this share a load. A block grows until it is this many times their overlap."""
MOST_GROWN = 8192
"""The elements to which a block may grow."""


class Tiling:
    """`parameters` holds `bus`, and `tile_I` and `unroll_I` for each index."""

    def __init__(
        self,
        formula: Formula,
        results: Mapping[str, Value],
        outputs: Sequence[Axis],
        reduced: Sequence[Axis],
        tensors: Mapping[str, Tensor],
        parameters: Mapping[str, int],
    ) -> None:
        self.formula, self.results, self.outputs, self.tensors = formula, results, outputs, tensors
        self.bus, self.lanes = (
            parameters["bus"],
            {axis: parameters[f"unroll_{axis}"] for axis in (*outputs, *reduced)},
        )
        if (count := math.prod(self.lanes.values())) > MOST_LANES:
            raise CompileError(
                f"The unroll factors come to {count} lanes, and the limit is {MOST_LANES}. Lower one."
            )
        self.totals = [key for key in used_by(*results.values()) if isinstance(key, Total)]
        self.terms = [total.term for total in self.totals]
        groups = [*_groups(self.terms), *_groups(list(results.values()))]
        backwards = {axis for group in groups for factors in group[0].factors for axis, f in factors if f < 0}
        tiles = {
            a: a.size.high if a in backwards else min(parameters[f"tile_{a}"], a.size.high)
            for a in self.lanes
        }
        self.tiles = {axis: size + -size % self.lanes[axis] for axis, size in tiles.items()}
        # A reduced index that fits one tile needs no loop over tiles, and so no totals in RAM.
        blocks = {axis: size for axis, size in self.tiles.items() if axis in outputs or size < axis.size.high}
        for group in groups:
            self._grow(blocks, self._halos(group))
        self.blocks = [axis.by(size) for axis, size in blocks.items()]
        self.outer = (
            self.blocks + [a.by(self.tiles[a]) for a in outputs if self.tiles[a] < blocks[a]] + self._panel()
        )

    def _halos(self, group: Sequence[Access]) -> list[Halo]:
        offsets = zip(*(access.offsets for access in group), strict=True)
        return [
            Halo(
                f"{group[0].tensor}[{n}]",
                {a: dict(factors)[a] for a in self.lanes if a in dict(factors)},
                max(each) - min(each),
            )
            for n, (factors, each) in enumerate(zip(group[0].factors, offsets, strict=True))
        ]

    def _grow(self, blocks: dict[Axis, int], halos: Sequence[Halo]) -> None:
        """Makes a block of several tiles, where neighbouring tiles would read much of the same data."""
        for halo in halos:
            short = [
                abs(f) * (a.size.high - 1)
                for a, f in halo.factors.items()
                if a not in blocks and a.size.high <= NEAR
            ]
            for axis in (axis for axis in self.outputs if axis in halo.factors):
                while blocks[axis] < min(NEAR * (halo.margin + sum(short)), axis.size.high):
                    nest = Nest(tuple(other.by(size) for other, size in blocks.items()))
                    if 2 * math.prod(map(nest.extent, halos)) > MOST_GROWN:
                        break
                    blocks[axis] *= 2

    def _panel(self) -> list[Loop]:
        """A narrow loop over the last output axis, where that lets computing start before whole tiles are in."""
        last, accesses = self.outputs[-1], [key for key in used_by(*self.terms) if isinstance(key, Access)]
        streamed = [access for access in accesses if last not in access.axes]
        if len(self.outputs) < 2 or not streamed:
            return []
        # Each panel must keep the lanes busy for twice as long as the operands that lack its axis take to load.
        bits = sum(self.tensors[access.tensor].type.width for access in streamed)
        narrowest = min(self.tensors[access.tensor].type.width for access in accesses)
        least = max(
            2 * math.prod(self.lanes.values()) * bits // self.bus,
            max(4 * self.bus, 8 * LINE_BYTES) // narrowest,
        )
        size, lanes = self.tiles[last], self.lanes[last]
        return [last.by(n) for n in range(lanes, size, lanes) if size % n == 0 and n >= least][:1]

    def _word_lanes(self, axis: Axis, type: Type) -> int:
        """Elements a clock between the bus and a PLM that has `axis` in its lanes."""
        span, lanes = Nest(tuple(self.outer)).span(axis) or 0, self.lanes[axis]
        options = (self.bus // type.width >> halved for halved in range(10))
        return next(n for n in options if span % n == 0 and (n % lanes == 0 or lanes % n == 0))

    def _operands(self, values: Sequence[Value], axes: Sequence[Axis]) -> Operands:
        """For each leaf of `values`: a register, an index, or a stream over the tiles and then the lanes of `axes`."""
        others = [key for key in used_by(*values) if not isinstance(key, Access | Total)]
        operands: Operands = {
            key: Indices(key, self.lanes[key]) if isinstance(key, Axis) else key for key in others
        }
        outer = [loop for loop in self.outer if loop.axis in axes]
        for group in _groups(values):
            access, source, halos = group[0], self.tensors[group[0].tensor], self._halos(group)
            along = [axis for halo in halos for axis, factor in halo.factors.items() if factor == 1]
            plain = (
                len(group) == 1
                and len(along) == len(halos) == len(access.axes)
                and all(
                    len(halo.factors) == 1 and extent.same(axis.size + (extent.high - axis.size.high))
                    for halo, axis, extent in zip(halos, along, source.extents, strict=True)
                )
            )
            # A block stays on chip through the loops after the last that moves it, and through any panels.
            moving = [
                n
                for n, loop in enumerate(outer)
                if loop.axis in access.axes and (plain or loop in self.blocks)
            ]
            per, name = outer[: max(moving, default=-1) + 1], f"plm_{access.tensor}"
            read = [*outer[len(per) :], *(axis.by(self.lanes[axis]) for axis in axes)]
            held = [axis for axis in axes if axis in access.axes]
            if plain:
                blocks = load(
                    source,
                    along,
                    per=per,
                    lanes=self._word_lanes(along[-1], source.type),
                    offsets=access.offsets,
                )
                operands[access] = buffer(blocks, per=per, read=read, lanes=held, name=name)
                continue
            starts = [min(each) for each in zip(*(member.lowest for member in group), strict=True)]
            blocks = load(source, halos, per=per, lanes=self.bus // source.type.width, offsets=starts)
            taps = [
                [offset - start for offset, start in zip(member.offsets, starts, strict=True)]
                for member in group
            ]
            operands[tuple(group)] = HaloBuffer(blocks, name, read, held, taps).outputs[0]
        return operands

    def _totals(self, unrolled: Unrolled) -> Operands:
        # A sum of which only the low bits are read can wrap all the way.
        live, wraps = demand([value.node for value in self.results.values()]), {}
        for total in self.totals:
            leaf = self.formula.leaves[total]
            bits = max(live[leaf.node].bit_length(), 1)
            wraps[total] = (
                Type(bits, 0, leaf.type.signed)
                if total.op == "sum" and not leaf.format and bits < leaf.type.width
                else None
            )
        operands: Operands = {}
        for total, stream in zip(
            wraps, unrolled.terms(wraps, self._operands(self.terms, list(self.lanes))), strict=True
        ):
            for level, loop in reversed(list(enumerate(nest_of(stream.order, "reduce").loops))):
                if loop.axis not in self.outputs:
                    stream = Reduction(stream, level, total.op, wraps[total]).outputs[0]
            operands[total] = stream
        return operands

    def stores(self) -> list[Node]:
        unrolled, values = Unrolled(self.lanes, self.outputs), list(self.results.values())
        operands = (self._totals(unrolled) if self.totals else {}) | self._operands(values, self.outputs)
        tensors = [self.tensors[name] for name in self.results]
        streams = unrolled.finish(values, operands, [tensor.type for tensor in tensors])
        return [self._store(tensor, stream) for tensor, stream in zip(tensors, streams, strict=True)]

    def _store(self, tensor: Tensor, stream: Stream) -> Node:
        *rows, last = self.outputs
        read = [*(axis.by(1) for axis in rows), last.by(self._word_lanes(last, tensor.type))]
        per = [loop for loop in self.outer if loop.axis in self.outputs]
        return store(
            tensor, self.outputs, buffer(stream, per=per, read=read, lanes=[last], name=f"plm_{tensor.name}")
        )


def _groups(values: Sequence[Value]) -> list[list[Access]]:
    """The accesses of `values`. Those of one tensor that differ only by a few places are together."""
    groups: list[list[Access]] = []
    for access in (key for key in used_by(*values) if isinstance(key, Access)):
        for group in groups:
            gaps = (
                max(abs(a - b) for a, b in zip(access.offsets, other.offsets, strict=False))
                for other in group
            )
            if (group[0].tensor, group[0].factors) == (access.tensor, access.factors) and min(gaps) <= NEAR:
                group.append(access)
                break
        else:
            groups.append([access])
    return groups
