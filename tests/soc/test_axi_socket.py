import json
from pathlib import Path
from xml.etree import ElementTree

import pytest
from tiny_designs import adder_design, copy_design
from watching import watch

from tilewright.hls.values.types import Complex, Signed, Unsigned
from tilewright.sim import Options, simulate, simulate_jobs
from tilewright.sim.simulators import build
from tilewright.soc import Accelerator, AxiOptions


@pytest.mark.parametrize(
    ("design", "bench", "tests"),
    [(copy_design(), "axi_models_bench", 4), (adder_design(lanes=4, register=True), "axis_models_bench", 1)],
    ids=["memory", "stream"],
)
def test_independent_bus_models_accept_the_socket(design, bench, tests, tmp_path):
    accelerator = Accelerator(design)
    (tmp_path / "registers.json").write_text(json.dumps(accelerator.manifest["registers"]))
    built = build("icarus", {"design.v": accelerator.verilog}, accelerator.top)
    built.run(Path(__file__).parents[1] / f"{bench}.py", tmp_path)
    assert len(list(ElementTree.parse(tmp_path / "results.xml").iter("testcase"))) == tests


@pytest.mark.parametrize(
    ("item", "lanes", "video"),
    [
        (Unsigned(1), 1, False),
        (Complex[Signed(18)], 3, False),
        (Unsigned(8)[4], 2, True),
        (Signed(70), 2, False),
        (Signed(16)[300], 1, False),
    ],
    ids=str,
)
def test_stream_items_of_any_width_cross_the_ports(item, lanes, video):
    design = adder_design(item, lanes=lanes, video=video)
    result = simulate(Accelerator(design), design.job({}, {}), Options(simulator="icarus", stall=0.3))
    assert result.passed, result.problems


def test_registers_are_rewritten_between_frames():
    design = adder_design(lanes=4, video=True, register=True)
    jobs = [design.job({}, settings) for settings in ({}, {"offset": 100}, {"offset": 0})]
    results = simulate_jobs(Accelerator(design), jobs, Options(simulator="icarus"))
    assert [(r.problems, r.cycles) for r in results] == [([], 13)] * 3
    assert (results[2].outputs["y"] == jobs[2].inputs["x"]).all()


def test_a_stream_design_has_only_the_ports_that_it_needs():
    def ports(**choices):
        return {port.name: port.width for port in Accelerator(adder_design(**choices)).ports}

    plain = {f"{side}_t{s}" for side in ("s_axis_x", "m_axis_y") for s in ("data", "last", "valid", "ready")}
    assert ports().keys() == {"aclk", "aresetn"} | plain
    full = ports(lanes=4, video=True, register=True)
    assert [full[f"m_axis_y_t{signal}"] for signal in ("data", "keep", "user")] == [64, 8, 1]
    assert "s_axil_awaddr" in full and "irq" not in full


def test_every_burst_carries_the_chosen_protection_and_cache_bits():
    built = Accelerator(copy_design(), options=AxiOptions(axprot=2, axcache=11))
    fields = [f"m_axi_{channel}{field}" for channel in ("ar", "aw") for field in ("prot", "cache")]
    assert watch(built, [built.job({}, {})], "m_axi_arvalid || m_axi_awvalid", fields) == [(2, 11, 2, 11)]


@pytest.mark.parametrize(("bus", "max_burst", "longest"), [(64, 16, 16), (512, 256, 64)])
def test_vivado_is_told_what_each_bus_does(bus, max_burst, longest):
    verilog = Accelerator(
        copy_design(bus=bus, granule=bus // 64), options=AxiOptions(max_burst=max_burst)
    ).verilog
    for port, outstanding, beats in [("m_axi", 8, longest), ("s_axil", 1, 1)]:
        (line,) = [line for line in verilog.splitlines() if f"{port} AWADDR" in line]
        counts = f"NUM_READ_OUTSTANDING {outstanding}, NUM_WRITE_OUTSTANDING {outstanding}"
        assert f'SUPPORTS_NARROW_BURST 0, {counts}, MAX_BURST_LENGTH {beats}"' in line
