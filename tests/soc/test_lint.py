"""The Verilog that users get is clean for four front ends, and shares a build with other cores."""

import re
from pathlib import Path

import pytest
from pyslang.driver import Driver
from random_graphs import Builder
from shipped import every_design, small
from small_jobs import assert_passed, native, small_job

from tilewright import flow
from tilewright.errors import InputError, ToolError
from tilewright.hls import Signed, kernel
from tilewright.sim import Options, simulate
from tilewright.soc import Accelerator
from tilewright.toolchain import require

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


def verilator(path, top):
    require("verilator").run("--lint-only", "-Wall", "--top-module", top, path)


def icarus(path, top):
    if printed := require("icarus").run("-g2005", "-s", top, "-o", path.with_suffix(".out"), path):
        raise ToolError(printed)


def slang(path, top):
    # As SystemVerilog, which has more keywords. Icarus holds the file to Verilog-2005.
    driver = Driver()
    driver.addStandardArgs()
    parsed = driver.parseCommandLine(f'slang -Werror --top {top} "{path}"')
    if not (
        parsed and driver.processOptions() and driver.parseAllSources() and driver.runFullCompilation(True)
    ):
        raise ToolError("slang found fault with it")


def yosys(path, top):
    """No latch, no combinational loop, and no net with no driver or with two."""
    steps = f"hierarchy -check -top {top}; proc; flatten; select -assert-none t:$*latch*; check -assert"
    require("yosys").run("-q", "-p", f"read_verilog {path.name}; {steps}", cwd=path.parent)


def check(accelerator, folder, tools=(verilator, icarus, slang, yosys)):
    path = folder / f"{accelerator.stem}.v"
    path.write_text(accelerator.verilog)
    for tool in tools:
        tool(path, accelerator.top)


@pytest.mark.parametrize("name", every_design("gemm", "farrow"))
def test_a_shipped_design_is_clean(name, tmp_path):
    check(native(name), tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("name", ["farrow", "dft", "color_detect"])
def test_the_gates_that_stand_for_resets_on_the_ecp5_are_clean_and_exact(name, tmp_path):
    check(built := flow.build(name, target="ecp5", clock=160), tmp_path)
    assert flow.sim(built, simulator="icarus", stall=0.3).passed


@pytest.mark.full
@pytest.mark.parametrize("name", ["gemm", "dft"])
def test_the_esp_socket_and_dma_are_clean(name, tmp_path):
    check(small(name, "esp")[0], tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.stem)
def test_an_example_is_clean(file, tmp_path):
    check(flow.build(str(file)), tmp_path, [verilator, slang])


@pytest.mark.parametrize(
    ("tool", "body", "message"),
    [
        (verilator, "reg q; always @* if (a) q = b; assign y = q;", "LATCH"),
        (verilator, "assign y = {a, b};", "WIDTHTRUNC"),
        (verilator, "assign y = a;", "UNUSEDSIGNAL"),
        (icarus, "int q; assign y = q;", "error"),
        (slang, "wire logic; assign y = a;", "slang"),
        (yosys, "reg q; always @* if (a) q = b; assign y = q;", "latch"),
        (yosys, "assign y = a ^ y;", "check -assert"),
    ],
)
def test_each_tool_finds_a_fault_after_the_waivers_end(tool, body, message, tmp_path):
    path = tmp_path / "mine.v"
    path.write_text(f"{native('dft').verilog}module mine(input a, b, output y); {body} endmodule\n")
    with pytest.raises(ToolError, match=message):
        tool(path, "mine")


def test_two_cores_live_in_one_build():
    cores = [native("dft"), flow.build("dft", {"n": 2, "ssr": 1}, name="dft_2")]
    for core in cores:
        both = "".join(core.verilog for core in cores)
        assert_passed([simulate(core, small_job(core), Options(simulator="icarus"), verilog=both)])


def test_keywords_inside_a_kernel_are_escaped(tmp_path):
    @kernel
    def words(a: Signed(8), b: Signed(8)) -> Signed(32):
        wire = a * b
        logic = wire * a
        module = logic + wire
        größe = module * b
        return größe

    accelerator = flow.build(words, clock=500)
    check(accelerator, tmp_path)
    assert accelerator.verilog.isascii()
    assert flow.sim(accelerator, simulator="icarus").passed


@pytest.mark.parametrize("name", ["module", "logic", "volatile", "2fast", "a-b", "größe", "", "x" * 65])
def test_a_name_that_cannot_stand_is_refused(name):
    with pytest.raises(InputError, match=re.compile("keyword|not an identifier|at most 64")):
        flow.build("dft", {"n": 2}, name=name)


@pytest.mark.full
@pytest.mark.parametrize(
    ("design", "parameters"),
    [
        ("fft", {"n": 32, "ssr": 4, "scaling": [2, 2, 1], "ring": True}),
        ("examples/dsp/camera.py", {}),
        ("examples/dsp/qpsk_receiver.py", {}),
    ],
)
def test_the_librarys_designs_are_clean(design, parameters, tmp_path):
    path = Path(__file__).parents[2] / design
    check(flow.build(path if path.suffix else design, parameters), tmp_path)


@pytest.mark.full
@pytest.mark.parametrize("seed", [0, 4, 14, 16, 25])
def test_random_graphs_are_clean(seed, tmp_path):
    check(Accelerator(Builder(seed).design()), tmp_path)
