"""Tiling: strip-mines the loops of a nest, and moves the loops over tiles outside those within a tile.

    map i in range(8):                map i_tile in range(0, 8, 4):
        map j in range(6):                map j_tile in range(0, 6, 4):
            ...                               map i_in in range(4):
                                                  i = i_tile + i_in
                                                  map j_in in range(min(4, 6 - j_tile)):
                                                      j = j_tile + j_in
                                                      ...

A nest is a run of `map` loops, each the whole body of the one before, whose bounds do not depend on each other. If its
body starts with `reduce` loops, those can be tiled too, and the running totals of one tile are then kept in a buffer.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tilewright.hls.analysis import uses
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Body, For, Ordering
from tilewright.hls.ir.graph import Node, within

Sizes = Mapping[str, int | Mapping[str, int]]
"""By a loop's name, the iterations in a tile. Tiles within tiles have names: `{"block": 64, "panel": 16}`."""


def tile(program: form.Program, sizes: Sizes, lanes: Mapping[str, int] | None = None) -> form.Program:
    """`lanes` gives the innermost loop of each name its `unroll`. Every new loop keeps the name of the old one.

    A loop that is in no nest is left alone, and so is a nest that sets a variable which is read after it.
    """
    body = _Tiler(sizes, lanes or {}, uses.read_in(program.body)).body(program.body)
    old = set(program.buffers)

    def in_turn(loop: form.Statement) -> Body | None:
        """Iterations that share a buffer of totals are no longer independent."""
        shares = any(isinstance(each, form.Fill) and each.buffer not in old for each in form.walk([loop]))
        return [replace(loop, ordering=Ordering.SEQUENCE)] if isinstance(loop, For) and shares else None

    return replace(program, body=form.rewritten(body, in_turn))


class _Strips(NamedTuple):
    """The loops that take the place of one, outermost first, and the statements that give the old counter."""

    loops: list[For]
    counting: Body


class _Tiler(NamedTuple):
    sizes: Sizes
    lanes: Mapping[str, int]
    reads: Counter[Node]

    def body(self, body: Body) -> Body:
        return [new for statement in body for new in self.statement(statement)]

    def statement(self, statement: form.Statement) -> Body:
        maps = _nest([statement], Ordering.MAP, set(uses.sources_in([statement])))
        if maps and uses.is_closed([statement]) and not uses.read_after([statement], self.reads):
            return self.nest(maps)
        inner = {name: self.body(body) for name, body in form.bodies_of(statement).items()}
        return [replace(statement, **inner) if inner else statement]  # type: ignore[arg-type]

    def nest(self, maps: list[For]) -> Body:
        body = maps[-1].body
        folds = _nest(body[:1], Ordering.REDUCE, set(uses.sources_in(maps[:1])))
        if folds and not set(uses.read_after(folds[:1], self.reads)) <= folds[0].first.keys():
            folds = []
        mapped, folded = [self.strips(loop) for loop in maps], [self.strips(loop) for loop in folds]
        folding = _elements(folded, self.body(folds[-1].body)) if folds else []
        rest = self.body(body[len(folding) :])
        if not _tiles(folded):
            return _around(_tiles(mapped), _elements(mapped, folding + rest))

        # The totals of one outermost tile wait in buffers, from one tile of the reduction to the next.
        first, line = folds[0].first, folds[0].line
        places, shape = zip(*map(_place_in_tile, mapped), strict=True)
        buffers = {total: form.Buffer(f"{total.op.kind}s", total.type, shape, line) for total in first}
        running = {total: ex.fresh(total) for total in first}
        resumed = {total: buffer.element() for total, buffer in buffers.items()}
        step: Body = [form.Load(buffers[total], places, line, resumed[total]) for total in first]
        step.append(form.renamed(replace(form.loops_in(folding)[0], first=resumed), running))
        step += [form.Store(buffers[total], places, line, running[total]) for total in first]
        finish: Body = [form.Load(buffers[total], places, line, total) for total in first]
        inner = _tiles(mapped, slice(1, None))
        phases: Body = [form.Fill(buffers[total], start, line) for total, start in first.items()]
        phases += _around(_tiles(folded) + inner, _elements(mapped, step))
        phases += _around(inner, _elements(mapped, finish + rest))
        return _around(_tiles(mapped, slice(1)), phases)

    def strips(self, loop: For) -> _Strips:
        levels = self.sizes.get(loop.name, {})
        levels = levels if isinstance(levels, Mapping) else {"tile": levels}
        loop = replace(loop, unroll=self.lanes.get(loop.name, loop.unroll))
        if not levels or not loop.most_trips:
            return _Strips([loop], [])
        loops: list[For] = []
        start, stop, trips, name = loop.start, loop.stop, loop.trips, loop.counter.op.kind
        span = loop.counter.range
        for level, size in levels.items():
            counter, step = ex.variable(f"{name}_{level}", span), size * loop.step
            tiles = For(name=loop.name, line=loop.line, counter=counter, start=start, stop=stop, step=step)
            loops.append(replace(tiles, ordering=loop.ordering, note=f"{level}s of {size}"))
            trips = min(trips, size) if trips and (trips % size == 0 or trips < size) else None
            stop = ex.const(trips * loop.step) if trips else _nearer_zero(step, ex.sub(stop, counter))
            start, span = ex.const(0), (min(step - loop.step, 0), max(step - loop.step, 0))
        loops.append(replace(loop, counter=ex.variable(f"{name}_in", span), start=start, stop=stop))
        return _Strips(loops, [form.Assign(loop.counter, _sum_of_counters(loops))])


def _nest(body: Body, ordering: Ordering, changing: set[Node]) -> list[For]:
    """The loops of `ordering` that lie directly inside each other, and whose bounds read nothing in `changing`."""
    loops: list[For] = []
    while len(body) == 1 and isinstance(loop := body[0], For) and loop.ordering is ordering:
        if ordering is Ordering.MAP:
            fits = not loop.first
        elif loops:
            # An inner reduction must only carry on the totals of the outer one.
            fits = {total: inner for inner, total in loop.first.items()} == loops[-1].following
        else:
            fits = all(start.is_const for start in loop.first.values())
        if not fits or not changing.isdisjoint(ex.in_order([loop.start, loop.stop])):
            break
        loops.append(loop)
        body = loop.body
    return loops


def _nearer_zero(limit: int, rest: Node) -> Node:
    """Of two numbers of one sign."""
    if limit > 0:
        return within(ex.select(ex.less(limit, rest), limit, rest), min(rest.low, limit), limit)
    return within(ex.select(ex.less(limit, rest), rest, limit), limit, max(rest.high, limit))


def _sum_of_counters(loops: Sequence[For]) -> Node:
    total = loops[0].counter
    for loop in loops[1:]:
        total = ex.add(total, loop.counter)
    return total


def _place_in_tile(strips: _Strips) -> tuple[Node, int]:
    """A subscript that tells apart the iterations of one outermost tile, and how many values it has."""
    outermost, *inner = strips.loops
    offset = _sum_of_counters(inner) if inner else ex.sub(outermost.counter, outermost.start)
    reach = abs(outermost.step) * (1 if inner else max(outermost.most_trips, 1))
    return (offset if outermost.step > 0 else ex.sub(0, offset)), reach


def _tiles(strips: Sequence[_Strips], levels: slice = slice(None)) -> list[For]:
    """The loops over tiles: the outermost of each old loop, then the next of each, and so on."""
    depths = range(max((len(each.loops) - 1 for each in strips), default=0))[levels]
    return [each.loops[depth] for depth in depths for each in strips if depth < len(each.loops) - 1]


def _elements(strips: Sequence[_Strips], body: Body) -> Body:
    """`body` in the loops within one tile."""
    for each in reversed(strips):
        body = [replace(each.loops[-1], body=each.counting + body)]
    return body


def _around(loops: Sequence[For], body: Body) -> Body:
    for loop in reversed(loops):
        body = [replace(loop, body=body)]
    return body
