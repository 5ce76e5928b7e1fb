"""The netlist that Yosys maps to a device's cells gives the same outputs as NumPy, on the same bench."""

import re

import numpy as np
import pytest
from shipped import SMALL
from small_jobs import assert_passed, native, small_job

from tilewright import flow
from tilewright.hls import Signed, cast, delay, design, kernel, procedure
from tilewright.hls.targets import TARGETS
from tilewright.sim import Options, simulate
from tilewright.toolchain import require

pytestmark = pytest.mark.full

# Yosys has a model of every iCE40 cell. Of AMD's it lacks block RAM and the DSP48E2, and of the ECP5's the multiplier.
MODELS = {"ice40": "ice40/cells_sim.v", "xc7": "xilinx/cells_sim.v"}


def netlist(accelerator, target, folder, options=""):
    """The mapped design, and after it the models of its cells."""
    (folder / "design.v").write_text(accelerator.verilog)
    steps = [
        "read_verilog design.v",
        f"{TARGETS[target].synthesis} -top {accelerator.top} {options}",
        "splitnets; opt_clean -purge; write_verilog -noattr netlist.v",
        f"write_file models.v +/{MODELS[target]}",
    ]
    require("yosys").run("-q", "-p", "; ".join(steps), cwd=folder)
    return (folder / "netlist.v").read_text(), f"{(folder / 'models.v').read_text()}\n`timescale 1ns/1ps\n"


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *(
            pytest.param(name, "ice40", marks=[pytest.mark.soak] * (name in ("bottleneck", "conv")))
            for name in SMALL
        ),
        ("farrow", "xc7"),
    ],
)
def test_the_netlist_matches_the_reference(name, target, tmp_path):
    accelerator = native(name)
    if accelerator.design.uses_memory:
        # For the default target it asks for distributed RAM, which the iCE40 lacks.
        accelerator = flow.build(name, SMALL[name][0], target=target)
    cells, models = netlist(accelerator, target, tmp_path)
    assert "always" not in cells
    job, options = small_job(accelerator), Options(simulator="icarus", stall=0.1)
    result = simulate(accelerator, job, options, verilog=cells + models)
    assert_passed([result])
    assert result.checked_against == "reference"
    if name == "dft":
        spoiled = re.sub(r"\.CI\([^)]*\)", ".CI(1'h0)", cells)
        assert simulate(accelerator, job, options, verilog=spoiled + models).mismatches


@design(reference=lambda a, b: (a * b).sum(axis=-1))
@kernel
def five_products(a: Signed(12)[5], b: Signed(17)[5]):
    return a @ b


@pytest.mark.parametrize("clock", [100, 200])
def test_on_xc7_every_second_product_is_added_inside_its_dsp_block(clock, tmp_path):
    accelerator = flow.build(five_products, target="xc7", clock=clock)
    cells, models = netlist(accelerator, "xc7", tmp_path)
    # The top three bits choose what the block's adder adds to the product.
    modes = [int(mode, 16) >> 4 for mode in re.findall(r"\.OPMODE\(7'h(\w+)\)", cells)]
    assert (len(modes), len(modes) - modes.count(0)) == (5, 2)
    options = Options(simulator="icarus", stall=0.1)
    assert_passed([simulate(accelerator, accelerator.job({}, {}), options, verilog=cells + models)])


def wrapped(word, bits):
    return (word + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def narrow_sums_by_numpy(x):
    a, b, c, d, e, f, g, h, k = np.moveaxis(x, -1, 0)
    before = np.concatenate([[0], wrapped(f + g, 16)[:-1]])
    products = [
        wrapped(a + b, 16) * k,
        ((a >> 1) + (c & 1)) * k,
        (d + e) % (1 << 17) * k,
        before * k,
        (g + h) * k,
    ]
    return np.stack([*products, wrapped(a * h, 20) + k], axis=-1)


@design(reference=narrow_sums_by_numpy)
@kernel
def narrow_sums(x: Signed(16)[9]) -> Signed(64)[6]:
    a, b, c, d, e, f, g, h, k = x
    halved = cast(a >> 1, Signed(15)) + c.bits(0, 1)
    sums = [cast(a + b, Signed(16)), halved, (d + e).bits(0, 17), delay(cast(f + g, Signed(16))), g + h]
    return [*(total * k for total in sums), cast(a * h, Signed(20)) + k]


@pytest.mark.parametrize(("target", "clock"), [("xc7", 100), ("xc7", 200), ("xcup", 250)])
def test_yosys_moves_into_a_dsp_block_only_the_sums_that_do_not_wrap(target, clock, tmp_path):
    accelerator = flow.build(narrow_sums, target=target, clock=clock)
    cells, models = netlist(accelerator, "xc7", tmp_path)
    job, options = accelerator.job({}, {}), Options(simulator="icarus")
    assert_passed(
        [simulate(accelerator, job, options), simulate(accelerator, job, options, verilog=cells + models)]
    )


def test_a_product_that_wraps_in_a_procedure_stays_wrapped_on_xc7(tmp_path):
    @procedure
    def scaled(x: Signed(16)[8], k: Signed(16), a: Signed(32)[8]):
        y = np.zeros(8, np.int32)
        for i in range(8):
            y[i] = np.int16(x[i] * k) + a[i]
        return y

    accelerator = flow.build(scaled, target="xc7")
    # Only as far as the DSP blocks, since Yosys has no model of the block RAM.
    cells, models = netlist(accelerator, "xc7", tmp_path, "-run :coarse; memory -nomap")
    x = np.array([300, -300, 32767, -32768, 1, 12345, -2, 0])
    job = accelerator.job({"x": x, "a": np.full(8, 70000)}, {"k": 1000})
    result = simulate(accelerator, job, Options(simulator="icarus"), verilog=cells + models)
    assert_passed([result])
    assert result.outputs["y"].tolist() == (wrapped(x * 1000, 16) + 70000).tolist()
