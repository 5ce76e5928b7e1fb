"""No port of either socket offers or takes anything during reset, whatever its registers hold."""

import pytest
from tiny_designs import adder_design, copy_design

from tilewright.sim import Options, simulate
from tilewright.soc import Accelerator, EspOptions
from tilewright.toolchain import require

ACCELERATORS = {
    "stream": lambda: Accelerator(adder_design(lanes=2, video=True, register=True)),
    "memory": lambda: Accelerator(copy_design()),
    "esp": lambda: Accelerator(copy_design(), options=EspOptions()),
}


@pytest.mark.parametrize("kind", ACCELERATORS)
def test_every_valid_and_ready_is_low_from_the_first_cycle_of_reset(kind, tmp_path):
    built = ACCELERATORS[kind]()
    (tmp_path / "design.v").write_text(built.verilog)
    outputs = [port.name for port in built.ports if port.direction == "output"]
    events = [name for name in outputs if name.endswith(("valid", "ready", "irq", "acc_done"))]
    # With no initial state given, the proof covers every state of the registers.
    proof = f"sat -seq 1 -set {built.ports[1].name} 0 {' '.join(f'-prove {name} 0' for name in events)}"
    script = f"read_verilog design.v; hierarchy -top {built.top}; proc; flatten; memory; {proof}"
    assert len(events) >= 5 and "no model found: SUCCESS" in require("yosys").run("-p", script, cwd=tmp_path)


def test_the_bench_fails_a_ready_during_reset():
    built = Accelerator(adder_design())
    ports = ", ".join(f"{p.direction} [{p.width - 1}:0] {p.name}" for p in built.ports)
    verilog = f"module adder({ports}); assign s_axis_x_tready = 1, m_axis_y_tvalid = 0; endmodule"
    result = simulate(built, built.job({}, {}), Options(simulator="icarus"), verilog=verilog)
    assert result.faults[0] == "s_axis_x_tready is not low during reset"
