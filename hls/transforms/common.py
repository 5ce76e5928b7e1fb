"""Works out and loads each value of a straight run of statements once, and hands a stored element straight on."""

from collections.abc import Callable
from dataclasses import replace
from operator import add
from typing import Any

from tilewright.hls.analysis.folds import is_float
from tilewright.hls.analysis.uses import definitions_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.form import Assign, Body, Buffer, Fill, Load, Program, Store
from tilewright.hls.ir.graph import Node


def common(program: Program) -> Program:
    """It leaves copies, for `prune`."""
    return replace(program, body=_once(program.body, definitions_in(program.body), {}))


def _as_sums(root: Node) -> Node:
    """With each difference of floats as a sum, which has the same bits, so that one adder can serve both."""
    copies: dict[Node, Node] = {}
    for node in ex.in_order([root]):
        op, args = node.op, [copies[arg] for arg in node.args]
        if isinstance(op, ops.Apply) and is_float(node, "float_sub"):
            op = replace(op, name="float_add", traced=add, numpy=add, python=_of_negated(op.python))
            args = [args[0], ex.signed(args[1], flips=True)]
        copies[node] = ex.make(op, *args) if args else node
    return copies[root]


def _of_negated(subtract: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: subtract(a, -b)


def _once(body: Body, definitions: dict[Node, Node], names: dict[Node, Node]) -> Body:
    """`names` has the earlier variable that each later one equals."""
    result, names, known = Body(), dict(names), dict[Node, Node]()
    held: dict[Buffer, dict[tuple[Node, ...], Node]] = {}
    for each in body:
        if inner := form.bodies_of(each):
            each = replace(each, **{name: _once(part, definitions, names) for name, part in inner.items()})  # type: ignore[arg-type]
            held |= {user.buffer: {} for user in form.walk([each]) if isinstance(user, Store | Fill)}
        else:
            each = form.renamed(each, names)
        if isinstance(each, Load) and (value := held.get(each.buffer, {}).get(each.subscripts)):
            each, definitions[each.target] = Assign(each.target, value), value
        elif isinstance(each, Load) and each.when is ex.TRUE:
            held.setdefault(each.buffer, {})[each.subscripts] = each.target
        elif isinstance(each, Store | Fill):
            each = replace(each, value=_as_sums(each.value))
            held[each.buffer] = {each.subscripts: each.value} if isinstance(each, Store) else {}
        elif isinstance(each, Assign) and each.target in definitions:
            value = _as_sums(each.value)
            each = Assign(each.target, known.get(value, value))
            known.setdefault(value, each.target if value.args else value)
        if isinstance(each, Assign) and each.target in definitions and ex.is_variable(each.value):
            names |= {each.target: each.value} if each.value.range == each.target.range else {}
        result.append(each)
    return result
