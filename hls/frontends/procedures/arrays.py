"""Makes arrays, and reads and writes them: subscripts, slices, copies and fills."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tilewright.hls.frontends.procedures import arithmetic, constants, kinds, operators
from tilewright.hls.frontends.procedures.kinds import Either, Kind, Number, constant_of, is_number
from tilewright.hls.frontends.procedures.refusals import Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Meaning, choose, is_known, leaves, shape_of
from tilewright.hls.frontends.procedures.views import FIRST, Span, UserBuffer, View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Fill, For, If, Load, Store, outgrew
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.types import Signed, Type

MOST_BITS = 1 << 26
LIST_ITEM = Signed(64)


def new(reader: Reader, shape: object, kind: Kind, name: str = "array", type: Type | None = None) -> View:
    """An array in a new buffer. `type` holds its elements, if that is not the kind's own type."""
    type = type or kinds.type_of(kind)
    sizes = [constant_of(size) for size in (shape if isinstance(shape, tuple | list) else [shape])]
    if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        raise Refusal(
            "An array needs a fixed shape, with no size below 1.", "Make it as large as it may need to be."
        )
    buffer = UserBuffer(name, type, tuple(map(int, sizes)), reader.line, kind=kind)
    if buffer.size * type.width > MOST_BITS:
        raise Refusal(
            f"This array has {buffer.size * type.width:,} bits, and one on chip may have {MOST_BITS:,}.",
            "Split the work into several jobs, or use @loop_nest, which tiles.",
        )
    reader.buffers.append(buffer)
    return View.of(buffer)


def new_list(reader: Reader, shape: object) -> View:
    view = new(reader, shape, int, type=Signed(LIST_ITEM.width + _tag_bits(reader)))
    view.buffer.is_list = True
    return view


def _tag_bits(reader: Reader) -> int:
    return (len(reader.list_kinds) - 1).bit_length()


def as_view(reader: Reader, value: object, kind: Kind | None = None) -> View:
    """A constant array becomes a ROM. For a tuple or a list, `kind` is the kind of its items."""
    if isinstance(value, View):
        return value
    if isinstance(value, np.ma.MaskedArray | np.matrix):
        raise Refusal(f"A {type(value).__name__} has no hardware.", "Use a plain array.")
    if (id(value), kind) not in reader.roms:
        contents = np.array(value)
        own = kinds.element_kind(contents.dtype)
        view = new(reader, contents.shape, kind or own, "rom", kinds.type_of(own))
        view.buffer.contents = contents.astype(own).ravel()
        reader.roms[id(value), kind] = value, view
    return reader.roms[id(value), kind][1]


def dtype_of(reader: Reader, *items: object) -> Kind:
    """The dtype that NumPy gives an array of these numbers or rows."""

    def possible(item: object) -> frozenset[Kind]:
        if not isinstance(item, View | np.ndarray):
            return frozenset(kinds.kinds_of(item))
        if (buffer := as_view(reader, item).buffer).is_list and len(reader.list_kinds) > 1:
            raise Refusal("The dtype of this list depends on what was stored in it.", "Give a dtype.")
        return frozenset([buffer.kind])

    cases = itertools.product(*set(map(possible, items)))
    if len(found := {np.array([kind(1) for kind in case]).dtype for case in cases}) > 1:
        raise Refusal("The dtype of this array would depend on the data.", "Give a dtype.")
    return kinds.element_kind(found.pop())


def array(reader: Reader, object: Meaning, dtype: object = None) -> View:
    """`np.array`."""
    kind = None if dtype is None else kinds.element_kind(dtype)
    if is_known(known := constant_of(object)) and not isinstance(object, np.ndarray):
        object = constants.computed(reader, np.array, known, kind)
    if isinstance(object, View | np.ndarray):
        return _copied(reader, as_view(reader, object), kind)
    view = new(reader, shape_of(object), kind := kind or dtype_of(reader, *leaves(object)))
    write(reader, view, object if view.lengths else arithmetic.converted(reader, object, kind, cast=True))
    return view


def _position(reader: Reader, index: object, length: Node) -> Node:
    """Checks a subscript, which may be negative, and gives its place counted from the start."""
    at = reader.named(arithmetic.integer(reader, index))
    inside = ex.and_(ex.inverse(ex.less(at, ex.sub(0, length))), ex.less(at, length))
    reader.check(inside, "subscript out of range")
    word = Type.holding(0, max(length.high - 1, 0))
    # Cutting a negative subscript to the bits of a power of two already adds the length.
    if not length.is_const or length.low != word.high + 1:
        at = ex.select(ex.less(at, 0), ex.add(at, length), at)
    return ex.wrap(at, word)


def subscripted(reader: Reader, view: View, key: object) -> View:
    keys = list(key) if isinstance(key, tuple) else [key]
    if view.buffer.is_list and isinstance(key, tuple | slice):
        raise Refusal(
            "A list that changes takes one integer as a subscript.", "Use an array, as from np.zeros()."
        )
    given = {kind for each in keys if is_number(each) for kind in kinds.kinds_of(each)}
    if kinds.is_numpy(view.buffer.kind) and given & set(kinds.FLAGS):
        raise Refusal("NumPy takes a flag in a subscript for a mask.", "Convert it with int().")
    if dots := [n for n, each in enumerate(keys) if each is Ellipsis]:
        keys[dots[0] : dots[0] + 1] = [slice(None)] * (len(view.lengths) - len(keys) + 1)
    if len(keys) > (axes := len(view.lengths)):
        raise Refusal(f"This has {len(keys)} subscripts, for {axes} axes.", "Give one for each axis.")
    spans = []
    for span in view.spans:
        if not span.length or not keys:
            spans.append(span)
        elif isinstance(each := keys.pop(0), slice):
            first, step, length = _sliced(reader, each, span.length)
            spans.append(Span(span.at(first), step * span.step, length))
        else:
            spans.append(Span(span.at(_position(reader, each, span.length))))
    return replace(view, spans=tuple(spans))


def _sliced(reader: Reader, key: slice, length: Node) -> tuple[Node, int, Node]:
    """The first place, the step and the count of a slice, with its ends clipped as Python clips them."""
    step = constant_of(1 if key.step is None else key.step)
    if not isinstance(step, int | np.integer) or not step:
        raise Refusal("A slice needs a constant step that is not 0.", "Write a loop.")
    least, most = ex.const(-int(step < 0)), ex.add(length, -int(step < 0))

    def end(given: object, default: Node) -> Node:
        if given is None:
            return default
        at = arithmetic.integer(reader, given)
        at = ex.select(ex.less(at, 0), ex.add(at, length), at)
        return reader.named(ex.select(ex.less(at, least), least, ex.select(ex.less(most, at), most, at)))

    first, stop = end(key.start, least if step > 0 else most), end(key.stop, most if step > 0 else least)
    return first, int(step), range_length(reader, first, stop, int(step))


def range_length(reader: Reader, first: Node, stop: Node, step: int) -> Node:
    reach = reader.difference(stop, first) if step > 0 else reader.difference(first, stop)
    count = operators.divided(ex.add(reach, abs(step) - 1), ex.const(abs(step)), remainder=False)
    return reader.named(ex.select(ex.less(count, 0), 0, count))


def read(reader: Reader, view: View) -> Number | Either | View:
    """Loads the element if every axis has been subscripted, and else gives the view itself."""
    buffer = view.buffer
    if view.lengths:
        return view
    if not view.others and buffer.contents is not None and all(at.is_const for at in view.subscripts):
        places = tuple(at.low % size for at, size in zip(view.subscripts, buffer.sizes, strict=True))
        return Number(ex.const(buffer.contents.reshape(buffer.sizes)[places], buffer.format), buffer.kind)
    loads = [Load(b, view.subscripts, reader.line, b.element(), which=view.which) for b in view.buffers]
    reader.body += loads
    word = view.one_of([load.target for load in loads])
    if not buffer.is_list or not (bits := _tag_bits(reader)):
        return Number(word, buffer.kind)
    tag, item = ex.and_(word, (1 << bits) - 1), ex.shr(word, bits)
    return kinds.gathered([(ex.equal(tag, n), Number(item, *s)) for n, s in enumerate(reader.list_kinds)])


def _stored(reader: Reader, value: object, buffer: UserBuffer) -> Node:
    """The word that `buffer` holds once the number `value` is stored in it."""

    def list_item(number: Number) -> Node:
        if number.node.format:
            raise Refusal("A list that changes holds only integers.", "Use an array, as from np.zeros().")
        if number.sort not in reader.list_kinds:
            reader.list_kinds.append(number.sort)
        cause = f"an item of a list outgrew its {LIST_ITEM}. Mask it, or use an array of np.uint64"
        item = reader.fitted(reader.seen(number).word, LIST_ITEM, cause)
        return ex.or_(ex.shl(item, _tag_bits(reader)), reader.list_kinds.index(number.sort))

    if buffer.is_list:
        return reader.node_by_kind(list_item, value)
    return arithmetic.converted(reader, value, buffer.kind).node


def write(reader: Reader, view: View, value: object) -> None:
    """`view[...] = value`, with NumPy's broadcasting."""

    def to_every_row(item: object) -> None:
        _loop(reader, "fill", view.lengths[0], lambda place: write(reader, view.row(place), item))

    if any(buffer.contents is not None for buffer in view.buffers):
        raise Refusal(
            "A global array is a constant, as is one worked out from constants.", "Write to a .copy() of it."
        )
    if not view.lengths:
        node = _stored(reader, value, view.buffer)
        for place, buffer in enumerate(view.buffers):
            store = Store(buffer, view.subscripts, reader.line, node, which=view.which)
            reader.body.append(If(ex.equal(view.which, place), [store]) if view.others else store)
    elif isinstance(value, View | np.ndarray):
        source = as_view(reader, value)
        copy(reader, view, _copied(reader, source) if view.overlaps(source) else source)
    elif not isinstance(value, tuple | list):
        to_every_row(Number(reader.named(_stored(reader, value, view.buffer)), view.buffer.kind))
    elif any(map(view.overlaps, leaves(value))):
        raise Refusal(
            "NumPy stores these rows one by one, and so may overwrite a row before it reads it.",
            "Write np.array([...]) round them, which copies them first.",
        )
    elif len(shape_of(value)) < len(view.lengths):
        to_every_row(value)
    elif len(value) == 1:
        to_every_row(value[0])
    else:
        reader.check(ex.equal(view.lengths[0], len(value)), "the shapes differ")
        for place, item in enumerate(value):
            write(reader, view.row(ex.const(place)), item)


def copy(reader: Reader, view: View, source: View, *, exact: bool = False) -> None:
    """Stores `source` in `view`. With `exact`, an integer that `view` cannot hold is a fault."""
    spare = len(view.lengths) - len(source.lengths)
    if not source.lengths:
        buffer, item = view.buffer, read(reader, source)
        if exact and not buffer.format:
            node = reader.node_by_kind(lambda number: arithmetic.truncated(reader, number), item)
            reader.check(ex.fits(node, buffer.type), outgrew(buffer.name, buffer.type))
            item = Number(ex.wrap(node, buffer.type), buffer.kind)
        elif kinds.is_numpy(source.buffer.kind) and not buffer.is_list:
            # NumPy casts an array to the target's dtype, but stores the items of a list one by one.
            item = arithmetic.converted(reader, item, buffer.kind, cast=True)
        write(reader, view, item)
    elif not spare and source.lengths[0] is ex.const(1):
        copy(reader, view, source.row(FIRST), exact=exact)
    elif spare > 0:
        _loop(reader, "copy", view.lengths[0], lambda at: copy(reader, view.row(at), source, exact=exact))
    elif spare or not (same := ex.equal(view.lengths[0], source.lengths[0])).high:
        raise Refusal(
            f"A shape of {source.shape} is stored in one of {view.shape}.", "Make the two the same."
        )
    else:
        reader.check(same, "the shapes differ")
        count = source.lengths[0] if source.lengths[0].is_const else view.lengths[0]
        _loop(reader, "copy", count, lambda at: copy(reader, view.row(at), source.row(at), exact=exact))


def _copied(reader: Reader, source: View, kind: Kind | None = None) -> View:
    """A copy in a new buffer. Where the lengths depend on data, the buffer is as large as they may be."""
    axes = zip(source.spans, source.buffer.sizes, strict=True)
    shape = [max(min(span.length.high, size), 1) for span, size in axes if span.length]
    buffer = new(reader, shape, kind or dtype_of(reader, source)).buffer
    view = View(buffer, tuple(Span(FIRST, 1, length) for length in source.lengths))
    copy(reader, view, source)
    return view


def fill(reader: Reader, buffer: UserBuffer, value: object) -> None:
    reader.body.append(Fill(buffer, reader.named(_stored(reader, value, buffer)), reader.line))


def _loop(reader: Reader, name: str, count: Node, body: Callable[[Node], None]) -> None:
    """Adds a loop that carries no variable from one trip to the next."""
    if count.high > 0:
        counter = ex.variable(name, (0, count.high - 1))
        with reader.inside(For(name=name, line=reader.line, counter=counter, stop=count)):
            body(counter)


def picked(reader: Reader, items: Sequence[Meaning], index: object) -> Meaning:
    """An item of a tuple or a list, by a subscript that depends on data."""
    if kind := _one_kind(items):
        rom = as_view(reader, items, kind)
        item = read(reader, subscripted(reader, rom, Number(arithmetic.integer(reader, index))))
        return replace(item, wraps=issubclass(kind, np.integer)) if isinstance(item, Number) else item
    at, found = _position(reader, index, ex.const(len(items))), items[0]
    for place, other in enumerate(items[1:], 1):
        found = choose(ex.equal(at, place), other, found)
    return found


def _one_kind(items: Sequence[object]) -> Kind | None:
    """The kind of the constants in nested tuples or lists, if they share one and an array holds them unchanged."""
    if not all(is_number(leaf) and is_known(leaf) for leaf in leaves(items)):
        return None
    found, table = set(map(kinds.kind_of, leaves(items))), np.array(items, object)
    if len(found) != 1 or table.size != len(leaves(items)) or not is_number(table.flat[0]):
        return None
    return kind if np.array(items).dtype.kind == np.dtype(kind := found.pop()).kind else None
