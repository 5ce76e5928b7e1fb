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
    yield Figure("64 x 64 x 64 on the CPU: cycles", result.cpu_cycles)
    yield Figure(
        "The same on the accelerator, round the driver call: cycles", result.accelerator_cycles, 19_000
    )
    yield Figure("The same on the naive accelerator: cycles", _from_firmware(naive).accelerator_cycles)
    for bus in (32, 64, 128):
        cycles = simulated(flow.build("gemm", {"bus": bus}, socket="esp"), None, SIZES).cycles
        yield Figure(f"The same on the ESP socket, {bus} bits: cycles", cycles, 20_000 if bus == 64 else None)
    cpu = synthesize(cpu_verilog(), "VexRiscv", "xcup")
    for label, count in {"LUTs": cpu.luts, "FFs": cpu.ffs, "DSPs": cpu.dsps, "block RAMs": cpu.brams}.items():
        yield Figure(f"VexRiscv: {label}", count)
    yield from area("Naive accelerator", naive)
    yield from area("Accelerator", default)
    yield from area("Accelerator on the ESP socket", flow.build("gemm", socket="esp"))
