"""What a `for` can run over: a range, an array, a tuple, and `zip`, `enumerate` or `reversed` of those."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tilewright.hls.frontends.procedures import arithmetic, arrays, sizes
from tilewright.hls.frontends.procedures.kinds import Number, settled
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Items, Lazy, Masked, Meaning, Tokens
from tilewright.hls.frontends.procedures.views import View
from tilewright.hls.ir import expressions as ex

MOST_WRITTEN_OUT = 1024
"""The most items of a comprehension, or of a loop over a tuple."""
FEW = 16
"""A reduction, such as `sum` or `min`, of more items than this is a loop."""


def items_of(reader: Reader, value: object) -> Items:
    if isinstance(value, Items):
        return value
    if isinstance(value, View | np.ndarray) and (view := arrays.as_view(reader, value)).lengths:
        return Items(lambda: view.lengths[0], lambda place: arrays.read(reader, view.at([place])))
    if isinstance(value, range):
        return range_(reader, value.start, value.stop, value.step)
    if isinstance(value, tuple | list | bytes | str):
        return Items(lambda: ex.const(len(value)), lambda place: value[place.low], written_out=True)
    if isinstance(value, Masked):
        raise value.refusal
    if isinstance(value, Tokens):
        raise Refusal("A stream has no length.", "Loop over it with `for`, or take a token with next().")
    raise Refusal("A loop runs over a range, an array or a tuple.", "Use one of those.")


def sized(reader: Reader, value: object) -> Items:
    """`items_of`, for `len` and `reversed`, which Python does not allow on an iterator."""
    if (items := items_of(reader, value)).once:
        raise Refusal("An iterator has no length, and cannot be reversed.", "Make a list of it first.")
    return items


def listed(reader: Reader, value: object) -> Iterator[Meaning]:
    """Each item of something of a fixed length."""
    items = items_of(reader, value.expand() if isinstance(value, Lazy) and value.expand else value)
    if not (count := items.count()).is_const or count.low > MOST_WRITTEN_OUT:
        raise Refusal(f"This needs a fixed length of at most {MOST_WRITTEN_OUT:,}.", "Write a `for` loop.")
    return (settled(items.item(ex.const(place))) for place in range(count.low))


def are_few(items: Items) -> bool:
    return items.written_out or ((count := items.count()).is_const and count.low <= FEW)


def range_(reader: Reader, first: object, stop: object = None, step: object = 1, /) -> Items:
    given = [arithmetic.integer(reader, n) for n in ((0, first, 1) if stop is None else (first, stop, step))]
    start, end, stride = map(reader.named, given)
    reader.check(ex.inverse(ex.equal(stride, 0)), "the step of range() is 0")
    count = functools.partial(sizes.range_length, reader, start, end, stride)
    return Items(count, lambda place: Number(ex.add(start, ex.mul(place, stride))), (start, end, stride))


def zip_(reader: Reader, *parts: object, strict: object = False) -> Items:
    each = [items_of(reader, part) for part in parts]
    counts = [items.count() for items in each]
    lenient = ex.inverse(arithmetic.truth(reader, strict))
    for count in counts[1:]:
        reader.check(ex.or_(ex.equal(count, counts[0]), lenient), "zip() of different lengths")
    least = reader.named(arithmetic.integer(reader, arithmetic.best(reader, "lt", list(map(Number, counts)))))
    written_out = any(items.written_out for items in each)
    return Items(lambda: least, lambda at: tuple(i.item(at) for i in each), None, written_out, once=True)


def enumerate_(reader: Reader, iterable: object, start: object = 0) -> Items | Tokens:
    if isinstance(iterable, Tokens) and not iterable.numbered_from:
        return replace(iterable, numbered_from=arithmetic.integer(reader, start))
    items, first = items_of(reader, iterable), arithmetic.integer(reader, start)
    return replace(items, item=lambda at: (Number(ex.add(at, first)), items.item(at)), span=None, once=True)


def reversed_(reader: Reader, sequence: object, /) -> Items:
    items = sized(reader, sequence)
    count = items.count()
    last = ex.add(count, -1)
    return replace(
        items, count=lambda: count, item=lambda at: items.item(ex.sub(last, at)), span=None, once=True
    )


def unrolled(reader: Reader, items: object, by: object) -> Items:
    if not isinstance(by, int) or not 1 <= by <= 64:
        raise Refusal("`by` must be a constant from 1 to 64.", "Write unroll(range(n), by=4).")
    return replace(items_of(reader, items), unroll=by)
