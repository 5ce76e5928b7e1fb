"""Works out an array's elements where they are read, so that the array is never stored.

A producer is a nest of maps that gives each element of its buffer once, and is all that writes it. It is fused if
nothing changes what it reads before its last reader, and if working elements out again costs less than keeping them.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tilewright.hls.analysis.dependences import Dependences
from tilewright.hls.analysis.uses import is_closed, maps_of, sources_in, users_of
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.form import (
    Assert,
    Assign,
    Body,
    Buffer,
    Element,
    Fill,
    For,
    Load,
    Ordering,
    Program,
    Store,
    While,
)
from tilewright.hls.ir.graph import Node

LARGE_BITS = 1 << 21
"""An array of this size is worth some arithmetic to be rid of."""
MOST_COPIES, MOST_STATEMENTS = 16, 600
"""Of one producer, and of all its copies."""


class Producer(NamedTuple):
    buffer: Buffer
    loops: list[For]
    body: Body
    """What one element takes, without its stores."""
    stores: list[Store]
    """More than one where the last subscript is a constant, as for the two parts of a complex number."""

    def key(self, load: Load) -> tuple[Node, ...]:
        """The place of each of `loops` for a load."""
        return tuple(load.subscripts[self.stores[0].subscripts.index(loop.counter)] for loop in self.loops)

    def store_for(self, load: Load) -> Store | None:
        last = (
            store
            for store in self.stores
            if len(self.stores) == 1 or store.subscripts[-1] is load.subscripts[-1]
        )
        return next(last, None)


def fuse(program: Program) -> Program:
    return replace(program, body=_Fuser(program).body(program.body))


def _producer(statement: form.Statement) -> Producer | None:
    if isinstance(statement, Fill):
        return Producer(
            statement.buffer, [], [], [Store(statement.buffer, (), statement.line, statement.value)]
        )
    loops, body = maps_of(statement)
    stores = [each for each in body if isinstance(each, Store)]
    writers = [each for each in form.walk(body) if isinstance(each, Store | Fill)]
    if not stores or writers != stores or not is_closed(body) or not loops:
        return None
    buffer, counters = stores[0].buffer, [loop.counter for loop in loops]
    for store in stores:
        fixed = [size for at, size in zip(store.subscripts, buffer.sizes, strict=False) if at.is_const]
        if (
            store.buffer is not buffer
            or [at for at in store.subscripts if not at.is_const] != counters
            or math.prod(fixed) != len(stores)
        ):
            return None
    # Elements beyond the loops' ends are never read, if the loops are as long as the buffer can be.
    whole = math.prod(loop.most_trips for loop in loops) * len(stores) == buffer.size
    return Producer(buffer, loops, [each for each in body if each not in stores], stores) if whole else None


def _loads(
    body: Body, buffer: Buffer, round_it: tuple[form.Statement, ...] = ()
) -> Iterator[tuple[Load, tuple[form.Statement, ...]]]:
    """Each load of `buffer`, with the statements round it."""
    for each in body:
        if isinstance(each, Load) and each.buffer is buffer:
            yield each, round_it
        for inner in form.bodies_of(each).values():
            yield from _loads(inner, buffer, (*round_it, each))


class _Fuser:
    def __init__(self, program: Program) -> None:
        self.program = program
        self.uses = Counter(
            each.buffer for each in form.walk(program.body) if isinstance(each, Element | Fill)
        )

    def body(self, body: Body) -> Body:
        """From the last statement back, so that each producer sees where its readers have ended up."""
        later: Body = []
        for statement in reversed(body):
            inner = {name: self.body(each) for name, each in form.bodies_of(statement).items()}
            statement = replace(statement, **inner) if inner != form.bodies_of(statement) else statement  # type: ignore[arg-type]
            fused = self.fused(producer, later) if (producer := _producer(statement)) else None
            if fused is not None:
                for sign, part in ((-1, [statement, *later]), (1, fused)):
                    for each in form.walk(part):
                        self.uses.update({each.buffer: sign} if isinstance(each, Element | Fill) else {})
            later = [statement, *later] if fused is None else fused
        return later

    def fused(self, producer: Producer, later: Body) -> Body | None:
        buffer, loads = producer.buffer, list(_loads(later, producer.buffer))
        if buffer.is_input or buffer in self.program.outputs.values() or not loads:
            return None
        if self.uses[buffer] != len(loads) + len(producer.stores) or not _pays(producer, loads):
            return None
        if not all(producer.store_for(load) and load.when is ex.TRUE for load, _ in loads):
            return None
        last = max(place for place, each in enumerate(later) if users_of(buffer, [each]))
        read = {each.buffer for each in form.walk(producer.body) if isinstance(each, Load)}
        changed = [
            n
            for n, s in enumerate(later[: last + 1])
            if any(isinstance(e, Store | Fill) and e.buffer in read for e in form.walk([s]))
        ]
        fused = [new for each in later[: last + 1] for new in _inlined(producer, [each], {})]
        if changed and (changed != [last] or not self.works_in_place(fused[-1])):
            return None
        return fused + later[last + 1 :]

    def works_in_place(self, nest: form.Statement) -> bool:
        """Whether a map that stores to what it now also reads still reads each element before it changes."""
        loops, body = maps_of(nest)
        accesses = [isinstance(each, Load) for each in form.walk(body) if isinstance(each, Element | Fill)]
        inner_stores = any(isinstance(each, Store | Fill) for each in form.walk(form.loops_in(body)))
        if not loops or inner_stores or accesses != sorted(accesses, reverse=True):
            return False
        return not any(any(Dependences(self.program.body).carried(loop)) for loop in loops)


def _pays(producer: Producer, loads: list[tuple[Load, tuple[form.Statement, ...]]]) -> bool:
    copies = {(producer.key(load), round_it): round_it for load, round_it in loads}
    inner, size = list(form.walk(producer.body)), math.prod(loop.most_trips for loop in producer.loops)
    runs = sum(
        math.prod(s.most_trips if isinstance(s, For) else math.inf for s in each if isinstance(s, While))
        for each in copies.values()
    )
    (places, round_it), once = next(iter(copies)), len(copies) == 1 and runs <= size
    if any(isinstance(each, Assert) for each in inner):
        # Every element must still be checked.
        counters = {each.counter for each in round_it if isinstance(each, For)}
        if not (once and runs == size and set(places) == counters and len(counters) == len(round_it)):
            return False
    if loops := form.loops_in(producer.body):
        # A sum of floats stays among maps, where its additions can be interleaved.
        alone = all(isinstance(s, For) and s.ordering is Ordering.MAP for s in round_it) and not any(
            form.loops_in(s.body) for s in round_it[-1:] if isinstance(s, For)
        )
        return once and (alone or not any(total.format for loop in loops for total in loop.first))
    if once or len(copies) > MOST_COPIES or len(copies) * len(inner) > MOST_STATEMENTS:
        return once
    nodes = ex.in_order(
        n
        for s in (*inner, *producer.stores)
        for n in (*form.effects_of(s), *(v for _, v in form.moves_of(s)))
    )
    costly = sum(isinstance(node.op, ops.Apply | ops.Mul) for node in nodes)
    read = [each.buffer for each in inner if isinstance(each, Load)]
    spreads = producer.buffer.size > 4 * sum(buffer.size for buffer in set(read))
    large = producer.buffer.size * producer.buffer.type.width >= LARGE_BITS
    return (not costly and len(read) <= 1) or ((spreads or large) and costly * (len(copies) - 1) <= 8)


def _inlined(producer: Producer, body: Body, known: dict[tuple[Node, ...], dict[Node, Node]]) -> Body:
    """`known` has the variables of each copy of the producer that has run by the start of `body`."""
    result: Body = []
    for each in body:
        if isinstance(each, Load) and each.buffer is producer.buffer and (store := producer.store_for(each)):
            if (key := producer.key(each)) not in known:
                known[key] = {node: ex.fresh(node) for node in sources_in(producer.body)}
                known[key] |= zip((loop.counter for loop in producer.loops), key, strict=True)
                result += form.renamed(producer.body, known[key])
            result.append(Assign(each.target, ex.renamed(store.value, known[key])))
        elif users_of(producer.buffer, [each]):
            inner = {
                name: _inlined(producer, part, dict(known)) for name, part in form.bodies_of(each).items()
            }
            result.append(replace(each, **inner))  # type: ignore[arg-type]
        else:
            result.append(each)
    return result
