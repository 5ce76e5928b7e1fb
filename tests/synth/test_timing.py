import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from benchmarks import calibrate
from tilewright import flow
from tilewright.cli.commands import app
from tilewright.errors import InputError, ToolError
from tilewright.synth import DoesNotFit, choose_device, route
from tilewright.synth.delays import Delays
from tilewright.toolchain import nextpnr

SOURCE = """from tilewright.hls import Signed, kernel

@kernel
def scale(x: Signed(12), gain: Signed(12)):
    offset = x + 5
    return offset * gain
"""
SDF = """(CELLTYPE "top")
(INTERCONNECT a/Q sum/A (1:1:1000) (1:1:900))
(INTERCONNECT b/Q sum/B (1:1:200) (1:1:200))
(INTERCONNECT sum/F c\\$1/DI (1:1:100) (1:1:100))
(INTERCONNECT pin/O b/DI (1:1:9000) (1:1:9000))
(CELLTYPE "FF")
(INSTANCE a)
(IOPATH CLK Q (1:1:400) (1:1:400))
(INSTANCE b)
(IOPATH CLK Q (1:1:400) (1:1:400))
(SETUPHOLD (posedge DI) (posedge CLK) (0:0:50) (0:0:0))
(INSTANCE c\\$1)
(SETUPHOLD (posedge DI) (posedge CLK) (0:0:50) (0:0:0))
(CELLTYPE "LUT")
(INSTANCE sum)
(IOPATH A F (1:1:200) (1:1:200))
(IOPATH B F (1:1:300) (1:1:300))
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scale.py").write_text(SOURCE)


def call(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.stdout


def test_the_slowest_path_is_found_and_cut_into_pieces():
    delays = Delays(SDF.splitlines())
    ((period, end),) = delays.ends()
    assert (period, end) == (pytest.approx(1.75), ("c$1", "DI"))
    assert [hop.cell for hop in delays.path(end)] == ["a", "sum", "c$1"]
    assert dict(calibrate.pieces(delays.path(end))) == pytest.approx({"register": 0.55, "lut": 1.2})


def test_a_missed_clock_is_reported_with_its_source_line_and_fails_only_on_request():
    line = "synth scale.py --target ecp5 --clock 170 --device 12k --speed 6"
    found = json.loads(call(f"{line} --pnr --json"))
    routing, fmax = found["routing"], found["fmax_mhz"]
    assert 50 < fmax < 170 and not routing["met"] and routing["device"] == "ecp5 12k, speed grade 6"
    assert (found["throughput"], found["throughput_unit"]) == (fmax, "Msps")
    assert routing["paths"][0]["delay_ns"] == pytest.approx(1000 / fmax, rel=0.01)
    assert routing["paths"][0]["steps"][-1]["line"] == "scale.py:6"
    # The harness removes nothing, and adds a register for every port bit.
    assert routing["resources"]["DSP multipliers"]["used"] == found["dsps"] == 1
    assert routing["resources"]["flip-flops"]["used"] >= found["ffs"] + 16 + 16 + 32
    shown = call(f"{line} --require-clock", 1)
    assert "MISSES the 170 MHz" in shown and re.search(r"multiply +scale.py:6 +return offset \* gain", shown)


@pytest.mark.full
def test_an_ice40_is_routed_once():
    built, device = flow.build("scale.py", target="ice40", clock=30), choose_device("ice40", "HX1K")
    routing, steps = route(built, device), []
    assert routing.met and routing.fmax_mhz >= 30
    assert routing.paths[0].delay_ns == pytest.approx(1000 / routing.fmax_mhz, rel=0.02)
    assert {step.line for step in routing.paths[0].steps} & {"scale.py:5", "scale.py:6"}
    assert route(built, device, progress=lambda *step: steps.append(step)) == routing and not steps


@pytest.mark.parametrize(
    ("device", "parameters", "short"),
    [
        ("lp384", {}, r"\d+ logic cells \(ICESTORM_LC\), and there are 384"),
        pytest.param("up5k", {"lanes": 9, "multipliers": "dsp"}, "9 DSP multipliers", marks=pytest.mark.full),
    ],
)
def test_a_design_that_does_not_fit_names_the_resource(device, parameters, short):
    with pytest.raises(DoesNotFit, match=short):
        flow.synth(flow.build("scale.py", parameters, target="ice40"), pnr=True, device=device)


@pytest.mark.parametrize(
    ("target", "choices", "message"),
    [
        ("xcup", {"pnr": True}, "Add --target ecp5"),
        ("ecp5", {"device": "25k"}, "Add --pnr"),
        ("ecp5", {"pnr": True, "device": "85k --help"}, "one of 12k, 25k"),
        ("ecp5", {"pnr": True, "speed": 0}, "6 or 7 or 8, not 0"),
        ("ice40", {"pnr": True, "speed": 8}, "Leave --speed out"),
    ],
)
def test_bad_choices_are_refused(target, choices, message):
    with pytest.raises(InputError, match=message):
        flow.synth(flow.build("scale.py", target=target), **choices)


def test_a_missing_router_names_its_extra(monkeypatch):
    monkeypatch.setattr(nextpnr, "find_router", lambda architecture: None)
    with pytest.raises(ToolError, match=re.escape('pip install ".[pnr]"')):
        flow.synth(flow.build("scale.py", target="ecp5"), pnr=True)


@pytest.mark.parametrize(
    ("design", "parameters", "rate", "unit"),
    [
        ("farrow", {"lanes": 2}, 2, "Msps"),
        ("farrow", {"lanes": 2, "dma": True}, 64 / 48, "Msps"),
        ("color_detect", {"pixels": 4}, 4, "Mpixel/s"),
        ("gemm", {}, 0.016, "GMAC/s at peak"),
    ],
)
def test_throughput_is_in_the_designs_own_unit(design, parameters, rate, unit):
    found = flow.build(design, parameters).design.rate()
    assert (found.per_cycle, found.unit) == (pytest.approx(rate), unit)
