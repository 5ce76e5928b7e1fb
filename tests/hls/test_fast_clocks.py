"""The registers that a loop nest gets only where its clock leaves too little time."""

from pathlib import Path

import pytest

from tilewright import flow

EXAMPLE = Path(__file__).parents[2] / "examples/l1_distance.py"


@pytest.mark.full
@pytest.mark.parametrize(("clock", "staged"), [(100, False), (150, True)])
def test_staged_addresses_and_a_skid_between_reductions(clock, staged):
    built = flow.build(EXAMPLE, target="ecp5", clock=clock)
    assert [f"{name}(" in built.verilog for name in ("load_a_dma_row", "sum_k_skid")] == [staged] * 2
    sizes = {"m": 70, "n": 5, "k": 131}
    steady, stalled = (flow.sim(built, None, sizes, stall=stall) for stall in (0, 0.5))
    assert steady.passed and stalled.passed
    assert steady.predicted_cycles == pytest.approx(steady.cycles, rel=0.01)


@pytest.mark.parametrize(
    ("name", "clock", "registers"),
    [
        ("stencil", 150, 2),
        pytest.param("stencil", 125, 1, marks=pytest.mark.full),
        pytest.param("dense_layer", 150, 1, marks=pytest.mark.full),
        pytest.param("dense_layer", 125, 0, marks=pytest.mark.full),
    ],
)
def test_a_block_ram_gets_a_register_with_no_logic_after_it(name, clock, registers):
    built = flow.build(EXAMPLE.with_stem(name), target="ecp5", clock=clock)
    assert next(node for node in built.design.graph.nodes if node.name == "plm_x").plan.staged == registers
    steady, stalled = (flow.sim(built, simulator="icarus", stall=stall) for stall in (0, 0.5))
    assert steady.passed and stalled.passed
    assert steady.predicted_cycles == pytest.approx(steady.cycles, rel=0.01)
