import subprocess

import pytest
from packet_bench import WORD, built, words
from small_jobs import assert_passed
from systemrdl import RDLCompiler

from tilewright import flow
from tilewright.errors import CompileError, InputError
from tilewright.hls import Complex, design, kernel, status
from tilewright.sim import Options, simulate_jobs


def expected(x):
    return {"peak": x.max(), "least": x.min(), "count": (x > 0).sum(), "latest": x.ravel()[-1] ** 3 >> 8}


@design(reference=lambda x: {"y": x, **expected(x)})
def meter(x: WORD):
    slow = kernel(ii=7)(lambda x: (x * x * x).raw.bits(8, 36) - ((x < 0) << 28))
    readings = {"peak": status(x, "max"), "least": status(x, "min"), "count": status(x > 0, "sum")}
    return {"y": x, **readings, "latest": status(slow(x))}


@pytest.mark.parametrize("parameters", [{"lanes": 3}, {"dma": True}], ids=str)
def test_software_reads_what_the_hardware_wrote_in_each_job(parameters):
    accelerator, arrays = flow.build(meter, parameters), [words(10, seed=1), words(8, seed=2, bits=5) - 20]
    jobs = [accelerator.job({"x": x}, {}) for x in arrays]
    results = simulate_jobs(accelerator, jobs, Options(simulator="icarus", stall=0.2))
    assert_passed(results)
    for result, x in zip(results, arrays, strict=True):
        assert result.counters.items() >= expected(x).items()
    assert flow.model(accelerator, {"x": arrays[0]}).counters == expected(arrays[0])


@pytest.mark.full
def test_the_bench_finds_a_wrong_register():
    accelerator = built(lambda x: {"y": x, "peak": status(x, "max")})
    verilog = accelerator.verilog.replace(") > $signed(", ") < $signed(")
    (result,) = simulate_jobs(
        accelerator, [accelerator.job({}, {})], Options(simulator="icarus"), verilog=verilog
    )
    assert result.problems[0].startswith("the status register peak reads -2048, not")


def test_the_drivers_read_and_restart_it(tmp_path):
    flow.generate(meter, tmp_path)
    scope, memory = {}, {0xC00: 0xFFFFFFFB, 0xC08: 0xFFFFFFFB}
    exec(next(tmp_path.rglob("meter_driver.py")).read_text(), scope)
    driver = scope["Driver"](type("Mmio", (), {"read": memory.get, "write": memory.__setitem__}))
    assert (driver.read("peak"), driver.read("count")) == (-5, 2**32 - 5)
    driver.restart("least")
    assert memory[0xC04] == 0
    subprocess.run(
        ["cc", "-Wall", "-Wextra", "-Werror", "-pedantic", "-fsyntax-only", tmp_path / "meter.c"], check=True
    )
    RDLCompiler().compile_file(str(tmp_path / "meter.rdl"))


def test_mistakes():
    with pytest.raises(CompileError, match="one fixed-point word of up to 32 bits, not Complex"):
        built(lambda x: {"y": x, "z": status(x)}, Complex[WORD])
    with pytest.raises(CompileError, match="needs an output stream beside"):
        built(lambda x: {"z": status(x)})
    with pytest.raises(InputError, match="The register name 'status' is taken"):
        built(lambda x: {"y": x, "status": status(x)})
    with pytest.raises(InputError, match="The ESP socket has no status registers"):
        flow.build(meter, socket="esp")
