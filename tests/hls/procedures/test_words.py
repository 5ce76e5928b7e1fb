"""Packed buffers, on chip and in memory, under lanes and words that the tests choose."""

import random

import numpy as np
import pytest
from given_lanes import with_lanes
from random_arrays import random_arrays
from tiers import tiered

from tilewright import flow
from tilewright.hls import Unsigned
from tilewright.hls.backends.pipelined import area, residents
from tilewright.hls.backends.pipelined.direct import DirectLoad, DirectStore
from tilewright.hls.backends.pipelined.masks import is_leading
from tilewright.hls.ir import expressions as ex
from tilewright.hls.ir import form, ops
from tilewright.hls.transforms.pack import most_lanes
from tilewright.sim import Options, simulate_jobs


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


@pytest.fixture
def small_caches(monkeypatch):
    for name in ("LINE_BYTES", "LEAST_LINE_WORDS", "WIDE_LINE_WORDS", "FEW_LINES", "MANY_LINES"):
        monkeypatch.setattr(residents, name, 32 if name == "LINE_BYTES" else 4)


@pytest.mark.parametrize("seed", tiered(range(5, 205), quick=1, full=2))
def test_random_programs_in_memory(seed, few_registers, small_caches, monkeypatch, tmp_path):
    if seed % 3 == 0:
        monkeypatch.setattr(residents, "LONG_SWEEP", 0)
    checked(drawn(seed, tmp_path, in_memory=0.7), stall=0.3 * (seed % 2))


def innermost(count):
    return lambda loop: 1 if form.loops_in(loop.body) else count


def integers(*shape, dtype=np.int32):
    return np.random.default_rng(0).integers(-99, 99, shape, dtype)


def twice(a, b, x):
    y = a @ x
    return y, b @ x + y


@pytest.mark.parametrize("rows", tiered([6, 60], quick=1, full=1))
def test_matrices_whose_rows_start_anywhere_share_a_cache_and_fill_the_bus(rows):
    example = {"a": integers(rows, 333), "b": integers(rows, 333)[::-1], "x": integers(333)}
    built = with_lanes(twice, example, innermost(4), dict.fromkeys("abx", 4), "ab", {"bus": 128})
    result = checked(built)
    assert len({each.owner for each in built.design.node.residents.values()}) == 1
    assert result.bytes_read == pytest.approx(4 * 333 * (2 * rows + 1), abs=48)
    assert result.cycles < 1.02 * result.bytes_read / 16 + 200
    assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.05)


def differences(a):
    y = np.zeros(a.shape, np.int16)
    y[:, 1:] = a[:, 1:] - a[:, :-1]
    return y


def test_words_of_rows_whose_lengths_are_registers():
    example, parameters = {"a": integers(3, 9, dtype=np.int16)}, {"bus": 64, "most_a": "40x300"}
    built = with_lanes(differences, example, innermost(4), lambda _: 4, (), parameters)
    jobs = [built.job({"a": integers(*shape, dtype=np.int16)}, {}) for shape in ((5, 7), (1, 2), (3, 130))]
    results = simulate_jobs(built, jobs, Options(simulator="icarus", stall=0.2))
    assert [each.problems for each in results] == [[]] * 3
    assert all(each.lanes == 4 for each in built.design.node.residents)


def scaled(a):
    return 3 * a


def test_a_word_is_read_and_one_is_written_in_each_clock():
    built = with_lanes(
        scaled, {"a": integers(9, 501)}, innermost(4), lambda _: 4, ("a", "array"), {"bus": 128}
    )
    result = checked(built)
    assert [each.ends_short for each in built.design.node.residents.values()] == [True, True]
    assert result.cycles < 9 * 126 + 200
    assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.05)


def test_a_mask_is_leading_only_if_each_lane_implies_the_one_before():
    at, size = ex.variable("at", (0, 99)), ex.variable("size", (0, 99))
    flags = [ex.less(ex.add(at, lane), size) for lane in range(3)]

    def mask(*lanes):
        return ex.make(ops.Word(Unsigned(1)), *lanes)

    leading = [ex.const(7), mask(*flags), mask(ex.TRUE, flags[0], flags[0], ex.FALSE)]
    others = [ex.const(6), at, mask(*flags[::-1]), mask(flags[0], ex.TRUE), mask(flags[0], ex.less(size, 9))]
    assert all(map(is_leading, leading)) and not any(map(is_leading, others))


def summed(a, b):
    return a + b


@pytest.mark.parametrize(
    ("shape", "words", "direct"),
    [
        ((9, 37), 8, 3),
        ((2, 550), 8, 3),
        ((2, 550), 4, 1),
        ((1100,), 8, 3),
        ((40, 11), 8, 0),
        ((20, 37), 2, 1),
    ],
)
def test_arrays_on_chip_need_no_fifo_unless_their_beats_are_narrow_or_their_rows_short(shape, words, direct):
    """The only store may hold up its channel."""
    example = {"a": integers(*shape), "b": integers(*shape)[::-1]}
    built = with_lanes(summed, example, innermost(2), lambda _: words, (), {"bus": 256})
    assert sum(isinstance(node, DirectLoad | DirectStore) for node in built.design.graph.nodes) == direct
    result = checked(built)
    assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.03)
    checked(built, stall=0.4)


def test_an_output_that_leaves_early_does_not_hold_up_a_memory_that_serves_one_request_at_a_time():
    checked(flow.build(summed, example={"a": integers(400), "b": integers(400)}, socket="litex"))


def test_moving_three_arrays_takes_no_block_ram():
    example = {"a": integers(8, 100), "b": integers(8, 100)}
    built = with_lanes(summed, example, innermost(1), lambda _: 16, (), {"bus": 512})
    total = area.estimate(built.design.graph).total
    assert total.brams == 0 and total.luts < 9000


def swept(a, u):
    for _ in range(2):
        a[1:, 1:] -= u


def swept_back(a, u):
    a[:, :0:-1] -= u


@pytest.mark.parametrize(("function", "writes_around"), [(swept, True), (swept_back, False)])
def test_a_sweep_in_place_writes_round_its_cache_and_so_keeps_up(function, writes_around):
    example = {"a": integers(9, 301), "u": integers(300)}
    built = with_lanes(function, example, innermost(2), lambda _: 2, "a", {"bus": 64})
    assert [each.shape.writes_around for each in built.design.node.residents.values()] == [writes_around]
    result = checked(built)
    if writes_around:
        assert result.cycles < 2 * (8 * 151 + 300)
        assert result.predicted_cycles == pytest.approx(result.cycles, rel=0.05)
