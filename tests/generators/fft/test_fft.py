import numpy as np
import pytest
from small_jobs import assert_passed

from tilewright import flow
from tilewright.errors import InputError
from tilewright.generators.fft import reference
from tilewright.sim import Misframed, Options, simulate_jobs

full = pytest.mark.full


def noise(*shape):
    return np.random.default_rng(0).integers(-(2**15), 2**15, (*shape, 2))


def check(parameters, x, simulator="icarus", target="xcup", **options):
    result = flow.sim(flow.build("fft", parameters, target=target), {"x": x}, simulator=simulator, **options)
    assert (result.passed, result.problems, result.checked_against) == (True, [], "reference")
    return result


@pytest.mark.parametrize("n", [8, 16, 32, 1024, 65536])
@pytest.mark.parametrize("inverse", [False, True])
def test_the_reference_is_the_transform(n, inverse):
    x, shift = noise(2, n), n.bit_length() // 2
    y = reference.fft(x, inverse=inverse, shift=shift, out_bits=22)[0] @ [1, 1j]
    exact = (np.fft.ifft(x @ [1, 1j]) * n if inverse else np.fft.fft(x @ [1, 1j])) / 2**shift
    assert np.linalg.norm(y - exact) < 10 ** (-88 / 20) * np.linalg.norm(exact)


@pytest.mark.parametrize(
    "parameters",
    [
        {"n": 32, "out_bits": 22},
        {"n": 16, "ssr": 4, "inverse": True, "shift": 2},
        *(
            pytest.param(case, marks=full)
            for case in [
                {"n": 8, "ssr": 8, "shift": 23},
                {"n": 64, "ssr": 2, "order": "bit_reversed", "guard_bits": 0, "shift": 6, "out_bits": 9},
                {"n": 128, "ssr": 8, "out_bits": 40, "guard_bits": 8},
                {"n": 32, "ssr": 2, "scaling": [1, 2, 0], "multipliers": "logic"},
            ]
        ),
    ],
    ids=str,
)
def test_exact_under_stalls_on_noise_and_on_the_loudest_tones(parameters):
    n = parameters["n"]
    tones = np.exp(2j * np.pi * np.outer([0, 1, n // 8, n // 2], np.arange(n)) / n + 0.1j)
    square = np.where(np.stack([tones.real, tones.imag], -1) < 0, 32767, -32768)
    result = check(parameters, np.concatenate([noise(2, n), square]), stall=0.4)
    assert {clip.overflow for clip in result.clips} <= {"saturate"}


def test_a_tlast_on_every_frame_costs_no_cycle_and_the_last_frame_comes_out():
    result = check({"n": 16, "shift": 4}, noise(8, 1, 16))
    assert result.cycles == result.predicted_cycles < (8 + 2) * 16 + 20


@pytest.mark.full
def test_a_tlast_within_a_transform_ends_it_and_the_next_packet_is_right():
    accelerator, x = flow.build("fft", {"n": 8, "shift": 3}), noise(2, 8)
    x[1, 3:] = x[1, 2]
    cut = Misframed(accelerator.job({"x": x}, {}), {"x": [10]}, {"x": 11})
    assert_passed(
        simulate_jobs(
            accelerator, [cut, accelerator.job({"x": noise(2, 8)}, {})], Options(simulator="icarus")
        )
    )


@pytest.mark.full
def test_a_scaling_schedule_counts_the_bins_that_overflow():
    x = noise(3, 16) >> 3
    assert check({"n": 16, "scaling": [1, 1]}, x).counters["overflows"] == 0
    x[1, ::4] = 32767
    result = check({"n": 16, "scaling": [1, 1]}, x)
    wrong = np.abs(result.outputs["y"] @ [1, 1j] - np.fft.fft(x @ [1, 1j]) / 4) > 4
    assert result.counters["overflows"] == wrong.sum() == 4


@full
@pytest.mark.parametrize(
    ("n", "ssr", "target"), [(1024, 1, "xcup"), (1024, 8, "ecp5"), (4096, 2, "xc7"), (8192, 4, "xcup")]
)
def test_long_transforms(n, ssr, target):
    check({"n": n, "ssr": ssr, "shift": 5, "out_bits": 22}, noise(2, n), "verilator", target, stall=0.1)


@full
def test_the_firmware_gets_the_same_bins():
    assert flow.soc(
        flow.build("fft", {"n": 32, "shift": 2, "inverse": True}, dma=True), {"x": noise(2, 32)}
    ).passed


@pytest.mark.parametrize(
    ("parameters", "text"),
    [
        ({"n": 1000}, "power of two, such as 512"),
        ({"n": 32, "scaling": [2, 2]}, r"such as \[2,2,1\] for n = 32"),
        ({"n": 16, "scaling": [2, 2], "shift": 3}, "leave shift out"),
    ],
)
def test_bad_parameters(parameters, text):
    with pytest.raises(InputError, match=text):
        flow.build("fft", parameters)
