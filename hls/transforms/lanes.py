"""Runs several iterations of a loop side by side, as many as its `wanted_lanes`.

`fold_in_lanes` takes the loops that fold terms into variables or add to a histogram, and combines the lanes in a tree.
`map_in_lanes` takes the loops of independent iterations, and changes no result. What no lane does otherwise than the
others is done once. A lane beyond the loop's ends works on junk, and stores nothing.
"""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from tilewright.hls.analysis.dependences import Dependences
from tilewright.hls.analysis.edges import EdgeRun, runs_of
from tilewright.hls.analysis.folds import Folds, Tally, fold_of, tallies_of, with_parts
from tilewright.hls.analysis.uses import (
    cheap,
    definitions_in,
    feeding,
    read_after,
    read_in,
    sources_in,
    varying_with,
)
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.form import Assert, Assign, Body, Buffer, Element, For, If, Load, Place, Program, Store
from tilewright.hls.ir.graph import Node
from tilewright.hls.transforms.flatten import flattened
from tilewright.hls.values.types import Type

Dot = Callable[[Sequence[tuple[Node, Node | None, Node]]], Node]
"""Sums products of floats, each with the flag that it counts."""
Item = TypeVar("Item")


class Way(enum.Enum):
    """How a loop can have lanes. Any but a map must be the innermost, once those inside it are written out."""

    MAP, FOLD, TALLY = "map", "fold", "tally"


class LaneRules:
    def __init__(self, program: Program) -> None:
        self.dependences, self.reads = Dependences(program.body), read_in(program.body)

    def way(self, loop: For) -> Way | None:
        if loop.most_trips < 2 or not (flat := flattened(loop)):
            return None
        if not all(
            set(read_after([each], self.reads)) <= each.first.keys() for each in form.loops_in([loop])
        ):
            return None
        inner, varying = form.loops_in(flat.body), varying_with(flat)
        if any(not varying.isdisjoint(ex.in_order(form.effects_of(each))) for each in inner):
            return None
        if self.dependences.is_independent(loop):
            return Way.MAP
        tallies = [] if inner else [each for each in tallies_of(flat) if each.store.buffer.is_fixed]
        counted = {each.store.buffer for each in tallies}
        if any(each.source.buffer not in counted for each in self.dependences.carried(loop)):
            return None
        if not all(each.trips for each in inner) or not fold_of(_written_out(flat)):
            return None
        return Way.TALLY if tallies else Way.FOLD


def _written_out(loop: For) -> For:
    """For what it tells of the folding: with each loop inside run once."""

    def once(each: form.Statement) -> Body | None:
        if not isinstance(each, For):
            return None
        body = form.renamed(
            [*each.body, *(Assign(ex.fresh(t), each.following.get(t, t)) for t in each.first)], each.first
        )
        ends = body[len(each.body) :]
        return [
            *body,
            *(
                Assign(t, end.target)
                for t, end in zip(each.first, ends, strict=True)
                if isinstance(end, Assign)
            ),
        ]

    return replace(loop, body=form.rewritten(loop.body, once))


def fold_in_lanes(program: Program, dot: Dot) -> Program:
    dependences, definitions = Dependences(program.body), definitions_in(program.body)
    tops = _tops(program.body)

    def widened(loop: form.Statement) -> Body | None:
        if not isinstance(loop, For) or loop.wanted_lanes < 2 or dependences.is_independent(loop):
            return None
        flat = flattened(loop)
        if not flat or form.loops_in(flat.body) or not (fold := fold_of(flat)):
            return [replace(loop, wanted_lanes=1)]
        return _Lanes(flat, definitions, may_vanish=loop.counter not in tops).folded(fold, dot)

    def noted(loop: form.Statement) -> Body | None:
        """A loop that is written out whole has no row of its own in the report."""
        if not isinstance(loop, form.While) or loop.apart:
            return None
        gone = [
            each for each in loop.body if isinstance(each, For) and 1 < (each.trips or 0) <= each.wanted_lanes
        ]
        notes = [text for each in gone for text in (f"{each.name} in {each.trips} lanes", each.note)]
        return [replace(loop, note=", ".join(filter(None, [loop.note, *notes])))] if gone else None

    return replace(program, body=form.rewritten(form.rewritten(program.body, noted), widened))


def map_in_lanes(program: Program) -> Program:
    """Outer loops first, so that an inner one is aligned to one of their lanes."""
    definitions, tops = definitions_in(program.body), _tops(program.body)

    def widened(body: Body) -> Body:
        result: Body = []
        for each in body:
            if isinstance(each, For) and each.wanted_lanes > 1 and (flat := flattened(each)):
                lanes = _Lanes(flat, definitions, may_vanish=each.counter not in tops)
                made = lanes.staggered() if lanes.staggers else lanes.mapped()
                definitions.update(definitions_in(made))
                result += widened(made)
            else:
                inner = {name: widened(part) for name, part in form.bodies_of(each).items()}
                result.append(replace(each, **inner) if inner != form.bodies_of(each) else each)  # type: ignore[arg-type]
        return result

    return replace(program, body=widened(program.body))


def _tops(body: Body) -> set[Node]:
    """The counters of the loops that are a pipeline each. They stay loops even if one trip is left."""
    loops = form.loops_in(body)
    inner = {each for loop in loops if not loop.apart for each in form.loops_in(loop.body)}
    return {loop.counter for loop in loops if isinstance(loop, For) and loop not in inner}


def tree(items: Sequence[Item], combine: Callable[[Item, Item], Item]) -> Item:
    """The items keep their order."""
    half = (len(items) + 1) // 2
    return combine(tree(items[:half], combine), tree(items[half:], combine)) if len(items) > 1 else items[0]


def _picked(values: Sequence[Node], place: Node) -> Node:
    """Their count is a power of two, and only so many bits of `place` count."""
    if len(values) == 1:
        return values[0]
    return ex.select(ex.and_(place, 1), *(_picked(values[n::2], ex.shr(place, 1)) for n in (1, 0)))


def alignment(loop: For, definitions: Mapping[Node, Node]) -> Node | None:
    """What the first store that walks along a row adds to the counter. Lanes that start there store whole words."""
    own = sources_in([loop]).keys() - definitions.keys()

    def through(node: Node) -> Node | None:
        return node.args[0] if isinstance(node.op, ops.Bits) else definitions.get(node)

    for store in (each for each in form.walk(loop.body) if isinstance(each, Store) and each.subscripts):
        terms = ex.affine(store.subscripts[-1], lambda node: _if_sum(node, through))
        if loop.step == terms.pop(loop.counter, 0) == 1 and store.buffer.place is not Place.REGISTERS:
            inner = sources_in(loop.body).keys() | own
            return rest if inner.isdisjoint(ex.in_order([rest := ex.total(terms)])) else None
    return None


def _if_sum(node: Node, through: Callable[[Node], Node | None]) -> Node | None:
    found = through(node)
    return (
        found
        if found and (isinstance(node.op, ops.Bits) or isinstance(found.op, ops.Linear | ops.Bits))
        else None
    )


class _Lanes:
    """One flat loop. `values` has what each of its variables stands for in each lane."""

    def __init__(self, loop: For, definitions: Mapping[Node, Node], *, may_vanish: bool) -> None:
        self.loop, self.count, self.definitions = loop, loop.wanted_lanes, definitions
        self.varying, self.is_whole = varying_with(loop), bool(loop.trips and loop.trips <= self.count)
        self.vanishes, self.before = may_vanish and self.is_whole, Body()
        places = [
            each
            for access in form.walk(loop.body)
            if isinstance(access, Element)
            for each in access.subscripts
        ]
        self.addressing = feeding(sources_in(loop.body), places)
        self.buffers: list[dict[Buffer, Buffer]] = [{} for _ in range(self.count)]
        inner = form.loops_in(loop.body)
        self.staggers = (
            loop.staggers
            and len(inner) == 1
            and (inner[0].trips or 0) >= self.count
            and getattr(inner[0], "step", 0) == 1
        )
        self._lay_out(None if self.is_whole or loop.first or self.staggers else alignment(loop, definitions))

    def _lay_out(self, shift: Node | None) -> None:
        """Lane n of group g is the iteration with the number `count * g + n - skipped`, or in bands `band * n + g`."""
        loop, count = self.loop, self.count
        reach = ex.mul(ex.sub(loop.stop, loop.start), 1 if loop.step > 0 else -1)
        size = abs(loop.step)
        if loop.in_bands and not self.is_whole:
            band = -(-loop.most_trips // count)
            self.group = ex.variable(loop.counter.op.kind, (0, band - 1))
            first, stop, step = ex.FALSE, ex.const(band), 1
            numbers = [ex.add(self.group, n * band) for n in range(count)]
            counters = [ex.total(ex.affine(ex.add(ex.mul(n, loop.step), loop.start))) for n in numbers]
            self.valid = [ex.less(self.group, loop.most_trips - n * band) for n in range(count)]
        elif shift is None and not loop.trips and size > 1:
            # With no division, the groups count in the counter's own units.
            self.group, first, stop, step = ex.fresh(loop.counter), loop.start, loop.stop, count * loop.step
            counters = [ex.add(self.group, n * loop.step) for n in range(count)]
            self.valid = [ex.TRUE, *map(loop.is_within, counters[1:])]
        else:
            trips = ex.const(loop.trips) if loop.trips else reach
            skipped = ex.FALSE if shift is None else ex.total(ex.affine(ex.add(loop.start, shift)))
            end = self._steady(ex.add(skipped, trips))
            first = ex.shr(skipped, (count - 1).bit_length())
            stop = ex.const(1) if self.is_whole else ex.shr(ex.add(end, count - 1), (count - 1).bit_length())
            first, stop, step = self._steady(first), self._steady(ex.add(stop, int(self.staggers))), 1
            self.group = ex.variable(loop.counter.op.kind, (first.low, max(first.low, stop.high - 1)))
            group = ex.FALSE if self.is_whole else self.group
            numbers = [ex.add(ex.mul(group, count), n) for n in range(count)]
            counters = [ex.add(ex.mul(ex.sub(n, skipped), loop.step), loop.start) for n in numbers]
            counters = [ex.total(ex.affine(each)) for each in counters]
            self.valid = [
                ex.and_(self._from(n, group, skipped, first), ex.inverse(self._from(n, group, end, None)))
                for n in range(count)
            ]
        self.values = [{loop.counter: counter} for counter in counters]
        self.outer = replace(
            loop,
            counter=self.group,
            start=first,
            stop=stop,
            step=step,
            lanes=count,
            wanted_lanes=1,
            staggers=False,
            in_bands=False,
        )

    def _steady(self, node: Node) -> Node:
        if not node.args:
            return node
        self.before.append(Assign(name := ex.variable("n", node.range), node))
        return name

    def _from(self, lane: int, group: Node, number: Node, first: Node | None) -> Node:
        """The flag that a lane's iteration has this number, or a later one."""
        if number.is_const:
            return ex.inverse(ex.less(group, -((lane - number.low) // self.count)))
        whole = first or ex.shr(number, (self.count - 1).bit_length())
        ahead = ex.less(ex.and_(number, self.count - 1), lane + 1)
        return ex.or_(ex.less(whole, group), ex.and_(ex.equal(whole, group), ahead))

    def of(self, lane: int, node: Node) -> Node:
        return ex.renamed(node, self.values[lane])

    def _ended(self, body: Body, following: dict[Node, Node]) -> Body:
        if not self.vanishes:
            return [*self.before, replace(self.outer, body=body, following=following)]
        ends = {total: ex.renamed(value, self.loop.first) for total, value in following.items()}
        return [*body, *(Assign(*move) for move in ends.items())]

    def mapped(self) -> Body:
        return self._ended(self.body(self.loop.body), {})

    def staggered(self) -> Body:
        """One copy of what follows the inner loop serves all lanes, in the first trips of the next group's inner loop.

        One more group, of only those trips, ends the loop.
        """
        loop, count = self.loop, self.count
        place = next(n for n, each in enumerate(loop.body) if isinstance(each, For))
        head, tail = loop.body[: place + 1], [*cheap(loop.body[:place]), *loop.body[place + 1 :]]
        *before, inner = self.body(head)
        assert isinstance(inner, For) and loop.trips
        own, reads = sources_in(tail), read_in(tail)
        crossing = [node for node in sources_in(head) if node in reads and node not in own]
        held = {node: [ex.fresh(node) for _ in range(count)] for node in crossing}
        turn = ex.sub(inner.counter, inner.start)
        number = ex.add(ex.mul(ex.sub(self.group, 1), count), ex.and_(turn, count - 1))
        counter = ex.narrowed(ex.add(ex.mul(number, loop.step), loop.start), *loop.counter.range)
        turns = [
            Assign(loop.counter, counter),
            *(Assign(node, _picked(each, turn)) for node, each in held.items()),
        ]
        names = {node: ex.fresh(node) for node in (loop.counter, *held, *own)}
        late = form.spaced(form.renamed([*turns, *tail], names), form.Spacing())
        is_due = ex.and_(ex.less(turn, count), ex.fits(number, (0, loop.trips - 1)))
        stop = ex.select(ex.less(self.group, self.group.high), inner.stop, ex.add(inner.start, count))
        note = ", ".join(filter(None, [inner.note, f"the lanes of {loop.name} end in turn"]))
        inner = replace(inner, stop=stop, body=[*inner.body, If(is_due, late)], note=note)
        following = {each: self.of(n, node) for node, lanes in held.items() for n, each in enumerate(lanes)}
        first = {each: ex.const(max(each.low, min(each.high, 0)), each.format) for each in following}
        self.outer = replace(self.outer, first=first, ordering=form.Ordering.SEQUENCE)
        return self._ended([*before, inner], following)

    def body(self, body: Body) -> Body:
        result: Body = []
        for each in body:
            if isinstance(each, For):
                result.append(self._inner(each))
            elif isinstance(each, Assign | Load) and each.target not in self.varying:
                result.append(each)
            elif isinstance(each, Assert):
                held = (
                    ex.or_(self.of(n, each.holds), ex.inverse(valid)) for n, valid in enumerate(self.valid)
                )
                shared = self.varying.isdisjoint(ex.in_order([each.holds])) and ex.TRUE in self.valid
                result.append(each if shared else Assert(tree(list(held), ex.and_), each.fault))
            else:
                runs = self._runs(each) if isinstance(each, Load) else []
                for lane in (n for n, valid in enumerate(self.valid) if valid is not ex.FALSE):
                    result += self._statement(lane, each, runs)
        return result

    def _runs(self, load: Load) -> list[EdgeRun]:
        has_edges = load.subscripts and self.outer.trips and not (self.is_whole or self.loop.in_bands)
        return runs_of(load.subscripts[-1], self.loop, self.definitions) if has_edges else []

    def _inner(self, loop: For) -> For:
        first = {}
        for total, start in loop.first.items():
            for lane, values in enumerate(self.values):
                values[total] = ex.fresh(total) if total in self.varying else total
                first[values[total]] = self.of(lane, start)
        body = self.body(loop.body)
        following = {
            values[total]: self.of(lane, value)
            for total, value in loop.following.items()
            for lane, values in enumerate(self.values)
        }
        return replace(loop, body=body, first=first, following=following)

    def _statement(self, lane: int, each: form.Statement, runs: list[EdgeRun]) -> Body:
        values, valid = self.values[lane], self.valid[lane]
        if isinstance(each, Assign):
            value = self.of(lane, each.value)
            if not value.args or (
                each.target in self.addressing and isinstance(value.op, ops.Linear | ops.Bits)
            ):
                values[each.target] = value
                return []
            values[each.target] = name = ex.fresh(each.target)
            return [Assign(name, ex.narrowed(value, *name.range))]
        when, access = (
            (each.test, each.body[0]) if isinstance(each, If) else (getattr(each, "when", ex.TRUE), each)
        )
        assert isinstance(access, Load | Store)
        when, buffer = (
            ex.and_(self.of(lane, when), valid),
            self.buffers[lane].get(access.buffer, access.buffer),
        )
        access = replace(
            access, buffer=buffer, subscripts=tuple(self.of(lane, at) for at in access.subscripts)
        )
        if isinstance(access, Store):
            store = replace(access, value=self.of(lane, access.value))
            return [store if when is ex.TRUE else If(when, [store])]
        if runs:
            return self._edge(lane, replace(access, when=when), runs)
        name = values[access.target] = ex.fresh(access.target if buffer is each.buffer else buffer.element())  # type: ignore[union-attr]
        return [replace(access, target=name, when=when)]

    def _edge(self, lane: int, load: Load, runs: list[EdgeRun]) -> Body:
        """A load for each run that this lane meets. Each is a constant away from the other lanes' loads."""
        counter, loads, value = self.values[lane][self.loop.counter], Body(), None
        base = ex.affine(counter).get(None, 0)
        for span, offset in runs:
            first, stop = (-((base - end) // self.count) for end in (span.start, span.stop))
            if first < stop:
                inside = ex.fits(self.group, (first, stop - 1))
                at = (*load.subscripts[:-1], ex.add(counter, offset))
                loads.append(
                    replace(
                        load,
                        subscripts=at,
                        target=(name := ex.fresh(load.target)),
                        when=ex.and_(load.when, inside),
                    )
                )
                value = ex.select(inside, name, value) if value else name
        assert value
        self.values[lane][load.target] = name = ex.fresh(load.target)
        return [*loads, Assign(name, value)]

    def folded(self, fold: Folds, dot: Dot) -> Body:
        tallies = [each for each in tallies_of(self.loop) if each.store.buffer.is_fixed]
        for lane, tally in ((lane, tally) for lane in range(self.count) for tally in tallies):
            self.buffers[lane][tally.store.buffer] = self._private(tally)
        feeds = [each for each in self.loop.body if getattr(each, "target", None) not in fold.dependent]
        self.varying |= {each.load.target for each in tallies}
        body = self.body([self._counting(each, tallies) for each in feeds])
        lanes = [(n, valid) for n, valid in enumerate(self.valid) if valid is not ex.FALSE]
        following = {}
        for total, term in fold.wholes.items():
            terms = [ex.select(valid, self.of(n, term), 0) for n, valid in lanes]
            following[total] = ex.wrap(ex.add(total, tree(terms, ex.add)), total.type)
        for total, factors in fold.floats.items():
            part = dot(
                [(self.of(n, a), b and self.of(n, b), valid) for n, valid in lanes for a, b in factors]
            )
            is_all = self.vanishes and self.loop.first[total].range == (0, 0)
            following[total] = part if is_all else ex.make(fold.following[total].op, total, part)

        def combined(
            left: tuple[dict[Node, Node], Node], right: tuple[dict[Node, Node], Node]
        ) -> tuple[dict[Node, Node], Node]:
            parts = left[0] | {fold.others[total]: value for total, value in right[0].items()}
            new = {
                total: ex.select(right[1], with_parts(fold.following[total], parts), left[0][total])
                for total in fold.others
            }
            return new, left[1]

        if fold.others:
            terms_of = [
                ({total: self.of(n, term) for total, term in fold.others.items()}, valid)
                for n, valid in lanes
            ]
            following |= combined(
                ({total: total for total in fold.others}, ex.TRUE), tree(terms_of, combined)
            )[0]
        starts, ends = ([s for tally in tallies for s in self._sweep(tally, merges=m)] for m in (False, True))
        return [*starts, *self._ended(body, following), *ends]

    def _private(self, tally: Tally) -> Buffer:
        """One lane's own counts, which are no wider than its share of the terms needs."""
        buffer, trips = tally.store.buffer, self.outer.most_trips
        type = Type.holding(min(tally.added.low, 0) * trips, max(tally.added.high, 0) * trips)
        return Buffer(
            buffer.name, type if type.width < buffer.type.width else buffer.type, buffer.shape, buffer.line
        )

    def _counting(self, each: form.Statement, tallies: list[Tally]) -> form.Statement:
        def counts(store: form.Statement) -> Body | None:
            for load, own, added in tallies:
                if store is own:
                    return [
                        replace(
                            own, value=ex.wrap(ex.add(load.target, added), self.buffers[0][own.buffer].type)
                        )
                    ]
            return None

        return form.rewritten([each], counts)[0]

    def _sweep(self, tally: Tally, *, merges: bool) -> Body:
        """A nest that clears the lanes' own counts, or adds them to the whole."""
        whole, line = tally.store.buffer, tally.store.line
        loops = [form.counted("merge" if merges else "clear", line, size) for size in whole.shape]
        at, own = tuple(loop.counter for loop in loops), [each[whole] for each in self.buffers]
        if not merges:
            return form.nested(loops, [Store(each, at, line, ex.FALSE) for each in own])
        loads = [Load(each, at, line, each.element()) for each in (whole, *own)]
        total = ex.wrap(tree([load.target for load in loads], ex.add), whole.type)
        return form.nested(loops, [*loads, Store(whole, at, line, total)])
