"""The names that go round a loop."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable
from dataclasses import replace

from tilewright.hls.frontends.procedures.expressions import Items, Method, is_known
from tilewright.hls.frontends.procedures.kinds import (
    Either,
    Form,
    Number,
    is_number,
    is_numpy,
    options_of,
    type_of,
)
from tilewright.hls.frontends.procedures.scopes import Scopes, same
from tilewright.hls.frontends.procedures.syntax import sets_first, stored_in
from tilewright.hls.frontends.procedures.values import Unusable, like
from tilewright.hls.frontends.procedures.views import UserArray, View, any_of, moved_alike
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import (
    Assign,
    Element,
    For,
    While,
    walk,
)
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.source import mistake
from tilewright.hls.values.symbolic import Traceable

_MADE_BEFORE = Unusable("may be an array that an earlier trip of a loop made", "Copy it with a[:] = b.")
Slots = dict[Number | Either, tuple[Form, list[Node]]]
"""For each number at the top of a loop, how it is held, and the variables that hold it."""


class Carried(Scopes):
    slots: Slots

    def repeat(self, node: ast.While | ast.For, loop: While, body: Callable[[], None], *own: str) -> None:
        """Reads the body until the top of the loop holds all that each name may be."""
        stored, before = stored_in(node), self.names
        seen = {name: [value] for name, value in before.items() if name in stored or name in own}
        arrived = [(join, len(join.arrivals)) for join in self.open_joins]
        spares: dict[str, UserArray] = {}
        while True:
            loop.body, loop.first = [], {}
            self.names, self.reached = (
                before | {n: self._carried(loop, n, values) for n, values in seen.items()},
                True,
            )
            start, older = dict(self.names), len(self.made)
            with self.inside(loop):
                body()
                for name in (
                    n for n in seen if self.reached and isinstance(start[n], View) and not sets_first(node, n)
                ):
                    self._keep_new_array(name, older, spares)
            changed = [n for n in seen if self.reached and not _holds(start[n], self.names[n], loop)]
            if not changed or any(len(values) > 16 for values in seen.values()):
                break
            self.body.pop()
            for name in changed:
                new = _arrays_in(self.names[name]) & (set(self.made[older:]) - set(spares.values()))
                seen[name].append(_MADE_BEFORE if new else _news(start[name], self.names[name]))
            for join, count in arrived:
                del join.arrivals[count:]
        if changed:
            raise mistake(f"{changed[0]} changes its kind as this loop runs.", "Give it one kind.", loop.line)
        moves: dict[Node, Node] = {}
        for name in seen if self.reached else ():
            _moves(start[name], self.names[name], moves, loop, self.slots)
        if self.reached:
            _mark_swapped(loop, [(before[n], start[n], self.names[n]) for n in seen])
        loop.following = moves
        if not isinstance(loop, For):
            self.reached = False
        elif loop.trips is None:
            self.names, self.reached = start, True
        else:
            # Names stay as the last trip left them. One that has a value from that trip's top needs its own variable.
            twins = {target: ex.fresh(target) for target in loop.first}
            loop.body[:0] = [Assign(*pair) for pair in twins.items()]
            loop.first, loop.following = (
                {twins[t]: v for t, v in each.items()} for each in (loop.first, moves)
            )

    def _keep_new_array(self, name: str, older: int, spares: dict[str, UserArray]) -> None:
        """The next trip makes its array in the same RAM, so one that goes round is moved to a spare.

        `older` arrays were made before this trip.
        """
        view = self.names[name]
        if not (isinstance(view, View) and view.is_whole and view.array in self.made[older:]):
            return
        new = view.array
        if new.contents is not None or new in spares.values():
            return
        spare = spares.setdefault(name, replace(new, name=name))
        if not moved_alike([view, View.of(spare)]):
            return
        if spare not in self.made:
            self.made.append(spare)
        self.write(View.of(spare), view)

        def moved(value: Traceable) -> Traceable:
            if is_known(value):
                return value
            if isinstance(value, tuple | list):
                return like(value, map(moved, value))
            if isinstance(value, dict):
                return {key: moved(item) for key, item in value.items()}
            if isinstance(value, Items | Method):
                return Unusable("may use an array that this loop makes anew", "Write it where it is used.")
            if isinstance(value, View) and spare in value.arrays:
                return _MADE_BEFORE
            if isinstance(value, View) and new in value.arrays:
                first, *others = (spare if array is new else array for array in value.arrays)
                return replace(value, array=first, others=tuple(others))
            return value

        self.names = {key: moved(value) for key, value in self.names.items()}

    def _carried(self, loop: While, name: str, values: list[Traceable]) -> Traceable:
        """What a name stands for at the top of a loop. It starts as the first of `values`, and may be any."""
        first = values[0]
        if isinstance(first, tuple | list) and all(
            type(v) is type(first) and len(v) == len(first) for v in values
        ):
            return like(
                first, (self._carried(loop, name, list(items)) for items in zip(*values, strict=True))
            )
        if moved_alike(values):

            def start(terms: list[Node]) -> Node:
                loop.first[target := ex.variable(name, ex.UNBOUNDED)] = terms[0]
                return target

            return any_of(values, start)
        if not all(map(is_number, values)):
            return self.merged(name, values, lambda *_: ex.const(0))
        # An infinity may stand before integers, on paths that only the first trip shows.
        if len(values) == 1 and type(first) is float and math.isinf(first):
            return first
        form, slots = Form.of(values), list[Node]()
        for place, term in enumerate(form.slots(first)):
            slots.append(
                ex.variable(
                    name.split()[0], ex.UNBOUNDED if place < len(form.formats) else (0, 1), term.format
                )
            )
            loop.first[slots[-1]] = term
        self.slots[number := form.number(slots)] = form, slots
        return number


def _news(start: Traceable, end: Traceable) -> Traceable:
    """What the top of a loop is next made to hold, when `start` could not hold `end`.

    A name that gains a kind is first tried with only that, since its old one is often a constant that never changes.
    """
    if isinstance(start, tuple | list) and type(start) is type(end) and len(start) == len(end):
        return like(end, map(_news, start, end))
    if isinstance(start, Number) and isinstance(end, Either):
        return Either(tuple(option for option in end.options if option[1].sort != start.sort))
    return end


def _holds(start: Traceable, end: Traceable, loop: While) -> bool:
    """Whether what a name was at the top of a loop can stand for what it is at the bottom."""
    if isinstance(start, tuple | list) and type(start) is type(end) and len(start) == len(end):
        return all(_holds(a, b, loop) for a, b in zip(start, end, strict=True))
    if isinstance(start, Number | Either) and is_number(end):
        return Form.of([start, end]) == Form.of([start])
    if moved_alike([start, end]):
        if not set(end.arrays) <= set(start.arrays):
            return False
        stays = start.which in loop.first or start.which is end.place_among(start.arrays)
        return stays and all(
            a == b or a.start in loop.first for a, b in zip(start.spans, end.spans, strict=True)
        )
    return isinstance(start, Unusable) or same(start, end)


def _moves(start: Traceable, end: Traceable, moves: dict[Node, Node], loop: While, slots: Slots) -> None:
    if isinstance(start, tuple | list):
        for pair in zip(start, end, strict=True):
            _moves(*pair, moves, loop, slots)
    elif isinstance(start, View):
        pairs = zip(start.spans, end.spans, strict=True)
        moves |= {a.start: b.start for a, b in pairs if a.start in loop.first}
        moves |= {start.which: end.place_among(start.arrays)} if start.which in loop.first else {}
    elif isinstance(start, Number | Either):
        form, targets = slots[start]
        for place, (target, term) in enumerate(zip(targets, form.slots(end), strict=True)):
            is_integer = place < len(form.formats) and not term.format
            moves[target] = _wrapped(term, end) if is_integer else term


def _wrapped(term: Node, value: Traceable) -> Node:
    """The integers of `value`, cut to their dtype if they may have overflowed. They would else grow without end."""
    numbers = [number for _, number in options_of(value) if not number.term.format]
    types = {type_of(number.kind) for number in numbers if number.may_overflow and number.overflows}
    for type in types:
        if all(type_of(n.kind) == type if is_numpy(n.kind) else ex.fits(n.term, type).low for n in numbers):
            return ex.wrap(term, type)
    return term


def _arrays_in(value: Traceable) -> set[UserArray]:
    if isinstance(value, tuple | list | dict):
        return set().union(*map(_arrays_in, value.values() if isinstance(value, dict) else value))
    return set(value.arrays) if isinstance(value, View) else set()


def _mark_swapped(loop: While, names: list[tuple[Traceable, Traceable, Traceable]]) -> None:
    """Names that start as different arrays and only trade places stay different.

    `names` has what each is before the loop, at its top and at its bottom.
    """
    views = [each for each in names if all(isinstance(v, View) for v in each) and each[1].which in loop.first]
    firsts = [array for first, _, _ in views for array in first.arrays]
    tops, bottoms = ({(each[n].arrays, each[n].which) for each in views} for n in (1, 2))
    if len(set(firsts)) == len(firsts) and tops == bottoms:
        choices = [top.which for _, top, _ in views]
        for access in (s for s in walk(loop.body) if isinstance(s, Element) and s.which in choices):
            access.unlike = tuple(which for which in choices if which is not access.which)
