import itertools
import re
import subprocess
import zlib
from pathlib import Path
from xml.etree import ElementTree

import pytest
from shipped import every_design, small
from tiny_designs import copy_design
from watching import watch

from tilewright import flow
from tilewright.errors import InputError
from tilewright.sim import Illegal, Options, simulate, simulate_jobs
from tilewright.soc import Accelerator, EspOptions

STALLED = Options(simulator="icarus", stall=0.3, mem_latency=3)


@pytest.mark.parametrize("name", every_design("gemm"))
def test_every_design_passes_with_stalls(name):
    built, settings = small(name, "esp")
    result = flow.sim(built, None, settings, stall=0.3, simulator="icarus")
    assert result.passed, result.problems


@pytest.mark.parametrize(
    "bus", [pytest.param(32, marks=pytest.mark.full), 64, pytest.param(128, marks=pytest.mark.full)]
)
def test_ragged_beats_keep_their_neighbours(bus):
    built, _ = small("gemm", "esp", bus=bus)
    jobs = [
        built.job({}, dict(zip("mnk", sizes, strict=True))) for sizes in [(5, 7, 3), (1, 1, 1), (2, 4, 8)]
    ]
    results = simulate_jobs(built, [*jobs, Illegal(jobs[0], {"k": 1 << 16 | 3}), jobs[1]], STALLED)
    assert [result.problems for result in results] == [[]] * 5 and results[3].bytes_read == 0


@pytest.mark.full
def test_the_gemm_takes_at_most_20000_cycles():
    result = flow.sim(flow.build("gemm", socket="esp"), None, dict.fromkeys("mnk", 64))
    assert result.passed and result.cycles <= 20_000


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("gemm", {"m": 9, "n": 14, "k": 11}),
        pytest.param("gemm", {"m": 24, "n": 32, "k": 40}, marks=pytest.mark.full),
        pytest.param("farrow", {"tokens": 3000}, marks=pytest.mark.full),
    ],
)
def test_the_prediction_lets_reads_and_writes_take_turns(name, settings):
    result = flow.sim(small(name, "esp")[0], None, settings, simulator="icarus")
    assert result.passed and result.predicted_cycles == pytest.approx(result.cycles, rel=0.03)


def test_the_gemm_has_the_stratus_registers_and_layout(tmp_path):
    built, _ = small("gemm", "esp", dtype="int32")
    settings = built.job({}, {"gemm_m": 2, "n": 3, "k": 5}).settings
    assert [settings[f"{t}_address"] for t in "abc"] == [0, 40, 100] and settings["b_transposed"] == 1
    offsets = {name: entry["offset"] for name, entry in built.manifest["registers"].items()}
    assert offsets == {"gemm_k": 0x40, "gemm_n": 0x44, "gemm_m": 0x48}
    with pytest.raises(InputError, match="b_transposed follows from the other registers: it is 1, not 0"):
        built.job({}, {"b_transposed": 0})

    flow.generate(built, tmp_path)
    (entry,) = ElementTree.parse(tmp_path / "gemm_rtl/hw/gemm.xml").getroot()
    assert (entry.get("name"), entry.get("device_id")) == ("gemm_accelerator", "095")
    assert [param.get("name") for param in entry] == list(offsets)
    top = "gemm_rtl_basic_dma64"
    assert f"module {top}(" in (tmp_path / f"gemm_rtl/hw/src/{top}/{top}.v").read_text()
    assert built.manifest["ports"]["dma_write_ctrl_data_user"] == {"direction": "output", "width": 6}


def test_the_names_can_be_chosen_and_are_checked():
    chosen = {"esp_device": "sld,gemm_accelerator_stratus", "esp_name": "mine", "esp_device_id": "0x3f"}
    built = flow.build("gemm", chosen, socket="esp")
    assert (built.top, built.wrapper.descriptor, built.wrapper.device_id) == (
        "gemm_accelerator_stratus_basic_dma64",
        "mine",
        63,
    )
    for parameters, options, message in [
        ({}, {"name": "my__core", "socket": "esp"}, "single underscores"),
        ({"esp_device_id": 0x400}, {"socket": "esp"}, "1023"),
        ({"esp_data_size": 1}, {"socket": "esp"}, "greater than or equal to 2"),
        ({"esp_data_size": 513}, {"socket": "esp"}, "less than or equal to 512"),
        ({"esp_name": "n" * 32}, {"socket": "esp"}, "room for 31 characters"),
        ({"esp_device": "n" * 28}, {"socket": "esp"}, "room for 27 characters"),
        ({}, {"name": "n" * 24, "socket": "esp"}, "Set --name or esp_device to a shorter one"),
        *(({"esp_device_id": n}, {"socket": "esp"}, "taken by ESP's") for n in (0x20, 0x100, 0x144, 0x222)),
        ({"max_burst": 4}, {"socket": "esp"}, "max_burst means nothing on the esp socket"),
        ({"esp_name": "x"}, {}, "esp_name means nothing on the axi socket"),
    ]:
        with pytest.raises(InputError, match=message):
            flow.build("gemm", parameters, **options)


@pytest.mark.parametrize("taken", [0x100, 0x144, 0x222])
def test_no_name_leads_to_a_device_id_that_is_taken(taken):
    names = (f"core{number}" for number in itertools.count())
    name = next(name for name in names if 0x100 + zlib.crc32(name.encode()) % 0x300 == taken)
    assert Accelerator(copy_design(), name, options=EspOptions()).wrapper.device_id == taken + 1


@pytest.mark.parametrize("name", every_design("gemm", "conv"))
def test_each_burst_has_the_size_code_of_its_tensor(name):
    """A big-endian CPU's bytes are put in order by that code. Ragged writes read their own tensor."""
    built, settings = small(name, "esp")
    job, tensors = built.job({}, settings), [*built.design.inputs, *built.design.outputs]
    fields = [f"dma_read_ctrl_data_{field}" for field in ("index", "size")]
    bursts = watch(
        built,
        [job],
        "dma_read_ctrl_valid || dma_write_ctrl_valid",
        [f"dma_read_ctrl_valid ? {field} : {field.replace('read', 'write')}" for field in fields],
    )
    beat, met = built.design.write.word_bits // 8, set()
    for index, code in bursts:
        spans = {tensor: tensor.span(job.settings) for tensor in tensors}
        touched = [t for t, (start, size) in spans.items() if start - beat < index * beat < start + size]
        assert 1 << code in [tensor.element_bytes for tensor in touched], (index, code)
        met.add(1 << code)
    assert met == {tensor.element_bytes for tensor in tensors}


def test_a_job_that_timed_out_runs_on_and_the_next_one_is_right(tmp_path):
    flow.generate(small("gemm", "esp", dtype="int32")[0], tmp_path)
    here = Path(__file__).parent
    folders = [f"-I{here / 'esp_mock'}", f"-I{tmp_path / 'gemm_rtl/sw/baremetal'}"]
    subprocess.run(["cc", *folders, here / "esp_timeout_test.c", "-o", tmp_path / "test"], check=True)
    run = subprocess.run([tmp_path / "test"], capture_output=True, text=True)
    assert run.stdout == "started\nstarted\nall held\n"


def test_the_bare_metal_program_passes_on_a_right_device_and_checks_sizes(tmp_path):
    flow.generate(small("gemm", "esp", dtype="int32")[0], tmp_path)
    source, mock = tmp_path / "gemm_rtl/sw/baremetal/gemm.c", Path(__file__).parent / "esp_mock"

    def run(*flags):
        strict = ["-Wall", "-Wextra", "-Werror", f"-I{mock}", *flags]
        subprocess.run(["cc", *strict, source, "-o", tmp_path / "test"], check=True)
        return subprocess.run([tmp_path / "test"], capture_output=True, text=True).stdout

    assert run("-std=c99") == run("-xc++") == "started\nPASS: status 0, 0 wrong values\n"
    assert "FAIL: status 0, 36 wrong" in run("-DERROR=1")
    source.write_text(source.read_text().replace("job.k = 6", "job.k = 0"))
    assert run() == "FAIL: status 1, 0 wrong values\n"


def _scripted(built, script):
    """A module with the accelerator's ports. `t` counts cycles from conf_done, and unnamed outputs are 0."""
    ports = ", ".join(f"{p.direction} [{p.width - 1}:0] {p.name}" for p in built.ports)
    values = {"dma_read_ctrl_data_length": 1, "dma_write_ctrl_data_length": 1, "dma_read_chnl_ready": 1}
    values |= {"dma_read_ctrl_data_index": 0x2000, "dma_write_ctrl_data_index": 0x100000} | script
    drivers = "".join(
        f"assign {p.name} = rst ? {values.get(p.name, 0)} : 0;"
        for p in built.ports
        if p.direction == "output"
    )
    counter = "reg [31:0] t; always @(posedge clk) t <= !rst ? 0 : t + (conf_done || t != 0);"
    return f"module {built.top}({ports}); {counter} {drivers} endmodule\n"


READ, WRITE = {"dma_read_ctrl_valid": "t == 1 || t == 2"}, {"dma_write_ctrl_valid": "t == 1 || t == 2"}
BREACHES = {
    "valid fell before ready": {"dma_read_ctrl_valid": "t == 1"},
    "payload changed": READ | {"dma_read_ctrl_data_length": "t"},
    "second request": {"dma_read_ctrl_valid": "t != 0 && t != 3"},
    "cycle of conf_done": {"dma_read_ctrl_valid": "conf_done"},
    "length 0": WRITE | {"dma_write_ctrl_data_length": 0},
    "user field": READ | {"dma_read_ctrl_data_user": 1},
    "acc_done before": WRITE | {"acc_done": "t == 5"},
    "gives no data": WRITE,
    "does not take its beats": READ | {"dma_read_chnl_ready": 0},
    "more write beats": WRITE | {"dma_write_chnl_valid": "t != 0", "acc_done": "t == 20"},
    "belongs to a neighbour": WRITE | {"dma_write_chnl_valid": "t != 0"},
    "outside every output": WRITE | {"dma_write_chnl_valid": "t != 0", "dma_write_ctrl_data_index": 0x2000},
}


def _run_script(script, columns):
    built = Accelerator(copy_design(), options=EspOptions())
    job = built.job({}, {"rows": 1, "columns": columns})
    return simulate(built, job, Options(simulator="icarus", mem_latency=0), verilog=_scripted(built, script))


@pytest.mark.parametrize("message", BREACHES)
def test_the_bench_fails_a_breach(message):
    result = _run_script(BREACHES[message], 3 if "neighbour" in message else 8)
    assert any(re.search(message, fault) for fault in result.faults), result.faults


@pytest.mark.parametrize(("side", "first"), [("read", 9), ("write", 8)])
def test_the_bench_has_the_timing_of_esp(side, first):
    moving = {"dma_write_chnl_valid": f"t != 0 && t <= {first + 1}"} if side == "write" else {}
    script = (READ if side == "read" else WRITE) | moving
    # The request is first valid at t = 1, so done is legal from the cycle after t = 1 + first.
    early, on_time = (_run_script(script | {"acc_done": f"t == {first + n}"}, 8) for n in (1, 2))
    assert "acc_done before" in early.faults[0] and not on_time.faults
