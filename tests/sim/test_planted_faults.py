"""Faults planted in the shipped designs' Verilog, one at a time. The bench must catch each at the ports."""

import functools
import re

import numpy as np
import pytest
from small_jobs import assert_passed, native, small_job

from tilewright.sim import Aborted, BusError, Illegal, Options, simulate_jobs

pytestmark = pytest.mark.full

KINDS = {
    "minus": (r"(?<=[\w)\]} ]) \+ ", " - "),
    "plus": (r"(?<=[\w)\]} ]) - ", " + "),
    "times": (r"(?<=[\w)\]} ]) \* ", " + "),
    "or": (r"(?<=[\w)\]} ]) & ", " | "),
    "and": (r"(?<=[\w)\]} ]) \| ", " & "),
    "inclusive": (r" ([<>]) ", r" \1= "),
    "exclusive": (r"(^  (?:assign|wire) .*|<= .*) ([<>])= ", r"\1 \2 "),
    "off_by_one": (r" ([=!]=) (\d+'h\w+)", r" \1 \2 - 1"),
    "stuck_low": (r"(clk\) \w+ <= )(.*);", r"\1(\2) >> 1 << 1;"),
    "stuck_high": (r"(clk\) \w+ <= )(.*);", r"\1(\2) | 1'b1;"),
    "no_reset": (r"= rst \? \S+ : ", "= "),
}

# By design and by the end of a module's name. Each fault goes to the middle one of the places that suit its kind.
FAULTS = {
    "gemm": {
        "dot": ["times", "minus"],
        "control": ["stuck_low"],
        "master": ["exclusive", "or"],
        "master_ar": ["minus", "plus", "no_reset"],
        "master_aw": ["inclusive", "stuck_high"],
        "master_w": ["and"],
        "master_aw_queue": ["off_by_one"],
        "plm_a_plm_handover": ["off_by_one"],
        "plm_c_plm_handover": ["inclusive"],
        "load_b_dma": ["or"],
        "sum_k_fold": ["minus"],
    },
    "farrow": {
        "farrow_datapath": ["minus", "plus", "times", "stuck_low"],
        "farrow_control": ["off_by_one", "no_reset"],
        "farrow_control_results": ["minus", "off_by_one"],
    },
    "dft": {
        "folded_datapath": ["plus", "stuck_high"],
        "gather_pack": ["exclusive", "no_reset"],
        "y_register": ["and"],
    },
    "color_detect": {
        "rgba2hue_datapath": ["plus", "inclusive", "stuck_low"],
        "in_range_1_datapath": ["inclusive"],
        "bitwise_or_datapath": ["and"],
        "x_fork0": ["or"],
        "core": ["off_by_one"],
    },
    "conv": {
        "dot_product": ["times"],
        "requantise_datapath": ["minus", "stuck_high"],
        "plm_x_ring_gate": ["or"],
    },
    "bottleneck": {"add_skip_datapath": ["minus"], "lines2_ring": ["or"]},
}

# These leave every output right, and show only in the bench's count of cycles or of bytes read.
WASTEFUL = {
    ("gemm", "master_ar", "plus"): "each read runs two bytes too far",
    ("gemm", "plm_a_plm_handover", "off_by_one"): "the loader uses only one of its two slots",
}
HARMLESS = {
    ("color_detect", "rgba2hue_datapath", "inclusive"): "where green equals blue, both formulas give one hue",
}


def planted(name, module, kind):
    verilog = native(name).verilog
    body = re.search(rf"^module {name}(_core(_processes)?)?_{module}\(.*?^endmodule", verilog, re.M | re.S)
    pattern, change = KINDS[kind]
    places = list(re.compile(pattern, re.M).finditer(verilog, *body.span()))
    place = places[len(places) // 2]
    return verilog[: place.start()] + place.expand(change) + verilog[place.end() :]


def runs(accelerator):
    """Jobs and options, the quickest first."""
    first, second = small_job(accelerator, 1), small_job(accelerator, 2, tokens=150)
    if accelerator.design.name == "conv":
        scale = np.random.default_rng(0).integers(0, 9, first.inputs["scale"].shape)
        first = accelerator.job(first.inputs | {"scale": scale}, first.settings | {"shift": 11})
    yield [first], {"stall": 0.3}
    yield [Aborted(first, 30), second], {"sink_stall": 0.9, "meddle": True, "lazy_ready": True}
    if accelerator.design.uses_memory:
        yield [first, Illegal(first, {accelerator.design.registers[0].name: 0}), second], {"mem_latency": 200}
        # The first row of the first input lies across a 4 KB boundary.
        yield [small_job(accelerator, **{accelerator.design.inputs[0].address.name: 0x20FFF})], {}
        yield [first, first], {"bus_error": BusError("read", 2)}
    if accelerator.design.name == "conv":
        # The rows do not fill the ring a whole number of times.
        yield [small_job(accelerator, height=7)], {}


def results(name, verilog):
    accelerator = native(name)
    for jobs, options in runs(accelerator):
        yield from simulate_jobs(accelerator, jobs, Options(simulator="icarus", **options), verilog=verilog)


@functools.cache
def untouched(name):
    assert_passed(found := list(results(name, None)))
    return figures(found)


def figures(found):
    return [(result.cycles, result.bytes_read) for result in found]


@pytest.mark.parametrize(
    ("name", "module", "kind"),
    [
        (name, module, kind)
        for name, modules in FAULTS.items()
        for module in modules
        for kind in modules[module]
    ],
)
def test_a_planted_fault_is_caught(name, module, kind):
    before, found = untouched(name), results(name, planted(name, module, kind))
    if (name, module, kind) in WASTEFUL | HARMLESS:
        assert_passed(found := list(found))
        assert (figures(found) == before) == ((name, module, kind) in HARMLESS)
    else:
        assert not all(result.passed for result in found)
