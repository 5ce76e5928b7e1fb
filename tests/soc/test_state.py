"""A network with state, two inputs, and an index among its outputs, through each driver and socket."""

import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("tflite_micro")
from stateful_models import heard, listener

from tilewright import flow
from tilewright.sim.board import load_driver

SMALL = {"macs": 32}
MAIN = r"""
#include <stdio.h>
#include "npu.h"

static uint32_t registers[1024], failure;
static int8_t x0[NPU_X0_SIZE], x1[NPU_X1_SIZE], y0s[NPU_Y0_SIZE], state, cached;
static int32_t best[NPU_Y1_SIZE];
static npu_device device;

/* The state counts jobs. It has a copy in a cache, which `clean` writes back whether or not it is dirty. */
static int is_scratch(uint64_t address) { return address == registers[NPU_REG_SCRATCH_ADDRESS / 4]; }
static void clean(uint64_t address, uint64_t) { if (is_scratch(address)) state = cached; }
static void invalidate(uint64_t address, uint64_t) { if (is_scratch(address)) cached = state; }
static void idle(void) {
    state = 1 + (registers[NPU_REG_RESUME / 4] ? state : 0);
    registers[0] = 6, registers[NPU_REG_STATUS / 4] = failure;
}

int main(int, char **arguments) {
    npu_init(&device, (uintptr_t)registers);
    device.idle = idle, device.clean = clean, device.invalidate = invalidate;
    state = cached = 50;
    for (const char *step = arguments[1]; *step; step++) {
        registers[0] = *step == 'b' ? 0 : 4, failure = *step == 'f' ? NPU_READ_ERROR : 0;
        int status = (*step == 'i' ? npu_infer : npu_infer_next)(&device, x0, x1, y0s, best);
        printf("%c", status ? '-' : '0' + state);
    }
}
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    (path := tmp_path_factory.mktemp("state") / "npu.tflite").write_bytes(listener())
    return path


@pytest.fixture(scope="module")
def generated(path):
    flow.generate(flow.build(path, SMALL), path.parent)
    return path.parent


def listed(outputs):
    return {name: y.tolist() for name, y in outputs.items()}


def test_c_goes_on_from_the_last_job_that_ended_well(generated):
    """Each letter is a call: `infer`, `infer_next`, and that while the device is busy or with a job that fails."""
    (generated / "main.c").write_text(MAIN)
    flags = ["-xc++", "-Wall", "-Wextra", "-Werror", "-no-pie"]
    subprocess.run(["cc", *flags, "main.c", "npu.c", "npu_model.c"], cwd=generated, check=True)
    shown = subprocess.run([generated / "a.out", "nnninbnfnn"], capture_output=True, text=True, timeout=10)
    assert shown.stdout == "12312-3-12"


def test_python_goes_on_from_the_last_job_that_ended_well(generated):
    driver, memory = runpy.run_path(str(generated / "npu_driver.py")), {}
    offsets = driver["OFFSETS"]

    class Cached(np.ndarray):
        def flush(self):
            memory[self.physical_address][:] = self

        def invalidate(self):
            self[:] = memory[self.physical_address]

    def allocate(size, dtype):
        buffer = np.full(size, 50, dtype).view(Cached)
        buffer.physical_address = (len(memory) + 1) << 20
        memory[buffer.physical_address] = np.zeros(size, dtype)
        return buffer

    class Counter(dict):
        """The state counts jobs, and y1 shows it."""

        def read(self, offset):
            return self.get(offset, 0) if offset else 4

        def write(self, offset, value):
            self[offset] = value
            if offset == 0:
                state, y = (memory[self[offsets[f"{name}_address"]]] for name in ("scratch", "y1"))
                y.view("<i4")[0] = state[0] = 1 + state[0] * self[offsets["resume"]]

    device, x = driver["Driver"](counter := Counter()), [np.zeros(size, np.int8) for size in (6, 4)]
    counts = [device.infer(x, allocate, resume=resume)["y1"].item() for resume in (True, True, False, True)]
    assert counts == [1, 2, 1, 2]
    counter[offsets["status"]] = 4
    with pytest.raises(driver["JobError"]):
        device.infer(x, allocate, resume=True)
    counter[offsets["status"]] = 0
    assert device.infer(x, allocate, resume=True)["y1"] == 1
    assert list(driver["STEPS"]) == ["x0", "x1", "y0"]


def test_an_index_has_no_scale(path, generated):
    header, sheet = ((generated / name).read_text() for name in ("npu.h", "npu.md"))
    assert "NPU_Y0_SCALE" in header and "NPU_Y1_SCALE" not in header
    assert "| `y1` | out | Signed(32) |" in sheet and "kept for a job with `resume`" in sheet
    assert ["scale" in port for port in flow.describe(path, SMALL).outputs.values()] == [True, False]


@pytest.mark.full
def test_state_carries_across_the_jobs_of_firmware(path):
    inputs, wanted = heard(5)
    assert (
        wanted["y0"][1] != flow.model(path, {name: x[1] for name, x in inputs.items()}).outputs["y0"].tolist()
    )
    result = flow.soc(flow.build(path, SMALL), inputs, interrupt=True)
    assert result.passed and "Interrupts: 5" in result.console
    assert listed(result.outputs) == wanted


@pytest.mark.full
def test_state_carries_across_the_jobs_of_a_board(path, tmp_path):
    system, (inputs, wanted) = flow.build_board(path, "ulx3s", SMALL, baud=5_000_000), heard(4)
    (tmp_path / "npu_image.bin").write_bytes(system.drivers()["npu_image.bin"])
    host = load_driver(system)
    host.__file__ = str(tmp_path / "driver.py")
    with host.Board(flow.SimulatedPort(system)) as board:
        for part in (0, slice(1, 4)):
            found = board.infer({name: x[part] for name, x in inputs.items()}, resume=True)
            assert listed(found) == {name: y[part] for name, y in wanted.items()}


@pytest.mark.full
def test_esps_program_and_its_bench(path, tmp_path):
    flow.generate(flow.build(path, SMALL, socket="esp"), tmp_path)
    folder, mock = tmp_path / "npu_rtl/sw/baremetal", Path(__file__).parent / "esp_mock"
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", f"-I{mock}", "-c", "npu.c"], cwd=folder, check=True)
    subprocess.run([sys.executable, tmp_path / "bench/run.py"], check=True)
