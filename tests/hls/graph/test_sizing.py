import re
from pathlib import Path

import numpy as np
import pytest
from packet_bench import built, check, words

from benchmarks.fifo_fill import deepest_fills
from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.hls import (
    Register,
    Signed,
    Video,
    cast,
    design,
    downsample,
    fifo,
    gather,
    kernel,
    merge,
    pingpong,
    reduce,
    repeat,
    scatter,
    source,
    window,
)
from tilewright.hls.values.expr import choose
from tilewright.sim import Options, simulate, simulate_jobs

GLOW = str(Path(__file__).parents[3] / "examples" / "glow.py")
WORD = Signed(16)


def fifos(generator, **parameters):
    return [
        (f["edge"], f["depth"], f["kind"]) for f in flow.build(generator, parameters).design.report()["fifos"]
    ]


@kernel
def centre(patch):
    return patch[1, 1]


@kernel
def negative(x):
    return x < 0


@design
def blocks(x: WORD, size=8, depth=0):
    return scatter(gather(x, size)) + (fifo(x, depth) if depth else x)


def test_the_skip_fifo_of_a_blur_is_as_deep_as_it_ever_fills_at_full_rate():
    accelerator = flow.build(GLOW)
    ((edge, depth, kind),) = fifos(GLOW)
    assert (edge, kind) == ("x -> add", "block RAM")
    result, fills = deepest_fills(accelerator, accelerator.design.job({}, {"width": 1920, "height": 12}))
    assert result.passed
    assert result.cycles == result.predicted_cycles < (12 + 2) * 1920 + 20
    assert fills == [pytest.approx(depth, abs=2)]


@pytest.mark.parametrize(("size", "kind"), [(8, "distributed RAM"), (200, "block RAM")])
def test_storage_follows_the_depth(size, kind):
    assert fifos(blocks, size=size) == [("x -> op_add", size + 3, kind)]


def test_one_word_less_loses_rate_and_too_few_deadlock():
    cycles = []
    for less in (0, 1, 6):
        accelerator = flow.build(blocks)
        accelerator.design.depths = {edge: depth - less for edge, depth in accelerator.design.depths.items()}
        cycles.append(
            simulate(accelerator, accelerator.design.job({}, {}), Options(simulator="icarus")).cycles
        )
    assert cycles[0] < 1024 + 16 < cycles[1]
    assert cycles[2] is None


def test_using_a_stream_twice_in_one_kernel_needs_no_fifo():
    @design
    def twice(x: WORD):
        return x + x

    assert fifos(twice) == []


def test_the_wait_is_put_where_tokens_are_narrowest():
    @design
    def flagged(x: WORD):
        return scatter(gather(x, 32)) * negative(x)

    assert [edge for edge, *_ in fifos(flagged)] == ["negative -> op_mul"]


def test_a_forced_depth_is_kept_or_refused():
    assert fifos(blocks, depth=40) == [("x -> op_add", 40, "distributed RAM")]
    with pytest.raises(CompileError, match=r"FIFO on x -> op_add is set to 4, but needs a depth of 11 "):
        fifos(blocks, depth=4)


@pytest.mark.parametrize("depth", [0, pytest.param(3, marks=pytest.mark.full)])
def test_kernels_at_different_intervals_run_as_predicted(depth):
    @kernel(ii=4)
    def first(x):
        return cast(x * x + x * (x ^ 5), Signed(12))

    @kernel(ii=3)
    def second(x):
        return cast(x * x + (x + 1) * (x ^ 5), Signed(12))

    @design
    def uneven(x: Signed(12)):
        return second(first(x)) + (fifo(x, depth + 1) if depth else x)

    result = flow.sim(uneven, {"x": np.arange(200)}, simulator="icarus")
    assert result.passed
    assert depth or result.cycles <= result.predicted_cycles < 4 * 200 + 20


@design
def halved(x: WORD):
    return x + reduce(x, 2)


@design
def cropped(x: Video(WORD, 64)):
    return x + centre(window(x, 3, padding="valid"))


@design
def widened(x: WORD):
    return x + repeat(x, 2, lanes=2)


@pytest.mark.parametrize(
    ("generator", "message"),
    [
        (halved, "x -> op_add carries 2 tokens while reduce -> op_add carries 1"),
        (cropped, "while centre -> op_add carries"),
        (widened, "a comes as packets of 1 a beat and b as packets of 2 a beat"),
    ],
)
def test_rates_that_cannot_balance(generator, message):
    with pytest.raises(CompileError, match=re.escape(message)):
        flow.build(generator)


@pytest.mark.parametrize(
    ("generator", "shape", "message"),
    [
        (blocks, (13,), "gather takes 8 tokens at a time, and a packet reaches it with 13. Give it 16."),
        (blocks, (0,), "must have shape (tokens) and not be empty"),
        (GLOW, (4, 2000), "The input's width is 2000, and must be at most 1920"),
    ],
)
def test_inputs_that_do_not_suit(generator, shape, message):
    with pytest.raises(InputError, match=re.escape(message)):
        flow.model(generator, {"x": np.zeros(shape, int)})


def test_pingpong_refuses_interleaved_channels():
    with pytest.raises(
        CompileError, match=re.escape("make each token an array of all channels: Signed(16)[3]")
    ):
        pingpong(source("x", Signed(16), channels=3), 4)


COUNT = Register("c", 1, 8, 8)


@design
def blocks_then_sums(x: WORD):
    return reduce(pingpong(x, 32), COUNT) + reduce(x, COUNT)


@design
def sums_then_blocks(x: WORD):
    return reduce(pingpong(x, 32), COUNT) + pingpong(reduce(x, COUNT), 8)


@pytest.mark.parametrize("generator", [blocks_then_sums, sums_then_blocks], ids=lambda each: each.name)
def test_no_count_hangs_or_loses_rate(generator):
    accelerator = flow.build(generator)
    jobs = [accelerator.design.job({}, {"c": count}) for count in (1, 3, 4, 7, 8)]
    for result in simulate_jobs(accelerator, jobs, Options(simulator="icarus")):
        assert (result.passed, result.problems) == (True, [])
        assert result.cycles == pytest.approx(result.predicted_cycles, rel=0.03)


N, WIDE = Register("n", 50, 150, 60), Register("n", 0, (1 << 32) - 1, 60)


@pytest.mark.parametrize(
    ("count", "n"),
    [
        (N % 100 + 1, 100),
        (abs(N - 99) + 1, 99),
        (choose(WIDE == 123_456_789, 1, 40), 123_456_789),
        ((WIDE + 50) % 100 + 1, 1_000_050),
    ],
    ids=["remainder", "distance", "needle", "wide"],
)
def test_a_count_that_is_least_in_the_middle_of_its_register_does_not_hang(count, n):
    x = words(128)
    accelerator = built(lambda x: reduce(x, count) + reduce(scatter(gather(x, 64)), count))
    check(accelerator, x, 2 * x, {"n": n})


def test_counts_that_share_a_register_are_tried_together():
    count, x = (WIDE + 50) % 100 + 1, words(128)
    accelerator = built(lambda x: reduce(x, 2 * count) + reduce(reduce(scatter(gather(x, 64)), count), 2))
    check(accelerator, x, 2 * x.reshape(-1, 2).sum(1), {"n": 1_000_050})


def test_dma_finds_the_rates_between_the_limits_of_a_register():
    way = Register("way", 0, 2, 0)

    @design
    def folded(x: WORD):
        return reduce(x, choose(N == 100, 4, 1))

    @design
    def routed(x: WORD):
        return merge([x, downsample(x, 4), x], way)

    x = np.arange(8)
    for generator, settings, y in ((folded, {"n": 100}, [6, 22]), (routed, {"way": 1}, [0, 4])):
        check(flow.build(generator, {"dma": True}), x, y, settings)


@pytest.mark.parametrize("width", [1, 2, 3, 5])
def test_no_frame_width_hangs(width):
    @kernel
    def corner(patch):
        return patch[-1, -1]

    @design
    def tall_and_wide(x: Video(WORD, 64)):
        return corner(window(x, (3, 1))) + corner(window(x, (1, 31)))

    result = flow.sim(tall_and_wide, None, {"width": width, "height": 40}, simulator="icarus")
    assert (result.passed, result.problems) == (True, [])
