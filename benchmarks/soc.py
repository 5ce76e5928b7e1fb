"""The GEMM beside a CPU, and on the ESP socket."""

from collections.abc import Iterator

from benchmarks.figure import Case, Figure, area, case, cells, noted, simulated
from tilewright import flow
from tilewright.sim.firmware import cpu_verilog
from tilewright.synth import synthesize

SIZES = dict.fromkeys("mnk", 64)
CALL = "cycles round the driver call"


def from_firmware(design: object, **options: object) -> flow.SystemResult:
    result = noted(flow.soc(design, None, SIZES, **options))
    if not result.passed:
        raise SystemExit(f"The firmware failed: {result.faults[0]}")
    return result


def _beside_cpu(default: flow.Accelerator, naive: flow.Accelerator) -> Iterator[Figure]:
    result = from_firmware(default)
    yield Figure("VexRiscv", result.cpu_cycles, "cycles")
    yield from cells("VexRiscv", noted(synthesize(cpu_verilog(), "VexRiscv", "xcup")))
    yield Figure("The naive accelerator", from_firmware(naive).accelerator_cycles, CALL)
    yield Figure("The default accelerator", result.accelerator_cycles, CALL, 19_000)


def _on_esp(design: flow.Accelerator, *, bus: int) -> Iterator[Figure]:
    row = f"On ESP, {bus} bits"
    yield Figure(row, simulated(design, None, SIZES).cycles, "cycles", 20_000 if bus == 64 else None)
    if bus == 64:
        yield Figure(row, simulated(design, None, SIZES, mem_latency=0).cycles, "with `--mem-latency 0`")
        yield from area(design, row=row)


def cases() -> Iterator[Case]:
    yield case("cpu", _beside_cpu, flow.build("gemm"), flow.build("gemm", {"naive": True}))
    for bus in (32, 64, 128):
        yield case(f"esp {bus}", _on_esp, flow.build("gemm", {"bus": bus}, socket="esp"), bus=bus)
