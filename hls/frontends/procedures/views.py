"""A user's array while it is read: a view of a buffer, with a start, a step and a length on each axis."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tilewright.hls.frontends.procedures.kinds import Kind, Number, constant_of
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Buffer
from tilewright.hls.ir.graph import Node

FIRST = ex.const(0)


@dataclass(eq=False)
class UserBuffer(Buffer):
    """A buffer, with the kind that its elements have in Python."""

    kind: Kind = int
    is_list: bool = False
    """Whether it is a Python list of integers, each of which keeps its own kind."""


@dataclass(frozen=True)
class Span:
    """The part of one axis of a buffer that a view covers. It has no `length` once a subscript has picked one place."""

    start: Node
    step: int = 1
    length: Node | None = None

    def at(self, place: Node) -> Node:
        """The buffer's subscript for a place in the span."""
        return ex.add(self.start, ex.mul(place, self.step))


@dataclass(frozen=True)
class View:
    buffer: UserBuffer
    spans: tuple[Span, ...]
    others: tuple[UserBuffer, ...] = ()
    """Buffers of the same shape and type that it may be a view of instead, as when two names swap."""
    which: Node = FIRST
    """The place in `buffers` of the one that it is a view of."""

    @classmethod
    def of(cls, buffer: UserBuffer) -> View:
        return cls(buffer, tuple(Span(FIRST, 1, ex.const(size)) for size in buffer.sizes))

    @property
    def buffers(self) -> tuple[UserBuffer, ...]:
        return self.buffer, *self.others

    @property
    def lengths(self) -> list[Node]:
        return [span.length for span in self.spans if span.length]

    @property
    def subscripts(self) -> tuple[Node, ...]:
        return tuple(span.start for span in self.spans)

    @property
    def shape(self) -> tuple[int | Number, ...]:
        return tuple(constant_of(Number(length)) for length in self.lengths)

    @property
    def is_whole(self) -> bool:
        return self == View.of(self.buffer)

    def row(self, place: Node) -> View:
        """`view[place]`, for a place that is known to be in range."""
        n, span = next((n, span) for n, span in enumerate(self.spans) if span.length)
        return replace(self, spans=(*self.spans[:n], Span(span.at(place)), *self.spans[n + 1 :]))

    def overlaps(self, other: object) -> bool:
        return isinstance(other, View) and bool(set(self.buffers) & set(other.buffers))

    def place_among(self, buffers: Sequence[UserBuffer]) -> Node:
        """What `which` would be in a list of buffers that includes this view's own."""
        places = [buffers.index(buffer) for buffer in self.buffers]
        return self.which if places == list(range(len(places))) else self.one_of(list(map(ex.const, places)))

    def one_of(self, nodes: Sequence[Node]) -> Node:
        """Given a node for each of `buffers`, selects the one that `which` points to."""
        chosen = nodes[0]
        for place, node in enumerate(nodes[1:], 1):
            chosen = ex.select(ex.equal(self.which, place), node, chosen)
        return chosen


def alike_views(values: Sequence[object]) -> list[View]:
    """`values` if they are views that differ only in their starts and in which of some like buffers, and else none."""
    views = [value for value in values if isinstance(value, View)]
    kinds = {(view.buffer.shape, view.buffer.kind, view.buffer.is_list) for view in views}
    shapes = {tuple((span.step, span.length) for span in view.spans) for view in views}
    return views if len(views) == len(values) and len(kinds) == len(shapes) == 1 else []


def any_of(views: Sequence[View], new: Callable[[list[Node]], Node]) -> View:
    """One view for several `alike_views`. `new` makes one variable of the nodes in which they differ."""

    def either(nodes: list[Node]) -> Node:
        return new(nodes) if len(set(nodes)) > 1 else nodes[0]

    axes = zip(*(view.spans for view in views), strict=True)
    spans = tuple(replace(along[0], start=either([span.start for span in along])) for along in axes)
    buffers = list(dict.fromkeys(buffer for view in views for buffer in view.buffers))
    return View(buffers[0], spans, tuple(buffers[1:]), either([view.place_among(buffers) for view in views]))
