"""Packed buffers, on chip and in memory, under lanes and words that the tests choose."""

import random

import pytest
from given_lanes import with_lanes
from random_arrays import random_arrays
from tiers import tiered

from tilewright import flow
from tilewright.hls.ir import form
from tilewright.hls.transforms.pack import most_lanes


def drawn(seed, folder, in_memory=0.0):
    function, example = random_arrays(seed, folder)
    draw = random.Random(seed)
    bus, counts = draw.choice([32, 64, 128, 512]), [1, 2, 4, 8]

    class Chosen:
        def __contains__(self, name):
            return draw.random() < in_memory

    def words(buffer):
        return min(draw.choice(counts), most_lanes(buffer, bus))

    return with_lanes(function, example, lambda _: draw.choice(counts), words, Chosen(), {"bus": bus})


@pytest.fixture
def few_registers(monkeypatch):
    monkeypatch.setattr(form, "MOST_IN_REGISTERS", 2)


def checked(built, *given, **options):
    result = flow.sim(built, *given, simulator="icarus", **options)
    assert (result.problems, result.checked_against) == ([], "reference"), result.problems
    return result


@pytest.mark.parametrize("seed", tiered(range(5, 205), quick=1, full=1))
def test_random_programs_on_chip(seed, few_registers, tmp_path):
    checked(drawn(seed, tmp_path), stall=0.3 * (seed % 2))
