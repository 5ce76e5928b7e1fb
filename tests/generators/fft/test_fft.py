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


@pytest.mark.parametrize(
    ("parameters", "sizes"),
    [
        ({"n": 64, "min_n": 8, "out_bits": 24}, [3, 6, 4, 5, 3]),
        ({"n": 128, "min_n": 16, "shift": 4, "out_bits": 21, "order": "bit_reversed"}, [7, 4, 6, 5]),
        ({"n": 64, "min_n": 8, "scaling": [1, 2, 1]}, [6, 3, 5, 4]),
        pytest.param(
            {"n": 4096, "min_n": 64, "shift": 6, "out_bits": 23}, [6, 12, 7, 11, 8, 10, 9], marks=full
        ),
    ],
)
def test_one_build_changes_its_size_and_direction_between_packets(parameters, sizes):
    built = flow.build("fft", parameters | {"reversible": True})
    cases = [
        (noise(2 << size) >> 3 * ("scaling" in parameters), size, n % 2)
        for n, size in enumerate(2 * sizes + sizes[:1])
    ]
    jobs = [built.job({"x": x}, {"log2_n": size, "inverse": back}) for x, size, back in cases]
    options = Options(simulator="verilator" if parameters["n"] > 1000 else "icarus", stall=0.3)
    for (x, size, back), result in zip(cases, simulate_jobs(built, jobs, options), strict=True):
        assert (result.passed, result.problems, result.checked_against) == (True, [], "reference")
        z, y = (array.reshape(2, -1, 2) @ [1, 1j] for array in (x, result.outputs["y"]))
        exact = (np.fft.ifft(z) * 2**size if back else np.fft.fft(z)) / 2 ** parameters.get(
            "shift", sum(parameters.get("scaling", []))
        )
        y = y[:, reference.bit_reversal(1 << size)] if "order" in parameters else y
        assert np.linalg.norm(y - exact) < 1.5 * y.size**0.5 + 1e-5 * np.linalg.norm(exact)


def test_the_size_follows_from_the_array_and_a_small_one_is_as_quick_as_a_small_build():
    x = noise(4, 16)
    variable, fixed = check({"n": 256, "min_n": 16, "out_bits": 24}, x), check({"n": 16, "out_bits": 24}, x)
    assert variable.outputs["y"].tolist() == fixed.outputs["y"].tolist()
    assert variable.cycles < fixed.cycles + 32


def test_a_run_time_size_counts_a_packet_that_ends_within_a_transform():
    built = flow.build("fft", {"n": 32, "min_n": 8, "out_bits": 24})
    good = built.job({"x": noise(16)}, {"log2_n": 3})
    cut = Misframed(good, {"x": [10], "y": [15]}, {"x": 11})
    results = simulate_jobs(built, [cut, good], Options(simulator="icarus"))
    assert (results[1].problems, results[1].counters["ragged_packets"]) == ([], 1)


@full
def test_sizes_and_directions_at_run_time_cost_a_quarter_at_most():
    fixed = {"n": 4096, "shift": 6, "out_bits": 23}
    luts = [
        flow.synth(flow.build("fft", fixed | more)).luts for more in ({}, {"min_n": 64, "reversible": True})
    ]
    assert luts[1] <= 1.25 * luts[0]
