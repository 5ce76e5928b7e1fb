import copy
import sys

import numpy as np
import pytest
from shipped import every_design, small

from tilewright import flow
from tilewright.errors import InputError, ToolError
from tilewright.flow.system import system_text
from tilewright.soc import Accelerator

OWN = r"""
#include <stdio.h>
#include <string.h>
#include "gemm.h"

static int8_t a[2] = {2, -3}, b[2] = {4, 5};
static int32_t c[1];

int main(void) {
    gemm_device device;
    gemm_job job;
    memset(&job, 0, sizeof job);
    job.m = job.n = 1, job.k = 2;
    job.a_address = (uintptr_t)a, job.b_address = (uintptr_t)b, job.c_address = (uintptr_t)c;
    gemm_dense(&job);
    gemm_init(&device, BOARD_ACCELERATOR);
    device.invalidate = board_invalidate;
    printf("%d", (int)*(volatile int32_t *)c);
    printf(" %d", gemm_run(&device, &job, 0));
    job.c_address = 0x40000000;
    printf(" %4d|%-3s|%04x|%d\n", (int)c[0], "ab", 0xBEu, gemm_run(&device, &job, 0));
    board_report(BOARD_CPU_CYCLES, 1ull << 40);
    return 3;
}
"""


@pytest.mark.parametrize("name", every_design("gemm"))
def test_every_design_runs_from_firmware(name):
    built, settings = small(name)
    result = flow.soc(built, None, settings, interrupt=name in ("gemm", "dft"), stall=0.2)
    assert result.passed, (result.faults, result.console)
    assert result.cpu_cycles > 0 and result.accelerator_cycles > result.hardware_cycles > 0
    assert ("Interrupts: 1" in result.console) == (name in ("gemm", "dft"))


@pytest.mark.full
@pytest.mark.parametrize(
    ("name", "parameters", "settings"),
    [
        ("color_detect", {"hue": "aie"}, {}),
        ("dft", {"n": 6, "inverse": True, "shift": 2}, {}),
        ("conv", {}, {"stride": 2, "relu": 0, "x_signed": 0, "pad_value": 200, "y_zero": -9}),
        ("conv", {"depthwise": True, "rounding": "tflite"}, {"relu": 0, "y_min": -30, "y_max": 41}),
        (
            "bottleneck",
            {"depthwise": True, "rounding": "tflite"},
            {"main_zero": -9, "skip_zero": 5, "y_zero": 99},
        ),
        ("bottleneck", {"rounding": "tflite", "stride": 2}, {"skip_zero": 7, "main_exponent": -2}),
        ("conv", {}, {"relu": 1, "y_zero": 100}),
        ("bottleneck", {"stride": 2, "out_channels": 9}, {"x_signed": 0, "height": 5}),
    ],
)
def test_the_software_follows_the_parameters(name, parameters, settings):
    built, usual = small(name, **parameters)
    usual = {r.name: usual[r.name] for r in built.design.registers if r.name in usual}
    result = flow.soc(built, None, usual | settings)
    assert result.passed and result.cpu_cycles, (result.faults, result.console)


@pytest.mark.full
def test_the_gemm_takes_at_most_19000_cycles():
    result = flow.soc("gemm")
    assert result.passed and result.outputs["c"].shape == (64, 64) and result.accelerator_cycles <= 19_000


@pytest.mark.full
def test_a_wrong_answer_fails_and_a_design_without_software_has_no_cpu_figure():
    built, settings = small("gemm")
    design = copy.copy(built.design)
    design.software, design.reference = None, lambda job: {"c": built.design.reference(job)["c"] ^ 1}
    result = flow.soc(Accelerator(design, parameters=built.parameters), None, settings)
    assert not result.passed and result.mismatches == 35 and result.cpu_cycles is None
    assert "35 values differ from the reference" in result.faults[1]


def test_an_input_that_is_left_out_gets_a_warning():
    built, settings = small("gemm")
    result = flow.soc(built, {"a": np.ones((5, 3), np.int8)}, settings)
    assert result.passed and "Warning: Input b was not given" in system_text(result)


def test_own_firmware(tmp_path):
    built, main = small("gemm")[0], tmp_path / "my main.c"

    def run(source, **options):
        main.write_text(source)
        return flow.soc(built, firmware=main, **options)

    result = run(OWN)
    assert result.console == "0 0   -7|ab |00be|8\n" and result.cpu_cycles == 1 << 40
    assert not result.passed and result.faults == ["the firmware exited with status 3"]
    assert "still ran after 5,000 cycles" in run("int main(void) { for (;;); }", max_cycles=5000).faults[0]
    assert "Trap: mcause 2" in run('int main(void) { __asm__(".word 0"); }').console
    assert (
        "0xa0000000, where there is nothing"
        in run("int main() { *(volatile int *)0xA0000000 = 1; }").faults[0]
    )
    with pytest.raises(InputError, match=r"(?s)does not compile.*undeclared"):
        run("int main(void) { return x; }")


def test_bad_input_is_refused_before_any_build(monkeypatch):
    built, _ = small("gemm")
    for design, options, message in [
        (built, {"firmware": "absent.c"}, "Cannot read absent.c"),
        (built, {"settings": {"a_address": 0}}, "Leave a_address out"),
        (built, {"settings": {"m": 3000, "n": 3000, "k": 1}}, "48 MiB for data"),
        (small("gemm", "esp")[0], {}, "has an AXI bus"),
        (small("gemm", address_bits=20)[0], {}, "at least 26, not 20"),
    ]:
        with pytest.raises(InputError, match=message):
            flow.soc(design, **options)
    monkeypatch.setitem(sys.modules, "pythondata_cpu_vexriscv", None)
    with pytest.raises(ToolError, match=r'pip install "\.\[soc\]"'):
        flow.soc(built)
