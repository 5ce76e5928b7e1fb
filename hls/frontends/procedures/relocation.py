"""Keeps the arrays that one trip of a loop makes for the next.

The next trip makes its own in the same buffers, so at the end of a trip each is copied to a spare. What a spare still
holds for another name, as in `old, new = new, step(new)`, is copied on first.
"""

from dataclasses import replace

from tilewright.hls.frontends.procedures import arrays, kinds, sizes
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import (
    Items,
    Meaning,
    Method,
    Names,
    Unusable,
    is_known,
    like,
    parts,
)
from tilewright.hls.frontends.procedures.views import Places, UserBuffer, View
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import If
from tilewright.hls.ir.graph import Node

Spares = dict[tuple[object, ...], UserBuffer]
"""By the name that needed it, its shape and kind, and its number among that name's."""
MADE_BEFORE = Unusable("may be an array that an earlier trip of a loop made", "Copy it with a[:] = b.")


def views_in(value: object) -> list[View]:
    return [value] if isinstance(value, View) else [view for item in parts(value) for view in views_in(item)]


def keep_new_arrays(reader: Reader, top: Names, made: list[UserBuffer], spares: Spares) -> None:
    """`top` has the names that the next trip reads, as they were at this one's top. It made the buffers `made`."""
    views = [(name, view) for name in top for view in views_in(reader.names[name])]
    pending = [
        b
        for b in made
        if b.contents is None and b not in spares.values() and any(b in v.buffers for _, v in views)
    ]
    moves: dict[UserBuffer, UserBuffer] = {}
    for source in pending:
        name, holder = next((name, view) for name, view in views if source in view.buffers)
        keys = ((name, source.shape, source.kind, source.type, number) for number in range(len(moves) + 2))
        key = next(key for key in keys if spares.get(key) not in (source, *moves.values()))
        moves[source] = spare = spares.setdefault(key, replace(source, name=name))
        reader.buffers += [spare] * (spare not in reader.buffers)
        # A name that is either the new array or the spare does not need the spare once it is the new one.
        only = all(view == holder for _, view in views if source in view.buffers)
        pending += [spare] * any(spare in view.buffers and not (only and view == holder) for _, view in views)
    for source, spare in reversed(moves.items()):
        holders = [
            (view, n) for _, view in views for n, buffer in enumerate(view.buffers) if buffer is source
        ]
        lengths = _used(source, [view for view, _ in holders])
        with reader.inside(If(kinds.any_flag(ex.equal(view.which, place) for view, place in holders))):
            arrays.copy(reader, View.of(spare, lengths), View.of(source, lengths))
    if moves:
        reader.names = {
            name: _moved(reader, value, moves, top.get(name), name in top)
            for name, value in reader.names.items()
        }


def _used(buffer: UserBuffer, views: list[View]) -> Places | None:
    """The part of a buffer that its views cover, where they all start at its first element and step as it does."""
    lengths = views[0].lengths
    plain = len(lengths) == len(View.of(buffer).lengths) and all(
        view == View.of(buffer, lengths) for view in views
    )
    return lengths if plain else None


def _moved(
    reader: Reader, value: Meaning, moves: dict[UserBuffer, UserBuffer], before: Meaning, kept: bool
) -> Meaning:
    if is_known(value):
        return value
    if isinstance(value, Items | Method):
        return Unusable("may use an array that this loop makes anew", "Write it where it is used.")
    if not isinstance(value, View):
        items = [_moved(reader, item, moves, None, kept) for item in parts(value)]
        return like(value, items) if items else value
    if not kept and (set(moves.values()) - moves.keys()) & set(value.buffers):
        return MADE_BEFORE

    def buffer_for(old: UserBuffer) -> UserBuffer:
        new = moves.get(old.root, old.root)
        return reader.flats.setdefault(new, replace(old, base=new)) if old.base else new

    def length_for(length: Node, axis: int) -> Node:
        if isinstance(before, View) and len(before.lengths) == len(value.lengths):
            return before.lengths[axis] if sizes.are_equal(reader, length, before.lengths[axis]) else length
        return length

    lengths = tuple(length_for(length, axis) for axis, length in enumerate(value.lengths))
    return replace(
        value,
        lengths=lengths,
        parts=tuple(part._replace(buffer=buffer_for(part.buffer)) for part in value.parts),
    )
