"""Which variables statements set and read, and what each is worked out from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import (
    Assign,
    Block,
    Body,
    Buffer,
    Element,
    Fill,
    For,
    Leave,
    Ordering,
    Statement,
    effects_of,
    moves_of,
    walk,
)
from tilewright.hls.ir.graph import Node


def read_by(statement: Statement) -> list[Node]:
    """The variables that the statement itself reads, apart from those inside it."""
    nodes = [*effects_of(statement), *(value for _, value in moves_of(statement))]
    return list(filter(ex.is_variable, ex.in_order(nodes)))


def read_in(body: Sequence[Statement]) -> Counter[Node]:
    """How many statements read each variable."""
    return Counter(node for statement in walk(body) for node in read_by(statement))


def sources_in(body: Sequence[Statement]) -> dict[Node, list[Node]]:
    """Each variable that `body` sets, with the nodes that it is set from."""
    sources: dict[Node, list[Node]] = defaultdict(list)
    for target, value in (pair for statement in walk(body) for pair in moves_of(statement)):
        sources[target].append(value)
    return dict(sources)


def definitions_in(body: Body) -> dict[Node, Node]:
    """The value of each variable that only one `Assign` sets."""
    assigns = [statement for statement in walk(body) if isinstance(statement, Assign)]
    counts = Counter(assign.target for assign in assigns)
    return {assign.target: assign.value for assign in assigns if counts[assign.target] == 1}


def feeding(sources: dict[Node, list[Node]], nodes: Iterable[Node]) -> set[Node]:
    """`nodes`, and all that they are worked out from."""
    found, pending = set(), list(nodes)
    while pending:
        if (node := pending.pop()) not in found:
            found.add(node)
            pending += [*node.args, *sources.get(node, ())]
    return found


def varying_with(loop: For) -> set[Node]:
    """The variables of a loop with no branches that may differ from one iteration to the next."""
    found, readers = {loop.counter, *loop.first}, defaultdict[Node, list[Node]](list)
    for each in walk(loop.body):
        for target, value in moves_of(each):
            for node in filter(ex.is_variable, ex.in_order([value])):
                readers[node].append(target)
    pending = list(found)
    while pending:
        new = set(readers[pending.pop()]) - found
        found |= new
        pending += new
    return found


def maps_of(statement: Statement) -> tuple[list[For], Body]:
    """The maps that lie directly inside each other, and the body of the last."""
    loops, body = list[For](), [statement]
    while len(body) == 1 and isinstance(loop := body[0], For) and loop.ordering is Ordering.MAP:
        loops, body = [*loops, loop], loop.body
    return loops, body


def users_of(buffer: Buffer, body: Body) -> list[Element | Fill]:
    return [each for each in walk(body) if isinstance(each, Element | Fill) and each.buffer is buffer]


def cheap(body: Body) -> Body:
    """The assignments of integers that depend on no load, and so are better repeated than kept."""
    own, found = set(sources_in(body)), Body()
    for each in body:
        if isinstance(each, Assign) and not each.target.format and own.isdisjoint(read_by(each)):
            own.remove(each.target)
            found.append(each)
    return found


def steps_of(body: Body, room: int = 1) -> int:
    """The iterations of innermost loops that `body` is sure to run. Maps count once, while `room` can run together."""
    total = 0
    for loop in (each for each in body if isinstance(each, For) and each.trips):
        together = loop.most_trips if loop.ordering is Ordering.MAP and loop.most_trips <= room else 1
        total += loop.most_trips // together * max(steps_of(loop.body, room // together), 1)
    return total


def is_closed(body: Body) -> bool:
    """Whether nothing in `body` leaves it early."""
    inner = list(walk(body))
    return {s.label for s in inner if isinstance(s, Leave)} <= {
        s.label for s in inner if isinstance(s, Block)
    }


def read_after(part: Sequence[Statement], everywhere: Counter[Node]) -> list[Node]:
    """The variables that `part` sets and something else reads. `everywhere` is `read_in` of the whole program."""
    inside = read_in(part)
    return [node for node in sources_in(part) if everywhere[node] > inside[node]]
