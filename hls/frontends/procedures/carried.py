"""Finds the variables that carry names from one trip of a loop to the next."""

import ast
import math
from collections.abc import Callable, Iterator

from tilewright.hls.frontends.procedures import joins, kinds, syntax
from tilewright.hls.frontends.procedures.kinds import Either, Number, SlotLayout
from tilewright.hls.frontends.procedures.relocation import MADE_BEFORE, Spares, keep_new_arrays, views_in
from tilewright.hls.frontends.procedures.state import Reader
from tilewright.hls.frontends.procedures.values import (
    Meaning,
    Unusable,
    columns,
    like,
    same,
)
from tilewright.hls.frontends.procedures.views import View, alike_views, any_of
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Assign, Element, For, While, walk
from tilewright.hls.ir.graph import Node, Range
from tilewright.hls.values.source import mistake

Slots = dict[Number | Either, tuple[SlotLayout, list[Node]]]
"""For each number at the top of a loop, how it is held, and the variables that hold it."""


def repeat(
    reader: Reader, tree: ast.While | ast.For, loop: While, body: Callable[[], None], *own: str
) -> None:
    """Adds `loop`. Its body is read again and again, until its variables can hold all that each name may be.

    `own` are names that the reader made up, which go round the loop as the user's do.
    """
    stored, before = syntax.stored_in(tree), reader.names
    seen = {name: [value] for name, value in before.items() if name in stored or name in own}
    arrived = [(join, len(join.arrivals)) for join in reader.open_joins]
    spares: Spares = {}
    slots: Slots = {}
    while True:
        loop.body, loop.first = [], {}
        top = before | {name: _at_top(reader, loop, slots, name, values) for name, values in seen.items()}
        reader.names, reader.reached, older = dict(top), True, len(reader.buffers)
        with reader.inside(loop):
            body()
            carried = list(seen) if reader.reached else []
            kept = {name: top[name] for name in carried if not syntax.sets_first(tree, name)}
            keep_new_arrays(reader, kept, reader.buffers[older:], spares)
        bottom = reader.names
        changed = [
            n for n in carried if not all(_holds(reader, loop, *pair) for pair in _pairs(top[n], bottom[n]))
        ]
        if not changed:
            break
        if any(len(values) > 16 for values in seen.values()):
            raise mistake(f"{changed[0]} changes its kind as this loop runs.", "Give it one kind.", loop.line)
        reader.body.pop()
        for name in changed:
            made = {buffer for buffer in reader.buffers[older:] if buffer.contents is None} - set(
                spares.values()
            )
            new = any(made.intersection(view.buffers) for view in views_in(bottom[name]))
            seen[name].append(MADE_BEFORE if new else _next_try(top[name], bottom[name]))
        for join, count in arrived:
            del join.arrivals[count:]
    for name in carried:
        for start, end in _pairs(top[name], bottom[name]):
            loop.following |= _moves(reader, loop, slots, start, end)
    _mark_swapped(loop, [(before[name], top[name], bottom[name]) for name in carried])
    if not isinstance(loop, For):
        reader.reached = False
    elif loop.trips is None:
        reader.names, reader.reached = top, True
    else:
        # Names stay as the last trip left them. One that has a value from that trip's top needs its own variable.
        twins = {target: ex.fresh(target) for target in loop.first}
        loop.body[:0] = [Assign(*pair) for pair in twins.items()]
        loop.first = {twins[target]: value for target, value in loop.first.items()}
        loop.following = {twins[target]: value for target, value in loop.following.items()}


def _at_top(reader: Reader, loop: While, slots: Slots, name: str, values: list[Meaning]) -> Meaning:
    """What a name stands for at the top of a loop. It starts as the first of `values`, and may be any of them."""

    def variable(start: Node, span: Range = ex.UNBOUNDED) -> Node:
        loop.first[target := ex.variable(name.split()[0], span, start.format)] = start
        return target

    first = values[0]
    if (items := columns(values)) is not None:
        return like(first, (_at_top(reader, loop, slots, name, each) for each in items))
    if (len(values) > 1 or isinstance(first, View)) and (views := joins.as_views(reader, values)):
        view = any_of(views, lambda starts: variable(starts[0]))
        for length, *lengths in zip(view.lengths, *(each.lengths for each in views), strict=True):
            if length in loop.first:
                length.low, length.high = 0, max(each.high for each in lengths)
        return view
    if not all(map(kinds.is_number, values)):
        return joins.merged(reader, name, values, lambda *_: ex.FALSE)
    # An infinity may stand before integers, on paths that only the first trip shows.
    if len(values) == 1 and type(first) is float and math.isinf(first):
        return first
    layout = SlotLayout.of(values)
    starts, words = layout.slots(first), len(layout.formats)
    targets = [*map(variable, starts[:words]), *(variable(flag, (0, 1)) for flag in starts[words:])]
    slots[number := layout.number(targets)] = layout, targets
    return number


def _next_try(start: Meaning, end: Meaning) -> Meaning:
    """What the top of a loop is next made to hold, when `start` could not hold `end`.

    A name that gains a kind is first tried with only that, since its old one is often a constant that never changes.
    """
    if (pairs := columns([start, end])) is not None:
        return like(end, (_next_try(*pair) for pair in pairs))
    if isinstance(start, Number) and isinstance(end, Either):
        return Either(tuple(option for option in end.options if option[1].sort != start.sort))
    return end


def _pairs(start: Meaning, end: Meaning) -> Iterator[tuple[Meaning, Meaning]]:
    """Takes two tuples or lists of one shape apart, and gives their items side by side."""
    if (items := None if kinds.is_number(start) else columns([start, end])) is None:
        yield start, end
    for pair in items or ():
        yield from _pairs(*pair)


def _holds(reader: Reader, loop: While, start: Meaning, end: Meaning) -> bool:
    """Whether what a name was at the top of a loop can stand for what it is at the bottom."""
    if isinstance(start, Number | Either) and kinds.is_number(end):
        return SlotLayout.of([start, end]) == SlotLayout.of([start])
    if not isinstance(start, View) or not (views := joins.as_views(reader, [start, end])):
        return isinstance(start, Unusable) or same(start, end)
    top, bottom = views
    if not {part.layout for part in bottom.parts} <= {part.layout for part in top.parts}:
        return False
    fits = all(a.high >= b.high for a, b in zip(top.lengths, bottom.lengths, strict=True) if a in loop.first)
    return (
        fits
        and top.read_only >= bottom.read_only
        and all(a is b or a in loop.first for a, b in _nodes(top, bottom))
    )


def _nodes(top: View, bottom: View) -> list[tuple[Node, Node]]:
    """Each node of `top`, with what it must be for `top` to be `bottom`."""
    pairs = [
        *zip(top.lengths, bottom.lengths, strict=True),
        (top.which, bottom.place_among([p.layout for p in top.parts])),
    ]
    for part in top.parts:
        pairs += zip(part.origin, bottom.origin_in(part.layout) or part.origin, strict=True)
    return pairs


def _moves(reader: Reader, loop: While, slots: Slots, start: Meaning, end: Meaning) -> dict[Node, Node]:
    """What each of the loop's variables in `start` must become, for the next trip to start with `end`."""
    if isinstance(start, View):
        return {
            target: node
            for target, node in _nodes(*joins.as_views(reader, [start, end]))
            if target in loop.first
        }
    if not isinstance(start, Number | Either):
        return {}
    layout, targets = slots[start]
    nodes = layout.slots(end)
    if None in layout.formats:
        nodes[layout.formats.index(None)] = _wrapped(nodes[layout.formats.index(None)], end)
    return dict(zip(targets, nodes, strict=True))


def _wrapped(node: Node, value: object) -> Node:
    """Cuts the integers of `value` to their dtype if they may have overflowed, so that their range stays bounded."""
    numbers = [number for _, number in kinds.options_of(value) if not number.node.format]
    for type in {kinds.type_of(n.kind) for n in numbers if n.may_overflow and n.overflows}:
        if all(
            kinds.type_of(n.kind) == type if kinds.is_numpy(n.kind) else ex.fits(n.node, type).low
            for n in numbers
        ):
            return ex.wrap(node, type)
    return node


def _mark_swapped(loop: While, names: list[tuple[Meaning, Meaning, Meaning]]) -> None:
    """Notes on loads and stores that names which start as different arrays, and only trade places, stay different.

    `names` has what each name is before the loop, at its top and at its bottom.
    """
    views = [each for each in map(alike_views, names) if each and each[1].which in loop.first]
    firsts = [buffer for first, _, _ in views for buffer in first.buffers]
    tops, bottoms = ({(each[n].buffers, each[n].which) for each in views} for n in (1, 2))
    if len(set(firsts)) == len(firsts) and tops == bottoms:
        choices = [top.which for _, top, _ in views]
        for access in (s for s in walk(loop.body) if isinstance(s, Element) and s.which in choices):
            access.unlike = tuple(which for which in choices if which is not access.which)
