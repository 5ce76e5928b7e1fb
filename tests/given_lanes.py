"""Builds a function with lanes, words and places that the test chooses, where the search would."""

import contextlib
import math
import random
from collections import defaultdict
from dataclasses import replace
from unittest import mock

from tilewright import flow
from tilewright.hls.backends.pipelined.area import AreaEstimate
from tilewright.hls.budget import nests, plan, search
from tilewright.hls.frontends.procedures import design
from tilewright.hls.ir import form
from tilewright.hls.targets import Area
from tilewright.hls.transforms import join
from tilewright.hls.transforms.lanes import LaneRules


def with_lanes(function, example, lanes, words, in_memory=(), parameters=None):
    """`lanes` is a function of a loop or a dict by its counter's name, and `words` likewise for a buffer."""

    def chosen(given, item, name):
        return given(item) if callable(given) else given.get(name, 1)

    def planned(program):
        rules = LaneRules(program)
        counts = {
            loop.counter: chosen(lanes, loop, loop.counter.op.kind)
            for loop in form.loops_in(program.body)
            if isinstance(loop, form.For) and rules.way(loop)
        }

        def marked(each):
            return (
                [replace(each, wanted_lanes=counts.get(each.counter, 1))]
                if isinstance(each, form.For)
                else None
            )

        program = replace(program, body=form.rewritten(program.body, marked))
        buffers = {}
        for each in (each for each in program.buffers if each.place is not form.Place.REGISTERS):
            place = form.Place.MEMORY if each.name in in_memory or not each.is_fixed else form.Place.RAM
            if each.contents is None:
                placed = replace(each, given_place=place)
                buffers[each] = replace(placed, wanted_lanes=chosen(words, placed, each.name))
        return form.renamed(program, buffers)

    real = design.transformed
    with mock.patch.object(
        design, "transformed", lambda *args, **options: real(*args, **options | {"plan": planned})
    ):
        return flow.build(function, parameters, example=example)


@contextlib.contextmanager
def random_choices(seed):
    """While it lasts, any budget gives a choice that the search could come to, whatever it costs."""
    rng = random.Random(seed)

    def chosen(planner, room):
        own = rng.choice(planner.searches)
        choice = own.smallest(room)
        for _ in range(6 * len(own.nests)):
            move = own._moved(choice, rng)
            choice = move if max(map(math.prod, move.lanes)) <= 16 else choice
        return own, choice

    with (
        mock.patch.object(plan.Planner, "_best", chosen),
        mock.patch.object(search, "MOVABLE_BITS", 1),
        mock.patch.object(join, "SHORTEST_ROW", 2),
        mock.patch.object(join, "ELEMENTS_BEHIND", 8),
        mock.patch.object(nests, "LEAST_APART", rng.choice([1, 24])),
        mock.patch.object(form, "MOST_IN_REGISTERS", rng.choice([2, 16])),
        mock.patch.object(plan, "MOST_BUILDS", 1),
        mock.patch.object(design.area, "estimate", lambda graph: AreaEstimate(Area(1), defaultdict(Area))),
    ):
        yield {"luts": 10**6, "bus": rng.choice([64, 128, 512])}
