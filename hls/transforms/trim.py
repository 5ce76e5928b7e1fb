"""Spares the fill of a new array the elements that the next loop nest is sure to write."""

from collections.abc import Iterator
from dataclasses import replace

from tilewright.hls.analysis.uses import definitions_in, is_closed, users_of
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Body, Buffer, Fill, For, Load, Place, Program, Store
from tilewright.hls.ir.graph import Node


def trim_fills(program: Program) -> Program:
    definitions, body = definitions_in(program.body), Body()
    for place, fill in enumerate(program.body):
        if isinstance(fill, Fill) and fill.buffer.place is not Place.REGISTERS:
            box = _written_first(fill.buffer, program.body[place + 1 :], definitions)
            fill = replace(fill, spared=box) if box else fill
            if fill.spared == tuple(map(range, fill.buffer.sizes)):
                continue
        body.append(fill)
    return replace(program, body=body)


def is_overwritten(buffer: Buffer, body: Body) -> bool:
    """Whether `body` writes every element before it reads any."""
    first = next((each for each in body if users_of(buffer, [each])), None)
    whole = tuple(map(range, buffer.sizes))
    return (isinstance(first, Fill) and not first.spared) or _written_first(
        buffer, body, definitions_in(body)
    ) == whole


def _written_first(buffer: Buffer, body: Body, definitions: dict[Node, Node]) -> tuple[range, ...] | None:
    """A box that the first statement to use `buffer` is sure to write, if it reads none of it."""
    nest = next((each for each in body if users_of(buffer, [each])), None)
    if not isinstance(nest, For) or not is_closed(nest.body) or not buffer.is_fixed:
        return None
    if any(isinstance(user, Load) for user in users_of(buffer, [nest])):
        return None
    return next(_boxes(buffer, nest, {}, definitions), None)


def _boxes(
    buffer: Buffer, loop: For, counters: dict[Node, range], definitions: dict[Node, Node]
) -> Iterator[tuple[range, ...]]:
    """The boxes that stores under no condition cover, each subscript being a counter of its own plus a constant."""
    if not loop.trips or loop.step != 1:
        return
    counters = counters | {loop.counter: range(loop.start.low, loop.stop.low)}
    for each in loop.body:
        if isinstance(each, For):
            yield from _boxes(buffer, each, counters, definitions)
        elif isinstance(each, Store) and each.buffer is buffer:
            free, box = dict(counters), []
            for terms in (ex.affine(subscript, definitions.get) for subscript in each.subscripts):
                offset = terms.pop(None, 0)
                if counter := next((counter for counter in free if terms == {counter: 1}), None):
                    span = free.pop(counter)
                    box.append(range(span.start + offset, span.stop + offset))
            sizes = buffer.sizes
            if len(box) == len(sizes) and all(
                0 <= s.start and s.stop <= n for s, n in zip(box, sizes, strict=True)
            ):
                yield tuple(box)
