"""Models a long job without running each of its steps, if no data decides which steps it has.

The interpreter gives its outputs, on NumPy. Its cycles come from the first trips of each outer loop.
"""

import contextlib
import math
from collections.abc import Mapping
from typing import NamedTuple

from tilewright.hls.analysis.uses import feeding, sources_in, steps_of
from tilewright.hls.backends.pipelined.compiled import Compiled
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Element, For, If, Load, Program
from tilewright.hls.ir.graph import Node
from tilewright.hls.ir.interpreter import MOST_AT_ONCE, interpret
from tilewright.hls.transforms.maps import find_maps
from tilewright.hls.values.types import Words

MANY_STEPS, SAMPLED_STEPS = 200_000, 30_000
INTERPRETED_STEP = 30
"""A trip in the interpreter takes about as long as so many steps."""


class Sample(NamedTuple):
    """The first `run` of an outer loop's `trips`, which end when its `counter` reaches `stop`."""

    run: int
    trips: int
    counter: Node
    stop: int


def _is_long_and_regular(program: Program) -> bool:
    every = list(form.walk(program.body))
    if any(not each.trips or getattr(each, "threads", 1) > 1 for each in form.loops_in(program.body)):
        return False
    branches = [each for each in every if isinstance(each, If | form.Block)]
    if steps_of(program.body) < MANY_STEPS or form.loops_in(branches):
        return False
    steering = [each.test for each in branches if isinstance(each, If)]
    steering += [subscript for each in every if isinstance(each, Element) for subscript in each.subscripts]
    return feeding(sources_in(program.body), steering).isdisjoint(
        s.target for s in every if isinstance(s, Load)
    )


def quick_outputs(
    compiled: Compiled, plain: Program, inputs: Mapping[str, Words], arguments: Mapping[str, float], most: int
) -> dict[str, Words] | None:
    """None if the steps would be quicker, or must run to say what is wrong with the job."""
    if _is_long_and_regular(compiled.program) and (steps := steps_of(compiled.program.body)) < most:
        mapped = find_maps(plain)
        if steps_of(mapped.body, MOST_AT_ONCE) * INTERPRETED_STEP < steps:
            with contextlib.suppress(form.Faulted):
                return interpret(mapped, inputs, arguments)
    return None


def samples_of(compiled: Compiled) -> dict[int, Sample]:
    """For each pipeline that can be cut short. It runs for long enough that its last trips wait for no input."""
    if not _is_long_and_regular(compiled.program):
        return {}
    flow, found = compiled.flow, {}
    enough = SAMPLED_STEPS + 2 * sum(buffer.size for buffer in compiled.program.inputs)
    for number, (first, *cuts) in enumerate(flow.parts):
        loop = next((each for each, places in flow.loops.items() if places.start == first + 2), None)
        if (
            cuts
            and isinstance(loop, For)
            and (run := 2 + math.ceil(enough / steps_of([loop]) * loop.most_trips)) < loop.most_trips
        ):
            found[number] = Sample(run, loop.most_trips, loop.counter, loop.start.low + run * loop.step)
    return found
