import re

import numpy as np
import pytest
from kernel_bench import full_range

from tilewright import flow
from tilewright.errors import InputError
from tilewright.generators.dft.datapath import SAMPLE
from tilewright.generators.dft.parameters import Parameters

ARCHITECTURES = ["folded", "mac_array"]


def data(n, transforms):
    """Full-range transforms, quieter ones that do not saturate, and the one of the greatest sum."""
    x = full_range(SAMPLE[n], transforms)
    x[::2] >>= n.bit_length()
    x[-1] = -32768
    return {"x": x}


def check(parameters, transforms=9, **options):
    inputs = data(parameters.get("n", 16), transforms)
    result = flow.sim(flow.build("dft", parameters), inputs, **{"simulator": "icarus", **options})
    assert result.passed, (result.examples, result.faults)
    assert result.checked_against == "reference"
    return result


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize(
    "parameters",
    [
        {"n": 2},
        {"n": 7, "inverse": True},
        {"n": 12, "ssr": 3, "shift": 2, "out_bits": 20, "multipliers": "dsp"},
        pytest.param({"n": 16}, marks=pytest.mark.full),
        {"n": 5, "ssr": 1},
        pytest.param({"n": 30}, marks=pytest.mark.full),
    ],
    ids=str,
)
def test_exact_under_stalls(arch, parameters):
    check({"arch": arch, **parameters}, stall=0.4)


@pytest.mark.full
@pytest.mark.parametrize(
    ("arch", "n"),
    [
        ("mac_array", 64),
        ("mac_array", 70),
        ("folded", 64),
        pytest.param("folded", 70, marks=pytest.mark.soak),
    ],
)
def test_large_sizes_are_exact(arch, n):
    check({"arch": arch, "n": n, "shift": 3}, stall=0.2)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_sixteen_points_take_two_clocks(arch):
    result = check({"arch": arch, "out_bits": 24}, transforms=24)
    assert result.cycles == result.predicted_cycles <= 2 * 24 + 20


@pytest.mark.parametrize("inverse", [False, True])
def test_within_one_lsb_of_the_fft(inverse):
    x = np.rint(np.random.default_rng(0).normal(0, 1300, (2000, 16, 2))).astype(int)
    y = flow.model(flow.build("dft", {"inverse": inverse}), {"x": x}).outputs["y"]
    exact = np.fft.ifft(x @ [1, 1j], norm="forward") if inverse else np.fft.fft(x @ [1, 1j])
    assert np.abs(y - np.stack([exact.real, exact.imag], axis=-1)).max() <= 1


@pytest.mark.parametrize(("ssr", "multipliers"), [(16, 24), (8, 12), (2, 3)])
def test_the_compiler_folds_sixteen_points_into_24_products_and_shares_them(ssr, multipliers):
    (kernel,) = flow.build("dft", {"ssr": ssr, "arch": "folded", "multipliers": "dsp"}).design.report()[
        "kernels"
    ]
    assert (kernel["operators"]["multiply"], kernel["operators"]["add"]) == (multipliers, 144)


def test_the_mac_array_is_sixteen_copies_of_one_tile():
    verilog = flow.build("dft", {"arch": "mac_array"}).verilog
    assert re.findall(r"^module (\w*tile\w*)", verilog, re.MULTILINE) == ["dft_tile"]
    assert verilog.count("  dft_tile ") == 16


def test_auto_takes_the_smaller_architecture():
    assert flow.build("dft").design.macs is None
    assert flow.build("dft", {"n": 23, "ssr": 1}).design.macs == 23


def test_rates():
    assert [Parameters(n=n).ssr for n in (2, 3, 7, 11, 12, 16, 70)] == [8, 6, 7, 1, 6, 8, 7]
    with pytest.raises(InputError, match="ssr must divide n = 16 or be a multiple of it, such as 4, not 5"):
        flow.build("dft", {"ssr": 5})


@pytest.mark.full
@pytest.mark.parametrize(("multipliers", "luts", "dsps"), [("logic", 7000, 0), ("dsp", 5000, 24)])
def test_area_at_a_transform_a_clock(multipliers, luts, dsps):
    area = flow.synth(flow.build("dft", {"arch": "folded", "ssr": 16, "multipliers": multipliers}))
    assert area.luts <= luts
    assert area.dsps == dsps
