"""Users' Verilog modules, called from kernels, graphs and procedures."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tilewright import flow
from tilewright.errors import InputError

EXAMPLE = Path(__file__).parents[3] / "examples/rtl"
HEAD = """
import numpy as np
from amaranth.hdl import ClockSignal, Instance, Module, Signal
from amaranth.lib import wiring
from tilewright.hdl.streams import Pipe, Stage, link
from tilewright.hls import *
"""


def changed(folder, old="", new=""):
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True)
    text = (file := folder / "own_modules.py").read_text()
    assert old in text
    file.write_text(text.replace(old, new))
    return str(file)


def own(folder, python, **files):
    for name, text in files.items():
        (folder / name.replace("_", ".")).write_text(text)
    shutil.copy(EXAMPLE / "blocks.v", folder)
    (folder / "own.py").write_text(HEAD + python)
    return str(folder / "own.py")


def passes(design, parameters=None, socket="axi", **options):
    result = flow.sim(
        flow.build(design, parameters, socket=socket), **{"simulator": "icarus", "stall": 0.4} | options
    )
    assert (result.passed, result.problems, result.checked_against) == (True, [], "reference")


@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=pytest.mark.full)])
def test_the_example_calls_one_from_each_place(simulator):
    passes(str(EXAMPLE / "own_modules.py"), simulator=simulator)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("return a * b", "return a * b + (a == -32768)", "product differs from its model in"),
        ("word.bit_count()", "(word >> 1).bit_count()", "ones differs from its model in"),
        ("math.isqrt(square)", "math.isqrt(square) | 1", "root differs from its model in"),
        (
            "latency=2,",
            "latency=3,",
            "product takes 2 cycles, and its latency is declared as 3. Write latency=2",
        ),
        (
            "latency=1,",
            "latency=0,",
            "ones takes 1 cycles, and its latency is declared as 0. Write latency=1",
        ),
        (
            "latency=17,",
            "latency=9,",
            "root takes 17 cycles, and its latency is declared as 9. Write latency=17",
        ),
        ('{"BITS": 16}', '{"BITS": 18}', "the port a of product has 18 bits, and is declared as Signed(16)"),
    ],
)
def test_sim_names_the_module_and_what_is_wrong(tmp_path, old, new, message):
    result = flow.sim(changed(tmp_path, old, new), {"x": [[3, 4]] * 8}, simulator="icarus")
    assert not result.passed
    assert message in result.problems[0]
    assert result.problems[0].startswith("own_modules.py:")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"blocks.v", latency=2',
            '"gone.v", latency=2',
            r"The Verilog file \S*gone.v cannot be read: No such file",
        ),
        ("latency=2,", 'latency=2, module="mul",', "There is no module mul in blocks.v"),
        ('enable="ce"', 'enable="en"', "product in blocks.v has no port or parameter 'en'"),
        ('enable="ce"', 'enable="rst"', "product does not compile with the ports that are declared here"),
        ('latency=1, clock="clk"', "latency=1", "has a latency, and so a clock"),
        (" -> dict(p=Signed(32))", "", "needs a type for each input, and a dict of the outputs' types"),
        (
            "return a * b",
            "return a // (b - b)",
            r"The model of product raises ZeroDivisionError for product\(3, 3\)",
        ),
        ("return a * b", "return a * b << 30", "the result p of the model of product holds 9663676416"),
        ("return a * b", "return a * b / 2", "gives 4.5 for p"),
        (
            "ones(word))",
            "root(word))",
            "root has a handshake or history, so no kernel or procedure can call it",
        ),
    ],
)
def test_refusals(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        flow.sim(changed(tmp_path, old, new), {"x": [[3, 4]] * 8}, simulator="icarus")


def test_generate_lists_and_copies_the_file_and_its_bench_runs_without_the_original(tmp_path):
    flow.generate(changed(tmp_path / "source"), out := tmp_path / "out")
    shutil.rmtree(tmp_path / "source")
    assert json.loads((out / "own_modules.json").read_text())["sources"] == ["own_modules.v", "rtl/blocks.v"]
    assert (out / "rtl/blocks.v").read_bytes() == (EXAMPLE / "blocks.v").read_bytes()
    for listing in (
        "own_modules.core",
        "own_modules_vivado.tcl",
        "own_modules_package.tcl",
        "own_modules.md",
    ):
        assert "rtl/blocks.v" in (out / listing).read_text()
    ran = subprocess.run([sys.executable, out / "bench/run.py"], capture_output=True, text=True)
    assert ran.stdout.endswith("PASSED\n")


@pytest.mark.full
def test_synthesis_counts_the_modules():
    assert flow.synth(str(EXAMPLE / "own_modules.py")).dsps >= 3


FREE = """
@verilog("blocks.v", latency=2, clock="clk", tied={"ce": 1})
def product(a: Signed(8), b: Signed(8)) -> dict(p=Signed(16)):
    return a * b
"""


@pytest.mark.parametrize(
    ("parameters", "socket"), [({}, "axi"), ({"lanes": 3}, "axi"), ({"ii": 2}, "axi"), ({}, "plain")]
)
def test_a_module_with_no_enable_is_right_under_stalls(tmp_path, parameters, socket):
    source = """
@kernel(shared=True)
def square(x):
    return product(x, x)

@design(reference=lambda x: x * x + 6 * x)
def own(x: Signed(8)):
    return kernel(lambda x: square(x) + product(x, 5))(x) + product(x, 1)
"""
    passes(own(tmp_path, FREE + source), parameters, socket)


def test_likewise_in_a_procedure_that_waits(tmp_path):
    source = """
@procedure
def own(x: Signed(8)[200]):
    bins = np.zeros(32, np.int32)
    for value in x:
        bins[product(value, value) >> 3 & 3] += product(value, 3)
    return bins
"""
    passes(own(tmp_path, FREE + source))


def test_history_arrays_floats_includes_and_results_that_do_not_matter(tmp_path):
    files = {
        "bits_vh": "`define BITS 12\n",
        "two_sv": """`include "bits.vh"
`default_nettype none
module total (input wire clk, rst_n, go, input wire [2*`BITS-1:0] pair,
  output logic done, output logic [`BITS-1:0] sum);
  always_ff @(posedge clk) if (!rst_n) {done, sum} <= 0; else begin
    done <= go;
    if (go) sum <= sum + pair[`BITS-1:0] - pair[`BITS +: `BITS];
  end
endmodule
module flip (input wire [31:0] x, output wire [31:0] y, output wire sign);
  assign {sign, y} = {x[31], x ^ 32'h80000000};
endmodule
""",
    }
    source = """
@verilog("two.sv", latency=1, clock="clk", reset_n="rst_n", valid=("go", "done"))
def total(pair: Unsigned(12)[2]) -> dict(sum=Unsigned(12)):
    kept = 0
    for a, b in pair:
        kept = (kept + a - b) % 4096
        yield kept

@verilog("two.sv", latency=0)
def flip(x: Float32) -> dict(y=Float32, sign=Unsigned(1)):
    return None if np.isnan(x) else (-x, np.signbit(x))

@design(reference=lambda x, f: (np.cumsum(x @ [1, -1]) % 4096, -f, np.signbit(f)))
def own(x: Unsigned(12)[2], f: Float32):
    return total(x), *flip(f)
"""
    passes(file := own(tmp_path, source, **files))
    flow.generate(file, tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out/rtl").iterdir()) == ["bits.vh", "two.sv"]
    ran = subprocess.run([sys.executable, tmp_path / "out/bench/run.py"], capture_output=True, text=True)
    assert ran.stdout.endswith("PASSED\n")


INSTANCE = """
class Inverter(Pipe):
    def elaborate(self, platform):
        m, word = Module(), Signal(8)
        m.submodules.held = held = Stage(8)
        m.submodules.invert = Instance("invert", i_a=self.i.payload, o_y=word)
        link(m, self.i, held.i, data=word)
        link(m, held.o, self.o)
        return m

@design(reference=lambda x: 255 - x)
def own(x: Unsigned(8)):
    return custom(x, lambda: Inverter(8), lambda words: 255 - words%s)
"""
INVERT = "module invert (input [7:0] a, output [7:0] y); assign y = ~a; endmodule"


def test_an_instance_in_a_custom_node_needs_its_file(tmp_path):
    passes(own(tmp_path, INSTANCE % ', files="invert.v"', invert_v=INVERT))
    with pytest.raises(
        InputError, match=r'an Instance of invert, and no file.* custom\(\.\.\., files="invert.v"\)'
    ):
        passes(own(tmp_path, INSTANCE % ""))


def test_a_design_cannot_have_the_name_of_one_of_the_modules():
    with pytest.raises(InputError, match="Your Verilog has a module root, and so would the design"):
        assert flow.build(str(EXAMPLE / "own_modules.py"), name="root").verilog
