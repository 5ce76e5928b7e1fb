"""The functions that make a new array: of constants, of counts, or of the elements of others."""

import functools
from collections.abc import Callable

import numpy as np

from tilewright.hls.frontends.procedures import (
    arithmetic,
    arrays,
    constants,
    iteration,
    kinds,
    operators,
    reshaping,
    sizes,
)
from tilewright.hls.frontends.procedures.kinds import Number
from tilewright.hls.frontends.procedures.numpy_functions import elements, shapes
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Masked, Meaning, choose, is_known
from tilewright.hls.frontends.procedures.views import FIRST, Places, View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.graph import Node

EMPTY = object()
"""What `np.empty` fills an array with."""


def full(reader: Reader, shape: object, fill_value: Meaning, dtype: object = None) -> View:
    if not (fill_value is EMPTY or kinds.is_scalar(fill_value)):
        fill_value = arrays.as_array(reader, fill_value)
    kind = arrays.dtype_of(reader, fill_value) if dtype is None else kinds.element_kind(dtype)
    view = arrays.new(reader, sizes.given(reader, shape), kind)
    if isinstance(fill_value, View):
        arrays.copy(reader, view, fill_value)
    elif fill_value is not EMPTY:
        arrays.fill(reader, view, arrays.cast(reader, fill_value, kind))
    return view


def filled(reader: Reader, start: object, shape: object, dtype: object = None) -> View:
    return full(reader, shape, start, float if dtype is None else dtype)


def full_like(
    reader: Reader, a: Meaning, fill_value: Meaning, dtype: object = None, *, shape: object = None
) -> View:
    view = arrays.as_array(reader, a)
    made = full(
        reader, view.shape if shape is None else shape, fill_value, view.kind if dtype is None else dtype
    )
    made.buffer.in_c_order = view.in_c_order
    return made


def filled_like(
    reader: Reader, start: object, a: Meaning, dtype: object = None, *, shape: object = None
) -> View:
    return full_like(reader, a, start, dtype, shape=shape)


def astype(reader: Reader, a: Meaning, /, dtype: object, *, copy: object = True) -> Meaning:
    kind = kinds.element_kind(dtype)
    if kinds.is_scalar(a) or isinstance(a, Masked):
        return elements.mapped(reader, lambda x: elements.wrapping(reader, x, kind), [a], "astype")
    view = arrays.as_array(reader, a)
    return (
        view
        if view.kind is kind and not sizes.constant(reader, copy, "copy")
        else arrays.copied(reader, view, kind)
    )


def asarray(reader: Reader, a: Meaning, dtype: object = None) -> Meaning:
    if not isinstance(a, View | np.ndarray) or not kinds.is_numpy(arrays.as_view(reader, a).kind):
        return arrays.read(reader, arrays.array(reader, a, dtype))
    return a if dtype is None else astype(reader, a, dtype, copy=False)


def copy(reader: Reader, a: Meaning, /, order: object = "C") -> Meaning:
    made = arrays.array(reader, a)
    made.buffer.in_c_order = order == "C" or (order in ("K", "A") and made.buffer.in_c_order)
    return arrays.read(reader, made)


def contiguous(reader: Reader, a: Meaning, dtype: object = None) -> View:
    view = shapes.at_least(reader, 1, asarray(reader, a, dtype))
    return reshaping.reshaped(reader, shapes.ravel(reader, view), view.lengths)


def arange(reader: Reader, *bounds: Meaning, dtype: object = None) -> Meaning:
    if (
        not all(
            kinds.is_number(each) and not any(map(kinds.format_of, kinds.kinds_of(each))) for each in bounds
        )
        or not 0 < len(bounds) < 4
    ):
        sizes.fix(reader, *bounds)
        if not is_known(known := kinds.constant_of(list(bounds))):
            raise Refusal(
                "The length of this arange() depends on floats.",
                "Write start + step * np.arange(count), or np.linspace.",
            )
        return constants.computed(reader, np.arange, *known, dtype=dtype)
    items = iteration.range_(reader, *bounds)
    kind = np.int64 if dtype is None else kinds.element_kind(dtype)

    def element(places: Places) -> Meaning:
        return Number(arrays.real(items.item(places[0])).node, np.int64)

    return arrays.tabulated(reader, sizes.given(reader, Number(items.count())), element, "arange", kind)


def linspace(
    reader: Reader,
    start: Meaning,
    stop: Meaning,
    num: Meaning = 50,
    endpoint: object = True,
    *,
    dtype: object = None,
) -> View:
    kinds.complex_of(start), kinds.complex_of(stop)
    (count,), closed = sizes.given(reader, num), sizes.constant(reader, endpoint, "endpoint")
    apply = functools.partial(elements.on_elements, reader)
    kind = arrays.dtype_of(
        reader, elements.of_scalars(reader, "add", elements.of_scalars(reader, "mul", start, 1.0), stop)
    )
    first, last = arrays.cast(reader, start, kind), arrays.cast(reader, stop, kind)
    steps = ex.sub(count, closed)
    step = apply(np.divide, apply(np.subtract, last, first), Number(ex.select(ex.less(steps, 1), 1, steps)))

    def element(places: Places) -> Meaning:
        value = choose(
            ex.and_(ex.equal(places[0], steps), ex.less(0, steps)),
            last,
            apply(np.add, apply(np.multiply, Number(places[0]), step), first),
        )
        return (
            apply(np.floor, value)
            if dtype is not None and issubclass(kinds.element_kind(dtype), np.integer)
            else elements.about(reader, value)
        )

    return arrays.tabulated(
        reader, (count,), element, "linspace", kind if dtype is None else kinds.element_kind(dtype)
    )


def eye(reader: Reader, N: Meaning, M: Meaning = None, k: Meaning = 0, dtype: object = float) -> View:
    lengths, shift = sizes.given(reader, (N, N if M is None else M)), arithmetic.integer(reader, k)
    kind = kinds.element_kind(dtype)
    return arrays.tabulated(
        reader, lengths, lambda at: choose(ex.equal(ex.add(at[0], shift), at[1]), kind(1), kind(0)), "eye"
    )


def _where_inside(reader: Reader, view: View, inside: Node, places: Places, other: Meaning) -> Meaning:
    return choose(inside, arrays.element(reader, view.at(places)), arrays.cast(reader, other, view.kind))


def triangle(reader: Reader, upper: bool, m: Meaning, k: Meaning = 0) -> View:
    view, shift = arrays.as_array(reader, m), arithmetic.integer(reader, k)
    view = view.broadcast(view.lengths * 2) if len(view.lengths) == 1 else view

    def element(places: Places) -> Meaning:
        edge, column = ex.add(places[-2], shift), places[-1]
        return _where_inside(
            reader, view, ex.inverse(ex.less(column, edge) if upper else ex.less(edge, column)), places, 0
        )

    return arrays.tabulated(reader, view.lengths, element, "triu" if upper else "tril")


def diag(reader: Reader, v: Meaning, k: object = 0) -> View:
    view, shift = arrays.as_array(reader, v), sizes.constant(reader, k, "k")
    if len(view.lengths) not in (1, 2):
        raise Refusal("diag() takes an array of one or two axes.", "Use np.diagonal.")
    if len(view.lengths) == 2:
        return shapes.diagonal(reader, view, shift)
    result = full(reader, [Number(ex.add(view.lengths[0], abs(shift)))] * 2, 0, view.kind)
    arrays.copy(
        reader, result.remapped(view.lengths, [{0: 1, 1: 1}], {int(shift > 0): ex.const(abs(shift))}), view
    )
    return result


def _clamped(place: Node, length: Node) -> Node:
    return ex.select(ex.less(place, 0), 0, ex.select(ex.less(place, length), place, ex.sub(length, 1)))


def _mirrored(repeats: int) -> Callable[[Node, Node], Node]:
    def place_for(place: Node, length: Node) -> Node:
        back = ex.sub(ex.add(ex.mul(length, 2), repeats - 2), place)
        return ex.select(
            ex.less(place, 0), ex.sub(-repeats, place), ex.select(ex.less(place, length), place, back)
        )

    return place_for


def _turned(place: Node, length: Node) -> Node:
    return ex.select(
        ex.less(place, 0),
        ex.add(place, length),
        ex.select(ex.less(place, length), place, ex.sub(place, length)),
    )


_PADDINGS = {
    "constant": _clamped,
    "edge": _clamped,
    "reflect": _mirrored(0),
    "symmetric": _mirrored(1),
    "wrap": _turned,
}


def pad(
    reader: Reader,
    array: Meaning,
    pad_width: Meaning,
    mode: object = "constant",
    *,
    constant_values: Meaning = 0,
) -> View:
    view = arrays.as_array(reader, array)
    if mode not in _PADDINGS or not kinds.is_scalar(constant_values):
        raise Refusal(
            f"pad() takes one constant value, and the modes {', '.join(_PADDINGS)}.", "Use one of those."
        )
    sizes.fix(reader, *arrays.leaves(pad_width))
    if not is_known(known := kinds.constant_of(pad_width)):
        raise Refusal("The widths of pad() must be constants.", "Store into a slice of np.zeros().")
    constants.computed(reader, np.pad, np.ones((1,) * len(view.lengths)), known)
    widths = np.broadcast_to(known, (len(view.lengths), 2)).tolist()
    for length, pair in zip(view.lengths, widths, strict=True):
        least = 1 if mode in ("constant", "edge") else max(pair) + (mode == "reflect")
        if not (enough := ex.less(least - 1, length)).high:
            raise Refusal(
                f"This pads an axis of {length.high} elements by {max(pair)}.", "Pad it in several steps."
            )
        reader.check(enough, "this pads an array by more than its length")

    def element(places: Places) -> Meaning:
        inside, own = ex.TRUE, []
        for place, length, (before, after) in zip(places, view.lengths, widths, strict=True):
            place = ex.sub(place, before)
            inside = (
                ex.and_(inside, ex.and_(ex.less(-1, place), ex.less(place, length)))
                if mode == "constant"
                else inside
            )
            own.append(
                ex.narrowed(_PADDINGS[str(mode)](place, length), 0, length.high - 1)
                if before or after
                else place
            )
        return _where_inside(reader, view, inside, tuple(own), constant_values)

    return arrays.tabulated(
        reader,
        tuple(ex.add(n, sum(pair)) for n, pair in zip(view.lengths, widths, strict=True)),
        element,
        "pad",
    )


def roll(reader: Reader, a: Meaning, shift: Meaning, axis: object = None) -> Meaning:
    view = arrays.as_array(reader, a)
    if axis is None and len(view.lengths) != 1:
        return shapes.reshape(reader, roll(reader, shapes.in_a_row(reader, view), shift), view.shape)
    steps, axes = (list(each) if isinstance(each, tuple | list) else [each] for each in (shift, axis or 0))
    if 1 not in (len(steps), len(axes)) and len(steps) != len(axes):
        raise Refusal("roll() needs a shift for each axis.", "Give as many of each.")
    shifts = [FIRST] * len(view.lengths)
    for n in range(max(len(steps), len(axes))):
        along = sizes.axis_of(reader, axes[n % len(axes)], len(shifts))
        shifts[along] = ex.add(shifts[along], arithmetic.integer(reader, steps[n % len(steps)]))
    shifts = [
        s if s is FIRST else reader.named(operators.divided(s, n, remainder=True))
        for s, n in zip(shifts, view.lengths, strict=True)
    ]

    def element(places: Places) -> Meaning:
        moved = (
            at if s is FIRST else _turned(ex.sub(at, s), n)
            for at, s, n in zip(places, shifts, view.lengths, strict=True)
        )
        return arrays.element(reader, view.at(list(moved)))

    result = arrays.tabulated(reader, view.lengths, element, "roll")
    result.buffer.in_c_order = view.in_c_order
    return result


def concatenate(reader: Reader, parts: Meaning, /, axis: object = 0, *, dtype: object = None) -> View:
    views = [arrays.as_array(reader, part) for part in iteration.listed(reader, parts)]
    views, axis = ([shapes.in_a_row(reader, view) for view in views], 0) if axis is None else (views, axis)
    problem = f"Shapes {' and '.join(sizes.shown(view.lengths) for view in views) or 'of nothing'} cannot be joined."
    if len({len(view.lengths) for view in views}) != 1:
        raise Refusal(problem, "Give arrays that have as many axes as each other.")
    along = sizes.axis_of(reader, axis, rank := len(views[0].lengths))

    def joined(n: int, a: Node, b: Node) -> Node:
        return reader.named(ex.add(a, b), "n") if n == along else sizes.agreed(reader, a, b, problem)

    lengths = tuple(
        functools.reduce(functools.partial(joined, n), (view.lengths[n] for view in views))
        for n in range(rank)
    )
    result, start = (
        arrays.new(
            reader, lengths, arrays.dtype_of(reader, *views) if dtype is None else kinds.element_kind(dtype)
        ),
        FIRST,
    )
    result.buffer.in_c_order = all(view.in_c_order for view in views)
    for view in views:
        elements.check_cast(view.kind, result.kind)
        arrays.copy(
            reader, result.remapped(view.lengths, [{n: 1} for n in range(rank)], {along: start}), view
        )
        start = ex.add(start, view.lengths[along])
    return result


def stack(reader: Reader, parts: Meaning, /, axis: object = 0, *, dtype: object = None) -> View:
    return concatenate(
        reader,
        [shapes.expand_dims(reader, part, axis) for part in iteration.listed(reader, parts)],
        axis,
        dtype=dtype,
    )


def stacked(reader: Reader, side: str, tup: Meaning) -> View:
    """`np.vstack`, `np.hstack` or `np.column_stack`, by its first letter."""
    views = [shapes.at_least(reader, 1 + (side == "v"), part) for part in iteration.listed(reader, tup)]
    views = [view.permuted([0, None]) if side == "c" and len(view.lengths) == 1 else view for view in views]
    return concatenate(reader, views, int(side != "v" and any(len(view.lengths) > 1 for view in views)))


def _repeated(reader: Reader, view: View, counts: Places, *, inner: bool) -> View:
    """Each axis so many times over: with `inner` each element in turn, and else all of them."""
    lengths = tuple(reader.named(ex.mul(*pair), "n") for pair in zip(view.lengths, counts, strict=True))
    result = arrays.new(reader, lengths, view.kind)
    axes = [(n, each) for n in range(len(counts)) for each in ((True, False) if inner else (False, True))]
    wide = tuple(view.lengths[n] if own else counts[n] for n, own in axes)
    target = result.remapped(
        wide, [{n: wide[place + 1] if place % 2 == 0 else 1} for place, (n, _) in enumerate(axes)]
    )
    arrays.copy(reader, target, view.remapped(wide, [{n: 1} if own else {} for n, own in axes]))
    return result


def tile(reader: Reader, A: Meaning, reps: object) -> View:
    view = shapes.at_least(reader, len(counts := sizes.given(reader, reps)), A)
    return _repeated(reader, view, (ex.TRUE,) * (len(view.lengths) - len(counts)) + counts, inner=False)


def repeat(reader: Reader, a: Meaning, repeats: Meaning, axis: object = None) -> View:
    if not kinds.is_number(repeats):
        raise Refusal(
            "repeat() takes one count for all elements.", "Subscript with a constant array of places."
        )
    view = shapes.in_a_row(reader, a) if axis is None else arrays.as_array(reader, a)
    along, (count,) = sizes.axis_of(reader, axis or 0, len(view.lengths)), sizes.given(reader, repeats)
    return _repeated(
        reader, view, tuple(count if n == along else ex.TRUE for n in range(len(view.lengths))), inner=True
    )


def meshgrid(reader: Reader, *vectors: Meaning, indexing: object = "xy") -> tuple[View, ...]:
    views, places = [shapes.in_a_row(reader, vector) for vector in vectors], list(range(len(vectors)))
    if indexing not in ("xy", "ij"):
        raise Refusal("meshgrid() has no such indexing.", 'Use "xy" or "ij".')
    places[:2] = places[1::-1] if indexing == "xy" and len(views) > 1 else places[:2]
    lengths = tuple(views[n].lengths[0] for n in places)
    spread = (
        view.remapped(lengths, [{0: 1} if own == n else {} for own in places]) for n, view in enumerate(views)
    )
    return tuple(arrays.copied(reader, view) for view in spread)
