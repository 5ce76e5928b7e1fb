"""A built design is plain Amaranth, which Amaranth's own back end and simulator take."""

import numpy as np
import pytest
from amaranth.back import verilog
from amaranth.hdl import Module
from amaranth.sim import Simulator
from shipped import every_design, small

from benchmarks.examples import example
from tilewright import flow
from tilewright.sim import Options, simulate


def check_both(built, settings):
    job, options = built.job({}, settings), Options(stall=0.2)
    ours, theirs = (simulate(built, job, options, verilog=text) for text in (None, built.amaranth_verilog()))
    assert (ours.passed, theirs.passed, theirs.problems, theirs.cycles) == (True, True, [], ours.cycles)


@pytest.mark.parametrize("name", every_design("fir"))
def test_both_verilog_files_of_a_shipped_design_pass_one_bench_in_the_same_cycles(name):
    check_both(*small(name))


@pytest.mark.full
@pytest.mark.parametrize("name", ["procedures/histogram", "stages/running_maximum", "rtl/own_modules"])
def test_so_do_those_of_procedures(name):
    check_both(example(name), {})


def test_a_procedure_needs_no_module_that_amaranth_does_not_write():
    text = verilog.convert(example("procedures/histogram").component(), emit_src=False)
    assert "$known" not in text
    assert "input clk;" in text


def test_a_component_runs_in_its_parents_domain():
    built, m, y = flow.build("fir", {"taps": [1, -2, 3]}, socket="plain"), Module(), []
    m.submodules.fir = fir = built.component()

    async def bench(context):
        context.set(fir.x_valid, 1)
        for sample in range(30):
            context.set(fir.x, sample**2)
            *_, valid, value = await context.tick().sample(fir.y_valid, fir.y)
            y.extend([value] * valid)

    simulator = Simulator(m)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    assert y == np.convolve(np.arange(30) ** 2, [1, -2, 3])[: 30 - built.manifest["latency"]].tolist()
