"""Jumps, and what each name stands for where several paths join."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from tilewright.hls.frontends.procedures import arrays
from tilewright.hls.frontends.procedures.branches import Exit
from tilewright.hls.frontends.procedures.kinds import any_number, is_number
from tilewright.hls.frontends.procedures.state import Meeting, Reader
from tilewright.hls.frontends.procedures.values import REFUSED, Meaning, Unusable, columns, like, same
from tilewright.hls.frontends.procedures.views import View, alike_views, any_of
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Block, If, Label
from tilewright.hls.ir.graph import Node


def jump(reader: Reader, join: Meeting, when: Node = ex.TRUE) -> None:
    if reader.reached and when.high:
        leave = Exit(join.label)
        reader.body.append(leave if when.low else If(when, [leave]))
        join.arrivals.append((leave, dict(reader.names)))
        reader.reached = not when.low


@contextmanager
def joining(reader: Reader, name: str = "branch") -> Iterator[Meeting]:
    """Opens a block. After it, each name stands for what the path that was taken left in it."""
    with reader.inside(Block((join := Meeting(Label(name))).label)):
        reader.open_joins.append(join)
        yield join
        jump(reader, reader.open_joins.pop())
    reader.reached = bool(join.arrivals)
    if not join.arrivals:
        return

    def new(name: str, nodes: list[Node]) -> Node:
        span = min(node.low for node in nodes), max(node.high for node in nodes)
        target = ex.variable(name.split()[0], span, nodes[0].format)
        for (leave, _), node in zip(join.arrivals, nodes, strict=True):
            leave.moves[target] = node
        return target

    unset = Unusable("is not set on every path to here", "Give it a value before the branch or the loop.")
    scopes = [names for _, names in join.arrivals]
    every = {name: None for names in scopes for name in names}
    reader.names = {
        name: merged(reader, name, [names.get(name, unset) for names in scopes], new) for name in every
    }


def as_views(reader: Reader, values: list[Meaning]) -> list[View]:
    """`alike_views`, where some may be constant arrays."""
    are_arrays = all(isinstance(value, View | np.ndarray) for value in values)
    return alike_views([arrays.as_view(reader, value) for value in values]) if are_arrays else []


def merged(
    reader: Reader, name: str, values: list[Meaning], new: Callable[[str, list[Node]], Node]
) -> Meaning:
    """One value that may be any of `values`. `new` makes one variable of the nodes in which they differ."""
    first = values[0]
    if all(same(first, value) for value in values):
        return first
    if views := as_views(reader, values):
        return any_of(views, lambda starts: new(name, starts))
    if all(map(is_number, values)):
        return any_number(values, lambda nodes: new(name, nodes))
    if items := columns(values):
        return like(first, (merged(reader, name, each, new) for each in items))
    dicts = [value for value in values if type(value) is type(first) if isinstance(value, dict)]
    if len(dicts) == len(values) and all(each.keys() == dicts[0].keys() for each in dicts):
        return {key: merged(reader, key, [each[key] for each in dicts], new) for key in dicts[0]}
    problem = "may be either of two unlike arrays, or of two things that are not numbers, here"
    fix = "Give the arrays one dtype and one count of axes, or copy with a[:] = b."
    unusable = [value for value in values if isinstance(value, Unusable)]
    return REFUSED if REFUSED in unusable else next(iter(unusable), Unusable(problem, fix))
