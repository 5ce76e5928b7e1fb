"""The generated module in SoCs that LiteX builds, with firmware on their VexRiscv."""

import subprocess
import sys

import numpy as np
import pytest
from shipped import every_design, small, small_network

from tilewright import flow
from tilewright.errors import InputError
from tilewright.hls import Signed, Unsigned, delay, kernel, procedure
from tilewright.sim import litex
from tilewright.toolchain import require

LIMIT = {"max_cycles": 20_000_000}


def multiplies(built, size, **options):
    a, b = np.random.default_rng(1).integers(-128, 128, (2, size, size), np.int8)
    result = flow.soc(built, {"a": a, "b": b[:, 2:]}, **LIMIT, **options)
    assert result.passed, result.faults
    assert np.array_equal(result.outputs["c"], a.astype(int) @ b[:, 2:])
    return result


def test_firmware_multiplies_and_takes_the_interrupt():
    result = multiplies(small("gemm", "litex")[0], 9, interrupt=True)
    assert "Interrupts: 1" in result.console and "litex" in result.tools


@pytest.mark.full
def test_an_address_with_no_slave_is_an_error(tmp_path):
    (source := tmp_path / "main.c").write_text("""
        #include "board.h"
        #include "gemm_litex.h"
        int main(void) {
            gemm_device device;
            gemm_job job;
            gemm_litex_init(&device);
            gemm_defaults(&job);
            job.m = job.n = job.k = 4;
            gemm_dense(&job);
            job.a_address = job.b_address = MAIN_RAM_BASE, job.c_address = 0x20000000;
            printf("%d ", gemm_run(&device, &job, 0));
            job.a_address = 0x20000000, job.c_address = MAIN_RAM_BASE + MAIN_RAM_SIZE - 64;
            printf("%d ", gemm_run(&device, &job, 0));
            job.a_address = MAIN_RAM_BASE;
            printf("%d", gemm_run(&device, &job, 0));
            return 0;
        }""")
    assert flow.soc(small("gemm", "litex")[0], firmware=source, **LIMIT).console == "8 4 0"


@procedure
def histogram(x: Unsigned(8)[5000]):
    counts = np.zeros(256, np.uint32)
    for value in x:
        counts[value] += 1
    return counts


@pytest.mark.full
def test_a_procedure_with_bursts_of_the_longest_kind():
    x = np.random.default_rng(0).integers(0, 256, 5000)
    result = flow.soc(flow.build(histogram, socket="litex"), {"x": x}, **LIMIT)
    assert result.passed and np.array_equal(*result.outputs.values(), np.bincount(x, minlength=256))


@pytest.mark.full
def test_a_network(tmp_path):
    assert flow.soc(flow.build(small_network(tmp_path), socket="litex"), **LIMIT).passed


@pytest.mark.full
@pytest.mark.parametrize("name", every_design())
def test_every_shipped_design(name):
    built, settings = small(name, "litex")
    result = flow.soc(built, None, settings, **LIMIT)
    assert result.passed, result.faults


@pytest.mark.full
@pytest.mark.parametrize(
    ("option", "bus"),
    [('bus_standard="axi-lite"', 64), ('bus_standard="axi"', 32), ('bus_interconnect="crossbar"', 128)],
)
def test_other_buses(option, bus, monkeypatch):
    render = litex.render
    monkeypatch.setattr(
        litex, "render", lambda *a, **k: render(*a, **k).replace("with_uart", f"{option}, with_uart")
    )
    multiplies(small("gemm", "litex", bus=bus)[0], 9)


@kernel
def difference(x: Signed(8)) -> Signed(16):
    return x - delay(x, 1)


CHAIN = """
from difference_litex import add_difference
from litex.build.generic_platform import Pins
from litex.build.io import CRG
from litex.build.sim import SimPlatform
from litex.soc.integration.soc_core import SoCMini
from migen import *

pins = {"sys_clk": 1, "sys_rst": 1, "seen": 32, "marks": 6}
platform = SimPlatform("SIM", [(name, 0, Pins(bits)) for name, bits in pins.items()])
soc = SoCMini(platform, clk_freq=1_000_000)
soc.crg = CRG(platform.request("sys_clk"), platform.request("sys_rst"))
core = add_difference(soc, "slope")
beat = Signal(2)
x, y = core.sink_x, core.source_y
soc.sync += If(x.valid & x.ready, beat.eq(beat + 1))
soc.comb += [x.valid.eq(beat < 2), x.last.eq(beat), x.keep.eq(Mux(beat, 1, 3)), x.data.eq(Mux(beat, 0x02, 0x0C05))]
soc.comb += [y.ready.eq(1), platform.request("seen").eq(y.data)]
soc.comb += [platform.request("marks").eq(Cat(y.keep, y.last, y.valid))]
soc.finalize()
platform.get_verilog(soc, name="chain").write("chain.v")
assert [source[0].rpartition("/")[2] for source in platform.sources] == ["difference.v"]
"""
BENCH = """
module bench;
  reg clk = 0, rst = 1;
  wire [31:0] seen;
  wire [5:0] marks;
  chain soc (.sys_clk(clk), .sys_rst(rst), .seen(seen), .marks(marks));
  always #1 clk = !clk;
  always @(posedge clk) if (marks[5] === 1) $display("%h %b", marks[3] ? seen : seen[15:0], marks[4:0]);
  initial begin #9 rst = 0; #100 $finish; end
endmodule
"""


def test_streams_are_endpoints(tmp_path):
    flow.generate(flow.build(difference, {"lanes": 2}, socket="litex"), tmp_path)
    done = subprocess.run([sys.executable, "-c", CHAIN], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (tmp_path / "bench.v").write_text(BENCH)
    icarus = require("icarus")
    icarus.run("-o", "built", "bench.v", "chain.v", "difference.v", cwd=tmp_path)
    printed = icarus.run("-n", "built", program="vvp", cwd=tmp_path)
    assert printed.splitlines()[:2] == ["00070005 01111", "0000fff6 10011"]


def test_refusals():
    with pytest.raises(InputError, match="Leave --stall and --mem-latency out"):
        flow.soc(small("gemm", "litex")[0], stall=0.5)
    with pytest.raises(InputError, match="address_bits must be at least 31"):
        flow.soc(small("gemm", "litex", address_bits=30)[0])
    with pytest.raises(InputError, match="LiteX has its own irq"):
        flow.build(difference, name="irq", socket="litex")


@pytest.mark.full
def test_a_name_that_the_soc_has_is_refused():
    with pytest.raises(InputError, match="such as my_timer0"):
        flow.soc(flow.build(difference, name="timer0", socket="litex", dma=True))
