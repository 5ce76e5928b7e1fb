"""`reduce`: many tokens in, one out, in a loop nest or on a stream."""

from typing import Any

from tilewright.errors import CompileError
from tilewright.hls.frontends.formula import Subscript
from tilewright.hls.frontends.rates import by_channel, downsample
from tilewright.hls.graph import Axis, Folding, Framing, Stream, framing_of
from tilewright.hls.graph.process import check_count
from tilewright.hls.graph.regroup import in_groups
from tilewright.hls.kernel import Token, cast, kernel, maximum, minimum, position, select, state, update
from tilewright.hls.kernel.lane_tree import across_lanes
from tilewright.hls.kernel.pipeline import MOST_II
from tilewright.hls.nodes.channels import as_channels
from tilewright.hls.nodes.fold import Fold
from tilewright.hls.nodes.gather import gather
from tilewright.hls.nodes.reduction import reduce_axis
from tilewright.hls.values.expr import ConstantExpr, as_expr
from tilewright.hls.values.source import here, mistake
from tilewright.hls.values.symbolic import SignalLike
from tilewright.hls.values.typed_register import TypedRegister
from tilewright.hls.values.types import Type


def reduce(source: SignalLike, over: Any, *, op: str = "sum", into: Type | None = None) -> Any:
    """Fold tokens into one by `op`: "sum", "max" or "min", element by element.

    In a `@loop_nest` formula, `over` is an index or a tuple of them.
    Among memory nodes, it is the axis whose loops are folded away. On a stream it is the number of tokens in a
    group: an integer, or a `Register`, whose upper limit is the largest group. A sum grows wide enough to be
    exact, unless it is to wrap in the type `into`. Floats are added in pairs, neighbours first.
    """
    places = over if isinstance(over, tuple) else (over,)
    if places and all(isinstance(place, Subscript) and place.is_index for place in places):
        total = places[0].formula.reduce(source, places, op, here())
        return cast(total, into) if into else total
    if not isinstance(source, Stream):
        raise mistake(
            "`reduce` folds a stream, or a formula's value over its indices.",
            "In a kernel, use sum() or state().",
        )
    if isinstance(over, Axis):
        return reduce_axis(source, over, op, into)
    if isinstance(over, TypedRegister):
        raise CompileError("`reduce` needs the limits of its count. Use Register(name, 1, largest, default).")
    count, framing = as_expr(over), framing_of(source.order, "reduce")
    lanes = framing.lanes
    if framing.channels > 1 and isinstance(count, ConstantExpr):
        return _by_channel(source, check_count("reduce", count.number), op, into, framing)
    if lanes > 1 and isinstance(count, ConstantExpr) and count.number % lanes == 0:
        # Floats add in pairs, so lanes that are no power of two cannot be added first.
        group = count.number if source.type.is_float and op == "sum" and lanes.bit_count() > 1 else lanes
        fill = Folding.of(op, source.type, group, None).identity if op == "sum" else None
        tree = (
            kernel(ii=min(group // lanes, MOST_II))(across_lanes.function) if group > lanes else across_lanes
        )
        source, count = tree(gather(source, group, partial=True, fill=fill), op), count // group
    return Fold(source, count, op, into).outputs[0]


def _by_channel(source: Stream, count: int, op: str, into: Type | None, framing: Framing) -> Stream:
    """Keeps a running total for each channel. Floats, and channels that change lanes, are grouped by channel first."""
    if source.type.is_float or framing.channels % framing.lanes:
        return as_channels(reduce(by_channel(source, count), count, op=op, into=into), framing.channels)
    type = Folding.of(op, source.type, count, into).total

    @kernel(afresh=True)
    def running(x: Token) -> Token:
        total = state(type)
        joined = total + x if op == "sum" else (maximum if op == "max" else minimum)(total, x)
        update(total, following := cast(select(position(count) == 0, x, joined), type))
        return following

    return downsample(
        running(in_groups(source, count * framing.channels, "reduce")), count, count - 1, evenly=framing.video
    )
