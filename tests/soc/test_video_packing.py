import subprocess
import sys

import numpy as np
import pytest
from tiny_designs import adder_design
from watching import watch

from tilewright import flow
from tilewright.errors import InputError
from tilewright.hls.values.types import Signed, Unsigned
from tilewright.sim import Options, simulate
from tilewright.soc import Accelerator, AxiOptions


def packed(item, lanes, packing="amd"):
    return Accelerator(adder_design(item, lanes=lanes, video=True), options=AxiOptions(video_packing=packing))


def test_two_pixels_of_ten_bits_lie_as_in_ug934():
    built = packed(Unsigned(10)[3], 2)
    job = built.job({"x": np.array([[[0x100, 0x200, 0x300], [4, 5, 6], [7, 8, 9]]], np.uint16)}, {})

    def beats(bus):
        return watch(built, [job], f"{bus}_tvalid && {bus}_tready", [f"{bus}_tdata", f"{bus}_tkeep"])

    def tdata(*words):
        return sum(word << 10 * place for place, word in enumerate(words))

    assert beats("s_axis_x")[0] == (tdata(0x200, 0x300, 0x100, 5, 6, 4), 0xFF)
    assert beats("m_axis_y") == [(tdata(0x201, 0x301, 0x101, 6, 7, 5), 0xFF), (tdata(9, 10, 8), 0x0F)]


@pytest.mark.parametrize(
    ("item", "lanes", "packing", "bits", "order"),
    [
        (Unsigned(10)[3], 1, "amd", 32, [1, 2, 0]),
        (Unsigned(12)[3], 4, "dense", 144, [0, 1, 2]),
        (Unsigned(10)[2], 3, "amd", 64, [0, 1]),
        (Signed(9), 5, "amd", 48, [0]),
        (Unsigned(1), 1, "amd", 8, [0]),
        (Unsigned(10)[3], 1, "bytes", 48, [0, 1, 2]),
    ],
    ids=str,
)
def test_the_bench_and_the_manifest_follow_the_packing(item, lanes, packing, bits, order):
    built = packed(item, lanes, packing)
    assert built.manifest["ports"]["m_axis_y_tdata"]["width"] == bits
    assert built.manifest["inputs"]["x"]["word_order"] == order
    result = simulate(built, built.job({}, {}), Options(simulator="icarus", stall=0.3))
    assert result.passed, result.problems


def test_a_design_that_tells_colours_apart_sees_them_in_its_own_order():
    built = flow.build("color_detect", {"video_packing": "amd"})
    assert built.manifest["parameters"]["video_packing"] == "amd"
    job = built.job(
        {"x": np.array([[[200, 10, 20, 255], [10, 200, 20, 7]]], np.uint8)}, {"low1": 50, "high1": 90}
    )
    assert watch(built, [job], "m_axis_y_tvalid", ["m_axis_y_tdata"]) == [(0xFF000000,), (0x070A14C8,)]


def test_the_data_sheet_and_the_exported_bench_follow_the_packing(tmp_path):
    flow.generate(packed(Unsigned(10)[3], 2), tmp_path)
    assert (
        "each word in 10 bits; a pixel's words lie in the order 1, 2, 0"
        in (tmp_path / "adder.md").read_text()
    )
    run = subprocess.run([sys.executable, "bench/run.py"], cwd=tmp_path, capture_output=True, text=True)
    assert run.stdout.endswith("PASSED\n"), run.stdout + run.stderr


@pytest.mark.parametrize("packing", ["amd", "bytes"])
@pytest.mark.parametrize(("name", "more"), [("farrow", {}), ("color_detect", {"dma": True})])
def test_a_packing_needs_a_video_port(name, more, packing):
    with pytest.raises(InputError, match="video_packing"):
        flow.build(name, {"video_packing": packing} | more)


def test_pixels_that_tkeep_cannot_count_are_refused():
    with pytest.raises(InputError, match="has 3 bits, so tkeep"):
        packed(Unsigned(3), 2)
