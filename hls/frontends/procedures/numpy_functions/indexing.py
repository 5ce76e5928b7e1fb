"""The functions whose subscripts come from data: `take`, a ufunc's `at`, counts and searches."""

from collections.abc import Callable

import numpy as np

from tilewright.hls.frontends.procedures import arithmetic, arrays, constants, kinds, nests, sizes, subscripts
from tilewright.hls.frontends.procedures.kinds import Number
from tilewright.hls.frontends.procedures.numpy_functions import elements, making, shapes
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Masked, Meaning, is_known
from tilewright.hls.frontends.procedures.views import FIRST, View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import If, Ordering
from tilewright.hls.ir.graph import Node


def take(reader: Reader, a: Meaning, indices: Meaning, axis: object = None) -> Meaning:
    view = shapes.in_a_row(reader, a) if axis is None else arrays.as_array(reader, a)
    if (index := arrays.as_array(reader, indices)).kind is np.bool_:
        index = arrays.copied(reader, index, np.int64)
    key = (*[slice(None)] * sizes.axis_of(reader, axis or 0, len(view.lengths)), index)
    return subscripts.fetched(reader, subscripts.subscripted(reader, view, key))


def take_along_axis(reader: Reader, arr: Meaning, indices: Meaning, axis: object) -> Meaning:
    view, index = (
        shapes.in_a_row(reader, arr) if axis is None else arrays.as_array(reader, arr),
        arrays.as_array(reader, indices),
    )
    along = sizes.axis_of(reader, axis or 0, rank := len(view.lengths))
    if len(index.lengths) != rank or index.kind is np.bool_:
        raise Refusal(
            "take_along_axis() needs integers with as many axes as the array.", "Use keepdims=True."
        )
    counts = (arrays.as_array(reader, making.arange(reader, Number(length))) for length in view.lengths)
    key = [
        index if n == along else each.permuted([0 if m == n else None for m in range(rank)])
        for n, each in enumerate(counts)
    ]
    return subscripts.fetched(reader, subscripts.subscripted(reader, view, tuple(key)))


def at(reader: Reader, ufunc: np.ufunc, a: Meaning, indices: Meaning, /, *operands: Meaning) -> None:
    """A ufunc in place, once for each time that `indices` names an element."""
    if not isinstance(a, View | np.ndarray) or len(operands) != ufunc.nin - 1 or ufunc not in elements.UFUNCS:
        raise Refusal(
            f"{ufunc.__name__}.at() cannot take these arguments here.",
            "Give an array, subscripts and an operand.",
        )
    target = subscripts.subscripted(reader, view := arrays.as_view(reader, a), indices, storing=True)
    if isinstance(target, Masked):
        raise target.refusal
    # NumPy makes an array of a Python number here, which so has its own dtype.
    sources = [
        subscripts.source_for(reader, view, target.lengths, arrays.as_array(reader, each))
        for each in operands
    ]
    with nests.loops(reader, target.lengths, "at", Ordering.SEQUENCE) as places:
        place = target.at(places)
        value = elements.on_elements(
            reader, ufunc, arrays.element(reader, place), *(source(places) for source in sources)
        )
        arrays.store(reader, place, arrays.cast(reader, value, view.kind))


def _counted(
    reader: Reader, x: View, weights: Meaning, result: View, place_of: Callable[[Number], tuple[Node, Node]]
) -> None:
    weight = subscripts.source_for(reader, result, x.lengths, 1 if weights is None else weights)
    with nests.loops(reader, x.lengths, "count", Ordering.SEQUENCE) as places:
        place, counts = place_of(arrays.real(arrays.element(reader, x.at(places))))
        with reader.inside(If(counts)):
            total = elements.on_elements(
                reader, np.add, arrays.element(reader, bin := result.at([place])), weight(places)
            )
            arrays.store(reader, bin, arrays.cast(reader, total, result.kind))


def bincount(reader: Reader, x: Meaning, /, weights: Meaning = None, minlength: Meaning = 0) -> View:
    view, (length,) = arrays.as_array(reader, x), sizes.given(reader, minlength)
    if len(view.lengths) != 1 or not issubclass(view.kind, np.integer | np.bool_) or not length.high:
        raise Refusal(
            "bincount() needs integers along one axis, and a minlength above every one.",
            "Give minlength, so that the size is fixed.",
        )

    def place_of(number: Number) -> tuple[Node, Node]:
        cause = "bincount() meets a value that is negative, or not below minlength. Raise minlength"
        reader.check(ex.and_(ex.less(-1, number.node), ex.less(number.node, length)), cause)
        return number.node, ex.TRUE

    result = making.full(reader, Number(length), 0, np.int64 if weights is None else np.float64)
    _counted(reader, view, weights, result, place_of)
    return result


def _passed(reader: Reader, edges: View, value: Meaning, *, right: bool) -> Node:
    """How many of some ascending edges lie below `value`, or with `right`, not above it. A NaN lies above all."""
    count, (length,) = FIRST, edges.lengths
    for bit in reversed(range(length.high.bit_length())):
        more = reader.named(ex.add(count, 1 << bit))
        exists = ex.less(ex.sub(more, 1), length)
        edge = arrays.element(reader, edges.at([reader.named(ex.select(exists, ex.sub(more, 1), 0))]))
        first, second = (value, edge) if right else (edge, value)
        below = arithmetic.holds(reader, "lt", first, second)
        below = ex.or_(
            below,
            ex.and_(
                arithmetic.holds(reader, "ne", second, second), arithmetic.holds(reader, "eq", first, first)
            ),
        )
        count = reader.named(ex.select(ex.and_(exists, ex.inverse(below) if right else below), more, count))
    return count


def searchsorted(reader: Reader, a: Meaning, v: Meaning, side: object = "left") -> Meaning:
    edges = arrays.as_array(reader, a)
    if len(edges.lengths) != 1 or side not in ("left", "right"):
        raise Refusal("searchsorted() takes an array of one axis, and a side.", 'Use "left" or "right".')
    values = [arrays.read(reader, arrays.as_array(reader, v))]
    return elements.mapped(
        reader, lambda x: Number(_passed(reader, edges, x, right=side == "right"), np.int64), values, "search"
    )


def histogram(
    reader: Reader, a: Meaning, bins: Meaning = 10, range: Meaning = None, *, weights: Meaning = None
) -> tuple[Meaning, Meaning]:
    sizes.fix(reader, bins, *arrays.leaves(range))
    view, (bins, range) = arrays.as_array(reader, a), kinds.constant_of([bins, range])
    if not is_known([bins, range]) or isinstance(bins, str) or (range is None and not np.ndim(bins)):
        raise Refusal(
            "histogram() needs fixed bins.", "Give constant edges, or a count and a constant range."
        )
    edges = constants.computed(reader, np.histogram_bin_edges, np.zeros(1, view.kind), bins, range)
    weights = weights if weights is None else arrays.as_array(reader, weights)

    def place_of(number: Number) -> tuple[Node, Node]:
        inside = ex.and_(
            *(
                arithmetic.holds(reader, *test)
                for test in (("ge", number, edges[0]), ("le", number, edges[-1]))
            )
        )
        return _passed(reader, arrays.as_view(reader, edges[1:-1]), number, right=True), inside

    result = making.full(reader, len(edges) - 1, 0, np.int64 if weights is None else weights.kind)
    _counted(reader, view, weights, result, place_of)
    if weights is not None:
        return elements.mapped(reader, lambda x: elements.about(reader, x), [result], "histogram"), edges
    return result, edges
