"""Kernels that know where packets end."""

import numpy as np
import pytest
from packet_bench import WORD, built, check, words

from tilewright import flow
from tilewright.errors import CompileError
from tilewright.hls import (
    Unsigned,
    Video,
    delay,
    design,
    emit,
    is_first,
    is_last,
    is_live,
    kernel,
    select,
    skip,
    state,
    update,
)

full = pytest.mark.full


@kernel
def marked(x):
    return 4 * x + 2 * is_first() + is_last()


@pytest.mark.parametrize(("lanes", "video"), [(3, False), pytest.param(1, False, marks=full), (2, True)])
def test_a_kernel_reads_tlast_and_tuser(lanes, video):
    x = words(2, 3, 7) if video else words(3, 7)
    expected = 4 * x
    expected[..., -1] += 1
    expected.reshape(len(x), -1)[:, 0] += 2
    check(built(marked, Video(WORD) if video else WORD, lanes=lanes), x, expected)


@kernel(afresh=True)
def running_sum(x):
    total = state(WORD.holding(-(2**20), 2**20))
    update(total, following := (total + x + delay(x, 3)).bits(0, 12))
    return following


@pytest.mark.parametrize("channels", [1, pytest.param(3, marks=full)])
def test_state_and_history_start_afresh_at_each_packet(channels):
    x = words(3, 9, channels)
    terms = x + np.pad(x, ((0, 0), (3, 0), (0, 0)))[:, :9]
    check(built(running_sum, channels=channels), x.reshape(3, -1), terms.cumsum(1).reshape(3, -1) % 4096)


@kernel(flush=2)
def smooth(x):
    return x + 2 * delay(x) + 3 * delay(x, 2)


@pytest.mark.parametrize(
    ("lanes", "length"), [(1, 5), (3, 5), *(pytest.param(n, 7, marks=full) for n in (2, 3, 4))]
)
def test_a_flush_gives_the_tail_with_no_further_input(lanes, length):
    x = words(3, length)
    check(built(smooth, lanes=lanes), x, [np.convolve(packet, [1, 2, 3]) for packet in x])


@pytest.mark.full
def test_a_flushed_filter_meets_its_own_input_again():
    x = words(2, 20)
    expected = [np.convolve(packet, [1, 2, 3])[2:] - packet for packet in x]
    accelerator = built(lambda x: skip(smooth(x), 2) - x)
    check(accelerator, x, expected)
    assert flow.model(accelerator).outputs["y"].shape > (1000,)


@pytest.mark.full
def test_a_held_input_flushes_state():
    @kernel
    def with_checksum(x):
        total, done = state(Unsigned(12)), state(Unsigned(1))
        again = is_last() & ~done
        update(done, again)
        update(total, select(done, 0, (total + x).bits(0, 12)))
        return emit(select(done, total, x), hold=again, most=2)

    x = words(9)
    check(built(with_checksum), x, [*x, x.sum() % 4096])


@kernel(lag=3, block=4)
def backwards(x):
    place, late = state(Unsigned(2)), state(Unsigned(2))
    update(place, (place + is_live()).bits(0, 2))
    update(late, (late + delay(is_live(), 3)).bits(0, 2))
    return select(late == 0, x, select(late == 1, delay(x, 2), select(late == 2, delay(x, 4), delay(x, 6))))


@pytest.mark.parametrize("stall", [0, 0.6])
def test_fillers_push_out_the_last_block_and_never_hold_a_token_up(stall):
    x = words(5, 8)
    result = check(built(backwards), x, x.reshape(5, 2, 4)[..., ::-1].reshape(5, 8), stall=stall)
    assert stall or result.cycles == result.predicted_cycles < x.size + 10


def test_results_that_depend_on_fillers_are_refused():
    leaky = kernel(lag=1, block=4)(lambda x: x + delay(x))
    with pytest.raises(CompileError, match="a block's results change with what comes before or after"):
        flow.model(built(lambda x: kernel(lag=1, block=4)(leaky.function)(x)), {"x": words(8)})


def test_a_reference_sees_each_packet_alone_or_else_all_of_them():
    @design(reference=lambda x: x - np.pad(x, (1, 0))[:-1])
    @kernel(afresh=True)
    def apart(x: WORD):
        return x - delay(x)

    @design(reference=lambda x: np.pad(x.ravel(), (1, 0))[:-1].reshape(x.shape) * (np.arange(4) == 0))
    @kernel
    def across(x: WORD):
        return select(is_first(), delay(x), 0)

    for each in (apart, across):
        built = flow.build(each).design
        job = built.job({"x": words(3, 4)}, {})
        assert built.reference(job)["y"].tolist() == built.model(job).outputs["y"].tolist()


@pytest.mark.parametrize(
    ("make", "text"),
    [
        (lambda x: kernel(lambda x: smooth(x))(x), "has afresh, flush or lag, so no kernel can call it"),
        (lambda x: kernel(flush=-1), "cannot have flush=-1"),
        (lambda x: kernel(lag=9, block=4), "1 firing to 2 blocks long"),
        (
            lambda x: kernel(afresh=True)(lambda x: emit(x, hold=x > 0, most=2))(x),
            "cannot start afresh by itself",
        ),
    ],
)
def test_mistakes(make, text):
    with pytest.raises(CompileError, match=text):
        built(make)
