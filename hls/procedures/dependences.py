"""What the statements of a loop set and read, and what one iteration needs of another."""

import copy
from collections.abc import Iterable

from tilewright.hls.procedures.program import (
    Access,
    Assign,
    Block,
    Jump,
    Loop,
    Statement,
    Store,
    effects_of,
    moves_of,
    variable,
    walk,
)
from tilewright.hls.procedures.ranges import range_of
from tilewright.hls.procedures.terms import Term, in_order, linear, make, plus, substitute
from tilewright.hls.procedures.threads import Counted


def set_in(body: list[Statement]) -> dict[Term, None]:
    """Jumps out of `body` set nothing in it."""
    inner = list(walk(body))
    return {t: None for s in inner if not isinstance(s, Jump) or s.to in inner for t, _ in moves_of(s)}


def _read_by(statements: Iterable[Statement]) -> set[Term]:
    terms = [t for s in statements for t in (*effects_of(s), *(value for _, value in moves_of(s)))]
    return {term for term in in_order(terms) if term.op == "variable"}


def read_in(body: list[Statement]) -> set[Term]:
    return _read_by(walk(body))


def read_outside(loop: Loop, program: list[Statement]) -> set[Term]:
    inside = set(walk([loop]))
    return _read_by(statement for statement in walk(program) if statement not in inside)


def is_closed(body: list[Statement]) -> bool:
    inner = list(walk(body))
    return all(s.to in inner for s in inner if isinstance(s, Jump))


def fresh(term: Term) -> Term:
    return variable(term.detail, term.range, term.format)


def renamed_term(term: Term, names: dict[Term, Term]) -> Term:
    return substitute(term, lambda each: names.get(each, each))


def renamed(body: list[Statement], names: dict[Term, Term], blocks: dict[Block, Block]) -> list[Statement]:
    def new(item: object) -> object:
        if isinstance(item, Term):
            return renamed_term(item, names)
        if isinstance(item, dict):
            return {new(key): new(value) for key, value in item.items()}
        if isinstance(item, list):
            return renamed(item, names, blocks)
        if type(item) is tuple:
            return tuple(map(new, item))
        return blocks.get(item, item) if isinstance(item, Block) else item

    copies = [copy.copy(statement) for statement in body]
    for statement, twin in zip(body, copies, strict=True):
        if isinstance(statement, Block) and isinstance(twin, Block):
            blocks[statement] = twin
        vars(twin).update({key: new(value) for key, value in vars(statement).items()})
    return copies


def independent(loop: Loop) -> bool:
    """Whether no iteration uses what another leaves, in a variable or in an array."""
    counted = Counted.of(loop)
    return bool(counted and is_closed(counted.body) and not collide(counted, loop.body, loop.body))


def collide(counted: Counted, some: list[Statement], others: list[Statement]) -> bool:
    """Whether two parts of a loop's body may meet at an element in different iterations, one of them writing."""
    loop, counter = counted.loop, counted.counter
    own = set_in(loop.body).keys() - {counter}
    definitions = {s.target: s.value for s in walk(loop.body) if isinstance(s, Assign)}

    def apart(a: Term, b: Term, size: int) -> bool:
        """Whether two subscripts differ in different iterations. Those that are `size` apart name one element."""
        first, second = linear(a, definitions.get), linear(b, definitions.get)
        gap, stride = plus(first, second, -1), first.pop(counter, 0) * counted.step
        if set(gap) - {None} or any(t in own or t is counter for t in in_order(filter(None, first))):
            return False
        offset, reach = gap.get(None, 0), (counter.high - counter.low) // abs(counted.step)
        if stride and min(range_of(a)[0], range_of(b)[0]) >= 0:
            return not offset or bool(offset % stride)
        shifts = range(-min(reach, size), min(reach, size) + 1) if stride else [1]
        return all((offset + stride * shift) % size for shift in shifts if shift)

    def meet(a: Access, b: Access) -> bool:
        axes = list(zip(a.subscripts, b.subscripts, a.array.shape, strict=False))
        swapped = b.which in a.unlike and b.which not in own
        if swapped or any(apart(*axis) for axis in axes):
            return False
        # Equal elements have equal sums of subscripts, which tells m[i, j] from m[j, i].
        known = len(axes) == 2 and all(range_of(term)[0] >= 0 for axis in axes for term in axis[:2])
        return not (
            known and apart(make("add", *a.subscripts), make("add", *b.subscripts), sum(a.array.shape))
        )

    firsts, seconds = ([s for s in walk(part) if isinstance(s, Access)] for part in (some, others))
    return any(
        meet(a, b)
        for a in firsts
        for b in seconds
        if a.array is b.array and (isinstance(a, Store) or isinstance(b, Store))
    )


def feeding(body: list[Statement], terms: Iterable[Term]) -> set[Term]:
    """`terms`, and all that `body` works them out from."""
    sources: dict[Term, list[Term]] = {}
    for target, value in (pair for statement in walk(body) for pair in moves_of(statement)):
        sources.setdefault(target, []).append(value)
    found, pending = set(), list(terms)
    while pending:
        if (term := pending.pop()) not in found:
            found.add(term)
            pending += [*term.args, *sources.get(term, ())]
    return found


def staying(loop: Loop) -> list[Store]:
    """The stores of floats that go to one element in every iteration."""
    definitions, own = {s.target: s.value for s in walk(loop.body) if isinstance(s, Assign)}, set_in([loop])

    def stays(store: Store) -> bool:
        terms = in_order(t for each in store.subscripts for t in linear(each, definitions.get) if t)
        return not own.keys() & terms

    return [s for s in walk(loop.body) if isinstance(s, Store) and s.array.format and stays(s)]


def has_slow_recurrence(loop: Loop) -> bool:
    """Whether a float goes round the loop, or an integer by way of a division or a kernel."""
    if any(target.format for target in loop.first) or staying(loop):
        return True
    calls = [term for term in feeding([loop], loop.first) if term.op == "call"]
    return any(call in feeding([loop], call.args) for call in calls)


def cheap(body: list[Statement]) -> list[Statement]:
    """The integers that depend on no load, and so are better worked out again than kept."""
    found: list[Statement] = []
    for statement in (s for s in body if isinstance(s, Assign) and not s.target.format):
        if not read_in([statement]) & (set_in(body).keys() - set_in(found).keys()):
            found.append(statement)
    return found
