"""Neither lanes nor the lengths of packets change a result."""

import numpy as np
import pytest
from packet_bench import WORD, built, check, sent, words
from scipy import signal

from tilewright import flow
from tilewright.generators.farrow.reference import fractional_delay
from tilewright.generators.farrow.taps import DEFAULT_TAPS
from tilewright.hls import (
    Float32,
    Register,
    Signed,
    Video,
    cast,
    delay,
    downsample,
    gather,
    is_first,
    is_last,
    kernel,
    pingpong,
    position,
    reduce,
    scatter,
    state,
    update,
)
from tilewright.hls.library.dsp import cic, fir, nco
from tilewright.sim import Illegal, Options, simulate_jobs

LENGTHS = [3, 9, 1, 1, 2, 8, 5, 4, 13, 1, 6, 7]
X = words(sum(LENGTHS))
ENDS = np.cumsum(LENGTHS)
PACKETS = np.split(X, ENDS[:-1])
GAIN = Register("gain", 1, 7, 2)


def cut(values, ends=ENDS):
    return [part.tolist() for part in np.split(np.asarray(values), ends) if len(part)]


def later(x, count):
    return np.concatenate([np.zeros(count, int), x])[: len(x)]


def test_a_filter_of_two_lanes_keeps_its_history_across_a_partial_beat():
    accelerator = flow.build("fir", {"taps": [1, 1], "lanes": 2})
    check(accelerator, np.array([[10, 20, 30], [40, 50, 60]]), [[10, 30, 50], [70, 90, 110]])


@pytest.mark.parametrize(
    ("up", "down", "lanes"),
    [(1, 4, 1), (1, 1, 3), (1, 2, 4), (1, 3, 2), (3, 2, 1), (2, 3, 4), (3, 2, 2), (2, 1, 2)],
)
def test_each_output_of_a_filter_leaves_in_the_packet_of_its_newest_sample(up, down, lanes):
    taps = [3, -1, 4, 1, -5, 9, 2]
    accelerator = flow.build("fir", {"taps": taps, "up": up, "down": down, "lanes": lanes})
    y, ends = signal.upfirdn(taps, X, up, down).astype(int), -(-ENDS * up // down)
    assert sent(accelerator, PACKETS) == cut(y[: ends[-1]], ends)
    result = check(accelerator, X[:23], y[: -(-23 * up // down)], stall=0)
    assert result.cycles == pytest.approx(result.predicted_cycles, abs=3)


def test_the_farrow_filter_of_three_lanes():
    x, u = words(len(X), 2, bits=15), words(len(X), bits=14)
    given = sent(flow.build("farrow", {"lanes": 3}), cut(x), others={"delay": cut(u)})
    assert given == cut(fractional_delay(x, u, DEFAULT_TAPS).ravel(), 2 * ENDS)


@kernel
def remembering(x):
    return delay(x * x, 2) + delay(x, 37) + position(5) + 9 * delay(is_last()) + 17 * delay(is_first(), 3)


def remembered(x, ends):
    last = np.isin(np.arange(len(x)) + 1, ends).astype(int)
    first = np.roll(last, 1)
    return later(x * x, 2) + later(x, 37) + np.arange(len(x)) % 5 + 9 * later(last, 1) + 17 * later(first, 3)


@pytest.mark.parametrize(("lanes", "ii"), [(2, 1), (3, 2), (4, 1)])
def test_any_history_runs_on_across_partial_beats(lanes, ii):
    accelerator = built(remembering, lanes=lanes, ii=ii)
    assert sent(accelerator, PACKETS) == cut(remembered(X, ENDS))
    y = remembered(X[:55], np.arange(11, 56, 11))
    result = check(accelerator, X[:55].reshape(5, 11), y.reshape(5, 11), stall=0)
    assert result.cycles == pytest.approx(result.predicted_cycles, abs=4 * ii - 3)


def test_history_runs_on_across_lines_of_video():
    x = words(2, 3, 5)
    accelerator = built(kernel(lambda x: delay(x * x, 2)), Video(WORD), lanes=2)
    check(accelerator, x, later(x.ravel() ** 2, 2).reshape(x.shape))


@pytest.mark.parametrize("channels", [2, 6])
def test_channels_keep_their_state_when_a_packet_ends_among_them(channels):
    @kernel
    def total(x):
        kept = state(Signed(20))
        update(kept, following := cast(kept + x, Signed(20)))
        return following

    expected = X.reshape(-1, channels).cumsum(0).ravel()
    assert sent(built(total, lanes=2, channels=channels), PACKETS) == cut(expected)


def test_history_has_the_register_of_its_own_packet():
    accelerator = built(kernel(lambda x, gain=GAIN: delay(x * gain)), lanes=4)
    given = sent(accelerator, [[1, 2, 3], {"gain": 5}, [4, 5], {"gain": 7}, [6, 7]])
    assert given == [[0, 2, 4], [6, 20], [25, 42]]


def test_a_branch_beside_shifted_beats_has_room_to_wait():
    accelerator = built(lambda x: x + delay(x ^ 1) + fir(x, [1, 0, 0, 2]), lanes=4)
    assert sent(accelerator, PACKETS) == cut(X + later(X ^ 1, 1) + X + 2 * later(X, 3))


@pytest.mark.parametrize("channels", [1, 2])
def test_a_comb_decimator_counts_on_across_packets(channels):
    accelerator = built(lambda x: cic(x, down=4, stages=1), channels=channels)
    y = signal.upfirdn([1] * 4, X.reshape(-1, channels), 1, 4, axis=0).astype(int)
    kept = np.cumsum(np.arange(len(X)) // channels % 4 == 0)
    assert sent(accelerator, PACKETS) == cut(y.ravel()[: kept[-1]], kept[ENDS - 1])


@pytest.mark.parametrize(
    ("factor", "phase", "lanes", "channels"),
    [(4, 2, 1, 1), (3, 0, 2, 1), (4, 3, 2, 1), (2, 1, 4, 1), (3, 1, 2, 2), (2, 0, 2, 3)],
)
def test_downsampling_keeps_the_same_tokens_of_each_packet(factor, phase, lanes, channels):
    accelerator = built(lambda x: downsample(x, factor, phase), lanes=lanes, channels=channels)
    kept = [p[np.arange(len(p)) // channels % factor == phase].tolist() for p in PACKETS]
    assert sent(accelerator, PACKETS) == [packet for packet in kept if packet]
    check(accelerator, np.stack([PACKETS[8]] * 2), [kept[8]] * 2)


@pytest.mark.parametrize("op", ["sum", "min"])
def test_a_partial_beat_ends_a_reduction(op):
    expected = [[int(getattr(p[n : n + 6], op)()) for n in range(0, len(p), 6)] for p in PACKETS]
    assert sent(built(lambda x: reduce(x, 6, op=op), lanes=3), PACKETS) == expected


def test_floats_add_in_the_same_order_in_three_lanes():
    x = np.float32([1, 0, 2**24, -(2**24), 0, 0, 5])
    assert flow.model(built(lambda x: reduce(x, 6), Float32, lanes=3), {"x": x}).outputs["y"].tolist() == [
        1,
        5,
    ]


@pytest.mark.parametrize("lanes", [2, 8])
def test_the_last_token_fills_a_partial_group_in_any_lanes(lanes):
    expected = [np.pad(p, (0, -len(p) % 4), "edge").tolist() for p in PACKETS]
    assert sent(built(lambda x: gather(x, 4, partial=True), lanes=lanes), PACKETS) == expected


def test_an_oscillator_keeps_its_phase_across_partial_beats_and_new_steps():
    step = Register("step", 0, (1 << 32) - 1, 1 << 30)
    packets = [[0] * 3, [0] * 2, {"step": 1 << 31}, [0] * 5]
    given = sent(built(lambda x: nco(x, step, bits=8, table_bits=4), lanes=4), packets)
    turns = np.array([0, 1, 2, 3, 4, 5, 7, 9, 11, 13]) / 4
    ideal = 127 * np.stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)], -1)
    assert given == cut(ideal.round().astype(int).ravel(), [6, 10])


@pytest.mark.parametrize("lanes", [1, 2, 8])
def test_a_group_runs_on_into_the_next_packet_and_is_counted(lanes):
    def swapped(x):
        return x * GAIN + scatter(kernel(lambda group: group[::-1])(gather(x, 4)), lanes=lanes)

    given, counts = sent(built(swapped, lanes=lanes), PACKETS, reads=["ragged_packets"])
    assert given == cut(2 * X + X.reshape(-1, 4)[:, ::-1].ravel(), ENDS[ENDS % 4 == 0])
    assert counts == [np.count_nonzero(ENDS % 4)]


@pytest.mark.parametrize("lanes", [1, 2])
def test_new_settings_wait_for_the_end_of_a_group(lanes):
    accelerator = built(lambda x: x * GAIN + pingpong(x, (2, 2), axes=(1, 0)), lanes=lanes)
    assert sent(accelerator, [[1, 2, 3], {"gain": 5}, [4], [1, 1, 1, 1]]) == [[3, 7, 8, 12], [6, 6, 6, 6]]


def test_blocks_of_a_pingpong_run_on_across_partial_beats():
    given = sent(built(lambda x: pingpong(x, (2, 2), axes=(1, 0)), lanes=4), PACKETS)
    assert given == cut(X.reshape(-1, 2, 2).swapaxes(1, 2).ravel(), ENDS[ENDS % 4 == 0])


def test_a_decimator_of_several_channels_runs_on_across_packets():
    accelerator = flow.build("fir", {"taps": [1, 2, 3], "down": 2, "channels": 3})
    y = signal.upfirdn([1, 2, 3], X.reshape(-1, 3), 1, 2, axis=0).astype(int).ravel()[: len(X) // 2]
    assert sent(accelerator, PACKETS) == cut(y, ENDS[ENDS % 6 == 0] // 2)


def test_inputs_whose_partial_beats_differ_are_counted():
    accelerator = built(lambda x, u: x * GAIN + u, inputs="xu", lanes=2)
    _, counts = sent(accelerator, [[1, 2, 3]], others={"u": [[1, 2, 3, 4]]}, reads=["ragged_packets"])
    assert counts == [1]


def test_with_dma_the_hardware_refuses_packets_that_would_give_unequal_outputs():
    accelerator = flow.build("fir", {"taps": [1, 1], "down": 2, "lanes": 4, "dma": True, "max_packets": 2})
    good = accelerator.job({"x": X[:12].reshape(2, 6)}, {})
    jobs = [good, Illegal(good, {"tokens": 5}), accelerator.job({"x": X[:5]}, {})]
    results = simulate_jobs(accelerator, jobs, Options(simulator="icarus"))
    assert [(result.problems, result.status) for result in results] == [([], 0), ([], 2), ([], 0)]
