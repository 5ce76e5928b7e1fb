import re

import numpy as np
import pytest

from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.hls import (
    Complex,
    Platform,
    Signed,
    Unsigned,
    cast,
    delay,
    design,
    emit,
    fifo,
    kernel,
    maximum,
    reduce,
    select,
    state,
    update,
)
from tilewright.hls.kernel import compile_kernel

WORD = Signed(16)


def exact(design, parameters=None, inputs=None):
    accelerator = flow.build(design, parameters)
    for stall in (0.5, 0):
        result = flow.sim(accelerator, inputs, simulator="icarus", stall=stall)
        assert (result.passed, result.problems, result.checked_against) == (True, [], "reference")
    return result


@kernel
def power(x: WORD):
    kept = state(WORD, 1)
    squared = cast(kept * kept, WORD)
    update(kept, cast(squared * x + 1, WORD))
    return x * x + kept


def test_the_interval_follows_the_clock_and_names_only_the_loop():
    def report(clock, **options):
        return compile_kernel(power.trace(), Platform("ecp5", clock), **options).report()

    assert (report(30)["ii"], report(30)["recurrence"]) == (1, [])
    fast = report(140)
    assert fast["ii"] == 3
    assert [at["source"][:8] for at in fast["recurrence"]] == ["kept = s", "squared ", "update(k"]
    assert (report(140, channels=2)["ii"], report(140, channels=4)["ii"]) == (2, 1)


def test_a_running_maximum_with_a_channel_in_each_lane():
    @design(reference=lambda x: np.maximum.accumulate(np.maximum(x, -100)))
    @kernel
    def peak(x: WORD):
        largest = state(WORD, -100)
        update(largest, new := maximum(largest, x))
        return new

    assert exact(peak, {"lanes": 2, "channels": 4}).cycles < 1024 + 8
    with pytest.raises(CompileError, match="give each lane channels of its own: channels=4"):
        flow.build(peak, {"lanes": 4})


def test_complex_array_state():
    @design(reference=lambda x: (np.cumsum(x, axis=0) + [3, -4] + 2**19) % 2**20 - 2**19)
    @kernel
    def integrate(x: Complex[WORD][2]):
        total = state(Complex[Signed(20)][2], 3 - 4j)
        update(total, new := cast(total + x, Signed(20)))
        return new

    exact(integrate)


@kernel
def positives(x):
    return emit(x, when=x > 0)


@pytest.mark.parametrize("tail", [[5], [5, -1], [5, -1, -1, -1]])
def test_the_last_token_given_ends_the_packet(tail):
    @design(reference=lambda x: [sum(x[x > 0][n : n + 3]) for n in range(0, sum(x > 0), 3)])
    def sums(x: WORD):
        return reduce(positives(x), 3)

    result = exact(sums, None, {"x": np.array([*np.random.default_rng(0).integers(-9, 9, 100), *tail])})
    assert result.cycles <= result.predicted_cycles


def run_lengths(most):
    @design(reference=lambda x, count: np.repeat(x - np.append(0, x[:-1]), count + 1))
    @kernel
    def expand(x: WORD, count: Unsigned(2)):
        done = state(Unsigned(2))
        again = done != count
        update(done, select(again, (done + 1).bits(0, 2), 0))
        return emit(x - delay(x), hold=again, most=most)

    return expand


@pytest.mark.parametrize("parameters", [{}, {"ii": 3}, {"dma": True}], ids=str)
def test_a_held_input_fires_again_and_history_waits(parameters):
    result = exact(run_lengths(4), parameters, {"count": np.arange(60) % 4})
    assert len(result.outputs["y"]) == 150
    assert 150 * parameters.get("ii", 1) <= result.cycles <= result.predicted_cycles


def test_holding_for_longer_than_declared_is_reported():
    with pytest.raises(InputError, match="more than the 3 firings that `most` allows"):
        flow.model(run_lengths(3))


def test_a_free_rate_beside_its_own_fork_needs_a_depth():
    @kernel
    def negatives(x):
        return emit(x, when=x < 0)

    @design(reference=lambda x: x[x > 0] + x[x < 0])
    def pairs(x: WORD, depth=0):
        return (fifo(positives(x), depth) if depth else positives(x)) + negatives(x)

    with pytest.raises(CompileError, match=r"meets its own fork again in op_add.*Put fifo\(stream, depth\)"):
        flow.build(pairs)
    exact(pairs, {"depth": 10}, {"x": np.tile([*range(1, 7), *range(-60, -54)], 5)})
    with pytest.raises(InputError, match="do not balance"):
        flow.model(flow.build(pairs, {"depth": 10}), {"x": np.array([1, 2, -3])})


def forgotten(x):
    return x + state(WORD)


def overflowing(x):
    update(total := state(WORD), total + x)
    return total


def twice(x):
    update(total := state(WORD), x)
    update(total, -x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (forgotten, "never updated.\n    return x + state(WORD)"),
        (overflowing, "The new state needs Signed(17), so it would lose bits"),
        (twice, "updated twice"),
        (lambda x: update(x, x), "needs what state() gave"),
        (lambda x: emit(x, hold=x > 0), "`hold` goes with `most`"),
        (lambda x: emit(x, hold=delay(x) > 0, most=2), "Keep the value in a state()."),
        (lambda x: positives(x) + 1, "Call it on a stream."),
    ],
)
def test_mistakes(function, message):
    with pytest.raises(CompileError, match=re.escape(message)):
        kernel(function).trace({"x": WORD})
