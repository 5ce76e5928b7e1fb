"""Each node's Verilog against NumPy, in the cases that random graphs do not reach."""

import numpy as np
import pytest
from amaranth.hdl import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from kernel_bench import full_range
from random_graphs import windows

from tilewright import flow
from tilewright.hdl.streams import Pipe, Stage
from tilewright.hls import (
    Complex,
    Register,
    Signed,
    Unsigned,
    Video,
    custom,
    delay,
    design,
    gather,
    kernel,
    pingpong,
    reduce,
    register,
    repeat,
    scatter,
    window,
)
from tilewright.sim import Options, simulate_jobs

WORD = Signed(12)


def check(generator, jobs=({},), **parameters):
    """Each job is a dict of input shapes and register values."""
    accelerator, rng = flow.build(generator, parameters), np.random.default_rng(0)
    ports = {port.name: port.type for port in accelerator.design.inputs}
    planned = [
        accelerator.design.job(
            {
                k: rng.integers(ports[k].low, ports[k].high, v, endpoint=True)
                for k, v in job.items()
                if k in ports
            },
            {k: v for k, v in job.items() if k not in ports},
        )
        for job in jobs
    ]
    for stall in (0.5, 0):
        results = simulate_jobs(accelerator, planned, Options(simulator="icarus", stall=stall))
        assert [(r.passed, r.problems, r.checked_against) for r in results] == [
            (True, [], "reference")
        ] * len(jobs)
    for result in results:
        # The first frame after a register is written also waits for the values derived from it.
        assert result.cycles == pytest.approx(result.predicted_cycles, rel=0.03, abs=20)
    return results


@pytest.mark.parametrize("lanes", [1, 3])
def test_windows_on_frames_of_any_size_one_after_another(lanes):
    @design(reference=lambda x: windows(x, (3, 5), (1, 1, 2, 2), (1, 1), -7))
    def patches(x: Video(WORD, 70, 9)):
        return window(x, (3, 5), fill=-7)

    check(
        patches,
        [{"x": shape} for shape in [(1, 1), (2, 9, 70), (7, 1), (3, 1, 4), (4, 2), (2, 3, 7)]],
        lanes=lanes,
    )


@pytest.mark.parametrize(("size", "gap"), [(3, 1), pytest.param(5, 20 + 2, marks=pytest.mark.full)])
def test_a_window_takes_the_next_frame_while_it_flushes(size, gap):
    @design(reference=lambda x: windows(x, (size, size), (size // 2,) * 4, (1, 1), 0))
    def patches(x: Video(WORD, 20)):
        return window(x, size)

    built = flow.build(patches)
    jobs = [built.job({"x": full_range(WORD[4, 20], frames, 0)}, {}) for frames in (1, 3)]
    one, three = simulate_jobs(built, jobs, Options(simulator="icarus"))
    assert (three.problems, three.cycles - one.cycles) == ([], 2 * (4 * 20 + gap))


def test_a_strided_window_on_odd_and_even_frames():
    @design(reference=lambda x: windows(x, (3, 2), (1, 0, 0, 0), (2, 3), 0))
    def patches(x: Video(WORD, 20)):
        return window(x, (3, 2), stride=(2, 3), padding=(1, 0, 0, 0))

    check(patches, [{"x": (2, height, width)} for height, width in [(2, 2), (5, 7), (6, 8), (7, 20)]])


@pytest.mark.parametrize(("lanes", "out"), [(1, 1), (2, 4), (8, 2), (8, 8)])
def test_gather_and_scatter_at_any_lanes_with_a_partial_last_beat(lanes, out):
    @kernel
    def turn(four):
        return four[[1, 2, 3, 0]]

    @design(reference=lambda x: np.roll(x.reshape(-1, 4, 2), -1, axis=1))
    def rotate(x: Complex[WORD]):
        return scatter(turn(gather(x, 4)), lanes=out)

    check(rotate, [{"x": (3, 12, 2)}, {"x": (4, 2)}], lanes=lanes)


def test_repeat_with_lanes():
    @design(reference=lambda x: x.repeat(3))
    def hold(x: WORD):
        return repeat(x, 3)

    check(hold, [{"x": (2, 7)}], lanes=2)


def test_reduce_by_a_register_with_a_short_last_group():
    count = Register("count", 1, 100, 4)

    @design(reference=lambda x, count: np.array([x[n : n + count].sum() for n in range(0, len(x), count)]))
    def integrate(x: WORD):
        return reduce(x, count)

    check(integrate, [{"x": (2, 250), "count": n} for n in (100, 1, 7)])
    lowest = flow.sim(integrate, {"x": np.full(100, -2048)}, {"count": 100}, simulator="icarus")
    assert lowest.outputs["y"].tolist() == [-204_800]


def test_pingpong_reverses_bits_and_repeats_with_no_gap():
    @design(reference=lambda x: np.tile(x.reshape(-1, 8)[:, [0, 4, 2, 6, 1, 5, 3, 7]], 2))
    def shuffle(x: WORD):
        return pingpong(x, (2, 2, 2), axes=(2, 1, 0), times=2)

    (result,) = check(shuffle, [{"x": (2, 80)}])
    assert result.cycles < 320 + 16


def test_inputs_at_different_rates_get_lengths_that_balance():
    @design(reference=lambda x, gain: x * gain.repeat(5))
    def scale(x: WORD, gain: Unsigned(4)):
        return x * repeat(gain, 5)

    check(scale, [{}, {"gain": (3,)}])


TAPS = register("taps", Signed(8, 7)[3], [0.5, -0.25, 0.125])


@pytest.mark.parametrize("lanes", [1, 2])
def test_history_crosses_packets(lanes):
    @design(reference=lambda x, taps: np.convolve(x, taps)[: len(x)])
    @kernel
    def fir(x: WORD, taps=TAPS):
        return taps @ [delay(x, k) for k in range(3)]

    check(fir, [{"x": (3, 6), "taps_1": -128}], lanes=lanes)
    check(fir, [{"x": (3, 5)}], lanes=lanes)


def test_two_inputs_and_a_register_that_changes_between_packets():
    offset = Register("offset", -5, 5)

    @design(reference=lambda a, b, offset: (a + a - b + offset, a))
    def pair(a: WORD, b: WORD, unused: WORD):
        return a + a - b + offset, a

    check(pair, [{"a": (2, 20), "offset": n} for n in (-5, 3)])


class SortPair(wiring.Component):
    """Takes two bytes, and gives the smaller and then the larger."""

    i: In(stream.Signature(8))
    o: Out(stream.Signature(8))

    def elaborate(self, platform):
        m = Module()
        first, second, state = Signal(8), Signal(8), Signal(2)
        m.d.comb += [self.i.ready.eq(~state[1]), self.o.valid.eq(state[1]), self.o.payload.eq(first)]
        with m.If((self.i.valid & self.i.ready) | (self.o.valid & self.o.ready)):
            m.d.sync += state.eq(state + 1)
            with m.If(state[1]):
                m.d.sync += first.eq(second)
            with m.Elif((state == 0) | (self.i.payload < first)):
                m.d.sync += [first.eq(self.i.payload), second.eq(first)]
            with m.Else():
                m.d.sync += second.eq(self.i.payload)
        return m


def test_a_custom_node_beside_a_skip_path():
    @design(reference=lambda x: np.sort(x.reshape(-1, 2)).reshape(x.shape) - x)
    def moved(x: Video(Unsigned(8))):
        return custom(x, SortPair, lambda pairs: np.sort(pairs, axis=1), consume=2, produce=2) - x

    check(moved, [{"x": (2, 5, 40)}])


class Stages(Pipe):
    def __init__(self, count):
        self.count = count
        super().__init__(WORD.width)

    def elaborate(self, platform):
        m, port = Module(), wiring.flipped(self.i)
        for stage in [Stage(WORD.width) for _ in range(self.count)]:
            m.submodules += stage
            wiring.connect(m, port, stage.i)
            port = stage.o
        wiring.connect(m, port, wiring.flipped(self.o))
        return m


@pytest.mark.parametrize("latency", [1, 2, 3])
def test_a_pipelined_custom_node_takes_a_token_a_clock(latency):
    @design(reference=lambda x: 2 * x)
    def twice(x: WORD):
        return custom(x, lambda: Stages(latency), lambda tokens: tokens, latency=latency, interval=1) + x

    result = flow.sim(twice, {"x": full_range(WORD, 300)}, simulator="icarus")
    assert result.passed and result.cycles == result.predicted_cycles == 303 + latency


def test_registers_may_be_written_once_a_frames_second_beat_is_taken():
    @design(reference=lambda x, lift: x.T[None, :, :, None] + lift)
    def top_row(x: Video(Unsigned(8), 100), lift=Register("lift", 0, 9)):  # noqa: B008
        # Long after its only row has left, the window still flushes, and the next frame's first beat waits.
        return window(x, (5, 1), stride=(9, 1), padding=(0, 4, 0, 0)) + lift

    built = flow.build(top_row)
    jobs = [built.job({"x": full_range(Unsigned(8)[100], 5, lift)}, {"lift": lift}) for lift in range(3)]
    results = simulate_jobs(built, jobs, Options(simulator="icarus", write_ahead=True))
    assert [(result.passed, result.problems) for result in results] == [(True, [])] * 3
