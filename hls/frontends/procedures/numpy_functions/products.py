"""Sums of products: `@`, `dot`, `einsum` and their kin."""

import functools
import re
from collections.abc import Hashable, Sequence

import numpy as np

from tilewright.hls.frontends.procedures import arrays, kinds, sizes
from tilewright.hls.frontends.procedures.kinds import Kind
from tilewright.hls.frontends.procedures.numpy_functions import elements, reducing, shapes
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Meaning
from tilewright.hls.frontends.procedures.views import FIRST, Places, View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.graph import Node

Labels = Sequence[Hashable]
"""A name for each axis. Axes of one name move together. Those named by negative numbers are broadcast."""


def _product(reader: Reader, places: Sequence[View], kind: Kind) -> Meaning:
    wide = np.float32 if kind is np.float16 and len(places) > 1 else kind
    factors: list[Meaning] = [arrays.cast(reader, arrays.element(reader, place), wide) for place in places]
    return functools.reduce(functools.partial(elements.on_elements, reader, np.multiply), factors)


def contracted(reader: Reader, operands: Sequence[tuple[View, Labels]], result: Labels, name: str) -> Meaning:
    """The product of the operands, summed over each label that `result` lacks."""
    kind = kinds.element_kind(np.result_type(*(view.kind for view, _ in operands)))
    problem = (
        f"{name}() cannot pair the shapes {' and '.join(sizes.shown(view.lengths) for view, _ in operands)}."
    )
    lengths: dict[Hashable, Node] = {}
    for view, labels in operands:
        for label, length in zip(labels, view.lengths, strict=True):
            stretches = name == "einsum" or (isinstance(label, int) and label < 0)
            if stretches and lengths.get(label, ex.TRUE) is ex.TRUE:
                lengths[label] = length
            elif not (stretches and length is ex.TRUE):
                lengths[label] = sizes.agreed(
                    reader, lengths.get(label, length), length, problem, "Transpose or slice one."
                )
    summed = [label for label in lengths if label not in result]

    def term(outer: Places, inner: Places) -> Meaning:
        at = dict(zip([*result, *summed], outer + inner, strict=True))
        places = [
            view.at(
                [FIRST if n is ex.TRUE else at[label] for label, n in zip(labels, view.lengths, strict=True)]
            )
            for view, labels in operands
        ]
        return _product(reader, places, kind)

    shape, over = (tuple(lengths[label] for label in labels) for labels in (result, summed))
    if not summed:
        return arrays.read(
            reader, arrays.tabulated(reader, shape, lambda places: term(places, ()), name, kind)
        )
    return reducing.reduction(reader, np.add, shape, over, term, kind, name)


def _leading(count: int) -> list[int]:
    return list(range(-count, 0))


def matmul(reader: Reader, x1: Meaning, x2: Meaning, /) -> Meaning:
    a, b = arrays.as_array(reader, x1), arrays.as_array(reader, x2)
    if not (a.lengths and b.lengths):
        raise Refusal("`@` needs an array on each side.", "Write * for a product with a number.")
    rows, columns, batches = (
        "i" * (len(a.lengths) > 1),
        "j" * (len(b.lengths) > 1),
        [len(v.lengths[:-2]) for v in (a, b)],
    )
    operands = [(a, [*_leading(batches[0]), *rows, "k"]), (b, [*_leading(batches[1]), "k", *columns])]
    return contracted(reader, operands, [*_leading(max(batches)), *rows, *columns], "matmul")


def tensordot(
    reader: Reader, a: Meaning, b: Meaning, axes: object = 2, *, name: str = "tensordot"
) -> Meaning:
    views = arrays.as_array(reader, a), arrays.as_array(reader, b)
    if not isinstance(axes, tuple | list):
        axes = _leading(count := sizes.constant(reader, axes, "axes")), list(range(count))
    ours, theirs = (
        sizes.axes_of(reader, each, len(view.lengths)) for each, view in zip(axes, views, strict=True)
    )
    if len(ours) != len(theirs):
        raise Refusal(f"{name}() needs as many axes of each operand.", "Name them in pairs.")
    first = [f"a{n}" for n in range(len(views[0].lengths))]
    second = [first[ours[theirs.index(n)]] if n in theirs else f"b{n}" for n in range(len(views[1].lengths))]
    result = [label for label in first + second if (label in first) != (label in second)]
    return contracted(reader, list(zip(views, (first, second), strict=True)), result, name)


def dot(reader: Reader, inner: bool, a: Meaning, b: Meaning) -> Meaning:
    """`np.dot`, or with `inner`, `np.inner`."""
    first, second = arrays.as_array(reader, a), arrays.as_array(reader, b)
    paired = (
        ([-1], [-1 if inner or len(second.lengths) == 1 else -2]) if first.lengths and second.lengths else 0
    )
    return tensordot(reader, first, second, paired, name="dot")


def vdot(reader: Reader, a: Meaning, b: Meaning, /) -> Meaning:
    first = shapes.in_a_row(reader, a)
    first = elements.of_arrays(reader, np.conjugate, first) if kinds.is_complex(first.kind) else first
    return matmul(reader, first, shapes.in_a_row(reader, b))


def outer_of(reader: Reader, ufunc: np.ufunc, a: Meaning, b: Meaning, /) -> Meaning:
    first, second = arrays.as_array(reader, a), arrays.as_array(reader, b)
    return elements.call_ufunc(
        reader, ufunc, first.permuted([*range(len(first.lengths)), *[None] * len(second.lengths)]), second
    )


def einsum(reader: Reader, subscripts: object, /, *operands: Meaning, optimize: object = False) -> Meaning:
    """`optimize` changes only the order of NumPy's own work."""
    views = [arrays.as_array(reader, operand) for operand in operands]
    if not isinstance(subscripts, str):
        raise Refusal("einsum() needs its subscripts as constant text.", 'Write "ij,jk->ik".')
    try:
        np.einsum(subscripts, *(np.ones((1,) * len(view.lengths)) for view in views))
    except ValueError as error:
        raise Refusal(f"NumPy refuses these subscripts: {error}.", "Give a letter for each axis.") from None
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")

    def labels(text: str, spare: int) -> list[Hashable]:
        return [
            each
            for part in re.findall(r"\.\.\.|\w", text)
            for each in (_leading(spare) if part == "..." else [part])
        ]

    texts = given.split(",")
    spares = [
        len(view.lengths) - len(text.replace("...", "")) for view, text in zip(views, texts, strict=True)
    ]
    wanted = (
        wanted if arrow else "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    )
    result, named = labels(wanted, max(spares)), list(map(labels, texts, spares))
    if len(views) == 1 and set(named[0]) == set(result):
        # NumPy gives a view.
        view = views[0]
        axes = [[n for n, own in enumerate(named[0]) if own == label] for label in result]
        lengths = [
            functools.reduce(
                lambda a, b: sizes.agreed(reader, a, b, "A diagonal needs axes of one length."),
                (view.lengths[n] for n in each),
            )
            for each in axes
        ]
        return arrays.read(reader, view.remapped(lengths, [dict.fromkeys(each, 1) for each in axes]))
    found = contracted(reader, list(zip(views, named, strict=True)), result, "einsum")
    if isinstance(found, View):
        found.buffer.in_c_order = False
    return found


def correlate(reader: Reader, flips: bool, a: Meaning, v: Meaning, mode: object) -> View:
    """With `flips`, it is `np.convolve`."""
    long, short = (shapes.at_least(reader, 1, each) for each in (a, v))
    if len(long.lengths) != 1 or len(short.lengths) != 1 or mode not in ("valid", "same", "full"):
        raise Refusal("This takes two arrays of one axis, and a mode.", 'Use "valid", "same" or "full".')
    kind = kinds.element_kind(np.result_type(long.kind, short.kind))
    if not flips and kinds.is_complex(short.kind):
        short = elements.of_arrays(reader, np.conjugate, short)
    if turned := long.lengths[0].high < short.lengths[0].low:
        long, short = short, long
    short, (count,), (taps,) = shapes.flip(reader, short) if flips else short, long.lengths, short.lengths
    reader.check(
        ex.and_(ex.less(0, taps), ex.less(taps, ex.add(count, 1))),
        "the second array is empty, or longer than the first",
    )
    spare = ex.sub(taps, 1)
    before, extra = {
        "valid": (FIRST, ex.sub(0, spare)),
        "same": (ex.shr(taps, 1), FIRST),
        "full": (spare, spare),
    }[str(mode)]

    def total(places: Places) -> Meaning:
        first = reader.named(ex.sub(places[0], before))
        start = reader.named(ex.select(ex.less(first, 0), ex.sub(0, first), 0))
        stop = (
            taps
            if mode == "valid"
            else reader.named(ex.select(ex.less(ex.sub(count, first), taps), ex.sub(count, first), taps))
        )

        def term(inner: Places) -> Meaning:
            return _product(reader, [long.at([ex.add(first, inner[0])]), short.at(inner)], kind)

        return reducing.fold(
            reader, np.add, [(start, stop, 1)], term, np.float32 if kind is np.float16 else kind, "correlate"
        )

    result = arrays.tabulated(
        reader,
        (sizes.at_most(reader, length := ex.add(count, extra), length.high),),
        total,
        "correlate",
        kind,
    )
    return shapes.flip(reader, result) if turned and not flips else result
