"""Reductions along axes: sums, means, extremes and running totals."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tilewright.hls.frontends.procedures import arithmetic, arrays, kinds, nests, operators, sizes
from tilewright.hls.frontends.procedures.kinds import ComplexNumber, Kind, Number
from tilewright.hls.frontends.procedures.numpy_functions import elements, shapes
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Masked, Meaning, choose, element_kind_of
from tilewright.hls.frontends.procedures.views import FIRST, Places, View, count_of, strides_of, weighted
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Ordering
from tilewright.hls.ir.graph import Node, Range

Span = tuple[Node, Node, int]
_IDENTITIES: dict[np.ufunc, float] = {np.add: 0, np.multiply: 1, np.logical_or: False, np.logical_and: True}
_IDENTITIES |= {np.logical_xor: False, np.bitwise_or: 0, np.bitwise_xor: 0, np.bitwise_and: -1}
_EXTREMES: dict[np.ufunc, float] = {
    np.maximum: -math.inf,
    np.minimum: math.inf,
    np.fmax: math.nan,
    np.fmin: math.nan,
}


def _words(reader: Reader, value: Meaning, kind: Kind) -> list[Node]:
    number = arrays.cast(reader, value, kind)
    parts = (number.real, number.imag) if isinstance(number, ComplexNumber) else (number,)
    return [arrays.real(each).node for each in parts]


def _number(words: Sequence[Node], kind: Kind) -> Meaning:
    parts = [Number(word, kinds.real_kind(kind), issubclass(kind, np.integer)) for word in words]
    return ComplexNumber(*parts) if kinds.is_complex(kind) else parts[0]


def _range(kind: Kind) -> Range:
    type = kinds.type_of(kinds.real_kind(kind))
    return type.low, type.high


def _identity(ufunc: np.ufunc, kind: Kind) -> Meaning:
    if ufunc not in _EXTREMES or kinds.format_of(kinds.real_kind(kind)):
        return np.array((_IDENTITIES | _EXTREMES)[ufunc]).astype(kind)[()]
    return kind(_range(kind)[ufunc in (np.minimum, np.fmin)])


def fold(
    reader: Reader,
    ufunc: np.ufunc,
    spans: Sequence[Span],
    term: Callable[[Places], Meaning],
    kind: Kind,
    name: str,
) -> Meaning:
    """The terms, folded by `ufunc` in `kind`. The order of a sum or a product of floats is the compiler's."""
    is_free = ufunc in (np.add, np.multiply)
    exact_sum = ufunc is np.add and issubclass(kind, np.integer)

    def step(places: Places, totals: list[Node]) -> list[Node]:
        words = _words(reader, term(places), kind)
        # An integer sum is cut only at its end, so that its range is that of its terms times their count.
        if exact_sum:
            return [ex.add(*totals, *words)]
        if is_free and totals == [first for first, _ in starts]:
            return words
        return _words(
            reader, elements.on_elements(reader, ufunc, _number(totals, kind), _number(words, kind)), kind
        )

    starts = [
        (word, ex.UNBOUNDED if exact_sum else _range(kind))
        for word in _words(reader, _identity(ufunc, kind), kind)
    ]
    totals = nests.folded(reader, spans, starts, step, name, Ordering.REDUCE if is_free else Ordering.FOLD)
    if exact_sum:
        return Number(ex.wrap(totals[0], kinds.type_of(kind)), kind)
    return _number([operators.approximate(total) if is_free else total for total in totals], kind)


def reduction(
    reader: Reader,
    ufunc: np.ufunc,
    lengths: Places,
    over: Places,
    term: Callable[[Places, Places], Meaning],
    kind: Kind,
    name: str,
) -> Meaning:
    """For each place within `lengths`, the fold of the terms at each place within `over`."""
    wide = np.float32 if kind is np.float16 and ufunc in (np.add, np.multiply) else kind
    spans: list[Span] = [(FIRST, reader.named(length, "n"), 1) for length in over]

    def total(places: Places) -> Meaning:
        return arrays.cast(
            reader, fold(reader, ufunc, spans, lambda inner: term(places, inner), wide, name), kind
        )

    return arrays.tabulated(reader, lengths, total, name) if lengths else total(())


class _Over(NamedTuple):
    """An array with the axes to reduce last, and any mask. `order` has where `keepdims` puts the other axes."""

    view: View
    mask: View | None
    kept: int
    order: list[int | None]

    @property
    def lengths(self) -> Places:
        return self.view.lengths[: self.kept]

    @property
    def reduced(self) -> Places:
        return self.view.lengths[self.kept :]


def _over(reader: Reader, a: Meaning, axis: object, keepdims: object) -> _Over:
    view, masked = (a.view, a.axes) if isinstance(a, Masked) else (arrays.as_array(reader, a), range(0))
    # NumPy makes one axis of all that a mask covers.
    groups = [list(masked) if n in masked else [n] for n in range(len(view.lengths)) if n not in masked[1:]]
    named = sizes.axes_of(reader, axis, len(groups))
    axes = sorted(n for place in named for n in groups[place])
    if isinstance(a, Masked) and masked[0] not in axes:
        raise a.refusal
    others = [n for n in range(len(view.lengths)) if n not in axes]
    keeps = sizes.constant(reader, keepdims, "keepdims")
    order = [
        None if place in named else others.index(group[0])
        for place, group in enumerate(groups)
        if keeps or place not in named
    ]
    return _Over(
        view.permuted(others + axes),
        a.mask.permuted(others + axes) if isinstance(a, Masked) else None,
        len(others),
        order,
    )


def _shaped(reader: Reader, over: _Over, result: Meaning) -> Meaning:
    if None not in over.order and not isinstance(result, View):
        return result
    view = arrays.as_array(reader, result)
    view.buffer.in_c_order = over.view.remapped(over.lengths, [{n: 1} for n in range(over.kept)]).in_c_order
    return view.permuted(over.order)


def _folded(reader: Reader, ufunc: np.ufunc, over: _Over, kind: Kind, name: str) -> Meaning:
    def term(outer: Places, inner: Places) -> Meaning:
        item = arrays.cast(reader, arrays.element(reader, over.view.at(outer + inner)), kind)
        flag = (
            arithmetic.truth(reader, arrays.element(reader, over.mask.at(outer + inner)))
            if over.mask
            else ex.TRUE
        )
        return choose(flag, item, _identity(ufunc, kind)) if over.mask else item

    return reduction(reader, ufunc, over.lengths, over.reduced, term, kind, name)


def _count(reader: Reader, over: _Over) -> Number:
    """Of the terms of each result, as a Python integer."""
    if not over.mask:
        return Number(reader.named(count_of(over.reduced), "n"))
    first = over.mask.at([FIRST] * over.kept)
    return Number(arrays.real(_folded(reader, np.add, _Over(first, None, 0, []), np.int64, "count")).node)


def masked_length(reader: Reader, masked: Masked) -> Meaning:
    if masked.axes.start:
        return Number(masked.view.lengths[0])
    return _count(reader, _Over(mask := masked.mask.permuted(masked.axes), mask, 0, []))


def _needs_terms(reader: Reader, over: _Over, name: str) -> None:
    if not (count := _count(reader, over).node).high:
        raise Refusal(f"NumPy has no {name}() of no elements.", "Give it at least one.")
    reader.check(ex.less(0, count), f"{name}() of no elements")


def reduce(
    reader: Reader,
    ufunc: np.ufunc,
    array: Meaning,
    axis: object = 0,
    dtype: object = None,
    *,
    keepdims: object = False,
    initial: Meaning = None,
) -> Meaning:
    over = _over(reader, array, axis, keepdims)
    if ufunc not in _IDENTITIES | _EXTREMES or (ufunc in _EXTREMES and kinds.is_complex(over.view.kind)):
        raise Refusal(f"{ufunc.__name__}.reduce() has no hardware here.", "Write a loop.")
    kind = _kind(ufunc.reduce, over.view.kind, dtype)
    if ufunc in _EXTREMES and initial is None:
        _needs_terms(reader, over, ufunc.__name__)
    result = _folded(reader, ufunc, over, kind, ufunc.__name__.replace("add", "sum"))
    if initial is not None:
        result = elements.call_ufunc(reader, ufunc, arrays.cast(reader, initial, kind), result)
    return _shaped(reader, over, replace(result, wraps=False) if isinstance(result, Number) else result)


def _kind(function: Callable[..., np.generic | np.ndarray], kind: Kind, dtype: object) -> Kind:
    """Asks NumPy for the dtype of a reduction."""
    try:
        return kinds.element_kind(
            function(np.ones(1, kind), dtype=None if dtype is None else kinds.element_kind(dtype)).dtype
        )
    except TypeError:
        raise Refusal(
            f"This reduction does not take {kinds.name_of(kind)}.", "Convert with .astype() first."
        ) from None


def total(
    reader: Reader,
    ufunc: np.ufunc,
    a: Meaning,
    axis: object = None,
    dtype: object = None,
    *,
    keepdims: object = False,
    initial: Meaning = None,
) -> Meaning:
    return reduce(reader, ufunc, a, axis, dtype, keepdims=keepdims, initial=initial)


def extreme(
    reader: Reader,
    ufunc: np.ufunc,
    a: Meaning,
    axis: object = None,
    *,
    keepdims: object = False,
    initial: Meaning = None,
) -> Meaning:
    return reduce(reader, ufunc, a, axis, keepdims=keepdims, initial=initial)


def _mean(reader: Reader, over: _Over, kind: Kind, spare: Meaning = 0) -> Meaning:
    if not kinds.format_of(kinds.real_kind(kind)):
        raise Refusal("A mean in integers has no hardware.", "Leave dtype out, or write sum() // count.")
    count = arithmetic.best(reader, "gt", [arithmetic.binary(reader, "sub", _count(reader, over), spare), 0])
    wide = np.float32 if kind is np.float16 else kind
    whole = np.dtype(over.view.kind).kind in "biu" and kinds.type_of(over.view.kind).width <= 32
    sums = _folded(reader, np.add, over, np.int64 if whole else wide, "sum")
    count = arrays.cast(reader, count, kinds.real_kind(wide))

    def each(sum: Meaning) -> Meaning:
        return elements.about(
            reader,
            arrays.cast(
                reader, elements.on_elements(reader, np.divide, arrays.cast(reader, sum, wide), count), kind
            ),
        )

    return elements.mapped(reader, each, [sums], "mean")


def mean(
    reader: Reader, a: Meaning, axis: object = None, dtype: object = None, *, keepdims: object = False
) -> Meaning:
    over = _over(reader, a, axis, keepdims)
    return _shaped(reader, over, _mean(reader, over, _kind(np.mean, over.view.kind, dtype)))


def _squared(reader: Reader, value: Meaning) -> Meaning:
    if not isinstance(value, ComplexNumber):
        return elements.on_elements(reader, np.square, value)
    return elements.on_elements(reader, np.add, _squared(reader, value.real), _squared(reader, value.imag))


def spread(
    reader: Reader,
    root: bool,
    a: Meaning,
    axis: object = None,
    dtype: object = None,
    *,
    ddof: Meaning = 0,
    keepdims: object = False,
) -> Meaning:
    """`np.var`, or with `root`, `np.std`."""
    over = _over(reader, a, axis, keepdims)
    centre = arrays.as_array(reader, _mean(reader, over, _kind(np.mean, over.view.kind, dtype)))
    centre = centre.permuted([*range(over.kept), *[None] * len(over.reduced)])
    squares = elements.mapped(
        reader,
        lambda *pair: _squared(reader, elements.on_elements(reader, np.subtract, *pair)),
        [over.view, centre],
        "square",
    )
    result = _mean(
        reader,
        over._replace(view=arrays.as_array(reader, squares)),
        _kind(np.var, over.view.kind, dtype),
        ddof,
    )
    return _shaped(reader, over, elements.call_ufunc(reader, np.sqrt, result) if root else result)


def norm(
    reader: Reader, x: Meaning, ord: object = None, axis: object = None, keepdims: object = False
) -> Meaning:
    x = x if isinstance(x, Masked) else arrays.as_array(reader, x)
    if not kinds.format_of(kinds.real_kind(element_kind_of(x))):
        x = elements.mapped(reader, lambda each: arrays.cast(reader, each, np.float64), [x], "astype")
    axes = len(_over(reader, x, axis, keepdims).reduced)
    if ord is None or ord == ("fro" if axes == 2 else 2 if axes == 1 else None):
        squares = elements.mapped(reader, lambda each: _squared(reader, each), [x], "square")
        return elements.call_ufunc(reader, np.sqrt, total(reader, np.add, squares, axis, keepdims=keepdims))
    if axes != 1 or ord not in (1, math.inf, -math.inf):
        raise Refusal(
            f"This norm of order {ord} has no hardware.",
            "Use 1, 2 or np.inf along one axis, or 'fro' along two.",
        )
    ufunc = np.add if ord == 1 else np.maximum if ord == math.inf else np.minimum
    return reduce(reader, ufunc, elements.call_ufunc(reader, np.absolute, x), axis, keepdims=keepdims)


def place_of(
    reader: Reader, better: str, a: Meaning, axis: object = None, *, keepdims: object = False
) -> Meaning:
    """`np.argmax` if `better` is "gt", and `np.argmin` if it is "lt". The first NaN wins."""
    if isinstance(axis, tuple) or kinds.is_complex((view := arrays.as_array(reader, a)).kind):
        raise Refusal("This takes real numbers, and one axis or None.", "Reshape first, or take abs().")
    over, kind, name = (
        _over(reader, view, axis, keepdims),
        view.kind,
        "argmax" if better == "gt" else "argmin",
    )
    _needs_terms(reader, over, name)

    def search(outer: Places) -> Meaning:
        def step(inner: Places, totals: list[Node]) -> list[Node]:
            item, best = arrays.element(reader, over.view.at(outer + inner)), Number(totals[0], kind)
            takes = arithmetic.holds(reader, better, item, best)
            if best.node.format:
                takes = ex.or_(
                    takes,
                    ex.and_(
                        arithmetic.holds(reader, "ne", item, item), arithmetic.holds(reader, "eq", best, best)
                    ),
                )
            news = (*_words(reader, item, kind), weighted(inner, strides_of(over.reduced)))
            takes = reader.named(takes)
            return [ex.select(takes, *pair) for pair in zip(news, totals, strict=True)]

        worst = _words(reader, _identity(np.maximum if better == "gt" else np.minimum, kind), kind)[0]
        starts = [(worst, _range(kind)), (FIRST, (0, max(count_of(over.reduced).high - 1, 1)))]
        spans = [(FIRST, reader.named(length, "n"), 1) for length in over.reduced]
        return Number(nests.folded(reader, spans, starts, step, name, Ordering.FOLD)[1], np.int64)

    return _shaped(
        reader, over, arrays.tabulated(reader, over.lengths, search, name) if over.kept else search(())
    )


def accumulate(
    reader: Reader, ufunc: np.ufunc, array: Meaning, axis: object = 0, dtype: object = None
) -> View:
    """Each running total, in order."""
    view = arrays.as_array(reader, array)
    view, axis = (shapes.in_a_row(reader, view), 0) if axis is None else (view, axis)
    if ufunc not in _IDENTITIES | _EXTREMES:
        raise Refusal(f"{ufunc.__name__}.accumulate() has no hardware.", "Write a loop.")
    along, kind = sizes.axis_of(reader, axis, len(view.lengths)), _kind(ufunc.accumulate, view.kind, dtype)
    result, order = (
        arrays.new(reader, view.lengths, kind),
        [*(n for n in range(len(view.lengths)) if n != along), along],
    )
    source, target, result.buffer.in_c_order = view.permuted(order), result.permuted(order), view.in_c_order
    # Minus zero leaves every float as it is.
    first = -kind(0) if ufunc is np.add and issubclass(kind, np.inexact) else _identity(ufunc, kind)
    with nests.loops(reader, source.lengths[:-1], "accumulate") as outer:

        def step(inner: Places, totals: list[Node]) -> list[Node]:
            item = arrays.cast(reader, arrays.element(reader, source.at(outer + inner)), kind)
            words = list(
                map(
                    reader.named,
                    _words(reader, elements.on_elements(reader, ufunc, _number(totals, kind), item), kind),
                )
            )
            arrays.store(reader, target.at(outer + inner), _number(words, kind))
            return words

        starts = [(word, _range(kind)) for word in _words(reader, first, kind)]
        nests.folded(
            reader,
            [(FIRST, reader.named(source.lengths[-1]), 1)],
            starts,
            step,
            "accumulate",
            Ordering.SEQUENCE,
        )
    return result
