"""Models a long job without running each of its steps.

The interpreter gives its outputs, on NumPy, and counts the iterations of its innermost loops. `timing` then scales the
cycles of each pipeline's first steps.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from tilewright.errors.limits import MAX_CYCLES
from tilewright.hls.analysis.uses import feeding, is_closed, sources_in
from tilewright.hls.backends.pipelined.compiled import Compiled
from tilewright.hls.backends.pipelined.nests import WHILE_TRIPS, nests_in
from tilewright.hls.ir import form, ops
from tilewright.hls.ir.form import Assign, Body, For, If, Leave, Load, Ordering, Program, Statement, While
from tilewright.hls.ir.graph import Node
from tilewright.hls.ir.interpreter import TooSlow, interpret
from tilewright.hls.transforms.maps import find_maps
from tilewright.hls.values.types import Words

MANY_STEPS = 200_000
KERNEL_STEP, INTERPRETED_STATEMENT = 40, 3
"""About so many plain steps take as long as one that calls a kernel, and as a statement in the interpreter."""
FREE_STATEMENTS, COUNTED_STATEMENTS = 10_000, 200_000
"""What the interpreter may carry out before it must be the quicker, and only to count iterations."""
COUNTED_SLACK = 50
"""A job that is sure to end may run so many times longer than the default limit."""


class Shortcut(NamedTuple):
    outputs: dict[str, Words] | None = None
    """None if the steps would be quicker, or must run to say what is wrong with the job."""
    work: Counter[Node] | None = None
    """The iterations of each innermost loop, by its counter, if the job is long and they are known."""


def _skeleton(program: Program) -> Program | None:
    """Only what decides which loops run, and how often. None if data has a say in that."""
    every = list(form.walk(program.body))

    def steers(each: Statement) -> bool:
        return any(isinstance(inner, While | Leave) for inner in form.walk([each]))

    tests = [node for each in every if steers(each) for node in form.effects_of(each)]
    needed = feeding(sources_in(program.body), tests)
    if any(each.target in needed for each in every if isinstance(each, Load)):
        return None

    def kept(each: Statement) -> Body:
        if isinstance(each, While):
            first, following = (
                {t: v for t, v in m.items() if t in needed} for m in (each.first, each.following)
            )
            each = replace(each, first=first, following=following)
        if isinstance(each, For) and not each.first and is_closed(each.body):
            return [replace(each, ordering=Ordering.MAP)]
        is_needed = each.target in needed if isinstance(each, Assign) else steers(each)
        return [each] * (
            is_needed or (isinstance(each, If | form.Block) and any(form.bodies_of(each).values()))
        )

    # A branch may choose a bound, and then its own test counts too.
    body = form.rewritten(program.body, kept)
    if not needed.issuperset(each.test for each in form.walk(body) if isinstance(each, If)):
        return None
    return replace(program, body=body, inputs=[], outputs={})


def _likely_steps(body: Body, by_data: set[Node]) -> int:
    def trips(loop: While) -> int:
        return (
            (loop.most_trips if loop.counter not in by_data else 1) if isinstance(loop, For) else WHILE_TRIPS
        )

    return sum(trips(loop) * max(_likely_steps(loop.body, by_data), 1) for loop in nests_in(body))


def counted(compiled: Compiled, body: Body, arguments: Mapping[str, Any]) -> Counter[Node] | None:
    """The iterations of each innermost loop, if they can be found quickly and without the inputs."""
    work = Counter[Node]()
    try:
        if skeleton := _skeleton(replace(compiled.program, body=form.rewritten(body, compiled.fills.get))):
            interpret(skeleton, {}, arguments, work, lambda statements, _: statements < COUNTED_STATEMENTS)
            return work
    except TooSlow:
        pass
    return None


def shortcut(
    compiled: Compiled, plain: Program, inputs: Mapping[str, Words], arguments: Mapping[str, Any], most: int
) -> Shortcut:
    """`most` is the job's limit on steps."""
    program, nodes = compiled.program, (node for plan in compiled.plans for node in plan.nodes)
    cost = KERNEL_STEP if any(isinstance(n.op, ops.Apply) and not n.op.is_exact for n in nodes) else 1
    sources, every = sources_in(program.body), list(form.walk(program.body))
    loaded = {each.target for each in every if isinstance(each, Load)}
    by_data = {
        each.counter
        for each in every
        if isinstance(each, For) and not loaded.isdisjoint(feeding(sources, form.effects_of(each)))
    }
    if _likely_steps(program.body, by_data) * cost < MANY_STEPS:
        return Shortcut()
    work, found = counted(compiled, program.body, arguments), Counter[Any]()
    if work is not None and work.total() * cost < MANY_STEPS:
        return Shortcut()
    if work is not None and work.total() > (most := most * (COUNTED_SLACK if most == MAX_CYCLES else 1)):
        return Shortcut()

    def is_worth_it(statements: int, done: int) -> bool:
        return (statements - FREE_STATEMENTS) * INTERPRETED_STATEMENT < done * cost and done <= most

    try:
        outputs = interpret(
            find_maps(program if work is None else plain), inputs, arguments, found, is_worth_it
        )
    except TooSlow:
        return Shortcut(None, work)
    except form.Faulted:
        return Shortcut()
    for fill in compiled.fills if work is None else ():
        times = found.pop(fill, 0)
        found.update({each: n * times for each, n in (counted(compiled, [fill], arguments) or {}).items()})
    return Shortcut(outputs, found if work is None else work) if outputs is not None else Shortcut()
