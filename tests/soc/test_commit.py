"""Settings that take effect at one sample of a stream that never ends. The bench shares nothing with Tilewright's."""

import importlib.util

import numpy as np
import pytest
from own_bench import printed

from tilewright import flow
from tilewright.errors import InputError
from tilewright.hls import Register, Signed, design, gather, kernel, pingpong, reduce, register, scatter
from tilewright.hls.library.dsp import cic
from tilewright.sim import Options, simulate_jobs

BENCH = """
module bench;
  reg clk = 0, resetn = 0, awvalid = 0, x_valid = 0, y_ready = 1;
  reg [11:0] address = 0;
  reg [31:0] word = 0;
  reg [15:0] count = 0;
  wire signed [%(bits)d:0] y;
  wire awready, x_ready, y_valid;
  integer waits = 0;
  %(top)s dut (
    .aclk(clk), .aresetn(resetn), .s_axil_awaddr(address), .s_axil_awvalid(awvalid), .s_axil_awready(awready),
    .s_axil_wdata(word), .s_axil_wstrb(4'hF), .s_axil_wvalid(awvalid), .s_axil_bready(1'b1),
    .s_axil_araddr(12'd0), .s_axil_arvalid(1'b0), .s_axil_rready(1'b1),
    .s_axis_x_tdata(%(x)s), .s_axis_x_tvalid(x_valid), .s_axis_x_tready(x_ready), .s_axis_x_tlast(%(last)s),
    .m_axis_y_tdata(y), .m_axis_y_tvalid(y_valid), .m_axis_y_tready(y_ready)
  );
  always #5 clk = !clk;
  always @(posedge clk) if (!resetn) resetn <= 1; else begin
    if (!x_valid || x_ready) x_valid <= {$random} %% 100 >= %(stall)d;
    y_ready <= {$random} %% 100 >= %(stall)d;
    if (x_valid && x_ready) count <= count + 1;
    if (!x_ready) waits = waits + 1;
    if (y_valid && y_ready) $display("%%0d %%0d", y, waits);
  end
  task write(input [11:0] offset, input [31:0] value); begin
    {address, word, awvalid} <= {offset, value, 1'b1};
    @(posedge clk) while (!awready) @(posedge clk);
    awvalid <= 0;
    @(posedge clk);
  end endtask
  initial begin
    repeat (60) @(posedge clk);
    %(writes)s
    $finish;
  end
endmodule
"""


def streamed(built, folder, rounds, *, x="16'd1", last="1'b0", stall=0, pause=150):
    """The outputs while each of `rounds` is written and committed, and the cycles meanwhile with `tready` low."""
    offsets = {name: entry["offset"] for name, entry in built.manifest["registers"].items()}
    writes = ""
    for values in rounds:
        writes += "".join(
            f"write({offsets[name]}, {value});" for name, value in (values | {"commit": 1}).items()
        )
        writes += f"repeat ({pause}) @(posedge clk);\n"
    bits = built.manifest["ports"]["m_axis_y_tdata"]["width"] - 1
    facts = {"top": built.top, "bits": bits, "x": x, "last": last, "stall": stall}
    y, waits = np.array(
        printed(folder, built.verilog, BENCH % (facts | {"writes": writes + "repeat (300) @(posedge clk);"}))
    ).T
    return y, waits[-1] - waits[1]


def steps(y):
    return y[np.r_[True, np.diff(y) != 0]].tolist()


LARGE = {"taps_0": 100, "taps_1": 200, "taps_2": 300}


@pytest.mark.parametrize("more", [{}, {"down": 2}, {"down": 3}])
def test_new_taps_come_in_one_step_and_the_input_never_waits(tmp_path, more):
    built = flow.build("fir", {"taps": [1, 2, 3], "loadable": True, "commit": True} | more)
    y, waits = streamed(built, tmp_path, [LARGE])
    assert (steps(y[2:]), waits) == ([6, 600], 0)


A, B = register("a", Signed(8), 1), register("b", Signed(8), -1)


def cancelling(between):
    """Its output is its input only if both kernels change at the same sample."""

    @design
    def both(x: Signed(16)):
        return kernel(lambda x, b: x + b)(between(kernel(lambda x, a: x + a * 3 - a * 2)(x, A)), B)

    return flow.build(both, {"commit": True})


@pytest.mark.parametrize("stall", [0, 50])
@pytest.mark.parametrize("pause", [0, 3, 40])
def test_kernels_in_a_row_change_at_the_same_sample(tmp_path, stall, pause):
    built = cancelling(lambda x: x + ((x * x * x) & 1) - (x & 1))
    y, _ = streamed(
        built, tmp_path, [{"a": n, "b": -n} for n in range(2, 30)], x="count", stall=stall, pause=pause
    )
    assert y.tolist() == list(range(len(y)))


@pytest.mark.parametrize("stall", [0, 50])
@pytest.mark.parametrize("between", [lambda x: scatter(gather(x, 4) + 0), lambda x: pingpong(x, 4)])
def test_after_a_node_of_blocks_the_change_comes_with_that_samples_block(tmp_path, stall, between):
    y, _ = streamed(cancelling(between), tmp_path, [{"a": 9, "b": -9}], x="count", stall=stall)
    early = np.flatnonzero(y != np.arange(len(y)))
    assert len(early) < 4
    assert (early % 4).tolist() == list(range(len(early)))


def test_the_last_of_many_quick_commits_holds(tmp_path):
    built = flow.build("fir", {"taps": [1, 2, 3], "loadable": True, "commit": True, "ii": 16})
    rounds = [{name: n * value for name, value in LARGE.items()} for n in range(1, 9)]
    y, _ = streamed(built, tmp_path, rounds, stall=90, pause=0)
    assert y[-1] == 4800
    assert set(y[2:]) <= {6, *range(600, 4801, 600)}


def test_a_cic_changes_its_rate_with_no_stall(tmp_path):
    @design
    def slow(x: Signed(16)):
        return cic(x, down=Register("rate", 2, 8, 4), stages=2)

    y, waits = streamed(flow.build(slow, {"commit": True}), tmp_path, [{"rate": 7}])
    assert (y[4], y[-1], waits) == (16, 49, 0)


def test_a_register_that_sets_a_count_waits_for_the_end_of_a_packet_and_the_others_with_it(tmp_path):
    @design
    def sums(x: Signed(16)):
        return reduce(x * A, Register("count", 1, 8, 2))

    built = flow.build(sums, {"commit": True})
    assert steps(streamed(built, tmp_path, [{"count": 4, "a": 10}], last="&count[3:0]")[0]) == [2, 40]
    assert steps(streamed(built, tmp_path, [{"a": 10}])[0])[::2] in ([2], [2, 20])


def test_the_bench_and_the_driver_commit(tmp_path):
    built = flow.build("fir", {"taps": [1, 2, 3], "loadable": True, "commit": True})
    jobs = [built.job({"x": np.r_[np.arange(20), 0, 0]}, settings) for settings in (LARGE, {})]
    assert [r.problems for r in simulate_jobs(built, jobs, Options(simulator="icarus", stall=0.3))] == [
        [],
        [],
    ]
    flow.generate(built, tmp_path)
    spec = importlib.util.spec_from_file_location("driver", tmp_path / "fir_driver.py")
    spec.loader.exec_module(driver := importlib.util.module_from_spec(spec))
    writes = []
    bus = type("Bus", (), {"write": lambda _, *pair: writes.append(pair)})()
    driver.Driver(bus).configure(driver.make_job(**LARGE))
    assert writes == [(0x20, 100), (0x28, 200), (0x30, 300), (0, 1)]


@pytest.mark.parametrize(
    ("name", "parameters", "why"),
    [
        ("fir", {}, "has no registers"),
        ("gemm", {}, "at the start of each job"),
        ("fir", {"loadable": True, "dma": True}, "start of each job"),
    ],
)
def test_commit_is_refused_where_it_means_nothing(name, parameters, why):
    with pytest.raises(InputError, match=f"{why}. Leave commit out"):
        flow.build(name, parameters | {"commit": True})
