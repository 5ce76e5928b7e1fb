"""From a tiled nest to its loads, buffers, reductions and stores."""

from collections.abc import Mapping, Sequence

from tilewright.hls.analysis.live_bits import demand
from tilewright.hls.backends.tiled import kernels
from tilewright.hls.backends.tiled.kernels import Operands
from tilewright.hls.backends.tiled.nest import AffineRead, RegularNest, halos_of, leaves_of
from tilewright.hls.backends.tiled.sizes import word_lanes
from tilewright.hls.graph import Axis, Nest, Node, Stream, nest_of
from tilewright.hls.graph.lanes import Indices
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.graph import Graph
from tilewright.hls.nodes.buffer import buffer
from tilewright.hls.nodes.halo import HaloBuffer
from tilewright.hls.nodes.load import load
from tilewright.hls.nodes.reduction import Reduction
from tilewright.hls.nodes.store import store
from tilewright.hls.values.tensor import Tensor
from tilewright.hls.values.types import Type


def stores_of(program: form.Program, tensors: Mapping[form.Buffer, Tensor], bus: int) -> list[Node]:
    """A store for each output of a program that `sizes.tiled` gave. The other nodes lie behind them."""
    return [node for top in program.body for node in _NestProcesses(RegularNest(top), tensors, bus).stores()]


class _NestProcesses:
    def __init__(self, nest: RegularNest, tensors: Mapping[form.Buffer, Tensor], bus: int) -> None:
        self.nest, self.tensors, self.bus = nest, tensors, bus

    def stores(self) -> list[Node]:
        nest = self.nest
        operands = (self._totals() if nest.totals else {}) | self._operands(nest.results, nest.outputs)
        results = zip(nest.stored, kernels.finish(nest, operands), strict=True)
        return [self._store(self.tensors[result], stream) for result, stream in results]

    def _totals(self) -> Operands:
        nest, live, wraps = self.nest, demand(self.nest.results), {}
        for total, op in nest.totals.items():
            # A sum of which only the low bits are read can wrap all the way.
            bits = max(live[total].bit_length(), 1)
            narrower = op.how == "sum" and not op.format and bits < total.width
            wraps[total] = Type(bits, 0, total.signed) if narrower else None
        streams = kernels.terms(nest, self._operands(nest.terms, list(nest.lanes)), wraps)
        operands: Operands = {}
        for (total, op), stream in zip(nest.totals.items(), streams, strict=True):
            for level, loop in reversed(list(enumerate(nest_of(stream.order, "reduce").loops))):
                if loop.axis not in nest.outputs:
                    stream = Reduction(stream, level, op.how, wraps[total]).outputs[0]
            operands[total] = stream
        return operands

    def _operands(self, graph: Graph, axes: Sequence[Axis]) -> Operands:
        """For each leaf of `graph`: a register, an index, or a stream over the tiles and then the lanes of `axes`."""
        nest, operands = self.nest, Operands()
        for leaf in leaves_of(graph):
            if isinstance(leaf.op, ops.RegisterValue):
                operands[leaf] = leaf.op.expr
            elif leaf not in nest.reads and leaf not in nest.totals:
                (axis,) = nest.axes_of(leaf)
                operands[leaf] = Indices(axis, nest.lanes[axis])
        for group in nest.groups_in(graph):
            operands |= self._loaded(group, axes)
        return operands

    def _loaded(self, group: Sequence[AffineRead], axes: Sequence[Axis]) -> Operands:
        """One load and its buffer. Unless each subscript is an axis of its own, the block has a halo."""
        first, source, halos = group[0], self.tensors[group[0].buffer], halos_of(group)
        along = [axis for halo in halos for axis, factor in halo.factors.items() if factor == 1]
        plain = (
            len(group) == 1
            and len(along) == len(halos) == len(first.axes)
            and all(
                len(halo.factors) == 1 and extent.same(axis.size + (extent.high - axis.size.high))
                for halo, axis, extent in zip(halos, along, source.extents, strict=True)
            )
        )
        # A block stays on chip through the loops after the last that moves it. One with a halo also stays through
        # the tiles and panels within it.
        outer = [loop for loop in self.nest.outer if loop.axis in axes]
        blocks = {loop.axis: loop for loop in reversed(outer)}.values()
        moving = [n for n, loop in enumerate(outer) if loop.axis in first.axes and (plain or loop in blocks)]
        per, name = outer[: max(moving, default=-1) + 1], f"plm_{source.name}"
        read = [*outer[len(per) :], *(axis.by(self.nest.lanes[axis]) for axis in axes)]
        held = [axis for axis in axes if axis in first.axes]
        if plain:
            lanes = self._word_lanes(along[-1], source.type)
            words = load(source, along, per=per, lanes=lanes, offsets=first.offsets)
            return {first.target: buffer(words, per=per, read=read, lanes=held, name=name)}
        starts = [min(each) for each in zip(*(member.lowest for member in group), strict=True)]
        words = load(source, halos, per=per, lanes=self.bus // source.type.width, offsets=starts)
        taps = [[at - start for at, start in zip(member.offsets, starts, strict=True)] for member in group]
        return {
            tuple(member.target for member in group): HaloBuffer(words, name, read, held, taps).outputs[0]
        }

    def _store(self, tensor: Tensor, stream: Stream) -> Node:
        *rows, last = outputs = self.nest.outputs
        read = [*(axis.by(1) for axis in rows), last.by(self._word_lanes(last, tensor.type))]
        per = [loop for loop in self.nest.outer if loop.axis in outputs]
        return store(
            tensor, outputs, buffer(stream, per=per, read=read, lanes=[last], name=f"plm_{tensor.name}")
        )

    def _word_lanes(self, axis: Axis, type: Type) -> int:
        span = Nest(tuple(self.nest.outer)).span(axis) or 0
        return word_lanes(self.bus // type.width, self.nest.lanes[axis], span)
