"""The functions that give a view of an array, and so take no hardware."""

from dataclasses import replace

from tilewright.hls.frontends.procedures import arrays, kinds, operators, reshaping, sizes
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Meaning
from tilewright.hls.frontends.procedures.views import View, count_of
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.graph import Node

_READ_ONLY = "NumPy makes such a view read-only"


def transpose(reader: Reader, a: Meaning, axes: object = None) -> Meaning:
    rank = len((view := arrays.as_array(reader, a)).lengths)
    if len(order := sizes.axes_of(reader, axes, rank)[:: -1 if axes is None else 1]) != rank:
        raise Refusal(f"This names {len(order)} axes of {rank}.", "Name each once.")
    return arrays.read(reader, view.permuted(order))


def swapaxes(reader: Reader, a: Meaning, axis1: object, axis2: object) -> View:
    order = list(range(len((view := arrays.as_array(reader, a)).lengths)))
    first, second = (sizes.axis_of(reader, axis, len(order)) for axis in (axis1, axis2))
    order[first], order[second] = second, first
    return view.permuted(order)


def moveaxis(reader: Reader, a: Meaning, source: object, destination: object) -> View:
    rank = len((view := arrays.as_array(reader, a)).lengths)
    moved, places = (sizes.axes_of(reader, axes, rank) for axes in (source, destination))
    if len(moved) != len(places):
        raise Refusal("moveaxis() needs a place for each axis.", "Give as many of each.")
    rest = iter(axis for axis in range(rank) if axis not in moved)
    return view.permuted([moved[places.index(n)] if n in places else next(rest) for n in range(rank)])


def expand_dims(reader: Reader, a: Meaning, axis: object) -> View:
    view = arrays.as_array(reader, a)
    rank, old = (
        len(view.lengths) + (len(axis) if isinstance(axis, tuple | list) else 1),
        iter(range(len(view.lengths))),
    )
    new = sizes.axes_of(reader, axis, rank)
    return view.permuted([None if n in new else next(old) for n in range(rank)])


def at_least(reader: Reader, rank: int, a: Meaning, /) -> View:
    view = arrays.as_array(reader, a)
    return view.permuted([*[None] * (rank - len(view.lengths)), *range(len(view.lengths))])


def squeeze(reader: Reader, a: Meaning, axis: object = None) -> Meaning:
    view = arrays.as_array(reader, a)
    gone = sizes.axes_of(reader, axis, len(view.lengths))
    if axis is None:
        if any(length.low <= 1 <= length.high and not length.is_const for length in view.lengths):
            raise Refusal("Which axes have one element depends on the data.", "Name the axis.")
        gone = [n for n in gone if view.lengths[n] is ex.TRUE]
    for n in gone:
        sizes.agreed(
            reader,
            view.lengths[n],
            ex.TRUE,
            f"Axis {n} of {sizes.shown(view.lengths)} cannot be squeezed.",
            "Name an axis of one element.",
        )
    return arrays.read(reader, view.permuted([n for n in range(len(view.lengths)) if n not in gone]))


def flip(reader: Reader, m: Meaning, axis: object = None) -> View:
    axes = sizes.axes_of(reader, axis, rank := len((view := arrays.as_array(reader, m)).lengths))
    steps: list[dict[int, Node | int]] = [{n: -1 if n in axes else 1} for n in range(rank)]
    return view.remapped(view.lengths, steps, {n: ex.sub(view.lengths[n], 1) for n in axes})


def broadcast_to(reader: Reader, array: Meaning, shape: object) -> View:
    view, lengths = arrays.as_array(reader, array), sizes.given(reader, shape)
    if len(view.lengths) > len(lengths):
        raise Refusal("broadcast_to() cannot drop an axis.", "Give a shape with as many axes, or more.")
    return replace(view.broadcast(sizes.stretched(reader, view.lengths, lengths)), read_only=_READ_ONLY)


def sliding_window_view(reader: Reader, x: Meaning, window_shape: object, axis: object = None) -> View:
    view, windows = arrays.as_array(reader, x), sizes.given(reader, window_shape)
    rank, lengths = len(view.lengths), list(view.lengths)
    axes = [
        sizes.axis_of(reader, n, rank)
        for n in (range(rank) if axis is None else axis if isinstance(axis, tuple | list) else [axis])
    ]
    if len(axes) != len(windows):
        raise Refusal(
            f"This has {len(windows)} window sizes, for {len(axes)} axes.",
            "Give one for each axis, or name the axes.",
        )
    for n, window in zip(axes, windows, strict=True):
        reader.check(
            ex.less(0, count := ex.add(ex.sub(lengths[n], window), 1)), "a window is longer than its array"
        )
        lengths[n] = sizes.at_most(reader, count, max(count.high, 0))
    return replace(
        view.remapped((*lengths, *windows), [{n: 1} for n in (*range(rank), *axes)]), read_only=_READ_ONLY
    )


def diagonal(reader: Reader, a: Meaning, offset: object = 0, axis1: object = 0, axis2: object = 1) -> View:
    view, shift = arrays.as_array(reader, a), sizes.constant(reader, offset, "offset")
    start = dict(
        zip(
            sizes.axes_of(reader, (axis1, axis2), len(view.lengths)),
            map(ex.const, (max(-shift, 0), max(shift, 0))),
            strict=True,
        )
    )
    rows, columns = (ex.sub(view.lengths[axis], first) for axis, first in start.items())
    count = ex.select(ex.less(rows, columns), rows, columns)
    count = sizes.at_most(
        reader, ex.select(ex.less(count, 0), 0, count), max(min(rows.high, columns.high), 0)
    )
    others = [n for n in range(len(view.lengths)) if n not in start]
    found = view.remapped(
        [*(view.lengths[n] for n in others), count],
        [*({n: 1} for n in others), dict.fromkeys(start, 1)],
        start,
    )
    return replace(found, read_only=_READ_ONLY)


def reshape(reader: Reader, a: Meaning, shape: object, order: object = "C") -> Meaning:
    view, given = arrays.as_array(reader, a), list(shape) if isinstance(shape, tuple | list) else [shape]
    if order != "C":
        raise Refusal("Only C order has hardware.", "Transpose before and after.")
    free = [n for n, size in enumerate(given) if kinds.constant_of(size) == -1]
    lengths = list(sizes.given(reader, [1 if n in free[:1] else size for n, size in enumerate(given)]))
    if free:
        whole, known = list(view.lengths), []
        for length in (length for length in lengths if length is not ex.TRUE):
            equal = [each for each in whole if sizes.are_equal(reader, each, length)]
            whole.remove(equal[0]) if equal else known.append(length)
        reader.check(ex.less(0, divisor := count_of(known)), "a shape with -1 has a size of 0")
        rest = operators.divided(count_of(whole), divisor, remainder=False)
        lengths[free[0]] = sizes.at_most(reader, rest, max(rest.high, 0))
    return arrays.read(reader, reshaping.reshaped(reader, view, tuple(lengths)))


def ravel(reader: Reader, a: Meaning) -> View:
    view = arrays.as_array(reader, a)
    return reshaping.reshaped(reader, view, (reader.named(count_of(view.lengths), "n"),), contiguous=True)


def in_a_row(reader: Reader, a: Meaning) -> View:
    """`ravel`, for a function that only reads the result."""
    return reshaping.in_a_row(reader, arrays.as_array(reader, a))


def flatten(reader: Reader, a: Meaning, /) -> View:
    return reshaping.in_one_axis(reader, arrays.as_array(reader, a))


def item(reader: Reader, a: Meaning, /) -> Meaning:
    """The one element of an array."""
    view = arrays.as_array(reader, a)
    sizes.agreed(
        reader,
        count_of(view.lengths),
        ex.TRUE,
        "Only an array of one element is a number.",
        "Pick one element.",
    )
    return arrays.element(reader, view.permuted([]))


def size(reader: Reader, a: Meaning, axis: object = None) -> Meaning:
    lengths = arrays.as_array(reader, a).lengths
    return kinds.Number(count_of([lengths[n] for n in sizes.axes_of(reader, axis, len(lengths))]))
