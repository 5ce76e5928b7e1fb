"""The names that go round a loop."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import replace

from tilewright.hls.procedures import operators
from tilewright.hls.procedures.expressions import Items, Method, is_known
from tilewright.hls.procedures.program import UNBOUNDED, Access, Array, For, Jump, Loop, variable, walk
from tilewright.hls.procedures.scopes import Scopes, same
from tilewright.hls.procedures.syntax import sets_first, stored_in
from tilewright.hls.procedures.terms import Term, const
from tilewright.hls.procedures.values import Number, OrInfinite, Unusable, is_infinite, is_number
from tilewright.hls.procedures.views import View, any_of, moved_alike
from tilewright.hls.source import mistake
from tilewright.hls.symbolic import Traceable

_MADE_BEFORE = Unusable("may be an array that an earlier trip of a loop made", "Copy it with a[:] = b.")


class Carried(Scopes):
    depth: int

    def repeat(self, node: ast.While | ast.For, loop: Loop, body: Callable[[], None], *own: str) -> None:
        """Reads the body until each name that goes round is of one kind."""
        stored, before = stored_in(node), self.names
        seen = {name: [value] for name, value in before.items() if name in stored or name in own}
        arrived = [(join, len(join.arrivals)) for join in self.open_joins]
        self.depth += 1
        spares: dict[str, Array] = {}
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
            changed = [n for n in seen if self.reached and not _holds(start[n], self.names[n], loop, self)]
            if not changed or any(len(values) > 8 for values in seen.values()):
                break
            self.body.pop()
            for name in changed:
                new = _arrays_in(self.names[name]) & (set(self.made[older:]) - set(spares.values()))
                seen[name].append(_MADE_BEFORE if new else self.names[name])
            for join, count in arrived:
                del join.arrivals[count:]
        self.depth -= 1
        if changed:
            raise mistake(f"{changed[0]} changes its kind as this loop runs.", "Give it one kind.", loop.line)
        moves: dict[Term, Term] = {}
        for name in seen if self.reached else ():
            _moves(start[name], self.names[name], moves, loop, self)
        if self.reached:
            _mark_swapped(loop, [(before[n], start[n], self.names[n]) for n in seen])
        if isinstance(loop, For):
            loop.following = moves
        elif self.reached:
            loop.body.append(Jump(loop, const(1), moves))
            self.reached = False

    def _keep_new_array(self, name: str, older: int, spares: dict[str, Array]) -> None:
        """The next trip makes its array in the same RAM, so one that goes round is moved to a spare.

        `older` arrays were made before this trip.
        """
        view = self.names[name]
        if not (isinstance(view, View) and view.is_whole and view.array in self.made[older:]):
            return
        new = view.array
        if new.contents is not None or new in spares.values():
            return
        spare = spares.setdefault(name, replace(new, name=name, lanes=1))
        if not moved_alike([view, View.of(spare)]):
            return
        if spare not in self.made:
            self.made.append(spare)
        self.write(View.of(spare), view)

        def moved(value: Traceable) -> Traceable:
            if is_known(value):
                return value
            if isinstance(value, tuple | list):
                return type(value)(map(moved, value))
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

    def _carried(self, loop: Loop, name: str, values: list[Traceable]) -> Traceable:
        """What a name stands for at the top of a loop. It starts as the first of `values`, and may be any."""
        first = values[0]
        if isinstance(first, tuple | list) and all(
            type(v) is type(first) and len(v) == len(first) for v in values
        ):
            return type(first)(self._carried(loop, name, list(items)) for items in zip(*values, strict=True))
        if moved_alike(values):

            def start(terms: list[Term]) -> Term:
                loop.first[target := variable(name, UNBOUNDED)] = terms[0]
                return target

            return any_of(values, start)
        if OrInfinite.needed(values):
            return OrInfinite(*self._carried(loop, name, [OrInfinite.of(value).parts for value in values]))
        # Whether an infinity is among integers or floats shows in the first trip.
        if len(values) == 1 and is_infinite(first):
            return first
        if not all(map(is_number, values)):
            return self.merged(name, values, lambda *_: const(0))
        if not (kind := self.joined(values)):
            return Unusable(
                "changes between kinds of number in this loop", "Give it one kind, as with float(x)."
            )
        target, term = variable(name.split()[0], UNBOUNDED, kind[0]), self.number(first).term
        loop.first[target] = operators.to_float(term, kind[0]) if kind[0] else term
        return Number(target, kind[1], literal=all(self.number(value).is_literal for value in values))


def _holds(start: Traceable, end: Traceable, loop: Loop, reader: Scopes) -> bool:
    """Whether what a name was at the top of a loop can stand for what it is at the bottom."""
    if isinstance(start, tuple | list) and type(start) is type(end) and len(start) == len(end):
        return all(_holds(a, b, loop, reader) for a, b in zip(start, end, strict=True))
    if isinstance(start, OrInfinite) and OrInfinite.can_be(end):
        return _holds(start.parts, OrInfinite.of(end).parts, loop, reader)
    if isinstance(start, Number) and is_number(end):
        same_kind = reader.joined([start, end]) == (start.term.format, start.weak)
        return same_kind and start.literal <= reader.number(end).is_literal
    if moved_alike([start, end]):
        if not set(end.arrays) <= set(start.arrays):
            return False
        stays = start.which in loop.first or start.which is end.place_among(start.arrays)
        return stays and all(
            a == b or a.start in loop.first for a, b in zip(start.spans, end.spans, strict=True)
        )
    return isinstance(start, Unusable) or same(start, end)


def _moves(start: Traceable, end: Traceable, moves: dict[Term, Term], loop: Loop, reader: Scopes) -> None:
    if isinstance(start, tuple | list):
        for pair in zip(start, end, strict=True):
            _moves(*pair, moves, loop, reader)
    elif isinstance(start, View):
        pairs = zip(start.spans, end.spans, strict=True)
        moves |= {a.start: b.start for a, b in pairs if a.start in loop.first}
        moves |= {start.which: end.place_among(start.arrays)} if start.which in loop.first else {}
    elif isinstance(start, OrInfinite):
        _moves(start.parts, OrInfinite.of(end).parts, moves, loop, reader)
    elif isinstance(start, Number):
        term, format = reader.number(end).term, start.term.format
        moves[start.term] = operators.to_float(term, format) if format else term


def _arrays_in(value: Traceable) -> set[Array]:
    if isinstance(value, tuple | list | dict):
        return set().union(*map(_arrays_in, value.values() if isinstance(value, dict) else value))
    return set(value.arrays) if isinstance(value, View) else set()


def _mark_swapped(loop: Loop, names: list[tuple[Traceable, Traceable, Traceable]]) -> None:
    """Names that start as different arrays and only trade places stay different.

    `names` has what each is before the loop, at its top and at its bottom.
    """
    views = [each for each in names if all(isinstance(v, View) for v in each) and each[1].which in loop.first]
    firsts = [array for first, _, _ in views for array in first.arrays]
    tops, bottoms = ({(each[n].arrays, each[n].which) for each in views} for n in (1, 2))
    if len(set(firsts)) == len(firsts) and tops == bottoms:
        choices = [top.which for _, top, _ in views]
        for access in (s for s in walk(loop.body) if isinstance(s, Access) and s.which in choices):
            access.unlike = tuple(which for which in choices if which is not access.which)
