from collections.abc import Iterator

from benchmarks.figure import Figure
from tilewright import flow


def figures() -> Iterator[Figure]:
    result = flow.soc(flow.build("gemm", socket="litex"), None, dict.fromkeys("mnk", 64), interrupt=True)
    if not result.passed:
        raise SystemExit(f"The firmware failed: {result.faults[0]}")
    yield Figure("64 x 64 x 64 product of int32 on that SoC's VexRiscv: cycles", result.cpu_cycles)
    yield Figure(
        "On the default `gemm`, with the interrupt: cycles round the driver call", result.accelerator_cycles
    )
