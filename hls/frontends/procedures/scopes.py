"""The names of a function while it is read, and how they meet where paths join."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from tilewright.hls.frontends.procedures.branches import Exit
from tilewright.hls.frontends.procedures.kinds import Either, Number, any_number, is_number
from tilewright.hls.frontends.procedures.values import Unusable, like
from tilewright.hls.frontends.procedures.views import Arrays, View, any_of, moved_alike
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import (
    Block,
    If,
    Label,
)
from tilewright.hls.ir.graph import Node
from tilewright.hls.values.symbolic import Traceable

Names = dict[str, Traceable]


@dataclass
class Meeting:
    """The end of a block, with the names as each jump to it has them."""

    label: Label
    arrivals: list[tuple[Exit, Names]] = field(default_factory=list)


def same(a: Traceable, b: Traceable) -> bool:
    if isinstance(a, tuple | list) and type(a) is type(b):
        return len(a) == len(b) and all(map(same, a, b))
    plain = isinstance(a, Number | Either | View | int | float | str | np.generic) and type(a) is type(b)
    return a is b or (plain and a == b and str(a) == str(b))


class Scopes(Arrays):
    names: Names
    open_joins: list[Meeting]
    reached = True
    """Whether any path gets to where statements are being added."""

    def jump(self, join: Meeting, when: Node = ex.TRUE) -> None:
        if self.reached and when.high:
            jump = Exit(join.label)
            self.body.append(jump if when.low else If(when, [jump]))
            join.arrivals.append((jump, dict(self.names)))
            self.reached = not when.low

    @contextmanager
    def joining(self, name: str = "branch") -> Iterator[Meeting]:
        """A block, after which each name is what the path taken left in it."""
        with self.inside(Block((join := Meeting(Label(name))).label)):
            self.open_joins.append(join)
            yield join
            self.jump(self.open_joins.pop())
        self.reached = bool(join.arrivals)
        if not join.arrivals:
            return

        def new(name: str, terms: list[Node]) -> Node:
            target = ex.variable(
                name.split()[0], (min(t.low for t in terms), max(t.high for t in terms)), terms[0].format
            )
            for (jump, _), term in zip(join.arrivals, terms, strict=True):
                jump.moves[target] = term
            return target

        unset = Unusable("is not set on every path to here", "Give it a value before the branch or the loop.")
        scopes = [names for _, names in join.arrivals]
        every = {name: None for names in scopes for name in names}
        self.names = {
            name: self.merged(name, [names.get(name, unset) for names in scopes], new) for name in every
        }

    def merged(self, name: str, values: list[Traceable], new: Callable[[str, list[Node]], Node]) -> Traceable:
        """One value that may be any of `values`. `new` makes a variable of their terms."""
        first = values[0]
        if all(same(first, value) for value in values):
            return first
        if moved_alike(values):
            return any_of(values, lambda starts: new(name, starts))
        if all(map(is_number, values)):
            return any_number(values, lambda terms: new(name, terms))
        if isinstance(first, tuple | list | dict) and all(
            type(v) is type(first) and len(v) == len(first) for v in values
        ):
            if not isinstance(first, dict):
                return like(
                    first, (self.merged(name, list(items), new) for items in zip(*values, strict=True))
                )
            if all(value.keys() == first.keys() for value in values):
                return {key: self.merged(key, [value[key] for value in values], new) for key in first}
        problem = "may be either of two unlike arrays, or of two things that are not numbers, here"
        fix = "Give the arrays one shape and type, or copy with a[:] = b."
        return next((value for value in values if isinstance(value, Unusable)), Unusable(problem, fix))
