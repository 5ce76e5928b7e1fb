import json

import numpy as np
import pytest

from tilewright import flow, toolchain
from tilewright.hls import Signed, cast, design, kernel


@design(reference=lambda a, b: np.clip(a * b >> 16, -2048, 2047))
@kernel
def scaled(a: Signed(16, 15), b: Signed(16, 12)):
    return cast(a * b, Signed(12, 11), overflow="saturate")


@pytest.fixture(scope="module")
def built():
    return flow.build(scaled, target="ecp5", clock=160)


def test_gates_reset_and_saturate_as_the_multiplexers_did(built):
    assert flow.sim(built, simulator="icarus", stall=0.3).passed


def test_no_flip_flop_uses_its_reset_pin_and_the_multiplier_has_registers_of_its_own(built, tmp_path):
    (tmp_path / "a.v").write_text(built.verilog)
    script = "read_verilog a.v; synth_ecp5 -top scaled; write_json a.json"
    toolchain.require("yosys").run("-q", "-p", script, cwd=tmp_path)
    cells = json.loads((tmp_path / "a.json").read_text())["modules"]["scaled"]["cells"].values()
    flops = [cell["connections"] for cell in cells if cell["type"] == "TRELLIS_FF"]
    assert {flop["LSR"][0] for flop in flops} == {"0"}

    (multiplier,) = (cell["connections"] for cell in cells if cell["type"] == "MULT18X18D")
    source, readers = {f["Q"][0]: f["DI"][0] for f in flops}, {f["DI"][0]: f["Q"][0] for f in flops}
    assert source[multiplier["A3"][0]] in source and readers[multiplier["P20"][0]] in readers
