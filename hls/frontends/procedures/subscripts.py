"""What `a[key]` stands for, on either side of `=`: a view, or the elements that integers or a mask pick."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tilewright.hls.frontends.procedures import arithmetic, arrays, kinds, nests, sizes
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Masked, Meaning, shape_of
from tilewright.hls.frontends.procedures.views import Places, View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import If, Ordering
from tilewright.hls.ir.graph import Node


class Picked(NamedTuple):
    """Elements of `view` that arrays of integers name. `at` gives the one for a place within `lengths`."""

    view: View
    lengths: Places
    at: Callable[[Places], View]


Target = View | Picked | Masked


def _is_mask(key: object) -> bool:
    return isinstance(key, View) and key.kind is np.bool_


def subscripted(reader: Reader, view: View, key: object, *, storing: bool = False) -> Target:
    """With `storing`, the arrays in `key` are copied first if they may be stored to."""
    keys = list(key) if isinstance(key, tuple) else [key]
    if not kinds.is_numpy(view.kind) and (len(keys) > 1 or not kinds.is_number(key)) and view.buffer.is_list:
        raise Refusal(
            "A list that changes takes one integer as a subscript.", "Use an array, as from np.zeros()."
        )
    given = {kind for each in keys if kinds.is_number(each) for kind in kinds.kinds_of(each)}
    if kinds.is_numpy(view.kind) and given & set(kinds.FLAGS):
        raise Refusal("NumPy takes a flag in a subscript for a mask.", "Convert it with int().")
    keys = [
        arrays.as_array(reader, k) if isinstance(k, View | Masked | np.ndarray | list | tuple | range) else k
        for k in keys
    ]
    keys = [
        arrays.copied(reader, k) if storing and isinstance(k, View) and view.overlaps(k) else k for k in keys
    ]
    used = sum(
        len(k.lengths) if isinstance(k, View) and _is_mask(k) else 1
        for k in keys
        if k is not None and k is not Ellipsis
    )
    if used > (rank := len(view.lengths)) or sum(k is Ellipsis for k in keys) > 1:
        raise Refusal(f"This has {used} subscripts, for {rank} axes.", "Give one for each axis.")
    by_data = [n for n, k in enumerate(keys) if isinstance(k, View)]
    # Beside an array, an integer counts as one in NumPy's rule for where the picked axes go.
    advanced = [n for n, k in enumerate(keys) if isinstance(k, View) or kinds.is_number(k)]
    lengths, axes, start, indices = (
        list[Node](),
        list[dict[int, Node | int]](),
        dict[int, Node](),
        dict[int, View](),
    )
    axis = 0
    for each in keys if any(k is Ellipsis for k in keys) else [*keys, Ellipsis]:
        if each is None:
            lengths.append(ex.TRUE)
            axes.append({})
        elif isinstance(each, slice):
            start[axis], step, length = _sliced(reader, each, view.lengths[axis])
            lengths.append(length)
            axes.append({axis: step})
            axis += 1
        elif each is Ellipsis or isinstance(each, View):
            indices |= {len(lengths): each} if isinstance(each, View) else {}
            count = rank - used if each is Ellipsis else len(each.lengths) if _is_mask(each) else 1
            lengths += view.lengths[axis : axis + count]
            axes += [{n: 1} for n in range(axis, axis + count)]
            axis += count
        else:
            start[axis] = arrays.position(reader, each, view.lengths[axis])
            axis += 1
    view, apart = (
        view.remapped(lengths, axes, start),
        bool(advanced) and advanced[-1] - advanced[0] >= len(advanced),
    )
    if not by_data:
        return view
    if not any(map(_is_mask, indices.values())):
        return _picked(reader, view, indices, 0 if apart else min(indices))
    if len(by_data) > 1 or apart:
        raise Refusal(
            "A mask must be the only array in a subscript, with no integer apart from it.",
            "Subscript in two steps.",
        )
    ((first, mask),) = indices.items()
    covered = range(first, first + len(mask.lengths))
    for n, length in zip(covered, mask.lengths, strict=True):
        sizes.agreed(
            reader,
            view.lengths[n],
            length,
            f"A mask of {sizes.shown(mask.lengths)} is put over {sizes.shown(view.lengths)}.",
        )
    return Masked(
        view,
        mask.remapped(view.lengths, [{n - first: 1} if n in covered else {} for n in range(len(lengths))]),
        covered,
    )


def _sliced(reader: Reader, key: slice, length: Node) -> tuple[Node, Node, Node]:
    """The first place, the step and the count of a slice, with its ends clipped as Python clips them."""
    if not (step := reader.named(arithmetic.integer(reader, 1 if key.step is None else key.step))).range != (
        0,
        0,
    ):
        raise Refusal("A slice cannot have a step of 0.", "Leave it out for 1.")
    reader.check(ex.inverse(ex.equal(step, 0)), "the step of a slice is 0")
    down = ex.less(step, 0)
    least, most = ex.sub(0, down), ex.sub(length, down)

    def end(given: object, default: Node) -> Node:
        if given is None:
            return default
        at = arithmetic.integer(reader, given)
        at = ex.select(ex.less(at, 0), ex.add(at, length), at)
        return reader.named(ex.select(ex.less(at, least), least, ex.select(ex.less(most, at), most, at)))

    first, stop = end(key.start, ex.select(down, most, least)), end(key.stop, ex.select(down, least, most))
    longest = -(-length.high // (abs(step.low) if step.is_const else 1))
    if down.is_const and key.start is not None and key.stop is not None:
        ends = [arithmetic.integer(reader, each) for each in (key.stop, key.start)]
        gap = reader.difference(*ends[:: -1 if down.low else 1])
        longest = min(longest, gap.high) if gap.low >= 0 else longest
    return first, step, sizes.at_most(reader, sizes.range_length(reader, first, stop, step), longest)


def _picked(reader: Reader, view: View, indices: dict[int, View], place: int) -> Picked:
    """`indices` has an array for some axes of `view`. The axes of those arrays go before the other at `place`."""
    if any(
        not issubclass(index.kind, np.integer) and all(n.high for n in index.lengths)
        for index in indices.values()
    ):
        raise Refusal("An array in a subscript must hold integers or flags.", "Convert it with .astype(int).")
    shape = sizes.broadcast(reader, [index.lengths for index in indices.values()])
    others = [axis for axis in range(len(view.lengths)) if axis not in indices]
    lengths = [view.lengths[axis] for axis in others]

    def at(places: Places) -> View:
        own, rest = places[place : place + len(shape)], places[:place] + places[place + len(shape) :]
        found = dict(zip(others, rest, strict=True))
        for axis, index in indices.items():
            number = arrays.cast(
                reader,
                arrays.element(reader, index.broadcast(shape).at(own)),
                np.int64 if kinds.format_of(index.kind) else index.kind,
            )
            found[axis] = arrays.position(reader, number, view.lengths[axis])
        return view.remapped((), (), found)

    return Picked(view, (*lengths[:place], *shape, *lengths[place:]), at)


def fetched(reader: Reader, target: Target) -> Meaning:
    if isinstance(target, Picked):
        view = arrays.tabulated(
            reader, target.lengths, lambda at: arrays.element(reader, target.at(at)), "take"
        )
        view.buffer.in_c_order = len(target.view.lengths) == 1 or len(view.lengths) == 1
        return arrays.read(reader, view)
    return arrays.read(reader, target) if isinstance(target, View) else target


def source_for(reader: Reader, view: View, lengths: Places, value: Meaning) -> Callable[[Places], Meaning]:
    """Gives the element of `value` for each place within `lengths`, as it is before anything is stored to `view`."""
    if kinds.is_scalar(value):
        return lambda _: value
    source = (
        arrays.as_array(reader, value) if hasattr(value, "shape") else arrays.array(reader, value, view.kind)
    )
    source = arrays.copied(reader, source) if view.overlaps(source) else source
    stretched = source.broadcast(sizes.stretched(reader, source.lengths, lengths))
    return lambda places: arrays.element(reader, stretched.at(places), wraps=True)


def assign(reader: Reader, target: Target, value: Meaning) -> None:
    """`target = value`."""
    if isinstance(target, View):
        arrays.write(reader, target, value)
        return

    def store(place: View, item: Meaning) -> None:
        arrays.store(reader, place, item if kinds.is_scalar(value) else arrays.cast(reader, item, place.kind))

    if isinstance(target, Picked):
        source = source_for(reader, target.view, target.lengths, value)
        # Of several stores to one element, the last counts.
        with nests.loops(reader, target.lengths, "put", Ordering.SEQUENCE) as places:
            store(target.at(places), source(places))
        return
    if not isinstance(value, Masked) and any(
        n != 1 for n in shape_of(value)[: max(len(shape_of(value)) - target.trailing, 0)]
    ):
        raise target.refusal
    source = source_for(
        reader, target.view, target.view.lengths, value.view if isinstance(value, Masked) else value
    )
    masked = [target, value] if isinstance(value, Masked) else [target]
    with nests.loops(reader, target.view.lengths, "put") as places:
        with reader.inside(If(is_chosen(reader, masked, places))):
            store(target.view.at(places), source(places))


def is_chosen(reader: Reader, masked: list[Masked], places: Places) -> Node:
    """Whether the mask is set at `places`. Elements under different masks do not pair off, so that is a fault."""
    first, *others = masked
    if any(
        (other.axes, len(other.view.lengths)) != (first.axes, len(first.view.lengths)) for other in others
    ):
        raise first.refusal
    flag, *flags = (
        arithmetic.truth(reader, arrays.element(reader, mask.at(places)))
        for mask in dict.fromkeys(m.mask for m in masked)
    )
    for other in flags:
        reader.check(
            ex.equal(flag, other),
            "two masks differ, so their elements do not pair off. Use one mask, or np.where",
        )
    return flag
