"""Drops what no store, assertion or branch depends on, and the variables that only copy another value."""

import functools
from dataclasses import replace

from tilewright.hls.analysis.uses import definitions_in, feeding, read_after, read_in, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Assign, Body, For, If, Load, Program, Statement, While
from tilewright.hls.ir.graph import Node


def prune(program: Program) -> Program:
    body = program.body
    while True:
        used = feeding(sources_in(body), (node for each in form.walk(body) for node in form.effects_of(each)))
        kept = {
            *program.outputs.values(),
            *(each.buffer for each in form.walk(body) if isinstance(each, Load)),
        }
        if (pruned := form.rewritten(body, functools.partial(_needed, used=used, kept=kept))) != body:
            body = pruned
        elif copies := _copies(body):
            rest = form.rewritten(
                body, lambda s: [] if isinstance(s, Assign) and s.target in copies else None
            )
            body = form.renamed(rest, copies)
        else:
            return program if body is program.body else replace(program, body=body)


def _needed(statement: Statement, used: set[Node], kept: set[form.Buffer]) -> Body | None:
    match statement:
        case Assign() | Load() if statement.target not in used:
            return []
        case form.Store() | form.Fill() if statement.buffer not in kept:
            return []
        case If() if statement.test.is_const:
            return statement.body if statement.test.low else statement.otherwise
        case If() if not statement.body:
            return [If(ex.inverse(statement.test), statement.otherwise)] if statement.otherwise else []
        case For() if not (statement.body or statement.first or statement.counter in used):
            return []
        case While():
            changing = [t for t in statement.first if t in used and statement.following.get(t, t) is not t]
            if len(changing) < len(statement.first):
                fixed = [Assign(*move) for move in statement.first.items() if move[0] not in changing]
                first, following = (
                    {t: each[t] for t in changing} for each in (statement.first, statement.following)
                )
                return [*fixed, replace(statement, first=first, following=following)]
    return None


def _copies(body: Body) -> dict[Node, Node]:
    """What can stand for each variable that is a constant or another variable, with no narrower range."""
    everywhere, found = read_in(body), dict[Node, Node]()
    loops = {target: loop for loop in form.loops_in(body) for target in loop.first}
    for target, value in definitions_in(body).items():
        value = found.get(value, value)
        plain = not value.args and target.low <= value.low and value.high <= target.high
        # A loop's variable has moved on by the time that the loop has ended.
        if plain and not (value in loops and target in read_after([loops[value]], everywhere)):
            found[target] = value
    return found
