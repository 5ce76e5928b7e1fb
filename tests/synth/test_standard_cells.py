"""`--target asic` and `--liberty`. The quick tests make a library whose delays can be added by hand."""

import gzip
import json
import re
import subprocess
from pathlib import Path

import pytest
from shipped import SMALL, every_design, small_network
from typer.testing import CliRunner

from benchmarks.debian import osu018, unpacked
from tilewright import flow
from tilewright.cli.commands import app
from tilewright.errors import InputError
from tilewright.hls import Unsigned, delay, kernel, lookup
from tilewright.synth.cell_timing import slowest_path
from tilewright.synth.liberty import read_library
from tilewright.synth.standard_cells import MAPPINGS, map_to_cells, read_cells
from tilewright.toolchain import require

EXAMPLES = Path(__file__).parents[2] / "examples"
HEAD = """/* Picoseconds and femtofarads */
library (%s) {
  delay_model : table_lookup ; time_unit : "1ps" ; capacitive_load_unit (1, ff) ;
  lu_table_template (t) {
    variable_1 : total_output_net_capacitance ; variable_2 : input_net_transition ;
    index_1 ("0, 10") ; index_2 ("0, 100") ;
  }
"""


def setup(ps):
    tables = "".join(f'{edge}_constraint (scalar) {{ values ("{ps}") ; }}\n' for edge in ("rise", "fall"))
    return f'timing () {{ related_pin : "CK" ; timing_type : setup_rising ; {tables} }}'


def arc(source, how, ps):
    """A delay of `ps`, 2 more for each fF and 0.1 for each ps of slew. The slew is 5 ps for each fF."""
    tables = ""
    for edge in ("rise", "fall"):
        tables += f'cell_{edge} (t) {{ values ("{ps}, {ps + 10}", \\\n "{ps + 20}, {ps + 30}") ; }}\n'
        tables += f'{edge}_transition (t) {{ values ("0, 0", "50, 50") ; }}\n'
    return f'timing () {{\nrelated_pin : "{source}" ;\n{how} ;\n{tables}}}\n'


def gate(name, area, inputs, function, sense="negative"):
    pins = "".join(f"pin ({pin}) {{ direction : input ; capacitance : 2 ; }}\n" for pin in inputs)
    arcs = "".join(arc(pin, f"timing_sense : {sense}_unate", 10 * area) for pin in inputs)
    output = f'pin (Y) {{ direction : output ; function : "{function}" ;\n{arcs}}}'
    return f"cell ({name}) {{ area : {area} ;\n{pins}{output} }}\n"


GATES = gate("INV", 1, "A", "!A") + gate("BUF", 2, "A", "A", "positive")
GATES += gate("NAND", 2, "AB", "!(A B)") + gate("NOR", 2, "AB", "!(A+B)")
FLOP = f"""cell (DFF) {{ area : 9 ; ff (S, SN) {{ next_state : "D" ; clocked_on : "CK" ; }}
  pin (CK) {{ direction : input ; capacitance : 1 ; clock : true ; }}
  pin (D) {{ direction : input ; capacitance : 3 ; {setup(30)} }}
  pin (Q) {{ direction : output ; function : "S" ; {arc("CK", "timing_type : rising_edge", 100)} }} }}
"""
MACRO = f"""
type (b) {{ base_type : array ; data_type : bit ; bit_width : 8 ; bit_from : 7 ; bit_to : 0 ; downto : true ; }}
cell (SRAM256X8) {{ area : 5000 ;
  {"".join(f"pin ({pin}) {{ direction : input ; }}" for pin in ("CK", "WE", "RE"))}
  {"".join(f"bus ({bus}) {{ bus_type : b ; direction : input ; {setup(30)} }}" for bus in ("WA", "RA", "D"))}
  bus (Q) {{ bus_type : b ; direction : output ; pin (Q[7:0]) {{ {arc("CK", "timing_type : rising_edge", 7000)} }} }} }}
"""
WRAPPER = """module echo_ram_%s(input clk, wr_en, rd_en, input [7:0] wr_addr, rd_addr, wr_data, output [7:0] rd_data);
  SRAM256X8 macro(.CK(clk), .WE(wr_en), .RE(rd_en), .WA(wr_addr), .RA(rd_addr), .D(wr_data), .Q(rd_data));
endmodule
"""


@pytest.fixture
def library(tmp_path):
    def save(name, cells):
        (path := tmp_path / f"my {name}.lib").write_text(HEAD % name + cells + "}\n")
        return path

    return save


@kernel
def echo(x: Unsigned(8)) -> Unsigned(8):
    return lookup([n * n % 251 for n in range(256)], x) ^ delay(x, 200)


def test_a_path_adds_up(library):
    def cell(kind, **wires):
        return {"type": kind, "connections": {pin: [bit] for pin, bit in wires.items()}}

    cells = [cell("DFF", CK=2, D=5, Q=3), cell("INV", A=3, Y=4), cell("NAND", A=3, B=4, Y=5)]
    module = {"ports": {}, "cells": dict(enumerate(cells))}
    period, path = slowest_path(module, read_library(library("all", GATES + FLOP)).cells, 10)
    flop, inverter, nand, setup = 100 + 2 * 4, 10 + 2 * 2 + 0.1 * 20, 20 + 2 * 3 + 0.1 * 10, 30
    assert period == pytest.approx((flop + inverter + nand + setup) / 1000) and [hop.bit for hop in path] == [
        3,
        4,
        5,
    ]


def test_rams_are_black_boxes_until_they_are_mapped(library, tmp_path):
    built, files = flow.build(echo, target="asic"), [library("gates", GATES), library("flops", FLOP)]
    boxed = flow.synth(built, liberty=files)
    (ram,) = boxed.standard_cells.rams
    assert (ram.count, ram.width, ram.mapped) == (1, 8, False) and 190 < ram.words <= 200
    sizes = {"INV": 1, "BUF": 2, "NAND": 2, "NOR": 2, "DFF": 9, ram.module: 0}
    assert boxed.area_um2 == sum(sizes[kind] * count for kind, count in boxed.cells.items())
    assert boxed.area_um2 == sum(boxed.standard_cells.blocks_um2.values()) and boxed.ffs == boxed.cells["DFF"]
    assert boxed.standard_cells.path.steps[0].arrival_ns < 0.15, "a register drives too many loads"
    assert 0.2 < boxed.delay_ns < 2 and boxed.fmax_mhz is None and not boxed.missed_clock

    (macros := tmp_path / "macros.v").write_text(WRAPPER % ram.module.removeprefix("echo_ram_"))
    mapped = flow.synth(built, liberty=[*files, library("sram", MACRO)], macros=macros)
    assert [(each.count, each.mapped) for each in mapped.standard_cells.rams] == [(1, True)]
    assert mapped.area_um2 == pytest.approx(boxed.area_um2 + 5000, abs=60) and 7 < mapped.delay_ns < 8
    with pytest.raises(InputError, match=r"SRAM256X8.*needs its own --liberty"):
        flow.synth(built, liberty=files, macros=macros)
    macros.write_text(WRAPPER % "64x8")
    with pytest.raises(InputError, match=f"not echo_ram_64x8. It has: {ram.module}"):
        flow.synth(built, liberty=files, macros=macros)


def test_bad_libraries_and_options(library, tmp_path):
    whole = library("all", GATES + FLOP)
    (cut := tmp_path / "cut.lib").write_text(whole.read_text()[:-40])
    for design, options, message in [
        (echo, {"liberty": cut}, "not a whole Liberty library"),
        (echo, {"liberty": Path(__file__)}, "not a whole Liberty library"),
        (echo, {"liberty": library("gates", GATES)}, "no flip-flop"),
        (echo, {"liberty": library("flops", FLOP)}, "no gate"),
        (echo, {"liberty": whole, "pnr": True}, "not asic"),
        (flow.build(echo, target="ecp5"), {"liberty": whole}, "Use --target asic"),
        (flow.build(echo, target="asic"), {}, "as in --liberty"),
    ]:
        with pytest.raises(InputError, match=message):
            flow.synth(design, **options)
    with pytest.raises(InputError, match="ranks designs by LUTs"):
        flow.explore("farrow", {"lanes": [1, 2]}, tmp_path, target="asic")


@pytest.mark.full
def test_run_reports_the_cells(library, tmp_path):
    arguments = [
        "run",
        "tests/release/smooth.py",
        "--liberty",
        str(library("all", GATES + FLOP)),
        "-o",
        str(tmp_path),
    ]
    report = json.loads(CliRunner().invoke(app, [*arguments, "--require-clock", "--json"]).stdout)
    assert report["passed"] and report["target"] == "asic" and report["synth"]["area_um2"]
    assert f"{report['synth']['delay_ns']:.2f} ns</b>" in (tmp_path / "report.html").read_text()
    assert not list(tmp_path.glob("*.tcl"))


def check_power_up(built, settings, seeds=(1, 2, 3), simulators=("verilator", "icarus")):
    """Verilator starts every register and RAM word at random, and Icarus as unknown."""
    code = re.sub(r"//.*|/\*.*?\*/", "", built.verilog)
    assert not re.search(r"\binitial\b|readmem|\breg\b[^;]*=", code)
    for simulator in simulators:
        for seed in seeds if simulator == "verilator" else seeds[:1]:
            result = flow.sim(built, None, settings, simulator=simulator, seed=seed, stall=0.2 * (seed % 2))
            assert result.passed, result.problems


def test_a_rom_and_a_ram_need_no_initial_values():
    built = flow.build(echo, target="asic")
    assert "initial" in flow.build(echo).verilog and re.search(r"echo_rom_\w+ ", built.verilog)
    check_power_up(built, {}, simulators=["icarus"])


@pytest.mark.full
@pytest.mark.parametrize("name", every_design())
def test_every_shipped_design_from_random_power_up(name):
    parameters, settings = SMALL[name]
    check_power_up(flow.build(name, parameters, target="asic", dma=True), settings)
    check_power_up(flow.build(name, target="asic"), {}, seeds=(4, 5), simulators=["verilator"])


@pytest.mark.full
@pytest.mark.parametrize(
    "example", ["procedures/aes.py", "procedures/bfs.py", "nco_mixer.py", "glow.py", "network"]
)
def test_other_kinds_from_random_power_up(example, tmp_path):
    built = flow.build(small_network(tmp_path) if example == "network" else EXAMPLES / example, target="asic")
    check_power_up(built, {}, simulators=["verilator"])
    (tmp_path / "design.v").write_text(built.verilog)
    require("verilator").run("--lint-only", "-Wall", "design.v", cwd=tmp_path)


@pytest.mark.full
def test_opensta_finds_the_same_delay_under_the_generated_constraints(tmp_path):
    cells, sta = osu018(), unpacked("opensta", "usr/bin/sta")
    if not cells or not sta:
        pytest.skip("The cells and OpenSTA come from Debian")
    built = flow.build("farrow", target="asic")
    flow.generate(built, tmp_path)
    found, netlist = (
        flow.synth(built, liberty=cells),
        map_to_cells(built, read_cells([cells], None), MAPPINGS[0]),
    )
    steps = [
        f"read_liberty {cells}",
        f"read_verilog {netlist}/gates.v",
        "link_design farrow",
        "read_sdc farrow.sdc",
    ]
    (tmp_path / "check.tcl").write_text(
        "\n".join([*steps, "check_setup", "report_checks -digits 4", "exit\n"])
    )
    printed = subprocess.run(
        [sta, "-no_splash", "check.tcl"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert "Warning" not in printed and "Error" not in printed, printed
    assert found.delay_ns == pytest.approx(10 - float(re.search(r"(\S+) +slack", printed)[1]), rel=0.01)
    assert found.standard_cells.path.steps[-1].line.startswith("datapath.py")


@kernel
def parity(x: Unsigned(4)) -> Unsigned(4):
    return x ^ delay(x)


def test_special_and_excluded_cells_are_left_out_of_a_packed_library(library, tmp_path):
    marked = gate("ISO", 0.2, "AB", "!(A B)").replace("area", "is_isolation_cell : true ; area")
    cheap = gate("sky130_fd_sc_hd__lpflow_inputiso0p_1", 0.1, "AB", "!(A+B)") + gate(
        "NANDX", 0.5, "AB", "!(A B)"
    )
    plain = library("all", GATES + FLOP + marked + cheap)
    (packed := tmp_path / "all.lib.gz").write_bytes(gzip.compress(plain.read_bytes()))
    built = flow.build(parity, target="asic")
    used = set(flow.synth(built, liberty=packed).cells)
    assert "NANDX" in used and used <= {"INV", "BUF", "NAND", "NOR", "DFF", "NANDX"}
    assert set(flow.synth(built, liberty=packed, dont_use="*X").cells) <= {"INV", "BUF", "NAND", "NOR", "DFF"}
    for patterns, message in (["nand"], "matches no cell"), (["D?F"], "Every flip-flop is excluded"):
        with pytest.raises(InputError, match=message):
            flow.synth(built, liberty=packed, dont_use=patterns)
    packed.write_bytes(packed.read_bytes()[:-20])
    with pytest.raises(InputError, match="not a whole gzip file"):
        flow.synth(built, liberty=packed)


def test_power_gating_cells_are_never_used(library):
    cheap = gate("sky130_fd_sc_hd__lpflow_inputiso0p_1", 0.1, "AB", "!(A+B)")
    found = flow.synth(flow.build(parity, target="asic"), liberty=library("all", GATES + FLOP + cheap))
    assert set(found.cells) <= {"INV", "BUF", "NAND", "NOR", "DFF"}


@pytest.mark.full
def test_the_clock_has_its_period_on_a_library_in_picoseconds(library, tmp_path):
    if not (sta := unpacked("opensta", "usr/bin/sta")):
        pytest.skip("OpenSTA comes from Debian")
    built, cells = flow.build(parity, target="asic"), library("all", GATES + FLOP).rename(tmp_path / "ps.lib")
    flow.generate(built, tmp_path / "ip")
    netlist = map_to_cells(built, read_cells([cells], None), MAPPINGS[0])
    steps = [
        "read_liberty ps.lib",
        f"read_verilog {netlist}/gates.v",
        "link_design parity",
        "read_sdc ip/parity.sdc",
    ]
    (tmp_path / "check.tcl").write_text(
        "\n".join([*steps, 'puts "period [[get_clocks clock] period]"', "exit\n"])
    )
    printed = subprocess.run(
        [sta, "-no_splash", "check.tcl"], cwd=tmp_path, capture_output=True, text=True
    ).stdout
    assert float(re.search(r"period (\S+)", printed)[1]) == pytest.approx(10e-9), printed
