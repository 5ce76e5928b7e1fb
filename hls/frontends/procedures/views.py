"""A user's array while it is read: its lengths, and where each of its elements lies in a buffer."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from tilewright.hls.frontends.procedures.kinds import Kind, Number, constant_of
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Buffer
from tilewright.hls.ir.graph import Node

FIRST = ex.const(0)
Places = tuple[Node, ...]
"""A node for each axis: a place along it, or its length."""


@dataclass(eq=False)
class UserBuffer(Buffer):
    """A buffer, with the kind that its elements have in Python."""

    kind: Kind = int
    is_list: bool = False
    """Whether it is a Python list of integers, each of which keeps its own kind."""
    in_c_order: bool = True
    """Whether NumPy is sure to lay the array out so. It gives a result the order of a transposed operand."""
    base: UserBuffer | None = None
    """Set if this is another buffer's elements along one axis. Once the source is read, it stands for both."""

    @property
    def root(self) -> UserBuffer:
        return self.base or self


def strides_of(lengths: Sequence[Node]) -> list[Node]:
    return [count_of(lengths[axis + 1 :]) for axis in range(len(lengths))]


def count_of(lengths: Sequence[Node]) -> Node:
    return functools.reduce(ex.mul, lengths, ex.TRUE)


def weighted(nodes: Sequence[Node], weights: Sequence[Node | int], start: Node = FIRST) -> Node:
    pairs = (pair for pair in zip(nodes, weights, strict=True) if FIRST not in pair)
    return functools.reduce(ex.add, (ex.mul(*pair) for pair in pairs), start)


class Strided(NamedTuple):
    """`origin` has the subscripts of the first element, and `steps` what a step along each axis of the view adds."""

    buffer: UserBuffer
    origin: Places
    steps: tuple[Places, ...]

    def moved(self, places: Mapping[int, Node | int], start: Places) -> Places:
        steps = [self.steps[axis] for axis in places]
        return tuple(
            weighted([each[n] for each in steps], list(places.values()), at) for n, at in enumerate(start)
        )

    @property
    def layout(self) -> tuple[UserBuffer, tuple[Places, ...]]:
        return self.buffer, self.steps


@dataclass(frozen=True)
class View:
    lengths: Places
    parts: tuple[Strided, ...]
    """There are several if the name may be any of several arrays, as when two names swap."""
    kind: Kind
    which: Node = FIRST
    """The place in `parts` of the one that it is."""
    read_only: str = ""
    """Why it cannot be stored to, if it cannot."""

    @classmethod
    def of(cls, buffer: UserBuffer, lengths: Places | None = None) -> View:
        """The whole buffer, or its first `lengths` elements along each axis."""
        rank, axes = len(buffer.shape), range(len(buffer.shape) - buffer.is_complex)
        steps = tuple(tuple(ex.const(axis == n) for n in range(rank)) for axis in axes)
        whole = tuple(ex.of_size(buffer.shape[axis]) for axis in axes)
        return cls(
            whole if lengths is None else lengths, (Strided(buffer, (FIRST,) * rank, steps),), buffer.kind
        )

    @property
    def buffer(self) -> UserBuffer:
        return self.parts[0].buffer

    @property
    def buffers(self) -> tuple[UserBuffer, ...]:
        return tuple(part.buffer.root for part in self.parts)

    @property
    def shape(self) -> tuple[int | Number, ...]:
        return tuple(constant_of(Number(length)) for length in self.lengths)

    @property
    def is_whole(self) -> bool:
        return not self.buffer.base and replace(self, read_only="") == View.of(self.buffer)

    @property
    def in_c_order(self) -> bool:
        """Whether each axis is sure to take longer steps through memory than the next."""
        for buffer, _, steps in self.parts:
            strides = [math.prod(buffer.sizes[axis + 1 :]) for axis in range(len(buffer.sizes))]
            sizes = [abs(sum(node.low * n for node, n in zip(each, strides, strict=True))) for each in steps]
            sizes = [
                size for size, length in zip(sizes, self.lengths, strict=True) if size and length.high > 1
            ]
            if not buffer.root.in_c_order or sizes != sorted(set(sizes), reverse=True):
                return False
        return True

    def remapped(
        self,
        lengths: Sequence[Node],
        axes: Sequence[Mapping[int, Node | int]],
        start: Mapping[int, Node] | None = None,
    ) -> View:
        """Another view of these elements. `axes` has, for each of its axes, its step along each of ours."""
        parts = tuple(
            Strided(
                part.buffer,
                part.moved(start or {}, part.origin),
                tuple(part.moved(axis, (FIRST,) * len(part.origin)) for axis in axes),
            )
            for part in self.parts
        )
        return replace(self, lengths=tuple(lengths), parts=parts)

    def permuted(self, order: Sequence[int | None]) -> View:
        """Our axes in this order. None is a new axis of length 1. An axis that is left out keeps its first place."""
        lengths = [ex.TRUE if axis is None else self.lengths[axis] for axis in order]
        return self.remapped(lengths, [{} if axis is None else {axis: 1} for axis in order])

    def at(self, places: Sequence[Node]) -> View:
        """`view[places]`, for places that are known to be in range."""
        rest = range(len(places), len(self.lengths))
        return self.remapped(
            self.lengths[len(places) :], [{axis: 1} for axis in rest], dict(enumerate(places))
        )

    def broadcast(self, lengths: Places) -> View:
        """For lengths that are known to suit."""
        axes = range(len(self.lengths) - len(lengths), len(self.lengths))
        return self.remapped(lengths, [{n: 1} if n >= 0 and self.lengths[n].high > 1 else {} for n in axes])

    def component(self, kind: Kind, imaginary: bool) -> View:
        """The real or the imaginary parts of complex numbers, which are of `kind`."""
        parts = (p._replace(origin=(*p.origin[:-1], ex.add(p.origin[-1], imaginary))) for p in self.parts)
        return replace(self, parts=tuple(parts), kind=kind)

    def overlaps(self, other: object) -> bool:
        return isinstance(other, View) and bool(set(self.buffers) & set(other.buffers))

    def place_among(self, layouts: Sequence[object]) -> Node:
        """What `which` would be in a list of layouts that includes this view's own."""
        places = [layouts.index(part.layout) for part in self.parts]
        return self.which if places == list(range(len(places))) else self.one_of(list(map(ex.const, places)))

    def origin_in(self, layout: object) -> Places | None:
        """That of the part with this layout, or of whichever it is of several such."""
        own = [(n, part.origin) for n, part in enumerate(self.parts) if part.layout == layout]
        if not own:
            return None
        origin = own[0][1]
        for place, other in own[1:]:
            origin = tuple(
                ex.select(ex.equal(self.which, place), *pair) for pair in zip(other, origin, strict=True)
            )
        return origin

    def one_of(self, nodes: Sequence[Node]) -> Node:
        """Given a node for each of `parts`, selects the one that `which` points to."""
        chosen = nodes[0]
        for place, node in enumerate(nodes[1:], 1):
            chosen = ex.select(ex.equal(self.which, place), node, chosen)
        return chosen


def alike_views(values: Sequence[object]) -> list[View]:
    """`values` if one view can stand for them all, and else none. That takes one dtype and one count of axes."""
    views = [value for value in values if isinstance(value, View)]
    sorts = {(view.kind, view.buffer.is_list, len(view.lengths)) for view in views}
    steps = [
        {node for part in view.parts for step in part.steps for node in step if not node.is_const}
        for view in views
    ]
    return (
        views if len(views) == len(values) and len(sorts) == 1 and all(s == steps[0] for s in steps) else []
    )


def any_of(views: Sequence[View], new: Callable[[list[Node]], Node]) -> View:
    """One view for several `alike_views`. `new` makes one variable of the nodes in which they differ."""

    def either(nodes: Sequence[Node | None]) -> Node:
        first, *others = dict.fromkeys(filter(None, nodes))
        return (
            new([node or FIRST for node in nodes])
            if others or (None in nodes and not first.is_const)
            else first
        )

    layouts, parts = list(dict.fromkeys(part.layout for view in views for part in view.parts)), []
    for buffer, steps in layouts:
        origins = [view.origin_in((buffer, steps)) or [None] * len(buffer.shape) for view in views]
        parts.append(Strided(buffer, tuple(map(either, zip(*origins, strict=True))), steps))
    lengths = tuple(map(either, zip(*(view.lengths for view in views), strict=True)))
    which = either([view.place_among(layouts) for view in views])
    return View(lengths, tuple(parts), views[0].kind, which, max(view.read_only for view in views))
