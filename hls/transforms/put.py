"""Lets the rows of an output leave for memory as soon as they are final.

That takes a last loop which writes the output from its first row to its last, and does not read it. No assertion may be
left by then, because a fault gives outputs of zeros.
"""

from dataclasses import replace

from tilewright.hls.analysis.uses import definitions_in, is_closed, users_of
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir.form import Assert, Buffer, For, Place, Program, Put, Store, walk
from tilewright.hls.ir.graph import Node

LEAST_SIZE = 256
"""A smaller output leaves in a burst or two anyway."""


def put_early(program: Program) -> Program:
    body, definitions = list(program.body), definitions_in(program.body)
    # An output may lie over an input, and must not get ahead of the reads of one that stays in memory.
    if any(each.place is Place.MEMORY and users_of(each, body) for each in program.inputs):
        return program
    for output in (
        each for each in program.outputs.values() if each.place is Place.RAM and each.size >= LEAST_SIZE
    ):
        place = max((n for n, statement in enumerate(body) if users_of(output, [statement])), default=None)
        if place is None or any(isinstance(statement, Assert) for statement in walk(body[place:])):
            continue
        if isinstance(loop := body[place], For) and (rows := _final_rows(output, loop, definitions)):
            body[place] = replace(loop, body=[*loop.body, Put(output, rows)])
    return replace(program, body=body)


def _final_rows(output: Buffer, loop: For, definitions: dict[Node, Node]) -> Node | None:
    """How many rows no later iteration writes."""
    users = users_of(output, [loop])
    rows = [ex.affine(user.subscripts[0], definitions.get) for user in users if isinstance(user, Store)]
    if len(rows) < len(users) or loop.threads > 1 or not is_closed(loop.body):
        return None
    offset, factor = min(row.pop(None, 0) for row in rows), rows[0].get(loop.counter, 0)
    if factor * loop.step <= 0 or any(row != {loop.counter: factor} for row in rows):
        return None
    final = ex.total({loop.counter: factor, None: factor * loop.step + offset})
    return final if final.low >= 0 else None
