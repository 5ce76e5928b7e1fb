"""The cycles and the RAMs that the transforms save."""

import re

import numpy as np
import pytest
from random_loops import procedure_of
from random_programs import loaded

from benchmarks import loop_programs as programs
from benchmarks.procedures import FOLDER
from benchmarks.transforms import DEFINITE, long_source
from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.hls.backends.pipelined import regular

full = pytest.mark.full


def exact_cycles(procedure, inputs=None, **parameters):
    built = flow.build(procedure, parameters)
    inputs = built.design.job(inputs or {}, {}).inputs
    result = flow.model(built, inputs)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(result.outputs["y"], procedure(**inputs))
    return result.predicted_cycles


def ram_bits(built):
    """Of the arrays' memories in the Verilog, copies included."""
    sizes = re.findall(r"reg \[(\d+):0\] array\w+_ram\d+ \[(\d+):0\]", built.verilog)
    return sum((int(width) + 1) * (int(depth) + 1) for width, depth in sizes)


def test_rows_with_a_recurrence_through_an_array_are_interleaved():
    assert exact_cycles(programs.recurrence) <= 6000


def test_a_triangle_is_exchanged_to_free_its_sums():
    assert exact_cycles(programs.cholesky, DEFINITE) <= 4 * 2324


def test_a_comparison_of_floats_takes_no_stage_of_its_own(tmp_path):
    source = """
    def own(x: Float32[100]):
        for i in range(1, 100):
            item, j = x[i], i
            while j > 0 and x[j - 1] > item:
                x[j] = x[j - 1]
                j -= 1
            x[j] = item
        return x
    """
    assert exact_cycles(procedure_of(source, tmp_path), {"x": np.arange(100.0, 0, -1)}) <= 3.3 * 4950


def test_the_loop_that_can_fill_the_threads_takes_turns(tmp_path):
    source = """
    def own(count: Signed(8)[48], a: Float32[48, 4, 4]):
        y = np.zeros((48, 4), np.float32)
        for cell in range(48):
            for p in range(count[cell]):
                for q in range(count[cell]):
                    y[cell // 3 * 3 + cell % 3, p] += a[cell, p, q]
        return y
    """
    result = flow.model(procedure_of(source, tmp_path), {"count": np.full(48, 3)})
    assert [loop["loop"] for loop in result.loops if "turns" in loop["note"]] == ["cell"]


def test_unrolling_a_stencil_makes_it_faster():
    plain, unrolled = (exact_cycles(programs.jacobi, bus=512, unroll_j=by) for by in (1, 8))
    assert plain >= 6 * unrolled


def test_an_input_loads_at_the_width_of_the_bus(tmp_path):
    last = procedure_of("def own(x: Unsigned(8)[4001]):\n    return x[-1]", tmp_path)
    assert exact_cycles(last, bus=256) < 4001 / 32 + 150


@pytest.mark.parametrize(
    ("design", "parameters", "elements"),
    [(FOLDER / "stencil.py", {}, 2 * 128 * 64), (programs.product(64, 64, 64), {"unroll_j": 8}, 3 * 64 * 64)],
    ids=["stencil", "product"],
)
def test_no_ram_is_copied_for_neighbours_or_lanes(design, parameters, elements):
    assert 32 * elements <= ram_bits(flow.build(design, parameters)) <= 32 * elements * 1.1


@full
@pytest.mark.parametrize(("socket", "stall", "by"), [("axi", 0, 1), ("axi", 0.3, 4), ("esp", 0, 4)])
def test_an_output_leaves_while_the_input_still_loads(socket, stall, by, tmp_path):
    source = """
    def own(a: Signed(16)[40, 54]):
        y = np.ones_like(a)
        for i in range(1, 39):
            for j in range(1, 53):
                y[i, j] = a[i - 1, j] ^ a[i + 1, j] ^ a[i, j - 1] ^ a[i, j + 1]
        return y
    """
    result = flow.sim(
        flow.build(procedure_of(source, tmp_path), {"unroll_j": by}, socket=socket),
        simulator="icarus",
        stall=stall,
    )
    assert (result.problems, result.checked_against) == ([], "reference")
    assert stall or result.predicted_cycles == pytest.approx(result.cycles, rel=0.06)


@pytest.mark.parametrize(("kind", "count"), [("stores", 20), ("elif", 48)])
def test_the_verilog_grows_in_step_with_the_source(kind, count, tmp_path):
    sizes = []
    for times in (1, 2):
        procedure = loaded(long_source(kind, times * count), tmp_path / f"own{times}.py").own
        sizes.append(len(flow.build(procedure).verilog))
    assert exact_cycles(procedure) and sizes[1] < 2 * sizes[0]


def test_a_long_regular_job_is_modelled_from_a_sample_of_its_steps(monkeypatch):
    built = flow.build(programs.product(80, 50, 60))
    compiled = built.design.node.compiled
    assert regular.counted(compiled, compiled.program.body, {}).total() > regular.MANY_STEPS
    quick = flow.model(built)
    monkeypatch.setattr(regular, "MANY_STEPS", 1 << 40)
    whole = flow.model(built)
    np.testing.assert_array_equal(quick.outputs["y"], whole.outputs["y"])
    assert quick.predicted_cycles == pytest.approx(whole.predicted_cycles, rel=0.002)
    assert [loop["steps"] for loop in quick.loops] == [loop["steps"] for loop in whole.loops]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("assert i + j < 897", "own.py:8: assertion failed"),
        ("y[i, j] = y[i, j]", "own.py:8: this reads an element"),
    ],
)
def test_a_long_regular_job_still_reports_what_is_wrong(line, message, tmp_path):
    source = f"""
    def own(a: Signed(8)[500]):
        y = np.empty((400, 501), np.int8)
        for i in range(400):
            for j in range(501):
                {line}
                y[i, 500 - j] = a[i]
        return y
    """
    with pytest.raises(InputError, match=message):
        flow.model(procedure_of(source, tmp_path), {"a": np.ones(500, int)})


def test_independent_loops_are_tiled_and_others_are_refused():
    product = programs.product(10, 12, 6)
    assert exact_cycles(product, tile_i=4, tile_j=6)
    assert "j_tile in range(0, 12, 6)" in dict(flow.forms(product, {"tile_j": 6}))["tile"]
    with pytest.raises(CompileError, match=r"Loop k cannot be tiled.*Set tile_k to 0"):
        flow.build(product, {"tile_k": 2})


def test_a_shift_or_a_kernel_in_a_branch_that_is_not_taken_gets_operands_in_range(tmp_path):
    source = """
    def own(x: Signed(16)[32]):
        y = np.zeros(32, np.int64)
        for i in range(32):
            v = int(x[i])
            if 0 <= v < 8:
                n = v if i > 3 else 1
                y[i] = (i << n) + twice(n)
        return y
    @kernel
    def twice(v: Unsigned(3)):
        return v + v
    """
    assert exact_cycles(procedure_of(source, tmp_path), {"x": np.arange(-16, 16) ** 3})
