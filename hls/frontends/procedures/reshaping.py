"""`reshape`, which gives a view wherever NumPy does.

Splitting an axis keeps subscripts affine, and merging axes does not. So a buffer whose axes are merged anywhere
becomes a buffer of one axis everywhere.
"""

import functools
import itertools
import operator
from dataclasses import replace

from tilewright.hls.frontends.procedures import arrays, nests, sizes
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.views import (
    Places,
    Strided,
    UserBuffer,
    View,
    count_of,
    strides_of,
    weighted,
)
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.graph import Node

_MAY_BE_A_VIEW = "NumPy may or may not share it with the result of a reshape"


def _alias(reader: Reader, buffer: UserBuffer) -> UserBuffer:
    if buffer.base or len(buffer.shape) == 1:
        return buffer
    size = functools.reduce(operator.mul, buffer.shape, 1)
    return reader.flats.setdefault(
        buffer, replace(buffer, shape=(size,), given_shape=buffer.shape, base=buffer)
    )


def _offset(buffer: form.Buffer, subscripts: Places) -> Places:
    return (weighted(subscripts, strides_of(list(map(ex.of_size, buffer.shape)))),)


def _flat(reader: Reader, view: View) -> View:
    parts = (
        Strided(_alias(reader, b), _offset(b, origin), tuple(_offset(b, s) for s in steps))
        for b, origin, steps in view.parts
    )
    return replace(view, parts=tuple(parts))


def _regrouped(reader: Reader, view: View, lengths: Places) -> View | None:
    """The view with these lengths, if each run of axes that is merged steps evenly through the buffer's subscripts."""
    old = [axis for axis, length in enumerate(view.lengths) if length is not ex.TRUE]
    new = [axis for axis, length in enumerate(lengths) if length is not ex.TRUE]
    axes: list[dict[int, Node | int]] = [{} for _ in lengths]
    while old and new:
        ours, theirs = [old.pop(0)], [new.pop(0)]
        while not sizes.are_equal(
            reader,
            a := count_of([view.lengths[n] for n in ours]),
            b := count_of([lengths[n] for n in theirs]),
        ):
            if not (old or new):
                break
            (ours if (a.high < b.high and old) or not new else theirs).append(
                (old if (a.high < b.high and old) or not new else new).pop(0)
            )
        for outer, inner in itertools.pairwise(ours):
            pairs = (
                pair for part in view.parts for pair in zip(part.steps[outer], part.steps[inner], strict=True)
            )
            if not all(
                sizes.are_equal(reader, long, ex.mul(short, view.lengths[inner])) for long, short in pairs
            ):
                return None
        for axis, stride in zip(theirs, strides_of([lengths[n] for n in theirs]), strict=True):
            axes[axis] = {ours[-1]: stride}
    return view.remapped(lengths, axes)


def in_one_axis(reader: Reader, view: View) -> View:
    """A copy."""
    copy = arrays.new(reader, (reader.named(count_of(view.lengths), "n"),), view.kind)
    with nests.loops(reader, view.lengths, "reshape") as places:
        arrays.store(
            reader,
            copy.at([weighted(places, strides_of(view.lengths))]),
            arrays.element(reader, view.at(places)),
        )
    return copy


def in_a_row(reader: Reader, view: View) -> View:
    """The elements in C order along one axis, to be read at once."""
    lengths = (reader.named(count_of(view.lengths), "n"),)
    return _regrouped(reader, view, lengths) or in_one_axis(reader, view)


def reshaped(reader: Reader, view: View, lengths: Places, *, contiguous: bool = False) -> View:
    """With `contiguous`, as for `ravel`, elements that are not next to each other are copied."""
    problem = f"An array of {sizes.shown(view.lengths)} cannot take the shape {sizes.shown(lengths)}."
    sizes.agreed(reader, count_of(view.lengths), count_of(lengths), problem, "Keep the count of elements.")
    merges = sum(length is not ex.TRUE for length in view.lengths) > 1
    found = _regrouped(reader, view, lengths)
    sure = found and not (merges and contiguous and not all(buffer.in_c_order for buffer in view.buffers))
    if not found and all(buffer.in_c_order for buffer in view.buffers):
        sure = found = _regrouped(reader, _flat(reader, view), lengths)
    unit = ex.const(1 + view.buffer.is_complex) if view.kind is view.buffer.kind else ex.TRUE
    if (
        found
        and sure
        and (
            not contiguous
            or lengths == (ex.TRUE,)
            or all(_offset(p.buffer, p.steps[0]) == (unit,) for p in found.parts)
        )
    ):
        return found
    copy = in_one_axis(reader, view).remapped(lengths, [{0: stride} for stride in strides_of(lengths)])
    # Where our layout is not NumPy's, we cannot tell whether a store to one would show in the other.
    if (
        all(buffer.in_c_order for buffer in view.buffers)
        and all(length.is_const for length in view.lengths)
        and len(view.parts) == 1
    ):
        return copy
    reader.frozen |= dict.fromkeys(view.buffers, _MAY_BE_A_VIEW)
    return replace(copy, read_only=_MAY_BE_A_VIEW)


def flattened(reader: Reader, program: form.Program) -> form.Program:
    """`program` with one buffer for each that has an alias in use."""
    used = {
        buffer.base: buffer for buffer in program.buffers if isinstance(buffer, UserBuffer) and buffer.base
    }
    for base, alias in used.items():
        alias.name, alias.type, alias.given_shape = base.name, base.type, base.port_shape

    def flat(each: form.Statement) -> form.Body | None:
        is_base = isinstance(each, form.Element) and each.buffer in used
        return (
            [replace(each, subscripts=_offset(each.buffer, each.subscripts))]
            if isinstance(each, form.Element) and is_base
            else None
        )

    return form.renamed(replace(program, body=form.rewritten(program.body, flat)), used) if used else program
