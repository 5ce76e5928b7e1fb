"""Which outputs may differ from NumPy's in their last bits."""

from collections import defaultdict

from tilewright.hls.ir import form, ops
from tilewright.hls.ir.form import Buffer, Fill, For, Load, Ordering, Program, Store
from tilewright.hls.ir.graph import Node


def inexact_outputs(program: Program) -> set[str]:
    """Those that depend on a function such as `exp`, or on a sum of floats whose order NumPy leaves open.

    `program` is as it was written. A branch or a bound that is inexact makes every output so.
    """
    sources: dict[Node | Buffer, list[Node | Buffer]] = defaultdict(list)
    free: set[Node | Buffer] = set()
    deciding: list[Node | Buffer] = []
    for each in form.walk(program.body):
        for target, value in form.moves_of(each):
            sources[target].append(value)
        if isinstance(each, Load):
            sources[each.target].append(each.buffer)
        elif isinstance(each, Store | Fill):
            sources[each.buffer] += form.effects_of(each)
        elif isinstance(each, form.If | For):
            deciding += form.effects_of(each)
        if isinstance(each, For) and each.ordering is Ordering.REDUCE:
            free |= {total for total in each.first if total.format}

    def is_inexact(output: Buffer) -> bool:
        seen, pending = set(), [output, *deciding]
        while pending:
            if (item := pending.pop()) not in seen:
                seen.add(item)
                pending += [*getattr(item, "args", ()), *sources[item]]
        operators = (item.op for item in seen if isinstance(item, Node))
        return not free.isdisjoint(seen) or any(
            isinstance(op, ops.Apply) and not op.is_exact for op in operators
        )

    return {name for name, output in program.outputs.items() if is_inexact(output)}
