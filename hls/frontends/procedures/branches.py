"""Turns the reader's ways out of a block into the two sides of an `If`, wherever no code is copied for that."""

from dataclasses import dataclass, field, replace

from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Assign, Block, Body, If, Label, Leave, Statement, rewritten, walk
from tilewright.hls.ir.graph import Node

MOST_NESTED = 32
"""A longer row of early exits from one block stays a row."""


@dataclass(eq=False)
class Exit(Leave):
    """A way out of a block, with what it gives the variables that differ between the ways."""

    moves: dict[Node, Node] = field(default_factory=dict)


def structured(body: Body) -> Body:
    def rewrite(statement: Statement) -> Body | None:
        if isinstance(statement, Exit):
            return [*(Assign(*move) for move in statement.moves.items()), Leave(statement.label)]
        if not isinstance(statement, Block):
            return None
        inner = _ended(statement.body, statement.label, MOST_NESTED)
        return [replace(statement, body=inner)] if _leaves(inner, statement.label) else inner

    return rewritten(body, rewrite)


def _leaves(body: Body, label: Label) -> bool:
    return any(isinstance(statement, Leave) and statement.label is label for statement in walk(body))


def _always_leaves(body: Body) -> bool:
    if body and isinstance(last := body[-1], If):
        return _always_leaves(last.body) and _always_leaves(last.otherwise)
    return bool(body) and isinstance(body[-1], Leave)


def _ended(body: Body, label: Label, depth: int) -> Body:
    """The same as `body` at the end of the block `label`, where running on is as good as leaving."""
    for place, statement in enumerate(body):
        before, rest = body[:place], body[place + 1 :]
        if isinstance(statement, Leave):
            return before if statement.label is label else [*before, statement]
        if not (depth and isinstance(statement, If | Block) and _leaves([statement], label)):
            continue
        if isinstance(statement, Block) and not rest:
            return [*before, replace(statement, body=_ended(statement.body, label, depth - 1))]
        if isinstance(statement, If):
            sides = [statement.body, statement.otherwise]
            if not rest or any(map(_always_leaves, sides)):
                yes, no = (_ended(s if _always_leaves(s) else s + rest, label, depth - 1) for s in sides)
                turned = ex.inverted(statement.test) and no
                return [
                    *before,
                    If(ex.inverse(statement.test), no, yes) if turned else If(statement.test, yes, no),
                ]
    return body
