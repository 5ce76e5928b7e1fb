"""Lets the code after a loop read the loop's own variables, where it read what the last iteration gave them.

Then nothing else of an iteration outlives it, which lanes need.
"""

from dataclasses import replace

from tilewright.hls.analysis.uses import is_closed, sources_in
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Body, For, Program, While
from tilewright.hls.ir.graph import Node


def settle(program: Program) -> Program:
    return replace(program, body=_settled(program.body)[0])


def _settled(body: Body) -> tuple[Body, dict[Node, Node]]:
    """Also gives what stands for each such value at the end of `body`."""
    result, names = Body(), dict[Node, Node]()
    for each in body:
        each = form.renamed(each, names) if names else each
        inner = {name: _settled(part) for name, part in form.bodies_of(each).items()}
        each = replace(each, **{name: part for name, (part, _) in inner.items()})  # type: ignore[arg-type]
        if isinstance(each, While):
            own = inner["body"][1]
            each = replace(each, following={t: ex.renamed(value, own) for t, value in each.following.items()})
            if isinstance(each, For) and is_closed(each.body):
                made = sources_in(each.body)
                last = {value: total for total, value in each.following.items() if value in made}
                names |= last | {old: last[new] for old, new in own.items() if new in last}
        result.append(each)
    return result, names
