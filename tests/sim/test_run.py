"""The bench passes what is right, and names what is wrong with Verilog that has a fault planted in it."""

import re
import time
from dataclasses import replace

import numpy as np
import pytest
from tiny_designs import adder_design, copy_design

from tilewright import flow
from tilewright.errors import InputError, ToolError
from tilewright.hls import Signed, design
from tilewright.hls.values.types import Unsigned
from tilewright.sim import Illegal, Options, simulate, simulate_jobs
from tilewright.soc import Accelerator

COPY = Accelerator(copy_design())
ADDER = Accelerator(adder_design(lanes=4, video=True, register=True))


def tampered(accelerator, **outputs):
    """Its Verilog inside a wrapper that drives `outputs` by expressions, where `$` is the true value."""
    ports, top = accelerator.ports, accelerator.top
    lines = [accelerator.verilog.replace(f"module {top}(", "module inner(")]
    lines.append(f"module {top}({', '.join(f'{p.direction} [{p.width - 1}:0] {p.name}' for p in ports)});")
    lines += [f"wire [{p.width - 1}:0] true_{p.name};" for p in ports if p.name in outputs]
    lines += [f"assign {name} = {value.replace('$', f'true_{name}')};" for name, value in outputs.items()]
    wires = ", ".join(f".{p.name}({'true_' * (p.name in outputs)}{p.name})" for p in ports)
    return "\n".join([*lines, f"inner inner({wires});", "endmodule\n"])


def failure(accelerator, outputs, settings=None, **options):
    job, verilog = accelerator.design.job({}, settings or {}), tampered(accelerator, **outputs)
    result = simulate(accelerator, job, Options(**{"simulator": "icarus"} | options), verilog=verilog)
    assert not result.passed
    return "\n".join(result.problems)


@pytest.mark.parametrize("accelerator", [COPY, ADDER], ids=["memory", "stream"])
def test_both_simulators_agree_to_the_cycle_under_stalls(accelerator):
    job = accelerator.design.job({}, {})
    results = [
        simulate(accelerator, job, Options(simulator=s, stall=0.5, seed=3)) for s in ("verilator", "icarus")
    ]
    assert all(result.passed for result in results)
    assert results[0].cycles == results[1].cycles > results[0].predicted_cycles
    assert np.array_equal(results[0].outputs["y"], accelerator.design.model(job).outputs["y"])


def test_sinks_stall_at_their_own_rate():
    job = ADDER.design.job({"x": np.zeros((10, 800), np.int16)}, {})
    result = simulate(ADDER, job, Options(sink_stall=0.9))
    assert result.passed and 18_000 < result.cycles < 22_000


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"m_axi_wdata": "$ ^ 256"}, r"y\[0, 1\]: expected \d+, actual \d+"),
        ({"m_axi_wstrb": "$ & 254"}, r"y\[0, 0\]: expected"),
        ({"m_axi_wstrb": "255"}, "a write to 0x80000d is outside every output"),
        ({"m_axi_awaddr": "$ + 'h4000"}, "a write to 0x804000 is outside every output"),
        ({"m_axi_araddr": "$ + 'h4000"}, "a read of 0x14000 is outside every tensor"),
        ({"m_axi_araddr": "$ - 8"}, "2 beats from 0xfff8 cross a 4 KB boundary"),
        ({"m_axi_arsize": "2"}, "not aligned, incrementing and full width"),
        ({"m_axi_wlast": "1"}, "wlast is 1 on beat 1 of 2"),
        ({"m_axi_wdata": "'bx"}, "m_axi W: a valid beat holds X"),
        ({"m_axi_arvalid": "'bx"}, "m_axi AR: valid is X"),
        ({"m_axi_wvalid": "0"}, "the write data stream is stuck"),
        ({"m_axi_arvalid": "0"}, "stuck.*\n.*counters still run: starved_cycles$"),
        ({"m_axi_arvalid": "1", "m_axi_araddr": "'h10000", "m_axi_arlen": "0"}, "in use outside a job"),
        ({"irq": "0"}, "the bus is idle and the job does not end"),
        ({"s_axil_bvalid": "0"}, "s_axil is stuck: an access to offset 0x020"),
        ({"s_axil_rdata": "'bx"}, "s_axil R: a valid beat holds X"),
        ({"s_axil_rdata": "$ > 8 ? $ + 1 : $"}, "the cycle counter reads"),
    ],
    ids=str,
)
def test_a_planted_memory_fault_is_named(outputs, message):
    assert re.search(message, failure(COPY, outputs, {"columns": 13, "src_stride": 16, "dst_stride": 16}))


@pytest.mark.parametrize(
    ("outputs", "options", "message"),
    [
        ({"m_axis_y_tdata": "$ ^ 1"}, {}, r"y\[0, 0, 0\]: expected"),
        ({"m_axis_y_tdata": "$ ^ 'h8000"}, {}, "padding bits"),
        ({"m_axis_y_tlast": "0"}, {}, "tlast of beat 1 is 0x0, not 0x1"),
        ({"m_axis_y_tuser": "1"}, {}, "tuser of beat 1 is 0x1, not 0x0"),
        ({"m_axis_y_tkeep": "255"}, {}, "tkeep of beat 1 is 0xff, not 0x3f"),
        ({"m_axis_y_tvalid": "0"}, {}, "output y is stuck: the design gave 0 of 12 beats"),
        ({"m_axis_y_tvalid": "$ & m_axis_y_tready"}, {"lazy_ready": True}, "output y is stuck"),
        ({"s_axis_x_tready": "0", "m_axis_y_tvalid": "0"}, {}, "input x is stuck: the design took 0 of 12"),
        ({"m_axis_y_tvalid": "1"}, {}, "a beat follows the 0 that were expected"),
        ({"m_axis_y_tdata": "$ ^ !m_axis_y_tready"}, {"stall": 0.5}, "the payload changed before ready"),
        ({"m_axis_y_tvalid": "$ & !m_axis_y_tready"}, {"stall": 0.5}, "valid fell before ready"),
    ],
    ids=str,
)
def test_a_planted_stream_fault_is_named(outputs, options, message):
    assert re.search(message, failure(ADDER, outputs, **options))


def test_dead_lanes_hold_junk():
    leak = "$ ^ (s_axis_x_tvalid && !s_axis_x_tkeep[7] && s_axis_x_tdata[63:48] != 0)"
    assert "expected" in failure(ADDER, {"m_axis_y_tdata": leak})


def test_verilator_powers_up_at_random():
    verilog = tampered(ADDER, m_axis_y_tdata="$ ^ never_reset").replace(
        "wire [63:0] true_",
        "reg [10:0] never_reset; always @(posedge aclk) never_reset <= never_reset; wire [63:0] true_",
    )
    assert simulate(ADDER, ADDER.design.job({}, {}), verilog=verilog).mismatches


def test_a_model_that_disagrees_with_the_reference_fails():
    design = replace(COPY.design, reference=lambda job: {"y": job.inputs["x"] ^ 1})
    result = simulate(Accelerator(design), design.job({}, {}), verilog=COPY.verilog)
    assert result.mismatches == 64 and "the model differs from the reference in 64 values" in result.faults[0]


def test_a_job_that_should_be_turned_down_fails_if_it_runs():
    job = COPY.design.job({}, {})
    first, second = simulate_jobs(COPY, [Illegal(job, {"trim": 1}), job])
    assert "is outside every output" in first.faults[0]
    assert not second.passed and "not run" in second.faults[0]


def test_a_tensor_past_the_top_of_memory_is_refused():
    with pytest.raises(InputError, match="dst to be at most 0xffffffc0, not 0xffffffc1"):
        simulate(COPY, COPY.design.job({}, {"dst": 0xFFFFFFC1}))


def test_verilog_that_does_not_compile_is_a_tool_error():
    with pytest.raises(ToolError, match="syntax error"):
        simulate(COPY, COPY.design.job({}, {}), Options(simulator="icarus"), verilog="module (")


@pytest.mark.parametrize("simulator", ["icarus", pytest.param("verilator", marks=pytest.mark.full)])
def test_waves_hold_the_ports(simulator, tmp_path):
    simulate(ADDER, ADDER.design.job({}, {}), Options(simulator=simulator, waves=tmp_path / "a b.vcd"))
    assert "m_axis_y_tvalid" in (tmp_path / "a b.vcd").read_text()


@pytest.mark.full
def test_a_video_frame_takes_seconds():
    accelerator = Accelerator(adder_design(Unsigned(8)[4], video=True))
    simulate(accelerator, accelerator.design.job({}, {}))
    frame = np.random.default_rng(0).integers(0, 256, (1080, 1920, 4), np.uint8)
    began = time.monotonic()
    result = simulate(accelerator, accelerator.design.job({"x": frame}, {}))
    assert (result.passed, result.cycles) == (True, 1080 * 1920 + 1)
    assert time.monotonic() - began < 15


def test_writing_ahead_finds_a_core_that_takes_settings_in_mid_frame():
    jobs = [ADDER.design.job({"x": np.zeros((4, 80), np.int16)}, {"offset": offset}) for offset in (1, 2)]
    first, second = simulate_jobs(ADDER, jobs, Options(simulator="icarus", write_ahead=True))
    assert 0 < first.mismatches < 320 and second.passed


@pytest.mark.parametrize(
    ("reference", "message"),
    [
        (lambda x: (x, x, x), "gives 3 results, and the design has y0, y1"),
        (lambda x: {"y0": x, "y1": x, "z": x}, "gives y0, y1, z, and the design has y0, y1"),
        (lambda x: x, "y1 .* the reference gives nothing for it"),
    ],
)
def test_a_reference_gives_each_output_and_no_other(reference, message):
    @design(reference=reference)
    def both(x: Signed(8)):
        return x + 0, x * 1

    with pytest.raises(InputError, match=message):
        flow.sim(both, simulator="icarus")
