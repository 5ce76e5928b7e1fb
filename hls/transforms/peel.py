"""Moves costly work that follows an inner loop into a nest of its own, which can then have fewer lanes."""

from dataclasses import replace

from tilewright.hls.analysis.uses import cheap, is_closed, maps_of, read_after, read_in, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.form import Body, Buffer, Load, Program, Store

MOST_KEPT = 1 << 20
"""Elements that wait for the second nest."""


def peel(program: Program) -> Program:
    """Its maps must be marked."""
    reads = read_in(program.body)

    def peeled(body: Body) -> Body:
        result: Body = []
        for each in body:
            if not read_after([each], reads) and (both := _in_two(each)):
                result += both
                continue
            inner = {name: peeled(part) for name, part in form.bodies_of(each).items()}
            result.append(replace(each, **inner) if inner != form.bodies_of(each) else each)  # type: ignore[arg-type]
        return result

    return replace(program, body=peeled(program.body))


def _in_two(nest: form.Statement) -> Body | None:
    loops, body = maps_of(nest)
    last = max((n for n, each in enumerate(body) if form.loops_in([each])), default=None)
    if (
        last is None
        or not loops
        or not is_closed(body)
        or not all(each.trips and each.step == 1 for each in loops)
    ):
        return None
    head, tail = body[: last + 1], body[last + 1 :]
    nodes = ex.in_order(
        n for s in form.walk(tail) for n in (*form.effects_of(s), *(v for _, v in form.moves_of(s)))
    )
    if not any(isinstance(node.op, ops.Apply | ops.Mul) and node.op.kind != "about" for node in nodes):
        return None
    tail = [*cheap(head), *tail]
    crossing = [node for node in sources_in(head) if node in read_in(tail) and node not in sources_in(tail)]
    shape = tuple(loop.most_trips for loop in loops)
    kept = {node: Buffer(node.op.kind, node.type, shape, loops[-1].line) for node in crossing}
    if sum(buffer.size for buffer in kept.values()) > MOST_KEPT:
        return None
    at = tuple(ex.sub(loop.counter, loop.start) for loop in loops)
    first = form.nested(loops, [*head, *(Store(each, at, each.line, node) for node, each in kept.items())])
    second = form.nested(loops, [*(Load(each, at, each.line, node) for node, each in kept.items()), *tail])
    return [*first, *form.renamed(second, {node: ex.fresh(node) for node in sources_in(second)})]
