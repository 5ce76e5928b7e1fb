"""Finds the choice that makes the example job shortest within a budget, by the cost model.

It is simulated annealing from the smallest design, with a fixed seed and a fixed count of steps, so it always gives the
same result.
"""

import functools
import math
import random
from collections.abc import Iterator
from dataclasses import replace

from tilewright.hls.analysis.strides import Strides, accesses_in
from tilewright.hls.budget.cost import CostModel, JobCost, LaneChoice
from tilewright.hls.budget.limits import Size, merit
from tilewright.hls.budget.nests import Level, NestOutline
from tilewright.hls.budget.timing import Lanes
from tilewright.hls.ir.form import Buffer, Place
from tilewright.hls.kernel.fused_dot import MOST_TERMS
from tilewright.hls.transforms.lanes import Way
from tilewright.hls.transforms.place import MOST_BITS, belongs_in_memory

HOT, COLD, LOW_FINE, HIGH_FINE = 0.15, 0.001, 1.0, 40.0
"""At the start of a search and at its end: the temperature, and the price of going over the budget."""
MOST_LANES, MOST_WHOLE, MOST_OPERATIONS = 512, 32, 4000
"""Of one nest; the trips of a loop that may be written out; and the operations of one step."""
STEPS, STEPS_PER_NEST, MOST_PRICED = 1500, 700, 360_000
"""Of a search; and the most nests that all its steps price, which bounds its time."""
MOVABLE_BITS = 1 << 13
"""The least size of a buffer that may go to memory."""


def _options(level: Level) -> list[int]:
    if not level.way:
        return [1]
    trips = level.loop.trips
    powers = [1 << n for n in range(MOST_LANES.bit_length()) if 1 << n < (trips or 2 * level.trips)]
    return [*powers, *([trips] if trips and (trips <= MOST_WHOLE or trips.bit_count() == 1) else [])]


def _is_allowed(nest: NestOutline, lanes: Lanes) -> bool:
    def product(numbers: Iterator[int] | frozenset[int]) -> int:
        found = 1
        for number in numbers:
            found *= lanes[number]
        return found

    def is_written_out(level: Level) -> bool:
        return (
            level.way is Way.FOLD
            and lanes[level.number] == level.loop.trips
            and all(map(is_written_out, level.children))
        )

    for level in nest.levels:
        own = lanes[level.number]
        if product(each.number for each in level.chain) > MOST_LANES:
            return False
        if own > 1 and level.way is not Way.MAP and not all(map(is_written_out, level.children)):
            return False
        if own > 1 and (
            any(own * (each.products + each.summands) > MOST_TERMS for each in level.sums)
            or (level.tallies and product(each.number for each in level.chain) > own)
        ):
            return False
    return max(lanes) == 1 or sum(product(each.varies) for each in nest.work) <= MOST_OPERATIONS


class Search:
    def __init__(self, model: CostModel) -> None:
        self.model, self.nests, program = model, model.outline.nests, model.outline.program
        self.options = [list(map(_options, nest.levels)) for nest in self.nests]
        self.costs: dict[LaneChoice, JobCost] = {}
        self.is_allowed = functools.cache(lambda number, lanes: _is_allowed(self.nests[number], lanes))
        count = max(len(self.nests), 1)
        self.steps = min(STEPS + STEPS_PER_NEST * count, MOST_PRICED // count)
        uses, strides = list(accesses_in(program.body)), Strides()
        self.usual = frozenset(
            each
            for each in model.buffers
            if each.place is Place.MEMORY
            or belongs_in_memory(program, each, [u for u in uses if u[0].buffer is each], strides)
        )
        """The buffers that would be in memory with no budget."""
        changed = {walk.buffer for nest in self.nests for walk in nest.walks if walk.stores}

        def is_movable(buffer: Buffer) -> bool:
            # An input that is changed, and is not changed in place, would be copied within memory.
            is_copied = buffer.is_input and buffer in changed and buffer.name not in program.in_place
            bits = buffer.size * buffer.type.width
            is_plain = buffer.is_fixed and buffer.contents is None and buffer.type.width <= 64
            return is_plain and not is_copied and MOVABLE_BITS <= bits <= MOST_BITS

        self.movable = sorted(
            filter(is_movable, model.buffers), key=lambda each: -each.size * each.type.width
        )
        ports = {*program.inputs, *program.outputs.values()}
        self.ports = [n for n, each in enumerate(model.buffers) if each in ports and each.is_fixed]

    def cost(self, choice: LaneChoice) -> JobCost:
        if choice not in self.costs:
            self.costs[choice] = self.model(choice)
        return self.costs[choice]

    def smallest(self, budget: Size) -> LaneChoice:
        """No lanes, and as many buffers in memory as the block RAMs need: first those that lose least by it."""
        choice = LaneChoice(
            tuple((1,) * len(nest.levels) for nest in self.nests), self.usual, (1,) * len(self.model.buffers)
        )
        while (before := self.cost(choice)).size.brams > budget.brams:
            moves = [self._flipped(choice, each) for each in self.movable if each not in choice.in_memory]
            if not (moves := [each for each in moves if self.cost(each).size.brams < before.size.brams]):
                break
            choice = min(
                moves,
                key=lambda each: (
                    max(self.cost(each).cycles - before.cycles, 1)
                    / (before.size.brams - self.cost(each).size.brams)
                ),
            )
        return choice

    def score(self, choice: LaneChoice, budget: Size, fine: float = HIGH_FINE) -> float:
        """Lower is better."""
        cycles, size, _ = self.cost(choice)
        return merit(cycles, size, budget) + fine * size.excess(budget)

    def rank(self, choice: LaneChoice, budget: Size) -> tuple[bool, float]:
        return not self.cost(choice).size.fits(budget), self.score(choice, budget)

    def annealed(self, choice: LaneChoice, budget: Size, share: float = 1.0, stride: int = 1) -> LaneChoice:
        """The best choice that it meets. It runs one step in `stride`, of the last `share` of a whole search."""
        rng, best, steps = random.Random(0), choice, self.steps
        for step in range(round(steps * (1 - share)), steps if self.nests else 0, stride):
            heat = HOT * (COLD / HOT) ** (step / steps)
            fine = LOW_FINE * (HIGH_FINE / LOW_FINE) ** (step / steps)
            move = self._moved(choice, rng)
            while rng.random() < 0.4:
                move = self._moved(move, rng, choice)
            if move is choice:
                continue
            if self.score(move, budget, fine) - self.score(choice, budget, fine) < heat * rng.expovariate(1):
                choice = move
                best = min(best, move, key=lambda each: self.rank(each, budget))
        return self._polished(best, budget)

    def _flipped(self, choice: LaneChoice, buffer: Buffer) -> LaneChoice:
        return replace(choice, in_memory=choice.in_memory ^ {buffer})

    def _padded(self, choice: LaneChoice, buffer: Buffer) -> LaneChoice:
        return replace(choice, padded=choice.padded ^ {buffer})

    def _moved(self, choice: LaneChoice, rng: random.Random, known: LaneChoice | None = None) -> LaneChoice:
        """A busy nest is changed more often, by the cycles that it has in `known` or else in `choice`."""
        kind, cost = rng.random(), self.cost(known or choice)
        if kind < 0.15 and self.movable:
            return (self._flipped if kind < 0.1 else self._padded)(choice, rng.choice(self.movable))
        if kind < 0.25 and self.ports:
            return choice.with_word(
                rng.choice(self.ports), 1 << rng.randrange(self.model.bus.bit_length() - 3)
            )
        (number,) = rng.choices(
            range(len(self.nests)), [0.1 + math.sqrt(n / cost.cycles) for n in cost.shares]
        )
        options, lanes = self.options[number], list(choice.lanes[number])
        for level in rng.sample(range(len(lanes)), rng.randint(1, min(len(lanes), 3))):
            place = options[level].index(lanes[level]) + rng.choice((-4, -2, -1, -1, 1, 1, 2, 4))
            lanes[level] = options[level][min(max(place, 0), len(options[level]) - 1)]
        # Nests that are alike gain by having the same lanes, since they then share their operators.
        ways = [each.way for each in self.nests[number].levels]
        for other, nest in enumerate(self.nests):
            is_alike = kind > 0.75 and [each.way for each in nest.levels] == ways
            is_alike &= cost.shares[other] > cost.shares[number] * (kind - 0.75)
            if (other == number or is_alike) and self._suits(other, tuple(lanes)):
                choice = choice.with_lanes(other, tuple(lanes))
        return choice

    def _suits(self, number: int, lanes: Lanes) -> bool:
        return all(map(list.__contains__, self.options[number], lanes)) and self.is_allowed(number, lanes)

    def _polished(self, choice: LaneChoice, budget: Size) -> LaneChoice:
        """Tries each loop's other lanes and each buffer's other place and word, while any is better."""
        before = None
        while before != choice:
            before = choice
            for number, level in ((n, m) for n, own in enumerate(self.options) for m in range(len(own))):
                lanes = choice.lanes[number]
                others = ((*lanes[:level], n, *lanes[level + 1 :]) for n in self.options[number][level])
                moves = [choice.with_lanes(number, each) for each in others if self._suits(number, each)]
                choice = min([choice, *moves], key=lambda each: self.rank(each, budget))
            for buffer in self.movable:
                choice = min(
                    choice,
                    self._flipped(choice, buffer),
                    self._padded(choice, buffer),
                    key=lambda each: self.rank(each, budget),
                )
            for number in self.ports:
                moves = [choice.with_word(number, 1 << n) for n in range(self.model.bus.bit_length() - 3)]
                choice = min([choice, *moves], key=lambda each: self.rank(each, budget))
        return choice
