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


@pytest.mark.full
@pytest.mark.parametrize(("clock", "staged"), [(125, False), (150, True)])
def test_lanes_are_zeroed_in_a_cycle_of_their_own_after_a_slow_block_ram(clock, staged):
    built = flow.build(EXAMPLE.with_stem("dense_layer"), target="ecp5", clock=clock)
    assert next(node for node in built.design.graph.nodes if node.name == "plm_w").plan.staged == staged
    steady, stalled = (flow.sim(built, simulator="icarus", stall=stall) for stall in (0, 0.5))
    assert steady.passed and stalled.passed
    assert steady.predicted_cycles == pytest.approx(steady.cycles, rel=0.01)
