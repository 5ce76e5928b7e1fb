"""The memory nodes in designs other than the GEMM."""

import re

import numpy as np
import pytest

from tilewright.errors import CompileError
from tilewright.hls import (
    Axis,
    Float32,
    Platform,
    Register,
    Share,
    Signed,
    Slide,
    buffer,
    cast,
    delay,
    every_other,
    kernel,
    load,
    memory_design,
    patches,
    reduce,
    store,
    tensor,
)
from tilewright.sim import Options, simulate, simulate_jobs
from tilewright.soc import Accelerator

PLATFORM = Platform()
i, j = Axis("i", Register("rows", 1, 300)), Axis("j", Register("columns", 1, 300))
X = tensor("x", Signed(16), (i.size, j.size), PLATFORM)
SIZES = [{"rows": 1, "columns": 1}, {"rows": 13, "columns": 29}, {"rows": 70, "columns": 41}]


def check(result, reference, **options):
    design = memory_design("trial", result, PLATFORM, bus=64, example=SIZES[1], reference=reference)
    jobs = [design.job({}, sizes | options, seed=1) for sizes in SIZES]
    for stall in (0.4, 0):
        results = simulate_jobs(Accelerator(design), jobs, Options(simulator="icarus", stall=stall))
        assert [(result.passed, result.problems) for result in results] == [(True, [])] * len(jobs)
    assert results[-1].predicted_cycles == pytest.approx(results[-1].cycles, rel=0.03)


@pytest.mark.full
def test_a_transpose_is_one_buffer():
    tiles = [i.by(12), j.by(12)]
    turned = buffer(load(X, (i, j), per=tiles, lanes=4), per=tiles, read=[j.by(1), i.by(2)], lanes=[i])
    y = tensor("y", Signed(16), (j.size, i.size), PLATFORM)
    check(store(y, (j, i), turned), lambda job: {"y": job.inputs["x"].T})


def test_a_maximum_with_a_register_and_an_operand_that_joins_after_it():
    @kernel
    def finish(largest, offset, gain) -> Signed(32)[3]:
        return largest * gain + offset

    tiles = [j.by(6), i.by(8)]
    values = buffer(load(X, (i, j), per=tiles, lanes=2), per=tiles, read=[i.by(1), j.by(3)], lanes=[j])
    bias = tensor("bias", Signed(8), (j.size,), PLATFORM)
    offsets = buffer(load(bias, (j,), per=tiles[:1]), per=tiles[:1], read=[j.by(3)], lanes=[j])
    results = finish(reduce(values, i, op="max"), offsets, Register("gain", -100, 100))
    y = tensor("y", Signed(32), (j.size,), PLATFORM)
    check(
        store(y, (j,), buffer(results, per=tiles[:1], read=[j.by(2)], lanes=[j])),
        lambda job: {"y": job.inputs["x"].max(axis=0).astype(np.int64) * -77 + job.inputs["bias"]},
        gain=-77,
    )


def test_a_job_waits_for_the_last_row_though_every_other_drops_it():
    half, rows = Axis("half", (i.size + 1) // 2), [i.by(1)]
    image = buffer(load(X, (i, j), per=rows), per=rows, read=[j.by(1)], slots=1)
    kept = buffer(every_other(image, {i: half}), per=[half.by(1)], read=[j.by(4)], lanes=[j])
    y = tensor("y", Signed(16), (half.size, j.size), PLATFORM)
    design = memory_design(
        "halved",
        store(y, (half, j), kept),
        PLATFORM,
        bus=64,
        example={},
        reference=lambda job: {"y": job.inputs["x"][::2]},
    )
    jobs = [design.job({}, {"rows": 2, "columns": 300}, seed=seed) for seed in range(2)]
    results = simulate_jobs(Accelerator(design), jobs, Options(simulator="icarus"))
    assert [(result.passed, result.problems) for result in results] == [(True, [])] * 2


@kernel
def same(x):
    return cast(x, Signed(16))


@kernel
def previous(x):
    return delay(x)


def loaded(lanes=1):
    return load(X, (i, j), per=[i.by(8), j.by(8)], lanes=lanes)


def buffered(read=None, lanes=(), source=None):
    return buffer(
        loaded() if source is None else source,
        per=[i.by(8), j.by(8)],
        read=read or [i.by(1), j.by(1)],
        lanes=lanes,
    )


def finished(source):
    y = tensor("y", Signed(16), (i.size, j.size), PLATFORM)
    return memory_design("trial", store(y, (i, j), source), PLATFORM, bus=64, example={})


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: buffered([i.by(1), j.by(3)], [j]), "the step of j.by(3) must divide 8"),
        (lambda: buffered([i.by(1), j.by(2)]), "would skip part of j"),
        (lambda: buffer(loaded(), per=[i.by(8)], read=[]), "must be the outer loops of its input"),
        (lambda: load(X, (j, i), per=[]), "Tensor x has shape (rows, columns)"),
        (lambda: finished(buffered(source=same(loaded()))), "Put a `buffer` before same."),
        (lambda: finished(same(buffered())), "Put a `buffer` after same."),
        (lambda: finished(buffered([j.by(1), i.by(1)])), "Reorder them with a buffer."),
        (lambda: finished(buffered(source=loaded(8))), "Use 4 lanes, or a smaller power of two."),
        (lambda: buffered() + buffered([j.by(1), i.by(1)]), "Bring both to the same rate and order."),
        (lambda: previous(buffered()), "`state` or a packet's marks inside a loop nest"),
        (lambda: reduce(buffered(), Axis("k", 3)), "found no loop over k"),
        (lambda: reduce(buffered(), i, op="mean"), "Use 'sum'"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(CompileError, match=re.escape(message)):
        mistake()


def in_turns(share=None, type=None, **options):
    c, slide = Axis("c", 8), Slide.of(3, 1, 1, 1)
    image = load(tensor("x", type or Signed(16), (i.size, j.size, 8), PLATFORM), (i, j, c), per=[i.by(1)])
    return patches(image, slide, slide, lanes=1, share=share or Share(4, 4), **options)


def weights_for(terms, axes, **options):
    w = tensor("w", Signed(16), [axis.size for axis in axes], PLATFORM)
    return buffer(load(w, axes, per=[], **options), per=[], read=terms.order.loops, slots=1)


def summed(terms):
    return reduce(terms, terms.order.axes[-1])


def built_for(platform):
    totals = reduce(terms := in_turns(), terms.order.axes[-1], into=Signed(32))
    y = tensor("y", Signed(32), (i.size, j.size), platform)
    rows = store(y, (i, j), buffer(totals, per=[i.by(1)], read=[j.by(1)], lanes=[j]))
    return memory_design("trial", rows, platform, bus=64, example=SIZES[1])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (
            lambda: in_turns(Share(6, 4)),
            "a power of two of pixels, from 2 up, and runs of 2 or more, and have 6 and 4",
        ),
        (lambda: in_turns(depthwise=True), "only with no `again` or `depthwise`"),
        (lambda: reduce(in_turns(), j), "term.by(1) in turns]. Reduce over term first."),
        (lambda: buffer(in_turns(), per=[], read=[]), "`buffer` needs tokens in the order of their loops"),
        (lambda: summed(in_turns(type=Float32)), "cannot take turns. Give `patches` no `share`."),
        (lambda: weights_for(t := in_turns(), t.order.axes[1:]), "only if every sum gets the same data"),
        (
            lambda: weights_for(t := in_turns(), [j], follow=t.order.loops[-1]),
            "only if its rows are all of that axis",
        ),
        (lambda: built_for(Platform("ice40", 50)), "cannot take turns on ice40 at 50 MHz"),
    ],
)
def test_mistakes_with_turns(mistake, message):
    with pytest.raises(CompileError, match=re.escape(message)):
        mistake()


@pytest.mark.parametrize(("before", "after"), [(4, 1), (1, 30), (3, 9)])
def test_the_prediction_follows_each_kernels_interval(before, after):
    platform = Platform()
    i, j = Axis("i", Register("rows", 1, 64)), Axis("j", Register("columns", 1, 64))
    x, y = tensor("x", Signed(8), (i.size, j.size), platform), tensor("y", Signed(32), (i.size,), platform)
    values = buffer(load(x, (i, j), per=[i.by(8)], lanes=8), per=[i.by(8)], read=[i.by(1), j.by(1)])
    sums = reduce(kernel(lambda v: v * v, ii=before)(values), j)
    results = buffer(kernel(lambda v: cast(v, Signed(32)), ii=after)(sums), per=[i.by(8)], read=[i.by(1)])
    design = memory_design(
        "slow", store(y, (i,), results), platform, bus=64, example={"rows": 40, "columns": 16}
    )
    result = simulate(Accelerator(design), design.job({}, {}), Options(simulator="icarus"))
    assert result.passed
    assert result.cycles == pytest.approx(result.predicted_cycles, rel=0.03)
