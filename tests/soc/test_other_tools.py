"""What the generated files assume of tools and systems that the tests cannot run."""

import ast
import re
import subprocess

import pytest
from shipped import SMALL, small, small_network
from small_jobs import assert_passed

from tilewright import flow
from tilewright.hls import Signed, design, status
from tilewright.sim import Options, simulate


def test_quartus_gets_memories_that_are_written_in_whole_words():
    accelerator = flow.build("gemm", {"dtype": "int8", "macs": 4, "tile": 16, "bus": 32})
    in_parts = re.compile(r"\w\[[^]]+\]\[\d+:\d+\] <=")
    for_quartus = re.sub(
        r"`ifdef ALTERA_RESERVED_QIS(.*?)`else.*?`endif", r"\1", accelerator.verilog, flags=re.S
    )
    assert in_parts.search(accelerator.verilog) and not in_parts.search(for_quartus)
    job = accelerator.job({}, {"m": 5, "n": 9, "k": 7})
    assert_passed([simulate(accelerator, job, Options(simulator="icarus", stall=0.2), verilog=for_quartus)])


@pytest.mark.parametrize("target", ["asic", "ecp5"])
def test_the_constraints_state_their_unit_before_the_clock(target, tmp_path):
    flow.generate(flow.build("fir", SMALL["fir"][0], target=target), tmp_path)
    assert "set_units -time ns" in (tmp_path / "fir.sdc").read_text().partition("create_clock")[0]


def too_new(source):
    """The lines of `source` that parse in Python 3.8, and fail there when they run."""
    for node in ast.walk(ast.parse(source, feature_version=(3, 8))):
        sides = [getattr(node, side, None) for side in ("left", "right", "value")]
        merges = isinstance(getattr(node, "op", None), ast.BitOr) and any(
            isinstance(side, ast.Dict | ast.DictComp) or ast.unparse(side).startswith("dict(")
            for side in filter(None, sides)
        )
        generic = isinstance(node, ast.Subscript) and ast.unparse(node.value) in (
            "list",
            "dict",
            "tuple",
            "set",
        )
        name = getattr(node, "attr", None) or getattr(node, "arg", None)
        if (
            merges
            or generic
            or name in ("removeprefix", "removesuffix", "bit_count", "strict", "pairwise", "lcm")
        ):
            yield ast.unparse(node)


@design
def meter(x: Signed(16)):
    return {"y": x, "peak": status(x, "max")}


def test_generated_python_runs_on_the_3_8_of_pynq(tmp_path):
    network = small_network(tmp_path)
    systems = [flow.build_board(meter, "ulx3s"), flow.build_board(network, "ulx3s")]
    accelerators = [flow.build(meter, {"ring": True}, socket="litex"), small("conv", "litex")[0]]
    files = [file for system in systems for file in system.drivers().items()]
    files += [file for each in accelerators for file in each.wrapper.deliverables(each, None).items()]
    found = [(name, list(too_new(text))) for name, text in files if name.endswith(".py")]
    assert len(found) == 8 and not any(lines for _, lines in found), found


LITEX_CALLS = """
#include <stddef.h>
#include <stdio.h>
static inline void flush_cpu_dcache(void) { printf("cpu "); }
static inline void flush_l2_cache(void) { printf("l2 "); }
#ifdef HAS_FLUSH_CPU_DCACHE_RANGE
static inline void flush_cpu_dcache_range(void *start, size_t size) { printf("%zu+%zu ", (size_t)start, size); }
#endif
"""
LITEX_MAIN = """
#include "gemm_litex.h"
int main(void) {
    static uint32_t registers[1024];
    gemm_device device;
    gemm_litex_init_at(&device, (uintptr_t)registers);
    if (device.clean) device.clean(64, 10);
    printf("job");
    if (device.invalidate) printf(" "), device.invalidate(128, 20);
    return 0;
}
"""


@pytest.mark.parametrize(
    ("macros", "calls"),
    [
        ([], "cpu job cpu"),
        (["CONFIG_L2_SIZE"], "cpu l2 job cpu l2 cpu"),
        (["CONFIG_CPU_TYPE_VEXIIRISCV", "HAS_FLUSH_CPU_DCACHE_RANGE"], "64+10 job 128+20"),
        (["CONFIG_CPU_TYPE_VEXIIRISCV", "CONFIG_CPU_HAS_DMA_BUS", "CONFIG_L2_SIZE"], "job"),
        (["CONFIG_CPU_TYPE_VEXIIRISCV", "GEMM_UNCACHED"], "job"),
        (["CONFIG_CPU_TYPE_VEXIIRISCV"], None),
    ],
)
def test_the_litex_header_flushes_the_caches_that_the_soc_has(macros, calls, tmp_path):
    accelerator = small("gemm", "litex")[0]
    (tmp_path / "generated").mkdir()
    files = {"generated/mem.h": "", "generated/soc.h": "", "system.h": LITEX_CALLS, "main.c": LITEX_MAIN}
    for name, text in (files | accelerator.wrapper.c_driver(accelerator)).items():
        (tmp_path / name).write_text(text)
    command = [
        "cc",
        "-I.",
        "-Wall",
        "-Wextra",
        "-Werror",
        *(f"-D{macro}" for macro in macros),
        "main.c",
        "gemm.c",
    ]
    compiled = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if calls is None:
        assert compiled.returncode and "--with-coherent-dma" in compiled.stderr
    else:
        assert compiled.returncode == 0, compiled.stderr
        assert subprocess.run([tmp_path / "a.out"], capture_output=True, text=True).stdout.strip() == calls
