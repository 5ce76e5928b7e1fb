"""Reads a regular nest, tiled or not, in the terms of the memory nodes: axes, loops, lanes and halos."""

from collections.abc import Sequence
from typing import NamedTuple

from tilewright.hls.graph import Axis
from tilewright.hls.graph.loops import Halo
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.graph import Graph, Node, ordered, rewrite

NEAR = 16
"""Subscripts that differ by up to this share a load. A block grows until it is this many times their overlap."""


class AffineRead(NamedTuple):
    """A load from memory. Each subscript is its offset, plus axes times their factors."""

    target: Node
    buffer: form.Buffer
    factors: tuple[dict[Axis, int], ...]
    offsets: tuple[int, ...]

    @property
    def axes(self) -> set[Axis]:
        return {axis for factors in self.factors for axis in factors}

    @property
    def lowest(self) -> list[int]:
        """The least value of each subscript."""
        return [
            offset + sum(factor * (axis.size.high - 1) for axis, factor in factors.items() if factor < 0)
            for factors, offset in zip(self.factors, self.offsets, strict=True)
        ]


class RegularNest:
    """`map` loops round one store for each result, and before those, any `reduce` loops.

    Loops of one name are strips of one axis, as `transforms.tile` leaves them. The graphs compute on raw words.
    """

    def __init__(self, top: form.Statement) -> None:
        statements = list(form.walk([top]))
        loops = [each for each in statements if isinstance(each, form.For)]
        folds = [loop for loop in loops if loop.ordering is form.Ordering.REDUCE]
        # The loops after a tiled reduction only go over its tile again, to finish the results.
        loops = loops[: loops.index(folds[-1]) + 1] if folds else loops
        self.axes = {loop.name: _axis(loop) for loop in reversed(loops)}
        inner = loops[-len(self.axes) :]
        self.outer = [self.axes[loop.name].by(loop.step) for loop in loops[: -len(inner)]]
        """The loops over blocks, tiles and panels."""
        self.lanes = {self.axes[loop.name]: loop.unroll for loop in inner}
        """For each axis: those of the results, and then the reduced ones."""
        self.outputs = [self.axes[loop.name] for loop in inner if loop not in folds]

        loads = [each for each in statements if isinstance(each, form.Load) and _in_memory(each)]
        self.reads = {load.target: self._read(load) for load in loads}
        stores = [each for each in statements if isinstance(each, form.Store) and _in_memory(each)]
        self.stored = [store.buffer for store in stores]
        self.results = _on_words([store.value for store in stores])
        steps = _steps_of_totals(statements)
        totals = [leaf for leaf in leaves_of(self.results) if leaf in steps]
        self.totals = {total: op for total in totals if isinstance(op := steps[total].op, ops.Accumulate)}
        """The variables in which `results` read the reductions."""
        self.terms = _on_words([steps[total].args[1] for total in totals])

    def _read(self, load: form.Load) -> AffineRead:
        sums = [ex.affine(subscript) for subscript in load.subscripts]
        named = [{index.op.kind: factor for index, factor in each.items() if index} for each in sums]
        factors = tuple({a: each[a.name] for a in self.lanes if a.name in each} for each in named)
        return AffineRead(load.target, load.buffer, factors, tuple(each.get(None, 0) for each in sums))

    def reads_in(self, graph: Graph) -> list[AffineRead]:
        return [self.reads[leaf] for leaf in leaves_of(graph) if leaf in self.reads]

    def groups_in(self, graph: Graph) -> list[list[AffineRead]]:
        """The reads of `graph`. Those of one tensor that differ only by a few places are together."""
        groups: list[list[AffineRead]] = []
        for read in self.reads_in(graph):
            for group in groups:
                if (group[0].buffer, group[0].factors) == (read.buffer, read.factors) and any(
                    all(abs(a - b) <= NEAR for a, b in zip(read.offsets, other.offsets, strict=True))
                    for other in group
                ):
                    group.append(read)
                    break
            else:
                groups.append([read])
        return groups

    def axes_of(self, leaf: Node) -> set[Axis]:
        """The axes along which an element, a total, an index or a register changes."""
        if leaf in self.reads:
            return self.reads[leaf].axes
        if leaf in self.totals:
            return set(self.outputs)
        return {self.axes[leaf.op.kind]} if ex.is_variable(leaf) else set()


def leaves_of(graph: Graph) -> list[Node]:
    """The variables and the registers that `graph` reads."""
    return [node for node in ordered(graph) if not node.args and not node.is_const]


def halos_of(group: Sequence[AffineRead]) -> list[Halo]:
    """What each subscript of a group reaches."""
    offsets = zip(*(read.offsets for read in group), strict=True)
    return [
        Halo(f"{group[0].buffer.name}[{number}]", factors, max(each) - min(each))
        for number, (factors, each) in enumerate(zip(group[0].factors, offsets, strict=True))
    ]


def _axis(loop: form.For) -> Axis:
    return Axis(
        loop.name, loop.stop.op.expr if isinstance(loop.stop.op, ops.RegisterValue) else loop.stop.low
    )


def _in_memory(access: form.Element) -> bool:
    return access.buffer.place is form.Place.MEMORY


def _on_words(graph: Graph) -> Graph:
    """In hardware a float is its word, so the conversions between the two fall away."""
    return rewrite(
        graph,
        lambda node, args: args[0] if isinstance(node.op, ops.FloatBits) else node.on(args) if args else node,
    )


def _steps_of_totals(statements: Sequence[form.Statement]) -> dict[Node, Node]:
    """For each variable that holds a total, the `Accumulate` that it comes from, through inner loops and buffers."""
    steps: dict[Node, Node] = {}
    for loop in reversed(statements):
        if isinstance(loop, form.For):
            steps |= {total: steps.get(value, value) for total, value in loop.following.items()}
    kept = {s.buffer: steps[s.value] for s in statements if isinstance(s, form.Store) and not _in_memory(s)}
    return steps | {
        s.target: kept[s.buffer] for s in statements if isinstance(s, form.Load) and s.buffer in kept
    }
