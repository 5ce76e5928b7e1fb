import ctypes
import dataclasses
import runpy
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from shipped import every_design, small
from systemrdl import RDLCompiler
from tiny_designs import adder_design, copy_design

from tilewright import flow
from tilewright.hls import Register
from tilewright.sim.simulators import build
from tilewright.soc import Accelerator, EspOptions
from tilewright.toolchain import require

STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]
NASTY = 'a */ b /* "q" \\ <% die %> `include <x> | & ??/\n#error é \\'


def nasty(**options):
    design = copy_design(**options)
    design.registers += (Register("template", -(1 << 31), (1 << 31) - 1, -5, NASTY), Register("field", 0, 1))
    return design


def compile_both_ways(folder, name):
    for language in (["-std=c99"], ["-xc++", "-std=c++11"]):
        subprocess.run(["cc", *language, *STRICT, "-c", f"{name}.c"], cwd=folder, check=True)


def read_registers(path):
    compiler = RDLCompiler()
    compiler.compile_file(str(path))
    return {register.inst_name: register for register in compiler.elaborate().top.registers()}


def check_with_outside_tools(built, folder):
    flow.generate(built, folder)
    compile_both_ways(folder, built.stem)
    described = {
        name: (register.address_offset, sum(field.width for field in register.fields()))
        for name, register in read_registers(folder / f"{built.stem}.rdl").items()
    }
    assert described == {slot.name: (slot.offset, slot.width) for slot in built.registers.slots}
    return runpy.run_path(str(folder / f"{built.stem}_driver.py"))


@pytest.mark.parametrize("name", every_design("gemm"))
def test_both_drivers_lay_data_out_as_the_bench_does(name, tmp_path):
    built, settings = small(name)
    driver = check_with_outside_tools(built, tmp_path)
    job = built.job({}, settings | ({"b_transposed": 1, "a_stride": 9} if name == "gemm" else {}))
    assert driver["make_job"](**job.settings) == job.settings
    values = ", ".join(str(job.settings[r.name]) for r in built.design.registers)
    source = f'#include "{name}.h"\nstatic const {name}_job job = {{{values}}};\n'
    source += f"int check(void) {{ return {name}_check(&job); }}\n"
    for tensor in built.design.inputs:
        source += f"void pack_{tensor.name}(void *to, void *from) {{ {name}_pack_{tensor.name}(&job, to, from); }}\n"
    (tmp_path / "pack.c").write_text(source)
    subprocess.run(["cc", "-shared", "-fPIC", "pack.c", "-o", "pack.so"], cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "pack.so"))
    assert library.check() == 0
    for tensor in built.design.inputs:
        array = np.ascontiguousarray(job.inputs[tensor.name])
        wanted, in_c = np.zeros((2, tensor.span(job.settings)[1]), np.uint8)
        tensor.write(wanted, array, job.settings)
        library[f"pack_{tensor.name}"](in_c.ctypes, array.ctypes)
        assert (in_c == wanted).all() and (driver["pack"](tensor.name, array, job.settings) == wanted).all()
        assert (driver["unpack"](tensor.name, wanted, job.settings) == array).all()


def test_a_stream_design_gets_a_driver_only_for_its_registers(tmp_path):
    driver = check_with_outside_tools(Accelerator(adder_design(register=True)), tmp_path / "with")
    with pytest.raises(ValueError, match="offset must be from 0 to 100, not 101"):
        driver["make_job"](offset=101)
    files = flow.generate(Accelerator(adder_design()), tmp_path / "without")
    assert not {".c", ".h", ".rdl"} & {file.suffix for file in files}


def test_users_text_stays_text(tmp_path):
    check_with_outside_tools(Accelerator(with_defaults(nasty(address_bits=64))), tmp_path)
    assert (
        read_registers(tmp_path / "copy.rdl")["template"].get_property("desc").startswith('a */ b /* "q" \\')
    )
    (row,) = [line for line in (tmp_path / "copy.md").read_text().splitlines() if "`template`" in line]
    assert row.count("|") == 8 and "<" not in row
    flow.generate(Accelerator(with_defaults(nasty()), options=EspOptions()), tmp_path)
    parameter = ElementTree.parse(tmp_path / "copy_rtl/hw/copy.xml").find(".//param[@name='template']")
    assert parameter.get("desc") == NASTY.replace("\n", " ")


def with_defaults(design):
    plain = dataclasses.replace(design)
    design.job = lambda inputs, settings, seed: plain.job(inputs, {"template": 0, "field": 0} | settings)
    return design


def test_the_c_driver_refuses_times_out_and_calls_its_hooks(tmp_path):
    flow.generate(small("gemm")[0], tmp_path)
    test = Path(__file__).with_name("driver_test.c")
    subprocess.run(["cc", *STRICT, "-I.", test, "gemm.c", "-o", "test"], cwd=tmp_path, check=True)
    assert subprocess.run([tmp_path / "test"], capture_output=True, text=True).stdout == "all held\n"


def test_the_python_driver_runs_a_job_on_the_verilog(tmp_path):
    built, _ = small("gemm")
    flow.generate(built, tmp_path)
    simulation = build("icarus", {"gemm.v": (tmp_path / "gemm.v").read_text()}, "gemm")
    simulation.run(Path(__file__).parents[1] / "driver_bench.py", tmp_path)
    assert 'name="a_job_runs"' in (tmp_path / "results.xml").read_text()


@pytest.mark.parametrize("name", every_design("gemm"))
@pytest.mark.parametrize("socket", ["axi", pytest.param("esp", marks=pytest.mark.full)])
def test_fusesoc_lints_the_core(name, socket, tmp_path):
    flow.generate(small(name, socket)[0], tmp_path / "ip")
    command = [Path(sys.executable).with_name("fusesoc"), "--cores-root=ip", "run", "--target=lint"]
    homes = dict.fromkeys(["XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"], str(tmp_path))
    options = {"cwd": tmp_path, "env": require("verilator").env | homes, "capture_output": True, "text": True}
    run = subprocess.run([*command, f"tilewright:ip:{name}"], **options)
    assert run.returncode == 0 and "--lint-only" in next(tmp_path.rglob("*.vc")).read_text(), run.stderr


@pytest.mark.parametrize(
    ("design", "right", "wrong"),
    [
        (Accelerator(adder_design(lanes=3)), "assign m_axis_y_tdata = ", "assign m_axis_y_tdata = 1 ^ "),
        pytest.param(
            Accelerator(copy_design()),
            "assign m_axi_wdata = ",
            "assign m_axi_wdata = 1 ^ ",
            marks=pytest.mark.full,
        ),
    ],
    ids=["stream", "memory"],
)
def test_the_bench_runs_from_the_folder_and_finds_a_fault(design, right, wrong, tmp_path):
    flow.generate(design, tmp_path)
    verilog = tmp_path / f"{design.stem}.v"

    def bench():
        return subprocess.run([sys.executable, "bench/run.py"], cwd=tmp_path, capture_output=True, text=True)

    assert bench().stdout.endswith("PASSED\n")
    port = right.split()[1]
    text = verilog.read_text().replace(f"({port})", "(spoiled)").replace(right, "assign spoiled = ")
    width = design.manifest["ports"][port]["width"]
    spoil = f" {port};\n  wire [{width - 1}:0] spoiled;\n  {wrong}spoiled;\n"
    verilog.write_text(text.replace(f" {port};\n  wire [{width - 1}:0] {port};\n", spoil, 1))
    run = bench()
    assert run.returncode == 1 and "differs from the software model" in run.stdout, run.stdout + run.stderr


def test_every_port_has_vivado_attributes(tmp_path):
    built, _ = small("gemm")
    flow.generate(built, tmp_path)
    assert built.verilog.count("X_INTERFACE_INFO") == len(built.ports)
    assert 'aximm:1.0 m_axi WDATA" *)\n  output [63:0] m_axi_wdata;' in built.verilog
    assert "ASSOCIATED_BUSIF s_axil:m_axi, ASSOCIATED_RESET aresetn" in built.verilog
    assert "-period 4.000 [get_ports aclk]" in (tmp_path / "gemm_ooc.xdc").read_text()
