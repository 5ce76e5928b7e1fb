"""Makes arrays, and reads and writes their elements."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tilewright.hls.frontends.procedures import arithmetic, constants, kinds, nests, sizes
from tilewright.hls.frontends.procedures.kinds import (
    ComplexNumber,
    Either,
    Kind,
    Number,
    constant_of,
    is_number,
)
from tilewright.hls.frontends.procedures.refusals import NeedsCopy, Refusal
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import Masked, Meaning, choose, is_known, leaves, shape_of
from tilewright.hls.frontends.procedures.views import Places, UserBuffer, View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Fill, If, Load, Store, outgrew
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.expr import Expr
from tilewright.hls.values.types import Signed, Type

MOST_ROM_BITS = 1 << 26
LIST_ITEM = Signed(64)
Scalar = Number | Either | ComplexNumber


def buffer_of(
    reader: Reader, shape: Sequence[int | Expr], kind: Kind, name: str = "array", type: Type | None = None
) -> UserBuffer:
    """`type` holds its real numbers, if that is not the kind's own type."""
    part, pair = kinds.real_kind(kind), kinds.is_complex(kind)
    type, shape = type or kinds.type_of(part), (*shape, *[2] * pair)
    reader.buffers.append(UserBuffer(name, type, shape, reader.line, is_complex=pair, kind=kind))
    return reader.buffers[-1]


def new(reader: Reader, lengths: Places, kind: Kind, name: str = "array", type: Type | None = None) -> View:
    """An array in a new buffer, which is as large as the lengths may be."""
    return View.of(buffer_of(reader, [max(length.high, 1) for length in lengths], kind, name, type), lengths)


def new_list(reader: Reader, shape: object) -> View:
    view = new(reader, sizes.given(reader, shape), int, type=Signed(LIST_ITEM.width + _tag_bits(reader)))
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
        contents = constants.in_python(reader, np.asarray, value)
        own = kinds.element_kind(contents.dtype)
        view = new(
            reader,
            tuple(map(ex.const, contents.shape)),
            kind or own,
            "rom",
            kinds.type_of(kinds.real_kind(own)),
        )
        if view.buffer.size * view.buffer.type.width > MOST_ROM_BITS:
            raise Refusal(
                f"This constant has more than {MOST_ROM_BITS:,} bits, too many for a ROM.",
                "Pass it as an argument.",
            )
        words = contents.astype(own).ravel().view(kinds.real_kind(own))
        view.buffer.contents = words if words.size else np.zeros(view.buffer.size, words.dtype)
        view.buffer.in_c_order = contents.flags.c_contiguous
        reader.roms[id(value), kind] = value, view
    return reader.roms[id(value), kind][1]


def as_array(reader: Reader, value: Meaning) -> View:
    """`np.asarray`, of an argument that is only read. A number becomes an array with no axes."""
    if isinstance(value, Masked):
        raise value.refusal
    if is_known(value) and not kinds.is_scalar(value):
        return as_view(reader, value)
    return value if isinstance(value, View) and kinds.is_numpy(value.kind) else array(reader, value)


def dtype_of(reader: Reader, *items: object) -> Kind:
    """The dtype that NumPy gives an array of these numbers or rows."""

    def possible(item: object) -> frozenset[Kind]:
        if not isinstance(item, View | np.ndarray):
            return frozenset(kinds.scalar_kinds(item))
        if (view := as_view(reader, item)).buffer.is_list and len(reader.list_kinds) > 1:
            raise Refusal("The dtype of this list depends on what was stored in it.", "Give a dtype.")
        return frozenset([view.kind])

    cases = itertools.product(*set(map(possible, items)))
    if len(found := {np.array([kind(1) for kind in case]).dtype for case in cases}) > 1:
        raise Refusal("The dtype of this array would depend on the data.", "Give a dtype.")
    return kinds.element_kind(found.pop())


def tabulated(
    reader: Reader, lengths: Places, element: Callable[[Places], Meaning], name: str, kind: Kind | None = None
) -> View:
    """A new array of what `element` gives for each place. That is cast to `kind`, if one is given."""
    with nests.loops(reader, lengths, name) as places:
        value = element(places)
        view = new(reader, lengths, kind or dtype_of(reader, value))
        store(reader, view.at(places), cast(reader, value, view.kind))
    return view


def cast(reader: Reader, value: Meaning, kind: Kind) -> Scalar:
    """As `astype` converts an element."""
    if kind is np.bool_ and kinds.is_complex_number(value):
        return Number(arithmetic.truth(reader, value), kind)
    if not kinds.is_complex(kind):
        return arithmetic.converted(reader, value, kind, cast=True)
    parts = kinds.complex_of(value)
    return ComplexNumber(*(cast(reader, part, kinds.real_kind(kind)) for part in (parts.real, parts.imag)))


def real(value: Meaning) -> Number:
    """For a value that is known to be a real number of one kind."""
    ((_, number),) = kinds.options_of(value)
    return number


def array(reader: Reader, object: Meaning, dtype: object = None) -> View:
    """`np.array`."""
    kind = None if dtype is None else kinds.element_kind(dtype)
    if isinstance(object, Masked):
        raise object.refusal
    if is_known(known := constant_of(object)) and not isinstance(object, np.ndarray):
        object = constants.computed(reader, np.array, known, kind)
    if isinstance(object, View | np.ndarray):
        return copied(reader, as_view(reader, object), kind)
    view = new(
        reader, sizes.given(reader, shape_of(object)), kind := kind or dtype_of(reader, *leaves(object))
    )
    write(reader, view, object if view.lengths else cast(reader, object, kind))
    return view


def position(reader: Reader, index: object, length: Node) -> Node:
    """Checks a subscript, which may be negative, and gives its place counted from the start."""
    at = reader.named(arithmetic.integer(reader, index))
    inside = ex.and_(ex.inverse(ex.less(at, ex.sub(0, length))), ex.less(at, length))
    reader.check(inside, "subscript out of range")
    word = Type.holding(0, max(length.high - 1, 0))
    # Cutting a negative subscript to the bits of a power of two already adds the length.
    if not length.is_const or length.low != word.high + 1:
        at = ex.select(ex.less(at, 0), ex.add(at, length), at)
    return ex.wrap(at, word)


def read(reader: Reader, view: View) -> Scalar | View:
    """Loads the element if every axis has been subscripted, and else gives the view itself."""
    return view if view.lengths else element(reader, view)


def element(reader: Reader, view: View, *, wraps: bool = False) -> Scalar:
    """With `wraps`, it is for an operation on whole arrays, in which integers overflow with no fault."""
    buffer, origin, _ = view.parts[0]
    if kinds.is_complex(view.kind):
        return ComplexNumber(
            *(element(reader, view.component(kinds.real_kind(view.kind), n)) for n in (False, True))
        )
    wraps &= issubclass(view.kind, np.integer)
    if len(view.parts) == 1 and buffer.contents is not None and all(at.is_const for at in origin):
        places = tuple(at.low % size for at, size in zip(origin, buffer.sizes, strict=True))
        return Number(
            ex.const(buffer.contents.reshape(buffer.sizes)[places], buffer.format), view.kind, wraps
        )
    loads = [
        Load(
            part.buffer,
            part.origin,
            reader.line,
            part.buffer.element(),
            ex.equal(view.which, place),
            which=view.which,
        )
        for place, part in enumerate(view.parts)
    ]
    reader.body += loads
    word = view.one_of([load.target for load in loads])
    if not buffer.is_list or not (bits := _tag_bits(reader)):
        return Number(word, view.kind, wraps)
    tag, item = ex.and_(word, (1 << bits) - 1), ex.shr(word, bits)
    return kinds.gathered([(ex.equal(tag, n), Number(item, *s)) for n, s in enumerate(reader.list_kinds)])


def _stored(reader: Reader, value: object, view: View) -> Node:
    """The word that `view` holds once the real number `value` is stored in it."""

    def list_item(number: Number) -> Node:
        if number.node.format:
            raise Refusal("A list that changes holds only integers.", "Use an array, as from np.zeros().")
        if number.sort not in reader.list_kinds:
            reader.list_kinds.append(number.sort)
        cause = f"an item of a list outgrew its {LIST_ITEM}. Mask it, or use an array of np.uint64"
        item = reader.fitted(reader.seen(number).word, LIST_ITEM, cause)
        return ex.or_(ex.shl(item, _tag_bits(reader)), reader.list_kinds.index(number.sort))

    return (
        reader.node_by_kind(list_item, value)
        if view.buffer.is_list
        else arithmetic.converted(reader, value, view.kind).node
    )


def store(reader: Reader, view: View, value: Meaning) -> None:
    """One element."""
    for buffer in view.buffers:
        if buffer.contents is not None:
            made = (
                constants.maker_of(reader, rom) for rom, own in reader.roms.values() if own.buffer is buffer
            )
            if maker := next(made, None):
                raise NeedsCopy(maker)
            raise Refusal(
                "A global array is a constant, as is one worked out from constants.",
                "Write to a .copy() of it.",
            )
        if why := view.read_only or reader.frozen.get(buffer):
            raise Refusal(f"This array cannot be stored to, because {why}.", "Write to a .copy() of it.")
    if kinds.is_complex(view.kind):
        parts, kind = kinds.complex_of(value), kinds.real_kind(view.kind)
        store(reader, view.component(kind, False), parts.real)
        store(reader, view.component(kind, True), parts.imag)
        return
    node = _stored(reader, value, view)
    for place, part in enumerate(view.parts):
        each = Store(part.buffer, part.origin, reader.line, node, which=view.which)
        reader.body.append(If(ex.equal(view.which, place), [each]) if len(view.parts) > 1 else each)


def write(reader: Reader, view: View, value: Meaning) -> None:
    """`view[...] = value`, with NumPy's broadcasting."""
    if isinstance(value, Masked):
        raise value.refusal
    if isinstance(value, View | np.ndarray) and (view.lengths or not shape_of(value)):
        source = as_view(reader, value)
        copy(reader, view, copied(reader, source) if view.overlaps(source) else source)
    elif not view.lengths:
        store(reader, view, value)
    elif not isinstance(value, tuple | list):
        item = (
            value
            if kinds.is_complex(view.kind)
            else Number(reader.named(_stored(reader, value, view)), view.kind)
        )
        with nests.loops(reader, view.lengths, "fill") as places:
            store(reader, view.at(places), item)
    elif any(map(view.overlaps, leaves(value))):
        raise Refusal(
            "NumPy stores these rows one by one, and so may overwrite a row before it reads it.",
            "Write np.array([...]) round them, which copies them first.",
        )
    elif (spare := len(shape_of(value)) < len(view.lengths)) or len(value) == 1:
        with nests.loops(reader, view.lengths[:1], "fill") as places:
            write(reader, view.at(places), value if spare else value[0])
    else:
        reader.check(ex.equal(view.lengths[0], len(value)), "the shapes differ")
        for place, item in enumerate(value):
            write(reader, view.at([ex.const(place)]), item)


def copy(reader: Reader, view: View, source: View, *, exact: bool = False) -> None:
    """Stores `source` in `view`. With `exact`, an integer that `view` cannot hold is a fault."""
    buffer, lengths = view.buffer, sizes.stretched(reader, source.lengths, view.lengths)
    with nests.loops(reader, lengths, "copy") as places:
        item = element(reader, source.broadcast(lengths).at(places))
        if exact and not buffer.format:
            node = reader.node_by_kind(lambda number: arithmetic.truncated(reader, number), item)
            reader.check(ex.fits(node, buffer.type), outgrew(buffer.name, buffer.type))
            item = Number(ex.wrap(node, buffer.type), view.kind)
        elif kinds.is_numpy(source.kind) and not buffer.is_list:
            # NumPy casts an array to the target's dtype, but stores the items of a list one by one.
            item = cast(reader, item, view.kind)
        store(reader, view.at(places), item)


def copied(reader: Reader, source: View, kind: Kind | None = None) -> View:
    copy(reader, view := new(reader, source.lengths, kind or dtype_of(reader, source)), source)
    view.buffer.in_c_order = source.in_c_order
    return view


def fill(reader: Reader, view: View, value: Meaning) -> None:
    """A whole new array."""
    if view.is_whole and not view.buffer.is_complex:
        reader.body.append(Fill(view.buffer, reader.named(_stored(reader, value, view)), reader.line))
    else:
        write(reader, view, value)


def picked(reader: Reader, items: Sequence[Meaning], index: object) -> Meaning:
    """An item of a tuple or a list, by a subscript that depends on data."""
    if kind := _one_kind(items):
        rom = as_view(reader, items, kind)
        item = read(
            reader, rom.at([position(reader, Number(arithmetic.integer(reader, index)), rom.lengths[0])])
        )
        return replace(item, wraps=issubclass(kind, np.integer)) if isinstance(item, Number) else item
    at, found = position(reader, index, ex.const(len(items))), items[0]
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
