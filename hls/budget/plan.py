"""From a budget to a program that asks for its lanes, words and places, and that is known to fit."""

import functools
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tilewright.formats.documents import Json
from tilewright.hls.backends.pipelined.area import AreaEstimate
from tilewright.hls.budget.cost import CostModel, LaneChoice
from tilewright.hls.budget.limits import MARGIN, Budget, Size, at_most, row
from tilewright.hls.budget.nests import ProgramOutline, placed
from tilewright.hls.budget.search import Search
from tilewright.hls.ir import form
from tilewright.hls.ir.form import Body, For, Program, Spacing
from tilewright.hls.ir.graph import Node
from tilewright.hls.transforms.common import common
from tilewright.hls.transforms.interchange import interchange
from tilewright.hls.transforms.join import join
from tilewright.hls.transforms.maps import find_maps
from tilewright.hls.transforms.merge import merge
from tilewright.hls.transforms.peel import peel
from tilewright.hls.transforms.prune import prune
from tilewright.hls.transforms.settle import settle
from tilewright.hls.transforms.split import split
from tilewright.hls.values.expr import Settings
from tilewright.hls.values.platform import Platform

QUICK = 3
MOST_BUILDS, LATER_SHARE = 5, 0.6
"""A choice that turns out too large is sought again, by that share of a search."""
MORE = {
    "Twice the LUTs": (2, 1, 1),
    "Twice the DSPs": (1, 2, 1),
    "Twice the block RAMs": (1, 1, 2),
    "Twice all three": (2, 2, 2),
}


class Built(NamedTuple):
    """A choice that has been built. `room` is the budget that gave it, in the cost model's terms."""

    search: Search
    choice: LaneChoice
    room: Size
    program: Program
    area: AreaEstimate

    @property
    def size(self) -> Size:
        return at_most(self.area.total)


@dataclass(frozen=True)
class Example:
    """The job that is to be short."""

    arguments: Mapping[Node, int]
    settings: Settings


class Planner:
    """`estimate` builds a planned program as far as its area can be counted."""

    def __init__(
        self,
        given: Budget,
        example: Example,
        platform: Platform,
        bus: int,
        estimate: Callable[[Program], AreaEstimate],
    ) -> None:
        self.given, self.example, self.platform, self.bus, self.estimate = (
            given,
            example,
            platform,
            bus,
            estimate,
        )
        self.budget = given.size
        self.searches: list[Search] = []
        self.built: Built
        """What was chosen, once a program has been planned."""

    def __call__(self, program: Program) -> Program:
        program = find_maps(prune(common(settle(split(interchange(program))))))
        forms = [prune(common(merge(program)))]
        forms += [new for each in (peel, join) if (new := each(forms[0])) != forms[0]]
        forms += [program] * (len(form.loops_in(program.body)) > len(form.loops_in(forms[0].body)))
        outlines = (
            ProgramOutline(prune(each), self.example.arguments, self.example.settings) for each in forms
        )
        self.searches = [Search(CostModel(each, self.platform, self.bus)) for each in outlines]
        room, tries = replace(self.budget, luts=self.budget.luts / MARGIN), list[Built]()
        search, choice = self._best(room)
        while not any(each.choice == choice for each in tries):
            tries.append(built := self._built(search, choice, room))
            # The model is told the budget in its own terms: what it said, for what that turned out to be.
            parts = zip(
                room.parts, search.cost(choice).size.parts, built.size.parts, self.budget.parts, strict=True
            )
            room = Size(*(_corrected(*each, len(tries)) for each in parts))
            if room == built.room or len(tries) == MOST_BUILDS:
                break
            choice = search.annealed(choice, room, LATER_SHARE, QUICK)
        # The model is least sure of caches, so a choice that is too large with them is also tried without.
        if not tries[0].size.fits(self.budget) and not tries[0].choice.in_memory <= search.usual:
            usual = replace(tries[0].choice, in_memory=search.usual)
            tries.append(self._built(search, usual, tries[0].room))
        fitting = [each for each in tries if each.size.fits(self.budget)]
        self.built = (
            min(fitting, key=lambda each: each.search.cost(each.choice).cycles)
            if fitting
            else self._smallest()
        )
        return self.built.program

    def _best(self, room: Size) -> tuple[Search, LaneChoice]:
        """A quick search of each form, and a long one of the best."""
        found = [(each, each.annealed(each.smallest(room), room, stride=QUICK)) for each in self.searches]
        search, choice = min(found, key=lambda pair: pair[0].rank(pair[1], room))
        return search, search.annealed(choice, room)

    def _built(self, search: Search, choice: LaneChoice, room: Size) -> Built:
        return Built(search, choice, room, program := applied(search.model, choice), self.estimate(program))

    def _smallest(self) -> Built:
        """A design with no lanes. If none fits, the refusal names the budget of the one that comes nearest."""
        rooms = (self.budget, replace(self.budget, brams=0))
        choices = {(search, search.smallest(room)): room for search in self.searches for room in rooms}
        best = min(
            (self._built(*pair, room) for pair, room in choices.items()),
            key=lambda each: each.size.excess(self.budget),
        )
        self.given.check(best.size)
        parts = zip(best.search.cost(best.choice).size.parts, best.size.parts, self.budget.parts, strict=True)
        return best._replace(
            room=Size(*(most * told / built if built else most for told, built, most in parts))
        )

    @functools.cached_property
    def rows(self) -> list[Json]:
        """For `Design.budget`. The cost model alone says what twice as much of each part, or of all, would buy."""
        own = self.built.search.cost(self.built.choice).cycles
        rows = self.given.rows(self.built.area.total)
        for what, factors in MORE.items():
            more, room = (
                Size(*map(operator.mul, factors, each.parts)) for each in (self.budget, self.built.room)
            )
            found = self.built.search.annealed(self.built.choice, room, LATER_SHARE, QUICK)
            cost = self.built.search.cost(found)
            # Blocks are counted exactly, so a choice that needs no more of them gains nothing from more.
            helps = factors[0] > 1 or cost.size.dsps > self.budget.dsps or cost.size.brams > self.budget.brams
            rows.append(row(what, more, max(own / max(cost.cycles, 1), 1) if helps else 1))
        return rows


def _corrected(room: float, modelled: float, built: float, budget: float, tries: int) -> float:
    """Each try that is too large is followed by a bolder cut."""
    scaled = budget * modelled / built if built and modelled else room
    if built > budget:
        return scaled * (1 - 0.01 * tries**2)
    return scaled if tries == 1 and scaled > 1.1 * room and modelled > 0.7 * room else room


def applied(model: CostModel, choice: LaneChoice) -> Program:
    outline, words = model.outline, model.words(choice)
    levels = {
        level.loop: (nest, level, count)
        for nest, own in zip(outline.nests, choice.lanes, strict=True)
        for level, count in zip(nest.levels, own, strict=True)
    }
    staggered, banded = model.staggered(choice), model.banded(choice)

    def marked(body: Body) -> Body:
        result: Body = []
        for each in body:
            changes: dict[str, Any] = {name: marked(part) for name, part in form.bodies_of(each).items()}
            if isinstance(each, For) and each in levels:
                nest, level, count = levels[each]
                changes |= {
                    "wanted_lanes": count,
                    "staggers": level in staggered,
                    "in_bands": level in banded,
                }
                if level.is_free:
                    changes["body"] = form.spaced(changes["body"], Spacing())
                elif buffers := nest.comes_round(level):
                    steps = each.most_trips // (count * each.unroll)
                    changes["body"] = form.spaced(changes["body"], Spacing(max(steps, 1)), buffers)
            changes |= {"apart": True} if each in outline.apart else {}
            result.append(replace(each, **changes))
        return result

    buffers = {
        each: replace(
            placed(each, each in choice.in_memory), wanted_lanes=count, is_padded=each in choice.padded
        )
        for each, count in words.items()
    }
    return form.renamed(replace(outline.program, body=marked(outline.program.body)), buffers)
