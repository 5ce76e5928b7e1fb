"""Makes one pass over a matrix of two: one that folds each of its rows, and then one that folds each of its columns.

The columns' totals wait in a buffer. If they need what the rows gave, as in `a.T @ (a @ x)`, they follow a few rows
behind, which the cache still has.
"""

from dataclasses import replace
from typing import NamedTuple

from tilewright.hls.analysis.uses import read_after, read_in, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import (
    Assign,
    Body,
    Buffer,
    Element,
    Fill,
    For,
    If,
    Load,
    Ordering,
    Program,
    Store,
)

SHORTEST_ROW, ELEMENTS_BEHIND = 128, 1600
"""A shorter row is not long enough to hide an adder. The second is what passes while a row's result is worked out."""


class _Pass(NamedTuple):
    """A map of straight code round one straight fold."""

    outer: For
    before: Body
    inner: For
    after: Body

    def accesses(self, kind: type[Element] = Element) -> list[Element]:
        return [each for each in form.walk([self.outer]) if isinstance(each, kind)]


def _pass_of(outer: form.Statement) -> _Pass | None:
    if not isinstance(outer, For) or outer.ordering is not Ordering.MAP:
        return None
    loops = form.loops_in(outer.body)
    if len(loops) != 1 or not isinstance(inner := loops[0], For) or inner not in outer.body:
        return None
    place = outer.body.index(inner)
    found = _Pass(outer, outer.body[:place], inner, outer.body[place + 1 :])
    is_plain = all((each.start, each.step, each.unroll) == (ex.FALSE, 1, 1) for each in (outer, inner))
    only_reads = all(isinstance(each, Assign | Load) for each in (*found.before, *inner.body))
    return (
        found
        if is_plain and only_reads and all(isinstance(s, Assign | Element) for s in found.after)
        else None
    )


def join(program: Program) -> Program:
    """Its maps must be marked."""
    reads = read_in(program.body)

    def joined(body: Body) -> Body:
        result: Body = []
        for each in body:
            rows, columns = _pass_of(result[-1]) if result else None, _pass_of(each)
            if rows and columns and not any(read_after([own.outer], reads) for own in (rows, columns)):
                if both := _as_one(rows, columns):
                    result[-1:] = both
                    continue
            inner = {name: joined(part) for name, part in form.bodies_of(each).items()}
            result.append(replace(each, **inner) if inner != form.bodies_of(each) else each)  # type: ignore[arg-type]
        return result

    return replace(program, body=joined(program.body))


def _as_one(rows: _Pass, columns: _Pass) -> Body | None:
    row, along, down, column = rows.outer, rows.inner, columns.inner, columns.outer
    if row.stop is not down.stop or along.stop is not column.stop or along.most_trips < SHORTEST_ROW:
        return None
    matrices = {s.buffer for s in rows.accesses(Load) if s.subscripts[-2:] == (row.counter, along.counter)}
    if not any(
        s.buffer in matrices and s.subscripts[-2:] == (down.counter, column.counter)
        for s in columns.accesses(Load)
    ):
        return None
    escapes = sources_in(down.body).keys() & read_in(columns.after)
    if escapes or not all(start.is_const for start in down.first.values()):
        return None
    stores, head = rows.accesses(Store), [*columns.before, *down.body]
    needs = [(a, b) for a in stores for b in head if isinstance(b, Load) and a.buffer is b.buffer]
    if any((a.subscripts, b.subscripts) != ((row.counter,), (down.counter,)) for a, b in needs):
        return None

    behind = -(-ELEMENTS_BEHIND // along.most_trips) | 1 if needs else 0
    count = ex.variable(row.counter.op.kind, (0, row.counter.high + behind))
    is_inside = ex.less(count, row.stop) if behind else ex.TRUE

    def guarded(body: Body) -> Body:
        return [replace(s, when=ex.and_(s.when, is_inside)) if isinstance(s, Load) else s for s in body]

    kept = {t: Buffer(t.op.kind, t.type, (column.most_trips,), down.line) for t in down.first}
    names = {node: ex.fresh(node) for node in (*sources_in(head), *kept, down.counter)}
    names[column.counter] = along.counter
    late = [
        Assign(down.counter, ex.narrowed(ex.sub(count, behind), *down.counter.range)),
        *(Load(each, (column.counter,), down.line, total) for total, each in kept.items()),
        *head,
        *(Store(each, (column.counter,), down.line, down.following[total]) for total, each in kept.items()),
    ]
    body = [*guarded(along.body), If(ex.less(behind - 1, count), form.renamed(late, names))]
    body = [
        Assign(row.counter, ex.narrowed(count, *row.counter.range)),
        *guarded(rows.before),
        replace(along, body=body, note=f"in one pass with {down.name} of {down.line}"),
        If(is_inside, rows.after),
    ]
    totals = [Load(each, (column.counter,), down.line, total) for total, each in kept.items()]
    return [
        *(Fill(each, down.first[total], down.line) for total, each in kept.items()),
        replace(row, counter=count, stop=ex.add(row.stop, behind), body=body, ordering=Ordering.SEQUENCE),
        replace(column, body=[*columns.before, *totals, *columns.after]),
    ]
