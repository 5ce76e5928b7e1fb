"""The drivers of a design that has constants and quantised data: what they link, and the shape of `infer`."""

import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("tflite_micro")
from host_memory import HostMemory
from tflite_models import Model

from tilewright import flow
from tilewright.sim import export
from tilewright.soc import Accelerator
from tilewright.soc.layouts import constant_files

MAIN = r"""
#include <stdio.h>
#include "npu.h"

static uint32_t registers[1024];
static int8_t data[4][64];
const char loaded[1 << 16] = "by hand";
extern const char __start_weights[] __attribute__((weak));

int main(void) {
    npu_device device;
    npu_init(&device, (uintptr_t)registers);
    device.idle = idle;
    registers[0] = 4;
    if (npu_infer(&device, ARGUMENTS)) return 1;
    SHOW;
    return 0;
}
""".replace("int main", "static void idle(void) { registers[0] = 6; }\n\nint main")
IMAGE = "fwrite((void *)(uintptr_t)registers[NPU_REG_IMAGE_ADDRESS / 4], 1, %d, stdout)"


def built(folder, **options):
    (model := Model((1, 6))).dense(model.x, 3)
    return flow.build(model.save(folder / "m.tflite"), {"macs": 32}, name="npu", **options)


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npu")
    flow.generate(built(folder), folder)
    return folder


def run_c(folder, show, *flags, arguments="data[0], data[1]"):
    """What a program prints after one inference. It is compiled from another folder, at addresses of 32 bits."""
    (folder / "main.c").write_text(MAIN.replace("ARGUMENTS", arguments).replace("SHOW", show))
    sources = [folder / name for name in ("main.c", "npu.c", "npu_model.c")]
    strict = ["-Wall", "-Wextra", "-Werror", "-no-pie", f"-I{folder}"]
    subprocess.run(["cc", *strict, *flags, *sources, "-o", folder / "test"], check=True, capture_output=True)
    return subprocess.run([folder / "test"], check=True, capture_output=True, timeout=10).stdout


def test_the_image_is_linked(generated):
    image = (generated / "npu_image.bin").read_bytes()
    assert (generated / "npu_model.c").stat().st_size < 4000
    assert run_c(generated, IMAGE % len(image), "-std=c99") == image
    (other := generated / "other.bin").write_bytes(image[::-1])
    assert run_c(generated, IMAGE % len(image), "-xc++", f'-DNPU_IMAGE_FILE="{other}"') == image[::-1]
    other.write_bytes(image[1:])
    with pytest.raises(subprocess.CalledProcessError) as error:
        run_c(generated, "", f'-DNPU_IMAGE_FILE="{other}"')
    assert f"must have {len(image)} bytes".encode() in error.value.stderr


def test_macros_say_where_the_image_lies(generated):
    image = (generated / "npu_image.bin").read_bytes()
    inside = 'printf("%d", registers[NPU_REG_IMAGE_ADDRESS / 4] - (uintptr_t)__start_weights < (1 << 16));'
    for flag in ('-DNPU_SECTION="weights"', '-DNPU_BUFFER=__attribute__((section("weights"), aligned(64)))'):
        assert run_c(generated, inside + IMAGE % len(image), flag) == b"1" + image
    (generated / "loaded.h").write_text("extern const char loaded[];\n")
    flags = "-DNPU_IMAGE_DATA=loaded", '-DNPU_IMAGE_FILE="none"', "-include", "loaded.h"
    assert run_c(generated, IMAGE % 7, *flags) == b"by hand"


@pytest.fixture
def two_of_each(tmp_path):
    """The drivers of a design with inputs x0 and x1 and outputs y0 and y1, among its other tensors."""
    design = built(tmp_path).design
    tensors = {tensor.name: tensor for tensor in design.tensors}
    for name in ("x0", "x1", "y0", "y1"):
        like = tensors[name[0]]
        tensors[name] = replace(like, name=name, address=replace(like.address, name=f"{name}_address"))
    design.inputs = tuple(tensors[name] for name in ("scratch", "x0", "image", "x1"))
    design.outputs = tensors["y0"], tensors["y1"]
    kept = [register for register in design.registers if not register.name.endswith("_address")]
    design.registers = (*kept, *(tensor.address for tensor in design.tensors))
    accelerator = Accelerator(design, "npu")
    for name, content in (
        accelerator.wrapper.deliverables(accelerator, None) | constant_files(design, "npu")
    ).items():
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path


def test_c_takes_the_inputs_and_then_the_outputs(two_of_each):
    show = "".join(
        f'printf("%d", (int)(registers[NPU_REG_{name}_ADDRESS / 4] - (uintptr_t)data) / 64);'
        for name in ("X0", "X1", "Y0", "Y1")
    )
    assert run_c(two_of_each, show, arguments="data[0], data[1], data[2], data[3]") == b"0123"


def test_python_takes_a_dict_or_a_sequence(two_of_each):
    driver, memory = runpy.run_path(str(two_of_each / "npu_driver.py")), HostMemory()

    class Device(dict):
        """Each output is the first half of an input."""

        def read(self, offset):
            return 4 * (offset == 0)

        def write(self, offset, value):
            self[offset] = value
            for n in range(2 * (offset == 0)):
                x, y = (memory[self[driver["OFFSETS"][f"{name}{n}_address"]]] for name in "xy")
                y[:] = x.reshape(-1, 6)[:, :3].ravel()

    infer, x = driver["Driver"](Device()).infer, np.arange(24, dtype=np.int8).reshape(2, 2, 6)
    for given, (x0, x1) in (({"x1": x[1], "x0": x[0]}, x), (list(x[:, 0]), x[:, 0])):
        found = {name: y.tolist() for name, y in infer(given, memory.allocate).items()}
        assert found == {"y0": x0[..., :3].tolist(), "y1": x1[..., :3].tolist()}
    for wrong in ([x[0]], {"x0": x[0], "x2": x[1]}):
        with pytest.raises(ValueError, match="Give the inputs x0, x1"):
            infer(wrong, memory.allocate)
    (two_of_each / "npu_image.bin").write_bytes(b"short")
    with pytest.raises(ValueError, match="values, not 5"):
        driver["Driver"](Device()).infer(list(x), memory.allocate)


@pytest.mark.full
def test_esps_program_links_the_image_and_a_bench_keeps_long_data_in_files(tmp_path, monkeypatch):
    monkeypatch.setattr(export, "_MOST_SPELLED", 0)
    flow.generate(built(tmp_path, socket="esp"), tmp_path)
    folder, mock = tmp_path / "npu_rtl/sw/baremetal", Path(__file__).parent / "esp_mock"
    assert (folder / "npu_image.bin").read_bytes() == (tmp_path / "npu_image.bin").read_bytes()
    assert (folder / "npu.c").stat().st_size < 4000
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", f"-I{mock}", "-c", "npu.c"], cwd=folder, check=True)

    def passes():
        return (
            subprocess.run([sys.executable, tmp_path / "bench/run.py"], capture_output=True).returncode == 0
        )

    assert passes()
    expected = tmp_path / "bench/memory.expected.bin"
    expected.write_bytes(expected.read_bytes()[::-1])
    assert not passes()
