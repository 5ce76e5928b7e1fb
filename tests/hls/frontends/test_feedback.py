import re

import numpy as np
import pytest
from packet_bench import WORD, built, check, words

from tilewright.errors import CompileError
from tilewright.hls import cast, feedback, gather, kernel


@kernel
def steer(x, error):
    return cast(x * error >> 9, WORD)


@kernel
def detect(y):
    return cast((y * y >> 7) + 5, WORD)


def body(x, error):
    y = steer(x, error)
    return y, detect(y)


def looped(x, initial):
    def wrap(value):
        return (value + 2048) % 4096 - 2048

    errors, y = list(initial), []
    for sample, error in zip(x, errors, strict=False):
        y.append(wrap(sample * error >> 9))
        errors.append(wrap((y[-1] ** 2 >> 7) + 5))
    return y


def closed(initial, **options):
    return built(lambda x: feedback(body, x, type=WORD, initial=initial), **options)


def test_a_loop_runs_at_full_rate_on_its_initial_tokens():
    x, initial = words(60), [512, -3, 700, 1, 9]
    check(closed(initial), x, looped(x, initial))
    result = check(closed(initial), x, looped(x, initial), stall=0)
    assert result.cycles == result.predicted_cycles < 60 + 10


@pytest.mark.full
def test_channels_and_a_longer_interval_stand_in_for_tokens():
    x = words(30, 2)
    expected = np.transpose([looped(channel, [400]) for channel in x.T])
    check(closed([400], channels=2, ii=2), x.ravel(), expected.ravel())


def test_a_loop_that_is_too_slow_is_refused_with_its_latency_and_a_fix_that_works():
    with pytest.raises(CompileError, match=r"has a latency of (\d+) cycles at 250 MHz") as error:
        closed([1])
    latency, tokens, ii = map(
        int, re.search(r"of (\d+) cyc.*it (\d+) initial.*ii=(\d+)", str(error.value), re.S).groups()
    )
    assert tokens >= latency == ii > 1
    closed([1] * tokens), closed([1], ii=ii)
    with pytest.raises(CompileError):
        closed([1] * (tokens - 1))


@pytest.mark.parametrize(
    ("body", "initial", "text"),
    [
        (lambda x, back: x, [0], "must return its output, and then what goes round"),
        (lambda x, back: (x, gather(x, 2)), [0], "a kernel sees only one token"),
        (lambda x, back: (x, x + back), [0], "so it would lose bits"),
        (body, [], "a list of one or more initial tokens"),
    ],
)
def test_mistakes(body, initial, text):
    with pytest.raises(CompileError, match=text):
        built(lambda x: feedback(body, x, type=WORD, initial=initial))
