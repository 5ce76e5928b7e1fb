import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from tilewright.cli.commands import app

USER_FILE = """
from typing import Literal
from pydantic import BaseModel, ConfigDict, Field
from tiny_designs import adder_design, copy_design
from tilewright.hls.interface.design import Generator

print("chatter")

class Sizes(BaseModel):
    model_config = ConfigDict(extra="forbid")
    lanes: int = Field(2, ge=1, le=8, description="Items a beat")
    bus: Literal[32, 64] = 64

def wrong(sizes, platform):
    design = adder_design(lanes=sizes.lanes, register=True)
    design.reference = lambda job: {"y": job.inputs["x"] + 4}
    return design

adder = Generator("adder", "Adds", Sizes, lambda p, _: adder_design(lanes=p.lanes, register=True))
copy = Generator("copy", "Copies", Sizes, lambda p, at: copy_design(bus=p.bus, address_bits=at.address_bits))
broken = Generator("broken", "Adds the wrong number", Sizes, wrong)
crashing = Generator("crashing", "Divides by zero", Sizes, lambda p, _: 1 // 0)
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(USER_FILE)


def call(line, status=0):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_list_shows_defaults_limits_registers_and_data():
    shown = call("list mine.py:copy").stdout
    assert all(part in shown for part in ("1 to 8", "Items a beat", "max_burst", "0x020", "(rows, columns)"))
    assert "0 to 0xfffffffc, by 4" in call("list gemm").stdout
    shipped = json.loads(call("list --json").stdout)["designs"]
    assert shipped and all(json.loads(call(f"list {name} --json").stdout)["outputs"] for name in shipped)


def test_list_shows_the_parameters_of_the_socket_that_is_asked_for():
    shown = call("list fir --socket plain -p loadable=true -p latency=30").stdout
    assert (
        "Pad the latency" in shown and "taps_0" in shown and "Pad the latency" not in call("list fir").stdout
    )


def test_settings_are_shown_with_their_real_values_and_data_with_its_origin():
    Path("gain.py").write_text(
        "from tilewright.hls import *\n"
        "G, F = register('g', Unsigned(8, 4)), register('f', Float32, 0.5)\n"
        "@kernel\ndef scale(x: Signed(8)):\n    return x * G, F\n"
    )
    shown = call("model gain.py --set g=2").stdout
    assert all(part in shown for part in ("g=2 (0.125)", "f=0.5", "x is random"))


def test_list_prints_the_loops_after_each_step():
    design = Path(__file__).parents[2] / "examples/matvec.py"
    shown = call(f"list {design} --ir -p tile_m=5 --target ecp5").stdout
    assert shown.startswith("# as written\n") and "# tiles of 5" in shown.partition("\n# tile\n")[2]
    steps = json.loads(call(f"list {design} --ir --json").stdout)["forms"]
    assert [step["step"] for step in steps] == ["as written", "tile"] and steps[0]["text"] in shown


def test_generate_needs_no_outside_program_and_repeats_exactly(monkeypatch, tmp_path):
    for name, value in {
        "PATH": "",
        "TILEWRIGHT_CACHE": str(tmp_path / "none"),
        "TILEWRIGHT_NO_INSTALL": "1",
    }.items():
        monkeypatch.setenv(name, value)
    Path("c.toml").write_text("bus = 32\nid_bits = 2\n")
    for folder in "ab":
        call(
            f"generate mine.py:copy -o {folder} --name dma --config c.toml -p id_bits=0x5 -p address_bits=48"
        )
    assert Path("a/dma.v").read_bytes() == Path("b/dma.v").read_bytes()
    ports = json.loads(Path("a/dma.json").read_text())["ports"]
    assert [ports[f"m_axi_{name}"]["width"] for name in ("wdata", "arid", "awaddr")] == [32, 5, 48]
    assert "TILEWRIGHT_NO_INSTALL" in call("sim mine.py:copy", 3).stderr
    assert "missing" in call("tools").stdout


def test_model_and_sim_write_the_same_outputs():
    np.save("x.npy", np.arange(9, dtype=np.int16))
    call("model mine.py:adder --in x=x.npy --set offset=0x10 --out y=model.csv")
    result = call(
        "sim mine.py:adder --in x=x.npy --set offset=16e0 --out y=rtl.npy --simulator icarus --json --waves"
    )
    assert np.loadtxt("model.csv").tolist() == np.load("rtl.npy").tolist() == list(range(16, 25))
    facts = json.loads(result.stdout)
    assert [facts[key] for key in ("passed", "mismatches", "cycles", "predicted_cycles")] == [True, 0, 6, 6]
    assert "Simulating" in result.stderr and Path("adder.vcd").exists()


def test_a_broken_design_exits_1_and_shows_the_values():
    np.save("x.npy", np.array([10, 20], np.int16))
    shown = call("sim mine.py:broken --in x=x.npy --simulator icarus", 1).stdout
    assert "FAILED, 2 values differ" in shown and "y[1]: expected 24, actual 25" in shown


def test_run_leaves_the_deliverables_and_a_report():
    printed = json.loads(call("run mine.py:adder -o out --target ice40 --simulator icarus --json").stdout)
    assert {Path("out", name) for name in printed["files"]} == set(Path("out").rglob("*.*"))
    assert printed == json.loads(Path("out/adder.report.json").read_text())
    assert printed["tools"].keys() == {"icarus", "cocotb", "yosys"} and printed["synth"]["luts"] > 0
    assert "PASSED" in Path("out/adder.report.txt").read_text()
    assert json.loads(call("synth mine.py:adder --target ice40 --json").stdout) == printed["synth"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sim nothing", "There is no design 'nothing'"),
        ("list mine.py:adder --ir", "Only a function, a @procedure or a @loop_nest has them"),
        ("list --ir", "--ir needs a design"),
        ("sim absent.py", "Cannot read absent.py"),
        ("sim mine.py", "several designs: adder, copy, broken, crashing"),
        ("sim mine.py:other", "no design 'other'"),
        ("sim mine.py:crashing", "mine.py, line 22: ZeroDivisionError"),
        ("sim mine.py:adder -p lanes=9", "lanes cannot be 9: it must be less than or equal to 8"),
        (
            "sim mine.py:adder -p lanes=two",
            "lanes cannot be 'two': it must be a valid integer. The default is 2",
        ),
        ("sim mine.py:adder -p lanes=true", "lanes cannot be"),
        ("sim mine.py:adder -p Lanes=2", "Did you mean lanes?"),
        ("sim mine.py:adder -p lanes", "-p takes KEY=VALUE"),
        ("sim mine.py:adder -p lanes=1 -p lanes=2", "both 1 and 2"),
        ("sim mine.py:adder -p max_burst=8", "no memory port"),
        ("sim mine.py:copy -p max_burst=3", "it must be 1, 2, 4"),
        ("sim mine.py:adder --set offset=1.5", "takes an integer"),
        ("sim mine.py:adder --in z=x.npy", "no input 'z'. It has: x"),
        ("sim mine.py:adder --in x=absent.npy", "Cannot read absent.npy"),
        ("sim mine.py:adder --out y=y.doc", "no known extension"),
        ("sim mine.py:adder --config mine.py", "not valid TOML"),
        ("sim mine.py:adder --stall 1", "from 0 to 0.99"),
        ("sim mine.py:adder --stall nan", "from 0 to 0.99"),
        ("model mine.py:adder --seed -1", "0 or more"),
        ("sim mine.py:adder --simulator vcs", "verilator or icarus"),
        ("synth mine.py:adder --target stratix", "xcup, xc7, ecp5, ice40"),
        ("synth mine.py:adder --clock 250e6", "MHz"),
        ("generate mine.py:adder -o out --name module", "Verilog keyword"),
        ("generate mine.py:adder -o mine.py", "Cannot write mine.py"),
    ],
)
def test_bad_input_exits_2_with_one_message(line, message):
    result = call(f"{line} --json", 2)
    assert message in json.loads(result.stdout)["error"]
    assert (
        result.stderr.count("Error: ") >= 1 and message in result.stderr and "Traceback" not in result.stderr
    )
    assert [path.name for path in Path().iterdir()] == ["mine.py"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("x = 1\ny = (\n", "bad.py, line 2: SyntaxError"),
        ("import os\nos.nothing()\n", "bad.py, line 2: AttributeError"),
        ("from mine import adder\n", "defines no design"),
    ],
)
def test_a_fault_in_the_users_file_shows_their_line(source, message):
    Path("bad.py").write_text(source)
    assert message in call("list bad.py", 2).stderr


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_no_scratch_files(stop, monkeypatch, tmp_path):
    np.save("x.npy", np.zeros(1_000_000, np.int16))
    Path("scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    start = "import signal, tilewright.cli as cli; signal.signal(2, signal.default_int_handler); cli.main()"
    command = [sys.executable, "-c", start, *"sim mine.py:adder --in x=x.npy --simulator icarus".split()]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        while not list(Path("scratch").glob("*/*.hex")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=10)[1]
    assert process.returncode == 128 + stop and not list(Path("scratch").iterdir())
