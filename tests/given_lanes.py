"""Builds a function with lanes, words and places that the test chooses, where the search would."""

from dataclasses import replace
from unittest import mock

from tilewright import flow
from tilewright.hls.frontends.procedures import design
from tilewright.hls.ir import form
from tilewright.hls.transforms.lanes import LaneRules


def with_lanes(function, example, lanes, words, in_memory=(), parameters=None):
    """`lanes` is a function of a loop or a dict by its counter's name, and `words` likewise for a buffer."""

    def chosen(given, item, name):
        return given(item) if callable(given) else given.get(name, 1)

    def plan(program):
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
        design, "transformed", lambda *args, **options: real(*args, **options | {"plan": plan})
    ):
        return flow.build(function, parameters, example=example)
