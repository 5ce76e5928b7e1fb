"""The kernels of a regular nest: its graphs, copied for each lane."""

import itertools
from collections.abc import Callable, Mapping, Sequence, Sized

import numpy as np

from tilewright.hls.backends.tiled.nest import RegularNest
from tilewright.hls.graph import Axis, Stream
from tilewright.hls.graph.lanes import AlongAxis, Inside
from tilewright.hls.ir import ops
from tilewright.hls.ir.graph import Graph, Node, rewrite
from tilewright.hls.kernel import Value, array, select
from tilewright.hls.kernel.arrays import objects
from tilewright.hls.kernel.lane_tree import across_lanes
from tilewright.hls.kernel.trace import kernel_of
from tilewright.hls.kernel.words import assemble
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.types import Type

Key = Node | Inside
"""A leaf of the nest's graphs, or a mask of lanes."""
Operands = dict[Key | tuple[Node, ...], Stream | AlongAxis | Expr]
"""What gives each key. A tuple of elements has one stream, with a row for each."""
Tokens = dict[Key, Value]
"""A token has a dimension for each axis that its data has, in the order of the nest's `lanes`."""


def terms(nest: RegularNest, operands: Operands, wraps: Mapping[Node, Type | None]) -> list[Stream]:
    """For each total and each output lane, the reduced lanes mapped and folded. The raw words wrap in `wraps`."""
    reduced = [axis for axis in nest.lanes if axis not in nest.outputs]
    masks = [
        [Inside(a, nest.lanes[a]) for a in reduced if nest.lanes[a] > 1 and not _vanishes(nest, op, term, a)]
        for op, term in zip(nest.totals.values(), nest.terms, strict=True)
    ]
    operands = operands | {mask: mask for own in masks for mask in own}
    keys = [part for key in operands for part in (key if isinstance(key, tuple) else [key])]

    def element(*values: Value) -> tuple[Value, ...]:
        lanes = [_at(nest, dict(zip(keys, values, strict=True)), lane) for lane in _lanes(nest, reduced)]
        mapped = zip(*(_computed_from(nest.terms, tokens) for tokens in lanes), strict=True)
        folded = []
        for (total, op), term, own, nodes in zip(nest.totals.items(), nest.terms, masks, mapped, strict=True):
            words = [_value(node, op.format or node.type) for node in nodes]
            for mask in own:
                words = select([tokens[mask] for tokens in lanes], words, op.identity(term))
            value = across_lanes(np.array(words, object), op.how)
            folded.append(Value(ops.wrap(value.node, into, None)) if (into := wraps[total]) else value)
        return tuple(folded)

    # The output lanes share one module.
    shared = kernel_of("element", _names(keys), element, shared=True)
    return _over_outputs(nest, "terms", operands, lambda tokens: shared(*tokens.values()))


def finish(nest: RegularNest, operands: Operands) -> list[Stream]:
    """What follows the reductions, as the elements of the results."""
    types = [buffer.type for buffer in nest.stored]
    return _over_outputs(
        nest,
        "finish",
        operands,
        lambda tokens: [*map(_value, _computed_from(nest.results, tokens), types)],
        types,
    )


def _over_outputs(
    nest: RegularNest,
    name: str,
    operands: Operands,
    body: Callable[[Tokens], Sequence[Value]],
    types: Sequence[Type] = (),
) -> list[Stream]:
    """A kernel with an output for each value that `body` gives."""
    shape = tuple(nest.lanes[axis] for axis in nest.outputs)

    def every_lane(*values: Value) -> dict[str, object]:
        tokens: Tokens = {}
        for key, value in zip(operands, values, strict=True):
            tokens |= dict(zip(key, objects(value), strict=True)) if isinstance(key, tuple) else {key: value}
        results = zip(*(body(_at(nest, tokens, lane)) for lane in _lanes(nest, nest.outputs)), strict=True)
        return {f"r{number}": array(each).reshape(shape) for number, each in enumerate(results)}

    returns = {f"r{number}": type[shape] for number, type in enumerate(types)}
    return list(kernel_of(name, _names(operands), every_lane, returns=returns)(*operands.values()))


def _lanes(nest: RegularNest, axes: Sequence[Axis]) -> list[dict[Axis, int]]:
    places = itertools.product(*(range(nest.lanes[axis]) for axis in axes))
    return [dict(zip(axes, lane, strict=True)) for lane in places]


def _at(nest: RegularNest, tokens: Tokens, lane: Mapping[Axis, int]) -> Tokens:
    """Each token at `lane`, along whichever of its axes that names."""
    picked = {}
    for key, token in tokens.items():
        own = {key.axis} if isinstance(key, Inside) else nest.axes_of(key)
        indices = tuple(lane[axis] for axis in nest.lanes if axis in own and axis in lane)
        picked[key] = objects(token)[indices]
    return picked


def _computed_from(graph: Graph, tokens: Tokens) -> Graph:
    """A copy of `graph` with `tokens` for its leaves."""

    def copy(node: Node, args: list[Node]) -> Node:
        if node not in tokens:
            return node.on(args)
        return ops.wrap(tokens[node].node, Type.holding(*node.range), None)

    return rewrite(graph, copy)


def _value(word: Node, type: Type) -> Value:
    return assemble(type, iter([word])) if type.is_float else Value(word, type.frac)


def _vanishes(nest: RegularNest, op: ops.Accumulate, term: Node, axis: Axis) -> bool:
    """Whether a lane past the end of `axis`, whose elements read as zero, leaves the total alone."""

    def fold(node: Node, args: list[Node]) -> Node:
        zero = node in nest.reads and axis in nest.reads[node].axes
        return ops.const(0) if zero else ops.refold(node, args) if node.args else node

    harmless = not op.format and (op.how == "sum" or (op.how == "max" and term.low >= 0))
    return harmless and rewrite([term], fold)[0].range == (0, 0)


def _names(keys: Sized) -> list[str]:
    return [f"v{number}" for number in range(len(keys))]
