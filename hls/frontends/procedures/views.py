"""Arrays as a procedure sees them: subscripts, slices, copies and fills."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tilewright.hls.frontends.procedures.arithmetic import Arithmetic
from tilewright.hls.frontends.procedures.kinds import (
    FLAGS,
    Either,
    Kind,
    Number,
    constant_of,
    is_number,
    is_numpy,
    kind_of,
    kinds_of,
    type_of,
)
from tilewright.hls.frontends.procedures.operators import divided
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import (
    Buffer,
    Fill,
    For,
    If,
    Load,
    Store,
    outgrew,
)
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.symbolic import Traceable
from tilewright.hls.values.types import Signed, Type

MOST_BITS = 1 << 26
FIRST = ex.const(0)
LIST_ITEM = Signed(64)


@dataclass(eq=False)
class UserArray(Buffer):
    """A buffer, with what Python makes of its elements."""

    kind: Kind = int
    is_list: bool = False
    """Whether it is a Python list of integers, each of which keeps its own kind."""


@dataclass(frozen=True)
class Span:
    """One axis of an array, as a view has it. Without a `length` it is subscripted away."""

    start: Node
    step: int = 1
    length: Node | None = None


@dataclass(frozen=True)
class View:
    array: UserArray
    spans: tuple[Span, ...]
    others: tuple[UserArray, ...] = ()
    """Arrays of the same shape and type that it may be a view of instead, as when two names swap."""
    which: Node = FIRST
    """Its place in `arrays`."""

    @property
    def arrays(self) -> tuple[UserArray, ...]:
        return self.array, *self.others

    def place_among(self, arrays: Sequence[UserArray]) -> Node:
        """`which`, for a list of arrays that includes its own."""
        places = [arrays.index(array) for array in self.arrays]
        if places == list(range(len(places))):
            return self.which
        return self.one_of(list(map(ex.const, places)))

    def one_of(self, terms: Sequence[Node]) -> Node:
        """Of a term for each of `arrays`, that for the one that this is a view of."""
        chosen = terms[0]
        for place, term in enumerate(terms[1:], 1):
            chosen = ex.select(ex.equal(self.which, place), term, chosen)
        return chosen

    @classmethod
    def of(cls, array: UserArray) -> View:
        return cls(array, tuple(Span(FIRST, 1, ex.const(size)) for size in array.sizes))

    @property
    def lengths(self) -> list[Node]:
        return [span.length for span in self.spans if span.length]

    @property
    def subscripts(self) -> tuple[Node, ...]:
        return tuple(span.start for span in self.spans)

    @property
    def shape(self) -> tuple[Traceable, ...]:
        return tuple(constant_of(Number(length)) for length in self.lengths)

    @property
    def is_whole(self) -> bool:
        return self == View.of(self.array)


def moved_alike(values: Sequence[Traceable]) -> bool:
    """Whether these are views that differ only in where they start, and in which of some like arrays."""
    if not all(isinstance(value, View) for value in values):
        return False
    kinds = {(view.array.shape, view.array.kind, view.array.is_list) for view in values}
    return len(kinds) == len({tuple((span.step, span.length) for span in view.spans) for view in values}) == 1


def any_of(views: Sequence[View], new: Callable[[list[Node]], Node]) -> View:
    """One view for several that are `moved_alike`. `new` makes a variable of the terms in which they differ."""
    spans = []
    for along in zip(*(view.spans for view in views), strict=True):
        start = None if len(set(along)) == 1 else new([span.start for span in along])
        spans.append(replace(along[0], start=start) if start else along[0])
    arrays = list(dict.fromkeys(array for view in views for array in view.arrays))
    places = [view.place_among(arrays) for view in views]
    return View(
        arrays[0], tuple(spans), tuple(arrays[1:]), new(places) if len(set(places)) > 1 else places[0]
    )


class Arrays(Arithmetic):
    """Emits what reads and writes arrays."""

    made: list[UserArray]
    list_kinds: list[tuple[Kind, bool]]
    """Each kind that is stored in any list, and whether it wraps. An item's low bits hold its place here."""

    def element_kind(self, dtype: Traceable) -> Kind:
        try:
            dtype = np.dtype(dtype)
        except (TypeError, ValueError):
            raise self.refuse(
                "This is not one of NumPy's types.", "Write np.int32 or one of its kin."
            ) from None
        if dtype.kind not in "biuf" or dtype.itemsize > 8:
            raise self.refuse(
                f"An array of {dtype} has no hardware.", "Use integers or floats of up to 64 bits."
            )
        return np.dtype(f"{dtype.kind}{dtype.itemsize}").type

    def dtype_of(self, view: View) -> Kind:
        """What NumPy makes of its elements."""
        if view.array.is_list and len(self.list_kinds) > 1:
            raise self.refuse("The dtype of this list depends on what was stored in it.", "Give a dtype.")
        return self.element_kind(view.array.kind)

    def new_list(self, shape: Traceable) -> View:
        view = self.new_array(shape, int, type=Signed(LIST_ITEM.width + self._tag_bits))
        view.array.is_list = True
        return view

    @property
    def _tag_bits(self) -> int:
        return (len(self.list_kinds) - 1).bit_length()

    def new_array(self, shape: Traceable, kind: Kind, name: str = "array", type: Type | None = None) -> View:
        """`type` holds its elements, if that is not the kind's own."""
        type = type or type_of(kind)
        sizes = [constant_of(size) for size in (shape if isinstance(shape, tuple | list) else [shape])]
        if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
            raise self.refuse(
                "An array needs a fixed shape, with no size below 1.",
                "Make it as large as it may need to be.",
            )
        array = UserArray(name, type, tuple(map(int, sizes)), self.line, kind=kind)
        if array.size * type.width > MOST_BITS:
            raise self.refuse(
                f"This array has {array.size * type.width:,} bits, and one on chip may have {MOST_BITS:,}.",
                "Split the work into several jobs, or use @loop_nest, which tiles.",
            )
        self.made.append(array)
        return View.of(array)

    def as_view(self, value: Traceable, kind: Kind | None = None) -> View:
        """A constant array becomes a ROM. `kind` is that of its items, if they are not an array's."""
        if isinstance(value, View):
            return value
        if isinstance(value, np.ma.MaskedArray | np.matrix):
            raise self.refuse(f"A {type(value).__name__} has no hardware.", "Use a plain array.")
        if (id(value), kind) not in self.roms:
            contents = np.array(value)
            own = self.element_kind(contents.dtype)
            view = self.new_array(contents.shape, kind or own, "rom", type_of(own))
            view.array.contents = contents.astype(own).ravel()
            self.roms[id(value), kind] = value, view
        return self.roms[id(value), kind][1]

    roms: dict[tuple[int, Kind | None], tuple[object, View]]

    def position(self, index: Traceable, length: Node) -> Node:
        """A checked subscript, as it counts from the start."""
        at = self.named(self.integer(index))
        self.check(
            ex.and_(ex.inverse(ex.less(at, ex.sub(0, length))), ex.less(at, length)), "subscript out of range"
        )
        word = Type.holding(0, max(length.high - 1, 0))
        # Cutting a negative subscript to the bits of a power of two already adds the length.
        if not length.is_const or length.low != word.high + 1:
            at = ex.select(ex.less(at, 0), ex.add(at, length), at)
        return ex.wrap(at, word)

    def subscripted(self, view: View, key: Traceable) -> View:
        keys = list(key) if isinstance(key, tuple) else [key]
        if view.array.is_list and isinstance(key, tuple | slice):
            raise self.refuse(
                "A list that changes takes one integer as a subscript.", "Use an array, as from np.zeros()."
            )
        if is_numpy(view.array.kind) and any(
            is_number(each) and set(kinds_of(each)) & set(FLAGS) for each in keys
        ):
            raise self.refuse("NumPy takes a flag in a subscript for a mask.", "Convert it with int().")
        if dots := [n for n, each in enumerate(keys) if each is Ellipsis]:
            keys[dots[0] : dots[0] + 1] = [slice(None)] * (len(view.lengths) - len(keys) + 1)
        if len(keys) > len(view.lengths):
            raise self.refuse(
                f"This has {len(keys)} subscripts, for {len(view.lengths)} axes.", "Give one for each axis."
            )
        spans = []
        for span in view.spans:
            if not span.length or not keys:
                spans.append(span)
            elif isinstance(each := keys.pop(0), slice):
                first, step, length = self.sliced(each, span.length)
                start = ex.add(span.start, ex.mul(first, span.step))
                spans.append(Span(start, step * span.step, length))
            else:
                spans.append(Span(ex.add(span.start, ex.mul(self.position(each, span.length), span.step))))
        return replace(view, spans=tuple(spans))

    def sliced(self, key: slice, length: Node) -> tuple[Node, int, Node]:
        """The first place, the step and the count, with the ends clipped as Python clips them."""
        step = constant_of(1 if key.step is None else key.step)
        if not isinstance(step, int | np.integer) or not step:
            raise self.refuse("A slice needs a constant step that is not 0.", "Write a loop.")
        least, most = ex.const(-int(step < 0)), ex.add(length, -int(step < 0))

        def end(given: Traceable, default: Node) -> Node:
            if given is None:
                return default
            at = self.integer(given)
            at = ex.select(ex.less(at, 0), ex.add(at, length), at)
            return self.named(ex.select(ex.less(at, least), least, ex.select(ex.less(most, at), most, at)))

        first, stop = end(key.start, least if step > 0 else most), end(key.stop, most if step > 0 else least)
        return first, int(step), self.count(first, stop, int(step))

    def count(self, first: Node, stop: Node, step: int) -> Node:
        """The length of a range."""
        reach = self.difference(stop, first) if step > 0 else self.difference(first, stop)
        count = divided(ex.add(reach, abs(step) - 1), ex.const(abs(step)), remainder=False)
        return self.named(ex.select(ex.less(count, 0), 0, count))

    def row(self, view: View, place: Node) -> View:
        """`view[place]`, for a place that is known to be in range."""
        n, span = next((n, span) for n, span in enumerate(view.spans) if span.length)
        start = ex.add(span.start, ex.mul(place, span.step))
        return replace(view, spans=(*view.spans[:n], Span(start), *view.spans[n + 1 :]))

    def read(self, view: View) -> Traceable:
        """The element, if that is all that is left of the view."""
        array = view.array
        if view.lengths:
            return view
        if not view.others and array.contents is not None and all(at.is_const for at in view.subscripts):
            item = array.contents.reshape(array.sizes)[
                tuple(at.low % size for at, size in zip(view.subscripts, array.sizes, strict=True))
            ]
            return Number(ex.const(item, array.format), array.kind)
        targets = {each: each.element() for each in view.arrays}
        for each, target in targets.items():
            self.body.append(Load(each, view.subscripts, self.line, target, which=view.which))
        word = view.one_of(list(targets.values()))
        if not array.is_list or not self._tag_bits:
            return Number(word, array.kind)
        tag, item = ex.and_(word, (1 << self._tag_bits) - 1), ex.shr(word, self._tag_bits)
        kinds = [(ex.equal(tag, n), Number(item, *each)) for n, each in enumerate(self.list_kinds)]
        return self.by_kind(lambda number: number, Either(tuple(kinds)))

    def stored(self, value: Traceable, array: UserArray) -> Node:
        if array.is_list:
            return self.term_by_kind(self._list_item, value)
        return self.converted(value, array.kind).term

    def _list_item(self, number: Number) -> Node:
        if number.term.format:
            raise self.refuse("A list that changes holds only integers.", "Use an array, as from np.zeros().")
        if (kind := number.sort) not in self.list_kinds:
            self.list_kinds.append(kind)
        self.check(
            ex.fits(item := self.named(self.seen(number).word), LIST_ITEM),
            f"an item of a list outgrew its {LIST_ITEM}. Mask it, or use an array of np.uint64",
        )
        item = ex.shl(ex.wrap(item, LIST_ITEM), self._tag_bits)
        return ex.or_(item, self.list_kinds.index(kind))

    def write(self, view: View, value: Traceable) -> None:
        array = view.array
        if any(each.contents is not None for each in view.arrays):
            raise self.refuse(
                "A global array is a constant, as is one worked out from constants.",
                "Write to a .copy() of it.",
            )
        if not view.lengths:
            term = self.stored(value, array)
            for place, each in enumerate(view.arrays):
                store = Store(each, view.subscripts, self.line, term, which=view.which)
                self.body.append(If(ex.equal(view.which, place), [store]) if view.others else store)
        elif is_number(value):
            value = Number(self.named(self.stored(value, array)), array.kind)
            self.each(view.lengths[0], lambda place: self.write(self.row(view, place), value), "fill")
        elif isinstance(value, tuple | list):
            if any(_overlap(leaf, view) for leaf in leaves(value)):
                raise self.refuse(
                    "NumPy stores these rows one by one, and so may overwrite a row before it reads it.",
                    "Write np.array([...]) round them, which copies them first.",
                )
            self._write_items(view, value)
        elif isinstance(value, View | np.ndarray):
            source = self.as_view(value)
            self._copy(view, self.copied(source) if _overlap(source, view) else source)
        else:
            self.options(value)

    def shape_of(self, value: Traceable) -> tuple[Traceable, ...]:
        """Of an array, or of the one that nested lists would make."""
        if not isinstance(value, tuple | list):
            return getattr(value, "shape", ())
        if len(shapes := {self.shape_of(item) for item in value}) > 1:
            raise self.refuse("These rows may differ in length.", "Give each the same fixed length.")
        return (len(value), *next(iter(shapes), ()))

    def _write_items(self, view: View, items: Sequence[Traceable]) -> None:
        if len(self.shape_of(items)) < len(view.lengths):
            self.each(view.lengths[0], lambda place: self.write(self.row(view, place), items), "fill")
        elif len(items) == 1:
            self.each(view.lengths[0], lambda place: self.write(self.row(view, place), items[0]), "fill")
        else:
            self.check(ex.equal(view.lengths[0], len(items)), "the shapes differ")
            for place, item in enumerate(items):
                self.write(self.row(view, ex.const(place)), item)

    def _copy(self, view: View, source: View, *, exact: bool = False) -> None:
        """With `exact`, an integer that `view` cannot hold is a fault."""
        if not source.lengths:
            array, item = view.array, self.read(source)
            if exact and not array.format:
                term = self.term_by_kind(self.truncated, item)
                self.check(ex.fits(term, array.type), outgrew(array.name, array.type))
                item = Number(ex.wrap(term, array.type), array.kind)
            elif is_numpy(source.array.kind) and not array.is_list:
                # One array is cast to another's dtype, where the items of a list are stored one by one.
                item = self.converted(item, array.kind, cast=True)
            self.write(view, item)
            return
        spare = len(view.lengths) - len(source.lengths)
        if not spare and source.lengths[0] is ex.const(1):
            self._copy(view, self.row(source, ex.const(0)), exact=exact)
            return
        if spare < 0 or (not spare and not (same := ex.equal(view.lengths[0], source.lengths[0])).high):
            raise self.refuse(
                f"A shape of {source.shape} is stored in one of {view.shape}.", "Make the two the same."
            )
        if not spare:
            self.check(same, "the shapes differ")
        count = source.lengths[0] if not spare and source.lengths[0].is_const else view.lengths[0]
        self.each(
            count,
            lambda at: self._copy(self.row(view, at), source if spare else self.row(source, at), exact=exact),
            "copy",
        )

    def copied(self, source: View, kind: Kind | None = None) -> View:
        """A new array. Where the lengths depend on data, it is as large as they may be."""
        sizes = [size for span, size in zip(source.spans, source.array.sizes, strict=True) if span.length]
        shape = [max(min(length.high, size), 1) for length, size in zip(source.lengths, sizes, strict=True)]
        array = self.new_array(shape, kind or self.dtype_of(source)).array
        view = View(array, tuple(Span(FIRST, 1, length) for length in source.lengths))
        self._copy(view, source)
        return view

    def fill(self, view: View, value: Traceable) -> None:
        """A whole new array."""
        self.body.append(Fill(view.array, self.named(self.stored(value, view.array)), self.line))

    def each(self, count: Node, emit: Callable[[Node], None], name: str) -> None:
        """A loop that no variable of the user's goes round."""
        if count.high > 0:
            counter = ex.variable(name, (0, count.high - 1))
            with self.inside(For(name=name, line=self.line, counter=counter, stop=count)):
                emit(counter)

    def picked(self, items: Sequence[Traceable], index: Traceable) -> Traceable:
        """An item of a tuple or a list, by a subscript that depends on data."""
        if kind := _one_kind(items):
            item = self.read(self.subscripted(self.as_view(items, kind), Number(self.integer(index))))
            return replace(item, wraps=issubclass(kind, np.integer)) if isinstance(item, Number) else item
        at, picked = self.position(index, ex.const(len(items))), items[0]
        for place, item in enumerate(items[1:], 1):
            picked = self.choose(ex.equal(at, place), item, picked)
        return picked


def _overlap(value: Traceable, target: View) -> bool:
    return isinstance(value, View) and bool(set(value.arrays) & set(target.arrays))


def leaves(value: Traceable) -> list[Traceable]:
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, tuple | list) else [value]


def _one_kind(items: Sequence[Traceable]) -> Kind | None:
    """The kind of the constants in nested tuples or lists, if they have one, and an array holds them as they are."""
    if not all(is_number(leaf) and not isinstance(leaf, Number | Either) for leaf in leaves(items)):
        return None
    kinds, table = {kind_of(leaf) for leaf in leaves(items)}, np.array(items, object)
    if len(kinds) != 1 or table.size != len(leaves(items)) or not is_number(table.flat[0]):
        return None
    return kind if np.array(items).dtype.kind == np.dtype(kind := kinds.pop()).kind else None
