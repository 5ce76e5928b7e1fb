"""Timing closure. The fast tests stand a model of the router in for nextpnr; the full one routes."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from as_numpy import assert_as_numpy
from random_arrays import random_arrays
from tiers import tiered
from typer.testing import CliRunner

from tilewright import flow
from tilewright.cli.commands import app
from tilewright.errors import InputError, InputWarning
from tilewright.flow import closing
from tilewright.hls.targets import TARGETS
from tilewright.synth import DoesNotFit, Routing, choose_device
from tilewright.synth.timing import PathStep, TimedPath

SOURCE = """from tilewright.hls import Signed, cast, kernel, state, update

@kernel
def chain(x: Signed(12), z: Signed(12)):
    for step in range(6):
        x = cast((x + z) ^ step + 1, Signed(12))
    return x

@kernel
def loop(x: Signed(12)):
    total = state(Signed(12))
    update(total, cast(((total + x) ^ 5) + x, Signed(12)))
    return total

@kernel
def product(x: Signed(21), z: Signed(12)):
    return x * z
"""
ECP5 = {"target": "ecp5", "clock": 100}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("own.py").write_text(SOURCE)


def kernel_of(accelerator):
    return accelerator.design.report()["kernels"][0]


def closed(monkeypatch, name, delay, tries, operation="", **parameters):
    """Close a design whose slowest path lies in its kernel, and takes `delay(accelerator)`."""

    def route(accelerator, device, progress):
        ns = delay(accelerator)
        path = TimedPath(
            ns, 0, [PathStep(ns, f"core.processes.{name}.datapath.x_add_0_s1", operation=operation)]
        )
        return Routing(str(device), accelerator.seed, 100, 1000 / ns, ns <= 10, [path], {}, {})

    monkeypatch.setattr(closing, "route", route)
    return closing.close_timing(
        flow.build(f"own.py:{name}", parameters, **ECP5), choose_device("ecp5"), tries, None
    )


def test_a_failing_kernel_gets_shorter_stages_and_the_file_builds_them_again(monkeypatch):
    first = flow.build("own.py:chain", **ECP5)
    stages = kernel_of(first)["latency"]
    best, closure = closed(monkeypatch, "chain", lambda built: 13 * stages / kernel_of(built)["latency"], 6)
    assert (len(closure.tries), closure.seed, closure.margins_ns) == (2, 2, {"chain": 3.2})
    Path("c.json").write_text(closure.text)
    again = flow.build("own.py:chain", **ECP5, closure="c.json")
    assert (again.verilog, again.seed) == (best.verilog, 2) and best.verilog != first.verilog
    with pytest.raises(InputError, match="Add --target ecp5 --clock 100"):
        flow.build("own.py:chain", closure="c.json")
    with pytest.warns(InputWarning, match="not the Verilog that the closure was routed with"):
        other = flow.build("own.py:chain", **ECP5, name="other", closure="c.json")
    assert (kernel_of(other)["latency"], other.seed) == (kernel_of(best)["latency"], 2)


def test_a_closure_from_an_earlier_release_is_applied_and_asks_for_a_new_check():
    stored = {
        "format": 1,
        "target": "ecp5",
        "clock_mhz": 100.0,
        "device": "ecp5 85k, speed grade 8",
        "seed": 4,
    }
    stored |= {"margins_ns": {"chain": 3.2}, "verilog_sha256": "0" * 64, "tries": []}
    Path("c.json").write_text(json.dumps(stored))
    line = "generate own.py:chain -o out --target ecp5 --clock 100 --closure c.json --json"
    result = CliRunner().invoke(app, line.split())
    assert (
        result.exit_code == 0 and "Timing must be checked again" in json.loads(result.stdout)["warnings"][0]
    )
    plain = flow.build("own.py:chain", **ECP5)
    assert Path("out/chain.v").read_text() == plain.rebuild({"chain": 3.2}).verilog != plain.verilog


def test_a_near_miss_that_margins_make_worse_goes_on_with_seeds_alone(monkeypatch):
    def delay(built):
        return 12 if built.design.platform.margins_ns else {1: 10.3, 3: 10.4, 4: 9.9}[built.seed]

    _, closure = closed(monkeypatch, "chain", delay, 6)
    assert [bool(each.margins_ns) for each in closure.tries] == [False, True, False, False]
    assert (closure.seed, closure.margins_ns) == (4, {})


def test_closure_never_lowers_the_rate_and_keeps_the_fastest_try(monkeypatch):
    best, closure = closed(monkeypatch, "loop", lambda built: {1: 16, 2: 15, 3: 17}[built.seed], 3)
    assert (kernel_of(best)["ii"], closure.margins_ns, closure.seed, len(closure.tries)) == (1, {}, 2, 3)


def test_a_schedule_that_does_not_fit_leaves_the_seeds(monkeypatch):
    def delay(built):
        if built.design.platform.margins_ns:
            raise DoesNotFit("Too many flip-flops.")
        return 13 - built.seed

    _, closure = closed(monkeypatch, "chain", delay, 6)
    assert (closure.seed, closure.margins_ns) == (3, {})


def dsps(accelerator):
    return accelerator.design.estimate()["dsps"]


def test_mixed_products_give_the_same_results_on_fewer_blocks():
    plain, mixed = (flow.build("own.py:product", {"multipliers": each}, **ECP5) for each in ("auto", "mixed"))
    assert (dsps(plain), dsps(mixed)) == (2, 1) and flow.sim(mixed, simulator="icarus").passed


def test_a_product_that_a_margin_does_not_cure_moves_to_logic(monkeypatch):
    def delay(built):
        return 11 if dsps(built) else 9

    best, closure = closed(monkeypatch, "product", delay, 4, "multiply")
    assert [(each.margins_ns, each.in_logic) for each in closure.tries] == [
        ({}, []),
        ({"product": 1.2}, []),
        ({}, ["product"]),
    ]
    Path("c.json").write_text(closure.text)
    assert flow.build("own.py:product", **ECP5, closure="c.json").verilog == best.verilog
    assert flow.sim(best, simulator="icarus").passed
    for operation, multipliers in (("add", "auto"), ("multiply", "dsp")):
        _, closure = closed(monkeypatch, "product", delay, 4, operation, multipliers=multipliers)
        assert [each.in_logic for each in closure.tries] == [[]] * 4


def test_products_move_to_logic_where_dsp_blocks_run_out(monkeypatch):
    def short_of(with_dsps, without=None):
        def delay(built):
            if lacking := with_dsps if dsps(built) else without:
                raise DoesNotFit(f"It needs more {lacking}.")
            return 9

        return delay

    _, closure = closed(monkeypatch, "product", short_of("DSP multipliers"), 1)
    assert (closure.in_logic, len(closure.tries)) == (["product"], 1)
    with pytest.raises(DoesNotFit, match="more block RAMs"):
        closed(monkeypatch, "product", short_of("block RAMs"), 1)
    with pytest.raises(DoesNotFit, match="more DSP multipliers"):
        closed(monkeypatch, "product", short_of("DSP multipliers", "LUTs"), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"tries": 3}, "Add --close"), ({"close": True, "tries": 0}, "from 1 to 100, not 0")],
)
def test_bad_tries_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        flow.synth(flow.build("own.py:chain", **ECP5), **options)


def test_another_file_is_no_closure():
    with pytest.raises(InputError, match=r"own.py is no closure \(Invalid JSON"):
        flow.build("own.py:chain", **ECP5, closure="own.py")


@pytest.mark.full
def test_run_saves_its_closure_and_generate_gives_that_verilog(monkeypatch):
    # With delays that are far too short, the first schedule misses the clock however well it is routed.
    monkeypatch.setitem(TARGETS, "ecp5", replace(TARGETS["ecp5"], lut=0.3, carry=0.4))

    def call(line):
        result = CliRunner().invoke(app, f"{line} --target ecp5 --clock 130 --json".split())
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    device = "--pnr --device 12k --speed 6"
    found = call(f"run own.py:chain -o closed {device} --close --require-clock --simulator icarus")["synth"]
    assert 130 <= found["fmax_mhz"] == found["closure"]["tries"][-1]["fmax_mhz"]
    assert len(found["closure"]["tries"]) >= 2 and found["closure"]["margins_ns"]["chain"] > 0
    call("generate own.py:chain -o again --closure closed/chain.closure.json")
    assert Path("again/chain.v").read_text() == Path("closed/chain.v").read_text()
    assert (
        call(f"synth own.py:chain {device} --closure closed/chain.closure.json")["routing"]
        == found["routing"]
    )
    assert call(f"synth own.py:chain {device} --close")["closure"] == json.loads(
        Path("chain.closure.json").read_text()
    )


def test_a_margin_puts_a_register_after_a_fifo_that_is_block_ram():
    plain = flow.build("fft", {"n": 256, "out_bits": 25}, target="ecp5", clock=150)
    closed = plain.rebuild({"butterflies": 0.01})
    assert "butterflies_register" in closed.verilog and "butterflies_register" not in plain.verilog
    x = {"x": np.random.default_rng(0).integers(-999, 999, (2, 256, 2))}
    quiet, stalled = (flow.sim(closed, x, simulator="icarus", stall=stall) for stall in (0, 0.4))
    assert quiet.passed and stalled.passed and quiet.cycles == quiet.predicted_cycles


@pytest.mark.parametrize("seed", tiered(range(200), quick=2, full=6))
def test_a_margin_changes_no_result_of_a_procedure(seed, tmp_path):
    function, example = random_arrays(seed, tmp_path)
    assert_as_numpy(function, example, _with_margin, simulator="icarus")


def _with_margin(built, *given, **options):
    return flow.sim(built.rebuild({built.design.name: 1.5}), *given, **options)


def test_a_margin_shortens_the_stages_of_a_procedure():
    plain = flow.build(Path(__file__).parents[2] / "examples/procedures/kmp.py", **ECP5)
    assert plain.rebuild({"kmp": 3.0}).verilog != plain.verilog
