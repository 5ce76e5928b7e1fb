import numpy as np
import pytest

from benchmarks.procedures import FLOORS, FOLDER, data
from tilewright import flow
from tilewright.errors import CompileError
from tilewright.hls import Signed, design, procedure

full = pytest.mark.full


def built(name, **parameters):
    return flow.build(FOLDER / f"{name}.py", parameters)


@pytest.mark.parametrize(
    "name",
    [
        name if name == "aes" else pytest.param(name, marks=pytest.mark.soak if name == "forces" else full)
        for name in FLOORS
    ],
)
def test_the_verilog_equals_numpy_and_takes_the_predicted_cycles(name):
    design, simulator = built(name), "icarus" if name == "aes" else "verilator"
    steady, stalled = (flow.sim(design, data(name), simulator=simulator, stall=stall) for stall in (0, 0.3))
    assert (steady.problems, stalled.problems, stalled.checked_against) == ([], [], "reference")
    assert steady.cycles <= 6 * FLOORS[name]
    assert steady.predicted_cycles == pytest.approx(steady.cycles, rel=0.03)


@pytest.mark.parametrize(
    ("name", "most"),
    [("histogram", 1.1), ("stencil", 1.1), ("bfs", 2.2), ("spmv", 2), ("forces", 2), ("fft", 3.2)],
)
def test_cycles_over_the_floor(name, most):
    assert flow.model(built(name), data(name)).predicted_cycles <= most * FLOORS[name]


@pytest.mark.parametrize("loop", ["k", *(pytest.param(loop, marks=full) for loop in "ij")])
def test_unrolling_any_loop_of_matmul_makes_it_faster_and_keeps_the_order_of_its_sums(loop):
    a, b = np.random.default_rng(0).normal(size=(2, 64, 64))
    result = flow.model(built("matmul", **{f"unroll_{loop}": 4}), {"a": a, "b": b})
    assert result.predicted_cycles <= 85_000
    assert (result.outputs["y"] == sum(np.outer(a[:, k], b[k]) for k in range(64))).all()


def test_the_loop_table_names_what_limits_each_loop():
    outer, inner = flow.model(built("align"), data("align")).loops[1:3]
    assert (outer["loop"], outer["trips"], outer["note"]) == ("i", 128, "flattened")
    assert (inner["line"], inner["steps"], inner["limit"]) == (
        "align.py:17",
        128**2,
        "the dependence through score",
    )


@full
def test_the_timeline_shows_a_procedure_at_work():
    result = flow.sim(built("merge_sort"), timeline=True)
    (states,) = (track.states for track in result.timeline.tracks if track.name == "merge_sort")
    assert sum(states["working"]) > 0.9 * result.cycles


def test_design_above_a_procedure_is_refused():
    with pytest.raises(CompileError, match="leave @design out"):

        @design
        @procedure
        def total(x: Signed(8)[4]):
            return x[0]
