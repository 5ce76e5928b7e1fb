from collections.abc import Iterator

from benchmarks.figure import Figure, area, command_seconds, simulated
from tilewright import flow
from tilewright.sim.firmware import cpu_verilog
from tilewright.synth import synthesize

SIZES = dict.fromkeys("mnk", 64)


def _from_firmware(design: object) -> flow.SystemResult:
    result = flow.soc(design, None, SIZES)
    if not result.passed:
        raise SystemExit(f"The firmware failed: {result.faults[0]}")
    return result


def figures() -> Iterator[Figure]:
    yield Figure("`tilewright soc gemm`", command_seconds("soc", "gemm"), 180, unit=" s")
    default, naive = flow.build("gemm"), flow.build("gemm", {"naive": True})
    result = _from_firmware(default)
    yield Figure("VexRiscv: cycles", result.cpu_cycles)
    cpu = synthesize(cpu_verilog(), "VexRiscv", "xcup")
    for label, count in {"LUTs": cpu.luts, "FFs": cpu.ffs, "DSPs": cpu.dsps, "block RAMs": cpu.brams}.items():
        yield Figure(f"VexRiscv: {label}", count)
    yield Figure("Naive accelerator: cycles round the driver call", _from_firmware(naive).accelerator_cycles)
    yield from area("Naive accelerator", naive)
    yield Figure("Default accelerator: cycles round the driver call", result.accelerator_cycles, 19_000)
    yield from area("Default accelerator", default)
    on_esp = {bus: flow.build("gemm", {"bus": bus}, socket="esp") for bus in (32, 64, 128)}
    for bus, esp in on_esp.items():
        cycles = simulated(esp, None, SIZES).cycles
        yield Figure(f"On ESP, {bus} bits: cycles", cycles, 20_000 if bus == 64 else None)
    best_case = simulated(on_esp[64], None, SIZES, mem_latency=0)
    yield Figure("On ESP, 64 bits: cycles with `--mem-latency 0`", best_case.cycles)
    yield from area("On ESP, 64 bits", on_esp[64])
