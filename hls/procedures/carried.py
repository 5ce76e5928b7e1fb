"""The names that go round a loop."""

from __future__ import annotations

import ast
from collections.abc import Callable

from tilewright.hls.procedures import operators
from tilewright.hls.procedures.program import UNBOUNDED, For, Jump, Loop, variable
from tilewright.hls.procedures.scopes import Scopes, same
from tilewright.hls.procedures.syntax import stored_in
from tilewright.hls.procedures.terms import Term, const
from tilewright.hls.procedures.values import Number, Unusable, is_number
from tilewright.hls.procedures.views import View, any_of, moved_alike
from tilewright.hls.source import mistake
from tilewright.hls.symbolic import Traceable


class Carried(Scopes):
    depth: int

    def repeat(self, node: ast.While | ast.For, loop: Loop, body: Callable[[], None], *own: str) -> None:
        """Reads the body until each name that goes round is of one kind."""
        stored, before = stored_in(node), self.names
        seen = {name: [value] for name, value in before.items() if name in stored or name in own}
        arrived = [(join, len(join.arrivals)) for join in self.open_joins]
        self.depth += 1
        while True:
            loop.body, loop.first = [], {}
            self.names, self.reached = (
                before | {n: self._carried(loop, n, values) for n, values in seen.items()},
                True,
            )
            start = dict(self.names)
            with self.inside(loop):
                body()
            changed = [n for n in seen if self.reached and not _holds(start[n], self.names[n], loop, self)]
            if not changed or any(len(values) > 8 for values in seen.values()):
                break
            self.body.pop()
            for name in changed:
                seen[name].append(self.names[name])
            for join, count in arrived:
                del join.arrivals[count:]
        self.depth -= 1
        if changed:
            raise mistake(f"{changed[0]} changes its kind as this loop runs.", "Give it one kind.", loop.line)
        moves: dict[Term, Term] = {}
        for name in seen if self.reached else ():
            _moves(start[name], self.names[name], moves, loop, self)
        if isinstance(loop, For):
            loop.following = moves
        elif self.reached:
            loop.body.append(Jump(loop, const(1), moves))
            self.reached = False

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
    if isinstance(start, Number) and is_number(end):
        same_kind = reader.joined([start, end]) == (start.term.format, start.weak)
        return same_kind and start.literal <= reader.number(end).is_literal
    if moved_alike([start, end]):
        return all(a == b or a.start in loop.first for a, b in zip(start.spans, end.spans, strict=True))
    return isinstance(start, Unusable) or same(start, end)


def _moves(start: Traceable, end: Traceable, moves: dict[Term, Term], loop: Loop, reader: Scopes) -> None:
    if isinstance(start, tuple | list):
        for pair in zip(start, end, strict=True):
            _moves(*pair, moves, loop, reader)
    elif isinstance(start, View):
        pairs = zip(start.spans, end.spans, strict=True)
        moves |= {a.start: b.start for a, b in pairs if a.start in loop.first}
    elif isinstance(start, Number):
        term, format = reader.number(end).term, start.term.format
        moves[start.term] = operators.to_float(term, format) if format else term
